"""Writes `and`, `or` and `not`, whose operands may be unknown, or arrays."""

from __future__ import annotations

from collections.abc import Sequence

from rewrite.eval.data import negate
from rewrite.eval.source import Source
from rewrite.sema import rule_ir as r

_MAY_COMPARE_ELEMENTS = ("<", "<=", ">", ">=")
_GIVE_TRUTH = frozenset({"all", "any", "bool", "len"})


def is_never_array(expr: r.Expr) -> bool:
    """Then Python's own test of its truth is right."""
    match expr:
        case r.Compare():
            return expr.relation not in _MAY_COMPARE_ELEMENTS
        case r.Logic():
            return all(map(is_never_array, expr.operands))
        case r.Call(function=name):
            return name.symbol.kind == "built-in" and name.text in _GIVE_TRUTH
    return isinstance(expr, r.Not | r.TypeTest | r.ListOf | r.Comprehension)


def _holds(source: Source, expr: r.Expr, name: str) -> str:
    """Tests the expression, and leaves its value under the name."""
    first = f"({name} := {source.value(expr)})"
    return first if is_never_array(expr) else is_true(first, name)


def is_true(first: str, again: str) -> str:
    return f"({first} is True or {again} is not False and truth({again}))"


def negation(source: Source, operand: r.Expr) -> str:
    first, again = source.held(source.value(operand))
    if is_never_array(operand):
        return f"(UNKNOWN if {first} is UNKNOWN else not {again})"
    return f"(not {again} if type({first}) is bool else {source.call(negate, again)})"


def conjunction(source: Source, expr: r.Logic) -> str:
    """It ends at an unknown too: the rest may count on what that would have shown."""
    *others, last = expr.operands
    if all(map(is_never_array, others)):
        return f"({' and '.join(map(source.value, expr.operands))})"
    answer = source.variable()
    tests = " and ".join(_holds(source, each, answer) for each in others)
    return f"({source.value(last)} if {tests} else {answer})"


def disjunction(source: Source, expr: r.Logic) -> str:
    answers = [source.variable() for _ in expr.operands]
    tests = [_holds(source, each, name) for each, name in zip(expr.operands, answers, strict=True)]
    return first_that_holds(source, tests, answers, r.dims_in(expr))


def first_that_holds(
    source: Source, tests: Sequence[str], answers: Sequence[str], dims: Sequence[str] = ()
) -> str:
    """Each test leaves its answer under a name. One that fails binds none of the dims."""
    found, remember, forget = source.variable(), "", ""
    if dims:
        before = source.variable()
        pairs = ", ".join(f"{key}: env[{key}]" for key in map(source.constant, dims))
        remember, forget = f"({before} := {{{pairs}}}) and ", f" or env.update({before})"
    # The answer goes into a tuple, since it may be an array, whose truth Python cannot tell.
    tries = (f"{test} and ({name},){forget}" for test, name in zip(tests, answers, strict=True))
    doubt = " or ".join(f"{name} is UNKNOWN" for name in answers)
    return (
        f"({found}[0] if ({found} := {remember}({' or '.join(tries)})) "
        f"else UNKNOWN if {doubt} else {answers[-1]})"
    )
