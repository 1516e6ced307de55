"""What the nodes of the rule IR have in common, and the symbols that names resolve to."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias, TypeVar, dataclass_transform

from attrs import Factory, define

from rewrite.errors import Span

_Kind = TypeVar("_Kind")

#: A local's kind is that of its first definition. A `program` name is one such as `ops`.
SymbolKind: TypeAlias = Literal[
    "value", "op", "data", "dim",
    "param", "note", "def", "query", "rule", "pipeline", "let", "pattern", "action", "flow", "test",
    "built-in", "plug-in", "dialect function", "setting", "program", "unknown",
]  # fmt: skip


@define(eq=False, repr=False)
class Symbol:
    """All bindings of one name in one item are one symbol, except in a comprehension."""

    name: str
    kind: SymbolKind
    #: Where the environment holds a local.
    key: str = Factory(lambda self: self.name, takes_self=True)
    definitions: dict[Span, None] = Factory(dict)
    uses: dict[Span, None] = Factory(dict)
    #: The `Item`, if the symbol names one.
    item: Any = None
    #: The Python function behind it. A def has one once it has been called.
    function: Any = None

    @property
    def is_local(self) -> bool:
        return self.kind in ("value", "op", "data", "dim")


@dataclass_transform(eq_default=False)
class _Record:
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if inspect.get_annotations(cls):
            define(cls, eq=False, repr=False, slots=False)


class Node(_Record):
    """Each subclass is an attrs class whose instances are equal only to themselves."""

    span: Span

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.span.text!r}>"

    def children(self) -> list[Node]:
        found: list[Node] = []
        for held in vars(self).values():
            if type(held) is tuple:
                found += [child for child in held if isinstance(child, Node)]
            elif isinstance(held, Node):
                found.append(held)
        return found

    def find(self, kind: type[_Kind]) -> Iterator[_Kind]:
        """This node and all below it that are of a kind, outer ones first."""
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            if isinstance(node, kind):
                yield node
            pending += node.children()[::-1]
