"""The edges that an analysis can follow: those of the DAG, and those that go round it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from rewrite.ir.graph import Block, Graph, Op, Value

#: Earlier ends, what lies between, and later ends. There is an edge for each pair of ends.
Bundle: TypeAlias = tuple[Sequence[Any], Any, Sequence[Any]]


def between_ops(graph: Graph, kinds: Collection[str]) -> Iterator[Bundle]:
    for op in graph:
        for other, kind, value in dict.fromkeys(op.edges_in()):
            is_effect = value is not None and value.variable.is_resource
            if ("effect" if is_effect else kind) in kinds:
                yield (other,), None if is_effect else value, (op,)
        if "block" in kinds and op.block.owner is not None:
            yield (op.block.owner,), None, (op,)
    for last, first in _returning(graph, kinds):
        yield (last.producer,) if last.producer else (), last, tuple(first.readers)


def between_values(graph: Graph, kinds: Collection[str]) -> Iterator[Bundle]:
    for op in graph:
        if op.blocks and "block" in kinds:
            pairs = (pair for block in op.blocks for pair in _crossing(block, op))
            yield from (((earlier,), op, (later,)) for earlier, later in pairs)
        elif "data" in kinds:
            yield _seen(op.reads()), op, _seen(op.writes())
        for value in _seen(op.writes()) if "output" in kinds else ():
            if value.previous is not None:
                yield (value.previous,), op, (value,)
    for last, first in _returning(graph, kinds):
        yield (last,), last.block.owner or last.producer, (first,)


def _seen(values: Iterable[Value]) -> list[Value]:
    return [value for value in dict.fromkeys(values) if not value.variable.is_resource]


def _first(value: Value) -> Value:
    while value.previous is not None:
        value = value.previous
    return value


def _crossing(block: Block, owner: Op) -> Iterator[tuple[Value, Value]]:
    """Into the block, and out of it."""
    written = {value.variable: value for value in owner.writes()}
    for last in _seen(block.last.values()):
        if (first := _first(last)).readers and first.outer is not None:
            yield first.outer, first
        if last.producer is not None and (after := written.get(last.variable)):
            yield last, after
            if after.previous is not None:  # The block may not run.
                yield after.previous, after
    # Inputs and outputs of its own go with the owner's last operands and results.
    inputs = [block.entry(each) for each in block.variables.values() if each.is_input]
    outputs = [block.value_before(each, None) for each in block.outputs() if each not in written]
    entering = zip(reversed(owner.operands), reversed(inputs), strict=False)
    leaving = zip(reversed(outputs), reversed(owner.results), strict=False)
    yield from ((one, other) for one, other in (*entering, *leaving) if one and other)


def _returning(graph: Graph, kinds: Collection[str]) -> Iterator[tuple[Value, Value]]:
    """What a loop's body or a run leaves behind, with the value that it is the next time."""
    for block in graph.blocks() if "loop" in kinds or "run" in kinds else ():
        if block.owner is None:
            lasts = [v for v in block.last.values() if "run" in kinds and v.variable.persistable]
        elif "loop" in kinds and (carried := graph.dialect.loop_carried(block)) is not None:
            yield from ((block.value_before(out, None), block.entry(into)) for out, into in carried)
            lasts = [value for value in block.last.values() if value.variable.scope is not block]
        else:
            continue
        for last in _seen(lasts):
            if last.producer is not None and (first := _first(last)).producer is None:
                yield last, first
