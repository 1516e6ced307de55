"""Which rules a file or a pipeline has, and which of them it makes no sense to test alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rewrite.engine.program import Program
from rewrite.ir.dialect import Dialect, spec_of
from rewrite.sema import rule_ir as r
from rewrite.sema.module import with_defs
from rewrite.testing.harness import Harness, harness_for

#: In a rule's `##` description, followed by the reason.
MARK = "Untested:"
_OF_A_SPLIT = frozenset({"part", "parts", "meta", "startup"})


def rules_of(program: Program) -> list[str]:
    """Those of the named pipeline or rule, or else those that the file defines or fires."""
    module = program.module
    pipelines = list(filter(module.is_own, module.pipelines.values()))
    own = list(filter(module.is_own, module.rules.values()))
    if program.entry_name is not None or not pipelines:
        pipelines, own = [program.entry], []
    found = {*own, *(item for pipeline in pipelines for item in module.needs(pipeline))}
    return [name for name, rule in module.rules.items() if rule in found]


def exemptions(program: Program) -> Mapping[str, str]:
    """For each rule that is not meant to keep a program's results by itself, why that is."""
    module = program.module
    if module.tests and program.dialect.runtime is program.dialect.harness is None:
        return dict.fromkeys(module.rules, "the dialect cannot run a program")
    harness = harness_for(program.dialect)
    found = {}
    for name, rule in module.rules.items():
        if reason := next(_own_reasons(rule, harness), None):
            found[name] = reason
        elif module.tests and (op_type := _undeclared(rule, module.dialect)):
            found[name] = f"nothing says how to run {op_type}, so only `test` items can try it"

    # One step of a distribution leaves a program that means nothing until the others are done.
    def distributes(pipeline: r.Pipeline) -> bool:
        items = [pipeline, *module.needs(pipeline)]
        return any(any(item.find(r.Split)) or _talker(item, harness) for item in items)

    users: dict[str, list[r.Pipeline]] = {}
    inner = {
        step.pipeline.text for p in module.pipelines.values() for step in p.find(r.RunPipeline)
    }
    for name, pipeline in module.pipelines.items():
        for item in module.needs(pipeline) if name not in inner else ():
            if isinstance(item, r.Rule):
                users.setdefault(item.name.text, []).append(pipeline)
    whole = {pipeline for pipeline in module.pipelines.values() if distributes(pipeline)}
    for name, pipelines in users.items():
        if whole.issuperset(pipelines):
            used = next((p for p in pipelines if p.name.text == program.entry_name), pipelines[0])
            found.setdefault(name, f"it is a step of {used.name.text}, which distributes a program")
    return found


def _own_reasons(rule: r.Rule, harness: type[Harness]) -> Iterator[str]:
    if MARK in rule.doc:
        yield rule.doc.partition(MARK)[2].strip() or "its description says so"
    if talker := _talker(rule, harness):
        yield f"{talker} reaches outside the program"
    items = with_defs(rule, r.Param, r.Query)
    if notes := sorted(
        field.label for item in items for field in item.find(r.Field) if _is_set_by_rules(field)
    ):
        yield f"it works with other rules through the note `{notes[0]}`"
    read = {ref.text for item in items for ref in item.find(r.Ref) if ref.symbol.kind == "program"}
    if words := sorted(read & _OF_A_SPLIT):
        yield f"it reads `{words[0]}`, which only a pipeline gives it"
    if not any(rule.find(r.Action)):
        yield "it changes no program"


def _undeclared(rule: r.Rule, dialect: Dialect) -> str | None:
    types = (op_type for head in rule.find(r.Head) for op_type in head.types)
    lacking = (op_type for op_type in types if spec_of(dialect, op_type) is None)
    return next(lacking, None) if dialect.op_types() is None else None


def _is_set_by_rules(field: r.Field) -> bool:
    return field.note is not None and field.note.kind == "note"


def _talker(item: r.Node, harness: type[Harness]) -> str | None:
    clauses = (c for c in item.find(r.Clause) if isinstance(c, r.Match | r.Keep | r.Placing))
    types = (type for clause in clauses for head in clause.find(r.Head) for type in head.types)
    return next(filter(harness.outside, types), None)
