"""The records of a program, with their dependences. Only `Builder` and `Edit` change them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from attrs import Factory, define, fields

from rewrite.ir.types import TensorType

if TYPE_CHECKING:
    from rewrite.ir.dag import Dag

#: Which stretch of an op's operands, or of its results, each named port holds.
Ports: TypeAlias = Mapping[str, slice]

#: The op at the other end, why it is there, and the value at stake.
Edge: TypeAlias = tuple["Op", Literal["data", "anti", "output", "order"], "Value | None"]

#: Stands in for the dicts that most records never fill. It is replaced, never written to.
NOTHING: dict[Any, Any] = {}

_SPACING = 1 << 32


def ports_of(counts: Iterable[tuple[str, int]]) -> Ports:
    ports, start = {}, 0
    for name, count in counts:
        ports[name] = slice(start, start + count)
        start += count
    return ports


@define(eq=False, repr=False, weakref_slot=False)
class Variable:
    """A named place that holds one value after another."""

    name: str
    scope: Block
    type: TensorType | None = None  # None until someone asks the dialect.
    native: Any = None
    persistable: bool = False
    is_input: bool = False
    is_output: bool = False
    contents: Any = None  # Of a constant that no op makes.
    is_resource: bool = False  # Stands for an effect, and is in no file.
    like: Variable | None = None  # What a fresh variable was modelled on.
    wanted_name: str | None = None  # Taken in a part where it is free.
    first_name: str | None = None  # What it was called, if a rule has renamed it.
    declared: TensorType | None = None  # What a rule has declared, where types are inferred.
    #: All that share its memory, itself too. None if it is alone, and never written in place.
    storage: tuple[Variable, ...] | None = None
    buffer: Hashable = None  # The same for inputs that overlap.

    def __repr__(self) -> str:
        return f"<variable {self.name}>"

    def copy_to(self, scope: Block) -> Variable:
        return Variable(self.name, scope, *_all_but_name_and_scope(self))


_all_but_name_and_scope = attrgetter(*(field.name for field in fields(Variable)[2:]))


@define(eq=False, repr=False, weakref_slot=False)
class Value:
    """One content of a variable. Within a block, a variable's values form a chain."""

    variable: Variable
    block: Block
    producer: Op | None = None
    previous: Value | None = None
    next: Value | None = None
    readers: dict[Op, int] = Factory(dict)  # How often each op reads it.
    notes: dict[str, Any] = NOTHING
    alive: bool = True
    missing: bool = False  # Its producer went to another part.

    def __repr__(self) -> str:
        return f"<value {self.name}>"

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def type(self) -> TensorType:
        variable = self.variable
        if variable.type is None:
            variable.type = self.block.graph.dialect.type_of(
                (self.block.parent and self.outer) or self
            )
        return variable.type

    @property
    def const(self) -> Any:
        outer = self.outer
        if outer is not None:
            # In a loop, a variable that the body writes differs from turn to turn.
            return outer.const if self.next_writer is None else None
        return self.block.graph.dialect.constant(self)

    @property
    def outer(self) -> Value | None:
        """For a value that enters a sub-block, the same value in the block around it."""
        block = self.block
        if self.producer or self.previous or block.parent is None or self.variable.scope is block:
            return None
        if block.owner is None or not block.parent.sees(self.variable):
            return None
        return block.parent.value_before(self.variable, None if block.served else block.owner)

    @property
    def next_writer(self) -> Op | None:
        later = self.next
        while later is not None and later.producer is None:
            later = later.next
        return None if later is None else later.producer

    @property
    def exits(self) -> bool:
        """Whether the block's exit reads this value."""
        variable = self.variable
        seen_outside = variable.is_output or (
            self.producer is not None
            and (
                variable.persistable
                or variable.scope is not self.block
                or (variable.is_input and variable.storage is not None)
            )
        )
        return seen_outside and not variable.is_resource and self.next_writer is None

    def readers_to_wait_for(self) -> Mapping[Op, int]:
        """The sources of the anti edges into whichever op overwrites the value."""
        return self.readers

    def overwriter(self, reader: Op) -> Op | None:
        """The target of the anti edge that leaves a reader of the value."""
        writer = self.next_writer
        return writer if writer is not reader and reader in self.readers_to_wait_for() else None

    def exists_before(self, op: Op) -> bool:
        if self.producer is not None:
            return self.producer.position < op.position
        if self.previous is None or any(r.position <= op.position for r in self.readers):
            return True
        return self.next is not None and self.next.exists_before(op)


@define(eq=False, repr=False, weakref_slot=False)
class Op:
    type: str
    block: Block
    operands: list[Value | None]  # None is an optional operand that is left out.
    results: list[Value | None]
    attrs: Mapping[str, Any] = NOTHING  # Replaced, never written to. Lists are tuples.
    operand_ports: Ports | None = None
    result_ports: Ports | None = None
    native: Any = None  # The dialect's own form of the op as it was read.
    blocks: tuple[Block, ...] = ()  # Each is also the value of an attribute, or in it.
    changed: bool = False  # `native` no longer tells the whole truth.
    alive: bool = True
    position: int = 0  # Grows along the block, with gaps.
    previous: Op | None = None
    next: Op | None = None
    hidden_reads: dict[Value, None] = NOTHING  # Through effects and sub-blocks.
    hidden_writes: dict[Value, None] = NOTHING
    follows: dict[Op, None] = NOTHING  # The order that rules asked for.
    precedes: dict[Op, None] = NOTHING
    notes: dict[str, Any] = NOTHING
    name: str | None = None  # None leaves it to `native`.
    origin: Any = None  # The `native` of the op that this one replaces.

    def __repr__(self) -> str:
        return f"<op {self}>"

    def __str__(self) -> str:
        operands, results = (
            ", ".join([v.name for v in side[:4] if v] + ["..."] * (len(side) > 4))
            for side in (self.operands, self.results)
        )
        return f"{self.type}({operands})" + (f" -> ({results})" if results else "")

    def reads(self) -> list[Value]:
        return [*filter(None, self.operands), *self.hidden_reads]

    def writes(self) -> list[Value]:
        return [*filter(None, self.results), *self.hidden_writes]

    def attr(self, name: str) -> Any:
        """The attribute, else its default, else None."""
        found = self.attrs.get(name)
        return self.block.graph.dialect.default(self, name) if found is None else found

    def input(self, port: str) -> list[Value | None]:
        ports = self.operand_ports
        return self.operands[ports[port]] if ports and port in ports else []

    def output(self, port: str) -> list[Value | None]:
        ports = self.result_ports
        return self.results[ports[port]] if ports and port in ports else []

    def edges_in(self) -> Iterator[Edge]:
        """The op's dependences, read off the values' chains."""
        for value in self.reads():
            if value.producer is not None:
                yield value.producer, "data", value
        for value in self.writes():
            earlier = value.previous
            while earlier is not None:
                for reader in earlier.readers_to_wait_for():
                    if reader is not self:
                        yield reader, "anti", earlier
                if earlier.producer is not None:
                    if earlier.producer is not self:
                        yield earlier.producer, "output", earlier
                    break
                earlier = earlier.previous
        for other in self.follows:
            yield other, "order", None

    def edges_out(self) -> Iterator[Edge]:
        for value in self.writes():
            for reader in value.readers:
                yield reader, "data", value
            if value.next is not None and (writer := value.next_writer) and writer is not self:
                yield writer, "output", value
        for value in self.reads():
            if value.next is not None and (writer := value.overwriter(self)):
                yield writer, "anti", value
        for other in self.precedes:
            yield other, "order", None

    def walk(self) -> Iterator[Op]:
        """This op, then all that its sub-blocks hold."""
        yield self
        for block in self.blocks:
            yield from block.walk()


#: A sort key: block by block, outer blocks first.
program_order: Callable[[Op], tuple[int, int]] = attrgetter("block.number", "position")


class Block:
    """Ops in an order that respects their dependences."""

    def __init__(self, graph: Graph, parent: Block | None, native: Any = None) -> None:
        self.graph, self.parent, self.native = graph, parent, native
        self.number = graph.blocks_made
        graph.blocks_made += 1
        self.owner: Op | None = None
        #: Runs when a message comes, after the block around it; its owner does not depend on it.
        self.served = False
        self.variables: dict[str, Variable] = {}
        self.last: dict[Variable, Value] = {}
        #: The outputs, where their order matters. A name may stand twice.
        self.listed_outputs: list[Variable] | None = None
        self.first_op: Op | None = None
        self.last_op: Op | None = None
        self._looked_up: dict[Variable, Value] = {}

    def __iter__(self) -> Iterator[Op]:
        op = self.first_op
        while op is not None:
            yield op
            op = op.next

    def walk(self) -> Iterator[Op]:
        op = self.first_op
        while op is not None:
            yield op
            for block in op.blocks:
                yield from block.walk()
            op = op.next

    def outputs(self) -> list[Variable]:
        listed = self.variables.values() if self.listed_outputs is None else self.listed_outputs
        return [variable for variable in listed if variable.is_output or variable.scope is not self]

    def find(self, name: str) -> Variable | None:
        found = self.variables.get(name)
        return self.parent.find(name) if found is None and self.parent else found

    def sees(self, variable: Variable) -> bool:
        return variable.scope is self or (self.parent is not None and self.parent.sees(variable))

    def values(self, variable: Variable) -> Iterator[Value]:
        """The variable's values in this block, last first."""
        value = self.last.get(variable)
        while value is not None:
            yield value
            value = value.previous

    def uses(self, variable: Variable) -> bool:
        value = self.last.get(variable)
        while value is not None and not (value.producer or value.readers):
            value = value.previous
        return value is not None

    def receives(self, variable: Variable) -> bool:
        """Whether it reads a value of the variable that another part makes."""
        value = self.last.get(variable)
        while value is not None and not (value.missing and (value.readers or value.exits)):
            value = value.previous
        return value is not None

    def writes(self, variable: Variable) -> bool:
        return any(value.producer for value in self.values(variable))

    def entry(self, variable: Variable) -> Value:
        """What the variable holds when the block begins."""
        chain = list(self.values(variable))
        if chain and chain[-1].producer is None:
            return chain[-1]
        value = Value(variable, self, next=chain[-1] if chain else None)
        self.splice(value)
        return value

    def value_before(self, variable: Variable, op: Op | None) -> Value:
        """What the variable holds just before `op`, or at the block's end."""
        value = self.last.get(variable)
        if value is None or op is None:
            return value or self.entry(variable)
        # Lookups come in program order, so the walk from the previous answer is short.
        near = self._looked_up.get(variable)
        while near is not None and not near.alive:
            near = near.previous
        if near is not None and near.variable is variable:
            value = near
        while value.next is not None and value.next.exists_before(op):
            value = value.next
        while not value.exists_before(op):
            value = value.previous or self.entry(variable)
        self._looked_up[variable] = value
        return value

    def splice(self, value: Value) -> None:
        """Put a value into its chain, between the neighbours that it names."""
        value.alive = True
        if value.previous is not None:
            value.previous.next = value
        if value.next is not None:
            value.next.previous = value
        else:
            self.last[value.variable] = value

    def unsplice(self, value: Value) -> None:
        value.alive = False
        if value.previous is not None:
            value.previous.next = value.next
        if value.next is not None:
            value.next.previous = value.previous
        elif value.previous is not None:
            self.last[value.variable] = value.previous
        else:
            del self.last[value.variable]

    def link(self, op: Op, before: Op | None) -> None:
        """Put an op just before another, or at the end."""
        after = self.last_op if before is None else before.previous
        op.previous, op.next = after, before
        if after is None:
            self.first_op = op
        else:
            after.next = op
        if before is None:
            self.last_op = op
            op.position = _SPACING + (after.position if after else 0)
            return
        before.previous = op
        if after is None:
            op.position = before.position - _SPACING
        elif before.position - after.position > 1:
            op.position = (before.position + after.position) // 2
        else:
            _spread_after(after)

    def unlink(self, op: Op) -> None:
        if op.previous is None:
            self.first_op = op.next
        else:
            op.previous.next = op.next
        if op.next is None:
            self.last_op = op.previous
        else:
            op.next.previous = op.previous


def _spread_after(anchor: Op) -> None:
    """Renumber just enough ops to make room; this costs O(log n) an insertion, amortised."""
    crowd: list[Op] = []
    stop = anchor.next
    while stop is not None and (
        not crowd or stop.position - anchor.position <= 4 * len(crowd) ** 2
    ):
        crowd.append(stop)
        stop = stop.next
    step = _SPACING if stop is None else (stop.position - anchor.position) // (len(crowd) + 1)
    for count, op in enumerate(crowd, 1):
        op.position = anchor.position + count * step


class Graph:
    """One program: a root block, and the dialect that knows its ops."""

    def __init__(self, dialect: Any, native: Any = None) -> None:
        #: A `Dialect`. That class is written in terms of these records, so it is not named here.
        self.dialect = dialect
        self.blocks_made = 0
        self.root = Block(self, None, native)
        self.changed = False
        #: A rule has set a variable's name or shape, or whether it is an input or an output.
        self.is_redeclared = False
        #: Every name that a variable has or had, with the last suffix made from it.
        self.names: dict[str, int] = {}
        #: For ops with many operands, a cache of each one's positions. It may be stale.
        self.slots: dict[Op, dict[Value | None, set[int]]] = {}
        #: Of a part: the variables that are outputs only because another part reads them.
        self.handed_out: list[Variable] = []
        self._resources: dict[str, Variable] = {}

    def __iter__(self) -> Iterator[Op]:
        return self.root.walk()

    def __len__(self) -> int:
        return sum(map(len, self.by_type.values()))

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        """As `.graph` text. Like the dialect, the printer is written in terms of these records."""
        return str(import_module("rewrite.io.graph_printer").graph_text(self, whole=True))

    @cached_property
    def by_type(self) -> dict[str, dict[Op, None]]:
        """The live ops of each type. `Edit` keeps it true."""
        index: dict[str, dict[Op, None]] = {}
        for op in self:
            index.setdefault(op.type, {})[op] = None
        return index

    @cached_property
    def dag(self) -> Dag:
        from rewrite.ir.dag import Dag  # networkx takes a while to load.

        def has(op: object) -> bool:
            return isinstance(op, Op) and op.alive and op.block.graph is self

        return Dag.over(self, has, Op.edges_in, Op.edges_out)

    def blocks(self) -> list[Block]:
        return [self.root, *(block for op in self for block in op.blocks)]

    def resource(self, name: str) -> Variable:
        if name not in self._resources:
            self._resources[name] = Variable(name, self.root, is_resource=True)
        return self._resources[name]
