"""Rules that can never fire, whatever other rules there are."""

from __future__ import annotations

from collections.abc import Iterator

from rewrite.errors import Diagnostic
from rewrite.lint.checked_file import Subject
from rewrite.lint.logic import can_hold
from rewrite.lint.ops import items_of
from rewrite.lint.rule_summary import Sketch
from rewrite.syntax import tree as s


def contradictions(subject: Subject) -> Iterator[Diagnostic]:
    for rule in subject.routines:
        sketches = subject.sketches(rule)
        if sketches and not any(can_hold(sketch.facts) for sketch in sketches):
            yield _conflict(sketches[0])
        yield from _own_results(rule, subject)
        yield from _excluded(rule)
        if isinstance(rule, s.Rule) and not any(map(_has_effect, rule.find(s.Clause))):
            hint = "add an action, such as `replace`"
            message = f"`{rule.name.text}` does nothing with what it finds"
            yield Diagnostic(message, rule.name.span, hint, "warning")


def _has_effect(clause: s.Clause) -> bool:
    return isinstance(clause, s.Action | s.Match | s.Require | s.Warn | s.Step)


def _never(rule: s.Routine) -> str:
    return f"`{rule.name.text}` can never {'fire' if isinstance(rule, s.Rule) else 'match'}"


def _conflict(sketch: Sketch) -> Diagnostic:
    """Points at as few conditions as still contradict each other."""
    needed = list(dict.fromkeys(expr for _, expr in sketch.conditions))
    for spare in reversed(needed):
        if not can_hold([t for t, expr in sketch.conditions if expr in needed and expr != spare]):
            needed = [expr for expr in needed if expr is not spare]
    *earlier, last = needed
    cause = "this contradicts an earlier condition" if earlier else "this is never true"
    related = tuple((expr.span, "this must hold too") for expr in earlier)
    return Diagnostic(f"{_never(sketch.rule)}: {cause}", last.span, None, "warning", related)


def _own_results(rule: s.Routine, subject: Subject) -> Iterator[Diagnostic]:
    for mention in subject.ops.mentions(rule):
        term = mention.term
        if mention.is_new or isinstance(mention.clause, s.Unless) or term.results is None:
            continue
        read = {each.text for each in items_of(term.operands) if isinstance(each, s.Name)} - {"_"}
        for name in items_of(term.results):
            if isinstance(name, s.Name) and name.text in read:
                message = f"{_never(rule)}: no op reads its own result"
                hint = "an overwrite makes a new value; give it another name, and compare `.name`"
                yield Diagnostic(message, name.span, hint, "warning")


def _excluded(rule: s.Routine) -> Iterator[Diagnostic]:
    found: dict[str, s.PatternClause] = {}
    for clause in rule.clauses:
        if not isinstance(clause, s.PatternClause) or clause.condition is not None:
            continue
        text = "".join(clause.pattern.span.text.split())
        if not isinstance(clause, s.Unless):
            found[text] = clause
        elif text in found:
            related = ((found[text].pattern.span, "which is this"),)
            message = f"{_never(rule)}: it rules out the op that it asks for"
            yield Diagnostic(message, clause.pattern.span, None, "warning", related)
