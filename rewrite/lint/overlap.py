"""Rules that match the same ops and come to different ends, with nothing to say which is meant.

To put the narrower rule first says so, and so does a pipeline that names them in order.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from rewrite.errors import Diagnostic
from rewrite.lint.checked_file import CheckedFile
from rewrite.lint.logic import can_hold, is_plain
from rewrite.lint.rewriting import Trial
from rewrite.lint.rule_summary import Summary
from rewrite.lint.shadow import summaries_by_root, takes_all
from rewrite.lint.terms import Term


def overlaps(file: CheckedFile) -> Iterator[Diagnostic]:
    for batch in (batch for batch in file.batches if batch.step is None):
        by_root = summaries_by_root(batch, file)
        pairs = (pair for summaries in by_root.values() for pair in combinations(summaries, 2))
        for first, second in pairs:
            if first.rule is second.rule:
                continue
            example = _disputed(first, second, by_root, file)
            if example is not None and not _nested(first, second, file):
                one, other = first.rule.name, second.rule.name
                yield Diagnostic(
                    f"`{one.text}` and `{other.text}` overlap, and their results differ",
                    other.span,
                    f"both match {example}; part them with a `where`, or choose their order in a "
                    f"pipeline: `repeat {one.text}, {other.text}`",
                    "warning",
                    ((one.span, "this wins, only because it stands first"),),
                )


def _nested(one: Summary, other: Summary, file: CheckedFile) -> bool:
    """If the second is the narrower, it is shadowed, and that is reported as such."""
    return takes_all(other, one.pattern, one.facts, file) or takes_all(
        one, other.pattern, other.facts, file
    )


def _disputed(
    one: Summary, other: Summary, by_root: Mapping[str | None, Sequence[Summary]], file: CheckedFile
) -> Term | None:
    for bound in file.unifier.meets(one.pattern, other.pattern):
        own, others = ({f.filled(bound).fixed() for f in each.facts} for each in (one, other))
        facts = sorted(own | others, key=repr)
        if all(map(is_plain, own ^ others)) and can_hold(facts):
            ends = {
                Trial(file.unifier, by_root, list(facts)).settle(result.filled(bound).fixed())
                for result in (one.result, other.result)
                if result is not None
            }
            if len(ends) > 1:
                return max((one.pattern.filled(bound), other.pattern.filled(bound)), key=_size)
    return None


def _size(term: Term) -> int:
    return term.size
