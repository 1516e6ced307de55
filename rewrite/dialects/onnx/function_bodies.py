"""Opens a local function to rules: as a sub-block of one call, or as a graph for all calls."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from typing import Any

from onnx import FunctionProto, GraphProto, ModelProto, ValueInfoProto, helper, inliner

from rewrite.dialects.onnx import schemas
from rewrite.dialects.onnx.control_flow import either
from rewrite.dialects.onnx.elements import with_symbols
from rewrite.dialects.onnx.functions import Key, LocalFunctions, key_of_call, nodes_in
from rewrite.dialects.onnx.inference import lone_call
from rewrite.dialects.onnx.reader import Reader
from rewrite.dialects.onnx.writer import least_ir_version
from rewrite.errors import RewriteError
from rewrite.ir.build import Builder
from rewrite.ir.graph import Block, Graph, Op
from rewrite.ir.refusal import Refusal
from rewrite.ir.types import UNKNOWN_TYPE, TensorType

#: Ends the type of an op whose meaning differs from call to call, so that no pattern names it.
_VARYING = " (varying)"
_OVERLOADS = 10  # The IR version.


def body_of(call: Op, function: FunctionProto, opsets: schemas.Opsets, reader: Reader) -> Block:
    """With the call's attributes filled in, and an input for each operand that it gives."""
    _adopt_imports(function, opsets)
    node = lone_call(call, function, opsets)
    model = _model(function, node.input, node.output, [node])
    model.opset_import.add(domain=function.domain, version=1)
    model.functions.append(function)
    try:
        proto = inliner.inline_local_functions(model).graph
    except Exception as error:  # Its C++ raises many kinds.
        raise Refusal(f"{call} does not fit its function") from error
    prefix = call.block.graph.dialect.op_name(call)
    for inner, original in zip(proto.node, function.node, strict=False):
        inner.name = "/".join(filter(None, [prefix, original.name or (prefix and inner.op_type)]))
    block = reader.block(proto, Builder(Block(call.block.graph, call.block)))
    block.owner = call
    for name, value in zip(node.input, call.operands, strict=True):
        if value:
            block.variables[name].type = value.type
    return block


def _adopt_imports(function: FunctionProto, opsets: schemas.Opsets) -> None:
    own = {each.domain: each.version for each in function.opset_import}
    for node in nodes_in(function):
        op_type, version = schemas.joined_type(node.domain, node.op_type), own.get(node.domain, 1)
        present = opsets.versions.setdefault(schemas.split_type(op_type)[0], version)
        versions = [schemas.spec_in(op_type, each) for each in (version, present)]
        if len({known and known.schema.since_version for known in versions}) > 1:
            raise Refusal(f"{op_type} is another op in the function's opset {version}")


def _model(
    function: FunctionProto, inputs: Sequence[str], outputs: Sequence[str], nodes: Any
) -> ModelProto:
    sides = [[ValueInfoProto(name=name) for name in side if name] for side in (inputs, outputs)]
    graph = GraphProto(name=function.name, input=sides[0], output=sides[1], node=nodes)
    opset = max((each.version for each in function.opset_import if not each.domain), default=1)
    version = max(_OVERLOADS, least_ir_version(opset))
    return ModelProto(graph=graph, opset_import=function.opset_import, ir_version=version)


def function_graphs(
    main: Graph, functions: LocalFunctions, read: Callable[[ModelProto], Graph]
) -> Generator[tuple[str, Graph], None, None]:
    """Callers come first, since a function's inputs have the types that all its calls agree on."""
    calls: dict[Key, list[Op]] = {}
    _note_calls(main, functions, calls)
    reached = functions.reached_from(calls)
    callees = {key: functions.callees(f) for key, f in functions.by_key.items() if key in reached}
    try:
        order = list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        raise RewriteError(f"the function {error.args[1][0][0]} calls itself") from None
    for key in reversed(order):
        if key in calls:
            function = functions.by_key[key]
            graph = _opened(function, calls[key], functions, read)
            try:
                yield key[0], graph
            finally:
                if graph.changed:
                    functions.replace(key, _closed(function, graph))
                    main.changed = True
            _note_calls(graph, functions, calls)


def _note_calls(graph: Graph, functions: LocalFunctions, calls: dict[Key, list[Op]]) -> None:
    for op in graph:
        op_type, overload = key_of_call(op)
        if (key := (op_type.removesuffix(_VARYING), overload)) in functions.by_key:
            calls.setdefault(key, []).append(op)


def _opened(
    function: FunctionProto,
    calls: Sequence[Op],
    functions: LocalFunctions,
    read: Callable[[ModelProto], Graph],
) -> Graph:
    model = _model(function, function.input, function.output, function.node)
    model.functions.extend(map(functions.by_key.__getitem__, functions.callees(function)))
    given = {
        name: [(call.operands[at : at + 1] or [None])[0] for call in calls]
        for at, name in enumerate(function.input)
    }
    optional = {name for name, values in given.items() if None in values}
    for node in nodes_in(model.graph):
        if optional.intersection(node.input) or any(each.ref_attr_name for each in node.attribute):
            node.op_type += _VARYING
    graph = read(model)
    for name, values in given.items():
        types = [value.type if value else UNKNOWN_TYPE for value in values]
        dtype = types[0].dtype if len({type.dtype for type in types}) == 1 else None
        graph.root.variables[name].type = with_symbols(
            TensorType(dtype, reduce(either, types).shape)
        )
    return graph


def _closed(old: FunctionProto, graph: Graph) -> FunctionProto:
    model = graph.dialect.write(graph)
    body = model.graph
    if graph.is_redeclared and (len(body.input), len(body.output)) != (
        len(old.input),
        len(old.output),
    ):
        raise RewriteError(f"the function {old.name} must keep its inputs and outputs")
    new = FunctionProto()
    new.CopyFrom(old)
    for field in ("node", "input", "output", "value_info", "opset_import"):
        new.ClearField(field)
    new.input.extend(info.name for info in body.input)
    new.output.extend(info.name for info in body.output)
    new.opset_import.extend(model.opset_import)
    new.node.extend(helper.make_node("Constant", [], [c.name], value=c) for c in body.initializer)
    new.node.extend(body.node)
    for node in nodes_in(new):
        node.op_type = node.op_type.removesuffix(_VARYING)
    return new
