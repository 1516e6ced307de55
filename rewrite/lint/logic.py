"""Whether conditions can hold together.

It knows `and`, `or`, `not`, and comparisons. Anything else is a fact that may be true or false.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from rewrite.lint.terms import CONST, GIVEN, HOLE, Tree, compare, joined

#: A subject, a relation and a constant.
_Atom: TypeAlias = tuple[Tree, str, Any]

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


def can_hold(conditions: Sequence[Tree]) -> bool:
    """False only if they surely cannot."""
    cases: list[tuple[list[Tree], list[_Atom]]] = [(list(conditions), [])]
    for _ in range(_MOST_CASES):
        if not cases:
            return False
        open_parts, atoms = cases.pop()
        if not open_parts:
            if _consistent(atoms):
                return True
            continue
        tree, others = _without_not(open_parts[-1]), open_parts[:-1]
        if tree.kind == "and":
            cases.append(([*others, *tree.children], atoms))
        elif tree.kind == "or":
            cases += [([*others, option], atoms) for option in tree.children]
        else:
            cases.append((others, [*atoms, _atom(tree)]))
    return True


def follows(condition: Tree, facts: Sequence[Tree]) -> bool:
    if condition.kind == "computes":
        return _is_known(condition.children[0], facts)
    return condition in facts or not can_hold([*facts, _negated(condition)])


def is_plain(tree: Tree) -> bool:
    """Whether the condition is only about types and attributes, which an example can choose."""
    if tree.kind == "Field":
        return tree.value in ("dtype", "shape", *_COUNTS) and is_plain(tree.children[0])
    kinds = CONST, GIVEN, HOLE, "Compare", "Not", "and", "or", "Subscript", "computes"
    return tree.kind in kinds and all(map(is_plain, tree.children))


def _is_known(part: Tree, facts: Sequence[Tree]) -> bool:
    """Whether the facts could hold only with the part being something other than none."""
    computed = Tree("computes", None, (part,)) in facts
    return computed or not can_hold([*facts, compare(part, "==", Tree(CONST, None))])


def _negated(tree: Tree) -> Tree:
    return Tree("Not", None, (tree,))


def _without_not(tree: Tree) -> Tree:
    if tree.kind != "Not":
        return tree
    inner = tree.children[0]
    if inner.kind == "Not":
        return _without_not(inner.children[0])
    if inner.kind in ("and", "or"):
        return joined("or" if inner.kind == "and" else "and", list(map(_negated, inner.children)))
    if inner.kind == "Compare":
        # An array can be neither all above a number nor all below it.
        contents = any(part.kind == "Field" and part.value == "const" for part in inner.walk())
        if not (contents and inner.value[0] in _ORDERINGS):
            return compare(inner.children[0], _OPPOSITE[inner.value[0]], inner.children[1])
    return tree


def _atom(tree: Tree) -> _Atom:
    if tree.kind == "Not":
        inner = tree.children[0]
        return (_holds(inner) if inner.kind == "Compare" else inner), "truth", False
    if tree.kind != "Compare":
        return tree, "truth", True
    (left, right), (relation,) = tree.children, tree.value
    if relation not in _MIRRORED and not (right.kind == CONST and isinstance(right.value, tuple)):
        return compare(left, "in", right), "truth", relation == "in"
    if right.kind == CONST:
        return left, relation, right.value
    if left.kind == CONST:
        return right, _MIRRORED[relation], left.value
    if repr(left) > repr(right):
        left, right, relation = right, left, _MIRRORED[relation]
    return Tree(CONST, 0) if left == right else Tree("minus", None, (left, right)), relation, 0


def _holds(comparison: Tree) -> Tree:
    return Tree("holds", None, (comparison,))


def _consistent(atoms: list[_Atom]) -> bool:
    tests: dict[Tree, list[tuple[str, Any]]] = {}
    for subject, relation, constant in atoms:
        tests.setdefault(subject, []).append((relation, constant))
        if relation in _ORDERINGS:
            tests.setdefault(_holds(compare(subject, relation, Tree(CONST, constant))), []).append(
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


def _candidates(subject: Tree, tests: list[tuple[str, Any]]) -> Iterator[Any]:
    """If any value passes the tests, one of these does."""
    if subject.kind == CONST:
        yield subject.value
        return
    named = [constant for _, constant in tests]
    named += [item for relation, items in tests if relation.endswith("in") for item in items]
    numbers = sorted({0, *(n for n in named if type(n) in (int, float) and abs(n) < 1e15)})
    near = [number + step for number in numbers for step in (-1, 0, 1)]
    is_count = subject.value in (_COUNTS if subject.kind == "Field" else ())
    if is_count or (subject.kind, subject.value) in (("Call", "len"), (GIVEN, "opset")):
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
