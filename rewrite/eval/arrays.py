"""Array arithmetic. The rest of the language reaches it through `data.array_module`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rewrite.eval.data import UNKNOWN, holds_unknown
from rewrite.ir.equality import is_array
from rewrite.ir.types import DTYPES
from rewrite.limits import how_to_raise, limit

_FITS_ANY_FLOAT = 65_504


def arrays_equal(one: Any, other: Any) -> Any:
    """Whole arrays. Plain numbers are first rounded to the array's precision."""
    if not is_array(one):
        one, other = other, one
    if type(other) in (int, float) and one.dtype.kind == "f" and abs(other) < _FITS_ANY_FLOAT:
        return not one.ndim and bool(one[()] == one.dtype.type(other))  # The usual literal.
    if holds_unknown(other):
        return UNKNOWN
    try:
        wanted = np.asarray(other)
    except ValueError:  # A ragged list.
        return False
    if wanted.shape != one.shape:
        return False
    if not is_array(other) and wanted.dtype.kind in "iuf" and one.dtype.kind not in "biuOSU":
        with np.errstate(all="ignore"):
            rounded = wanted.astype(one.dtype)
        if not np.array_equal(np.isfinite(rounded), np.isfinite(wanted)):
            return False
        wanted = rounded
    return bool(np.array_equal(one, wanted))


def combine(operator: Callable[[Any, Any], Any], one: Any, other: Any) -> Any:
    one, other = _beside(one, other), _beside(other, one)
    if any(np.asarray(each).dtype.kind in "OSU" for each in (one, other)):
        raise TypeError("arithmetic takes arrays of numbers")
    sizes = np.size(one), np.size(other)
    if min(sizes) > 1:
        _check_size(np.broadcast_shapes(np.shape(one), np.shape(other)), max(sizes))
    with np.errstate(all="ignore"):
        return operator(one, other)


def _beside(data: Any, array: Any) -> Any:
    """A list takes the precision of the floats that it meets, as a lone number does."""
    if type(data) is not tuple:
        return data
    return _numbers(data, array.dtype if is_array(array) and array.dtype.kind == "f" else None)


def _numbers(data: Any, dtype: Any = None) -> Any:
    if holds_unknown(data):
        raise TypeError("an array cannot hold none")
    found = np.asarray(data)
    if found.dtype.hasobject and not is_array(data):
        raise TypeError("an array holds numbers")
    with np.errstate(all="ignore"):
        return found if dtype is None else found.astype(dtype)


def _check_size(shape: Any, given: int = 0) -> None:
    if math.prod(shape) > max(given, 20 * limit("expression_work")):
        raise ValueError(
            f"an array of {list(shape)} is too large; {how_to_raise('expression_work')}"
        )


def _dtype(name: str | None) -> Any:
    if name is not None and name not in DTYPES:
        raise TypeError(f"unknown dtype {name!r}; a dtype is one of {' '.join(DTYPES)}")
    return None if name is None else np.dtype(DTYPES[name][0])


def array(data: Any, dtype: str | None = None) -> Any:
    return _numbers(data, _dtype(dtype))


def full(shape: Any, fill: Any, dtype: str | None = None) -> Any:
    _check_size(shape)
    return np.full(shape, _numbers(fill), _dtype(dtype))


def reshape(data: Any, shape: Any) -> Any:
    return _numbers(data).reshape(shape)


def transpose(data: Any, order: Any = None) -> Any:
    return np.transpose(_numbers(data), order)


def concatenate(parts: Any, axis: int = 0) -> Any:
    parts = [_numbers(part) for part in parts]
    _check_size([sum(part.size for part in parts)], sum({id(p): p.size for p in parts}.values()))
    return np.concatenate(parts, axis)


def elementwise(name: str, data: Any) -> Any:
    with np.errstate(all="ignore"):
        found = getattr(np, name)(_numbers(data))
    return found if is_array(data) or type(data) is tuple else found.item()
