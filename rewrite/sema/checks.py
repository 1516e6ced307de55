"""Checks that each clause stands where it may, and that each name is there for a reason."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from rewrite.errors import Diagnostic, did_you_mean
from rewrite.ir.types import DTYPES
from rewrite.sema import rule_ir as r
from rewrite.sema.module import Module, reach

_ANYWHERE = r.Let | r.Require | r.Warn | r.If | r.For | r.Invalid


def check_module(module: Module, built_in_fields: Collection[str]) -> Iterator[Diagnostic]:
    for note in module.notes.values():
        if note.name.text in built_in_fields:
            yield Diagnostic(f"`{note.name.text}` is a built-in field", note.name.span, "rename it")
    for query in module.queries.values():
        for clause in query.find(r.Clause):
            if isinstance(clause, r.Action | r.Step | r.Group | r.Match):
                message = f"a query only looks; it cannot `{clause.keyword}`"
                hint = "write `keep`" if isinstance(clause, r.Match) else None
                yield Diagnostic(message, clause.span, hint)
    for rule in module.rules.values():
        yield from _rule(rule)
    for pipeline in module.pipelines.values():
        yield from _pipeline(pipeline)
    for item in module.items():
        if isinstance(item, r.Param | r.Note | r.Query) and item in reach(item):
            yield Diagnostic(f"`{item.name.text}` depends on itself", item.name.span)


def _rule(rule: r.Rule) -> Iterator[Diagnostic]:
    acted = grouped = matched = False
    for clause in rule.find(r.Clause):
        if isinstance(clause, r.Step):
            yield Diagnostic(f"`{clause.keyword}` belongs in a pipeline", clause.span)
        elif isinstance(clause, r.Group):
            if acted or grouped or clause not in rule.clauses:
                message = "a rule has one `group by`, before its actions and outside any block"
                yield Diagnostic(message, clause.span)
            grouped = True
        elif isinstance(clause, r.Replace) and not matched:
            hint = "`replace` takes over from the ops of a `match`; to add an op, use `insert`"
            yield Diagnostic("there is nothing to replace", clause.span, hint)
        acted |= isinstance(clause, r.Action)
        matched |= isinstance(clause, r.Match | r.Invalid)


def _pipeline(pipeline: r.Pipeline) -> Iterator[Diagnostic]:
    for clause in pipeline.find(r.Clause):
        if not isinstance(clause, r.Step | _ANYWHERE):
            yield Diagnostic(f"`{clause.keyword}` belongs in a rule", clause.span)
        inner = clause.pipeline.symbol.item if isinstance(clause, r.RunPipeline) else None
        if isinstance(clause, r.RunPipeline) and inner and pipeline in reach(inner):
            yield Diagnostic(f"`{pipeline.name.text}` would run itself", clause.pipeline.span)


def lone_names(module: Module) -> Iterator[Diagnostic]:
    """A name that is bound and never used again is often a typo."""
    for rule in module.rules.values():
        for name in lone_names_in(rule):
            others = {other.text for other in rule.find(r.Name)} - {name.text, rule.name.text}
            hint = did_you_mean(name.text, others) or "write `_` for it"
            yield Diagnostic(f"`{name.text}` is used only once", name.span, hint, "warning")


def lone_names_in(rule: r.Routine) -> list[r.Bind]:
    binds: dict[r.Symbol, r.Bind] = {}
    for clause in (each for top in rule.clauses for each in top.find(r.Clause)):
        if isinstance(clause, r.Let | r.For):
            binds |= {bind.symbol: bind for bind in clause.targets}
        elif isinstance(clause, r.PatternClause | r.Where):
            inside = clause.pattern if isinstance(clause, r.PatternClause) else clause
            binds |= {b.symbol: b for b in inside.find(r.Bind) if b.key == b.text}
    lone = [b for symbol, b in binds.items() if len(symbol.definitions) + len(symbol.uses) == 1]
    counts = (
        Counter(name.text for name in rule.find(r.Name) if name.key != name.text) if lone else {}
    )
    return [b for b in lone if not (b.text.startswith("_") or b.text in DTYPES or b.text in counts)]
