"""Rules that undo each other, or feed on their own results, so that a `repeat` never ends."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rewrite.errors import Diagnostic
from rewrite.lint.checked_file import Subject
from rewrite.lint.rewriting import Trial
from rewrite.lint.rule_summary import Sketch
from rewrite.lint.shadow import sketches_by_root
from rewrite.syntax.tree import Name

_MOST_SHOWN = 4


def loops(subject: Subject) -> Iterator[Diagnostic]:
    seen: set[frozenset[object]] = set()
    for batch in (batch for batch in subject.batches if batch.repeats):
        by_root = sketches_by_root(batch, subject)
        for start in (sketch for sketches in by_root.values() for sketch in sketches):
            trial = Trial(subject.matcher, by_root, [fact.fixed() for fact in start.facts])
            if trial.settle(start.pattern.fixed()) is not None:
                continue
            came_back = trial.trees[-1] in trial.trees[:-1]
            first = trial.trees.index(trial.trees[-1]) if came_back else 0
            culprits = trial.fired[first:] if came_back else _feeding_each_other(trial.fired)
            rules = frozenset(sketch.rule for sketch in culprits)
            if rules and rules not in seen:
                seen.add(rules)
                yield _finding(culprits, trial, first, came_back)


def _feeding_each_other(fired: Sequence[Sketch]) -> list[Sketch]:
    """A long run may be a mere chain of rules that each expand an op. That has an end."""

    def feeds(one: Sketch, other: Sketch) -> bool:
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


def _finding(culprits: Sequence[Sketch], trial: Trial, first: int, came_back: bool) -> Diagnostic:
    here, *others = sorted({sketch.rule.name for sketch in culprits}, key=_position)
    names = [f"`{name.text}`" for name in (here, *others)]
    cause = f"{names[0]} keeps firing on its own result"
    if others:
        verb = "undo each other" if came_back else "undo or feed each other"
        cause = f"{', '.join(names[:-1])} and {names[-1]} {verb}"
    shown = [str(tree) for tree in trial.trees[first : first + _MOST_SHOWN]]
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
