"""Compiles calls: of a `def`, a built-in, a plug-in or a method."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from rewrite.errors import RewriteError, did_you_mean
from rewrite.eval.builtins import ACCEPT_NONE, CONTEXTUAL, METHODS, PURE, call_method
from rewrite.eval.context import ANYTHING, CONTEXT, STRUCTURE, Context, Env, Evaluate
from rewrite.eval.data import NoValue, every, holds_unknown, imported, is_unknown, some
from rewrite.eval.expressions import (
    FAULTS,
    compile_expr,
    compile_generator,
    compile_items,
    compile_reader_count,
    fault,
    guarded,
)
from rewrite.sema.scope import Scope
from rewrite.syntax import tree as s

#: Takes the context, then the arguments.
_Callee = Callable[..., Any]
#: These do not go through their arguments.
_AT_A_GLANCE = frozenset({"bool", "len", "range", "value"})
#: Python's complaint about a call, which names the private function behind a built-in.
_MISFIT = re.compile(r"(<lambda>|_\w+|call_method)\(\) (got|takes|missing) ")
#: These take as long over each item as a loop in a rule would.
_ITEM_BY_ITEM = frozenset("all any grouped max min prod sorted sum unique".split())


def is_function(name: str, scope: Scope) -> bool:
    tables = scope.globals.module.defs, scope.globals.plug_ins, PURE, CONTEXTUAL
    return any(name in table for table in tables)


def compile_call(call: s.Call, scope: Scope) -> Evaluate:
    positional = [a for a in call.arguments if not isinstance(a, s.Attribute)]
    named = [a for a in call.arguments if isinstance(a, s.Attribute)]
    match call.base, positional:
        case s.Name(text="all" | "any" as name), [s.Comprehension() as loop] if not named:
            # Stops at the first item that decides, as Python does.
            return guarded(every if name == "all" else some, call, compile_generator(loop, scope))
        case s.Name(text="len"), [s.Field(label="readers") as field] if not named:
            return compile_reader_count(field, scope)
        case s.Field(value=subject, label=label), _:
            if not any(label in names for names in METHODS.values()):
                known = [name for names in METHODS.values() for name in names]
                scope.error(f"unknown method `{label}`", call.base.span, did_you_mean(label, known))
            callee, positional = call_method, [subject, s.Literal(call.span, label), *positional]
        case s.Name() as function, _:
            _check_arity(function, positional, named, scope)
            callee = _callee(function, scope)
        case _:
            scope.error("this is not the name of a function", call.base.span)
            return lambda env: None
    arguments = compile_items(positional, scope)
    options = [(option.label, _option(option, scope)) for option in named]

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
                message = f"these arguments do not fit `{call.base.span.text}`"
                raise RewriteError(message, call.span) from None
            raise fault(error, call) from None
        except RecursionError:
            hint = "a `def` that calls itself must end soon; `ancestors` and notes go any depth"
            raise RewriteError("calls nest too deeply", call.span, hint) from None

    return evaluate


def _option(option: s.Attribute, scope: Scope) -> Evaluate:
    name = option.value
    if option.label == "key" and isinstance(name, s.Name) and name.text not in scope.keys:
        callee = _callee(name, scope)
        return lambda env: partial(callee, env[CONTEXT])
    return compile_expr(option.value, scope)


def _check_arity(
    name: s.Name, positional: list[s.Expr], named: list[s.Attribute], scope: Scope
) -> None:
    definition = scope.globals.module.defs.get(name.text)
    if definition is None or any(isinstance(argument, s.Star) for argument in positional):
        return
    if named or len(positional) != len(definition.parameters):
        wanted = ", ".join(parameter.text for parameter in definition.parameters)
        scope.error("these arguments do not fit", name.span, f"it is `{name.text}({wanted})`")


def _callee(name: s.Name, scope: Scope) -> _Callee:
    text, shared = name.text, scope.globals
    if text in shared.module.defs:
        scope.needs.items.add(shared.module.defs[text])
        return _memoised(shared.module.defs[text], scope)
    function = shared.plug_ins.get(text) or PURE.get(text) or CONTEXTUAL.get(text)
    if function is None:
        hint = did_you_mean(text, [*shared.module.defs, *shared.plug_ins, *PURE, *CONTEXTUAL])
        if text in (shared.dialect.op_types() or ()):
            hint = "an op stands only in a pattern or a replacement"
        scope.error(f"unknown function `{text}`", name.span, hint)
        return lambda *_: None
    if hasattr(function, "reads_graph"):
        scope.needs.topics.add(ANYTHING if text in shared.plug_ins else STRUCTURE)
    if text in shared.plug_ins:
        if text not in shared.dialect.functions():
            return lambda context, *given, **options: imported(function(*given, **options))
        return lambda context, *given, **options: imported(
            context.graph.dialect.functions()[text](*given, **options)
        )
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


def _memoised(definition: s.Def, scope: Scope) -> _Callee:
    shared, name = scope.globals, definition.name.text
    parameters = [parameter.text for parameter in definition.parameters]
    topics: set[str] | None = None  # Known only once every def is compiled.

    def call(context: Context, *given: Any) -> Any:
        nonlocal topics
        if topics is None:
            topics = shared.topics(definition)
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
        found = shared.bodies[name](env)
        if hashable:
            if context.arrays_made != arrays:
                context.retain_arrays(found)
            memo[key] = found
        return found

    return call
