"""One rewrite: the interface through which every change to a graph goes.

Changes take effect as they are made. `commit` then checks that every read still has its value and
that an order of the ops exists. After a `Refusal`, `roll_back` leaves the graph as it was.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from rewrite.ir import aliasing, hidden, order
from rewrite.ir.build import blocks_in, values_in
from rewrite.ir.dialect import Call, spec_of
from rewrite.ir.equality import same, same_ops
from rewrite.ir.erasure import Erasure
from rewrite.ir.graph import Block, Graph, Op, Ports, Value, Variable, ports_of, program_order
from rewrite.ir.journal import Journal
from rewrite.ir.place import Place
from rewrite.ir.project import Projection
from rewrite.ir.redirect import redirect
from rewrite.ir.refusal import Refusal
from rewrite.ir.types import TensorType

_is_alive = attrgetter("alive")


def _may_write(op: Op) -> bool:
    memory = op.block.graph.dialect.memory(op) if op.alive else None
    return bool(memory and memory.writes) or any(v.variable.storage for v in op.hidden_writes)


class Edit:
    def __init__(self, graph: Graph, consumed: Iterable[Op] = ()) -> None:
        self.graph = graph
        self.journal = Journal(graph)
        self.erasure = Erasure(self.journal, dict.fromkeys(consumed))
        self.created: dict[Op, None] = {}
        #: The ops and values that stay, but with other operands, attributes, notes or places.
        self.altered: dict[Op | Value, None] = {}
        #: Those whose notes or incidental attributes alone have changed. They join `altered` last.
        self._labelled: dict[Op | Value, None] = {}
        self._fresh: dict[Value, None] = {}
        self._nested: dict[Block, list[Op]] = {}
        self._makes_ops = False
        #: Each value that was redirected, with the one in its place.
        self.redirected: list[tuple[Value, Value]] = []
        #: Each output that has taken the place of another, with that one.
        self.new_outputs: dict[Variable, Variable] = {}
        #: The ops with other attributes, and the new ones that are there to overwrite something.
        self.reworked: list[Op] = []

    # New things

    def fresh(
        self,
        block: Block,
        name: str,
        like: Value | TensorType | None = None,
        keep_name: bool = True,
    ) -> Value:
        """A new variable. It has no value until it is the result of a new op."""
        variable = self.journal.declare(block, name)
        if isinstance(like, Value):
            variable.type, variable.like = like.type, like.variable
            if not keep_name:
                variable.wanted_name = like.variable.wanted_name or like.name
        else:
            variable.type = like
        value = self.journal.splice(Value(variable, block))
        self._fresh[value] = None
        return value

    def constant(
        self, contents: Any, place: Place, attrs: Mapping[str, Any], instead_of: Value | None = None
    ) -> Value:
        """A constant. If an op makes it, it writes the variable of `instead_of`."""
        maker = self.graph.dialect.constant_op(contents)
        if maker and instead_of and instead_of.producer and len(instead_of.producer.writes()) == 1:
            self._add(maker[0], [], [instead_of], {**attrs, **maker[1]}, None, None, place, True)
            return instead_of
        value = self.fresh(place.block, "constant")
        if maker is None:
            value.variable.contents = contents
            del self._fresh[value]
        else:
            self._add(maker[0], [], [value], {**attrs, **maker[1]}, None, None, place, False)
        return value

    def nest(self, ops: Iterable[Op]) -> Block:
        """Copies of the ops as a sub-block. The originals go when a new op takes the block."""
        ops = sorted(dict.fromkeys(map(self.own, ops)), key=program_order)
        if any(op.block is not ops[0].block for op in ops):
            raise Refusal("the ops of a new sub-block must come from one block")
        block, projection = Block(self.graph, ops[0].block if ops else None), Projection()
        projection.copy_ops(ops, block)
        projection.declare(keep_unused=True)
        self._nested[block] = ops
        return block

    def create(
        self,
        type: str,
        operands: Sequence[Value | None],
        results: Sequence[Value | None],
        attrs: Mapping[str, Any],
        operand_ports: Ports | None,
        result_ports: Ports | None,
        place: Place,
        take_over: bool,
    ) -> Op:
        """Add an op. It takes over its results from consumed ops, or else overwrites them."""
        self._makes_ops = True
        return self._add(
            type, operands, results, attrs, operand_ports, result_ports, place, take_over
        )

    def _add(
        self,
        type: str,
        operands: Sequence[Value | None],
        results: Sequence[Value | None],
        attrs: Mapping[str, Any],
        operand_ports: Ports | None,
        result_ports: Ports | None,
        place: Place,
        take_over: bool,
    ) -> Op:
        journal, block, dialect = self.journal, place.block, self.graph.dialect
        if dialect.has_ports:
            operand_ports = operand_ports or self.name_ports(type, "operands", len(operands))
            result_ports = result_ports or self.name_ports(type, "results", len(results))
        elif dialect.has_views:
            call = dialect.resolve(Call(type, operands, operand_ports, attrs))
            type, operands, operand_ports, attrs = call.type, call.operands, call.ports, call.attrs
        reads = [value and self._reach(value, block) for value in operands]
        op = Op(type, block, reads, [], attrs, operand_ports, result_ports, changed=True)
        journal.link(op, place.successor(reads, self.created))
        journal.undo.append((setattr, op, "alive", False))
        journal.placed[op] = self.created[op] = None
        journal.add_reads(op)
        for value in values_in(attrs) if dialect.attrs_hold_values and attrs else ():
            journal.add_hidden_read(op, self._reach(value, block))
        unwritten = [value for value in results if value in self._fresh] if self._fresh else []
        for result in results:
            op.results.append(result and self._define(op, result, take_over))
        if place.before or place.after:
            self._keep_order(op, place)
        replaced = {} if not place.replaces and place.is_stated else self.erasure.consumed
        if attrs and (blocks := blocks_in(attrs)):
            replaced = {**replaced, **self._adopt(op, blocks)}
        if op.blocks or dialect.effects(op) is not None:
            hidden.attach(journal, op, replaced)
        if unwritten:
            dialect.declare_results(op, [v.variable for v in unwritten if v and v.producer is op])
        if dialect.has_views:
            overwrites = not place.replaces and (place.is_stated or not self.erasure.consumed)
            donors = [*replaced, *self.created] if replaced else []
            if aliasing.add_writer(journal, op, donors, overwrites):
                self.reworked.append(op)
        return op

    def name_ports(self, type: str, side: str, count: int) -> Ports:
        """Share values out among the op's ports: one each, or all that are left to a list."""
        spec, counts = spec_of(self.graph.dialect, type), []
        for name in (spec and spec.names(side)) or ():
            if count and spec:
                counts.append((name, count if name in spec.lists else 1))
                count -= counts[-1][1]
        if count:
            noun = "inputs" if side == "operands" else "outputs"
            raise Refusal(f"the rule must name the ports of the {noun} of {type}")
        return ports_of(counts)

    def _define(self, op: Op, value: Value, take_over: bool) -> Value:
        journal = self.journal
        # An op that also reads the new variable overwrites what that holds on entry.
        if value in self._fresh and value.block is op.block and op not in value.readers:
            del self._fresh[value]
        elif not take_over or (value in self._fresh and op in value.readers):
            if self.graph.dialect.single_assignment:
                raise Refusal(f"{value.name} would be written twice")
            if value.block is not op.block:
                value = op.block.value_before(self.own(value).variable, op)
            return journal.overwrite(op, self.own(value))
        elif value.producer not in self.erasure.consumed or value.block is not op.block:
            raise Refusal(f"{value.name} is not the result of an op that the rule consumes")
        else:
            self.erasure.heirs.setdefault(value.producer, op)
            dialect = self.graph.dialect
            if dialect.infers_types and dialect.op_spec(op.type) is None:
                value.variable.type = value.type  # It could not be inferred from the new op.
        journal.set(value, "producer", op)
        journal.touch(value)
        return value

    def _adopt(self, op: Op, blocks: tuple[Block, ...]) -> dict[Op, None]:
        """Make the op the owner of the blocks. Returns the ops whose work it now does."""
        op.blocks, served = blocks, self.graph.dialect.serves(op)
        moved: dict[Op, None] = {}
        for block in blocks:
            if block.parent not in (None, op.block) or (
                block.owner is not None and block.owner not in self.erasure.consumed
            ):
                raise Refusal(f"{op.type} cannot take a sub-block from elsewhere")
            for name, value in (("owner", op), ("parent", op.block), ("served", served)):
                self.journal.set(block, name, value)
            moved |= dict.fromkeys(self._nested.pop(block, ()))
        self.erasure.consumed |= moved
        if served:
            self.erasure.written_later.update(v.variable for old in moved for v in old.writes())
        return moved

    # Changes to what is there

    def redirect(self, old: Value, new: Value, readers: Iterable[Op] | None = None) -> None:
        """Have the readers, or else all that this edit did not create, read `new` for `old`."""
        old = self.own(old)
        chosen = None if readers is None else list(map(self.own, readers))
        redirect(self, old, self.own(new), chosen)

    def copy(self, source: Value, target: Value, place: Place) -> Op:
        """Add the dialect's copy op, which stands in for the producer of `target`."""
        dialect, producer = self.graph.dialect, place.behind
        attrs = {
            n: producer.attrs[n] for n in dialect.inherited if producer and n in producer.attrs
        }
        if target.producer is None and dialect.single_assignment:
            self._fresh[target] = None
        return self._add(dialect.copy_op, [source], [target], attrs, None, None, place, False)

    def set_attr(self, op: Op, name: str, value: Any) -> None:
        """None removes the attribute."""
        if same(self.own(op).attr(name) if value is not None else op.attrs.get(name), value):
            return
        if blocks_in({"new": value, "old": op.attrs.get(name)}):
            raise Refusal("`set` cannot change a sub-block")
        implied = self.graph.dialect.implied_attributes(op.type, name, value)
        attrs = {**op.attrs, **implied, name: value}
        if value is None:
            del attrs[name]
        self.journal.set(op, "attrs", attrs)
        for held in values_in({name: value}):
            self.journal.add_hidden_read(op, self._reach(held, op.block))
        self.journal.set(op, "changed", True)
        hidden.refresh(self.journal, op)
        if name in self.graph.dialect.incidental:
            self._labelled[op] = None
        else:
            self.altered[op] = None
            self.reworked.append(op)

    def set_name(self, op: Op, name: Any) -> None:
        if not isinstance(name, str):
            raise Refusal("an op's name is some text")
        if self.graph.dialect.op_name(self.own(op)) != name:
            self.journal.set(op, "name", name)
            self.journal.set(op, "changed", True)
            self.altered[op] = None

    def set_note(self, record: Op | Value, name: str, value: Any, default: Any) -> None:
        self.own(record)
        if not same(record.notes.get(name, default), value):
            self.journal.put_in(record, "notes", name, value)
            self._labelled[record] = None

    def move(self, op: Op, place: Place) -> None:
        if self.own(op).block is not place.block:
            raise Refusal(f"{op} cannot move to another block")
        self.journal.move(op, place.successor(op.reads(), self.journal.placed))
        self.journal.placed[op] = None
        self._keep_order(op, place)

    def erase(self, record: Op | Value) -> None:
        """Drop an op, or a value's whole variable, when the edit is committed."""
        if isinstance(record, Value):
            self.own(record, may_be_gone=True)
            self.erasure.variables[record.variable] = None
        elif self.own(record, may_be_gone=True).alive and record not in self.erasure.consumed:
            self.erasure.dropped[record] = None

    def _keep_order(self, op: Op, place: Place) -> None:
        for other in place.before:
            self.journal.order(op, other)
        for other in place.after:
            self.journal.order(other, op)

    def _reach(self, value: Value, block: Block) -> Value:
        if value.block is block and value.alive:
            return value
        return hidden.carry(self.journal, self.own(value), block)

    def own(self, record: Any, may_be_gone: bool = False) -> Any:
        if record.block.graph is not self.graph:
            raise Refusal(f"{record!r} belongs to another program")
        if not record.alive and not may_be_gone:
            raise Refusal(f"{record!r} is no longer in the program")
        return record

    # The end

    @property
    def has_begun(self) -> bool:
        erasure = self.erasure
        return bool(self.journal.undo or erasure.consumed or erasure.dropped or erasure.variables)

    def commit(self) -> bool:
        """Make the edit final, or raise `Refusal`. False if it changes nothing after all."""
        journal, graph = self.journal, self.graph
        if not (self.has_begun or self.altered or self._labelled):
            return False
        erased = self.erasure.carry_out(consumed_may_stay=not self._makes_ops)
        for value in self._fresh:
            variable = value.variable
            is_given = variable.persistable or variable.is_input or variable.contents is not None
            if (value.readers or variable.is_output) and not is_given:
                raise Refusal(f"nothing writes {value.name}")
        rewired = [*self.altered] if graph.dialect.has_views else ()
        self.altered |= self._labelled
        if journal.crossing:
            hidden.follow_sub_blocks(journal)
        for op in (*self.created, *self.altered):
            if isinstance(op, Op) and op.alive and op.changed:
                objection = graph.dialect.objection(op)
                if objection is not None:
                    raise Refusal(objection)
        moved = self._moved_ops() if journal.reordered else None
        if journal.placed or journal.new_reads:
            order.repair(journal)
        if not self._changes_anything(erased, moved):
            journal.roll_back()
            return False
        if graph.dialect.has_views:
            self._settle_memory(rewired)
        if erased and graph.dialect.names_ops:
            self._hand_on_origins(erased)
        index = graph.by_type
        for op in self.created:
            for inner in op.walk() if op.blocks else (op,):
                if inner.alive:
                    index.setdefault(inner.type, {})[inner] = None
        for op in self.erasure.gone:
            if op.type in index:
                index[op.type].pop(op, None)
        graph.changed = True
        journal.undo.clear()
        return True

    def roll_back(self) -> None:
        self.journal.roll_back()

    def _settle_memory(self, rewired: Iterable[Op | Value]) -> None:
        altered = (each for each in rewired if type(each) is Op)
        ops = [*self.created, *altered, *self.erasure.gone, *self.graph.dialect.check_layouts(self)]
        on_purpose = [op for op in (*self.reworked, *self.erasure.dropped) if _may_write(op)]
        changes = aliasing.Changes(ops, self.redirected, self.new_outputs, on_purpose)
        aliasing.settle(self.journal, changes)

    def _hand_on_origins(self, erased: list[Op]) -> None:
        """An op that takes over a result takes its writer's name. Other new ops get one like it."""
        name_of, heirs = self.graph.dialect.op_name, self.erasure.heirs
        replaced = dict(zip(heirs.values(), heirs, strict=True))
        for op in self.created:
            if op.native is None:
                old = replaced.get(op, erased[-1])
                op.origin = old.origin if old.native is None else old.native
                if op.name is None and (name := name_of(old)):
                    op.name = name if op in replaced else f"{name}/{op.type}"

    def _moved_ops(self) -> dict[Op, Op | None]:
        """Each op that `move` displaced, with the op that stood behind it at first."""
        relinks = [entry for entry in self.journal.undo if entry[0].__name__ == "link"]
        return {op: following for _, op, following in reversed(relinks) if op.alive}

    def _changes_anything(self, erased: list[Op], moved: dict[Op, Op | None] | None) -> bool:
        if self.erasure.dropped_variables or (self.altered and any(map(_is_alive, self.altered))):
            return True
        if moved and any(op.next is not following for op, following in moved.items()):
            return True
        created = [*filter(_is_alive, self.created)]
        return len(created) != len(erased) or not same_ops(erased, created)
