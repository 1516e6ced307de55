"""The rule IR: a rule file with every name resolved and every construct made explicit.

The matcher, the engine, the lints, the tester and `explain` all read this form, and no other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from attrs import Factory, frozen

from rewrite.errors import Span
from rewrite.sema.node import Node as Node
from rewrite.sema.node import Symbol as Symbol

_Held = TypeVar("_Held", bound=Node, covariant=True)
#: A commutative op is matched in each order of its operands, if it has at most so many.
MOST_PERMUTED = 4
#: The name of the symbol for the op of a rule's first `match`.
HEAD = "%head"


class Expr(Node):
    @property
    def conjuncts(self) -> Sequence[Expr]:
        """As a condition: what must all hold."""
        return self.operands if type(self) is And else (self,)


class Pattern(Node):
    @property
    def options(self) -> Sequence[Pattern]:
        return self.patterns if isinstance(self, Alternatives) else (self,)


class Clause(Node):
    @property
    def keyword(self) -> str:
        return type(self).__name__.lower().removesuffix("pipeline")


class Invalid(Expr, Pattern, Clause):
    """In the place of what drew an error."""


class Name(Node):
    symbol: Symbol

    @property
    def text(self) -> str:
        return self.symbol.name

    @property
    def key(self) -> str:
        return self.symbol.key


class Labelled(Node, Generic[_Held]):
    label: str
    value: _Held


class Port(Labelled[_Held]):
    """`label: value`. In a pattern it holds a `ListPattern`, or a lone name for the whole port."""


class Attribute(Labelled[_Held]):
    """`label=value`"""


# Expressions


class Ref(Name, Expr):
    pass


class Literal(Expr):
    value: Any


class Field(Expr):
    value: Expr
    label: str
    note: Symbol | None


class ListOf(Expr):
    items: tuple[Expr, ...]


class DictOf(ListOf):
    """Each item is a `Pair`."""


class Pair(ListOf):
    pass


class Several(ListOf):
    """The values in one port of a new op. Each may be an op itself."""


class Prefix(Expr):
    operand: Expr


class Not(Prefix):
    pass


class SetOf(Prefix):
    """`{a, b}`, around the list of its members."""


class Star(Prefix):
    """`*xs`"""


class MayBeNone(Prefix):
    """`x?` in a new op."""


class Loop(Node):
    targets: tuple[Bind, ...]
    source: Expr
    filters: tuple[Expr, ...]


class Comprehension(Expr):
    loops: tuple[Loop, ...]
    element: Expr  # A Pair makes a dict.


class Arithmetic(Expr):
    operands: tuple[Expr, ...]
    operators: tuple[str, ...]


class Logic(Expr):
    operands: tuple[Expr, ...]


class Or(Logic):
    pass


class And(Logic):
    pass


class Chain(And):
    """`a < b < c`, as its comparisons. To a reader it is one conjunct."""


class Compare(Expr):
    left: Expr
    relation: str  # Never `is`.
    right: Expr


class TypePattern(Node):
    dtype: Pattern
    dims: tuple[Pattern, ...] | None


class TypeTest(Expr):
    """`x is f32[m, 3]`. A `Bind` in it compares, if an earlier test of the clause has bound it."""

    subject: Expr
    options: tuple[TypePattern, ...]


class TypeOf(Expr):
    """`f32[2, n]` as data."""

    dtype: Expr
    dims: ListOf | None


class Ternary(Expr):
    then: Expr
    condition: Expr
    otherwise: Expr


class Subscript(Expr):
    base: Expr
    index: Expr


class Slice(Expr):
    start: Expr | None
    stop: Expr | None
    step: Expr | None


class FString(Expr):
    pieces: tuple[Expr, ...]


class Formatted(Expr):
    """`{value!r:spec}`"""

    value: Expr
    is_quoted: bool
    spec: Expr | None


class Replaced(Expr):
    """What a `replace` with no `->` takes over: one value, or else a list. See `Replace`."""

    implied: tuple[Symbol, ...]


class Call(Expr):
    """For a method, the first two arguments are the subject and the method's name."""

    function: Ref
    arguments: tuple[Expr, ...]
    options: tuple[Attribute[Expr], ...]


# Patterns


class Wildcard(Pattern):
    """`_`: anything that is there."""


class Bind(Name, Pattern):
    pass


class Constant(Pattern):
    """What equals the expression's value. As an operand, a constant with those contents."""

    value: Expr


class Same(Constant):
    """A name that is bound already."""

    value: Ref


class Alternatives(Pattern):
    patterns: tuple[Pattern, ...]
    #: The names that only some options bind. In the others they are none.
    unset: tuple[Symbol, ...] = ()


class Optional(Pattern):
    pattern: Pattern
    unset: tuple[Symbol, ...]


class Argument(Pattern):
    """A named pattern's parameter, and the pattern that a call gives for it. Both must match."""

    parameter: Bind
    pattern: Pattern


class Recursion(Pattern):
    """A named pattern inside itself. Any other use of one is replaced by its body."""

    name: Ref
    binds: tuple[Bind, ...]
    #: Gives the body for this call, with its own recursions left as they are.
    expand: Callable[[], Pattern]


class Run(Pattern):
    """Any number of items, which the pattern takes as one list: `*xs`, or with None, `...`."""

    pattern: Pattern | None


class Each(Run):
    """`*f(x)`: any number of items, each of which the pattern matches."""

    pattern: Pattern
    #: The names inside, which become lists, and those of them that must come out as they were.
    collected: tuple[Symbol, ...]
    repeated: tuple[Symbol, ...]


class ListPattern(Pattern):
    """As an operand, it matches a constant's contents."""

    items: tuple[Pattern, ...]


# Ops, in patterns and in actions


class Head(Node):
    #: Empty for `_`, and for a type that is computed.
    types: tuple[str, ...]
    computed: Expr | None = None


class Side(Node, Generic[_Held]):
    """An op's operands, or its results."""

    positional: tuple[_Held, ...]
    ports: tuple[Port[_Held], ...]
    #: The pattern speaks only of the ports that it names.
    by_port: bool = False

    @property
    def items(self) -> list[Node]:
        """With the lists in ports taken apart."""
        held = [port.value for port in self.ports]
        lists = (p.items if isinstance(p, ListPattern | Several) else [p] for p in held)
        return [*self.positional, *(item for items in lists for item in items)]


class OpForm(Node, Generic[_Held]):
    """`op(a, Port: b, attr=v, **rest) -> (Port: c) as name`"""

    head: Head
    operands: Side[_Held]
    attrs: tuple[Attribute[_Held], ...]
    rest: tuple[_Held, ...]
    results: Side[Node] | None
    name: Pattern | None


class OpPattern(OpForm[Pattern], Pattern):
    results: Side[Pattern] | None
    #: The further clauses of the named pattern that begins with this op.
    guard: tuple[Clause, ...] = ()

    @property
    def permuted(self) -> int:
        """A commutative op with this many operands is tried in each order. 0 if order is moot."""
        items, count = (
            self.operands.positional,
            len(self.operands.positional) + len(self.operands.ports),
        )
        is_open = [isinstance(item, Run) and item.pattern is None for item in items]
        if (all(is_open) and not self.operands.ports) or (
            len(items) == 3 and is_open[0] and is_open[2]
        ):
            return 0
        is_fixed = not any(isinstance(item, Run) for item in items)
        return count if is_fixed and 2 < count <= MOST_PERMUTED else 2


class NewOp(OpForm[Expr], Expr):
    """Among its results, a `Bind` or a `Wildcard` asks for a new variable."""


# Clauses of rules and queries, and steps of pipelines


class Action(Clause):
    """Changes the graph."""


class Step(Clause):
    """Stands only in a pipeline."""


class PatternClause(Clause):
    pattern: Pattern
    condition: Expr | None = None
    #: Whether this `match` binds `HEAD`.
    is_first: bool = False


class Match(PatternClause):
    pass


class Keep(PatternClause):
    pass


class Unless(PatternClause):
    pass


class Where(Clause):
    condition: Expr


class Let(Clause):
    targets: tuple[Bind, ...]
    value: Expr


class Group(Clause):
    """Keys and sizes that are expressions have become `let` clauses above it."""

    keys: tuple[Ref, ...]
    #: The values of the one key, in order, whether or not a match has them.
    listed: Expr | None = None
    #: A member's size and its bucket's capacity; and whether a bucket ends with the member.
    size: Ref | None = None
    capacity: Ref | None = None
    ends: Ref | None = None
    #: `group`, if the rule reads it.
    record: Bind | None = None

    @property
    def is_ordered(self) -> bool:
        return any((self.listed, self.size, self.ends, self.record))


class Require(Clause):
    condition: Expr
    message: Expr


class Warn(Clause):
    message: Expr


class Example(Clause):
    written: str
    path: Path


class If(Clause):
    condition: Expr
    then: tuple[Clause, ...]
    otherwise: tuple[Clause, ...]
    #: The names that only one branch binds.
    unset: tuple[Symbol, ...]


class For(Clause):
    targets: tuple[Bind, ...]
    source: Expr
    body: tuple[Clause, ...]
    #: The names that are lists after the loop, with an item for each turn.
    collected: tuple[Symbol, ...]


class Placement(Node):
    side: str  # before, after, start or end
    anchor: Expr | None


class Placing(Action):
    subject: Expr
    places: tuple[Placement, ...]


class Insert(Placing):
    pass


class Move(Placing):
    pass


class Replace(Placing):
    #: What follows `->`, where the subject is no op.
    results: Side[Node] | None
    #: With no `->`, it replaces these results of the first `match`; with none named, all of them.
    implied: tuple[Symbol, ...]


class Erase(Action):
    subjects: tuple[Expr, ...]


class Set(Action):
    target: Field
    value: Expr


class Redirect(Action):
    old: Expr
    new: Expr
    readers: Expr | None


class Fresh(Action):
    target: Bind
    like: Expr
    name: Expr | None


class Inline(Action):
    block: Expr
    arguments: Expr | None


class Extract(Action):
    ops: Expr
    name: Expr


class Fire(Step):
    rules: tuple[Ref, ...]


class Once(Fire):
    pass


class Repeat(Fire):
    pass


class Solve(Step):
    flows: tuple[Ref, ...]


class RunPipeline(Step):
    pipeline: Ref


class On(Step):
    target: Expr | None  # None is the startup program, or the functions.
    body: tuple[Clause, ...]
    in_functions: bool = False


class Split(Step):
    op: Bind
    homes: Expr
    parts: Expr | None


class Report(Step):
    name: str
    value: Expr


class Save(Step):
    name: Expr


class Give(Clause):
    value: Expr
    #: A note. With none, it is the flow's, at the record which the flow has come to.
    target: Field | None


class Spread(Clause):
    direction: str  # forward, backward or both
    #: One record, or an edge: its earlier end, what lies between, and its later end.
    names: tuple[Bind, ...]
    kinds: tuple[str, ...]
    body: tuple[Clause, ...]


# Items of a file. They may refer to each other, so each is made first and filled in later.


class Item(Node):
    name: Bind
    #: The `##` lines just above.
    doc: str = ""
    #: The items that it refers to.
    needs: frozenset[Item] = frozenset()


@frozen
class ParamType:
    name: str
    arguments: tuple[ParamType, ...] = ()
    optional: bool = False

    def __str__(self) -> str:
        inner = f"[{', '.join(map(str, self.arguments))}]" if self.arguments else ""
        return self.name + inner + "?" * self.optional


ANY = ParamType("any")


class Param(Item):
    type: ParamType = ANY
    default: Expr | None = None


class Note(Item):
    default: Expr | None = None


class Flow(Note):
    subject: str = "ops"  # or values, or variables
    #: With `on ops.leg`, the note that it works on. It then has none of its own.
    note: Ref | None = None
    #: The name of a built-in join, or a def.
    join: str | Ref = "last"
    spreads: tuple[Spread, ...] = ()

    @property
    def label(self) -> str:
        return (self.note or self.name).text


class Def(Item):
    parameters: tuple[Bind, ...] = ()
    value: Expr = Factory(lambda self: Invalid(self.span), takes_self=True)


class FileLet(Def):
    pass


class NamedPattern(Item):
    """Its uses hold copies of its body. This one is for the checks."""

    parameters: tuple[Bind, ...] = ()
    pattern: Pattern | None = None


class NamedAction(Item):
    """Its uses hold copies of its clauses. These are for the checks."""

    parameters: tuple[Bind, ...] = ()
    clauses: tuple[Clause, ...] = ()


class GraphText(Node):
    """A program in a test: the text within the span's triple quotes, or else a file."""

    path: Path | None
    #: Which of the programs it is: "", "startup", a part's name, or "rank0/startup".
    program: str = ""


class Test(Item):
    entry: Ref | None = None
    #: If not, a rule is repeated.
    is_once: bool = False
    params: tuple[Attribute[Expr], ...] = ()
    given: tuple[GraphText, ...] = ()
    expected: tuple[GraphText, ...] = ()
    is_unchanged: bool = False
    #: Of an `expect` that is left for `--update` to fill in.
    blank: Span | None = None
    #: Words that a refusal must have, and words that warnings must.
    refusal: Literal | None = None
    warnings: tuple[Literal, ...] = ()


class Routine(Item):
    clauses: tuple[Clause, ...] = ()
    #: The clauses before this index are the search. The others run once for each match or group.
    body_start: int = 0
    #: The names that the search binds.
    found: tuple[Symbol, ...] = ()
    #: Those that can stand at several places in one op. Each place is a match of its own.
    floating: tuple[Symbol, ...] = ()

    @property
    def root(self) -> PatternClause | None:
        """The clause whose op the search can start from."""
        for clause in self.clauses[: self.body_start]:
            if isinstance(clause, Match | Keep):
                return clause
            if not isinstance(clause, Where | Let | Example | Require | Unless):
                break
        return None


class Query(Routine):
    pass


class Rule(Routine):
    pass


class Pipeline(Routine):
    pass


#: The kinds of edges that a flow can follow.
EDGE_KINDS = ("data", "anti", "output", "order", "effect", "block", "loop", "run")
JOINS = ("any", "all", "max", "min", "union", "first", "last")


def dims_in(expr: Node) -> list[str]:
    """The keys of the names that the type tests in an expression bind."""
    binds = (
        bind for test in expr.find(TypeTest) for each in test.options for bind in each.find(Bind)
    )
    return list(dict.fromkeys(bind.key for bind in binds))


def is_none(expr: Node) -> bool:
    return isinstance(expr, Literal) and expr.value is None


def name_at(span: Span, name: str, kind: Any) -> Bind:
    """The definition of a new symbol."""
    return Bind(span, Symbol(name, kind, definitions={span: None}))


def places_of(dims: Sequence[Pattern]) -> Iterator[tuple[int | slice, Pattern]]:
    """Which part of a shape each pattern tests. Those behind a run count from the end."""
    offset = 0
    for at, dim in enumerate(dims):
        if isinstance(dim, Run):
            offset = len(dims)
            if dim.pattern is not None:
                yield slice(at, at + 1 - offset or None), dim.pattern
        elif not isinstance(dim, Wildcard):
            yield at - offset, dim
