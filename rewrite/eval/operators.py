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
    equal,
    holds_unknown,
    is_in,
    is_unknown,
    kind_of,
    negate,
    sort_key,
    spelled,
)
from rewrite.eval.faults import FAULTS, fault
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Op, Value, program_order
from rewrite.sema import rule_ir as r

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
_ORDERED = frozenset[type](_NUMBERS)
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


def computed(one: Any, other: Any, symbol: str, expr: r.Expr, context: Context) -> Any:
    try:
        return compute(symbol, one, other, context)
    except FAULTS as error:
        if holds_unknown((one, other)):
            raise NoValue from None
        raise fault(error, expr) from None


def _ordering(symbol: str) -> Callable[[Any, Any], Any]:
    apply = _ORDERINGS[symbol]

    def compare(one: Any, other: Any) -> Any:
        if type(one) in _NUMBERS and type(other) in _NUMBERS:
            return apply(one, other)
        if type(one) is type(other) is Op:
            return apply(program_order(one), program_order(other))
        if is_unknown(one) or is_unknown(other):
            raise NoValue
        if is_array(one) or is_array(other):
            return array_module().combine(apply, one, other)
        if type(one) is not type(other) or type(one) not in (str, tuple):
            raise TypeError(f"`{symbol}` cannot compare {kind_of(one)} and {kind_of(other)}")
        return apply(sort_key(one), sort_key(other))

    return compare


RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": equal,
    "!=": lambda one, other: negate(equal(one, other)),
    "in": is_in,
    "not in": lambda item, collection: negate(is_in(item, collection)),
    **{symbol: _ordering(symbol) for symbol in _ORDERINGS},
}


def compared_by_python(relation: str) -> frozenset[type]:
    """Between two of one of these kinds, the relation is Python's own."""
    return _ORDERED if relation in _ORDERINGS else _ORDERED | {str, Op, Value}


def comparison(expr: r.Compare) -> Callable[[Any, Any, Context], Any]:
    relation = RELATIONS[expr.relation]

    def compare(left: Any, right: Any, context: Context) -> Any:
        try:
            if type(right) is tuple or type(left) is tuple:
                context.go_through(right if type(right) is tuple else left)
            return relation(left, right)
        except FAULTS as error:
            raise fault(error, expr) from None

    return compare


def item_of(base: Any, index: Any, expr: r.Expr, context: Context) -> Any:
    if type(base) is tuple and type(index) is int and -len(base) <= index < len(base):
        return base[index]
    try:
        found = _subscript(base, index)
        if type(index) is slice and type(found) in (tuple, str):
            context.spend(len(found) >> 4)
        return found
    except FAULTS as error:
        raise fault(error, expr) from None


def _subscript(base: Any, index: Any) -> Any:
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
