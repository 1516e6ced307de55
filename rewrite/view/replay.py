"""Retells a `repeat` rule by rule.

In a `repeat` the rules take turns op by op. Firings that touch different ops could as well have
come in another order, so each is put off, or brought forward, to the next turn of its rule.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence

from attrs import Factory, define

from rewrite.ir.edit import Edit
from rewrite.ir.graph import Op, Value
from rewrite.view.snapshot import Node, op_node, output_node, source_node

#: Firings that would need more turns than this share one last stage.
_MOST_TURNS = 3
#: An op with very many operands is noted again each time that one of them changes. Beyond this
#: many reads for each read of the program, the `repeat` is told as a whole.
_MOST_NOTED = 50


@define
class Stage:
    fired: Counter[str] = Factory(Counter)
    #: By origin, the nodes that are new or altered, and None for those that went.
    nodes: dict[Hashable, Node | None] = Factory(dict)


class Staging:
    def __init__(
        self, rules: Sequence[str], start: list[Node], pin: Callable[[Node], Node]
    ) -> None:
        self._start, self._pin = start, pin
        self._rank = {rule: rank for rank, rule in enumerate(rules)}
        self._stages: dict[int, Stage] = {}
        self._sources: dict[Value, Node] = {}
        #: The last stage that touched an op, that made a value, and that gave up a read of it.
        self._touched: dict[Hashable, int] = {}
        self._made = {value: 0 for node in start for _, value, _ in node.writes}
        self._released: dict[Value, int] = {}
        self._room = _MOST_NOTED * (1000 + sum(len(node.reads) for node in start))

    def note(self, rule: str, edit: Edit, matched: Sequence[Op]) -> None:
        nodes = [self._pin(node) for node in _new_nodes(edit)] if self._room > 0 else []
        self._room -= sum(len(node.reads) for node in nodes)
        gone, reads = edit.erasure.gone, [value for node in nodes for _, value, _ in node.reads]
        origins = [*matched, *gone, *(node.origin for node in nodes)]
        earliest = max(
            [0]
            + [self._touched.get(origin, 0) for origin in origins]
            + [self._made.get(value, 0) for value in reads]
            + [self._released.get(v, 0) for op in gone for v in op.writes() if v.producer is op]
        )
        count = len(self._rank)
        number = min(earliest + (self._rank[rule] - earliest) % count, _MOST_TURNS * count)
        stage = self._stages.setdefault(number, Stage())
        stage.fired[rule] += 1
        stage.nodes |= dict.fromkeys(gone) | {node.origin: node for node in nodes}
        self._touched |= dict.fromkeys(origins, number)
        for value in edit.journal.values:
            self._released[value] = max(number, self._released.get(value, 0))
        for value in (value for node in nodes for _, value, _ in node.writes):
            self._made.setdefault(value, number)
        for value in reads:
            if value.producer is None and value not in self._made and value not in self._sources:
                self._sources[value] = self._pin(source_node(value))

    def stages(self, end: list[Node]) -> Iterator[tuple[Counter[str], list[Node]]]:
        """The firings of each stage, and the program after it. The last program is `end`."""
        ordered = [self._stages[number] for number in sorted(self._stages)]
        if self._room <= 0:
            yield sum((stage.fired for stage in ordered), Counter()), end
            return
        lasting = {node.origin for node in end}
        state: dict[Hashable, Node | None] = {node.origin: node for node in self._start}
        for stage in ordered[:-1]:
            state |= stage.nodes
            nodes = list(filter(None, state.values()))
            read = {value for node in nodes for _, value, _ in node.reads}
            nodes = [
                node
                for node in nodes
                if node.kind in ("op", "output")
                or node.origin in lasting
                or any(value in read for _, value, _ in node.writes)
            ]
            yield stage.fired, [node for v, node in self._sources.items() if v in read] + nodes
        if ordered:
            yield ordered[-1].fired, end


def _new_nodes(edit: Edit) -> list[Node]:
    ops = [inner for op in edit.created for inner in op.walk()]
    ops += [op for op, _ in edit.journal.new_reads]
    for record in edit.altered:  # A value is among them if it took an output's name.
        ops += [record] if isinstance(record, Op) else filter(None, [record.producer])
    outputs = [
        value.variable
        for value in edit.journal.values
        if value.variable.is_output and value.variable.scope is edit.graph.root
    ]
    nodes = [op_node(op) for op in dict.fromkeys(ops) if op.alive]
    return nodes + [output_node(variable) for variable in dict.fromkeys(outputs)]
