"""Rules that never get their turn, because another takes all that they would match."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rewrite.errors import Diagnostic
from rewrite.lint.checked_file import Batch, Subject
from rewrite.lint.logic import can_hold, follows
from rewrite.lint.rule_summary import Sketch
from rewrite.lint.terms import OP, Tree
from rewrite.syntax import tree as s


def shadowed_rules(subject: Subject) -> Iterator[Diagnostic]:
    rivals: dict[s.Rule, list[s.Routine | None]] = {}
    for batch in subject.batches:
        by_root = sketches_by_root(batch, subject)
        made = _made(batch.rules, subject)
        for rule in dict.fromkeys(batch.rules):
            sketches = subject.sketches(rule)
            found = [_rival(sketch, batch, by_root, made, subject) for sketch in sketches]
            rivals.setdefault(rule, []).extend(found or [None])
    for rule, found in rivals.items():
        if all(found):  # In every step that names it, and for each of its alternatives.
            takers = [rival.name for rival in dict.fromkeys(found) if rival]
            names = " or ".join(f"`{name.text}`" for name in takers)
            yield Diagnostic(
                f"`{rule.name.text}` can never fire: it is shadowed by {names}",
                rule.name.span,
                f"narrow {names} with a `where`, or let `{rule.name.text}` fire before it",
                "warning",
                tuple((name.span, "wherever the two overlap, this fires first") for name in takers),
            )


def sketches_by_root(batch: Batch, subject: Subject) -> dict[str | None, list[Sketch]]:
    """The exact ones, in the batch's order."""
    found: dict[str | None, list[Sketch]] = {}
    for rule in dict.fromkeys(batch.rules):
        for sketch in subject.sketches(rule):
            if sketch.is_exact and can_hold(sketch.facts):
                found.setdefault(sketch.pattern.value, []).append(sketch)
    return found


def takes_all(general: Sketch, tree: Tree, facts: Sequence[Tree], subject: Subject) -> bool:
    """Whether the rule fires at the root of all that the tree, given the facts, stands for."""
    fixed = [fact.fixed() for fact in facts]
    return any(
        all(follows(fact.filled(bound), fixed) for fact in general.facts)
        for bound in subject.matcher.covers(general.pattern, tree.fixed())
    )


def _rival(
    sketch: Sketch,
    batch: Batch,
    by_root: dict[str | None, list[Sketch]],
    made: set[str | None],
    subject: Subject,
) -> s.Routine | None:
    for part in sketch.pattern.sure_ops():
        for other in by_root.get(part.value, []) + by_root.get(None, []):
            lead = batch.turns[sketch.rule] - batch.turns[other.rule]
            if not lead or not other.op_types <= sketch.op_types:
                continue
            if not batch.repeats:  # What fires in between may bring new matches about.
                is_first = lead == 1 and _made([other.rule], subject).isdisjoint({part.value, None})
            elif part is sketch.pattern:
                is_first = lead > 0
            else:  # An operand has its turn before its reader, unless a rule has just made it.
                is_first = made.isdisjoint({part.value, None})
            may_pass = _may_change_nothing(other) or (
                other.can_be_blocked and not sketch.can_be_blocked
            )
            if is_first and not may_pass and takes_all(other, part, sketch.facts, subject):
                return other.rule
    return None


def _may_change_nothing(sketch: Sketch) -> bool:
    """To put one op for another of its type may be no firing at all."""
    assert sketch.result is not None
    same_type = sketch.result.kind == OP and sketch.result.value == sketch.pattern.value
    return same_type and len(list(sketch.pattern.sure_ops())) == 1


def _made(rules: Sequence[s.Routine], subject: Subject) -> set[str | None]:
    """The types of the ops that the rules make. None stands for any that they compute or change."""
    mentions = [m for rule in rules for m in subject.ops.mentions(rule) if m.is_new]
    changes = any(
        isinstance(c, s.Set | s.Redirect | s.Inline) for rule in rules for c in rule.find(s.Action)
    )
    found: set[str | None] = {type for m in mentions for type in m.types or [None]}
    return found | {None} if changes else found
