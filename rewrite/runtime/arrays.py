"""Arrays: their dtypes by our names and numpy's, and their files."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rewrite.errors import RewriteError
from rewrite.ir.types import DTYPES, dtype_name
from rewrite.runtime.objects import OBJECT, is_boxed


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return np.dtype(DTYPES[dtype][0] if dtype in DTYPES else dtype)


def dtype_of(array: Any) -> str:
    if array.dtype.kind in "OSU":
        return OBJECT if is_boxed(array) else "string"
    return dtype_name(array.dtype)


def is_float(dtype: str) -> bool:
    return dtype.startswith(("f", "bf"))


def as_dtype(array: Any, dtype: str, name: str) -> Any:
    """People save f64 for f32, and i64 for i32. A fraction for an integer is a mistake."""
    wanted = numpy_dtype(dtype)
    with np.errstate(invalid="ignore"):
        is_castable = array.dtype.kind in "biuf" or np.can_cast(array.dtype, wanted, "same_kind")
        cast = array.astype(wanted, copy=False) if is_castable else None
    if cast is None or (wanted.kind in "biu" and cast is not array and (cast != array).any()):
        raise RewriteError(
            f"{name} is {wanted}, which cannot hold the {array.dtype} that it is fed"
        )
    return cast


def npz_of(arrays: Mapping[str, Any]) -> bytes:
    """numpy.savez takes the names as keywords, and so not all of them."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return data.getvalue()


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
