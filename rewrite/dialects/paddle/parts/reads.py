"""Finds the variables that a part reads before anything has given them to it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from rewrite.dialects.paddle.parts.deadlock import kind_of
from rewrite.dialects.paddle.parts.messages import Delivery, sent_names
from rewrite.ir.graph import Block, Graph, Op, Value

#: These start out empty, or are no data at all.
_NEED_NO_WRITER = frozenset({"tensor_array", "scopes", "feed", "fetch", "reader", "raw", "other"})


def unmet_reads(
    parts: Mapping[str, Graph],
    startups: Mapping[str, Graph | None],
    arrivals: Sequence[Delivery],
    given: Collection[str],
) -> Iterator[str]:
    initialised = {part: _written(startups.get(part)) for part in parts}
    initialiser = {name: part for part in reversed([*parts]) for name in initialised[part]}
    # A heterogeneous worker has no data feed: its inputs come in messages.
    unfed = {
        each.handler.part
        for each in arrivals
        if each.handler.message.startswith("forward") and each.handler.message.endswith("@Heter")
    }
    readers = {
        part: _Reader(part, initialised[part], initialiser, given, fed=part not in unfed)
        for part in parts
    }
    for part, graph in parts.items():
        if startup := startups.get(part):
            yield from _Reader(f"{part}'s startup", set(), initialiser, (), True).run(startup.root)
        yield from readers[part].run(graph.root)
    for delivery in arrivals:
        reader = readers[delivery.handler.part]
        reader.has.update(delivery.names)
        yield from reader.run(delivery.handler.block)


def _written(graph: Graph | None) -> set[str]:
    variables = graph.root.last if graph else {}
    return {v.name for v, last in variables.items() if last.producer and v.persistable}


class _Reader:
    """Goes by names, as the executor does. What a sub-block may write counts as written."""

    def __init__(
        self,
        part: str,
        has: set[str],
        initialiser: Mapping[str, str],
        given: Collection[str],
        fed: bool,
    ) -> None:
        self._part, self._initialiser, self._given, self._fed = part, initialiser, given, fed
        self.has = has

    def run(self, block: Block) -> Iterator[str]:
        has = self.has
        for op in block:
            for value in _reads(op):
                if value is not None and value.variable.name not in has:
                    has.add(value.name)
                    if reason := self._why_absent(value):
                        yield f"{self._part} reads {value.name} in {op}, but {reason}"
            if op.type == "send_and_recv":
                for name in sent_names(op):
                    if block.find(name) is None:
                        yield f"{self._part} sends {name}, which it does not declare"
                has.update(op.attr("recv_var_name") or ())
            for inner in op.blocks:
                if not inner.served:
                    yield from self._run_inner(op, inner)
            for value in op.results:
                if value is not None:
                    has.add(value.variable.name)

    def _run_inner(self, owner: Op, block: Block) -> Iterator[str]:
        around = owner.block
        if owner.type != "while" and around.owner is not None and around.owner.type == "while":
            # A branch may be taken only once an earlier turn of the loop has written what it reads.
            self.has.update(v.name for v in around.last if around.writes(v))
        return self.run(block)

    def _why_absent(self, value: Value) -> str | None:
        variable = value.variable
        if variable.is_resource or kind_of(value) in _NEED_NO_WRITER:
            return None
        if variable.persistable:
            # State that no startup program makes is loaded from a checkpoint.
            other = self._initialiser.get(value.name)
            return other and f"never gets it: only the startup of another part, {other}, makes it"
        if self._fed and (variable.is_input or value.name in self._given):
            return None
        return "gets it too late" if value.next_writer else "never gets it"


def _reads(op: Op) -> Sequence[Value | None]:
    if op.type == "sum" and _is_left_over(op):
        return ()
    return op.reads() if op.hidden_reads and not op.blocks else op.operands


def _is_left_over(sum: Op) -> bool:
    """Paddle's parameter-server passes leave the sum of a table's gradients behind, unread.

    It does no harm, as `sum` skips the operands that hold nothing.
    """
    partial = all(value and "@GRAD@RENAME" in value.name for value in sum.operands)
    return partial and not any(value and value.readers for value in sum.results)
