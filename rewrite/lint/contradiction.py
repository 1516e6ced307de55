"""Rules that can never fire, whatever other rules there are."""

from __future__ import annotations

from collections.abc import Iterator

from rewrite.errors import Diagnostic
from rewrite.lint.checked_file import CheckedFile
from rewrite.lint.logic import can_hold
from rewrite.lint.rule_summary import Summary
from rewrite.sema import rule_ir as r


def contradictions(file: CheckedFile) -> Iterator[Diagnostic]:
    for rule in file.routines:
        summaries = file.summaries(rule)
        if summaries and not any(can_hold(summary.facts) for summary in summaries):
            yield _conflict(summaries[0])
        yield from _own_results(rule)
        yield from _excluded(rule)
        yield from _compared_with_none(rule)
        if isinstance(rule, r.Rule) and not any(map(_has_effect, rule.find(r.Clause))):
            hint = "add an action, such as `replace`"
            message = f"`{rule.name.text}` does nothing with what it finds"
            yield Diagnostic(message, rule.name.span, hint, "warning")


def _has_effect(clause: r.Clause) -> bool:
    return isinstance(clause, r.Action | r.Match | r.Require | r.Warn | r.Step | r.Invalid)


def _never(rule: r.Routine) -> str:
    return f"`{rule.name.text}` can never {'fire' if isinstance(rule, r.Rule) else 'match'}"


def _conflict(summary: Summary) -> Diagnostic:
    """Points at as few conditions as still contradict each other."""
    needed = list(dict.fromkeys(expr for _, expr in summary.conditions))
    for spare in reversed(needed):
        if not can_hold([t for t, expr in summary.conditions if expr in needed and expr != spare]):
            needed = [expr for expr in needed if expr is not spare]
    *earlier, last = needed
    cause = "this contradicts an earlier condition" if earlier else "this is never true"
    related = tuple((expr.span, "this must hold too") for expr in earlier)
    return Diagnostic(f"{_never(summary.rule)}: {cause}", last.span, None, "warning", related)


def _own_results(rule: r.Routine) -> Iterator[Diagnostic]:
    clauses = (each for each in rule.find(r.PatternClause) if not isinstance(each, r.Unless))
    for op in (op for clause in clauses for op in clause.find(r.OpPattern)):
        names = (each.value if isinstance(each, r.Same) else each for each in op.operands.items)
        read = {name.symbol for name in names if isinstance(name, r.Name)}
        for name in op.results.items if op.results else ():
            if isinstance(name, r.Same) and name.value.symbol in read:
                message = f"{_never(rule)}: no op reads its own result"
                hint = "an overwrite makes a new value; give it another name, and compare `.name`"
                yield Diagnostic(message, name.span, hint, "warning")


def _compared_with_none(rule: r.Routine) -> Iterator[Diagnostic]:
    """In `add((f(x, c) | x), c)`, the second option leaves `c` none, and no operand is that."""
    for op in rule.find(r.OpPattern):
        unset: set[r.Symbol] = set()
        for item in op.operands.items:
            if isinstance(item, r.Same) and item.value.symbol in unset:
                message = (
                    f"an option before this leaves `{item.value.text}` none, so it cannot match"
                )
                hint = "give the alternatives for the whole op: `(f(g(x, c), c) | f(x, c))`"
                yield Diagnostic(message, item.span, hint, "warning")
            unset.update(item.unset if isinstance(item, r.Alternatives) else ())


def _excluded(rule: r.Routine) -> Iterator[Diagnostic]:
    found: dict[str, r.PatternClause] = {}
    for clause in rule.clauses:
        if not isinstance(clause, r.PatternClause) or clause.condition is not None:
            continue
        text = "".join(clause.pattern.span.text.split())
        if not isinstance(clause, r.Unless):
            found[text] = clause
        elif text in found:
            related = ((found[text].pattern.span, "which is this"),)
            message = f"{_never(rule)}: it rules out the op that it asks for"
            yield Diagnostic(message, clause.pattern.span, None, "warning", related)
