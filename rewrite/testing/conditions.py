"""A rule's conditions, taken apart: into checks, and into wishes that say what to draw.

`where x is f32[m, 3] and axis == x.rank - 1` gives two checks, and wishes for the dtype of `x`, its
shape and `axis`. They only steer the search. Whether a rule matches is for the engine to say.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from attrs import frozen

from rewrite.engine.program import Program
from rewrite.errors import RewriteError
from rewrite.eval.budget import TooMuchWork
from rewrite.eval.context import Env, Evaluate
from rewrite.eval.data import NoValue
from rewrite.eval.expressions import compile_value
from rewrite.ir.types import DTYPES
from rewrite.sema.scope import Needs, Scope
from rewrite.sema.terms import spelled_name
from rewrite.syntax import tree as s
from rewrite.testing.choices import Dice
from rewrite.testing.expansion import Plan
from rewrite.testing.trees import called, names_in, remembered, substituted, with_defs

#: These depend on ops that are not there yet, so only the engine can judge them.
_SURROUNDINGS = frozenset(
    "readers uses producer is_output previous next block parent outer ops inputs outputs variables "
    "ancestors descendants value evaluate".split()
)
_CONTENTS = ("const", "is_const")
_TRANSPARENT = ("flatten", "list", "tuple", "float", "int")


@frozen
class Wish:
    """That `name.field[index]` be like the expression, or be one of its items."""

    name: str
    field: str  # Empty for the name itself.
    index: s.Expr | None
    #: `like` is a pattern, whose new names are bound. `each` holds for every element.
    relation: Literal["like", "==", "in", "each"]
    expr: s.Expr


@frozen
class Check:
    expr: s.Expr
    needs: frozenset[str]
    #: Of a `let`.
    targets: tuple[str, ...] = ()


class Conditions:
    """Serves all the drafts for one rule."""

    def __init__(self, program: Program, rule: s.Rule) -> None:
        self._shared, self._module = program._shared, program.module
        self._globals = {*self._module.params, *DTYPES, *self._shared.dialect.settings()}
        self._compiled: dict[tuple[s.Expr, frozenset[str]], Evaluate] = {}
        self._checks: dict[s.Node, list[Check]] = {}
        fields = (f for item in with_defs(rule, self._module) for f in item.find(s.Field))
        #: Every field that the rule reads.
        self.fields = {field.label for field in fields}
        self._read_as_constants = {
            name
            for clause in rule.clauses
            for expr in clause.find(s.Expr)
            for name in self._constants_in(expr)
        }

    def is_read_as_constant(self, name: str) -> bool:
        return name.partition("#")[0] in self._read_as_constants

    def _constants_in(self, expr: s.Expr) -> frozenset[str]:
        def reads_contents(node: s.Node) -> bool:
            items = with_defs(node, self._module)
            return any(field.label in _CONTENTS for item in items for field in item.find(s.Field))

        match expr:
            case s.Field(label=label) if label in _CONTENTS:
                return names_in(expr)
            case s.Call(base=s.Name(text=name)) if name in self._module.defs:
                return names_in(expr) if reads_contents(self._module.defs[name]) else frozenset()
            case s.Comprehension() if reads_contents(expr):
                loops = (step for step in expr.steps if isinstance(step, s.Loop))
                return frozenset[str]().union(*(names_in(loop.source) for loop in loops))
        return frozenset()

    # Evaluating

    def needs(self, expr: s.Expr) -> frozenset[str]:
        return names_in(expr) - self._globals

    def evaluate(self, expr: s.Expr, env: Env) -> Any:
        """Raises `NoValue` where the rule would fail. An `is` binds its new names in `env`."""
        bound = frozenset(name for name in names_in(expr) if name in env)
        compiled = self._compiled.get((expr, bound))
        if compiled is None:
            scope = Scope(self._shared, Needs(), {name: name for name in bound})
            compiled = self._compiled[expr, bound] = compile_value(expr, scope)
        try:
            return compiled(env)
        except (RewriteError, TooMuchWork, KeyError) as error:
            raise Unjudged from error

    # Checks

    def checks(self, plan: Plan) -> list[Check]:
        for condition in plan.conditions:
            if condition not in self._checks:
                self._checks[condition] = list(self._checks_of(condition))
        return [check for condition in plan.conditions for check in self._checks[condition]]

    def _checks_of(self, condition: s.Expr | s.Let) -> Iterator[Check]:
        if isinstance(condition, s.Let):
            if self._is_local(condition.value):
                targets = tuple(target.text for target in condition.targets)
                yield Check(condition.value, self.needs(condition.value), targets)
        elif isinstance(condition, s.Logic) and condition.operators[0] == "and":
            for operand in condition.operands:
                yield from self._checks_of(operand)
        elif (body := self._inlined(condition)) is not None and isinstance(body, s.Logic):
            yield from self._checks_of(body)
        elif self._is_local(condition):
            yield Check(condition, self.needs(condition) - _dims_in(condition))

    def _is_local(self, expr: s.Expr) -> bool:
        items = list(with_defs(expr, self._module))
        words = {field.label for item in items for field in item.find(s.Field)}
        words |= {name.text for item in items for name in item.find(s.Name)} - names_in(expr)
        has_query = any(isinstance(item, s.Query) for item in items)
        return not has_query and words.isdisjoint(_SURROUNDINGS)

    def _inlined(self, expr: s.Expr) -> s.Expr | None:
        """The body of a def that does not call itself, for a call of it."""
        if not isinstance(expr, s.Call):
            return None
        definition = self._module.defs.get(spelled_name(expr.base) or "")
        if definition is None or len(definition.parameters) != len(expr.arguments):
            return None
        if definition in with_defs(definition.value, self._module):
            return None
        names = (parameter.text for parameter in definition.parameters)
        return substituted(definition.value, *zip(names, expr.arguments, strict=True))  # type: ignore[no-any-return]

    # Wishes

    def wishes(self, plan: Plan, dice: Dice) -> dict[tuple[str, str], list[Wish]]:
        found: dict[tuple[str, str], list[Wish]] = {}
        aliases: list[tuple[str, s.Expr]] = []
        for index, condition in enumerate(plan.conditions):
            if not isinstance(condition, s.Let):
                expr = substituted(condition, *aliases)
                for wish in self._wishes(expr, plan.lists, dice.about(index).pick):
                    found.setdefault((wish.name, wish.field), []).append(wish)
            elif len(condition.targets) == 1:
                aliases.append((condition.targets[0].text, substituted(condition.value, *aliases)))
        return found

    def _wishes(
        self, expr: s.Expr, lists: Mapping[str, list[str]], pick: Callable[[Any], s.Expr]
    ) -> Iterator[Wish]:
        parts: list[s.Expr] = []
        match expr, called(expr, "all"):
            case s.Logic(operands=operands, operators=operators), _:
                parts = list(operands) if operators[0] == "and" else [pick(operands)]
            case s.Compare(), _:
                yield from _compared(expr)
            case _, s.Comprehension(element=test, steps=[s.Loop(targets=[each], source=source)]):
                if isinstance(source, s.Name) and source.text in lists:
                    parts = [substituted(test, (each.text, name)) for name in lists[source.text]]
                elif isinstance(source, s.ListOf):
                    parts = [substituted(test, (each.text, item)) for item in source.items]
                elif isinstance(test, s.Compare) and (path := _path(source)):
                    wanted = (w for w in _compared(test) if (w.name, w.field) == (each.text, ""))
                    yield from (Wish(*path, "each", w.expr) for w in wanted if w.relation == "==")
            case s.Call(), _:
                parts = list(filter(None, [self._inlined(expr)]))
        for part in parts:
            yield from self._wishes(part, lists, pick)


class Unjudged(NoValue):
    """The expression is at fault on this draft. The engine will say so, if it gets that far."""


@remembered
def _compared(expr: s.Compare) -> tuple[Wish, ...]:
    found: list[Wish] = []
    for left, symbol, right in zip(expr.operands, expr.operators, expr.operands[1:], strict=False):
        path = _path(left)
        if any(isinstance(side, s.Literal) and side.value is None for side in (left, right)):
            continue
        if symbol == "is" and path:
            found += _type_wishes(path[0], right)
        elif symbol == "in" and path:
            found.append(Wish(*path, "in", right))
        elif symbol == "==":
            ways = (path, right), (_path(right), left)
            found += [Wish(*subject, "==", other) for subject, other in ways if subject]
    return tuple(found)


def _type_wishes(name: str, pattern: s.Expr) -> list[Wish]:
    options = pattern.operands if isinstance(pattern, s.Choice) else (pattern,)
    typed = [option for option in options if isinstance(option, s.Subscript)]
    dtypes = [option.base if isinstance(option, s.Subscript) else option for option in options]
    shapes = [s.ListOf(option.span, option.arguments) for option in typed]
    return [
        Wish(name, field, None, "like", s.Choice(pattern.span, tuple(parts), ()))
        for field, parts in (("dtype", dtypes), ("shape", shapes))
        if parts
    ]


def _path(expr: s.Expr) -> tuple[str, str, s.Expr | None] | None:
    """`x`, `x.shape` or `x.shape[0]`, as a name, a field and an index."""
    match expr:
        case s.Name(text=name):
            return name, "", None
        case s.Field(value=s.Name(text=name), label=label):
            return name, label, None
        case s.Field(value=s.Field(value=s.Name(text=name), label="const"), label=label):
            return name, label, None
        case s.Subscript(base=base, arguments=[index]):
            path = _path(base)
            return (path[0], path[1], index) if path and path[2] is None else None
    inner = called(expr, *_TRANSPARENT)
    return _path(inner) if inner else None


def _dims_in(expr: s.Expr) -> set[str]:
    """The names that an `is` can bind."""
    tests = (each for each in expr.find(s.Compare) if each.operators == ("is",))
    parts = (p for test in tests for t in test.operands[1].find(s.Subscript) for p in t.children())
    bare = (part.operand if isinstance(part, s.Star) else part for part in parts)
    return {part.text for part in bare if isinstance(part, s.Name)}
