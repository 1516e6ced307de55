"""Compiles `x is f32[m, 3]`, which tests and binds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from rewrite.eval.closures import Compile, fault
from rewrite.eval.context import CONTEXT, Env, Evaluate
from rewrite.eval.data import UNKNOWN, NoValue, equal, kind_of, some
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Value
from rewrite.ir.types import DTYPE_OF_NUMPY, DTYPES, Symbol, TensorType
from rewrite.sema import rule_ir as r

#: True, False or UNKNOWN, for one type, dtype, dim or run of dims.
_Test = Callable[[Any, Env], Any]


def compile_type_test(expr: r.TypeTest, compile: Compile) -> Evaluate:
    subject, dims = compile(expr.subject), r.dims_in(expr)
    tests = [_unbinding(_type_test(option, compile), dims) for option in expr.options]
    test = tests[0] if len(tests) == 1 else _any_of(tests)

    def evaluate(env: Env) -> Any:
        found = subject(env)
        if type(found) is Value:
            found = found.variable.type or found.type
        elif found is None:
            raise NoValue
        elif is_array(found):
            found = TensorType(DTYPE_OF_NUMPY.get(found.dtype.name), found.shape)
        elif type(found) is not TensorType:
            raise fault(TypeError(f"`is` tests a value, not {kind_of(found)}"), expr)
        return test(found, env)

    return evaluate


def _unbinding(test: _Test, dims: Sequence[str]) -> _Test:
    """A test that does not hold binds nothing."""
    held = itemgetter(*dims, CONTEXT)

    def tested(found: Any, env: Env) -> Any:
        before, answer = held(env), test(found, env)
        if answer is not True:
            env.update(zip(dims, before, strict=False))
        return answer

    return tested if dims else test


def _any_of(tests: Sequence[_Test]) -> _Test:
    return lambda found, env: some(test(found, env) for test in tests)


def _type_test(pattern: r.TypePattern, compile: Compile) -> _Test:
    dtype = _part_test(pattern.dtype, compile)
    if pattern.dims is None:
        return lambda found, env: dtype(found.dtype, env)
    shape = _shape_test(pattern.dims, compile)

    def test(found: TensorType, env: Env) -> Any:
        first = dtype(found.dtype, env)
        if first is False:
            return False
        second = shape(found.shape, env)
        return first if second is True else second

    return test


def _shape_test(dims: Sequence[r.Pattern], compile: Compile) -> _Test:
    has_run = any(isinstance(dim, r.Run) for dim in dims)
    tests = [(where, _part_test(dim, compile)) for where, dim in r.places_of(dims)]
    fewest = len(dims) - has_run
    if has_run and not fewest and not tests:
        return lambda shape, env: True

    def test(shape: Any, env: Env) -> Any:
        if shape is None:
            return UNKNOWN
        if len(shape) < fewest if has_run else len(shape) != fewest:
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


def _part_test(pattern: r.Pattern, compile: Compile) -> _Test:
    match pattern:
        case r.Alternatives(patterns=options):
            return _any_of([_part_test(option, compile) for option in options])
        case r.Constant(value=r.Literal(value=str(dtype))) if dtype in DTYPES:
            return lambda found, env: UNKNOWN if found is None else found == dtype
        case r.Constant(value=value):
            wanted = compile(value)
            return lambda found, env: equal(found, wanted(env))
        case r.Bind(key=name):

            def bind(found: Any, env: Env) -> Any:
                # Which use comes first is known only now: an `or` may have skipped some.
                if env[name] is not None:
                    return (found is env[name] and type(found) is int) or equal(env[name], found)
                env[name] = Symbol(object()) if found is None else found
                return True

            return bind
    assert isinstance(pattern, r.Wildcard)
    return lambda found, env: True
