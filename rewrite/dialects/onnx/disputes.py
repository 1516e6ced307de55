"""Where the `onnx` package and onnxruntime disagree on a shape. There the answer is unknown.

`tests/support/onnx_sweep.py` finds these, by running every op in every opset.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import numpy as np

from rewrite.ir.graph import Op
from rewrite.ir.types import Dim, TensorType

_Shape = tuple[Dim, ...]
#: From the op, its first operand's shape and the inferred one: the axes in doubt, or None if even
#: the rank is.
_Dispute = Callable[[Op, _Shape, _Shape], Collection[int] | None]

DISPUTES: dict[str, _Dispute] = {}
#: One side reads any number but 0 as true, and the other only 1.
_FLAGS = frozenset(
    "allowzero ceil_mode inverse keepdims layout noop_with_empty_axes onesided "
    "transA transB".split()
)


def undisputed(op: Op, types: Sequence[TensorType]) -> Sequence[TensorType]:
    """The types of the op's results, less what is in doubt."""
    if op.attrs and any(op.attrs[name] not in (0, 1) for name in _FLAGS.intersection(op.attrs)):
        return [TensorType(type.dtype) for type in types]
    if op.type == "Attention":  # In its further results, the package takes an unknown length for 0.
        rest = (TensorType(t.dtype, t.shape and (*t.shape[:2], None, None)) for t in types[1:])
        types = [*types[:1], *rest]
    if op.type not in DISPUTES:
        return types
    return [TensorType(type.dtype, _undisputed_shape(op, type.shape)) for type in types]


def _undisputed_shape(op: Op, inferred: _Shape | None) -> _Shape | None:
    if inferred is None:
        return None
    source = _shape(op, 0)
    axes = DISPUTES[op.type](op, (None,) * len(inferred) if source is None else source, inferred)
    return None if axes is None else tuple(None if a in axes else d for a, d in enumerate(inferred))


def _dispute(op_types: str) -> Callable[[_Dispute], _Dispute]:
    def register(dispute: _Dispute) -> _Dispute:
        DISPUTES.update(dict.fromkeys(op_types.split(), dispute))
        return dispute

    return register


def _shape(op: Op, index: int) -> _Shape | None:
    value = op.operands[index] if index < len(op.operands) else None
    return value.type.shape if value else None


def _opset(op: Op) -> int:
    return int(op.block.graph.dialect.settings()["opset"])


@_dispute("Squeeze")
def _empty_axes(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    """With an empty list of axes, it squeezes all, or none. Before opset 11 they must ascend."""
    axes = op.attr("axes")
    unsorted = axes and list(axes) != sorted(set(axes)) and _opset(op) < 11
    return None if axes == () or unsorted or _shape(op, 1) == (0,) else ()


@_dispute("Resize Upsample")
def _scales(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    """10 * 0.7 is 7 in a runtime's 32 bits, and less than 7 in the `onnx` package's 64."""
    if len(source) != len(inferred):
        return None
    operand = op.operands[min(2, len(op.operands) - 1)] if len(op.operands) > 1 else None
    scales = operand.const if operand else op.attr("scales")
    if scales is None or not len(scales):
        return ()
    axes = [each % len(source) for each in op.attr("axes") or range(len(source))]
    return [
        axis
        for axis, scale in zip(axes, scales, strict=False)
        if isinstance(size := source[axis], int)
        and np.floor(np.float32(size) * np.float32(scale)) != inferred[axis]
    ]


@_dispute("AveragePool Conv ConvInteger LpPool MaxPool QLinearConv")
def _windows(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    """They differ on automatic pads, and on a window that starts behind the data or never fits."""
    stride, pad = (dict(enumerate(op.attr(name) or (), 2)) for name in ("strides", "pads"))
    dilated = any(step != 1 for step in op.attr("dilations") or ())
    if op.attr("auto_pad") != "NOTSET" and (dilated or pad or op.attr("ceil_mode")):
        return range(2, len(inferred))
    return [
        axis
        for axis, (size, count) in enumerate(zip(source, inferred, strict=False))
        if axis >= 2
        and isinstance(size, int)
        and isinstance(count, int)
        and (
            count < 1
            or (
                op.attr("ceil_mode")
                and (count - 1) * stride.get(axis, 1) >= size + pad.get(axis, 0)
            )
        )
    ]


@_dispute("ConvTranspose")
def _transposed_windows(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    if len(inferred) != len(source):
        return None
    stated = op.attr("auto_pad") != "NOTSET" or op.attr("output_shape")
    return range(2, len(inferred)) if stated else ()


@_dispute("Concat")
def _empty_parts(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    """The runtime does not hold an empty operand to the others' sizes."""
    shapes = [_shape(op, at) or (None,) * len(inferred) for at in range(len(op.operands))]
    if any(all(isinstance(dim, int) and dim > 0 for dim in shape) for shape in shapes):
        return ()
    along = (op.attr("axis") or 0) % max(len(inferred), 1)
    columns = enumerate(zip(*shapes, strict=False))
    return [axis for axis, dims in columns if axis != along and len(set(dims)) > 1]


@_dispute("Einsum")
def _stretched_labels(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    """The runtime stretches a dim of 1, and the package takes the first operand's."""
    sizes: dict[str | int, set[Dim]] = {}
    for at, term in enumerate(op.attr("equation").replace(" ", "").partition("->")[0].split(",")):
        shape = _shape(op, at)
        if shape is None:
            return range(len(inferred))
        before, _, behind = term.partition("...")
        dotted = range(len(before) + len(behind) - len(shape), 0)
        for label, dim in zip([*before, *dotted, *behind], shape, strict=False):
            sizes.setdefault(label, set()).add(dim)
    mixed = {dim for dims in sizes.values() if len(dims) > 1 for dim in dims}
    return [
        a for a, dim in enumerate(inferred) if dim in mixed and (dim == 1 or type(dim) is not int)
    ]


@_dispute("PRelu")
def _stretched_data(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    """The runtime lets the slope broadcast the data too."""
    slope = _shape(op, 1)
    if slope is None or len(slope) > len(inferred):
        return None
    pairs = enumerate(
        zip(inferred[len(inferred) - len(slope) :], slope, strict=True), len(inferred) - len(slope)
    )
    return [
        a
        for a, (dim, other) in pairs
        if other not in (1, dim) and (dim == 1 or type(dim) is not int)
    ]


@_dispute("Slice")
def _sliced(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    """Slice-10 keeps a sliced dim's symbol, and the two differ on the ends of a backward slice."""
    steps = op.operands[4] if len(op.operands) > 4 else None
    forward = steps is None or (steps.const is not None and bool((steps.const > 0).all()))
    return range(len(inferred)) if _opset(op) == 10 or not forward else ()


@_dispute("Attention")
def _stretching_mask(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    """From opset 25 the runtime runs it as separate ops, and then the mask can stretch the rest."""
    return range(len(inferred)) if _opset(op) >= 25 and any(op.operands[3:4]) else ()


@_dispute("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _fewer_labels(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    """The runtime gives one loss for each label, even if there are more predictions."""
    return () if _shape(op, 1) == source[:1] + source[2:] else range(len(inferred))


@_dispute("CausalConvWithState")
def _channels(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    """The runtime counts the weights' channels, and the package the data's."""
    return () if (_shape(op, 1) or ())[:1] == source[1:2] else (1,)


@_dispute("NonZero")
def _of_a_scalar(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    return () if source else (0,)


@_dispute("DFT")
def _signal_length(op: Op, source: _Shape, inferred: _Shape) -> Collection[int] | None:
    return range(len(inferred) - 1) if any(op.operands[1:]) else ()
