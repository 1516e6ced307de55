"""A networkx graph to ops and values, and back.

A node is an op (attribute `op`) with its result, or with no `op` an input. An edge's `index` says
which operand it is, and its `result` which result, if the op has several. In a DiGraph one edge may
stand for several operands, and then has lists.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping
from copy import copy
from numbers import Integral
from typing import Any, NamedTuple

import networkx as nx

from rewrite.errors import RewriteError
from rewrite.ir.build import Builder
from rewrite.ir.graph import Block, Graph, Op, Value, Variable
from rewrite.ir.types import DTYPE_OF_NUMPY, Symbol, TensorType

CONST = "const"
#: Of a node: how many results it has, where its edges do not show that.
_RESULTS = "op.results"
_MOST_SLOTS = 1 << 20


class _Edge(NamedTuple):
    source: Hashable
    key: Hashable
    data: Mapping[str, Any]
    result: int = 0


class _Node(NamedTuple):
    """What the user had. It goes back out as it came, unless a rule changed it."""

    name: Hashable
    data: Mapping[str, Any]
    attrs: Mapping[str, Any]
    edges: list[_Edge | None]


def is_networkx(source: object) -> bool:
    return isinstance(source, nx.DiGraph)


def copy_of(source: Any) -> Any:
    """networkx's own `copy` reorders the edges into a node, and so the operands."""
    twin = source.__class__()
    twin.graph.update({k: copy(v) if k == "outputs" else v for k, v in source.graph.items()})
    twin.add_nodes_from(source.nodes(data=True))
    keys = {"keys": True} if source.is_multigraph() else {}
    twin.add_edges_from(source.in_edges(data=True, **keys))
    return twin


def from_networkx(source: Any, graph: Graph) -> Graph:
    builder, results = Builder(graph.root), dict[Hashable, list[Variable]]()
    for name in _in_order(source):
        data, edges = source.nodes[name], _operand_edges(source, name)
        attrs = {
            n: _plain(v) for n, v in data.items() if n not in ("op", _RESULTS) and type(n) is str
        }
        node, op_type = _Node(name, data, attrs, edges), data.get("op")
        used = (r for _, _, edge in source.out_edges(name, data=True) for r in _results(edge, name))
        count = max(_slot(data.get(_RESULTS, 1), name), 1 + max(used, default=-1))
        made = results[name] = [_declare(builder, node, index) for index in range(count)]
        if op_type is None and not edges and made:
            made[0].is_input = True
        elif not isinstance(op_type, str):
            hint = 'give it one: graph.add_node(name, op="add")'
            raise RewriteError(f"the node {name!r} has no string `op`", hint=hint)
        else:
            operands = [results[e.source][e.result] if e else None for e in edges]
            builder.add(op_type, operands, made, attrs, native=node)
    sinks = (name for name in source if not source.out_degree(name))
    outputs = source.graph.get("outputs", sinks)
    if isinstance(outputs, str) or not isinstance(outputs, Iterable):
        raise RewriteError(f"the graph's `outputs` is {outputs!r}, not a list of nodes")
    for name in outputs:
        if name not in source:
            raise RewriteError(f"the graph's `outputs` names {name!r}, which is no node")
        for variable in results[name][:1]:
            variable.is_output = True
    return graph


def _in_order(source: Any) -> list[Hashable]:
    """As close to the order in which the nodes were added as the edges allow."""
    number = {name: index for index, name in enumerate(source)}
    try:
        return list(nx.lexicographical_topological_sort(source, key=number.__getitem__))
    except nx.NetworkXUnfeasible:
        cycle = [repr(edge[0]) for edge in nx.find_cycle(source)]
        raise RewriteError(f"the graph has a cycle: {' -> '.join([*cycle, cycle[0]])}") from None


def _operand_edges(source: Any, name: Hashable) -> list[_Edge | None]:
    """Edges with no `index` take the free places, in the order in which they were added."""
    edges = [
        _Edge(origin, key, data)
        for origin, held in source.pred[name].items()
        for key, data in (held.items() if source.is_multigraph() else [(None, held)])
    ]
    slots: dict[int, _Edge] = {}
    free = (index for index in itertools.count() if index not in slots)
    for edge in sorted(edges, key=lambda edge: "index" not in edge.data):
        indices = _listed(edge.data["index"] if "index" in edge.data else next(free))
        results = _results(edge.data, name)
        if len(results) not in (1, len(indices)):
            raise RewriteError(f"an edge into {name!r} needs one `result`, or one for each `index`")
        for index, result in zip(indices, itertools.cycle(results)):
            if _slot(index, name) in slots:
                raise RewriteError(f"two edges into {name!r} have the index {index}")
            slots[int(index)] = edge._replace(result=result)
    return [slots.get(index) for index in range(1 + max(slots, default=-1))]


def unordered_nodes(source: Any) -> list[Hashable]:
    """networkx keeps parallel edges together, so it cannot tell `f(a, a, b)` from `f(a, b, a)`."""
    found = []
    for name, origins in source.pred.items() if source.is_multigraph() else ():
        counts = [sum("index" not in data for data in held.values()) for held in origins.values()]
        if any(count > 1 for count in list(filter(None, counts))[:-1]):
            found.append(name)
    return found


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _results(edge: Mapping[str, Any], name: Hashable) -> list[int]:
    return [_slot(result, name) for result in _listed(edge.get("result", 0))]


def _slot(number: Any, name: Hashable) -> int:
    if not isinstance(number, Integral) or not 0 <= int(number) < _MOST_SLOTS:
        hint = "`index` and `result` count from 0"
        raise RewriteError(f"an edge at {name!r} has the place {number!r}", hint=hint)
    return int(number)


def _declare(builder: Builder, node: _Node, index: int) -> Variable:
    name = str(node.name) + (f".{index}" if index else "")
    while name in builder.block.variables:  # The nodes 1 and "1" are two.
        name += "_"
    dtype, shape = node.attrs.get("dtype"), node.attrs.get("shape")
    dtype = getattr(dtype, "name", dtype)  # One of numpy's.
    type = None
    if not index and (isinstance(dtype, str) or isinstance(shape, tuple)):
        dims = tuple(map(_dim, shape)) if isinstance(shape, tuple) else None
        type = TensorType(
            DTYPE_OF_NUMPY.get(dtype, dtype) if isinstance(dtype, str) else None, dims
        )
    return builder.declare(name, type, None if index else node)


def _dim(size: Any) -> int | Symbol | None:
    if isinstance(size, str):
        return Symbol(size)
    return int(size) if isinstance(size, Integral) and int(size) >= 0 else None


def _plain(data: Any) -> Any:
    if type(data) in (list, tuple):
        return tuple(map(_plain, data))
    return {key: _plain(item) for key, item in data.items()} if type(data) is dict else data


def to_networkx(block: Block, source: Any) -> Any:
    """A graph of the source's class; with no source, a MultiDiGraph."""
    if source is not None and not block.graph.changed:
        return copy_of(source)
    out = nx.MultiDiGraph() if source is None else source.__class__()
    out.graph.update({} if source is None or block.parent else source.graph)
    where: dict[Value, tuple[Hashable, int]] = {}
    for variable in (v for v in block.last if not v.is_resource):
        for value in block.values(variable):
            if value.producer is None and (value.readers or value.exits):
                where[value] = _add_input(out, value), 0
    for variable in block.variables.values():
        if variable.is_input and not block.uses(variable) and variable.native:
            out.add_nodes_from([(variable.native.name, variable.native.data)])
    numbers = itertools.count(1)
    for op in block:
        if op.type == CONST and not any(v and (v.readers or v.exits) for v in op.results):
            continue  # A literal in a pattern matches a constant without consuming it.
        name = next(name for name in _names(op, numbers) if name not in out)
        out.add_nodes_from([(name, _node_data(op))])
        made = [*op.results, *(v for v in op.hidden_writes if not v.variable.is_resource)]
        where.update((value, (name, index)) for index, value in enumerate(made) if value)
        _add_edges(out, op, name, where)
        last_read = max(
            (at for at, v in enumerate(made) if v and (v.readers or v.exits)), default=0
        )
        if len(made) != last_read + 1:
            out.nodes[name][_RESULTS] = len(made)
    values = [block.value_before(variable, None) for variable in block.outputs()]
    exits = list(dict.fromkeys(_node_of(out, value, where) for value in values))
    sinks = {n for n in out if not out.out_degree(n) and out.nodes[n].get(_RESULTS) != 0}
    if source is None or "outputs" in out.graph or sinks != set(exits):
        listed = out.graph.get("outputs", ())
        out.graph["outputs"] = copy(listed) if exits and set(listed) == set(exits) else exits
    return out


def _node_of(out: Any, value: Value, where: Mapping[Value, tuple[Hashable, int]]) -> Hashable:
    """A node stands for its first result, so any other needs a node of its own to be an output."""
    name = _name(value.variable)
    origin, result = where.get(value, (name, 0))
    if not result:
        return origin
    while name in out:
        name = f"{name}_"
    out.add_node(name, op="identity")
    out.add_edge(origin, name, index=0, result=result)
    return name


def _name(variable: Variable) -> Hashable:
    return variable.native.name if variable.native else variable.name


def _names(op: Op, numbers: Iterator[int]) -> Iterator[Hashable]:
    """A variable's last value has its name. A value that is overwritten gets one of its own."""
    first = next(filter(None, op.results), None)
    if first is not None and first.next_writer is None:
        yield _name(first.variable)
    names = (f"{first.name if first else op.type}#{number}" for number in numbers)
    yield from (name for name in names if name not in op.block.variables)


def _add_input(out: Any, value: Value) -> Hashable:
    variable = value.variable
    data = variable.native.data if variable.native and variable.is_input else {}
    if variable.contents is not None:
        data = {"op": CONST, "value": variable.contents}
    name = _name(variable) if value.next_writer is None else f"{variable.name}#input"
    out.add_nodes_from([(name, data)])
    return name


def _node_data(op: Op) -> dict[Any, Any]:
    was = op.native or _Node(None, {}, {}, [])
    data = {name: value for name, value in was.data.items() if name not in (*was.attrs, _RESULTS)}
    for name, value in op.attrs.items():
        unchanged = name in was.attrs and value is was.attrs[name]
        data[name] = was.data[name] if unchanged else _with_graphs(value)
    return data | {"op": op.type}


def _with_graphs(value: Any) -> Any:
    if type(value) is tuple:
        return [_with_graphs(item) for item in value]
    return to_networkx(value, None) if isinstance(value, Block) else value


def _add_edges(out: Any, op: Op, name: Hashable, where: Mapping[Value, Any]) -> None:
    """What a sub-block reads from around it follows the operands, as its writes do the results."""
    was = op.native.edges if op.native else [None] * len(op.operands)
    captured = [(value, None) for value in op.hidden_reads if not value.variable.is_resource]
    for index, (value, edge) in enumerate([*zip(op.operands, was, strict=True), *captured]):
        if value is None:
            continue
        origin, result = where[value]
        data = {n: v for n, v in (edge.data if edge else {}).items() if n != "result"}
        data |= {"index": index} | ({"result": result} if result else {})
        if out.is_multigraph():
            key = edge.key if edge and not out.has_edge(origin, name, edge.key) else None
            out.edges[origin, name, out.add_edge(origin, name, key)].update(data)
        elif not out.has_edge(origin, name):
            out.add_edges_from([(origin, name, data)])
        else:  # A DiGraph has one edge for both operands of `mul(x, x)`.
            held = out.edges[origin, name]
            indices, results = _listed(held["index"]), _results(held, name)
            if results != [result]:
                held["result"] = [*(results * (len(indices) // len(results))), result]
            held["index"] = [*indices, index]
