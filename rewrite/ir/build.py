"""Makes a graph from ops that read and write variables by name, in program order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rewrite.ir.graph import NOTHING, Block, Op, Ports, Value, Variable
from rewrite.ir.hidden import hidden_uses
from rewrite.ir.types import TensorType


class Builder:
    """Appends to one block. Fill a sub-block before adding the op that owns it."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._effects = block.graph.dialect.effects

    def declare(self, name: str, type: TensorType | None = None, native: Any = None) -> Variable:
        block = self.block
        variable = block.variables[name] = Variable(name, block, type, native)
        block.graph.names[name] = 0
        return variable

    def sub_block(self, native: Any = None) -> Builder:
        return Builder(Block(self.block.graph, self.block, native))

    def add(
        self,
        type: str,
        operands: Sequence[Variable | None],
        results: Sequence[Variable | None],
        attrs: Mapping[str, Any] = NOTHING,
        operand_ports: Ports | None = None,
        result_ports: Ports | None = None,
        native: Any = None,
        blocks: tuple[Block, ...] = (),
    ) -> Op:
        # Every op of every program passes through here, so the chains are joined by hand.
        block, last = self.block, self.block.last
        reads: list[Value | None] = []
        writes: list[Value | None] = []
        op = Op(type, block, reads, writes, attrs, operand_ports, result_ports, native, blocks)
        for variable in operands:
            if variable is None:
                reads.append(None)
                continue
            value = last.get(variable)
            if value is None:
                value = last[variable] = Value(variable, block)
            value.readers[op] = value.readers.get(op, 0) + 1
            reads.append(value)
        for variable in results:
            if variable is None:
                writes.append(None)
                continue
            previous = last.get(variable)
            value = last[variable] = Value(variable, block, op, previous)
            if previous is not None:
                previous.next = value
            writes.append(value)
        block.link(op, None)
        if blocks or self._effects(op) is not None:
            self._add_hidden(op)
        return op

    def _add_hidden(self, op: Op) -> None:
        block = self.block
        for inner in op.blocks:
            inner.owner, inner.served = op, block.graph.dialect.serves(op)
        hidden = hidden_uses(op)
        for variable in hidden.escaping:
            variable.is_output = True
        op.hidden_reads, op.hidden_writes = {}, {}
        for variable in hidden.reads:
            value = block.last.get(variable)
            while value is not None and value.producer is op:
                value = value.previous
            value = value or block.entry(variable)
            value.readers[op] = value.readers.get(op, 0) + 1
            op.hidden_reads[value] = None
        for variable in hidden.writes:
            value = Value(variable, block, op, block.last.get(variable))
            block.splice(value)
            op.hidden_writes[value] = None


def blocks_in(attrs: Mapping[str, Any]) -> tuple[Block, ...]:
    found: list[Block] = []
    for value in attrs.values():
        if isinstance(value, Block):
            found.append(value)
        elif isinstance(value, tuple) and value and isinstance(value[0], Block):
            found += value
    return tuple(found)


def values_in(attrs: Mapping[str, Any]) -> list[Value]:
    held = (item for data in attrs.values() for item in (data if type(data) is tuple else [data]))
    return [item for item in held if type(item) is Value]


def substituted(data: Any, new: Mapping[Any, Any]) -> Any:
    """An attribute with other values or blocks in the place of those that it holds."""
    if type(data) is tuple:
        return tuple(substituted(item, new) for item in data)
    return new.get(data, data) if type(data) in (Value, Block) else data
