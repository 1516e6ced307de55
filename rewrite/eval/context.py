"""What an expression can see while rules run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias

from rewrite.eval.budget import Budget
from rewrite.ir.graph import Block, Graph, Op, Value, program_order

#: Bound names and the matcher's own slots. The context is under `CONTEXT`.
Env: TypeAlias = dict[Any, Any]
Evaluate: TypeAlias = Callable[[Env], Any]
CONTEXT = "%"

# A memoised result holds until something that it read changes. Each attribute and note is a
# topic of its own; these two are for the rest.
STRUCTURE = "%structure"
ANYTHING = "%anything"


class Context(Budget):
    def __init__(self, graph: Graph, params: Mapping[str, Any]) -> None:
        super().__init__(len(graph), partial(graph.dialect.stored_bytes, graph))
        self.params = dict(params)
        self.notes: dict[str, Any] = {}  # The default of each.
        self.queries: dict[str, tuple[dict[str, Any], ...]] = {}
        #: The file's `let`s that have been asked for. They look at the main program.
        self.lets: dict[str, Any] = {}
        self.main = graph
        self.part: str | None = None
        self.parts: Mapping[str, Graph] = {}
        self.startup: Graph | None = None
        self.startups: Mapping[str, Graph | None] = {}
        self.meta: Mapping[str, Any] = {}
        #: Why each firing so far was refused.
        self.refusals: list[str] = []
        self.call_depth = 0
        self.memos: dict[str, dict[Any, Any]] = {}
        self._watchers: dict[str, list[dict[Any, Any]]] = {STRUCTURE: [], ANYTHING: []}
        self._sorted_readers: dict[Value, tuple[Op, ...]] = self.memo("%readers", [STRUCTURE])
        self.enter(graph)

    def enter(self, graph: Graph) -> None:
        self.graph, self.block = graph, graph.root
        self.changed(STRUCTURE)

    def memo(self, name: str, topics: Iterable[str]) -> dict[Any, Any]:
        memo = self.memos.get(name)
        if memo is None:
            memo = self.memos[name] = {}
            for topic in topics:
                self._watchers.setdefault(topic, []).append(memo)
        return memo

    def changed(self, topic: str) -> None:
        for memo in self._watchers.get(topic, ()):
            memo.clear()
        for memo in self._watchers[ANYTHING]:
            memo.clear()

    def nest(self, ops: Any) -> Block:
        raise TypeError("`block(...)` stands only in a rule, for the op that will own it")

    def readers(self, value: Value) -> tuple[Op, ...]:
        """In program order."""
        if len(value.readers) < 2:
            return tuple(value.readers)
        found = self._sorted_readers.get(value)
        if found is None:
            found = self._sorted_readers[value] = tuple(sorted(value.readers, key=program_order))
        return found

    def ops(self, graph: Graph) -> tuple[Op, ...]:
        memo = self.memo("%ops", [STRUCTURE])
        if graph not in memo:
            memo[graph] = tuple(graph)
        return memo[graph]  # type: ignore[no-any-return]
