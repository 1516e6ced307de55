"""`x is f32[m, 3]`, which tests and binds, and `f32[2, n]` as data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from rewrite.eval.context import CONTEXT, Env, Evaluate
from rewrite.eval.data import UNKNOWN, NoValue, equal, kind_of, some
from rewrite.eval.expressions import compile_expr, compile_items, fault
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Value
from rewrite.ir.types import DTYPE_OF_NUMPY, DTYPES, Symbol, TensorType
from rewrite.sema.scope import Scope
from rewrite.syntax import tree as s

#: True, False or UNKNOWN, for one dtype, dim or run of dims.
_Test = Callable[[Any, Env], Any]


def is_type(expr: s.Subscript, scope: Scope) -> bool:
    base = expr.base
    if isinstance(base, s.Field):
        return base.label == "dtype"
    return isinstance(base, s.Name) and base.text in DTYPES and not scope.has(base.text)


def compile_type(expr: s.Subscript, scope: Scope) -> Evaluate:
    dtype = compile_expr(expr.base, scope)
    if len(expr.arguments) == 1 and isinstance(expr.arguments[0], s.Dots):
        return lambda env: TensorType(dtype(env))
    dims = [s.Literal(dim.span, None) if _is_blank(dim) else dim for dim in expr.arguments]
    shape = compile_items(dims, scope)
    return lambda env: TensorType(dtype(env), shape(env))


def compile_type_test(subject: Evaluate, pattern: s.Expr, scope: Scope) -> Evaluate:
    test, named = _type_test(pattern, scope), {name.text for name in pattern.find(s.Name)}
    dims = [name for name in scope.dims if name in named]
    held = itemgetter(*dims, CONTEXT)

    def evaluate(env: Env) -> Any:
        found = subject(env)
        if type(found) is Value:
            found = found.variable.type or found.type
        elif found is None:
            raise NoValue
        elif is_array(found):
            found = TensorType(DTYPE_OF_NUMPY.get(found.dtype.name), found.shape)
        elif type(found) is not TensorType:
            raise fault(TypeError(f"`is` tests a value, not {kind_of(found)}"), pattern)
        before = held(env)
        answer = test(found, env)
        if answer is not True and dims:
            env.update(zip(dims, before, strict=False))
        return answer

    return evaluate


def _or_unbind(test: _Test, found: Any, env: Env, dims: list[str]) -> Any:
    before = [env[name] for name in dims]
    answer = test(found, env)
    if answer is not True:
        env.update(zip(dims, before, strict=True))
    return answer


def _type_test(pattern: s.Expr, scope: Scope) -> _Test:
    if isinstance(pattern, s.Choice):
        options, dims = [_type_test(option, scope) for option in pattern.operands], scope.dims
        return lambda found, env: some(_or_unbind(test, found, env, dims) for test in options)
    if not isinstance(pattern, s.Subscript):
        if isinstance(pattern, s.Name) and _is_new(pattern, scope):
            hint = "a dtype is one of " + " ".join(DTYPES)
            scope.error(f"unknown dtype `{pattern.text}`", pattern.span, hint)
        only = _part_test(pattern, scope)
        return lambda found, env: only(found.dtype, env)
    dtype, shape = _part_test(pattern.base, scope), _shape_test(pattern.arguments, scope)

    def test(found: TensorType, env: Env) -> Any:
        first = dtype(found.dtype, env)
        if first is False:
            return False
        second = shape(found.shape, env)
        return first if second is True else second

    return test


def _shape_test(items: Sequence[s.Expr], scope: Scope) -> _Test:
    runs = [i for i, item in enumerate(items) if isinstance(item, s.Dots | s.Star)]
    if len(runs) > 1:
        scope.error("a shape has room for one `...` or `*`", items[runs[1]].span)
    if len(items) == 1 and isinstance(items[0], s.Dots):
        return lambda shape, env: True
    tests: list[tuple[Any, _Test]] = []
    for i, item in enumerate(items):
        if isinstance(item, s.Star):
            tests.append((slice(i, i + 1 - len(items) or None), _part_test(item.operand, scope)))
        elif not isinstance(item, s.Dots) and not _is_blank(item):
            tests.append((i - len(items) if runs and i > runs[0] else i, _part_test(item, scope)))
    fewest = len(items) - len(runs)

    def test(shape: Any, env: Env) -> Any:
        if shape is None:
            return UNKNOWN
        if len(shape) < fewest if runs else len(shape) != fewest:
            return False
        verdict: Any = True
        for where, part in tests:
            answer = part(shape[where], env)
            if answer is not True:
                if answer is False:
                    return False
                verdict = UNKNOWN
        return verdict

    return test


def _part_test(pattern: s.Expr, scope: Scope) -> _Test:
    if _is_blank(pattern):
        return lambda found, env: True
    if isinstance(pattern, s.Choice):
        options = [_part_test(option, scope) for option in pattern.operands]
        return lambda found, env: some(test(found, env) for test in options)
    if isinstance(pattern, s.Name) and (_is_new(pattern, scope) or pattern.text in scope.dims):
        name = scope.bind(pattern.text)
        if name not in scope.dims:
            scope.dims.append(name)

        def bind(found: Any, env: Env) -> Any:
            # Which use comes first is known only now: an `or` may have skipped some.
            if env[name] is not None:
                return (found is env[name] and type(found) is int) or equal(env[name], found)
            env[name] = Symbol(object()) if found is None else found
            return True

        return bind
    if isinstance(pattern, s.Name) and pattern.text in DTYPES and not scope.has(pattern.text):
        dtype = pattern.text
        return lambda found, env: UNKNOWN if found is None else found == dtype
    wanted = compile_expr(pattern, scope)
    return lambda found, env: equal(found, wanted(env))


def _is_blank(expr: s.Expr) -> bool:
    return isinstance(expr, s.Name) and expr.text == "_"


def _is_new(name: s.Name, scope: Scope) -> bool:
    return not scope.has(name.text) and name.text not in DTYPES and name.text != "_"
