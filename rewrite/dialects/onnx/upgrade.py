"""Raises a model's opset, one node at a time.

The `onnx` package's converter gets each node alone and without sizes, so it cannot trip over names,
captures or stale shapes. The ops that it gets wrong are in `op_upgrades`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

from onnx import GraphProto, ModelProto, NodeProto, defs, helper, version_converter

from rewrite.dialects.onnx.attributes import graphs_of
from rewrite.dialects.onnx.declarations import FREE_INITIALIZERS, unlist_initializers
from rewrite.dialects.onnx.dtypes import encode_type
from rewrite.dialects.onnx.op_upgrades import UPGRADES, CannotRaise, Expansion
from rewrite.dialects.onnx.reader import imports_of
from rewrite.dialects.onnx.schemas import VersionedSpec, spec_in
from rewrite.dialects.onnx.weights import Weights, encode_tensor, is_external
from rewrite.dialects.onnx.writer import least_ir_version
from rewrite.errors import RewriteError
from rewrite.ir.graph import Block, Graph, Op
from rewrite.ir.op_spec import port_at
from rewrite.ir.types import TensorType

#: Larger initializers cannot bear on a shape.
_MOST_SHOWN = 64
_LARGE_BYTES = 1024

_Read = Callable[[ModelProto], Graph]


def raise_opset(model: ModelProto, opset: int, name: str, weights: Weights, read: _Read) -> None:
    present, newest = imports_of(model).get("", opset), defs.onnx_opset_version()
    if opset < present:
        hint = "an opset can only be raised"
        raise RewriteError(f"{name} has opset {present}, which is above {opset}", hint=hint)
    if opset > max(newest, present) or opset < 1:
        hint = f"the installed `onnx` package knows opsets 1 to {newest}"
        raise RewriteError(f"there is no opset {opset}", hint=hint)
    if opset > present:
        if model.ir_version < FREE_INITIALIZERS:
            unlist_initializers(model.graph)
        model.ir_version = max(model.ir_version, FREE_INITIALIZERS, least_ir_version(opset))
        try:
            _convert(model, present, opset, weights, read)
        except CannotRaise as error:
            message = f"cannot raise {name} from opset {present} to {opset}: {error}"
            raise RewriteError(message, hint="leave `opset` out, or export it again") from None
    others = [each for each in model.opset_import if each.domain not in ("", "ai.onnx")]
    del model.opset_import[:]
    model.opset_import.extend([helper.make_opsetid("", opset), *others])


def _convert(model: ModelProto, present: int, opset: int, weights: Weights, read: _Read) -> None:
    skeleton = _skeleton(model, weights)
    if model.functions:  # A body serves calls with any types, so it is converted call by call.
        from onnx import inliner

        try:
            skeleton = inliner.inline_local_functions(skeleton, convert_version=True)
        except Exception as error:  # Its C++ raises many kinds.
            raise CannotRaise("its local functions cannot be inlined") from error
        _share_constants(skeleton.graph)
        del model.functions[:], model.opset_import[:]
        model.opset_import.extend(skeleton.opset_import)
    graph, known = read(skeleton), len(skeleton.graph.initializer)
    _Converter(present, opset, set(graph.names)).graph(skeleton.graph, graph.root)
    model.graph.initializer.extend(skeleton.graph.initializer[known:])
    del model.graph.node[:]
    model.graph.node.extend(skeleton.graph.node)


def _share_constants(graph: GraphProto) -> None:
    """Each inlined call brings its own copy of the function's constants."""
    first: dict[bytes, str] = {}
    for node in graph.node:
        if node.op_type == "Constant" and not node.domain and node.ByteSize() > _LARGE_BYTES:
            name = first.setdefault(node.attribute[0].SerializeToString(), node.output[0])
            if name != node.output[0]:
                node.CopyFrom(helper.make_node("Identity", [name], node.output[:]))


def _skeleton(model: ModelProto, weights: Weights) -> ModelProto:
    """The model with its weights as inputs, which is cheap to copy."""
    whole = model.graph
    graph = GraphProto(name="skeleton", node=whole.node, input=whole.input, output=whole.output)
    graph.value_info.extend(whole.value_info)
    inputs = {each.name for each in whole.input}
    stored = [(tensor, tensor.dims) for tensor in whole.initializer]
    for tensor, dims in stored + [(each.values, each.dims) for each in whole.sparse_initializer]:
        if tensor.name in inputs:
            continue
        if dims == tensor.dims and math.prod(dims) <= _MOST_SHOWN and weights.can_read(tensor):
            shown = (
                encode_tensor(weights.array(tensor), tensor.name) if is_external(tensor) else tensor
            )
            graph.initializer.append(shown)
        else:
            graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, dims))
    imports = [helper.make_opsetid(*each) for each in imports_of(model).items()]
    return ModelProto(
        ir_version=model.ir_version, opset_import=imports, graph=graph, functions=model.functions
    )


class _Converter:
    def __init__(self, present: int, opset: int, names: set[str]) -> None:
        self._present, self._opset, self._names = present, opset, names

    def graph(self, graph: GraphProto, block: Block) -> None:
        nodes: list[NodeProto] = []
        for node in graph.node:
            result = block.variables.get(next(filter(None, node.output), ""))
            op = block.value_before(result, None).producer if result else None
            for attribute in node.attribute if op and op.blocks else ():
                held = op.attrs[attribute.name] if op else ()
                for at, body in enumerate(graphs_of(attribute)):
                    self.graph(body, held[at] if isinstance(held, tuple) else held)
            expansion = self._node(node, op) if op and "." not in op.type else None
            nodes += expansion.nodes if expansion else [node]
            graph.initializer.extend(expansion.constants if expansion else ())
        del graph.node[:]
        graph.node.extend(nodes)

    def _node(self, node: NodeProto, op: Op) -> Expansion | None:
        """None if the node stays as it is."""
        old, new = spec_in(op.type, self._present), spec_in(op.type, self._opset)
        if old is None or new is None or old.schema.since_version == new.schema.since_version:
            return None
        expansion = Expansion(node, op, self._present, self._opset, self._names)
        try:
            if op.type not in UPGRADES or not UPGRADES[op.type](expansion):
                if op.blocks or _only_widens(op, old, new):
                    return None
                self._ask_onnx(expansion)
        except CannotRaise as error:
            raise CannotRaise(f"{op} {error}") from None
        return expansion

    def _ask_onnx(self, expansion: Expansion) -> None:
        lone, names = self._lone_model(expansion)
        answer = _converted(lone.SerializeToString(), self._opset)
        for tensor in answer.initializer:
            names[tensor.name] = names.get(tensor.name) or expansion.constant(tensor)
        for node in answer.node:
            if node.op_type == "Constant" and node.attribute[0].HasField("t"):
                names[node.output[0]] = expansion.constant(node.attribute[0].t)
                continue
            for name in node.output:
                names[name] = names[name] if name in names else expansion.new_name()
            inputs, outputs = ([names[n] for n in side] for side in (node.input, node.output))
            expansion.add(node.op_type, inputs, outputs).attribute.extend(node.attribute)

    def _lone_model(self, expansion: Expansion) -> tuple[ModelProto, dict[str, str]]:
        """The node alone, and what each name in it stands for."""
        node, op = expansion.node, expansion.op
        inputs, outputs = _numbered("in", node.input), _numbered("out", node.output)
        lone = NodeProto(op_type=op.type, input=inputs, output=outputs, attribute=node.attribute)
        graph = GraphProto(name="lone", node=[lone])
        for name, value in zip(inputs, op.operands, strict=True):
            if value is not None:
                shape = value.type.shape
                # Before opset 7, how an op broadcasts depends on the sizes.
                if shape is not None and self._present >= 7:
                    shape = (None,) * len(shape)
                type = encode_type(TensorType(value.type.dtype or "f32", shape))
                graph.input.add(name=name, type=type)
        for name in filter(None, outputs):
            graph.output.add(name=name)
        imports = [helper.make_opsetid("", self._present)]
        names = dict(zip([*inputs, *outputs, ""], [*node.input, *node.output, ""], strict=True))
        return ModelProto(ir_version=FREE_INITIALIZERS, opset_import=imports, graph=graph), names


def _only_widens(op: Op, old: VersionedSpec, new: VersionedSpec) -> bool:
    """Most new versions of an op only allow more dtypes, and need no converter."""
    if old.schema.deprecated or new.schema.deprecated:
        return False
    forms = [(s.kinds, s.defaults, [p.name for p in (*s.operands, *s.results)]) for s in (old, new)]
    formals = (port_at(new.operands, at) for at in range(len(op.operands)))
    return forms[0] == forms[1] and all(
        not value or (formal and value.type.dtype in formal.dtypes)
        for value, formal in zip(op.operands, formals, strict=True)
    )


@lru_cache(maxsize=1024)  # Each call takes the converter 10 ms to set itself up.
def _converted(model: bytes, opset: int) -> GraphProto:
    try:
        return version_converter.convert_version(ModelProto.FromString(model), opset).graph
    except Exception:  # Its C++ raises many kinds, and speaks of its own source.
        raise CannotRaise(f"has no form in opset {opset} that the `onnx` package knows") from None


def _numbered(stem: str, names: Iterable[str]) -> list[str]:
    return [name and f"{stem}{at}" for at, name in enumerate(names)]
