"""A program's data flow at one moment. Graphs change in place; a snapshot stays as it was.

Inputs, weights and outputs are nodes like the ops. A read that enters or leaves a sub-block
leads straight to the op that wrote the value.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, TypeAlias

from attrs import define, evolve

from rewrite.eval.data import spelled
from rewrite.io.graph_printer import name_text, op_text, type_text
from rewrite.ir.equality import same
from rewrite.ir.graph import NOTHING, Block, Graph, Op, Ports, Value, Variable
from rewrite.ir.types import UNKNOWN_TYPE
from rewrite.view.words import clipped

Kind: TypeAlias = Literal["op", "input", "state", "const", "var", "output"]
#: A port and a place in it. Reads whose order means nothing share one slot.
Slot: TypeAlias = tuple[str, int]
#: A slot, the value in it, and the name that the value had then.
Wire: TypeAlias = tuple[Slot, Value, str]

#: The port of an effect is this, followed by the resource's name.
EFFECT = "effect on "
_ONLY: Slot = ("", 0)
_MOST_SPELLED = 16


@define(eq=False, slots=False)
class Node:
    #: The same in each snapshot of one graph.
    origin: Hashable
    kind: Kind
    type: str  # Of an op; otherwise the kind.
    name: str  # Of the first result.
    reads: tuple[Wire, ...] = ()
    writes: tuple[Wire, ...] = ()
    attrs: Mapping[str, Any] = NOTHING
    #: The persistable variables that it writes last. Unlike other names, these bear on the meaning.
    stores: tuple[str, ...] = ()
    owner: Op | None = None
    place: str = ""  # Which sub-block, as in `while.sub_block`.
    subject: Op | Value | None = None

    @cached_property
    def text(self) -> str:
        """Worked out when it is first asked for, so ask before the graph changes."""
        subject = self.subject
        if isinstance(subject, Op):
            return op_text(subject)
        text = f"{self.kind} {name_text(self.name)}"
        if subject is None:
            return text
        if self.kind == "const" and _is_small(subject) and subject.const is not None:
            return f"{text} = {clipped(spelled(subject.const, quote=True), 200)}"
        return text if subject.type == UNKNOWN_TYPE else f"{text}: {type_text(subject.type)}"

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The attributes that bear on what an op computes, and are not at their default."""
        op = self.subject
        if not isinstance(op, Op):
            return {}
        dialect = op.block.graph.dialect
        return {
            name: "a block" if op.blocks and _blocks_of(value) else value
            for name, value in self.attrs.items()
            if name not in dialect.incidental and not same(value, dialect.default(op, name))
        }

    def is_as(self, other: Node) -> bool:
        """Whether a node of the same origin has stayed as it was, names included."""
        return self.attrs is other.attrs and self._facts() == other._facts()

    def _facts(self) -> tuple[object, ...]:
        return self.kind, self.name, self.reads, self.writes, self.stores, self.owner


def _is_small(value: Value) -> bool:
    return math.prod(d for d in value.type.shape or () if isinstance(d, int)) <= _MOST_SPELLED


def snapshot(graph: Graph) -> list[Node]:
    """Writers come before their readers."""
    nodes: list[Node] = []
    sources: dict[Hashable, Node] = {}

    def add(node: Node) -> None:
        for _, value, _ in node.reads:
            if value.producer is None and _origin(value) not in sources:
                source = sources[_origin(value)] = source_node(value)
                nodes.append(source)
        nodes.append(node)

    blocks = [graph.root]
    for block in blocks:  # Served blocks join the list, since they run after the others.
        for op in _inner_first(block, blocks):
            add(op_node(op))
    for variable in dict.fromkeys(graph.root.outputs()):
        add(output_node(variable))
    unread = [
        evolve(source_node(Value(variable, graph.root)), writes=())
        for variable in graph.root.variables.values()
        if variable not in sources and _is_declared_only(variable)
    ]
    return unread + nodes


def _is_declared_only(variable: Variable) -> bool:
    return (variable.is_input or variable.persistable) and not variable.scope.writes(variable)


def _inner_first(block: Block, served: list[Block]) -> Iterator[Op]:
    for op in block:
        for inner in op.blocks:
            if inner.served:
                served.append(inner)
            else:
                yield from _inner_first(inner, served)
        yield op


def _origin(value: Value) -> Hashable:
    return value.variable if value.previous is None else value


def source_kind(value: Value) -> Kind:
    """Of a value that no op writes. No weights are loaded to tell."""
    variable = value.variable
    if variable.is_input or variable.persistable:
        return "input" if variable.is_input else "state"
    stored = value.block.graph.dialect.single_assignment and not value.missing
    return "const" if stored or variable.contents is not None else "var"


def source_node(value: Value) -> Node:
    kind, block = source_kind(value), value.variable.scope
    writes = ((_ONLY, value, value.name),)
    return Node(
        _origin(value), kind, kind, value.name, (), writes, NOTHING, (), *_place(block), value
    )


def output_node(variable: Variable) -> Node:
    reads = (_read(_ONLY, variable.scope.value_before(variable, None)),)
    return Node(("output", variable), "output", "output", variable.name, reads)


def op_node(op: Op) -> Node:
    slots = _slots(op.operands, op.operand_ports)
    if len(slots) > 1 and op.block.graph.dialect.is_commutative(op):
        slots = [_ONLY] * len(slots)
    reads = [_read(slot, value) for slot, value in zip(slots, op.operands, strict=True) if value]
    results = zip(_slots(op.results, op.result_ports), op.results, strict=True)
    writes = [(slot, value, value.name) for slot, value in results if value]
    name = writes[0][2] if writes else ""
    if op.hidden_reads or op.hidden_writes or op.blocks or op.block.parent:
        writes += [(_hidden_slot(value), value, value.name) for value in op.hidden_writes]
        reads += _unseen_reads(op)
    stores = tuple(
        [name for _, value, name in writes if value.variable.persistable and value.exits]
    )
    return Node(
        op,
        "op",
        op.type,
        name,
        tuple(reads),
        tuple(writes),
        op.attrs,
        stores,
        *_place(op.block),
        op,
    )


def _unseen_reads(op: Op) -> Iterator[Wire]:
    """What the op depends on beyond its operands: effects, and what its sub-blocks put out."""
    earlier = dict.fromkeys(v for v in op.hidden_reads if not _inner(op, v.variable, Block.uses))
    for value in op.writes():
        variable = value.variable
        # If a sub-block does not run, or runs again, what the variable held before still counts.
        ordered = variable.is_resource or variable.scope is not op.block
        if ordered and not _inner(op, variable, Block.writes):
            before = value.previous or Value(variable, op.block).outer
            earlier.update({before: None} if before else {})
    for value in earlier:
        wire = _read(_hidden_slot(value), value)
        if wire[1].producer or not value.variable.is_resource:
            yield wire
    for block in op.blocks:
        for index, variable in enumerate(block.listed_outputs or block.outputs()):
            yield _read((_place(block)[1], index), block.value_before(variable, None))


def _hidden_slot(value: Value) -> Slot:
    return (EFFECT + value.name if value.variable.is_resource else "by name", 0)


def _inner(op: Op, variable: Variable, test: Callable[[Block, Variable], bool]) -> Block | None:
    """The last of the op's sub-blocks that uses, or writes, the variable."""
    return next((b for b in reversed(op.blocks) if not b.served and test(b, variable)), None)


def _read(slot: Slot, value: Value) -> Wire:
    while True:
        op = value.producer
        if op is None:
            nearer = value.outer
        else:
            block = _inner(op, value.variable, Block.writes) if op.blocks else None
            nearer = None if block is None else block.last[value.variable]
        if nearer is None:
            return slot, value, value.variable.name
        value = nearer


def _slots(values: list[Value | None], ports: Ports | None) -> list[Slot]:
    slots = [("", index) for index in range(len(values))]
    for port, part in (ports or NOTHING).items():
        slots[part] = [(port, index) for index in range(part.stop - part.start)]
    return slots


def _place(block: Block) -> tuple[Op | None, str]:
    owner = block.owner
    if owner is None or block.parent is None:
        return None, ""
    for name, value in owner.attrs.items():
        if block in (held := _blocks_of(value)):
            return owner, f"{owner.type}.{name}" + f"[{held.index(block)}]" * (len(held) > 1)
    return owner, owner.type


def _blocks_of(value: Any) -> tuple[Block, ...]:
    held = value if isinstance(value, tuple) else (value,)
    return held if held and isinstance(held[0], Block) else ()


def writers(nodes: list[Node]) -> dict[Value, tuple[Node, Slot]]:
    return {value: (node, slot) for node in nodes for slot, value, _ in node.writes}
