"""A ModelProto as a graph. Nodes and tensors stay as they are, to be decoded on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from sys import intern
from typing import Any

from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, ValueInfoProto

from rewrite.dialects.onnx import attributes
from rewrite.dialects.onnx.declarations import FREE_INITIALIZERS
from rewrite.dialects.onnx.schemas import Opsets, joined_type
from rewrite.dialects.onnx.weights import Weights, tensors_in
from rewrite.errors import RewriteError
from rewrite.io.files import read_bytes
from rewrite.ir.build import Builder, blocks_in
from rewrite.ir.graph import NOTHING, Block, Graph, Variable

#: Protobuf hands such a name over as bytes.
_NOT_TEXT = "a name in it is not UTF-8 text"
_TYPE, _DOMAIN, _INPUTS, _OUTPUTS, _ATTRIBUTES = (
    NodeProto.DESCRIPTOR.fields_by_name[name]
    for name in ("op_type", "domain", "input", "output", "attribute")
)


class Header:
    """A block's native form: what a GraphProto says beside its nodes and initializers."""

    def __init__(self, graph: GraphProto, lists_weights: bool) -> None:
        #: In IR 3, the inputs list the initializers too.
        self.lists_weights = lists_weights
        self.inputs = {info.name: info for info in graph.input}
        self.outputs = {info.name: info for info in graph.output}
        self.inner = graph.value_info[:]
        #: Initializers that nothing read. They are kept; those that lose their readers are not.
        self.idle: set[str] = set()
        for field in ("node", "initializer", "sparse_initializer", "input", "output", "value_info"):
            graph.ClearField(field)
        self.shell = graph

    @cached_property
    def declared(self) -> dict[str, ValueInfoProto]:
        return {info.name: info for info in self.inner} | self.outputs | self.inputs


def load_model(source: Any, weights: Weights) -> tuple[ModelProto, str]:
    """A model of our own, which the reader may take apart, and what to call it."""
    model = ModelProto()
    if isinstance(source, ModelProto):
        model.CopyFrom(source)
        weights.model_bytes = source.ByteSize
        data, name = b"", "this ModelProto"
    elif isinstance(source, Path | bytes):
        data = read_bytes(source) if isinstance(source, Path) else source
        name = str(source) if isinstance(source, Path) else "this data"
        weights.model_bytes = partial(int, len(data))
        try:
            model.ParseFromString(weights.stash.check_in(data))
        except DecodeError:
            raise _not_a_model(name, "it is cut short, or another kind of file", data) from None
    else:
        hint = "give a path, an onnx.ModelProto, or its bytes"
        raise RewriteError(f"a {type(source).__name__} is not an ONNX model", hint=hint)
    if not model.HasField("graph"):
        raise _not_a_model(name, "it holds no graph" if model.ByteSize() else "it is empty", data)
    if not model.opset_import and model.ir_version not in (1, 2):
        raise _not_a_model(name, "it names no opset, so it may be cut short", data)
    return model, name


def _not_a_model(name: str, why: str, data: bytes) -> RewriteError:
    hint = "if it holds a model's weights, name the .onnx file beside it"
    if data.startswith(b"version https://git-lfs"):
        hint = "it is a Git LFS pointer; fetch the file with `git lfs pull`"
    elif data.startswith(b"\n") and b"\x08\x00\x10\xff\xff\xff" in data[:16]:
        hint = "it looks like a Paddle program: name it .pdmodel, and use rules for `paddle`"
    elif data.startswith(b"\x08"):
        hint = "export or download it again"
    return RewriteError(f"{name} is not an ONNX model: {why}", hint=hint)


def imports_of(model: ModelProto) -> dict[str, int]:
    found = {"" if o.domain == "ai.onnx" else o.domain: o.version for o in model.opset_import}
    return found or {"": 1}


class Reader:
    def __init__(self, name: str, opsets: Opsets, weights: Weights) -> None:
        self._name, self._opsets, self._weights = name, opsets, weights
        self._nests: dict[str, bool] = {}
        self._lists_weights = False

    def model(self, model: ModelProto, graph: Graph) -> None:
        for part in (*model.functions, *model.training_info):
            for tensor in tensors_in(part):
                self._weights.admit(tensor)
        self._lists_weights = 0 < model.ir_version < FREE_INITIALIZERS
        self.block(model.graph, Builder(graph.root))
        if bytes in set(map(type, (*graph.names, *self._opsets.versions))):
            raise self._fault(_NOT_TEXT)
        variables = graph.root.variables
        for training in model.training_info:
            bound = [b.key for b in (*training.initialization_binding, *training.update_binding)]
            for variable in filter(None, map(variables.get, bound)):
                variable.persistable = True
            read = [*bound, *_free_names(training.algorithm)]
            for variable in filter(None, map(variables.get, read)):
                variable.is_output = True

    def _fault(self, what: str) -> RewriteError:
        return RewriteError(f"{self._name} is not a valid model: {what}")

    def block(self, graph: GraphProto, builder: Builder) -> Block:
        block, declare, variables = builder.block, builder.declare, builder.block.variables
        for info in graph.input:
            declare(info.name).is_input = True
        stored: list[tuple[str, Any]] = [(tensor.name, tensor) for tensor in graph.initializer[:]]
        for _, tensor in stored:
            if tensor.data_location:
                self._weights.admit(tensor)
        for sparse in graph.sparse_initializer:
            stored.append((sparse.values.name, sparse))
            self._weights.admit(sparse.values)
            self._weights.admit(sparse.indices)
        for name, tensor in stored:
            variable = variables.get(name) or declare(name)
            variable.native = tensor
            variable.is_input &= not self._lists_weights  # There, no caller can override it.
        nodes, outputs = graph.node[:], [info.name for info in graph.output]
        header = block.native = Header(graph, self._lists_weights)
        done = self._nodes(nodes, builder)
        if done < len(nodes):
            self._nodes(self._sorted(nodes[done:], block), builder)
        block.listed_outputs = [self._output(name, builder) for name in outputs]
        header.idle = {name for name, _ in stored if variables[name] not in block.last}
        for annotation in graph.quantization_annotation:
            for entry in annotation.quant_parameter_tensor_names:
                if entry.value in variables:
                    variables[entry.value].is_output = True  # Not listed as one, but needed.
        return block

    def _nodes(self, nodes: Sequence[NodeProto], builder: Builder) -> int:
        """Add nodes until one reads what is not made yet. Returns how many were added."""
        block, add, declare = builder.block, builder.add, builder.declare
        variables, weights = block.variables, self._weights
        find = block.find if block.parent else variables.get
        for count, node in enumerate(nodes):
            # To ask for a repeated field that is not set would make one, which takes memory.
            field: Callable[..., Any] = dict(node.ListFields()).get
            op_type, names = field(_TYPE, ""), field(_INPUTS, ())[:]
            if type(op_type) is not str:
                raise self._fault(_NOT_TEXT)
            op_type = intern(
                joined_type(domain, op_type) if (domain := field(_DOMAIN)) else op_type
            )
            operands = list(map(find, names))
            if not all(operands) and any(n and not v for n, v in zip(names, operands, strict=True)):
                return count
            attrs: Any = NOTHING
            blocks: tuple[Block, ...] = ()
            if field(_ATTRIBUTES):
                attrs = attributes.StoredAttributes(op_type, node, weights)
                if self._may_nest(op_type):
                    if not all(map(find, _captures(node))):
                        return count
                    attrs, blocks = self._nested(node, attrs, builder)
            results: list[Variable | None] = []
            for name in field(_OUTPUTS, ())[:]:
                if name in variables:
                    raise self._fault(f"`{name}` is defined twice")
                results.append(declare(name) if name else None)
            add(op_type, operands, results, attrs, None, None, node, blocks)
        return len(nodes)

    def _may_nest(self, op_type: str) -> bool:
        if op_type not in self._nests:
            known = self._opsets.spec(op_type)
            plain = known is not None and attributes.NESTING.isdisjoint(known.kinds.values())
            self._nests[op_type] = not plain
        return self._nests[op_type]

    def _nested(self, node: NodeProto, attrs: Any, builder: Builder) -> tuple[Any, Any]:
        bodies: dict[str, Any] = {}
        for each in node.attribute:
            if each.type == AttributeProto.TENSOR:
                self._weights.admit(each.t)
            elif graphs := attributes.graphs_of(each):
                blocks = tuple(self.block(graph, builder.sub_block()) for graph in graphs)
                bodies[each.name] = blocks[0] if each.HasField("g") else blocks
            else:
                for tensor in tensors_in(each):
                    self._weights.admit(tensor)
        return ({**attrs, **bodies}, blocks_in(bodies)) if bodies else (attrs, ())

    def _output(self, name: str, builder: Builder) -> Variable:
        block = builder.block
        variable = block.find(name)
        if variable is None:
            raise self._fault(f"nothing makes the output `{name}`")
        if variable.scope is not block:  # Runtimes want a body to make its own outputs.
            while name in block.graph.names:
                name += "_copy"
            outer, variable = variable, builder.declare(name)
            builder.add("Identity", [outer], [variable])
        variable.is_output = True
        block.value_before(variable, None)
        return variable

    def _sorted(self, nodes: Sequence[NodeProto], block: Block) -> list[NodeProto]:
        """The format wants nodes in order, but runtimes do not, and so some exporters do not."""
        import networkx as nx

        makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
        order: nx.DiGraph[int] = nx.DiGraph()
        order.add_nodes_from(range(len(nodes)))
        for at, node in enumerate(nodes):
            for name in filter(None, (*node.input, *_captures(node))):
                if block.find(name) is None:
                    if name not in makers:
                        raise self._fault(f"{node.op_type} reads `{name}`, which nothing makes")
                    order.add_edge(makers[name], at)
        try:
            return [nodes[at] for at in nx.lexicographical_topological_sort(order)]
        except nx.NetworkXUnfeasible:
            node = nodes[nx.find_cycle(order)[0][0]]
            raise self._fault(f"`{node.output[0]}` is computed from itself") from None


def _captures(node: NodeProto) -> Iterator[str]:
    for each in node.attribute:
        for graph in attributes.graphs_of(each):
            yield from _free_names(graph)


def _free_names(graph: GraphProto) -> list[str]:
    own = {"", *(each.name for each in graph.input), *(each.name for each in graph.initializer)}
    own.update(sparse.values.name for sparse in graph.sparse_initializer)
    own.update(name for node in graph.node for name in node.output)
    read = [name for node in graph.node for name in (*node.input, *_captures(node))]
    return [name for name in (*read, *(info.name for info in graph.output)) if name not in own]
