"""Compiles calls: of a `def`, a built-in, a plug-in or a method."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from rewrite.errors import RewriteError
from rewrite.eval.builtins import ACCEPT_NONE, CONTEXTUAL, call_method
from rewrite.eval.closures import FAULTS, Compile, compile_items, fault
from rewrite.eval.context import ANYTHING, CONTEXT, STRUCTURE, Context, Env, Evaluate
from rewrite.eval.data import NoValue, holds_unknown, imported, is_unknown
from rewrite.eval.fields import topic_of
from rewrite.sema import rule_ir as r
from rewrite.sema.module import with_defs

#: Takes the context, then the arguments.
_Callee = Callable[..., Any]
#: These do not go through their arguments.
_AT_A_GLANCE = frozenset({"bool", "len", "range", "value"})
#: Python's complaint about a call, which names the private function behind a built-in.
_MISFIT = re.compile(r"(<lambda>|_\w+|call_method)\(\) (got|takes|missing) ")
#: These take as long over each item as a loop in a rule would.
_ITEM_BY_ITEM = frozenset("all any grouped max min prod sorted sum unique".split())


def compile_call(call: r.Call, compile: Compile, compile_body: Compile) -> Evaluate:
    callee = callee_of(call.function.symbol, compile_body)
    arguments = compile_items(call.arguments, compile)
    options = [(option.label, compile(option.value)) for option in call.options]

    def evaluate(env: Env) -> Any:
        given = arguments(env)
        try:
            if options:
                return callee(env[CONTEXT], *given, **{name: get(env) for name, get in options})
            return callee(env[CONTEXT], *given)
        except FAULTS as error:
            if isinstance(error, TypeError) and holds_unknown(given):
                raise NoValue from None
            if isinstance(error, TypeError) and _MISFIT.match(str(error)):
                message = f"these arguments do not fit `{call.function.span.text}`"
                raise RewriteError(message, call.span) from None
            raise fault(error, call) from None
        except RecursionError:
            hint = "a `def` that calls itself must end soon; `ancestors` and notes go any depth"
            raise RewriteError("calls nest too deeply", call.span, hint) from None

    return evaluate


def callee_of(symbol: r.Symbol, compile_body: Compile) -> _Callee:
    text, function = symbol.name, symbol.function
    if symbol.kind == "def":
        symbol.function = function or _memoised(symbol.item, compile_body)
        return symbol.function  # type: ignore[no-any-return]
    if symbol.kind == "plug-in":
        return lambda context, *given, **options: imported(function(*given, **options))
    if symbol.kind == "dialect function":
        return lambda context, *given, **options: imported(
            context.graph.dialect.functions()[text](*given, **options)
        )
    if function is None:
        return call_method
    is_bulk, is_slow = text not in _AT_A_GLANCE, text in _ITEM_BY_ITEM
    strict, contextual = text not in ACCEPT_NONE, text in CONTEXTUAL

    def built_in(context: Context, *given: Any, **options: Any) -> Any:
        if strict and any(map(is_unknown, given)):
            raise NoValue
        for each in given if is_bulk else ():
            context.go_through(each)
            if is_slow and type(each) is tuple:
                context.spend(2 * len(each))
        if contextual:
            return function(context, *given, **options)
        return context.made(function(*given, **options)) if is_bulk else function(*given, **options)

    return built_in


def _topics(definition: r.Def) -> set[str]:
    """What can change its result. Queries and parameters cannot: they are worked out once."""
    found = set()
    for node in (node for each in with_defs(definition) for node in each.find(r.Expr)):
        if isinstance(node, r.Field):
            found |= {topic_of(node.label), node.note.name} if node.note else {topic_of(node.label)}
        elif isinstance(node, r.Ref) and hasattr(node.symbol.function, "reads_graph"):
            found.add(STRUCTURE if node.symbol.kind == "built-in" else ANYTHING)
        elif isinstance(node, r.Ref) and node.symbol.kind == "program":
            found.add(STRUCTURE)
    return found


def _memoised(definition: r.Def, compile_body: Compile) -> _Callee:
    name, parameters = definition.name.text, [each.key for each in definition.parameters]
    body: Any = None  # Compiled at the first call, as it may call itself.
    topics: set[str] = set()

    def call(context: Context, *given: Any) -> Any:
        nonlocal body, topics
        if body is None:
            topics, body = _topics(definition), compile_body(definition.value)
        memo = context.memos.get(name)
        if memo is None:
            memo = context.memo(name, topics)
        key: Any = given
        if given:  # 1 is not 1.0.
            key = (given, type(given[0])) if len(given) == 1 else (given, *map(type, given))
        if STRUCTURE in topics:  # `value(name)` looks in the present block.
            key = key, context.block
        try:
            return memo[key]
        except KeyError:
            hashable = True
        except TypeError:
            hashable = False
        if len(given) != len(parameters):
            raise TypeError(f"`{name}` takes {len(parameters)} arguments, not {len(given)}")
        context.spend(8)  # A call takes as long as that many steps of a loop.
        env: Env = dict(zip(parameters, given, strict=True))
        env[CONTEXT] = context
        arrays = context.arrays_made
        found = body(env)
        if hashable:
            if context.arrays_made != arrays:
                context.retain_arrays(found)
            memo[key] = found
        return found

    return call
