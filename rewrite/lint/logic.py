"""Whether conditions can hold together.

It knows `and`, `or`, `not`, and comparisons. Anything else is a fact that may be true or false.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from rewrite.lint.terms import CONST, COUNT, GIVEN, HOLE, Term, compare, joined

#: A subject, a relation and a constant.
_Atom: TypeAlias = tuple[Term, str, Any]

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPPOSITE = {"==": "!=", "<": ">=", ">": "<=", "in": "not in"}
_OPPOSITE |= {second: first for first, second in _OPPOSITE.items()}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "==", "!=": "!="}
_COUNTS = ("rank", "size", "bytes")
_MOST_CASES = 2_000
_ANY_OTHER = object()


def can_hold(conditions: Sequence[Term]) -> bool:
    """False only if they surely cannot."""
    cases: list[tuple[list[Term], list[_Atom]]] = [(list(conditions), [])]
    for _ in range(_MOST_CASES):
        if not cases:
            return False
        open_parts, atoms = cases.pop()
        if not open_parts:
            if _consistent(atoms):
                return True
            continue
        term, others = _without_not(open_parts[-1]), open_parts[:-1]
        if term.kind == "and":
            cases.append(([*others, *term.children], atoms))
        elif term.kind == "or":
            cases += [([*others, option], atoms) for option in term.children]
        else:
            cases.append((others, [*atoms, _atom(term)]))
    return True


def follows(condition: Term, facts: Sequence[Term]) -> bool:
    if condition.kind == "computes":
        return _is_known(condition.children[0], facts)
    return condition in facts or not can_hold([*facts, _negated(condition)])


def is_plain(term: Term) -> bool:
    """Whether the condition is only about types and attributes, which an example can choose."""
    if term.kind == "Field":
        return term.value in ("dtype", "shape", *_COUNTS) and is_plain(term.children[0])
    kinds = CONST, COUNT, GIVEN, HOLE, "Compare", "Not", "and", "or", "Subscript", "computes"
    return term.kind in kinds and all(map(is_plain, term.children))


def _is_known(part: Term, facts: Sequence[Term]) -> bool:
    """Whether the facts could hold only with the part being something other than none."""
    computed = Term("computes", None, (part,)) in facts
    return computed or not can_hold([*facts, compare(part, "==", Term(CONST, None))])


def _negated(term: Term) -> Term:
    return Term("Not", None, (term,))


def _without_not(term: Term) -> Term:
    if term.kind != "Not":
        return term
    inner = term.children[0]
    if inner.kind == "Not":
        return _without_not(inner.children[0])
    if inner.kind in ("and", "or"):
        return joined("or" if inner.kind == "and" else "and", list(map(_negated, inner.children)))
    if inner.kind == "Compare":
        # An array can be neither all above a number nor all below it.
        contents = any(part.kind == "Field" and part.value == "const" for part in inner.walk())
        if not (contents and inner.value[0] in _ORDERINGS):
            return compare(inner.children[0], _OPPOSITE[inner.value[0]], inner.children[1])
    return term


def _atom(term: Term) -> _Atom:
    if term.kind == "Not":
        inner = term.children[0]
        return (_holds(inner) if inner.kind == "Compare" else inner), "truth", False
    if term.kind != "Compare":
        return term, "truth", True
    (left, right), (relation,) = term.children, term.value
    if relation not in _MIRRORED and not (right.kind == CONST and isinstance(right.value, tuple)):
        return compare(left, "in", right), "truth", relation == "in"
    if right.kind == CONST:
        return left, relation, right.value
    if left.kind == CONST:
        return right, _MIRRORED[relation], left.value
    if repr(left) > repr(right):
        left, right, relation = right, left, _MIRRORED[relation]
    return Term(CONST, 0) if left == right else Term("minus", None, (left, right)), relation, 0


def _holds(comparison: Term) -> Term:
    return Term("holds", None, (comparison,))


def _consistent(atoms: list[_Atom]) -> bool:
    tests: dict[Term, list[tuple[str, Any]]] = {}
    for subject, relation, constant in atoms:
        tests.setdefault(subject, []).append((relation, constant))
        if relation in _ORDERINGS:
            tests.setdefault(_holds(compare(subject, relation, Term(CONST, constant))), []).append(
                ("truth", True)
            )
    for subject, relation, _ in atoms:
        if subject.kind == "minus" and relation == "==":  # What holds of one holds of the other.
            one, other = (tests.setdefault(side, []) for side in subject.children)
            one[:] = other[:] = dict.fromkeys([*one, *other])
    return all(
        any(all(_passes(value, *test) for test in each) for value in _candidates(subject, each))
        for subject, each in tests.items()
    )


def _candidates(subject: Term, tests: list[tuple[str, Any]]) -> Iterator[Any]:
    """If any value passes the tests, one of these does."""
    if subject.kind == CONST:
        yield subject.value
        return
    named = [constant for _, constant in tests]
    named += [item for relation, items in tests if relation.endswith("in") for item in items]
    numbers = sorted({0, *(n for n in named if type(n) in (int, float) and abs(n) < 1e15)})
    near = [number + step for number in numbers for step in (-1, 0, 1)]
    is_count = subject.value in (_COUNTS if subject.kind == "Field" else ())
    if is_count or subject.kind == COUNT or (subject.kind, subject.value) == ("Call", "len"):
        yield from (int(number) for number in near if number >= 0)
        yield from (n for n in named if n is None or (type(n) is int and n >= 1e15))
        return
    yield from (*named, *near, *((a + b) / 2 for a, b in pairwise(numbers)), _ANY_OTHER)


def _passes(value: Any, relation: str, constant: Any) -> bool:
    if relation == "truth":
        return bool(value) is constant
    if value is None:  # Whatever else is asked of it is unknown, which counts as false.
        return (relation, constant) == ("==", None)
    if relation in ("==", "!="):
        return bool(value == constant) is (relation == "==")
    if relation in ("in", "not in"):
        return (value in constant) is (relation == "in")
    if type(constant) not in (int, float) or abs(constant) >= 1e15 or isinstance(value, tuple):
        return True
    return type(value) in (int, float, bool) and _ORDERINGS[relation](value, constant)
