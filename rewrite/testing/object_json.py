"""Values of any type as JSON. Reading one imports nothing, and runs none of its class's code."""

from __future__ import annotations

import datetime
import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np

from rewrite.ir.types import DTYPES
from rewrite.runtime.arrays import dtype_of, numpy_dtype
from rewrite.runtime.objects import defines, fields_of

_LISTS: dict[str, Any] = {each.__name__: each for each in (tuple, set, frozenset, deque, bytes)}
_DICTS: dict[str, Any] = {each.__name__: each for each in (dict, OrderedDict, Counter)}
_TEXTS: dict[type, Callable[[str], Any]] = {
    **{each: each for each in (int, float, complex, Decimal, Fraction, UUID)},
    **{each: each.fromisoformat for each in (datetime.date, datetime.time, datetime.datetime)},
}
_EXACT_IN_JSON = 2**53


class Unspellable(ValueError):
    pass


def name_of(thing: Any) -> str:
    return str(getattr(thing, "__qualname__", ""))


class Codec:
    def __init__(self, known: Iterable[Any]) -> None:
        """`known` are the classes and functions that a value may be made of."""
        self._known = {name_of(each): each for each in known}

    def can_spell(self, value: Any) -> bool:
        try:
            self.encoded(value)
        except (Unspellable, RecursionError):
            return False
        return True

    def encoded(self, value: Any) -> Any:
        kind, name = type(value), name_of(type(value))
        if value is None or kind in (bool, str):
            return value
        if (kind is int and abs(value) < _EXACT_IN_JSON) or (
            kind is float and math.isfinite(value)
        ):
            return value
        if kind is list:
            return [self.encoded(each) for each in value]
        if kind in _TEXTS:
            return {name: str(value)}
        if kind in _LISTS.values():
            return {name: self.encoded(list(value))}
        if kind in _DICTS.values():
            return {name: self.encoded([list(pair) for pair in value.items()])}
        if isinstance(value, np.ndarray | np.generic) and dtype_of(value) in DTYPES:
            return {"array": [dtype_of(value), value.shape, self.encoded(value.ravel().tolist())]}
        if self._known.get(name_of(value)) is value:
            return {"named": name_of(value)}
        if self._known.get(name) is kind:
            return {"class": name, "fields": self.encoded(_parts_of(value))}
        raise Unspellable(f"a {name} cannot be saved")

    def decoded(self, data: Any) -> Any:
        if not isinstance(data, dict):
            return [self.decoded(each) for each in data] if isinstance(data, list) else data
        if "class" in data:
            return _instance(self._named(data["class"]), self.decoded(data["fields"]))
        ((name, held),) = data.items()
        if name in _LISTS and isinstance(held, list):
            return _LISTS[name](self.decoded(held))
        if name in _DICTS:
            return _DICTS[name](dict(self.decoded(held)))
        if name == "array" and held[0] in DTYPES:
            return np.array(self.decoded(held[2]), numpy_dtype(held[0])).reshape(held[1])
        if name == "named":
            return self._named(held)
        return {name_of(kind): read for kind, read in _TEXTS.items()}[name](held)

    def _named(self, name: str) -> Any:
        if name not in self._known:
            raise ValueError(f"the ops' annotations and modules have no {name}")
        return self._known[name]


def _parts_of(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, tuple):
        return list(value)
    if defines(type(value), "__new__"):
        raise Unspellable(f"a {name_of(type(value))} cannot be saved")
    return fields_of(value)


def _instance(kind: Any, parts: Any) -> Any:
    if issubclass(kind, Enum):
        return kind(parts)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, parts)
    made = object.__new__(kind)
    for name, value in parts.items():
        if name.startswith("__"):
            raise ValueError(f"{name} is no field")
        object.__setattr__(made, name, value)
    return made
