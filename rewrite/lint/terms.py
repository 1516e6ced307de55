"""Patterns, replacements and conditions as plain trees that can be compared and filled in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from attrs import evolve, field, frozen

from rewrite.eval.data import spelled

# The kinds of tree that have a meaning here. Any other is named after its class in syntax.py.
HOLE = "hole"  # A name that a pattern binds.
GIVEN = "given"  # A name whose value is fixed but not known: a param, or part of an example.
CONST = "const"
OP = "op"  # Its value is the type, or None for any.
SPLICE = "splice"  # What a `*` or `**` stands for.


@frozen(cache_hash=True)
class Tree:
    kind: str
    value: Any = None
    children: tuple[Tree, ...] = ()
    size: int = field(init=False, eq=False)

    @size.default
    def _size(self) -> int:
        return 1 + sum(child.size for child in self.children)

    def walk(self) -> Iterator[Tree]:
        pending = [self]
        while pending:
            tree = pending.pop()
            yield tree
            pending += reversed(tree.children)

    @property
    def operands(self) -> tuple[Tree, ...]:
        return tuple(c for c in self.children if c.kind not in ("Port", "Attribute", "Rest"))

    def labelled(self, kind: str) -> dict[str, Tree]:
        return {child.value: child.children[0] for child in self.children if child.kind == kind}

    def op_types(self) -> set[str | None]:
        return {tree.value for tree in self.walk() if tree.kind == OP}

    def sure_ops(self) -> Iterator[Tree]:
        """The ops of a pattern that are not optional."""
        if self.kind == OP:
            yield self
        for child in self.children if self.kind in (OP, "Port", "ListOf") else ():
            yield from child.sure_ops()

    def filled(self, bound: Mapping[Any, Tree]) -> Tree:
        if self.kind == HOLE:
            return bound.get(self.value, self)
        children: list[Tree] = []
        for child in (child.filled(bound) for child in self.children):
            spliced = child.kind in ("Star", "Rest") and child.children[0].kind == SPLICE
            children += child.children[0].children if spliced else [child]
        return op(self.value, children) if self.kind == OP else self.with_children(children)

    def with_children(self, children: list[Tree]) -> Tree:
        return evolve(self, children=tuple(children))

    def fixed(self) -> Tree:
        """With each hole standing for one particular thing."""
        return self.filled({t.value: Tree(GIVEN, t.value) for t in self.walk() if t.kind == HOLE})

    def __str__(self) -> str:
        inner = ", ".join(map(str, self.children))
        if self.kind in (HOLE, GIVEN):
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


def op(type: str | None, arguments: list[Tree]) -> Tree:
    """The order of ports and attributes means nothing, so it is made the same."""
    rank = {"Port": 1, "Attribute": 2, "Rest": 3}
    named = {(a.kind, a.value): a for a in arguments if a.kind in rank}
    unnamed = [argument for argument in arguments if argument.kind not in rank]
    order = sorted(named, key=lambda key: (rank[key[0]], key[1] or ""))
    return Tree(OP, type, (*unnamed, *(named[key] for key in order)))


def const(value: Any) -> Tree:
    return Tree(CONST, value)


def compare(left: Tree, relation: str, right: Tree) -> Tree:
    return Tree("Compare", (relation,), (left, right))


def joined(word: str, parts: list[Tree]) -> Tree:
    """`and` or `or`."""
    return parts[0] if len(parts) == 1 else Tree(word, None, tuple(parts))


def is_run(tree: Tree) -> bool:
    return tree.kind in ("Star", "Dots")
