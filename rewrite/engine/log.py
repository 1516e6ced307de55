"""What a run did, and a way to watch it as it goes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from attrs import define

from rewrite.ir.edit import Edit
from rewrite.ir.graph import Graph, Op
from rewrite.ir.refusal import Link
from rewrite.match.steps import Branch, Miss


@define
class Event:
    #: `cut`: a group had no order as one op, so it was cut into levels.
    kind: Literal["fired", "refused", "cut", "warning"]
    rule: str
    program: str  # "main", "startup", a part's name, or "part/startup".
    matched: Sequence[Op] = ()
    made: Sequence[Op] = ()
    reason: str = ""
    cycle: tuple[Link, ...] = ()

    def __str__(self) -> str:
        if self.kind == "warning":
            return f"warning: {self.reason}"
        more = f" and {len(self.matched) - 1} more" if len(self.matched) > 1 else ""
        place = f" at {self.matched[0]}{more}" if self.matched else ""
        place += f" in {self.program}" if self.program != "main" else ""
        lines = [f"{self.rule} {self.kind}{place}" + (f": {self.reason}" if self.reason else "")]
        if self.cycle:
            lines += [f"  {link}" for link in self.cycle] + [f"  {self.cycle[0].op}"]
        return "\n".join(lines)


class Observer:
    """Subclass it to follow a run. It must not change the graphs."""

    #: Whether `missed` is called. It slows the run.
    wants_misses = False

    def began(self, main: Graph, startup: Graph | None) -> None:
        """The programs are read, and no rule has run."""

    def step_began(self, rules: Sequence[str], program: str, graph: Graph) -> None:
        """A `repeat`, or one rule of a `once`."""

    def step_ended(self, rules: Sequence[str], program: str, graph: Graph) -> None:
        pass

    def split(
        self, graph: Graph, homes: Mapping[Op, Collection[str]], parts: Mapping[str, Graph]
    ) -> None:
        """The graph was split. Each part holds copies of its ops, in their order."""

    def edited(self, rule: str, edit: Edit) -> None:
        """A firing is committed. The edit tells what went, what came and what was altered."""

    def logged(self, event: Event) -> None:
        pass

    def missed(self, rule: str, miss: Miss) -> None:
        pass

    def took(self, branches: Sequence[Branch]) -> None:
        """The ways that a full match or a firing went. Like `missed`, it needs `wants_misses`."""

    def changed_nothing(self, rule: str, matched: Sequence[Op], reason: str | None) -> None:
        """A full match that left the graph as it was. `reason` says why a consumed op stayed."""
