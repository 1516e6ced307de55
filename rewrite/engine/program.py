"""A checked module with its entry, and how it is run from start to end."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from functools import cached_property
from typing import Any

from rewrite import gc_pause
from rewrite.engine import driver
from rewrite.engine.log import Event, Observer
from rewrite.engine.pipeline import Compiler
from rewrite.engine.run import Run, Stopped
from rewrite.errors import Diagnostic, RewriteError, did_you_mean
from rewrite.eval.budget import TooMuchWork
from rewrite.eval.context import CONTEXT
from rewrite.eval.data import NoValue
from rewrite.eval.expressions import compile_value
from rewrite.eval.params import checked, checked_params
from rewrite.io.programs import read_unit
from rewrite.ir import project
from rewrite.ir.unit import Unit
from rewrite.match.recursion import room_for_recursion
from rewrite.sema import rule_ir as r
from rewrite.sema.module import Module


class Program:
    def __init__(self, module: Module, entry: str | r.Pipeline | None) -> None:
        """A file with several pipelines needs no entry until it is run."""
        if any(fault.severity == "error" for fault in module.diagnostics):
            raise RewriteError(module.diagnostics)
        self.module, self.dialect = module, type(module.dialect)
        self.entry_name = entry if isinstance(entry, str) else None
        self._entry = module.entry(entry) if isinstance(entry, str) else entry
        self._compilers = {tracing: Compiler(tracing) for tracing in (False, True)}
        self._skipped = frozenset[str]()
        self._stop_after: int | None = None
        self._recurs = any(any(each.find(r.Recursion)) for each in module.patterns.values())
        options = {n: r.ParamType(kind, optional=True) for n, kind in self.dialect.options.items()}
        self._types = options | {name: param.type for name, param in module.params.items()}
        for item in self.needs if entry is not None else ():
            try:
                if isinstance(item, r.Rule | r.Query):
                    self._compilers[False].rule(item)
            except RecursionError:
                raise RewriteError("a rule is too large", item.name.span, "split it up") from None

    @property
    def entry(self) -> r.Pipeline:
        self._entry = self._entry or self.module.entry(None)
        return self._entry

    @cached_property
    def needs(self) -> list[r.Item]:
        return self.module.needs(self.entry)

    @cached_property
    def _unsolved(self) -> list[r.Flow]:
        """The flows that no step solves. They are solved first."""
        steps = (step for each in (self.entry, *self.needs) for step in each.find(r.Solve))
        solved = {name.symbol.item for step in steps for name in step.flows}
        return [item for item in self.needs if isinstance(item, r.Flow) and item not in solved]

    def limit_to(self, skipped: Collection[str], stop_after: int | None) -> None:
        """Leave rules out, or stop early, to find the firing that does harm."""
        fired = [item.name.text for item in self.needs if isinstance(item, r.Rule)]
        for name in (name for name in skipped if name not in fired):
            hint = did_you_mean(name, fired) or "its rules are " + (", ".join(fired) or "none")
            raise RewriteError(f"this run has no rule `{name}` to skip", hint=hint)
        self._skipped, self._stop_after = frozenset(skipped), stop_after

    def check_params(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return checked_params(given, self._types)

    def apply(
        self, source: Any, params: Mapping[str, Any], startup: Any, observer: Observer
    ) -> tuple[Unit, list[Event]]:
        """Read a program and run on it."""
        _, given = self.entry, self.check_params(params)  # Their errors come before any reading.
        options = {
            name: given[name] for name in self.dialect.options if given.get(name) is not None
        }
        with gc_pause.paused():
            unit = read_unit(source, startup, self.dialect, options)
            observer.began(unit.graph, unit.startup)
            return unit, self.run(unit, given, observer)

    def run(self, unit: Unit, params: Mapping[str, Any], observer: Observer) -> list[Event]:
        run, compiler = Run(unit, params, observer), self._compilers[observer.wants_misses]
        run.skipped, run.stop_after = self._skipped, self._stop_after
        try:
            with room_for_recursion() if self._recurs else nullcontext():
                self.prepare(run)
                unit.params = dict(run.params)
                compiler.solve(self._unsolved, self.entry, run)
                for pipeline in (*self.module.requirements, self.entry):
                    compiler.pipeline(pipeline)({CONTEXT: run})
        except Stopped:
            last = [f"; the last was: {event}" for event in run.log if event.kind == "fired"][-1:]
            run.rule, run.program = None, "main"
            run.warn(f"stopped after {run.firings:,} of the firings{''.join(last)}", self.entry)
        except TooMuchWork as error:
            raise RewriteError(str(error), (run.rule or self.entry).name.span) from None
        except RecursionError:
            raise RewriteError(
                "data nests too deeply", (run.rule or self.entry).name.span
            ) from None
        for part in unit.parts.values():
            project.tidy(part.graph)
            if part.startup is not None and part.startup is not unit.startup:
                project.tidy(part.startup)
        project.settle_outputs([part.graph for part in unit.parts.values()])
        run.warn_of_unread_writes()
        run.rule = None
        for each in unit.parts.values() or [unit]:
            for graph in filter(None, (each.graph, each.startup)):
                for message in graph.dialect.warnings(graph):
                    run.warn(message, self.entry)
        return run.log

    def prepare(self, run: Run) -> None:
        """Work out the params, the notes' defaults and the queries that the entry needs."""
        unset = [x for x in self.needs if isinstance(x, r.Param) and x.name.text not in run.params]
        if lacking := [param.name for param in unset if param.default is None]:
            hint = "give it with -D {}=VALUE, or in a --params file"
            raise RewriteError(
                Diagnostic(
                    f"the parameter `{name.text}` needs a value", name.span, hint.format(name.text)
                )
                for name in lacking
            )
        for item in self.needs:
            if isinstance(item, r.Query):
                run.queries[item.name.text] = driver.rows(self._compilers[False].rule(item), run)
            elif isinstance(item, r.Note):
                run.notes[item.name.text] = _default(item, run)
            elif isinstance(item, r.Param) and item in unset:
                name, value = item.name.text, _default(item, run)
                run.params[name] = value if value is None else checked(name, value, item.type)
        run.rule, run.block = None, run.graph.root


def _default(item: r.Param | r.Note, run: Run) -> Any:
    try:
        return item.default and compile_value(item.default)({CONTEXT: run})
    except NoValue:
        raise RewriteError("this default computes with none", item.span) from None
