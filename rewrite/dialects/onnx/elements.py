"""Follows the small integer tensors that compute shapes, where some elements are unknown dims."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rewrite.dialects.onnx import dims
from rewrite.dialects.onnx.kernels import MOVING_OPS, moved
from rewrite.ir.graph import Op
from rewrite.ir.types import Dim, TensorType

MOST_ELEMENTS = 64
_DTYPES = frozenset({"i64", "i32", "bool"})


def _is_less(one: Dim, other: Dim) -> bool | None:
    if dims.is_at_least(one, other):
        return False
    return dims.is_at_least(other, dims.add(one, 1)) or None


def _negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _absolute(item: Dim) -> Dim:
    return abs(item) if isinstance(item, int) else item if dims.is_at_least(item, 0) else None


#: With the number of operands that each takes.
_ELEMENTWISE: dict[tuple[str, int], Callable[..., Any]] = {
    ("Abs", 1): _absolute,
    ("Add", 2): dims.add,
    ("Div", 2): dims.divide,
    ("Equal", 2): dims.are_equal,
    ("Greater", 2): lambda one, other: _is_less(other, one),
    ("GreaterOrEqual", 2): lambda one, other: _negated(_is_less(one, other)),
    ("Less", 2): _is_less,
    ("LessOrEqual", 2): lambda one, other: _negated(_is_less(other, one)),
    ("Max", 2): dims.maximum,
    ("Min", 2): dims.minimum,
    ("Mod", 2): dims.remainder,
    ("Mul", 2): dims.multiply,
    ("Neg", 1): lambda item: dims.multiply(item, -1),
    ("Not", 1): _negated,
    ("Sub", 2): dims.subtract,
    ("Where", 3): lambda truth, one, other: None if truth is None else one if truth else other,
}
FOLLOWED_OPS = (
    MOVING_OPS
    | {op_type for op_type, _ in _ELEMENTWISE}
    | {"Cast", "CastLike", "ConstantOfShape", "Expand", "Shape", "Size"}
)


def is_followed(type: TensorType) -> bool:
    if type.dtype not in _DTYPES or type.shape is None or len(type.shape) > 1:
        return False
    return all(isinstance(dim, int) and dim <= MOST_ELEMENTS for dim in type.shape)


def with_symbols(type: TensorType) -> TensorType:
    """Each unknown dim gets a symbol, so that it can be known again downstream."""
    if type.shape is None or None not in type.shape:
        return type
    return TensorType(type.dtype, tuple(dims.unknown_dim() if d is None else d for d in type.shape))


def elements_of(op: Op, operands: list[Any], result: TensorType) -> Any:
    """The result as an array of objects, or None. `operands` are such arrays, or None."""
    source = op.operands[0].type if op.operands and op.operands[0] else TensorType()
    if op.type in ("Shape", "Size"):
        if source.shape is None:
            return None
        part = source.shape[op.attr("start") : op.attr("end")]
        return np.array(part if op.type == "Shape" else dims.product(part), object)
    if any(value and held is None for value, held in zip(op.operands, operands, strict=True)):
        return None
    if op.type in MOVING_OPS:
        return moved(op, operands)
    if op.type == "ConstantOfShape":
        fill = op.attr("value")
        known = isinstance(fill, np.ndarray) and fill.size == 1
        return np.full(result.shape, fill.item(), object) if known else None
    if op.type == "Expand":
        return _map(lambda item, _: item, [operands[0], np.zeros(result.shape or ())])
    if op.type in ("Cast", "CastLike"):
        exact = result.dtype in (source.dtype, "i64") and source.dtype != "bool"
        each = (lambda item: item) if exact else _narrowed
        return None if result.dtype == "bool" else _map(each, operands[:1])
    function = _ELEMENTWISE.get((op.type, len(operands)))
    found = _map(function, operands) if function else None
    bits = 63 if result.dtype == "i64" else 31
    overflows = found is None or any(type(n) is int and abs(n) >> bits for n in found.flat)
    return None if overflows else found


def _narrowed(item: Dim) -> Dim:
    """A dim is taken to fit in 32 bits."""
    if isinstance(item, int):
        return int(item) if -(2**31) <= item < 2**31 else None
    return item


def _map(function: Callable[..., Any], operands: list[Any]) -> Any:
    try:
        return np.array(np.frompyfunc(function, len(operands), 1)(*operands), object)
    except (ValueError, TypeError):
        return None
