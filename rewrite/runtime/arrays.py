"""Dtypes, between our names and numpy's."""

from __future__ import annotations

from typing import Any

import numpy as np

from rewrite.ir.types import DTYPE_OF_NUMPY, DTYPES


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return np.dtype(DTYPES[dtype][0] if dtype in DTYPES else dtype)


def dtype_of(array: Any) -> str:
    name: str = array.dtype.name
    return "string" if array.dtype.kind in "OSU" else DTYPE_OF_NUMPY.get(name, name)


def is_float(dtype: str) -> bool:
    return dtype.startswith(("f", "bf"))
