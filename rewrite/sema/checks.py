"""Checks that each clause stands where it may, and that each name is there for a reason."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from rewrite.errors import Diagnostic, did_you_mean
from rewrite.eval.fields import BUILT_IN
from rewrite.ir.types import DTYPES
from rewrite.sema.module import Module
from rewrite.sema.terms import spelled_name
from rewrite.syntax import tree as s

_ANYWHERE = s.Let | s.Require | s.Warn | s.If | s.For


def check_structure(module: Module) -> Iterator[Diagnostic]:
    for note in module.notes.values():
        if note.name.text in BUILT_IN:
            yield Diagnostic(f"`{note.name.text}` is a built-in field", note.name.span, "rename it")
    for query in module.queries.values():
        for clause in query.find(s.Clause):
            if isinstance(clause, s.Action | s.Step | s.Group | s.Match):
                hint = "write `keep`" if isinstance(clause, s.Match) else None
                yield Diagnostic(
                    f"a query only looks; it cannot `{clause.keyword}`", clause.span, hint
                )
    for rule in module.rules.values():
        yield from _rule(rule)
    for pipeline in module.pipelines.values():
        yield from _pipeline(pipeline, module)


def _rule(rule: s.Rule) -> Iterator[Diagnostic]:
    acted = grouped = matched = False
    for clause in rule.find(s.Clause):
        if isinstance(clause, s.Step):
            yield Diagnostic(f"`{clause.keyword}` belongs in a pipeline", clause.span)
        elif isinstance(clause, s.Group):
            if acted or grouped or clause not in rule.clauses:
                message = "a rule has one `group by`, before its actions and outside any block"
                yield Diagnostic(message, clause.span)
            grouped = True
        elif isinstance(clause, s.Replace) and not matched:
            hint = "`replace` takes over from the ops of a `match`; to add an op, use `insert`"
            yield Diagnostic("there is nothing to replace", clause.span, hint)
        acted |= isinstance(clause, s.Action)
        matched |= isinstance(clause, s.Match)


def _pipeline(pipeline: s.Pipeline, module: Module) -> Iterator[Diagnostic]:
    for clause in pipeline.find(s.Clause):
        if not isinstance(clause, s.Step | _ANYWHERE):
            yield Diagnostic(f"`{clause.keyword}` belongs in a rule", clause.span)
        for name in clause.rules if isinstance(clause, s.Fire) else ():
            if name.text not in module.rules:
                hint = did_you_mean(name.text, module.rules)
                yield Diagnostic(f"unknown rule `{name.text}`", name.span, hint)
        if isinstance(clause, s.Run):
            name = clause.pipeline
            if name.text not in module.pipelines:
                hint = did_you_mean(name.text, module.pipelines)
                yield Diagnostic(f"unknown pipeline `{name.text}`", name.span, hint)
            elif pipeline.name.text in _run_by(name.text, module):
                yield Diagnostic(f"`{pipeline.name.text}` would run itself", name.span)


def _run_by(start: str, module: Module) -> set[str]:
    found, pending = {start}, [start]
    while pending:
        pipeline = module.pipelines.get(pending.pop())
        names = {step.pipeline.text for step in pipeline.find(s.Run)} if pipeline else set()
        pending += names - found
        found |= names
    return found


def lone_names(module: Module) -> Iterator[Diagnostic]:
    """A name that is bound and never used again is often a slip."""
    for rule in module.rules.values():
        for name in lone_names_in(rule, module):
            others = {other.text for other in rule.find(s.Name)} - {name.text, rule.name.text}
            hint = did_you_mean(name.text, others) or "write `_` for it"
            yield Diagnostic(f"`{name.text}` is used only once", name.span, hint, "warning")


def lone_names_in(rule: s.Routine, module: Module) -> Iterator[s.Name]:
    heads = {name for call in rule.find(s.Call) for name in _op_names(call.base)}
    counts = Counter(name.text for name in rule.find(s.Name) if name is not rule.name)
    parts = (part for clause in rule.find(s.Clause) for part in _binding_parts(clause))
    for name in (name for part in parts for name in _holes(part)):
        exempt = name.text.startswith("_") or name.text in module.params or name.text in DTYPES
        if counts[name.text] == 1 and name not in heads and not exempt:
            yield name


def _op_names(head: s.Expr) -> Iterator[s.Name]:
    if isinstance(head, s.Choice) or spelled_name(head) is not None:
        yield from head.find(s.Name)


def _binding_parts(clause: s.Clause) -> list[s.Expr]:
    if isinstance(clause, s.PatternClause):
        return [clause.pattern]
    if isinstance(clause, s.Let | s.For):
        return list(clause.targets)
    if isinstance(clause, s.Where):
        tests = (test for test in clause.find(s.Compare) if test.operators == ("is",))
        return [test.operands[1] for test in tests]
    return []


def _holes(pattern: s.Node) -> Iterator[s.Name]:
    """The names that stand where a pattern binds, not those that it computes with."""
    if isinstance(pattern, s.Name):
        yield pattern
    elif not isinstance(pattern, s.Field | s.Arithmetic | s.Comprehension | s.Ternary):
        for child in pattern.children():
            yield from _holes(child)
