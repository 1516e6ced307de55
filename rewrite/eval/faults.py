"""Turns a Python error in an expression into one that points at the rule's text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rewrite.errors import RewriteError
from rewrite.eval.budget import TooMuchWork
from rewrite.eval.context import Env, Evaluate
from rewrite.eval.data import items_of
from rewrite.sema import rule_ir as r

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


def applied(function: Callable[..., Any], node: r.Node, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except FAULTS as error:
        raise fault(error, node) from None


def listed(data: Any, node: r.Node) -> tuple[Any, ...]:
    return data if type(data) is tuple else applied(items_of, node, data)


def unpacked(data: Any, targets: Sequence[r.Bind]) -> tuple[Any, ...]:
    items = data if type(data) is tuple else listed(data, targets[0])
    if len(items) != len(targets):
        message = f"{len(targets)} names cannot take a list of {len(items)}"
        raise RewriteError(message, targets[0].span)
    return items


def compile_binding(targets: Sequence[r.Bind]) -> Callable[[Env, Any], None]:
    """Binds one name to the data, or several to its items."""
    keys = [target.key for target in targets]
    if len(keys) == 1:
        key = keys[0]
        return lambda env, data: env.__setitem__(key, data)
    return lambda env, data: env.update(zip(keys, unpacked(data, targets), strict=True))
