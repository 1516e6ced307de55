"""Finds the rules that may match a term without trying each of those with its root op."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from rewrite.lint.logic import can_hold
from rewrite.lint.rule_summary import Summary
from rewrite.lint.terms import CONST, OP, Term
from rewrite.lint.unification import Unifier


class Rivals:
    """The exact summaries of a batch. Two that pin one thing to different values never meet."""

    def __init__(self, summaries: Iterable[Summary], unifier: Unifier) -> None:
        self._unifier = unifier
        #: In the batch's order.
        self.all = [each for each in summaries if each.is_exact and can_hold(each.facts)]
        self._by_root: dict[str | None, list[int]] = {}
        self._pinned: dict[Hashable, dict[Hashable, list[int]]] = {}
        self._free: dict[Hashable, list[int]] = {}
        for at, summary in enumerate(self.all):
            self._by_root.setdefault(root := summary.pattern.value, []).append(at)
            for place, value in self._pins(summary.pattern, summary.facts):
                self._pinned.setdefault((root, place), {}).setdefault(value, []).append(at)

    def of(self, root: str | None, term: Term, facts: Sequence[Term]) -> list[Summary]:
        """Those with this root that may match the term, given the facts. In the batch's order."""
        found = self._by_root.get(root, [])
        for place, value in self._pins(term, facts) if len(found) > 1 else ():
            if (pinned := self._pinned.get((root, place))) is not None:
                if (root, place) not in self._free:
                    taken = {at for each in pinned.values() for at in each}
                    self._free[root, place] = [x for x in self._by_root[root] if x not in taken]
                same, free = pinned.get(value, []), self._free[root, place]
                found = [*same, *free] if len(same) + len(free) < len(found) else found
        return [self.all[at] for at in sorted(set(found))]

    def _pins(self, term: Term, facts: Sequence[Term]) -> list[tuple[Hashable, Hashable]]:
        """Whole numbers and text that attributes must have, and the ops that make operands."""
        known = {
            sides[0]: sides[1]
            for fact in facts
            if (fact.kind, fact.value) == ("Compare", ("==",))
            for sides in (fact.children, fact.children[::-1])
            if sides[1].kind == CONST
        }
        held = {name: known.get(x, x) for name, x in term.labelled("Attribute").items()}
        pins: list[tuple[Hashable, Hashable]] = [
            (name, x.value)
            for name, x in held.items()
            if x.kind == CONST and type(x.value) in (int, str)
        ]
        operands = term.operands
        if all(x.kind not in ("Star", "Dots") for x in operands):
            made = [(at, x.value) for at, x in enumerate(operands) if x.kind == OP and x.value]
            pins += made if len(operands) == 1 or not self._unifier.may_commute(term) else []
        return pins
