"""Lets rules loose on a term, to see where they end."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import Factory, define

from rewrite.lint.logic import can_hold, follows, is_plain
from rewrite.lint.rivals import Rivals
from rewrite.lint.rule_summary import Summary
from rewrite.lint.terms import CONST, COUNT, GIVEN, OP, Term
from rewrite.lint.unification import Unifier

_MOST_FIRINGS = 40
_LARGEST = 300
_STRUCTURE = (
    OP,
    "Port",
    "Attribute",
    "ListOf",
    "Star",
    "Rest",
    "Maybe",
    "Dots",
    CONST,
    COUNT,
    GIVEN,
)


@define
class Trial:
    """One run on an example. What a rule asks of the example's inputs is granted, if it can be."""

    unifier: Unifier
    rivals: Rivals
    facts: list[Term]
    #: Each term, and the rule that made the next from it.
    terms: list[Term] = Factory(list)
    fired: list[Summary] = Factory(list)

    def settle(self, term: Term) -> Term | None:
        """None if it comes back to where it was, or is still going after a long while."""
        while term not in self.terms and len(self.fired) < _MOST_FIRINGS and term.size < _LARGEST:
            self.terms.append(term)
            step = next(self._steps(term), None)
            if step is None:
                return term
            self.fired.append(step[0])
            term = step[1]
        self.terms.append(term)
        return None

    def _steps(self, term: Term) -> Iterator[tuple[Summary, Term]]:
        """Operands first, as in program order."""
        for i, child in enumerate(term.children if term.kind in (OP, "Port") else ()):
            for summary, new in self._steps(child):
                yield (
                    summary,
                    term.with_children([*term.children[:i], new, *term.children[i + 1 :]]),
                )
        for summary in self.rivals.of(term.value, term, self.facts) if term.kind == OP else ():
            for bound in self.unifier.meets(summary.pattern, term):
                assert summary.result is not None
                new = summary.result.filled(bound)
                if _differs(term, new) and self._grant([f.filled(bound) for f in summary.facts]):
                    yield summary, new

    def _grant(self, conditions: list[Term]) -> bool:
        further = [
            each for each in conditions if not (_is_steady(each) and follows(each, self.facts))
        ]
        if not all(map(is_plain, further)) or not can_hold([*self.facts, *further]):
            return False
        self.facts += further
        return True


def _is_steady(condition: Term) -> bool:
    """Whether a firing leaves it as true as it was."""
    fields = {part.value for part in condition.walk() if part.kind == "Field"}
    return fields.isdisjoint({"readers", "producer", "is_output", "previous", "next"})


def _differs(old: Term, new: Term) -> bool:
    """A firing that changes nothing does not count, and what is computed may be what was there."""
    if old.kind not in _STRUCTURE or new.kind not in _STRUCTURE:
        return OP in (old.kind, new.kind)
    if (old.kind, old.value, len(old.children)) != (new.kind, new.value, len(new.children)):
        return True
    return any(map(_differs, old.children, new.children))
