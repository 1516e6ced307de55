"""Dtypes, between our names and numpy's."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from rewrite.errors import RewriteError
from rewrite.ir.types import DTYPE_OF_NUMPY, DTYPES


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return np.dtype(DTYPES[dtype][0] if dtype in DTYPES else dtype)


def dtype_of(array: Any) -> str:
    name: str = array.dtype.name
    return "string" if array.dtype.kind in "OSU" else DTYPE_OF_NUMPY.get(name, name)


def is_float(dtype: str) -> bool:
    return dtype.startswith(("f", "bf"))


def read_arrays(path: Path) -> dict[str, Any]:
    """An .npz file. One that holds Python objects is refused."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            return {name: archive[name] for name in archive.files}
    except OSError as error:
        raise RewriteError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, TypeError, zipfile.BadZipFile):
        hint = "write it with numpy.savez(path, name=array), from arrays of numbers"
        raise RewriteError(f"{path} is not an .npz file of plain arrays", hint=hint) from None
