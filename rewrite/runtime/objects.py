"""Values that are no tensors, such as rows or circuits. Each travels in an array of no dims."""

from __future__ import annotations

import cmath
import dataclasses
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import attrs
import numpy as np

#: Their dtype.
OBJECT = "object"
#: How far floats inside them may be apart, as for f64.
_TOLERANCE = 1e-6
_NUMBERS = (bool, int, float, complex, np.number, np.bool_)


def boxed(value: Any) -> Any:
    box = np.empty((), object)
    box[()] = value
    return box


def is_boxed(array: Any) -> bool:
    """A string is boxed too, but counts as an element of a tensor."""
    return bool(array.dtype == object and not array.ndim and type(array.item()) is not str)


def unboxed(array: Any) -> Any:
    return array if array.ndim else array.item()


def as_array(value: Any) -> Any:
    """Numbers and their arrays as they are, and all else in a box."""
    if isinstance(value, np.ndarray) or type(value) in _NUMBERS or isinstance(value, np.generic):
        return np.asarray(value)
    return boxed(value)


def fields_of(value: Any) -> dict[str, Any]:
    """What an instance holds, in its dict and its slots."""
    slots = (getattr(kind, "__slots__", ()) for kind in type(value).__mro__)
    names = [name for each in slots for name in ([each] if isinstance(each, str) else each)]
    held = {n: getattr(value, n) for n in names if not n.startswith("__") and hasattr(value, n)}
    return held | getattr(value, "__dict__", {})


def are_alike(one: Any, other: Any) -> bool:
    """Equal by their own `==`, or else part for part, with room for rounding in floats."""
    if one is other:
        return True
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return are_alike(*(x.tolist() if isinstance(x, np.ndarray) else x for x in (one, other)))
    with suppress(Exception):  # A user's `==` may raise anything, or give no truth value.
        if one.equals(other) if hasattr(one, "equals") else one == other:
            return True
    if isinstance(one, _NUMBERS) and isinstance(other, _NUMBERS):
        return _are_close(one, other)
    if type(one) is not type(other) and {type(one), type(other)} != {list, tuple}:
        return False
    if isinstance(one, Mapping):
        return one.keys() == other.keys() and all(are_alike(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple | deque):
        return len(one) == len(other) and all(map(are_alike, one, other))
    if dataclasses.is_dataclass(one) or attrs.has(type(one)) or _has_no_equality(one):
        return bool(fields_of(one)) and are_alike(fields_of(one), fields_of(other))
    return False


def _are_close(one: Any, other: Any) -> bool:
    if not any(isinstance(each, float | complex | np.inexact) for each in (one, other)):
        return False
    with suppress(OverflowError):
        both_nan = cmath.isnan(one) and cmath.isnan(other)
        return both_nan or cmath.isclose(one, other, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return False


def _has_no_equality(value: Any) -> bool:
    return not defines(type(value), "__eq__") and not callable(value)


def defines(kind: type, method: str) -> bool:
    """Whether the class has the method otherwise than from `object`."""
    return any(method in vars(each) for each in kind.__mro__[:-1])


def shown(value: Any) -> str:
    """Its repr, or its fields where that would be a mere address."""
    kind = type(value)
    if callable(value) and hasattr(value, "__code__"):
        return f"<{value.__qualname__} of line {value.__code__.co_firstlineno}>"
    if not defines(kind, "__repr__"):
        fields = ", ".join(f"{name}={shown(each)}" for name, each in fields_of(value).items())
        return f"{kind.__name__}({fields})"
    if kind is list:
        return f"[{', '.join(map(shown, value))}]"
    return repr(value)
