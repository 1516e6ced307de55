"""A rule file, checked and compiled, and how it is run from start to end."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from rewrite.engine import driver
from rewrite.engine.log import Event, Observer
from rewrite.engine.pipeline import PipelineCompiler
from rewrite.engine.rule import compile_rule
from rewrite.engine.run import Run
from rewrite.errors import Diagnostic, RewriteError, Span, did_you_mean
from rewrite.eval.budget import TooMuchWork
from rewrite.eval.builtins import Function
from rewrite.eval.context import CONTEXT, Evaluate
from rewrite.eval.data import NoValue
from rewrite.eval.expressions import compile_value
from rewrite.eval.params import ParamType, checked, param_type
from rewrite.ir import project
from rewrite.ir.dialect import Dialect
from rewrite.ir.unit import Unit
from rewrite.sema.checks import check_structure, lone_names
from rewrite.sema.module import Module
from rewrite.sema.scope import Globals
from rewrite.syntax import tree as s


class Program:
    def __init__(
        self, module: Module, dialect: Dialect, plug_ins: Mapping[str, Function], traced: bool
    ) -> None:
        self.module = module
        shared = self._shared = Globals(module, dialect, plug_ins, traced=traced)
        shared.diagnostics += check_structure(module)
        self.param_types = {
            name: ParamType(kind, optional=True) for name, kind in dialect.options.items()
        }
        self._defaults: dict[s.Item, Evaluate] = {}
        try:
            self._compile()
        except RecursionError:
            span = Span(module.source, 0, 0)
            shared.diagnostics.append(Diagnostic("a rule is too large", span, "split it up"))
        faults = sorted(dict.fromkeys(shared.diagnostics), key=_source_order)
        if any(fault.severity == "error" for fault in faults):
            raise RewriteError(faults)
        self.warnings = sorted([*faults, *lone_names(module)], key=_source_order)

    def _compile(self) -> None:
        module, shared = self.module, self._shared
        for name, param in module.params.items():
            try:
                self.param_types[name] = param_type(param.type)
            except RewriteError as error:
                shared.diagnostics += error.diagnostics
        settings: list[s.Param | s.Note] = [*module.params.values(), *module.notes.values()]
        for each in settings:
            if each.default is not None:
                self._defaults[each] = compile_value(each.default, shared.scope_of(each))
        for name, definition in module.defs.items():
            scope = shared.scope_of(definition)
            for parameter in definition.parameters:
                scope.bind(parameter.text)
            shared.bodies[name] = compile_value(definition.value, scope)
        self._queries = {
            name: compile_rule(query, shared) for name, query in module.queries.items()
        }
        self.rules = {name: compile_rule(rule, shared) for name, rule in module.rules.items()}
        self._steps = steps = PipelineCompiler(shared, self.rules)
        for name, pipeline in module.pipelines.items():
            steps.pipelines[name] = steps.compile(pipeline, pipeline.clauses)
        self._requirements = [steps.compile(each, [each]) for each in module.requirements]
        for item in module.items():
            if not isinstance(item, s.Def | s.Pipeline) and item in shared.reach(item).items:
                message = f"`{item.name.text}` depends on itself"
                shared.diagnostics.append(Diagnostic(message, item.name.span))

    def entry(self, name: str | None) -> s.Pipeline:
        """The named pipeline or rule, or else what the file as a whole does."""
        module = self.module
        if name in module.pipelines:
            return module.pipelines[name]
        if name in module.rules:
            return self._repeating([module.rules[name]])
        own = [p for p in module.pipelines.values() if p.span.source is module.source]
        if name is None and not own:
            steps = [step for p in module.pipelines.values() for step in p.find(s.Fire)]
            claimed = {rule.text for step in steps for rule in step.rules}
            return self._repeating(
                rule
                for name, rule in module.rules.items()
                if rule.span.source is module.source or name not in claimed
            )
        inner = {step.pipeline.text for pipeline in own for step in pipeline.find(s.Run)}
        outer = [pipeline for pipeline in own if pipeline.name.text not in inner]
        if name is None and len(outer) == 1:
            return outer[0]
        listed = "choose one with FILE:NAME from " + ", ".join([*module.pipelines] or module.rules)
        if name is None:
            raise RewriteError(f"{module.source.name} has several pipelines", hint=listed)
        hint = did_you_mean(name, [*module.pipelines, *module.rules]) or listed
        raise RewriteError(f"{module.source.name} has no pipeline or rule `{name}`", hint=hint)

    def _repeating(self, rules: Iterable[s.Rule]) -> s.Pipeline:
        span, names = Span(self.module.source, 0, 0), tuple(rule.name for rule in rules)
        label = " ".join(["repeat", *(name.text for name in names)])
        pipeline = s.Pipeline(span, s.Name(span, label), (s.Repeat(span, names),))
        self._steps.pipelines[label] = self._steps.compile(pipeline, pipeline.clauses)
        return pipeline

    def needs(self, entry: s.Pipeline) -> list[s.Item]:
        """The items that running the entry involves, each after those that it needs."""
        reach = self._shared.reach
        needed = reach(entry, *self.module.requirements).items
        items = [item for item in self.module.items() if item in needed]
        values = [item for item in items if isinstance(item, s.Param | s.Note | s.Query)]
        values.sort(key=lambda item: len(reach(item).items))
        return [*values, *(item for item in items if item not in values)]

    def check_params(self, given: Mapping[str, Any]) -> dict[str, Any]:
        types = self.param_types
        for name in given:
            if name not in types:
                known = (
                    "the parameters are " + ", ".join(types) if types else "these rules take none"
                )
                hint = did_you_mean(str(name), types) or known
                raise RewriteError(f"unknown parameter `{name}`", hint=hint)
        return {name: checked(name, value, types[name]) for name, value in given.items()}

    def run(
        self, entry: s.Pipeline, unit: Unit, params: Mapping[str, Any], observer: Observer
    ) -> list[Event]:
        run, needs = Run(unit, params, observer), self.needs(entry)
        lacking = [
            Diagnostic(
                f"the parameter `{item.name.text}` needs a value",
                item.name.span,
                f"give it with -D {item.name.text}=VALUE, or in a --params file",
            )
            for item in needs
            if isinstance(item, s.Param) and item.default is None and item.name.text not in params
        ]
        if lacking:
            raise RewriteError(lacking)
        try:
            for item in needs:
                self._prepare(item, run)
            run.rule, run.block = None, unit.graph.root
            for step in (*self._requirements, self._steps.pipelines[entry.name.text]):
                step({CONTEXT: run})
        except TooMuchWork as error:
            raise RewriteError(str(error), (run.rule or entry).name.span) from None
        except RecursionError:
            raise RewriteError("data nests too deeply", (run.rule or entry).name.span) from None
        for part in unit.parts.values():
            project.tidy(part.graph)
            if part.startup is not None and part.startup is not unit.startup:
                project.tidy(part.startup)
        run.rule = None
        for each in unit.parts.values() or [unit]:
            for graph in filter(None, (each.graph, each.startup)):
                for message in graph.dialect.warnings(graph):
                    run.warn(message, entry)
        return run.log

    def _prepare(self, item: s.Item, run: Run) -> None:
        name = item.name.text
        if isinstance(item, s.Query):
            run.queries[name] = driver.rows(self._queries[name], run)
        elif item in self._defaults and (isinstance(item, s.Note) or name not in run.params):
            try:
                value = self._defaults[item]({CONTEXT: run})
                if isinstance(item, s.Param) and value is not None:
                    value = checked(name, value, self.param_types[name])
            except NoValue:
                raise RewriteError("this default computes with none", item.span) from None
            (run.notes if isinstance(item, s.Note) else run.params)[name] = value


def _source_order(fault: Diagnostic) -> tuple[str, int]:
    return (fault.span.source.name, fault.span.start) if fault.span else ("", 0)
