"""Rules that undo each other, or feed on their own results, so that a `repeat` never ends."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rewrite.errors import Diagnostic
from rewrite.lint.checked_file import CheckedFile
from rewrite.lint.rewriting import Trial
from rewrite.lint.rule_summary import Summary
from rewrite.lint.shadow import rivals_in
from rewrite.sema.rule_ir import Name

_MOST_SHOWN = 4


def loops(file: CheckedFile) -> Iterator[Diagnostic]:
    seen: set[frozenset[object]] = set()
    for batch in (batch for batch in file.batches if batch.repeats):
        rivals = rivals_in(batch, file)
        for start in rivals.all:
            trial = Trial(file.unifier, rivals, [fact.fixed() for fact in start.facts])
            if trial.settle(start.pattern.fixed()) is not None:
                continue
            came_back = trial.terms[-1] in trial.terms[:-1]
            first = trial.terms.index(trial.terms[-1]) if came_back else 0
            culprits = trial.fired[first:] if came_back else _feeding_each_other(trial.fired)
            rules = frozenset(summary.rule for summary in culprits)
            if rules and rules not in seen:
                seen.add(rules)
                yield _finding(culprits, trial, first, came_back)


def _feeding_each_other(fired: Sequence[Summary]) -> list[Summary]:
    """The rules that form a cycle. A long chain of rules that each expand an op does end."""

    def feeds(one: Summary, other: Summary) -> bool:
        made = one.result.op_types() if one.result else set()
        return not made.isdisjoint(other.pattern.op_types())

    # What fired only at the outset is no part of it.
    left = list(dict.fromkeys(each for each in fired[len(fired) // 2 :] if fired.count(each) > 2))
    while True:
        kept = [
            each
            for each in left
            if any(feeds(each, other) for other in left) and any(feeds(o, each) for o in left)
        ]
        if kept == left:
            return kept
        left = kept


def _finding(culprits: Sequence[Summary], trial: Trial, first: int, came_back: bool) -> Diagnostic:
    here, *others = sorted({summary.rule.name for summary in culprits}, key=_position)
    names = [f"`{name.text}`" for name in (here, *others)]
    cause = f"{names[0]} keeps firing on its own result"
    if others:
        verb = "undo each other" if came_back else "undo or feed each other"
        cause = f"{', '.join(names[:-1])} and {names[-1]} {verb}"
    shown = [str(term) for term in trial.terms[first : first + _MOST_SHOWN]]
    course = " => ".join(text for text in shown if len(text) < 100) + " => ..."
    return Diagnostic(
        f"{cause}, in a loop that never settles",
        here.span,
        f"{course}; add a `where` that ends it, or fire with `once`",
        "warning",
        tuple((name.span, "this takes part too") for name in others),
    )


def _position(name: Name) -> tuple[str, int]:
    return name.span.source.name, name.span.start
