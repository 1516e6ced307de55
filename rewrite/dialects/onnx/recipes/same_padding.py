"""onnxruntime refuses SAME padding with dilation in a Conv, and ignores the dilation in a pool."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from onnx import ModelProto, helper, shape_inference

from rewrite.ir.graph import Graph

_WINDOWS = ("Conv", "MaxPool", "AveragePool", "LpPool")


def has_dilated_same(graph: Graph) -> bool:
    ops = (op for name in _WINDOWS for op in graph.by_type.get(name, ()))
    return any(
        str(op.attr("auto_pad")).startswith("SAME") and max(op.attr("dilations") or [1]) > 1
        for op in ops
    )


def with_explicit_pads(model: ModelProto, fed: Mapping[str, Any]) -> ModelProto | None:
    """The pads that the specification gives for these inputs. None if a size is not known."""
    for input in (each for each in model.graph.input if each.name in fed):
        for dim, size in zip(input.type.tensor_type.shape.dim, fed[input.name].shape, strict=False):
            dim.dim_value = size
    graph = shape_inference.infer_shapes(model).graph
    typed = (*graph.input, *graph.value_info, *graph.output)
    shapes = {x.name: [dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in typed}
    shapes |= {each.name: list(each.dims) for each in graph.initializer}
    if any(attr.HasField("g") for node in model.graph.node for attr in node.attribute):
        return None
    for node in (each for each in model.graph.node if each.op_type in _WINDOWS):
        attrs = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if not attrs.get("auto_pad", b"").startswith(b"SAME"):
            continue
        sizes = shapes.get(node.input[0], [])[2:]
        kernel = attrs.get("kernel_shape") or shapes.get(node.input[1], [])[2:]
        if not sizes or not all(sizes) or len(kernel) != len(sizes):
            return None
        strides, dilations = (
            attrs.get(name, [1] * len(sizes)) for name in ("strides", "dilations")
        )
        totals = [
            max(0, (-(-size // stride) - 1) * stride + (width - 1) * dilation + 1 - size)
            for size, width, stride, dilation in zip(
                sizes, kernel, strides, dilations, strict=False
            )
        ]
        halves = [total // 2 for total in totals], [total - total // 2 for total in totals]
        before, after = halves if attrs.pop("auto_pad") == b"SAME_UPPER" else halves[::-1]
        attrs.pop("ceil_mode", None)
        del node.attribute[:]
        attrs["pads"] = [*before, *after]
        node.attribute.extend(helper.make_attribute(*each) for each in attrs.items())
    return model
