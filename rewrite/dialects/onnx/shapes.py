"""Result shapes that the `onnx` package cannot tell, as they are computed from unknown dims."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import Any

from attrs import frozen

from rewrite.dialects.onnx import dims
from rewrite.dialects.onnx.kernels import as_slice
from rewrite.ir.graph import Op, Value
from rewrite.ir.types import Dim

#: Ops of onnxruntime's own whose first result has the type of the first operand.
LIKE_FIRST_OPERAND = frozenset(
    f"com.microsoft.{name}"
    for name in "BiasGelu FastGelu Gelu QuickGelu RotaryEmbedding SkipLayerNormalization "
    "SkipSimplifiedLayerNormalization".split()
)
#: Where the `onnx` package rejects one of these for its shapes, it fails at run time too.
STRICT_OPS = frozenset("Add Div Gemm MatMul Mul Squeeze Sub Transpose Unsqueeze Where".split())

_Shape = Sequence[Dim]
_TO_THE_END = 2**63 - 1


class _NotKnown(Exception):
    pass


@frozen
class _Operands:
    op: Op
    elements: Callable[[Value], Any]

    def has(self, index: int) -> bool:
        return any(self.op.operands[index : index + 1])

    def shape(self, index: int = 0) -> list[Dim]:
        value = self.op.operands[index] if self.has(index) else None
        if value is None or value.type.shape is None:
            raise _NotKnown
        return list(value.type.shape)

    def shapes(self) -> list[list[Dim]]:
        return [self.shape(index) for index in range(len(self.op.operands))]

    def items(self, index: int) -> list[Dim]:
        value = self.op.operands[index] if self.has(index) else None
        held = None if value is None else self.elements(value)
        if held is None:
            raise _NotKnown
        return list(held.flat)

    def axis(self, axis: Dim) -> int:
        rank = len(self.shape())
        if not isinstance(axis, int) or not -rank <= axis < rank:
            raise _NotKnown
        return axis % rank


_Rule = Callable[[_Operands], _Shape]
_RULES: dict[str, _Rule] = {}
SHAPED_HERE = _RULES.keys()


def symbolic_shape(op: Op, elements: Callable[[Value], Any]) -> _Shape | None:
    """Of the op's one result. None stands for each dim that is left to the `onnx` package."""
    with suppress(_NotKnown):
        return _RULES[op.type](_Operands(op, elements))
    return None


def nonempty_shapes(values: Sequence[Value | None]) -> tuple[tuple[Dim, ...] | None, ...]:
    """The values' shapes, as they are whenever none of the values is empty."""
    if not isinstance(values, tuple) or not all(v is None or type(v) is Value for v in values):
        raise TypeError("`nonempty_shapes` takes a list of values")
    shapes = [value.type.shape if value else None for value in values]
    found = iter(dims.if_positive([dim for shape in shapes for dim in shape or ()]))
    return tuple(shape and tuple(islice(found, len(shape))) for shape in shapes)


def _rule(op_types: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(op_types.split(), rule))
        return rule

    return register


def _size(item: Dim) -> Dim:
    """An op fails on a negative size. In this form, what is downstream knows that too."""
    return item if isinstance(item, int) and item >= 0 else dims.maximum(item, 0) or None


def _broadcast(shapes: Sequence[_Shape]) -> list[Dim]:
    rank = max(map(len, shapes), default=0)
    padded = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    return [reduce(dims.broadcast, column) for column in zip(*padded, strict=True)]


@_rule(
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less "
    "LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor"
)
def _elementwise(of: _Operands) -> _Shape:
    if of.op.attrs.get("broadcast"):  # Before opset 7, the second operand lay along any axis.
        return of.shape()
    return _broadcast(of.shapes())


@_rule("MatMul MatMulInteger")
def _matmul(of: _Operands) -> _Shape:
    left, right = of.shape(0), of.shape(1)
    if min(len(left), len(right)) < 2:
        raise _NotKnown
    return [*_broadcast([left[:-2], right[:-2]]), left[-2], right[-1]]


@_rule("Expand")
def _expand(of: _Operands) -> _Shape:
    return _broadcast([of.shape(), [*map(_size, of.items(1))]])


@_rule("ConstantOfShape")
def _constant_of_shape(of: _Operands) -> _Shape:
    return [*map(_size, of.items(0))]


@_rule("Concat")
def _concat(of: _Operands) -> _Shape:
    shapes, axis = of.shapes(), of.axis(of.op.attr("axis"))
    if len({len(shape) for shape in shapes}) > 1:
        raise _NotKnown
    # onnxruntime skips an empty operand, whatever its other dims are.
    if any(len(set(column)) > 1 for a, column in enumerate(zip(*shapes, strict=True)) if a != axis):
        raise _NotKnown
    return [*shapes[0][:axis], dims.total(shape[axis] for shape in shapes), *shapes[0][axis + 1 :]]


@_rule("Flatten")
def _flatten(of: _Operands) -> _Shape:
    shape, axis = of.shape(), of.op.attr("axis")
    return [dims.product(shape[:axis]), dims.product(shape[axis:])]


@_rule("Tile")
def _tile(of: _Operands) -> _Shape:
    shape, repeats = of.shape(), of.items(1)
    if len(shape) != len(repeats) or of.has(2):
        raise _NotKnown
    return [*map(dims.multiply, shape, map(_size, repeats))]


@_rule("Pad")
def _pad(of: _Operands) -> _Shape:
    shape, pads = of.shape(), of.items(1)
    axes = [*map(of.axis, of.items(3))] if of.has(3) else range(len(shape))
    if len(pads) != 2 * len(axes) or len(set(axes)) < len(axes):
        raise _NotKnown
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        grows = dims.is_at_least(before, 0) and dims.is_at_least(after, 0)
        shape[axis] = dims.total([shape[axis], before, after]) if grows else None
    return shape


@_rule("Range")
def _range(of: _Operands) -> _Shape:
    match of.items(0), of.items(1), of.items(2):
        case [start], [limit], [int(step)] if step > 0:
            return [_count(start, limit, step)]
    raise _NotKnown


def _count(start: Dim, end: Dim, step: int) -> Dim:
    return dims.divide(dims.add(dims.maximum(dims.subtract(end, start), 0), step - 1), step)


@_rule("Conv")
def _conv(of: _Operands) -> _Shape:
    """With a stride of 1. For any other, runtimes differ on a window that does not fit."""
    shape, kernel, attr = of.shape(0), of.shape(1)[2:], of.op.attr
    count = len(kernel)
    pads, ones = attr("pads") or [0] * 2 * count, [1] * count
    strides, dilations = attr("strides") or ones, attr("dilations") or ones
    lengths = {len(shape) - 2, len(strides), len(dilations), len(pads) / 2}
    if attr("auto_pad") != "NOTSET" or lengths != {count}:
        raise _NotKnown
    found: list[Dim] = [None] * len(shape)
    for at, size in enumerate(kernel):
        if strides[at] == 1 and isinstance(size, int) and not isinstance(shape[2 + at], int):
            growth = pads[at] + pads[count + at] - dilations[at] * (size - 1)
            found[2 + at] = _size(dims.add(shape[2 + at], growth))
    return found


@_rule("Reshape")
def _reshape(of: _Operands) -> _Shape:
    target, source = of.items(1), None
    with suppress(_NotKnown):
        source = of.shape()
    found: list[Dim] = []
    for at, item in enumerate(target):
        if -1 in target and item != -1:  # A second negative item would be an error.
            item = dims.maximum(item, 0)
        if not dims.is_at_least(item, 0):
            found.append(None)
        elif of.op.attr("allowzero") == 1 or (source is not None and at >= len(source)):
            found.append(item)
        else:
            found.append(dims.or_copied(item, source[at] if source else None))
    if source is not None and target.count(-1) == 1:
        at = target.index(-1)
        found[at] = _quotient(source, found[:at] + found[at + 1 :])
    return found


def _quotient(whole: _Shape, part: _Shape) -> Dim:
    if None in whole or None in part or 0 in part:
        return None
    above, below = Counter(whole), Counter(part)
    return dims.left_over(*(dims.product(x.elements()) for x in (above - below, below - above)))


@_rule("Slice")
def _slice(of: _Operands) -> _Shape:
    shape, starts, ends = of.shape(), of.items(1), of.items(2)
    axes = of.items(3) if of.has(3) else range(len(starts))
    steps = of.items(4) if of.has(4) else [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise _NotKnown
    for start, end, axis, step in zip(starts, ends, map(of.axis, axes), steps, strict=True):
        shape[axis] = _slice_length(shape[axis], start, end, step)
    return shape


def _slice_length(size: Dim, start: Dim, end: Dim, step: Dim) -> Dim:
    if isinstance(size, int) and all(isinstance(each, int) for each in (start, end, step)):
        with suppress(ValueError):
            return len(range(size)[as_slice(size, start, end, step)])  # type: ignore[arg-type]
        return None
    if not isinstance(step, int) or not 0 < step < 2**16:
        return None
    last = _clamped(end, size)
    if last == size and step == 1 and isinstance(start, int) and -(2**31) < start < 0:
        return dims.minimum(size, -start)
    return _count(start if dims.is_at_least(start, 0) else _clamped(start, size), last, step)


def _clamped(index: Dim, size: Dim) -> Dim:
    if isinstance(index, int) and abs(index) >= _TO_THE_END:
        return size if index > 0 else 0
    if isinstance(index, int) and abs(index) >= 2**31 - 1:
        return None  # onnxruntime may read this too as: to the end.
    if dims.is_at_least(index, 0):
        return dims.minimum(index, size)
    return dims.maximum(dims.add(size, index), 0) if dims.is_at_least(-1, index) else None
