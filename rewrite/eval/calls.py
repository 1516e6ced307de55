"""What a call does: of a `def`, a built-in, a plug-in or a method."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from rewrite.errors import RewriteError
from rewrite.eval.builtins import ACCEPT_NONE, CONTEXTUAL, call_method
from rewrite.eval.context import Context
from rewrite.eval.data import UNKNOWN, NoValue, holds_unknown, imported
from rewrite.eval.defs import CompiledDef
from rewrite.eval.faults import FAULTS, fault
from rewrite.ir.types import Symbol
from rewrite.sema import rule_ir as r

#: Takes the context, then the arguments.
Callee = Callable[..., Any]
#: These do not go through their arguments.
_AT_A_GLANCE = frozenset({"bool", "len", "range", "value"})
#: Python's complaint about a call, which names the private function behind a built-in.
_MISFIT = re.compile(r"(<lambda>|_\w+|call_method)\(\) (got|takes|missing) ")
#: These take as long over each item as a loop in a rule would.
_ITEM_BY_ITEM = frozenset("all any grouped max min prod sorted sum unique".split())
_CAUGHT = (*FAULTS, RecursionError)
_ABSENT = object()
#: Recursive patterns raise Python's own limit so far that a runaway def would overflow the C stack.
_DEEPEST_CALL = 1000


def _blamed(error: Exception, call: r.Call | None, given: tuple[Any, ...]) -> Exception:
    """With no call, the function was handed to another, which takes the blame."""
    if call is None:
        return error
    if isinstance(error, RecursionError):
        hint = "a `def` that calls itself must end soon; `ancestors` and notes go any depth"
        return RewriteError("calls nest too deeply", call.span, hint)
    if isinstance(error, TypeError) and holds_unknown(given):
        return NoValue()
    if isinstance(error, TypeError) and _MISFIT.match(str(error)):
        return RewriteError(f"these arguments do not fit `{call.function.span.text}`", call.span)
    return fault(error, call)


def outside_callee(symbol: r.Symbol, call: r.Call | None) -> Callee:
    """For any function but a def."""
    text, function = symbol.name, symbol.function
    if symbol.kind not in ("plug-in", "dialect function") and function is not None:
        return _built_in(text, function, call)

    def callee(context: Context, /, *given: Any, **options: Any) -> Any:
        try:
            if symbol.kind == "plug-in":
                return imported(function(*given, **options))
            if symbol.kind == "dialect function":
                return imported(context.graph.dialect.functions()[text](*given, **options))
            return call_method(context, *given, **options)
        except _CAUGHT as error:
            raise _blamed(error, call, given) from None

    return callee


def _built_in(name: str, function: Callee, call: r.Call | None) -> Callee:
    is_bulk, is_slow = name not in _AT_A_GLANCE, name in _ITEM_BY_ITEM
    strict, contextual = name not in ACCEPT_NONE, name in CONTEXTUAL

    def callee(context: Context, /, *given: Any, **options: Any) -> Any:
        try:
            for each in given:
                if strict and (each is None or each is UNKNOWN or type(each) is Symbol):
                    raise NoValue
                if is_bulk:
                    work = context.scales.size_of(each) >> 3
                    context.spend(work + 2 * len(each) if is_slow and type(each) is tuple else work)
            if contextual:
                return function(context, *given, **options)
            found = function(*given, **options)
            return context.made(found) if is_bulk and type(found) is not tuple else found
        except _CAUGHT as error:
            raise _blamed(error, call, given) from None

    return callee


def memoised(definition: CompiledDef, call: r.Call | None) -> Callee:
    name, count, body = definition.name, definition.parameters, definition.body
    topics, is_local = definition.topics, definition.looks_in_block

    def callee(context: Context, *given: Any) -> Any:
        memo = context.memos.get(name)
        if memo is None:
            memo = context.memo(name, topics)
        key: Any = given
        if given:  # 1 is not 1.0.
            key = (given, type(given[0])) if len(given) == 1 else (given, *map(type, given))
        if is_local:
            key = key, context.block
        try:
            found = memo.get(key, _ABSENT)
        except TypeError:
            found, memo = _ABSENT, None
        if found is not _ABSENT:
            return found
        context.call_depth += 1
        try:
            if context.call_depth > _DEEPEST_CALL:
                raise RecursionError
            if len(given) != count:
                raise TypeError(f"`{name}` takes {count} arguments, not {len(given)}")
            context.spend(8)  # A call takes as long as that many steps of a loop.
            arrays = context.arrays_made
            found = body(context, *given)
            if memo is not None:
                if context.arrays_made != arrays:
                    context.retain_arrays(found)
                memo[key] = found
            return found
        except _CAUGHT as error:
            raise _blamed(error, call, given) from None
        finally:
            context.call_depth -= 1

    return callee
