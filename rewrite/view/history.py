"""Follows a run, and keeps a snapshot of the program after each rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence

from attrs import frozen

from rewrite.engine.log import Event, Observer
from rewrite.ir.edit import Edit
from rewrite.ir.graph import Graph, Op
from rewrite.view.replay import Staging
from rewrite.view.snapshot import Node, snapshot
from rewrite.view.transfers import Transfers


@frozen(eq=False)
class Step:
    program: str
    fired: Mapping[str, int]
    before: list[Node]
    after: list[Node]


class _Track:
    """The snapshots of one graph. They share the nodes that did not change."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[Hashable, Node] = {}
        self.first = self.look()

    def look(self) -> list[Node]:
        self.last = [self.pin(node) for node in snapshot(self._graph)]
        return self.last

    def pin(self, node: Node) -> Node:
        known = self._known.get(node.origin)
        if known is not None and known.is_as(node):
            return known
        self._known[node.origin] = node
        _ = node.text
        return node


class History(Observer):
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.transfers = Transfers()
        self._tracks: dict[Graph, _Track] = {}
        self._fired = Counter[str]()
        self._staging: Staging | None = None
        self._edit: Edit | None = None

    def _track(self, graph: Graph) -> _Track:
        if graph not in self._tracks:
            self._tracks[graph] = _Track(graph)
        return self._tracks[graph]

    def first_and_last(self, graph: Graph) -> tuple[list[Node], list[Node]]:
        track = self._track(graph)
        return track.first, track.look()

    def step_began(self, rules: Sequence[str], program: str, graph: Graph) -> None:
        track, names = self._track(graph), list(dict.fromkeys(rules))
        self._fired = Counter()
        self._staging = Staging(names, track.last, track.pin) if len(names) > 1 else None

    def edited(self, rule: str, edit: Edit) -> None:
        self._edit = edit
        self.transfers.edited(edit)

    def logged(self, event: Event) -> None:
        if event.kind == "fired":
            self._fired[event.rule] += 1
            if self._staging is not None and self._edit is not None:
                self._staging.note(event.rule, self._edit, event.matched)

    def step_ended(self, rules: Sequence[str], program: str, graph: Graph) -> None:
        if not self._fired:
            return
        track = self._tracks[graph]
        before, end = track.last, track.look()
        for fired, after in self._staging.stages(end) if self._staging else [(self._fired, end)]:
            self.steps.append(Step(program, fired, before, after))
            before = after

    def split(
        self, graph: Graph, homes: Mapping[Op, Collection[str]], parts: Mapping[str, Graph]
    ) -> None:
        self.transfers.split(graph, homes, parts)
