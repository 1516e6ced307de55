"""Patterns, replacements and conditions as plain terms that can be compared and filled in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from attrs import evolve, field, frozen

from rewrite.eval.data import spelled

# The kinds of term that have a meaning here. Any other is named after its class in the rule IR.
HOLE = "hole"  # A name that a pattern binds.
GIVEN = "given"  # A name whose value is fixed but not known: a param, or part of an example.
COUNT = "count"  # Likewise, and a whole number: a setting of the dialect.
CONST = "const"
OP = "op"  # Its value is the type, or None for any.
SPLICE = "splice"  # What a `*` or `**` stands for.


@frozen(cache_hash=True)
class Term:
    kind: str
    value: Any = None
    children: tuple[Term, ...] = ()
    size: int = field(init=False, eq=False)

    @size.default
    def _size(self) -> int:
        return 1 + sum(child.size for child in self.children)

    def walk(self) -> Iterator[Term]:
        pending = [self]
        while pending:
            term = pending.pop()
            yield term
            pending += reversed(term.children)

    @property
    def operands(self) -> tuple[Term, ...]:
        return tuple(c for c in self.children if c.kind not in ("Port", "Attribute", "Rest"))

    def labelled(self, kind: str) -> dict[str, Term]:
        return {child.value: child.children[0] for child in self.children if child.kind == kind}

    def op_types(self) -> set[str | None]:
        return {term.value for term in self.walk() if term.kind == OP}

    def sure_ops(self) -> Iterator[Term]:
        """The ops of a pattern that are not optional."""
        if self.kind == OP:
            yield self
        for child in self.children if self.kind in (OP, "Port", "ListOf") else ():
            yield from child.sure_ops()

    def filled(self, bound: Mapping[Any, Term]) -> Term:
        if self.kind == HOLE:
            return bound.get(self.value, self)
        children: list[Term] = []
        for child in (child.filled(bound) for child in self.children):
            spliced = child.kind in ("Star", "Rest") and child.children[0].kind == SPLICE
            children += child.children[0].children if spliced else [child]
        return op(self.value, children) if self.kind == OP else self.with_children(children)

    def with_children(self, children: list[Term]) -> Term:
        return evolve(self, children=tuple(children))

    def fixed(self) -> Term:
        """With each hole standing for one particular thing."""
        return self.filled({t.value: Term(GIVEN, t.value) for t in self.walk() if t.kind == HOLE})

    def __str__(self) -> str:
        inner = ", ".join(map(str, self.children))
        if self.kind in (HOLE, GIVEN, COUNT):
            return str(self.value).partition("#")[0]
        if self.kind == CONST:
            return spelled(self.value, quote=True)
        if self.kind == OP:
            return f"{self.value or '_'}({inner})"
        forms = {"Port": f"{self.value}: {inner}", "Attribute": f"{self.value}={inner}"}
        forms |= {"Star": f"*{inner}", "Rest": f"**{inner}", "Maybe": f"{inner}?"}
        return (forms | {"ListOf": f"[{inner}]", "Field": f"{inner}.{self.value}"}).get(
            self.kind, "..."
        )


def op(type: str | None, arguments: list[Term]) -> Term:
    """The order of ports and attributes means nothing, so it is made the same."""
    rank = {"Port": 1, "Attribute": 2, "Rest": 3}
    named = {(a.kind, a.value): a for a in arguments if a.kind in rank}
    unnamed = [argument for argument in arguments if argument.kind not in rank]
    order = sorted(named, key=lambda key: (rank[key[0]], key[1] or ""))
    return Term(OP, type, (*unnamed, *(named[key] for key in order)))


def const(value: Any) -> Term:
    return Term(CONST, value)


def compare(left: Term, relation: str, right: Term) -> Term:
    return Term("Compare", (relation,), (left, right))


def joined(word: str, parts: list[Term]) -> Term:
    """`and` or `or`."""
    return parts[0] if len(parts) == 1 else Term(word, None, tuple(parts))


def is_run(term: Term) -> bool:
    return term.kind in ("Star", "Dots")
