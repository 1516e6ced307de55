"""Checks that each clause stands where it may, and that each name is there for a reason."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from rewrite.errors import Diagnostic, did_you_mean
from rewrite.ir.types import DTYPES
from rewrite.sema import rule_ir as r
from rewrite.sema.module import Module, reach, with_defs

_ANYWHERE = r.Let | r.Require | r.Warn | r.If | r.For | r.Invalid | r.Give


def check_module(module: Module, built_in_fields: Collection[str]) -> Iterator[Diagnostic]:
    for note in module.notes.values():
        if (label := note.name.span.text) in built_in_fields:
            yield Diagnostic(f"`{label}` is a built-in field", note.name.span, "rename it")
    for item in module.items():
        yield from () if isinstance(item, r.Def | r.Param) else _misplaced(item)
    for macro in (*module.patterns.values(), *module.actions.values()):
        if macro.name.span.text in (module.dialect.op_types() or ()):
            message = f"the {module.dialect.name} dialect has an op `{macro.name.span.text}`"
            yield Diagnostic(message, macro.name.span, f"rename the {macro.name.symbol.kind}")
    for let in module.lets.values():
        for name in (name for each in with_defs(let) for name in each.find(r.Ref)):
            if name.symbol.kind == "program" and name.text == "part":
                message = f"`{let.name.text}` is worked out once, but `part` changes"
                yield Diagnostic(message, let.name.span, "make it a `def`")
    for rule in module.rules.values():
        yield from _rule(rule)
    for pipeline in module.pipelines.values():
        yield from _pipeline(pipeline)
    for item in module.items():
        is_value = isinstance(item, r.Param | r.Note | r.Query | r.FileLet)
        if not is_value or isinstance(item, r.Flow):
            continue
        needed = reach(item, through_flows=False)
        flows = sorted(each.name.text for each in needed if isinstance(each, r.Flow))
        if item in needed:
            yield Diagnostic(f"`{item.name.text}` depends on itself", item.name.span)
        elif flows and not isinstance(item, r.FileLet):
            message = f"`{item.name.text}` is worked out before the flow `{flows[0]}` is solved"
            yield Diagnostic(message, item.name.span, "make it a `let` or a `def`")


def _misplaced(item: r.Item) -> Iterator[Diagnostic]:
    kind = item.name.symbol.kind
    for clause in item.find(r.Clause):
        if isinstance(clause, r.Give) and kind != "flow":
            yield Diagnostic("`give` belongs in a flow", clause.span)
        elif kind == "action" and isinstance(clause, r.Step):
            yield Diagnostic(f"`{clause.keyword}` belongs in a pipeline", clause.span)
        elif kind in ("query", "flow", "pattern"):
            consumes = isinstance(clause, r.Match) and kind != "pattern"
            if consumes or isinstance(clause, r.Action | r.Step | r.Group):
                hint = "write `keep`" if consumes else "write `give`" if kind == "flow" else None
                message = f"a {kind} only looks; it cannot `{clause.keyword}`"
                yield Diagnostic(message, clause.span, hint)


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
            if name.text in module.lets:
                hint = "a pattern binds it anew; to compare with the file's `let`, use `where`"
            yield Diagnostic(f"`{name.text}` is used only once", name.span, hint, "warning")


def lone_names_in(rule: r.Routine) -> list[r.Bind]:
    binds: dict[r.Symbol, r.Bind] = {}
    for clause in (each for top in rule.clauses for each in top.find(r.Clause)):
        if isinstance(clause, r.Let | r.For):
            binds |= {bind.symbol: bind for bind in clause.targets if bind.key == bind.text}
        elif isinstance(clause, r.PatternClause | r.Where):
            inside = clause.pattern if isinstance(clause, r.PatternClause) else clause
            binds |= {b.symbol: b for b in inside.find(r.Bind) if b.key == b.text}
    lone = [b for symbol, b in binds.items() if len(symbol.definitions) + len(symbol.uses) == 1]
    counts = (
        Counter(name.text for name in rule.find(r.Name) if name.key != name.text) if lone else {}
    )
    return [b for b in lone if not (b.text.startswith("_") or b.text in DTYPES or b.text in counts)]
