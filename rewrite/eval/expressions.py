"""Compiles an expression to a closure over the environment."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from rewrite.errors import RewriteError
from rewrite.eval.calls import callee_of, compile_call
from rewrite.eval.closures import FAULTS, compile_binding, compile_items, fault, guarded
from rewrite.eval.context import CONTEXT, Env, Evaluate
from rewrite.eval.data import (
    UNKNOWN,
    NoValue,
    OrderedSet,
    every,
    holds_unknown,
    is_unknown,
    items_of,
    leaves,
    negate,
    some,
    spelled,
    truth,
)
from rewrite.eval.fields import PROGRAM, field_getters, other_field
from rewrite.eval.operators import RELATIONS, compute, subscript
from rewrite.eval.type_tests import compile_type_test
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Op, Value
from rewrite.ir.types import TensorType
from rewrite.sema import rule_ir as r


def compile_value(expr: r.Expr) -> Evaluate:
    """The whole expression of a clause. The dims that its `is` tests bind start out unbound."""
    evaluate, unbound = compile_expr(expr), dict.fromkeys(r.dims_in(expr))
    if not unbound:
        return evaluate

    def afresh(env: Env) -> Any:
        env.update(unbound)
        return evaluate(env)

    return afresh


def compile_expr(expr: r.Expr) -> Evaluate:
    match expr:
        case r.Ref():
            return _name(expr.symbol)
        case r.Literal(value=value):
            return lambda env: value
        case r.Field():
            return _field(expr)
        case r.Call(
            function=r.Ref(text="all" | "any" as name),
            arguments=[r.Comprehension() as loop],
            options=(),
        ):
            # Stops at the first item that decides, as Python does.
            return guarded(every if name == "all" else some, expr, _generator(loop))
        case r.Call(
            function=r.Ref(text="len"), arguments=[r.Field(label="readers") as field], options=()
        ):
            return _reader_count(field)
        case r.Call():
            return compile_call(expr, compile_expr, compile_value)
        case r.Compare():
            return _compare(expr)
        case r.Logic():
            return _logic(expr)
        case r.ListOf(items=items):
            make = compile_items(items, compile_expr)
            if isinstance(expr, r.DictOf):
                return _bounded(guarded(dict, expr, make))
            is_plain = isinstance(expr, r.Pair) or all(isinstance(x, r.Literal) for x in items)
            return make if is_plain else _bounded(make)
        case r.SetOf(operand=members):
            return guarded(OrderedSet.fromkeys, expr, compile_expr(members))
        case r.Comprehension(element=element):
            collect = dict if isinstance(element, r.Pair) else tuple
            return _bounded(guarded(collect, expr, _generator(expr)))
        case r.Not(operand=r.Field(label="readers") as field):
            count = _reader_count(field)
            return lambda env: not count(env)
        case r.Not(operand=operand):
            inner = compile_expr(operand)
            return lambda env: not x if type(x := inner(env)) is bool else negate(x)
        case r.Arithmetic():
            return _arithmetic(expr)
        case r.TypeTest():
            return compile_type_test(expr, compile_expr)
        case r.TypeOf(dims=dims):
            dtype, shape = compile_expr(expr.dtype), dims and compile_expr(dims)
            return lambda env: TensorType(dtype(env), shape(env) if shape else None)
        case r.Ternary():
            test, then, otherwise = map(compile_expr, (expr.condition, expr.then, expr.otherwise))
            return lambda env: then(env) if truth(test(env)) else otherwise(env)
        case r.Subscript():
            return _subscript(expr)
        case r.FString(pieces=pieces):
            parts = list(map(compile_expr, pieces))
            return lambda env: env[CONTEXT].made("".join([part(env) for part in parts]))
        case r.Formatted():
            return _formatted(expr)
        case r.Replaced(implied=implied):
            return lambda env: x[0] if len(x := replaced_values(implied, env)) == 1 else tuple(x)
        case r.Slice():
            return _slice(expr)
    raise TypeError(f"{expr} has no value by itself")


def _bounded(make: Evaluate) -> Evaluate:
    return lambda env: env[CONTEXT].admit(make(env))


def _name(symbol: r.Symbol) -> Evaluate:
    name = symbol.name
    if symbol.is_local:
        return itemgetter(symbol.key)
    if symbol.kind == "param":
        return lambda env: env[CONTEXT].params[name]
    if symbol.kind == "query":
        return lambda env: env[CONTEXT].queries[name]
    if symbol.kind == "let":
        return _file_let(symbol.item)
    if symbol.kind == "setting":
        return lambda env: env[CONTEXT].graph.dialect.settings()[name]
    if symbol.kind != "program":  # A function, as the `key` of another.
        callee = callee_of(symbol, compile_value)
        return lambda env: partial(callee, env[CONTEXT])
    if name in PROGRAM:
        return lambda env: PROGRAM[name](env[CONTEXT].graph, env[CONTEXT])
    return lambda env: getattr(env[CONTEXT], name)


def _file_let(item: r.FileLet) -> Evaluate:
    name = item.name.text

    def evaluate(env: Env) -> Any:
        context = env[CONTEXT]
        if name not in context.lets:
            present = context.graph, context.block
            context.graph, context.block = context.main, context.main.root
            try:
                context.lets[name] = compile_value(item.value)({CONTEXT: context})
            except NoValue:
                raise RewriteError(f"`{name}` computes with none", item.name.span) from None
            finally:
                context.graph, context.block = present
            context.retain(context.lets[name])
        return context.lets[name]

    return evaluate


def _formatted(expr: r.Formatted) -> Evaluate:
    value, manner = compile_expr(expr.value), expr.spec and compile_expr(expr.spec)

    def evaluate(env: Env) -> str:
        data, spec = value(env), manner(env) if manner else ""
        env[CONTEXT].go_through(data)
        if not spec:
            return spelled(data, expr.is_quoted)
        if is_unknown(data):
            raise NoValue
        env[CONTEXT].spend(sum(int(digits[:18]) for digits in re.findall(r"\d+", spec)))
        data = data.item() if is_array(data) and data.ndim == 0 else data
        is_number = type(data) in (int, float) and not expr.is_quoted
        return format(data if is_number else spelled(data, expr.is_quoted), spec)

    return guarded(lambda text: text, expr, evaluate)


def replaced_values(named: Sequence[r.Symbol], env: Env) -> list[Any]:
    """The results that the first `match` names, or else all of its op's."""
    if named:
        return [leaf for symbol in named for leaf in leaves(env[symbol.key])]
    head, dialect = env.get(r.HEAD), env[CONTEXT].graph.dialect
    if type(head) is Op:
        return list(dialect.main_results(head))
    return [value for op in leaves(head) if op for value in dialect.main_results(op)]


def _field(expr: r.Field) -> Evaluate:
    base, label = compile_expr(expr.value), expr.label
    getters = field_getters(label, expr.note.name if expr.note else None)

    def evaluate(env: Env) -> Any:
        subject = base(env)
        get = getters.get(type(subject))
        try:
            return get(subject, env[CONTEXT]) if get else other_field(subject, label, env[CONTEXT])
        except TypeError as error:
            raise fault(error, expr) from None

    return evaluate


def _reader_count(expr: r.Field) -> Evaluate:
    """`len(x.readers)` need not put them in order, which matters when there are 50,000."""
    base, listed = compile_expr(expr.value), guarded(len, expr, _field(expr))
    return lambda env: len(x.readers) if type(x := base(env)) is Value else listed(env)


def _arithmetic(expr: r.Arithmetic) -> Evaluate:
    first, *others = map(compile_expr, expr.operands)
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


def _logic(expr: r.Logic) -> Evaluate:
    decisive, operands = isinstance(expr, r.Or), list(map(compile_expr, expr.operands))
    dims = r.dims_in(expr) if decisive else []

    def evaluate(env: Env) -> Any:
        doubt = False
        before = [env[name] for name in dims] if dims else None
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


def _compare(expr: r.Compare) -> Evaluate:
    one, other = compile_expr(expr.left), compile_expr(expr.right)
    relation, negated = RELATIONS[expr.relation], expr.relation in ("!=", "not in")
    if r.is_none(expr.left) and expr.relation in ("in", "not in"):
        members = guarded(items_of, expr.right, other)
        return lambda env: any(map(is_unknown, members(env))) is not negated
    if (r.is_none(expr.left) or r.is_none(expr.right)) and expr.relation in ("==", "!="):
        subject = other if r.is_none(expr.left) else one
        return lambda env: is_unknown(subject(env)) is not negated

    def evaluate(env: Env) -> Any:
        try:
            left, right = one(env), other(env)
            if type(right) is tuple or type(left) is tuple:
                env[CONTEXT].go_through(right if type(right) is tuple else left)
            return relation(left, right)
        except FAULTS as error:
            raise fault(error, expr) from None

    return evaluate


def _subscript(expr: r.Subscript) -> Evaluate:
    base, index = compile_expr(expr.base), compile_expr(expr.index)
    is_slice = isinstance(expr.index, r.Slice)

    def evaluate(env: Env) -> Any:
        try:
            found = subscript(base(env), index(env))
            if is_slice and type(found) in (tuple, str):
                env[CONTEXT].spend(len(found) >> 4)
            return found
        except FAULTS as error:
            raise fault(error, expr) from None

    return evaluate


def _slice(expr: r.Slice) -> Evaluate:
    parts = [bound and compile_expr(bound) for bound in (expr.start, expr.stop, expr.step)]

    def evaluate(env: Env) -> slice:
        found = [part and part(env) for part in parts]
        if any(part and is_unknown(bound) for part, bound in zip(parts, found, strict=True)):
            raise NoValue
        return slice(*found)

    return evaluate


def _generator(expr: r.Comprehension) -> Callable[[Env], Iterator[Any]]:
    loops = [
        (
            guarded(items_of, loop.source, compile_expr(loop.source)),
            compile_binding(loop.targets),
            list(map(compile_expr, loop.filters)),
        )
        for loop in expr.loops
    ]
    element = compile_expr(expr.element)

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
