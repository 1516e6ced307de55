"""Compiles an expression to a closure over the environment."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from rewrite.errors import RewriteError, did_you_mean
from rewrite.eval.budget import TooMuchWork
from rewrite.eval.context import CONTEXT, STRUCTURE, Env, Evaluate
from rewrite.eval.data import (
    UNKNOWN,
    NoValue,
    OrderedSet,
    holds_unknown,
    is_unknown,
    items_of,
    negate,
    truth,
)
from rewrite.eval.fields import PROGRAM, field_getters, other_field, topic_of
from rewrite.eval.operators import RELATIONS, compute, subscript
from rewrite.ir.graph import Value
from rewrite.ir.types import DTYPES
from rewrite.sema.scope import Scope, new_slot
from rewrite.syntax import tree as s

#: What a fault in the user's expression can raise.
FAULTS = (TypeError, ValueError, LookupError, ArithmeticError, MemoryError, TooMuchWork)

_OF_THE_RUN = ("part", "parts", "meta", "startup", "startups")
_PYTHON_SPELLING = {"True": "true", "False": "false", "None": "none", "null": "none"}
_ONLY_IN_TERMS: dict[type, str] = {
    s.Dots: "`...`",
    s.Maybe: "`?`",
    s.Results: "`->`",
    s.Named: "`as`",
    s.Port: "a port",
    s.Rest: "`**`",
}


def fault(error: Exception, node: s.Node) -> RewriteError:
    return RewriteError(str(error) or type(error).__name__, node.span)


def compile_value(expr: s.Expr, scope: Scope) -> Evaluate:
    """The whole expression of a clause. The dims that its `is` tests bind stay bound after it."""
    dims: list[str] = []
    scope.dims = dims
    evaluate = compile_expr(expr, scope)
    scope.dims = []
    if not dims:
        return evaluate
    unbound = dict.fromkeys(dims)

    def afresh(env: Env) -> Any:
        env.update(unbound)
        return evaluate(env)

    return afresh


def compile_expr(expr: s.Expr, scope: Scope) -> Evaluate:
    match expr:
        case s.Literal(value=value):
            return lambda env: value
        case s.Name():
            return _name(expr, scope)
        case s.Field():
            return _field(expr, scope)
        case s.ListOf(items=items):
            return _bounded(compile_items(items, scope), expr)
        case s.DictOf(pairs=pairs):
            return _bounded(guarded(dict, expr, compile_items(pairs, scope)), expr)
        case s.SetOf(operand=members):
            return guarded(OrderedSet.fromkeys, expr, compile_expr(members, scope))
        case s.Pair(key=key, value=value):
            return compile_items((key, value), scope)
        case s.Comprehension(element=element):
            collect = dict if isinstance(element, s.Pair) else tuple
            return _bounded(guarded(collect, expr, compile_generator(expr, scope)), expr)
        case s.Not(operand=s.Field(label="readers") as field):
            count = compile_reader_count(field, scope)
            return lambda env: not count(env)
        case s.Not(operand=operand):
            inner = compile_expr(operand, scope)
            return lambda env: not x if type(x := inner(env)) is bool else negate(x)
        case s.Minus(operand=operand):
            times = s.Arithmetic(expr.span, (s.Literal(expr.span, -1), operand), ("*",))
            return _arithmetic(times, scope)
        case s.Arithmetic() | s.Choice():
            return _arithmetic(expr, scope)
        case s.Logic():
            return _logic(expr, scope)
        case s.Compare():
            return _compare(expr, scope)
        case s.Ternary():
            test, then, otherwise = (
                compile_expr(part, scope) for part in (expr.condition, expr.then, expr.otherwise)
            )
            return lambda env: then(env) if truth(test(env)) else otherwise(env)
        case s.Subscript():
            return _subscript(expr, scope)
        case s.Slice(start=start, stop=stop, step=step):
            return _slice((start, stop, step), scope)
        case s.Call():
            from rewrite.eval.calls import compile_call

            return compile_call(expr, scope)
    what = _ONLY_IN_TERMS.get(type(expr))
    scope.error(f"{what} belongs in a pattern or a new op" if what else "misplaced", expr.span)
    return lambda env: None


def guarded(function: Callable[[Any], Any], node: s.Node, argument: Evaluate) -> Evaluate:
    def evaluate(env: Env) -> Any:
        try:
            return function(argument(env))
        except FAULTS as error:
            raise fault(error, node) from None

    return evaluate


def _bounded(make: Evaluate, node: s.Node) -> Evaluate:
    if isinstance(node, s.ListOf) and all(isinstance(item, s.Literal) for item in node.items):
        return make
    return lambda env: env[CONTEXT].admit(make(env))


def compile_items(items: Sequence[s.Expr], scope: Scope) -> Evaluate:
    """A list, with `*xs` spliced in."""
    if all(isinstance(item, s.Literal) for item in items):
        constant = tuple(item.value for item in items if isinstance(item, s.Literal))
        return lambda env: constant
    parts = [
        (guarded(items_of, item, compile_expr(item.operand, scope)), True)
        if isinstance(item, s.Star)
        else (compile_expr(item, scope), False)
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


def _name(name: s.Name, scope: Scope) -> Evaluate:
    text, module = name.text, scope.globals.module
    if text in scope.keys:
        return itemgetter(scope.keys[text])
    if text in module.params:
        scope.needs.items.add(module.params[text])
        return lambda env: env[CONTEXT].params[text]
    if text in module.queries:
        scope.needs.items.add(module.queries[text])
        return lambda env: env[CONTEXT].queries[text]
    if text in DTYPES:
        return lambda env: text
    settings = scope.globals.dialect.settings()
    if text in settings:
        return lambda env: env[CONTEXT].graph.dialect.settings()[text]
    scope.needs.topics.add(STRUCTURE)
    if text in PROGRAM:
        return lambda env: PROGRAM[text](env[CONTEXT].graph, env[CONTEXT])
    if text in _OF_THE_RUN:
        return lambda env: getattr(env[CONTEXT], text)
    known = [*scope.keys, *module.params, *module.queries, *DTYPES, *PROGRAM, *_OF_THE_RUN]
    hint = did_you_mean(text, [*known, *settings])
    if text in _PYTHON_SPELLING:
        hint = f"write `{_PYTHON_SPELLING[text]}`"
    elif text in module.defs:
        hint = f"call it: `{text}(...)`"
    scope.error(f"unknown name `{text}`", name.span, hint)
    return lambda env: None


def _field(expr: s.Field, scope: Scope) -> Evaluate:
    base, note = compile_expr(expr.value, scope), scope.globals.module.notes.get(expr.label)
    label, getters = expr.label, field_getters(expr.label, note is not None)
    scope.needs.topics.add(topic_of(expr.label))
    if note is not None:
        scope.needs.items.add(note)

    def evaluate(env: Env) -> Any:
        subject = base(env)
        get = getters.get(type(subject))
        try:
            return get(subject, env[CONTEXT]) if get else other_field(subject, label, env[CONTEXT])
        except TypeError as error:
            raise fault(error, expr) from None

    return evaluate


def compile_reader_count(expr: s.Field, scope: Scope) -> Evaluate:
    """`len(x.readers)` need not put them in order, which matters when there are 50,000."""
    base, listed = compile_expr(expr.value, scope), guarded(len, expr, _field(expr, scope))
    return lambda env: len(x.readers) if type(x := base(env)) is Value else listed(env)


def _arithmetic(expr: s.Chain, scope: Scope) -> Evaluate:
    first, *others = (compile_expr(operand, scope) for operand in expr.operands)
    steps = list(zip(expr.operators, others, strict=True))

    def evaluate(env: Env) -> Any:
        total = first(env)
        for symbol, operand in steps:
            other = operand(env)
            try:
                total = compute(symbol, total, other, env[CONTEXT])
            except FAULTS as error:
                if holds_unknown((total, other)):
                    raise NoValue from None
                raise fault(error, expr) from None
        return total

    return evaluate


def _logic(expr: s.Logic, scope: Scope) -> Evaluate:
    decisive = expr.operators[0] == "or"
    operands = [compile_expr(operand, scope) for operand in expr.operands]
    dims = scope.dims

    def evaluate(env: Env) -> Any:
        doubt = False
        before = [env[name] for name in dims] if decisive and dims else None
        for operand in operands:
            answer = operand(env)
            if answer is UNKNOWN:
                doubt = True
                if not decisive:  # The rest may count on what this would have shown.
                    return UNKNOWN
            elif (answer if type(answer) is bool else truth(answer)) is decisive:
                return answer
            if before:
                env.update(zip(dims, before, strict=True))
        return UNKNOWN if doubt else answer

    return evaluate


def _compare(expr: s.Compare, scope: Scope) -> Evaluate:
    if len(expr.operators) > 1:
        links = tuple(
            s.Compare(expr.span, expr.operands[i : i + 2], (symbol,))
            for i, symbol in enumerate(expr.operators)
        )
        return _logic(s.Logic(expr.span, links, ("and",) * (len(links) - 1)), scope)
    (left, right), (symbol,) = expr.operands, expr.operators
    negated = symbol in ("!=", "is not", "not in")
    if _is_none(left) and symbol in ("in", "not in"):
        members = guarded(items_of, right, compile_expr(right, scope))
        return lambda env: any(map(is_unknown, members(env))) is not negated
    if (_is_none(left) or _is_none(right)) and symbol in ("==", "!=", "is", "is not"):
        subject = compile_expr(right if _is_none(left) else left, scope)
        return lambda env: is_unknown(subject(env)) is not negated
    one = compile_expr(left, scope)
    if symbol in ("is", "is not"):
        from rewrite.eval.type_tests import compile_type_test

        test = compile_type_test(one, right, scope)
        return (lambda env: negate(test(env))) if negated else test
    other, relation = compile_expr(right, scope), RELATIONS[symbol]

    def evaluate(env: Env) -> Any:
        try:
            left, right = one(env), other(env)
            if type(right) is tuple or type(left) is tuple:
                env[CONTEXT].go_through(right if type(right) is tuple else left)
            return relation(left, right)
        except FAULTS as error:
            raise fault(error, expr) from None

    return evaluate


def _is_none(expr: s.Expr) -> bool:
    return isinstance(expr, s.Literal) and expr.value is None


def _subscript(expr: s.Subscript, scope: Scope) -> Evaluate:
    from rewrite.eval.type_tests import compile_type, is_type

    if is_type(expr, scope):
        return compile_type(expr, scope)
    base, indexes = compile_expr(expr.base, scope), expr.arguments
    single = len(indexes) == 1 and not isinstance(indexes[0], s.Star)
    index = compile_expr(indexes[0], scope) if single else compile_items(indexes, scope)

    is_slice = single and isinstance(indexes[0], s.Slice)

    def evaluate(env: Env) -> Any:
        try:
            found = subscript(base(env), index(env))
            if is_slice and type(found) in (tuple, str):
                env[CONTEXT].spend(len(found) >> 4)
            return found
        except FAULTS as error:
            raise fault(error, expr) from None

    return evaluate


def _slice(bounds: Sequence[s.Expr | None], scope: Scope) -> Evaluate:
    parts = [bound and compile_expr(bound, scope) for bound in bounds]

    def evaluate(env: Env) -> slice:
        found = [part and part(env) for part in parts]
        if any(part and is_unknown(bound) for part, bound in zip(parts, found, strict=True)):
            raise NoValue
        return slice(*found)

    return evaluate


def compile_binding(
    targets: Sequence[s.Name], scope: Scope, private: bool = False
) -> Callable[[Env, Any], None]:
    """Binds one name to the data, or several to its items. Private names shadow for a while."""
    keys: list[Any] = [new_slot() if private else scope.bind(target.text) for target in targets]
    scope.keys.update(zip((target.text for target in targets), keys, strict=True))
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


def compile_generator(expr: s.Comprehension, scope: Scope) -> Callable[[Env], Iterator[Any]]:
    inner = scope.branch()
    loops: list[tuple[Evaluate, Callable[[Env, Any], None], list[Evaluate]]] = []
    for step in expr.steps:
        if isinstance(step, s.Loop):
            source = guarded(items_of, step.source, compile_expr(step.source, inner))
            loops.append((source, compile_binding(step.targets, inner, private=True), []))
        else:
            loops[-1][2].append(compile_expr(step, inner))
    element = compile_expr(expr.element, inner)
    scope.keys.update((name, name) for name in scope.dims)

    def generate(env: Env, depth: int = 0) -> Iterator[Any]:
        source, bind, filters = loops[depth]
        items = source(env)
        env[CONTEXT].spend(len(items))
        for item in items:
            bind(env, item)
            for holds in filters:
                if (answer := holds(env)) is not True and not truth(answer):
                    break
            else:
                if depth + 1 < len(loops):
                    yield from generate(env, depth + 1)
                else:
                    yield element(env)

    return generate
