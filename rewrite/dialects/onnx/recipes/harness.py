"""Builds ONNX ops from their schemas, and runs them in onnxruntime."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, checker, defs, helper, numpy_helper, shape_inference

from rewrite.dialects.onnx import attributes, schemas
from rewrite.dialects.onnx.dtypes import decode_type, encode_type
from rewrite.dialects.onnx.recipes import control, layers, layout
from rewrite.dialects.onnx.recipes.runnable import DTYPES, runnable_spec
from rewrite.dialects.onnx.recipes.same_padding import has_dilated_same, with_explicit_pads
from rewrite.dialects.onnx.runtime import RUNNER
from rewrite.dialects.onnx.writer import empty_model
from rewrite.errors import RewriteError
from rewrite.ir.dialect import Dialect
from rewrite.ir.equality import key_of
from rewrite.ir.graph import Graph
from rewrite.ir.op_spec import OpSpec
from rewrite.ir.types import TensorType
from rewrite.runtime.base import Arrays, Failure
from rewrite.runtime.sandbox import sandbox
from rewrite.testing.case import Body, Node, Shape, Tensor
from rewrite.testing.choices import Dice
from rewrite.testing.data import out_of_range
from rewrite.testing.harness import Harness, Invalid
from rewrite.testing.site import node as plain_node

#: One that has all its kernels, and the last before each wave of attributes became operands.
_OLDER_OPSETS = (21, 17, 12, 10, 9)
_OLDEST_OPSET = 7
_MOST_FOLLOWED = 64
#: onnxruntime computes these in floats for integers too, so large ones come out as they may.
_THROUGH_FLOATS = ("Pow", "ReduceL", "ReduceMean", "ReduceProd", "ReduceSum", "Resize", "Shrink")

_Types = list[tuple[str, Shape]]


@cache
def _newest_opset() -> int:
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, ())] for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "probe", x, y)
    for opset in range(defs.onnx_opset_version(), _OLDEST_OPSET, -1):
        model = empty_model(schemas.Opsets({"": opset}))
        model.graph.CopyFrom(graph)
        (found,) = sandbox(RUNNER).run(model.SerializeToString(), [{"x": np.zeros((), np.float32)}])
        if not isinstance(found, Failure):
            return opset
    return _OLDEST_OPSET


class OnnxHarness(Harness):
    dtypes = DTYPES
    recipes = layout.RECIPES | layers.RECIPES | control.RECIPES
    any_ops = (
        "Neg Relu Abs Add Sub Mul Div Max Less Not Where Sqrt Exp Tanh Sigmoid LeakyRelu Clip Cast "
        "Identity Transpose Reshape Flatten Squeeze Unsqueeze Concat Split Slice Gather Expand Pad "
        "Shape Softmax ReduceSum ReduceMax ArgMax CumSum TopK MatMul Gemm Conv MaxPool Dropout"
    ).split()
    converting = ("Cast", "CastLike")
    states_types = False

    def __init__(self, dialect: type[Dialect], settings: Mapping[str, Any]) -> None:
        super().__init__(dialect, settings)
        self._opset: int = settings["opset"]
        self._inferred: dict[Any, _Types | str | None] = {}

    @classmethod
    def variants(cls, asked: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
        newest, opset = _newest_opset(), asked.get("opset")
        if opset is not None and not _OLDEST_OPSET <= opset <= newest:
            hint = f"choose one from {_OLDEST_OPSET} to {newest}"
            raise RewriteError(f"this onnxruntime does not run opset {opset}", hint=hint)
        return [{"opset": each} for each in ([opset] if opset else [newest, *_OLDER_OPSETS])]

    def signature(self, op_type: str) -> OpSpec:
        found = runnable_spec(op_type, self._opset)
        if found is None:
            raise Invalid(f"there is no schema for {op_type} in opset {self._opset}")
        return found

    def run(self, graph: Graph, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        if not has_dilated_same(graph):
            return super().run(graph, inputs)
        model = with_explicit_pads(graph.dialect.write(graph), inputs[0])
        if model is None:
            return [Failure("onnxruntime has no SAME padding with dilation", True)] * len(inputs)
        return sandbox(RUNNER).run(model.SerializeToString(), inputs)

    def objection(self, graph: Graph) -> str | None:
        model = graph.dialect.write(graph)
        for output in model.graph.output:
            if output.type.HasField("tensor_type") and output.type.tensor_type.HasField("shape"):
                continue
            return None  # The checker insists on a rank for each output, which no one can tell.
        try:
            checker.check_model(model, full_check=True)
        except (checker.ValidationError, shape_inference.InferenceError) as error:
            return _gist(error)
        return None

    def result_types(self, earlier: Sequence[Node], node: Node) -> _Types:
        found = None
        if not any(isinstance(value, Body) for value in node.attrs.values()):
            operands = tuple(
                t and (t.dtype, t.shape, key_of(_followed(t))) for _, t in node.operands
            )
            key = node.type, operands, key_of(node.attrs), tuple(t is None for _, t in node.results)
            if key not in self._inferred:
                self._inferred[key] = self._infer(node)
            found = self._inferred[key]
        if isinstance(found, str):
            raise Invalid(found)
        return found or super().result_types(earlier, node)

    def _infer(self, node: Node) -> _Types | str | None:
        """The types, or why there are none, or None if only a run can tell."""
        known = schemas.spec_in(node.type, self._opset)
        if known is None or schemas.split_type(node.type)[0]:
            return None
        reads = {f"in{at}": tensor for at, (_, tensor) in enumerate(node.operands) if tensor}
        inputs = [f"in{at}" if t else "" for at, (_, t) in enumerate(node.operands)]
        outputs = [f"out{at}" if t else "" for at, (_, t) in enumerate(node.results)]
        proto = helper.make_node(node.type, inputs, outputs)
        types = {name: encode_type(TensorType(t.dtype, t.shape)) for name, t in reads.items()}
        followed = {name: _followed(tensor) for name, tensor in reads.items()}
        data = {n: numpy_helper.from_array(a) for n, a in followed.items() if a is not None}
        try:
            for name, value in node.attrs.items():
                attributes.encode(
                    proto.attribute.add(), node.type, name, value, known.kinds.get(name)
                )
            imports = [helper.make_opsetid("", self._opset)]
            found = shape_inference.infer_node_outputs(
                known.schema, proto, types, data, None, imports
            )
        except (checker.ValidationError, shape_inference.InferenceError, defs.SchemaError) as error:
            return _gist(error)
        except (ValueError, IndexError, RuntimeError) as error:
            return str(error)
        results = [_whole(found.get(name)) for name in outputs if name]
        return None if None in results else list(filter(None, results))

    def undefined(self, node: Node, arrays: Arrays) -> bool:
        if node.type.startswith(_THROUGH_FLOATS):
            held = (arrays.get(tensor.name) for tensor in (*node.reads(), *node.writes()))
            integers = (each for each in held if each is not None and each.dtype.kind in "iu")
            return any(np.abs(each.astype("f8")).max(initial=0) > 2**24 for each in integers)
        if node.type not in self.converting or not node.writes():
            return False
        source, result = (arrays.get(side[0].name) for side in (node.reads(), node.writes()))
        return source is not None and result is not None and out_of_range(source, result.dtype)

    def nested(self, body: Body, dice: Dice) -> tuple[Node, Sequence[Tensor]] | None:
        return control.branch_around(body, dice)

    def constant_node(self, tensor: Tensor, contents: Any) -> Node:
        return plain_node("Constant", [], [tensor], value=contents)


def _whole(proto: TypeProto | None) -> tuple[str, Shape] | None:
    """None unless all of the type is known. A sequence needs no shape."""
    type = TensorType() if proto is None else decode_type(proto)
    if type.dtype is None or "(" in type.dtype:
        return None if type.dtype is None else (type.dtype, ())
    shape = tuple(dim for dim in type.shape or () if isinstance(dim, int))
    return (type.dtype, shape) if shape == type.shape else None


def _followed(tensor: Tensor) -> Any:
    """The contents that shape inference may need."""
    small = len(tensor.shape) < 2 and sum(tensor.shape) <= _MOST_FOLLOWED
    return tensor.data if small and tensor.dtype in ("i32", "i64") else None


def _gist(error: Exception) -> str:
    return re.sub(r"\[\w+Error\] |Inference error\(s\): ", "", str(error)).strip().split("\n")[0]
