"""The smallest steps that change a graph. Each is recorded, so that it can be taken back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rewrite.ir.graph import NOTHING, Block, Graph, Op, Value, Variable

_NARROW = 64


def _count_read(op: Op, value: Value) -> None:
    value.readers[op] = value.readers.get(op, 0) + 1


def _count_reads(op: Op, values: list[Value]) -> None:
    for value in values:
        readers = value.readers
        readers[op] = readers.get(op, 0) + 1


def _forget_reads(op: Op, values: list[Value]) -> None:
    for value in values:
        value.readers.pop(op, None)


def _discount_read(op: Op, value: Value) -> None:
    if value.readers[op] == 1:
        del value.readers[op]
    else:
        value.readers[op] -= 1


def _resplice(value: Value, previous: Value | None, following: Value | None) -> None:
    # An entry value may have appeared since. Those are made on demand, and are not journalled.
    if previous is None:
        previous = following.previous if following else value.block.last.get(value.variable)
    value.previous, value.next = previous, previous.next if previous else following
    value.block.splice(value)


class Journal:
    __slots__ = ("crossing", "graph", "new_reads", "placed", "reordered", "undo", "values")

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.undo: list[tuple[Callable[..., Any], *tuple[Any, ...]]] = []
        #: Where the order may now be wrong: any edge of these ops, and the edges of these reads.
        self.placed: dict[Op, None] = {}
        self.new_reads: list[tuple[Op, Value]] = []
        #: The values that gained or lost a reader or a producer.
        self.values: list[Value] = []
        #: Outer variables whose use in a sub-block changed.
        self.crossing: dict[tuple[Block, Variable], None] = {}
        self.reordered = False

    def roll_back(self) -> None:
        while self.undo:
            action, *arguments = self.undo.pop()
            action(*arguments)

    def set(self, record: object, name: str, value: object) -> None:
        self.undo.append((setattr, record, name, getattr(record, name)))
        setattr(record, name, value)

    def put(self, mapping: dict[Any, Any], key: object, value: object) -> None:
        old = (mapping.__setitem__, key, mapping[key]) if key in mapping else (mapping.pop, key)
        self.undo.append(old)
        mapping[key] = value

    def put_in(self, record: object, name: str, key: object, value: object = None) -> None:
        """Add to one of a record's dicts that may still be the shared empty one."""
        mapping = getattr(record, name)
        if mapping is NOTHING:
            self.undo.append((setattr, record, name, NOTHING))
            setattr(record, name, {key: value})
        else:
            self.put(mapping, key, value)

    def remove(self, mapping: dict[Any, Any], key: object) -> None:
        self.undo.append((mapping.__setitem__, key, mapping.pop(key)))

    def set_slot(self, op: Op, side: list[Value | None], index: int, value: Value | None) -> None:
        self.undo.append((side.__setitem__, index, side[index]))
        side[index] = value
        self.set(op, "changed", True)

    # Order

    def link(self, op: Op, before: Op | None) -> None:
        op.block.link(op, before)
        self.undo.append((op.block.unlink, op))

    def unlink(self, op: Op) -> None:
        self.undo.append((op.block.link, op, op.next))
        op.block.unlink(op)

    def move(self, op: Op, before: Op | None) -> None:
        if before is not op and op.next is not before:
            self.unlink(op)
            self.link(op, before)
            self.reordered = True

    def order(self, first: Op, second: Op) -> None:
        self.put_in(first, "precedes", second)
        self.put_in(second, "follows", first)

    def unorder(self, first: Op, second: Op) -> None:
        self.remove(first.precedes, second)
        self.remove(second.follows, first)

    # Values

    def touch(self, value: Value) -> None:
        self.values.append(value)
        if value.variable.scope is not value.block:
            self.crossing[value.block, value.variable] = None

    def add_read(self, op: Op, value: Value) -> None:
        _count_read(op, value)
        self.undo.append((_discount_read, op, value))
        self.new_reads.append((op, value))
        self.touch(value)

    def add_reads(self, op: Op) -> None:
        """All of them, in one step, for a new op. The order repair looks at its edges anyway."""
        reads = op.reads()
        _count_reads(op, reads)
        self.undo.append((_forget_reads, op, reads))
        self._touch_all(reads, op.block)

    def drop_read(self, op: Op, value: Value) -> None:
        _discount_read(op, value)
        self.undo.append((_count_read, op, value))
        self.touch(value)

    def drop_reads(self, op: Op) -> None:
        """All of them, in one step, for an op that goes."""
        reads = op.reads()
        _forget_reads(op, reads)
        self.undo.append((_count_reads, op, reads))
        self._touch_all(reads, op.block)

    def _touch_all(self, values: list[Value], block: Block) -> None:
        if block.parent is None:  # Nothing crosses into the outermost block.
            self.values += values
        else:
            for value in values:
                self.touch(value)

    def add_hidden_read(self, op: Op, value: Value) -> None:
        if value not in op.hidden_reads:
            self.put_in(op, "hidden_reads", value)
            self.add_read(op, value)

    def drop_hidden_read(self, op: Op, value: Value) -> None:
        self.remove(op.hidden_reads, value)
        self.drop_read(op, value)

    def reread(self, op: Op, old: Value, new: Value) -> None:
        """Make every read of `old` by `op` a read of `new`."""
        if old in op.hidden_reads:
            self.drop_hidden_read(op, old)
            self.add_hidden_read(op, new)
        for index in self._slots(op, old):
            self.set_slot(op, op.operands, index, new)
            self.drop_read(op, old)
            self.add_read(op, new)
            if op in self.graph.slots:
                self.graph.slots[op].setdefault(new, set()).add(index)

    def _slots(self, op: Op, value: Value) -> list[int]:
        """Where the op has the value as an operand. A wide op is not searched each time."""
        operands, tables = op.operands, self.graph.slots
        if len(operands) <= _NARROW:
            return [index for index, operand in enumerate(operands) if operand is value]
        found = [index for index in tables.get(op, {}).get(value, ()) if operands[index] is value]
        if len(found) != value.readers.get(op, 0):
            tables[op] = {}
            for index, operand in enumerate(operands):
                tables[op].setdefault(operand, set()).add(index)
            found = list(tables[op][value])
        return found

    def splice(self, value: Value) -> Value:
        value.block.splice(value)
        self.undo.append((value.block.unsplice, value))
        self.touch(value)
        return value

    def unsplice(self, value: Value) -> None:
        self.undo.append((_resplice, value, value.previous, value.next))
        value.block.unsplice(value)
        self.touch(value)

    def overwrite(self, op: Op, old: Value) -> Value:
        """A new value of the variable, which the readers that stand behind `op` now see."""
        new = self.splice(Value(old.variable, old.block, op, old, old.next))
        for reader in [r for r in old.readers if r.position > op.position]:
            self.reread(reader, old, new)
        self.placed[op] = None
        return new

    def retract(self, value: Value) -> None:
        """Take a write away. Its readers see what the variable held before."""
        if value.readers:
            previous = value.previous or value.block.entry(value.variable)
            for reader in list(value.readers):
                self.reread(reader, value, previous)
        self.unsplice(value)

    def declare(self, block: Block, stem: str) -> Variable:
        """A new variable, named `stem` if that is free."""
        names, name = self.graph.names, stem
        count = names.get(stem, 0)
        while name in names:
            count += 1
            name = f"{stem}_{count}"
        self.put(names, name, 0)
        self.put(names, stem, count)
        variable = Variable(name, block)
        self.put(block.variables, name, variable)
        return variable
