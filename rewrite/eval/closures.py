"""Small pieces that the closures of all expressions are made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from rewrite.errors import RewriteError
from rewrite.eval.budget import TooMuchWork
from rewrite.eval.context import CONTEXT, Env, Evaluate
from rewrite.eval.data import items_of
from rewrite.sema import rule_ir as r

Compile: TypeAlias = Callable[[r.Expr], Evaluate]
#: What a fault in the user's expression can raise.
FAULTS = (TypeError, ValueError, LookupError, ArithmeticError, MemoryError, TooMuchWork)


def fault(error: Exception, node: r.Node) -> RewriteError:
    return RewriteError(str(error) or type(error).__name__, node.span)


def guarded(function: Callable[[Any], Any], node: r.Node, argument: Evaluate) -> Evaluate:
    def evaluate(env: Env) -> Any:
        try:
            return function(argument(env))
        except FAULTS as error:
            raise fault(error, node) from None

    return evaluate


def compile_items(items: Sequence[r.Expr], compile: Compile) -> Evaluate:
    """A list, with `*xs` spliced in."""
    if all(isinstance(item, r.Literal) for item in items):
        constant = tuple(item.value for item in items if isinstance(item, r.Literal))
        return lambda env: constant
    parts = [
        (guarded(items_of, item, compile(item.operand)), True)
        if isinstance(item, r.Star)
        else (compile(item), False)
        for item in items
    ]
    if not any(spliced for _, spliced in parts):
        singles = [part for part, _ in parts]
        if len(singles) == 1:
            (only,) = singles
            return lambda env: (only(env),)
        return lambda env: tuple([part(env) for part in singles])

    def evaluate(env: Env) -> tuple[Any, ...]:
        found = [x for part, spliced in parts for x in (part(env) if spliced else (part(env),))]
        env[CONTEXT].spend(len(found) >> 4)
        return tuple(found)

    return evaluate


def compile_binding(targets: Sequence[r.Bind]) -> Callable[[Env, Any], None]:
    """Binds one name to the data, or several to its items."""
    keys = [target.key for target in targets]
    if len(keys) == 1:
        key = keys[0]
        return lambda env, data: env.__setitem__(key, data)

    def unpack(env: Env, data: Any) -> None:
        try:
            items = items_of(data)
            if len(items) != len(keys):
                raise ValueError(f"{len(keys)} names cannot take a list of {len(items)}")
        except FAULTS as error:
            raise fault(error, targets[0]) from None
        env.update(zip(keys, items, strict=True))

    return unpack
