"""Rules that match the same ops and come to different ends, with nothing to say which is meant.

To put the narrower rule first says so, and so does a pipeline that names them in order.
"""

from __future__ import annotations

from collections.abc import Iterator

from rewrite.errors import Diagnostic
from rewrite.lint.checked_file import CheckedFile
from rewrite.lint.logic import can_hold, is_plain
from rewrite.lint.rewriting import Trial
from rewrite.lint.rivals import Rivals
from rewrite.lint.rule_summary import Summary
from rewrite.lint.shadow import rivals_in, takes_all
from rewrite.lint.terms import Term


def overlaps(file: CheckedFile) -> Iterator[Diagnostic]:
    for batch in (batch for batch in file.batches if batch.step is None):
        rivals, said = rivals_in(batch, file), set[object]()
        places = {summary: at for at, summary in enumerate(rivals.all)}
        for second in rivals.all:
            for first in rivals.of(second.pattern.value, second.pattern, second.facts):
                if places[first] >= places[second] or second.rule in said:
                    break  # One warning for each rule is enough to mend it by.
                example = first.rule is not second.rule and _disputed(first, second, rivals, file)
                if example and not _nested(first, second, file):
                    said.add(second.rule)
                    yield _finding(first, second, example)


def _finding(first: Summary, second: Summary, example: Term) -> Diagnostic:
    one, other = first.rule.name, second.rule.name
    return Diagnostic(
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


def _disputed(one: Summary, other: Summary, rivals: Rivals, file: CheckedFile) -> Term | None:
    for bound in file.unifier.meets(one.pattern, other.pattern):
        own, others = ({f.filled(bound).fixed() for f in each.facts} for each in (one, other))
        facts = sorted(own | others, key=repr)
        if all(map(is_plain, own ^ others)) and can_hold(facts):
            ends = {
                Trial(file.unifier, rivals, list(facts)).settle(result.filled(bound).fixed())
                for result in (one.result, other.result)
                if result is not None
            }
            if len(ends) > 1:
                return max((one.pattern.filled(bound), other.pattern.filled(bound)), key=_size)
    return None


def _size(term: Term) -> int:
    return term.size
