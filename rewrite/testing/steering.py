"""Bends what a recipe suggests towards what the rule asks for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from attrs import define

from rewrite.eval.context import Env
from rewrite.eval.data import NoValue, holds_unknown, imported, items_of
from rewrite.ir.equality import is_array
from rewrite.syntax import tree as s
from rewrite.testing.choices import Dice
from rewrite.testing.conditions import Conditions, Wish


def plain(data: Any) -> Any:
    """An array as nested tuples."""
    return imported(data.tolist()) if is_array(data) else data


@define
class Steering:
    conditions: Conditions
    wishes: Mapping[tuple[str, str], Sequence[Wish]]
    #: What the rule's names stand for so far.
    env: Env
    #: The share of wishes that is ignored, to make graphs that only nearly match.
    slack: float = 0

    def wanted(self, name: str, field: str) -> Sequence[Wish]:
        return self.wishes.get((name, field), ())

    def known(self, expr: s.Expr) -> Any:
        """The expression's value, or None if that cannot be told yet."""
        if isinstance(expr, s.Literal):
            return expr.value
        with suppress(NoValue):
            if self.conditions.needs(expr) <= self.env.keys():
                found = self.conditions.evaluate(expr, self.env)
                return None if holds_unknown(found) else found
        return None

    def steer(self, name: str, field: str, data: Any, dice: Dice) -> Any:
        for wish in self.wanted(name, field):
            if self.slack and dice.chance(self.slack):
                continue
            if wish.index is None:
                data = self._granted(wish, data, dice)
            elif type(data) is tuple and (index := self.known(wish.index)) is not None:
                items = list(data)
                with suppress(IndexError, TypeError, ValueError):
                    items[index] = self._granted(wish, data[index], dice)
                data = tuple(items)
        return data

    def _granted(self, wish: Wish, data: Any, dice: Dice) -> Any:
        if wish.relation in ("like", "=="):
            return self.fit(wish.expr, data, dice, binds=wish.relation == "like")
        found = self.known(wish.expr)
        if found is not None and wish.relation == "each":
            return _filled(data, plain(found))
        options = items_of(found) if isinstance(found, tuple | dict) else ()
        return data if not options else dice.pick(options)

    def fit(self, pattern: s.Expr, data: Any, dice: Dice, binds: bool = True) -> Any:
        """Data that the pattern matches, as close to the suggested data as it allows."""
        match pattern:
            case s.Choice(operands=options):
                return self.fit(dice.pick(options), data, dice, binds)
            case s.Maybe(operand=inner):
                return self.fit(inner, data, dice, binds)
            case s.ListOf(items=items):
                return self._fit_items(items, data if type(data) is tuple else (), dice, binds)
            case s.Name(text=name) if binds and self.is_new(pattern):
                self.env[name] = self.steer(name, "", data, dice)
                return self.env[name]
        found = None if isinstance(pattern, s.Name) and pattern.text == "_" else self.known(pattern)
        return data if found is None else plain(found)

    def is_new(self, pattern: s.Expr) -> bool:
        if not isinstance(pattern, s.Name) or pattern.text in self.env:
            return False
        return bool(self.conditions.needs(pattern))

    def _fit_items(
        self, items: Sequence[s.Expr], data: tuple[Any, ...], dice: Dice, binds: bool
    ) -> tuple[Any, ...]:
        runs = [index for index, item in enumerate(items) if isinstance(item, s.Dots | s.Star)]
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
            run = self.fit(item.operand, run, dice, binds) if isinstance(item, s.Star) else run
            found += run if type(run) is tuple else [run]
            spare = 0
        return tuple(found)


def _filled(data: Any, item: Any) -> Any:
    return tuple(_filled(each, item) for each in data) if type(data) is tuple else item
