"""The ops whose meaning the `onnx` package's converter changes, and their true later forms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from rewrite.dialects.onnx.dtypes import numpy_dtype
from rewrite.dialects.onnx.weights import encode_tensor
from rewrite.ir.graph import Op
from rewrite.ir.types import UNKNOWN_TYPE


class CannotRaise(Exception):
    """The message goes on from the op's name."""


class Expansion:
    """The nodes and constants that take one node's place."""

    def __init__(self, node: NodeProto, op: Op, present: int, opset: int, names: set[str]) -> None:
        self.node, self.op, self.present, self.opset, self._names = node, op, present, opset, names
        self.type = op.operands[0].type if op.operands and op.operands[0] else UNKNOWN_TYPE
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def crosses(self, version: int) -> bool:
        return self.present < version <= self.opset

    def is_read(self, result: int) -> bool:
        return any(v and (v.readers or v.exits) for v in self.op.results[result : result + 1])

    def new_name(self) -> str:
        stem, count = next(filter(None, self.node.output)), 0
        while (name := f"{stem}_raised{count}") in self._names:
            count += 1
        self._names.add(name)
        return name

    def constant(self, contents: Any) -> str:
        tensor = TensorProto()
        tensor.CopyFrom(contents if isinstance(contents, TensorProto) else encode_tensor(contents))
        tensor.name = self.new_name()
        self.constants.append(tensor)
        return tensor.name

    def add(
        self, op_type: str, inputs: Sequence[str], outputs: Sequence[str], **attrs: Any
    ) -> NodeProto:
        """The node that makes the first result inherits the name and the metadata."""
        node = helper.make_node(op_type, inputs, outputs, **attrs)
        if outputs[:1] == self.node.output[:1]:
            attributes = node.attribute[:]
            node.CopyFrom(self.node)
            del node.input[:], node.output[:], node.attribute[:]
            node.MergeFrom(
                NodeProto(op_type=op_type, input=inputs, output=outputs, attribute=attributes)
            )
        self.nodes.append(node)
        return node

    def step(self, op_type: str, inputs: Sequence[str], **attrs: Any) -> str:
        return self.add(op_type, inputs, [self.new_name()], **attrs).output[0]

    def finish(self, op_type: str, inputs: Sequence[str], **attrs: Any) -> bool:
        self.add(op_type, inputs, self.node.output[:], **attrs)
        return True


def _in_own_dtype(new: Expansion, name: str) -> str:
    """The converter makes every bound and fill a 32-bit float."""
    number = new.op.attrs.get(name)
    if number is None:
        return ""
    if new.type.dtype is None:
        raise CannotRaise("has an operand whose dtype is not known")
    with np.errstate(over="ignore"):
        return new.constant(np.float32(number).astype(numpy_dtype(new.type.dtype)))


def _clip(new: Expansion) -> bool:
    if not new.crosses(11):
        return False
    return new.finish("Clip", [new.node.input[0], *(_in_own_dtype(new, n) for n in ("min", "max"))])


def _pad(new: Expansion) -> bool:
    if not new.crosses(11):
        return False
    pads = new.constant(np.array(new.op.attr("pads") or new.op.attr("paddings"), np.int64))
    inputs = [new.node.input[0], pads, _in_own_dtype(new, "value")]
    return new.finish("Pad", inputs, mode=new.op.attr("mode"))


def _resize(new: Expansion) -> bool:
    """Up to opset 10, a nearest Resize rounds down where it grows, and up where it shrinks."""
    op, data = new.op, new.node.input[0]
    if not new.crosses(11 if op.type == "Resize" else 10) or new.present < 7:
        return False
    known = np.float32(op.attr("scales")) if len(op.operands) < 2 else op.operands[1].const  # type: ignore[union-attr]
    scales = new.constant(known) if len(op.operands) < 2 else new.node.input[1]
    if new.opset == 10:
        return new.finish("Resize", [data, scales], mode=op.attr("mode"))
    roi = new.constant(np.zeros(0, np.float32))
    attrs = {"mode": op.attr("mode"), "coordinate_transformation_mode": "asymmetric"}
    if op.attr("mode") != "nearest":
        return new.finish("Resize", [data, roi, scales], **attrs)
    if op.type == "Upsample" or (known is not None and known.min() >= 1):
        return new.finish("Resize", [data, roi, scales], nearest_mode="floor", **attrs)
    if known is None or known.max() > 1:
        one = new.constant(np.float32(1))
        shrunk = [data, roi, new.step("Min", [scales, one])]
        grown = [new.step("Resize", shrunk, nearest_mode="ceil", **attrs), roi]
        return new.finish(
            "Resize", [*grown, new.step("Max", [scales, one])], nearest_mode="floor", **attrs
        )
    return new.finish("Resize", [data, roi, scales], nearest_mode="ceil", **attrs)


def _softmax(new: Expansion) -> bool:
    """Before opset 13 it spans all the axes from `axis` on."""
    if not new.crosses(13):
        return False
    data, axis, shape = new.node.input[0], new.op.attr("axis"), new.type.shape
    if axis == -1 or (shape is not None and axis == len(shape) - 1):
        return new.finish(new.op.type, [data], axis=-1)
    if shape is not None and not -len(shape) <= axis < len(shape):
        raise CannotRaise(f"has no axis {axis}")
    # Only from opset 14 can Reshape be told that a 0 is a size.
    may_be_empty = [not isinstance(dim, int) or dim == 0 for dim in shape or [None, None]]
    if new.opset < 14 and any(may_be_empty[axis % len(may_be_empty) > 0 :]):
        raise CannotRaise("may get an empty input, which needs opset 14 or later")
    flat = new.step(new.op.type, [new.step("Flatten", [data], axis=axis)], axis=-1)
    attrs = {"allowzero": 1} if new.opset >= 14 else {}
    return new.finish("Reshape", [flat, new.step("Shape", [data])], **attrs)


def _dropout(new: Expansion) -> bool:
    """Outside training, runtimes differ on the mask of the older forms."""
    if not 7 <= new.present < 12:
        return False
    if new.is_read(1):
        raise CannotRaise("has a mask that is read, which later opsets fill otherwise")
    new.add("Dropout", new.node.input[:], new.node.output[:1])
    return True


def _attention(new: Expansion) -> bool:
    """From opset 25, only inputs of rank 3 count their heads, and the cache is put out whole."""
    if not new.crosses(25):
        return False
    if new.is_read(3):
        raise CannotRaise("has scores that are read, which opset 25 masks otherwise")
    outputs, has_heads = new.node.output[:], len(new.type.shape or ()) == 4
    if any(outputs[1:3]):
        outputs[1:3] = [name or new.new_name() for name in [*outputs, ""][1:3]]
    kept = [a for a in new.node.attribute if not (has_heads and a.name.endswith("_num_heads"))]
    new.add("Attention", new.node.input[:], outputs).attribute.extend(kept)
    return True


def _group_norm(new: Expansion) -> bool:
    """Before opset 21, the scale and the bias have an element for each group, not each channel."""
    if not new.crosses(21):
        return False
    groups, channels = new.op.attr("num_groups"), [*(new.type.shape or ()), None, None][1]
    if not isinstance(channels, int) or not groups:
        raise CannotRaise("has a number of channels that is not known")
    group_of = new.constant(np.arange(groups, dtype=np.int64).repeat(channels // groups))
    data, *factors = new.node.input
    inputs = [data, *(new.step("Gather", [each, group_of]) for each in factors)]
    return new.finish(new.op.type, inputs, **new.op.attrs)


def _scan(new: Expansion) -> bool:
    if new.crosses(9):
        raise CannotRaise("has a batch axis, which Scan lost in opset 9")
    return False


def _constant(new: Expansion) -> bool:
    """Later forms only add attributes."""
    new.nodes.append(new.node)
    return True


#: Each returns False where the converter is right.
UPGRADES: dict[str, Callable[[Expansion], bool]] = {
    "Attention": _attention,
    "Clip": _clip,
    "Dropout": _dropout,
    "Constant": _constant,
    "GroupNormalization": _group_norm,
    "Pad": _pad,
    "Scan": _scan,
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("Hardmax", "LogSoftmax", "Softmax"), _softmax),
}
