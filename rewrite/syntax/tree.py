"""The tree that a rule file parses to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeVar

from attrs import define

from rewrite.errors import Span

_Kind = TypeVar("_Kind", bound="Node")


@define(eq=False, repr=False, slots=False)
class Node:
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
        """This node and all below it that are of a kind, in source order."""
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            if isinstance(node, kind):
                yield node
            pending += node.children()[::-1]


# Expressions. Patterns and replacements are expressions too; see terms.py.


class Expr(Node):
    pass


@define(eq=False, repr=False, slots=False)
class Name(Expr):
    text: str


@define(eq=False, repr=False, slots=False)
class Literal(Expr):
    value: Any


class FileName(Name):
    """In `once` and `repeat`, all the rules of a file. Loading puts their names in its place."""


class Dots(Expr):
    """`...`"""


@define(eq=False, repr=False, slots=False)
class ListOf(Expr):
    items: tuple[Expr, ...]


@define(eq=False, repr=False, slots=False)
class Pair(Expr):
    key: Expr
    value: Expr


@define(eq=False, repr=False, slots=False)
class DictOf(Expr):
    pairs: tuple[Pair, ...]


@define(eq=False, repr=False, slots=False)
class Loop(Node):
    targets: tuple[Name, ...]
    source: Expr


@define(eq=False, repr=False, slots=False)
class Comprehension(Expr):
    element: Expr  # A Pair makes a dict.
    steps: tuple[Loop | Expr, ...]  # An Expr is a filter.


@define(eq=False, repr=False, slots=False)
class Prefix(Expr):
    operand: Expr


class Not(Prefix):
    pass


class Minus(Prefix):
    pass


class SetOf(Prefix):
    """`{a, b}`, around the list of its members."""


class Star(Prefix):
    """`*p`"""


class Rest(Prefix):
    """`**p`"""


class Maybe(Prefix):
    """`p?`"""


@define(eq=False, repr=False, slots=False)
class Chain(Expr):
    """Operands with an operator between each two."""

    operands: tuple[Expr, ...]
    operators: tuple[str, ...]


class Arithmetic(Chain):
    pass


class Compare(Chain):
    pass


class Logic(Chain):
    pass


class Choice(Chain):
    """`a | b`: alternatives in a pattern."""


@define(eq=False, repr=False, slots=False)
class Ternary(Expr):
    then: Expr
    condition: Expr
    otherwise: Expr


@define(eq=False, repr=False, slots=False)
class Applied(Expr):
    base: Expr
    arguments: tuple[Expr, ...]


class Call(Applied):
    pass


class Results(Applied):
    """`base -> (arguments)`"""


class Subscript(Applied):
    pass


@define(eq=False, repr=False, slots=False)
class Slice(Expr):
    start: Expr | None
    stop: Expr | None
    step: Expr | None


@define(eq=False, repr=False, slots=False)
class Labelled(Expr):
    value: Expr
    label: str


class Field(Labelled):
    """`value.label`"""


class Port(Labelled):
    """`label: value`"""


class Attribute(Labelled):
    """`label=value`"""


@define(eq=False, repr=False, slots=False)
class Named(Expr):
    """`value as name`"""

    value: Expr
    name: Name


# Clauses of rules and queries, and steps of pipelines


class Clause(Node):
    @property
    def keyword(self) -> str:
        return type(self).__name__.lower()


class Action(Clause):
    """Changes the graph."""


class Step(Clause):
    """Stands only in a pipeline."""


@define(eq=False, repr=False, slots=False)
class PatternClause(Clause):
    pattern: Expr
    condition: Expr | None = None


class Match(PatternClause):
    pass


class Keep(PatternClause):
    pass


class Unless(PatternClause):
    pass


@define(eq=False, repr=False, slots=False)
class Where(Clause):
    condition: Expr


@define(eq=False, repr=False, slots=False)
class Let(Clause):
    targets: tuple[Name, ...]
    value: Expr


@define(eq=False, repr=False, slots=False)
class Group(Clause):
    keys: tuple[Name, ...]


@define(eq=False, repr=False, slots=False)
class Require(Clause):
    condition: Expr
    message: Expr


@define(eq=False, repr=False, slots=False)
class Warn(Clause):
    message: Expr


@define(eq=False, repr=False, slots=False)
class Example(Clause):
    path: str


@define(eq=False, repr=False, slots=False)
class If(Clause):
    condition: Expr
    then: tuple[Clause, ...]
    otherwise: tuple[Clause, ...]


@define(eq=False, repr=False, slots=False)
class For(Clause):
    targets: tuple[Name, ...]
    source: Expr
    body: tuple[Clause, ...]


@define(eq=False, repr=False, slots=False)
class Placement(Node):
    side: str  # before, after, start or end
    anchor: Expr | None


@define(eq=False, repr=False, slots=False)
class Placing(Action):
    subject: Expr
    places: tuple[Placement, ...]


class Replace(Placing):
    pass


class Insert(Placing):
    pass


class Move(Placing):
    pass


@define(eq=False, repr=False, slots=False)
class Erase(Action):
    subjects: tuple[Expr, ...]


@define(eq=False, repr=False, slots=False)
class Set(Action):
    target: Expr
    value: Expr


@define(eq=False, repr=False, slots=False)
class Redirect(Action):
    old: Expr
    new: Expr
    readers: Expr | None


@define(eq=False, repr=False, slots=False)
class Fresh(Action):
    target: Name
    like: Expr
    name: Expr | None


@define(eq=False, repr=False, slots=False)
class Inline(Action):
    block: Expr
    arguments: Expr | None


@define(eq=False, repr=False, slots=False)
class Fire(Step):
    rules: tuple[Name, ...]


class Once(Fire):
    pass


class Repeat(Fire):
    pass


@define(eq=False, repr=False, slots=False)
class Run(Step):
    pipeline: Name


@define(eq=False, repr=False, slots=False)
class On(Step):
    target: Expr
    body: tuple[Clause, ...]


@define(eq=False, repr=False, slots=False)
class Split(Step):
    op: Name
    homes: Expr
    parts: Expr | None


@define(eq=False, repr=False, slots=False)
class Report(Step):
    name: str
    value: Expr


@define(eq=False, repr=False, slots=False)
class Save(Step):
    name: Expr


# Items of a file


@define(eq=False, repr=False, slots=False)
class Item(Node):
    name: Name

    @property
    def doc(self) -> str:
        """The `##` lines just above."""
        above, lines = self.span.source.text[: self.span.start].split("\n")[:-1], []
        while above and above[-1].lstrip().startswith("##"):
            lines.append(above.pop().strip().removeprefix("##").strip())
        return " ".join(reversed(lines))


class DialectItem(Item):
    pass


class UseFile(Item):
    pass


class UsePack(Item):
    pass


@define(eq=False, repr=False, slots=False)
class Param(Item):
    type: Expr
    default: Expr | None


@define(eq=False, repr=False, slots=False)
class Note(Item):
    default: Expr


@define(eq=False, repr=False, slots=False)
class Def(Item):
    parameters: tuple[Name, ...]
    value: Expr


@define(eq=False, repr=False, slots=False)
class Routine(Item):
    clauses: tuple[Clause, ...]


class Query(Routine):
    pass


class Rule(Routine):
    pass


class Pipeline(Routine):
    pass
