"""Result shapes that the `onnx` package cannot tell."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from rewrite.dialects.onnx.elements import Arithmetic
from rewrite.dialects.onnx.kernels import as_slice
from rewrite.ir.graph import Op
from rewrite.ir.types import Dim, Symbol

SHAPED_BY_OPERANDS = frozenset({"ConstantOfShape", "Expand", "Range", "Reshape", "Slice"})
#: Ops of onnxruntime's own whose first result has the type of the first operand.
LIKE_FIRST_OPERAND = frozenset(
    f"com.microsoft.{name}"
    for name in "BiasGelu FastGelu Gelu QuickGelu RotaryEmbedding SkipLayerNormalization "
    "SkipSimplifiedLayerNormalization".split()
)
#: Where the `onnx` package rejects one of these for its shapes, it fails at run time too.
STRICT_OPS = frozenset("Add Div Gemm MatMul Mul Squeeze Sub Transpose Unsqueeze Where".split())

_Dims = Sequence[Dim] | None
_TO_THE_END = 2**63 - 1


def symbolic_shape(
    op: Op, source: _Dims, operands: Sequence[_Dims], arithmetic: Arithmetic
) -> _Dims:
    """`source` is the first operand's shape, and `operands` are the elements of each."""
    match op.type, operands:
        case "ConstantOfShape", [list() as dims]:
            return dims
        case "Reshape", [_, list() as dims]:
            return arithmetic.reshaped(source, dims, op.attr("allowzero") == 1)
        case "Expand", [_, list() as dims] if source is not None:
            rank = max(len(dims), len(source))
            padded = ([1] * (rank - len(side)) + [*side] for side in (source, dims))
            return list(map(_broadcast, *padded))
        case "Range", [[0], [Symbol() as limit], [1]]:
            return [limit]
        case "Slice", [_, list() as starts, list() as ends, *rest] if source is not None:
            absent = [value is None for value in (*op.operands[3:], None, None)]
            axes = range(len(starts)) if absent[0] else rest[0]
            return _sliced(source, starts, ends, axes, [1] * len(starts) if absent[1] else rest[1])
    return None


def _broadcast(one: Dim, other: Dim) -> Dim:
    if one == other or other == 1:
        return one
    if one == 1 or isinstance(other, int):
        return other
    return one if isinstance(one, int) else None


def _sliced(
    source: Sequence[Dim], starts: Sequence[Dim], ends: Sequence[Dim], axes: _Dims, steps: _Dims
) -> _Dims:
    if axes is None or steps is None or not len(starts) == len(ends) == len(axes) == len(steps):
        return None
    dims = list(source)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        if not isinstance(axis, int) or not -len(dims) <= axis < len(dims):
            return None
        if start != 0 or step != 1 or end not in (dims[axis], _TO_THE_END):
            dims[axis] = _slice_length(dims[axis], start, end, step)
    return dims


def _slice_length(size: Dim, start: Dim, end: Dim, step: Dim) -> int | None:
    match size, start, end, step:
        case int(size), int(start), int(end), int(step):
            with suppress(ValueError):
                return len(range(size)[as_slice(size, start, end, step)])
    return None
