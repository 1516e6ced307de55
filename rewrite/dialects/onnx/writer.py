"""A graph as a ModelProto. What no rule touched is copied as it came."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import count
from typing import Any

from onnx import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    ValueInfoProto,
    helper,
)

from rewrite.dialects.onnx import attributes
from rewrite.dialects.onnx.declarations import (
    FREE_INITIALIZERS,
    is_reconciled,
    reconcile,
    redeclare,
    unlist_initializers,
)
from rewrite.dialects.onnx.dtypes import DTYPE_OF_CODE, encode_type, numpy_dtype
from rewrite.dialects.onnx.reader import Header, imports_of
from rewrite.dialects.onnx.schemas import Opsets, split_type
from rewrite.dialects.onnx.weights import encode_tensor
from rewrite.errors import RewriteError
from rewrite.ir.graph import Block, Graph, Op, Value, Variable
from rewrite.ir.types import TensorType

#: The local functions that a graph is saved with.
Functions = Callable[[Graph], Sequence[FunctionProto]]
_HAS_FUNCTIONS = 8  # The IR version.
_ITEM_BYTES = {code: numpy_dtype(dtype).itemsize for code, dtype in DTYPE_OF_CODE.items()}


@cache
def least_ir_version(opset: int) -> int:
    ids = [helper.make_opsetid("", version) for version in range(opset, 0, -1)]
    known = (helper.find_min_ir_version_for([each], ignore_unknown=True) for each in ids)
    return max(known, default=3)


def empty_model(opsets: Opsets) -> ModelProto:
    imports = [helper.make_opsetid(*each) for each in opsets.versions.items()]
    version = max(FREE_INITIALIZERS, least_ir_version(opsets.versions[""]))
    return ModelProto(ir_version=version, opset_import=imports, producer_name="rewrite")


def fill_attributes(node: NodeProto, op: Op, opsets: Opsets) -> None:
    known = opsets.spec(op.type)
    kinds = {each.name: attributes.kind_stored(each) for each in node.attribute}
    node.ClearField("attribute")
    for name, value in op.attrs.items():
        kind = known.kinds.get(name) if known else None
        if kind is None and isinstance(value, tuple) and not value:
            kind = kinds.get(name)
        attributes.encode(node.attribute.add(), op.type, name, value, kind)


def _first_scan_output(body: Block) -> int:
    """After no iterations, onnxruntime takes the shapes of these from their declarations."""
    owner = body.owner
    if owner is not None and owner.type == "Loop":
        return max(len(owner.operands), 2) - 1
    if owner is not None and owner.type == "Scan":
        return len(owner.operands) - int(owner.attr("num_scan_inputs") or 0)
    return len(body.outputs())


def _name_apart(new: Sequence[NodeProto], counts: Counter[str]) -> None:
    """onnxruntime refuses a graph in which two nodes have one name."""
    for node in reversed(new):
        if counts[stem := node.name] > 1:
            counts[stem] -= 1
            names = (f"{stem}_{number}" for number in count(counts[stem]))
            node.name = next(name for name in names if name not in counts)
            counts[node.name] = 1


def _to_reconcile(info: ValueInfoProto, variable: Variable, block: Block) -> TensorType | None:
    """The proven type, if it is not the declared one. A runtime can infer more than it could."""
    proven = variable.type or block.value_before(variable, None).type
    return None if is_reconciled(info.type.SerializeToString(), proven) else proven


class Writer:
    def __init__(
        self, opsets: Opsets, encode: Callable[[Any], TensorProto] = encode_tensor
    ) -> None:
        """`encode` makes the new initializers of the main graph."""
        self._opsets, self._encode = opsets, encode
        self._new_domains: set[str] = set()
        self._has_constants = False
        self._renamed: dict[Variable, str] = {}
        #: About how many bytes the initializers hold.
        self.weight = 0

    def model(self, graph: Graph, shell: ModelProto, functions: Functions) -> ModelProto:
        model = ModelProto()
        model.CopyFrom(shell)
        self._block(graph.root, model.graph)
        called = functions(graph)
        del model.functions[:]
        model.functions.extend(called)
        inputs = [v for v in graph.root.variables.values() if v.is_input]
        self._has_constants |= bool(called) or any(v.native is not None for v in inputs)
        for domain in sorted(self._new_domains - imports_of(model).keys()):
            model.opset_import.add(domain=domain, version=self._opsets.versions.get(domain, 1))
        if self._has_constants and model.ir_version < FREE_INITIALIZERS:
            model.ir_version = FREE_INITIALIZERS
            unlist_initializers(model.graph, {variable.name for variable in inputs})
            if not model.opset_import:
                model.opset_import.add(domain="", version=1)
        if called:
            model.ir_version = max(model.ir_version, _HAS_FUNCTIONS)
        return model

    def function(self, body: Block) -> FunctionProto:
        """With names that depend only on what it computes."""
        self._renamed = {each: f"v{at}" for at, each in enumerate(body.variables.values())}
        function = FunctionProto(
            input=[name for each, name in self._renamed.items() if each.is_input],
            output=list(map(self._name, body.outputs())),
        )
        for op in body:
            self._node(op, node := function.node.add())
            for field in ("name", "doc_string", "metadata_props"):
                node.ClearField(field)
        for domain in sorted({node.domain for node in function.node}):
            function.opset_import.add(domain=domain, version=self._opsets.versions.get(domain, 1))
        return function

    def _name(self, variable: Variable) -> str:
        return self._renamed.get(variable, variable.name)

    def _block(self, block: Block, graph: GraphProto) -> None:
        header: Header | None = block.native
        if header is None:
            graph.name = "body" if block.parent else "main"
        else:
            graph.CopyFrom(header.shell)
        if block.parent is not None:
            self._avoid_outer_names(block)
        listed = header.inputs if header else {}
        present = self._initializers(block, graph, header)
        inputs = [
            v
            for n, v in block.variables.items()
            if v.is_input
            or (header and header.lists_weights and (v.first_name or n) in listed and n in present)
            or block.receives(v)
        ]
        graph.input.extend(self._infos(inputs, block, listed))
        graph.output.extend(self._infos(block.outputs(), block, header.outputs if header else {}))
        nodes, renamed, moved = graph.node, self._renamed, []
        for op in block:
            if op.native is None or op.changed or op.blocks or renamed:
                self._node(op, node := nodes.add())
                if node.name and op.changed:
                    moved.append(node)
            else:
                nodes.append(op.native)
        if header is not None and header.inner:
            present.update([v.name for v, value in block.last.items() if value.producer])
            present.difference_update(v.name for v in block.variables.values() if v.first_name)
            present.difference_update(v.name for v in renamed if v.scope is block)
            self._inner_infos(block, graph, header.inner, present)
        if moved:
            _name_apart(moved, Counter(node.name for node in nodes))
        if block.graph.changed and header is not None:
            self._reconcile_interface(block, graph)

    def _inner_infos(
        self, block: Block, graph: GraphProto, infos: Sequence[ValueInfoProto], present: set[str]
    ) -> None:
        if not block.graph.changed:
            graph.value_info.extend(infos)
            return
        written, variables = graph.value_info, block.variables
        for info in infos:
            if (name := info.name) in present:
                written.append(info)
                if name in variables and (proven := _to_reconcile(info, variables[name], block)):
                    reconcile(written[-1], proven, is_interface=False)

    def _reconcile_interface(self, block: Block, graph: GraphProto) -> None:
        is_body = block.parent is not None
        if any(each.is_input and each.declared for each in block.variables.values()):
            for info, output in zip(graph.output, block.outputs(), strict=True):
                if output.declared is None:
                    redeclare(info, block.value_before(output, None).type)
        first_stacked = _first_scan_output(block) if is_body else 0
        renamed = {name: each for each, name in self._renamed.items() if each.scope is block}
        sides = (
            (graph.output[:first_stacked], False),
            (graph.output[first_stacked:], True),
            (graph.input[:] * is_body, False),
        )
        for infos, is_interface in sides:
            for info in infos:
                variable = renamed.get(info.name) or block.variables.get(info.name)
                if variable and (proven := _to_reconcile(info, variable, block)):
                    reconcile(info, proven, is_interface)

    def _avoid_outer_names(self, block: Block) -> None:
        """A rewrite may have brought an outer value of the same name ahead of this block."""
        assert block.parent is not None
        for name, variable in block.variables.items():
            if block.graph.changed and block.parent.find(name) is not None:
                name = f"{name}_{block.number}"
                while name in block.graph.names:
                    name += "_"
                self._renamed[variable] = name

    def _infos(
        self, variables: Iterable[Variable], block: Block, stored: dict[str, ValueInfoProto]
    ) -> Iterable[ValueInfoProto]:
        for variable in variables:
            info = ValueInfoProto()
            if (name := variable.first_name or variable.name) in stored:
                info.CopyFrom(stored[name])
            if variable.declared is not None or name not in stored:
                type = variable.declared or block.value_before(variable, None).type
                if type.dtype is not None:
                    info.type.CopyFrom(encode_type(type))
            info.name = self._name(variable)
            yield info

    def _initializers(self, block: Block, graph: GraphProto, header: Header | None) -> set[str]:
        """Returns their names, and the inputs'."""
        written, tensors = set(), graph.initializer
        idle, listed = (header.idle, header.inputs) if header else (set(), {})
        for name, variable in block.variables.items():
            stored: Any = variable.native
            if variable.is_input:
                written.add(name)
            if stored is None and variable.contents is None:
                continue
            value = block.last.get(variable)
            if not (value and value.readers) and not (
                variable.is_input
                or variable.is_output
                or (variable.first_name or name) in idle
                or variable.declared
            ):
                continue
            written.add(name)
            self._has_constants |= (
                not variable.is_input and (variable.first_name or name) not in listed
            )
            if stored is None:
                stored = (encode_tensor if block.parent else self._encode)(variable.contents)
            name = self._name(variable)
            if isinstance(stored, SparseTensorProto):
                graph.sparse_initializer.append(stored)
                graph.sparse_initializer[-1].values.name = name
                continue
            tensors.add().CopyFrom(stored)  # `append` would make a second copy on the way.
            self.weight += math.prod(stored.dims[:]) * _ITEM_BYTES.get(stored.data_type, 1)
            if stored.name != name:
                tensors[-1].name = name
        return written

    def _names(self, values: Sequence[Value | None]) -> list[str]:
        if self._renamed:
            return [self._name(value.variable) if value else "" for value in values]
        return [value.variable.name if value else "" for value in values]

    def _node(self, op: Op, node: NodeProto) -> None:
        if op.native is None:
            domain, node.op_type = split_type(op.type)
            self._new_domains.add(domain)
            if domain:
                node.domain = domain
            if op.origin is not None:
                for field, held in op.origin.ListFields():
                    if field.name == "metadata_props":
                        node.metadata_props.extend(held)
                if op.origin.doc_string:
                    node.doc_string = op.origin.doc_string
        else:
            node.CopyFrom(op.native)
            del node.input[:], node.output[:]
            self._new_domains.add(node.domain if node.domain != "ai.onnx" else "")
        if op.name is not None:
            node.name = op.name
        node.input.extend(self._names(op.operands))
        node.output.extend(self._names(op.results))
        if isinstance(op.attrs, attributes.StoredAttributes) and op.native is not None:
            return
        if op.attrs or op.native is not None:
            try:
                fill_attributes(node, op, self._opsets)
            except ValueError as error:
                raise RewriteError(f"cannot write an attribute of {op}: {error}") from None
        for each in node.attribute if op.blocks else ():
            held = op.attrs[each.name]
            for index, graph in enumerate(attributes.graphs_of(each)):
                self._block(held[index] if isinstance(held, tuple) else held, graph)
