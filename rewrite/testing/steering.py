"""Bends what a recipe suggests towards what the rule asks for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from attrs import define

from rewrite.eval.context import Env
from rewrite.eval.data import NoValue, holds_unknown, imported, items_of
from rewrite.ir.equality import is_array
from rewrite.sema import rule_ir as r
from rewrite.testing.choices import Dice
from rewrite.testing.conditions import Constraint, evaluate
from rewrite.testing.substitution import names_in


def plain(data: Any) -> Any:
    """An array as nested tuples."""
    return imported(data.tolist()) if is_array(data) else data


@define
class Steering:
    constraints: Mapping[tuple[str, str], Sequence[Constraint]]
    #: What the rule's names stand for so far.
    env: Env
    #: The share of constraints that is ignored, to make graphs that only nearly match.
    slack: float = 0

    def wanted(self, name: str, field: str) -> Sequence[Constraint]:
        return self.constraints.get((name, field), ())

    def known(self, expr: r.Node) -> Any:
        """The value of an expression or a pattern, or None if that cannot be told yet."""
        expr = expr.value if isinstance(expr, r.Constant) else expr
        if not isinstance(expr, r.Expr):
            return self.env.get(expr.key) if isinstance(expr, r.Bind) else None
        if isinstance(expr, r.Literal):
            return expr.value
        with suppress(NoValue):
            if names_in(expr) <= self.env.keys():
                found = evaluate(expr, self.env)
                return None if holds_unknown(found) else found
        return None

    def steer(self, name: str, field: str, data: Any, dice: Dice) -> Any:
        for constraint in self.wanted(name, field):
            if self.slack and dice.chance(self.slack):
                continue
            if constraint.index is None:
                data = self._granted(constraint, data, dice)
            elif type(data) is tuple and (index := self.known(constraint.index)) is not None:
                items = list(data)
                with suppress(IndexError, TypeError, ValueError):
                    items[index] = self._granted(constraint, data[index], dice)
                data = tuple(items)
        return data

    def _granted(self, constraint: Constraint, data: Any, dice: Dice) -> Any:
        if constraint.relation in ("like", "=="):
            return self.fit(constraint.expr, data, dice, binds=constraint.relation == "like")
        found = self.known(constraint.expr)
        if found is not None and constraint.relation == "each":
            return _filled(data, plain(found))
        options = items_of(found) if isinstance(found, tuple | dict) else ()
        return data if not options else dice.pick(options)

    def fit(self, pattern: r.Node, data: Any, dice: Dice, binds: bool = True) -> Any:
        """Data that the pattern matches, as close to the suggested data as it allows."""
        match pattern:
            case r.Alternatives(patterns=options):
                return self.fit(dice.pick(options), data, dice, binds)
            case r.Optional(pattern=inner) | r.Constant(value=inner):
                return self.fit(inner, data, dice, binds)
            case r.ListPattern(items=items) | r.ListOf(items=items) if (
                type(pattern) is not r.DictOf
            ):
                return self._fit_items(items, data if type(data) is tuple else (), dice, binds)
            case r.Name(key=name) if binds and pattern.symbol.is_local and name not in self.env:
                self.env[name] = self.steer(name, "", data, dice)
                return self.env[name]
        found = self.known(pattern)
        return data if found is None else plain(found)

    def _fit_items(
        self, items: Sequence[r.Node], data: tuple[Any, ...], dice: Dice, binds: bool
    ) -> tuple[Any, ...]:
        runs = [index for index, item in enumerate(items) if isinstance(item, r.Run | r.Star)]
        single = len(items) - len(runs)
        # Shapes broadcast from the right, so that is the end of the suggestion to keep.
        left = [*(dice.pick((1, 2, 3, 2)) for _ in range(single - len(data))), *data]
        left = left if runs else left[len(left) - single :]
        spare, found = len(left) - single, list[Any]()
        for index, item in enumerate(items):
            if index not in runs:
                found.append(self.fit(item, left.pop(0), dice, binds))
                continue
            run: Any = tuple(left.pop(0) for _ in range(spare))
            for inner in item.children():
                run = self.fit(inner, run, dice, binds)
            found += run if type(run) is tuple else [run]
            spare = 0
        return tuple(found)


def _filled(data: Any, item: Any) -> Any:
    return tuple(_filled(each, item) for each in data) if type(data) is tuple else item
