"""A rule's conditions, taken apart: into checks, and into constraints on what is drawn.

`where x is f32[m, 3] and axis == x.rank - 1` gives two checks, and constraints on the dtype of `x`,
its shape and `axis`. They only steer the search. Whether a rule matches is for the engine to say.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from attrs import frozen

from rewrite.errors import RewriteError
from rewrite.eval.budget import TooMuchWork
from rewrite.eval.context import Env
from rewrite.eval.data import NoValue
from rewrite.eval.expressions import compile_expr
from rewrite.sema import rule_ir as r
from rewrite.sema.module import with_defs
from rewrite.testing.choices import Dice
from rewrite.testing.expansion import Expansion
from rewrite.testing.substitution import called, names_in, remembered, substituted

_compiled, _dims_in = remembered(compile_expr), remembered(r.dims_in)
#: These depend on ops that are not there yet, so only the engine can judge them.
_SURROUNDINGS = frozenset(
    "readers uses producer is_output previous next block parent outer ops inputs outputs variables "
    "predecessors successors ancestors descendants value evaluate".split()
)
_CONTENTS = {"const", "is_const"}
_TRANSPARENT = ("flatten", "list", "tuple", "float", "int")


@frozen
class Constraint:
    """That `name.field[index]` be like the expression, or be one of its items."""

    name: str
    field: str  # Empty for the name itself.
    index: r.Expr | None
    #: `like` is a pattern, whose new names are bound. `each` holds for every element.
    relation: Literal["like", "==", "in", "each"]
    expr: r.Expr | r.Pattern


@frozen
class Check:
    expr: r.Expr
    needs: frozenset[str]
    #: Of a `let`.
    targets: tuple[str, ...] = ()


class Conditions:
    """Serves all the instances for one rule."""

    def __init__(self, rule: r.Rule) -> None:
        #: Every field that the rule reads.
        self.fields = _fields_in(rule)
        self._read_as_constants = {
            name for expr in rule.find(r.Expr) for name in _constants_in(expr)
        }

    def is_read_as_constant(self, name: str) -> bool:
        return name.partition("#")[0] in self._read_as_constants


def _fields_in(node: r.Node) -> set[str]:
    return {
        field.label for item in with_defs(node, r.Param, r.Query) for field in item.find(r.Field)
    }


def _constants_in(expr: r.Expr) -> frozenset[str]:
    match expr:
        case r.Field(label=label) if label in _CONTENTS:
            return names_in(expr)
        case r.Call(function=name) if name.symbol.item and _fields_in(name) & _CONTENTS:
            return names_in(expr)
        case r.Comprehension(loops=loops) if _fields_in(expr) & _CONTENTS:
            return frozenset[str]().union(*(names_in(loop.source) for loop in loops))
    return frozenset()


def evaluate(expr: r.Expr, env: Env) -> Any:
    """Raises `NoValue` where the rule would fail. An `is` binds its new names in `env`."""
    for key in _dims_in(expr):
        env.setdefault(key, None)
    try:
        return _compiled(expr)(env)
    except (RewriteError, TooMuchWork, KeyError) as error:
        raise Unjudged from error


@remembered
def checks_of(condition: r.Expr | r.Let) -> list[Check]:
    if isinstance(condition, r.Let):
        value, targets = condition.value, tuple(target.key for target in condition.targets)
        return [Check(value, names_in(value), targets)] if _is_local(value) else []
    if len(condition.conjuncts) > 1:
        return [check for part in condition.conjuncts for check in checks_of(part)]
    if isinstance(body := _inlined(condition), r.Logic):
        return checks_of(body)
    needs = names_in(condition).difference(_dims_in(condition))
    return [Check(condition, needs)] if _is_local(condition) else []


def _is_local(expr: r.Expr) -> bool:
    symbols = [ref.symbol for item in with_defs(expr, r.Param) for ref in item.find(r.Ref)]
    words = _fields_in(expr) | {symbol.name for symbol in symbols if not symbol.is_local}
    return words.isdisjoint(_SURROUNDINGS) and all(symbol.kind != "query" for symbol in symbols)


@remembered
def _inlined(expr: r.Expr) -> r.Expr | None:
    """The body of a def that does not call itself, for a call of it."""
    if not isinstance(expr, r.Call) or not (definition := expr.function.symbol.item):
        return None
    if len(definition.parameters) != len(expr.arguments) or definition in with_defs(
        definition.value
    ):
        return None
    keys = (parameter.key for parameter in definition.parameters)
    return substituted(definition.value, *zip(keys, expr.arguments, strict=True))  # type: ignore[no-any-return]


def constraints_of(plan: Expansion, dice: Dice) -> dict[tuple[str, str], list[Constraint]]:
    found: dict[tuple[str, str], list[Constraint]] = {}
    aliases: list[tuple[str, r.Expr]] = []
    for index, condition in enumerate(plan.conditions):
        if not isinstance(condition, r.Let):
            for constraint in _constraints(
                substituted(condition, *aliases), plan.lists, dice.about(index).pick
            ):
                found.setdefault((constraint.name, constraint.field), []).append(constraint)
        elif len(condition.targets) == 1:
            aliases.append((condition.targets[0].key, substituted(condition.value, *aliases)))
    return found


def _constraints(
    expr: r.Expr, lists: Mapping[str, list[str]], pick: Callable[[Any], r.Expr]
) -> Iterator[Constraint]:
    parts: list[r.Expr] = []
    match expr, called(expr, "all"):
        case r.Logic(operands=operands), _:
            parts = [pick(operands)] if isinstance(expr, r.Or) else list(operands)
        case r.Compare() | r.TypeTest(), _:
            yield from _compared(expr)
        case _, r.Comprehension(
            element=test, loops=[r.Loop(targets=[each], source=source, filters=())]
        ):
            if isinstance(source, r.Ref) and source.key in lists:
                parts = [substituted(test, (each.key, name)) for name in lists[source.key]]
            elif isinstance(source, r.ListOf):
                parts = [substituted(test, (each.key, item)) for item in source.items]
            elif path := _path(source):
                wanted = (w for w in _compared(test) if (w.name, w.field) == (each.key, ""))
                yield from (Constraint(*path, "each", w.expr) for w in wanted if w.relation == "==")
        case r.Call(), _:
            parts = list(filter(None, [_inlined(expr)]))
    for part in parts:
        yield from _constraints(part, lists, pick)


class Unjudged(NoValue):
    """The expression is at fault on this instance. The engine will say so, if it gets that far."""


@remembered
def _compared(expr: r.Expr) -> list[Constraint]:
    match expr:
        case r.TypeTest(subject=subject, options=options) if path := _path(subject):
            dtypes = [option.dtype for option in options]
            shapes = [r.ListPattern(x.span, x.dims) for x in options if x.dims is not None]
            return [
                Constraint(path[0], field, None, "like", r.Alternatives(expr.span, tuple(parts)))
                for field, parts in (("dtype", dtypes), ("shape", shapes))
                if parts
            ]
        case r.Compare(left=left, relation="in", right=right) if path := _path(left):
            return [Constraint(*path, "in", right)]
        case r.Compare(left=left, relation="==", right=right):
            ways = [(_path(one), other) for one, other in ((left, right), (right, left))]
            return [
                Constraint(*path, "==", other)
                for path, other in ways
                if path and not r.is_none(other)
            ]
    return []


def _path(expr: r.Expr) -> tuple[str, str, r.Expr | None] | None:
    """`x`, `x.shape` or `x.shape[0]`, as a name, a field and an index."""
    match expr:
        case r.Ref(key=name):
            return name, "", None
        case r.Field(value=r.Ref(key=name), label=label):
            return name, label, None
        case r.Field(value=r.Field(value=r.Ref(key=name), label="const"), label=label):
            return name, label, None
        case r.Subscript(base=base, index=index):
            path = _path(base)
            return (path[0], path[1], index) if path and path[2] is None else None
    inner = called(expr, *_TRANSPARENT)
    return _path(inner) if inner else None
