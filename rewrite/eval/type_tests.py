"""Writes `x is f32[m, 3]`, which tests and binds. Each part gives True, False or UNKNOWN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rewrite.eval.context import Env
from rewrite.eval.data import NoValue, equal, kind_of
from rewrite.eval.faults import fault
from rewrite.eval.logic import first_that_holds
from rewrite.eval.source import Source
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Value
from rewrite.ir.types import DTYPE_OF_NUMPY, DTYPES, Symbol, TensorType
from rewrite.sema import rule_ir as r


def type_test(source: Source, expr: r.TypeTest) -> str:
    type = source.variable()
    subject = source.call(_type_of, source.value(expr.subject), source.constant(expr))
    options = [_option(source, option, type) for option in expr.options]
    return f"(({type} := {subject}) and {_any_of(source, options, r.dims_in(expr))})"


def _type_of(subject: Any, expr: r.TypeTest) -> TensorType:
    if type(subject) is Value:
        return subject.variable.type or subject.type
    if subject is None:
        raise NoValue
    if is_array(subject):
        return TensorType(DTYPE_OF_NUMPY.get(subject.dtype.name), subject.shape)
    if type(subject) is not TensorType:
        raise fault(TypeError(f"`is` tests a value, not {kind_of(subject)}"), expr)
    return subject


def _any_of(source: Source, tests: Sequence[str], dims: Sequence[str] = ()) -> str:
    if len(tests) == 1 and not dims:
        return tests[0]
    answers = [source.variable() for _ in tests]
    held = [f"({name} := {test})" for name, test in zip(answers, tests, strict=True)]
    return first_that_holds(source, held, answers, dims)


def _all_of(source: Source, tests: Sequence[str]) -> str:
    """A part that is unknown does not end it, as a later one may be false."""
    tests = [test for test in tests if test != "True"] or ["True"]
    if len(tests) == 1:
        return tests[0]
    held = [source.held(test) for test in tests]
    possible = [f"{first} is not False" for first, _ in held]
    return f"({' and '.join([*possible, *(again for _, again in held)])})"


def _option(source: Source, pattern: r.TypePattern, type: str) -> str:
    dtype = _part(source, pattern.dtype, f"{type}.dtype")
    return _all_of(source, [dtype, _shape(source, pattern.dims, type)])


def _shape(source: Source, dims: Sequence[r.Pattern] | None, type: str) -> str:
    if dims is None:
        return "True"
    shape, has_run = source.variable(), any(isinstance(dim, r.Run) for dim in dims)
    places = r.places_of(dims)
    tests = [_part(source, dim, f"{shape}[{source.constant(at)}]") for at, dim in places]
    if has_run and len(dims) == 1 and not tests:
        return "True"
    fits = f"len({shape}) {'>=' if has_run else '=='} {len(dims) - has_run}"
    return (
        f"(UNKNOWN if ({shape} := {type}.shape) is None else {fits} and {_all_of(source, tests)})"
    )


def _part(source: Source, pattern: r.Pattern, found: str) -> str:
    match pattern:
        case r.Alternatives(patterns=options):
            return _any_of(source, [_part(source, option, found) for option in options])
        case r.Constant(value=r.Literal(value=str(dtype))) if dtype in DTYPES:
            return f"(UNKNOWN if {found} is None else {found} == {source.constant(dtype)})"
        case r.Constant(value=value):
            return source.call(equal, found, source.value(value))
        case r.Bind(key=name):
            return source.call(_bind, found, source.constant(name), "env")
    assert isinstance(pattern, r.Wildcard)
    return "True"


def _bind(found: Any, name: str, env: Env) -> Any:
    # Which use comes first is known only now: an `or` may have skipped some.
    if env[name] is not None:
        return (found is env[name] and type(found) is int) or equal(env[name], found)
    env[name] = Symbol(object()) if found is None else found
    return True
