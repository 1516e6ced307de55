"""The operators of expressions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from rewrite.eval.context import Context
from rewrite.eval.data import (
    NoValue,
    OrderedSet,
    array_module,
    contains,
    equal,
    is_unknown,
    kind_of,
    negate,
    sort_key,
    spelled,
)
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Op

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OF_COLLECTIONS: dict[type, str] = {OrderedSet: "|&-", dict: "|"}
_NUMBERS = (int, float, bool)
_MOST_BITS = 4096


def compute(symbol: str, one: Any, other: Any, context: Context) -> Any:
    apply, kind, other_kind = _ARITHMETIC[symbol], type(one), type(other)
    if kind in _NUMBERS and other_kind in _NUMBERS:
        if kind is int and other_kind is int and symbol in ("*", "**"):
            bits = one.bit_length()
            if (bits + other.bit_length() if symbol == "*" else (bits - 1) * other) > _MOST_BITS:
                raise OverflowError(f"the result has more than {_MOST_BITS} bits")
        result = apply(one, other)
        if type(result) is complex:
            raise ValueError("the result is not a real number")
        return result
    if is_unknown(one) or is_unknown(other):
        raise NoValue
    if is_array(one) or is_array(other):
        return context.made(array_module().combine(apply, one, other))
    if symbol == "+" and kind is other_kind and kind in (str, tuple):
        context.spend((len(one) + len(other)) >> 4)
    elif symbol == "*" and {kind, other_kind} in ({str, int}, {tuple, int}):
        context.spend(len(one) * max(other, 0) if other_kind is int else max(one, 0) * len(other))
    elif not (kind is other_kind and symbol in _OF_COLLECTIONS.get(kind, "")):
        hint = "; use `str(...)`" if symbol == "+" and str in (kind, other_kind) else ""
        raise TypeError(f"`{symbol}` cannot combine {kind_of(one)} and {kind_of(other)}{hint}")
    else:
        context.spend((len(one) + (len(other) if symbol == "|" else 0)) >> 3)
    result, scales = apply(one, other), context.scales
    if symbol == "+" and kind is tuple:  # So that a list that grows is not weighed anew each time.
        scales.note(result, scales.size_of(one) + scales.size_of(other) - 1)
    return context.admit(result)


def _ordering(symbol: str) -> Callable[[Any, Any], Any]:
    apply = _ORDERINGS[symbol]

    def compare(one: Any, other: Any) -> Any:
        if type(one) in _NUMBERS and type(other) in _NUMBERS:
            return apply(one, other)
        if is_unknown(one) or is_unknown(other):
            raise NoValue
        if is_array(one) or is_array(other):
            return array_module().combine(apply, one, other)
        if type(one) is not type(other) or type(one) not in (str, tuple, Op):
            raise TypeError(f"`{symbol}` cannot compare {kind_of(one)} and {kind_of(other)}")
        return apply(sort_key(one), sort_key(other))

    return compare


RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": equal,
    "!=": lambda one, other: negate(equal(one, other)),
    "in": lambda item, collection: contains(collection, item),
    "not in": lambda item, collection: negate(contains(collection, item)),
    **{symbol: _ordering(symbol) for symbol in _ORDERINGS},
}


def subscript(base: Any, index: Any) -> Any:
    if base is None or index is None:
        raise NoValue
    if isinstance(base, dict):
        if index not in base:
            raise ValueError(f"there is no key {spelled(index, quote=True)}")
        return base[index]
    if is_array(base):
        found = base[index]
        return found.item() if not found.ndim and found.dtype.kind in "biu" else found
    if type(base) not in (tuple, str):
        raise TypeError(f"{kind_of(base)} has no items")
    try:
        return base[index]
    except IndexError:
        raise IndexError(
            f"index {index} is outside {kind_of(base)} of length {len(base)}"
        ) from None
    except TypeError:
        raise TypeError(f"an index is a whole number, not {kind_of(index)}") from None
