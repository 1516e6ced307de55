"""Rules that never get their turn, because another takes all that they would match."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rewrite.errors import Diagnostic
from rewrite.lint.checked_file import Batch, CheckedFile
from rewrite.lint.logic import follows
from rewrite.lint.rivals import Rivals
from rewrite.lint.rule_summary import Summary
from rewrite.lint.terms import OP, Term
from rewrite.sema import rule_ir as r


def shadowed_rules(file: CheckedFile) -> Iterator[Diagnostic]:
    rivals: dict[r.Rule, list[r.Routine | None]] = {}
    for batch in file.batches:
        others = rivals_in(batch, file)
        made = _made(batch.rules)
        for rule in dict.fromkeys(batch.rules):
            summaries = file.summaries(rule)
            found = [_rival(summary, batch, others, made, file) for summary in summaries]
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


def rivals_in(batch: Batch, file: CheckedFile) -> Rivals:
    summaries = (each for rule in dict.fromkeys(batch.rules) for each in file.summaries(rule))
    return Rivals(summaries, file.unifier)


def takes_all(general: Summary, term: Term, facts: Sequence[Term], file: CheckedFile) -> bool:
    """Whether the rule fires at the root of all that the term, given the facts, stands for."""
    fixed = [fact.fixed() for fact in facts]
    return any(
        all(follows(fact.filled(bound), fixed) for fact in general.facts)
        for bound in file.unifier.covers(general.pattern, term.fixed())
    )


def _rival(
    summary: Summary,
    batch: Batch,
    others: Rivals,
    made: set[str | None],
    file: CheckedFile,
) -> r.Routine | None:
    for part in summary.pattern.sure_ops():
        for other in (
            x for root in (part.value, None) for x in others.of(root, part, summary.facts)
        ):
            lead = batch.turns[summary.rule] - batch.turns[other.rule]
            if not lead or not other.op_types <= summary.op_types:
                continue
            if not batch.repeats:  # What fires in between may bring new matches about.
                is_first = lead == 1 and _made([other.rule]).isdisjoint({part.value, None})
            elif part is summary.pattern:
                is_first = lead > 0
            else:  # An operand has its turn before its reader, unless a rule has just made it.
                is_first = made.isdisjoint({part.value, None})
            may_pass = _may_change_nothing(other) or (
                other.can_be_blocked and not summary.can_be_blocked
            )
            if is_first and not may_pass and takes_all(other, part, summary.facts, file):
                return other.rule
    return None


def _may_change_nothing(summary: Summary) -> bool:
    """Replacing an op with one of the same type may change nothing, which is no firing."""
    assert summary.result is not None
    same_type = summary.result.kind == OP and summary.result.value == summary.pattern.value
    return same_type and len(list(summary.pattern.sure_ops())) == 1


def _made(rules: Sequence[r.Routine]) -> set[str | None]:
    """The types of the ops that the rules make. None stands for any that they compute or change."""
    made = [op.head.types for rule in rules for op in rule.find(r.NewOp)]
    changes = any(
        isinstance(c, r.Set | r.Redirect | r.Inline) for rule in rules for c in rule.find(r.Action)
    )
    found: set[str | None] = {type for types in made for type in types or [None]}
    return found | {None} if changes else found
