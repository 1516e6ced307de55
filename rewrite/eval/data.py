"""The data that expressions compute with, and what it means not to know something.

Lists are tuples, so they can be keys. A comparison with something unknown is neither true nor
false, as in SQL: it is `UNKNOWN`, which counts as false and stays `UNKNOWN` under `not`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any

import attrs

from rewrite.ir.equality import is_array
from rewrite.ir.graph import Block, Graph, Op, Value, program_order
from rewrite.ir.types import Symbol, TensorType
from rewrite.limits import how_to_raise, limit

_SURELY_FEW = 1000


class NoValue(Exception):
    """An expression computed with `none`. The match fails."""


class _Unknown:
    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "unknown"


UNKNOWN = _Unknown()


class OrderedSet(dict[Any, None]):
    """What `set(xs)` makes. It keeps its order, so that results repeat."""

    def __or__(self, other: Any) -> Any:
        return OrderedSet.fromkeys([*self, *other])

    def __and__(self, other: Any) -> Any:
        return OrderedSet.fromkeys(item for item in self if item in other)

    def __sub__(self, other: Any) -> Any:
        return OrderedSet.fromkeys(item for item in self if item not in other)


_SCALARS = frozenset({int, float, str, bool})
_RECORDS = frozenset({Op, Value, Block, Graph, Symbol, TensorType})
_PLAIN = _SCALARS | _RECORDS | {type(None)}
_TRUE_OR_EMPTY = _PLAIN | {tuple, dict, OrderedSet, _Unknown}
_KEYED = (dict, str)
_KINDS = {
    bool: "a truth value",
    int: "a number",
    float: "a number",
    str: "a string",
    tuple: "a list",
    dict: "a dict",
    OrderedSet: "a set",
    Op: "an op",
    Value: "a value",
    Block: "a block",
    Graph: "a program",
    TensorType: "a type",
    Symbol: "an unknown dim",
    type(None): "none",
}


@cache
def array_module() -> Any:
    """Imported on first use, so that rules with no arrays do not wait for numpy."""
    return import_module("rewrite.eval.arrays")


def kind_of(data: object) -> str:
    return _KINDS.get(type(data)) or ("an array" if is_array(data) else "an opaque object")


def is_unknown(data: object) -> bool:
    return data is None or data is UNKNOWN or type(data) is Symbol


def holds_unknown(data: object) -> bool:
    return any(map(holds_unknown, data)) if type(data) is tuple else is_unknown(data)


def truth(data: Any) -> bool:
    """An array is true when all of it is."""
    if type(data) in _TRUE_OR_EMPTY:
        return bool(data)
    return bool(data.all()) if is_array(data) else bool(data)


def negate(data: Any) -> Any:
    if type(data) is bool:
        return not data
    return UNKNOWN if data is UNKNOWN else not truth(data)


def equal(one: Any, other: Any) -> Any:
    """True, False or UNKNOWN."""
    kind, other_kind = type(one), type(other)
    if kind in _SCALARS and other_kind in _SCALARS:
        return one == other
    if is_unknown(one) or is_unknown(other):
        return (kind is other_kind is Symbol and one == other) or UNKNOWN
    if kind is tuple and other_kind is tuple:
        return len(one) == len(other) and every(map(equal, one, other))
    if kind is dict and other_kind is dict:
        return one.keys() == other.keys() and every(
            item is other[key] or equal(item, other[key]) for key, item in one.items()
        )
    if is_array(one) or is_array(other):
        return array_module().arrays_equal(one, other)
    return bool(one == other)


def every(answers: Iterable[Any]) -> Any:
    verdict: Any = True
    for answer in answers:
        if answer is UNKNOWN:
            verdict = UNKNOWN
        elif not truth(answer):
            return False
    return verdict


def some(answers: Iterable[Any]) -> Any:
    verdict: Any = False
    for answer in answers:
        if answer is UNKNOWN:
            verdict = UNKNOWN
        elif truth(answer):
            return True
    return verdict


def is_in(item: Any, collection: Any) -> Any:
    if collection is None:
        raise NoValue
    if isinstance(collection, _KEYED):
        return UNKNOWN if item is None else item in collection
    members = items_of(collection)
    if type(item) in (str, Op, Value) or (type(item) is int and type(collection) is tuple):
        # Python's own test is quick, and is right unless the list holds arrays or unknowns.
        try:
            if item in members:
                return True
        except ValueError:
            pass
        else:
            if type(item) is not int or _SCALARS.issuperset(map(type, members)):
                return False
    return some(equal(item, member) for member in members)


def items_of(data: Any) -> tuple[Any, ...]:
    if type(data) is tuple:
        return data
    if data is None:
        raise NoValue
    if isinstance(data, _KEYED):
        return tuple(data)
    if is_array(data):
        if not data.ndim:
            raise TypeError("an array of rank 0 has no items; use `flatten`")
        if len(data) > _SURELY_FEW and len(data) > limit("expression_work"):
            raise ValueError(
                f"this array is too long for a list; {how_to_raise('expression_work')}"
            )
        # Floats keep their dtype, so that they still compare to its precision.
        return tuple(data.tolist() if data.ndim == 1 and data.dtype.kind in "biu" else data)
    raise TypeError(f"expected a list, not {kind_of(data)}")


def leaves(data: Any) -> Iterator[Any]:
    if type(data) is tuple or type(data) is OrderedSet:
        for item in data:
            if type(item) in _RECORDS:
                yield item
            else:
                yield from leaves(item)
    elif is_array(data):
        yield from items_of(data.reshape(-1))
    else:
        yield data


def sort_key(data: Any) -> Any:
    """Ops sort in program order."""
    if type(data) is tuple:
        return tuple(map(sort_key, data))
    if is_unknown(data):
        raise NoValue
    return program_order(data) if type(data) is Op else data


def imported(data: Any) -> Any:
    """Python data, from a parameter or a plug-in, as the language's own."""
    kind = type(data)
    if kind is tuple or kind is list:
        return tuple(data) if _PLAIN.issuperset(map(type, data)) else tuple(map(imported, data))
    if kind in _PLAIN or (kind is not dict and is_array(data)):
        return data
    if kind is dict or (isinstance(data, Mapping) and kind is not OrderedSet):
        return {
            key if type(key) in _PLAIN else imported(key): x if type(x) in _PLAIN else imported(x)
            for key, x in data.items()
        }
    if attrs.has(kind):
        return imported(attrs.asdict(data, recurse=False))
    for scalar in (str, int, float):
        if isinstance(data, scalar):
            return scalar(data)
    if isinstance(data, set | frozenset):
        return OrderedSet.fromkeys(sorted(map(imported, data), key=sort_key))
    if isinstance(data, Iterable):
        return tuple(map(imported, data))
    raise TypeError(f"rules cannot use a Python {kind.__name__}")


def exported(data: Any) -> Any:
    """The language's data as JSON can hold it. A value becomes its name."""
    if data is None or type(data) in _SCALARS:
        return data
    if type(data) is tuple or type(data) is OrderedSet:
        return [item if type(item) in _SCALARS else exported(item) for item in data]
    if type(data) is dict or isinstance(data, Mapping):
        return {
            key if type(key) in _SCALARS else spelled(key): x
            if type(x) in _SCALARS
            else exported(x)
            for key, x in data.items()
        }
    if is_array(data):
        return exported(imported(data.tolist()))
    return None if is_unknown(data) else spelled(data)


def spelled(data: Any, quote: bool = False) -> str:
    """As a rule would write it. A string at the top stays bare, unless `quote` is set."""
    match data:
        case str():
            return f'"{data}"' if quote else data
        case None | bool():
            return str(data).lower()
        case Value():
            return data.name
        case tuple() | OrderedSet():
            return f"[{', '.join(spelled(item, True) for item in data)}]"
        case Mapping():
            pairs = (f"{spelled(key, True)}: {spelled(item, True)}" for key, item in data.items())
            return f"{{{', '.join(pairs)}}}"
        case Block() | Graph():
            return kind_of(data)
    if is_array(data):
        small = data.size <= 16
        return spelled(imported(data.tolist())) if small else f"an array {list(data.shape)}"
    return str(data)
