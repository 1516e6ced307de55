"""Which rules a file or a pipeline has, and which of them it makes no sense to test alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rewrite.api import Rules
from rewrite.sema.terms import spelled_name
from rewrite.syntax import tree as s
from rewrite.testing.harness import Harness, harness_for
from rewrite.testing.trees import names_in, with_defs

#: In a rule's `##` description, followed by the reason.
MARK = "Untested:"
_OF_A_SPLIT = frozenset({"part", "parts", "meta", "startup"})


def rules_of(rules: Rules) -> list[str]:
    """Those of the named pipeline or rule, or else those that the file defines or fires."""
    module, program = rules._module, rules._program
    pipelines = [p for p in module.pipelines.values() if p.span.source is module.source]
    own = [rule for rule in module.rules.values() if rule.span.source is module.source]
    if rules._entry_name is not None or not pipelines:
        pipelines, own = [program.entry(rules._entry_name)], []
    found = {*own, *(item for pipeline in pipelines for item in program.needs(pipeline))}
    return [name for name, rule in module.rules.items() if rule in found]


def exemptions(rules: Rules) -> Mapping[str, str]:
    """For each rule that is not meant to keep a program's results by itself, why that is."""
    module, program = rules._module, rules._program
    harness = harness_for(rules._dialect)
    found = {}
    for name, rule in module.rules.items():
        if reason := next(_own_reasons(rule, rules, harness), None):
            found[name] = reason

    # One step of a distribution leaves a program that means nothing until the others are done.
    def distributes(pipeline: s.Pipeline) -> bool:
        items = [pipeline, *program.needs(pipeline)]
        return any(any(item.find(s.Split)) or _talker(item, harness) for item in items)

    users: dict[str, list[s.Pipeline]] = {}
    inner = {step.pipeline.text for p in module.pipelines.values() for step in p.find(s.Run)}
    for name, pipeline in module.pipelines.items():
        for item in program.needs(pipeline) if name not in inner else ():
            if isinstance(item, s.Rule):
                users.setdefault(item.name.text, []).append(pipeline)
    whole = {pipeline for pipeline in module.pipelines.values() if distributes(pipeline)}
    for name, pipelines in users.items():
        if whole.issuperset(pipelines):
            used = next((p for p in pipelines if p.name.text == rules._entry_name), pipelines[0])
            found.setdefault(name, f"it is a step of {used.name.text}, which distributes a program")
    return found


def _own_reasons(rule: s.Rule, rules: Rules, harness: type[Harness]) -> Iterator[str]:
    module = rules._module
    if MARK in rule.doc:
        yield rule.doc.partition(MARK)[2].strip() or "its description says so"
    if talker := _talker(rule, harness):
        yield f"{talker} reaches outside the program"
    items = list(with_defs(rule, module))
    fields = {field.label for item in items for field in item.find(s.Field)}
    if notes := sorted(fields & module.notes.keys()):
        yield f"it works with other rules through the note `{notes[0]}`"
    free = {name for item in items for name in names_in(item)} & _OF_A_SPLIT
    bound = {n for item in items for c in item.find(s.PatternClause) for n in names_in(c.pattern)}
    bound |= {t.text for item in items for c in item.find(s.Let) for t in c.targets}
    bound |= {t.text for item in items for c in item.find(s.For) for t in c.targets}
    if words := sorted(free - bound - module.params.keys()):
        yield f"it reads `{words[0]}`, which only a pipeline gives it"
    if not any(rule.find(s.Action)):
        yield "it changes no program"


def _talker(item: s.Node, harness: type[Harness]) -> str | None:
    clauses = (c for c in item.find(s.Clause) if isinstance(c, s.Match | s.Keep | s.Placing))
    calls = (call for clause in clauses for call in clause.find(s.Call))
    heads = (
        h for c in calls for h in (c.base.operands if isinstance(c.base, s.Choice) else [c.base])
    )
    return next((name for h in heads if (name := spelled_name(h)) and harness.outside(name)), None)
