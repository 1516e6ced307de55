"""What each name means at one point of a rule file, while the file is compiled."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import count

from attrs import Factory, define, evolve

from rewrite.errors import Diagnostic, Span
from rewrite.eval.builtins import Function
from rewrite.eval.context import Evaluate
from rewrite.ir.dialect import Dialect
from rewrite.sema.module import Module
from rewrite.syntax import tree as s

_slots = count()


def new_slot() -> int:
    """A key of the environment that no name can take."""
    return next(_slots)


@define
class Needs:
    """What one item reads: the file's items by name, and the topics that can change."""

    items: set[s.Item] = Factory(set)
    topics: set[str] = Factory(set)


@define
class Globals:
    """What all the items of a file share."""

    module: Module
    dialect: Dialect
    plug_ins: Mapping[str, Function]
    diagnostics: list[Diagnostic] = Factory(list)
    needs: dict[s.Node, Needs] = Factory(dict)
    bodies: dict[str, Evaluate] = Factory(dict)  # Of the defs.
    #: Whether clauses tell the run's observer when they fail.
    traced: bool = False

    def scope_of(self, item: s.Node) -> Scope:
        return Scope(self, self.needs.setdefault(item, Needs()))

    def reach(self, *starts: s.Node) -> Needs:
        """What the items need, directly or through others."""
        total, pending = Needs(), list(starts)
        while pending:
            needs = self.needs.get(pending.pop(), Needs())
            pending += needs.items - total.items
            total.items |= needs.items
        return total

    def topics(self, definition: s.Def) -> set[str]:
        """What can change its result. Queries and parameters cannot: they are worked out once."""
        called, pending = {definition}, [definition]
        while pending:
            items = self.needs[pending.pop()].items
            fresh = {item for item in items if isinstance(item, s.Def)} - called
            called |= fresh
            pending += fresh
        return {topic for each in called for topic in self.needs[each].topics}


@define
class Scope:
    globals: Globals
    needs: Needs
    #: The environment's key for each bound name.
    keys: dict[str, Hashable] = Factory(dict)
    #: The names that are lists because of a `*`, a `for` or a `group by`.
    lists: set[str] = Factory(set)
    #: The names that an `is` of the present clause binds.
    dims: list[str] = Factory(list)

    def branch(self) -> Scope:
        return evolve(self, keys=dict(self.keys), lists=set(self.lists))

    def bind(self, name: str) -> str:
        self.keys[name] = name
        self.lists.discard(name)
        return name

    def has(self, name: str) -> bool:
        """Whether a pattern compares with the name rather than binding it."""
        return name in self.keys or name in self.globals.module.params

    def error(self, message: str, span: Span, hint: str | None = None) -> None:
        fault = Diagnostic(message, span, hint)
        if fault not in self.globals.diagnostics:
            self.globals.diagnostics.append(fault)
