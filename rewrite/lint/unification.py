"""Matches one term against another, as the engine would match it against a graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any, TypeAlias

from rewrite.ir.dialect import Dialect
from rewrite.ir.graph import Graph, Op
from rewrite.lint.terms import CONST, GIVEN, HOLE, OP, SPLICE, Term, const, is_run, op
from rewrite.sema.rule_ir import MOST_PERMUTED

Bound: TypeAlias = dict[Any, Term]
_Pairs: TypeAlias = list[tuple[Term, Term]]
#: Commutative ops multiply the ways to match. After this many steps, the answer is no.
_MOST_STEPS = 5_000


class Unifier:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._block = dialect, Graph(dialect).root

    def covers(self, general: Term, specific: Term) -> Iterator[Bound]:
        """The ways in which `general` matches all that the hole-free `specific` can stand for."""
        return self._solve(general, specific, is_example=False)

    def meets(self, one: Term, other: Term) -> Iterator[Bound]:
        """The ways to fill the holes of both so that they match one graph."""
        return self._solve(one, other, is_example=True)

    def may_commute(self, term: Term) -> bool:
        """With attributes, that may depend on what they are."""
        if term.value is None or term.labelled("Attribute"):
            return True
        return self._dialect.is_commutative(self._bare(term.value, {}))

    def _solve(self, one: Term, other: Term, is_example: bool) -> Iterator[Bound]:
        pending: list[tuple[_Pairs, Bound]] = [([(one, other)], {})]
        for _ in range(_MOST_STEPS):
            if not pending:
                return
            pairs, bound = pending.pop()
            if not pairs:
                yield bound
                continue
            left, right = (term.filled(bound) if bound else term for term in pairs[0])
            if right.kind == HOLE:
                left, right = right, left
            if left == right:
                pending.append((pairs[1:], bound))
            elif left.kind != HOLE:
                ways = list(self._ways(left, right, is_example))
                pending += [(way + pairs[1:], bound) for way in reversed(ways)]
            elif right.kind != "Maybe" and left not in right.walk():
                one_more = {left.value: right}
                bound = {name: term.filled(one_more) for name, term in bound.items()}
                pending.append((pairs[1:], bound | one_more))

    def _ways(self, left: Term, right: Term, is_example: bool) -> Iterator[_Pairs]:
        """Each is a list of smaller things that must match."""
        if left.kind == "Maybe":
            yield [(left.children[0], right.children[0] if right.kind == "Maybe" else right)]
        elif left.kind == right.kind == OP and left.value in (None, right.value):
            attrs = self._attributes(left, right, is_example)
            for order in self._orders(right, left) if attrs is not None else ():
                operands, ports = _sequence(left.operands, order.operands), _ports(left, order)
                if operands is None and is_example:
                    operands = _sequence(order.operands, left.operands)
                if operands is not None and ports is not None:
                    yield [*operands, *ports, *(attrs or ())]
        elif left.kind == "ListOf" and (items := _items(right)) is not None:
            if (pairs := _sequence(left.children, items)) is not None:
                yield pairs
        elif left.kind == right.kind == SPLICE and len(left.children) == len(right.children):
            yield list(zip(left.children, right.children, strict=True))

    def _orders(self, term: Term, pattern: Term) -> Iterator[Term]:
        """The orders in which the engine tries the operands; see `OpPattern.permuted`."""
        yield term
        ports, operands = term.labelled("Port"), term.operands
        attrs = {n: v.value for n, v in term.labelled("Attribute").items() if v.kind == CONST}
        if term.value is None or not self._dialect.is_commutative(self._bare(term.value, attrs)):
            return
        others = [child for child in term.children if child.kind in ("Attribute", "Rest")]
        values = list(ports.values()) or list(operands)
        most = 2 if not ports and any(map(is_run, pattern.operands)) else MOST_PERMUTED
        if 2 <= len(values) <= most and not any(map(is_run, values)):
            for order in list(dict.fromkeys(permutations(values)))[1:]:
                moved = [
                    Term("Port", name, (held,)) for name, held in zip(ports, order, strict=False)
                ]
                yield op(term.value, [*operands, *moved, *others] if ports else [*order, *others])

    def _attributes(self, left: Term, right: Term, is_example: bool) -> _Pairs | None:
        wanted, given, pairs = left.labelled("Attribute"), right.labelled("Attribute"), []
        for name, pattern in wanted.items():
            default = right.value and self._dialect.default(self._bare(right.value, {}), name)
            if name in given:
                pairs.append((pattern, given[name]))
            elif is_example and _is_open(right):
                continue  # The example can have whatever is asked for.
            elif default is None and pattern.kind != "Maybe":
                return None
            else:
                unseen = Term("Field", name, (right,))
                pairs.append((pattern, const(default) if is_example else unseen))
        for rest in (child.children[0] for child in left.children if child.kind == "Rest"):
            others = [c for c in right.children if c.kind in ("Attribute", "Rest")]
            pairs.append(
                (rest, Term(SPLICE, None, tuple(c for c in others if c.value not in wanted)))
            )
        return pairs

    def _bare(self, type: str, attrs: dict[str, Any]) -> Op:
        return Op(type, self._block, [], [], attrs)


def _is_open(term: Term) -> bool:
    """Whether this is a pattern, and not an op that is there."""
    return not any(part.kind == GIVEN and "#" in part.value for part in term.walk())


def _items(term: Term) -> Sequence[Term] | None:
    if term.kind == CONST and isinstance(term.value, tuple):
        return [const(item) for item in term.value]
    return term.children if term.kind == "ListOf" else None


def _ports(left: Term, right: Term) -> _Pairs | None:
    wanted, given = left.labelled("Port"), right.labelled("Port")
    return (
        [(wanted[name], given[name]) for name in wanted] if wanted.keys() <= given.keys() else None
    )


def _sequence(wanted: Sequence[Term], given: Sequence[Term]) -> _Pairs | None:
    """Pairs items up. A `*` or `...` in `wanted` takes the surplus. Only it matches a run."""
    at = next((i for i, item in enumerate(wanted) if is_run(item)), None)
    pairs: _Pairs = []
    if at is not None and len(given) >= len(wanted) - 1:
        end = len(given) - (len(wanted) - at - 1)
        taken = Term(SPLICE, None, tuple(given[at:end]))
        pairs = [(name, taken) for name in wanted[at].children]
        wanted, given = [*wanted[:at], *wanted[at + 1 :]], [*given[:at], *given[end:]]
    if len(wanted) != len(given) or any(map(is_run, (*wanted, *given))):
        return None
    return [*zip(wanted, given, strict=True), *pairs]
