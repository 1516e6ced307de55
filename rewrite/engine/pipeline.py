"""Compiles the steps of a pipeline."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import Any

from rewrite.engine import driver
from rewrite.engine.flows import compile_flow, solve
from rewrite.engine.rule import CompiledRule, compile_rule
from rewrite.engine.run import Run, Stopped
from rewrite.errors import RewriteError, did_you_mean
from rewrite.eval.context import CONTEXT, STRUCTURE, Env
from rewrite.eval.data import NoValue, leaves, spelled
from rewrite.eval.expressions import compile_value
from rewrite.ir import project
from rewrite.ir.graph import Graph
from rewrite.ir.unit import Unit
from rewrite.limits import how_to_raise, limit
from rewrite.match.clauses import ClauseCompiler
from rewrite.match.steps import Step, chain
from rewrite.sema import rule_ir as r

_Do = Callable[[Env], object]
_WORD = r"\w([\w.@+ -]{0,98}\w)?"
#: A part may lie in another's folder, as a rank's jobs do.
_FOLDER_NAME = re.compile(rf"{_WORD}(/(?!startup$|main\.|startup\.|meta\.json$){_WORD})?")


class Compiler:
    """Compiles each rule and pipeline of a module when it is first needed."""

    def __init__(self, tracing: bool) -> None:
        self._clauses = ClauseCompiler(self._counted_step, strict=True)
        self.rule = cache(partial(compile_rule, tracing=tracing))
        self._flow = cache(compile_flow)
        self.pipeline = cache(lambda node: self._steps(node.clauses))

    def _steps(self, steps: Sequence[r.Clause]) -> Step:
        return chain(self._clauses.clauses(steps, backtrack=False))

    def _counted_step(self, step: r.Clause) -> _Do:
        act = self._step(step)

        def counted(env: Env) -> None:
            env[CONTEXT].count("steps", step)
            act(env)

        return counted

    def _step(self, step: r.Clause) -> _Do:
        match step:
            case r.Fire(rules=names):
                batches = [names] if isinstance(step, r.Repeat) else [(name,) for name in names]

                def fire(env: Env) -> None:
                    run = env[CONTEXT]
                    for batch in batches:
                        if rules := [n.symbol.item for n in batch if n.text not in run.skipped]:
                            _fire(run, step, list(map(self.rule, rules)))

                return fire
            case r.Solve(flows=names):
                return lambda env: self.solve([n.symbol.item for n in names], step, env[CONTEXT])
            case r.RunPipeline(pipeline=name):
                return lambda env: self.pipeline(name.symbol.item)({CONTEXT: env[CONTEXT]})
            case r.On():
                return self._on(step)
            case r.Split():
                return _split(step)
            case r.Report(name=label, value=value):
                evaluate = compile_value(value)
                return lambda env: _report(env[CONTEXT], label, evaluate(env))
        assert isinstance(step, r.Save)
        folder, naming = step.name, compile_value(step.name)
        return lambda env: setattr(env[CONTEXT].whole, "name", _folder(naming(env), folder))

    def solve(self, flows: Sequence[r.Flow], step: r.Node, run: Run) -> None:
        if flows:
            with _observed(run, step, [flow.name.text for flow in flows]):
                solve(flows, [spread for flow in flows for spread in self._flow(flow)], run)

    def _on(self, step: r.On) -> _Do:
        body, written = self._steps(step.body), step.target
        if step.in_functions:
            return partial(_on_functions, body, step)
        if written is None:
            return partial(_on_startup, body)
        target = compile_value(written)

        def on_parts(env: Env) -> None:
            run: Run = env[CONTEXT]
            chosen, parts = target(env), run.whole.parts
            for name in list(chosen if isinstance(chosen, dict) else leaves(chosen)):
                if not isinstance(name, str) or name not in parts:
                    hint = did_you_mean(spelled(name), parts) or "test first: `if name in parts`"
                    raise RewriteError(f"there is no part {spelled(name)}", written.span, hint)
                with _inside(run, parts[name], parts[name].graph):
                    body(env)

        return on_parts


def _on_startup(body: Step, env: Env) -> None:
    run: Run = env[CONTEXT]
    unit = run.unit
    if unit.startup is None:
        return
    if unit is not run.whole and unit.startup is run.whole.startup:
        unit.startup = project.copy(unit.startup)  # Parts share it until one changes it.
    with _inside(run, unit, unit.startup):
        body(env)


def _on_functions(body: Step, step: r.On, env: Env) -> None:
    run: Run = env[CONTEXT]
    if run.whole.parts or run.graph is not run.whole.graph:
        hint = "put the step before any `split`, and outside any other `on`"
        raise RewriteError("functions belong to the whole program", step.span, hint)
    with closing(run.graph.dialect.function_bodies(run.graph)) as bodies:
        for name, graph in bodies:
            with _inside(run, run.unit, graph):
                run.program = f"function {name}"
                body(env)


@contextmanager
def _inside(run: Run, unit: Unit, graph: Graph) -> Iterator[None]:
    outer = run.unit, run.graph
    _enter(run, unit, graph)
    yield
    _enter(run, *outer)


def _enter(run: Run, unit: Unit, graph: Graph) -> None:
    whole = run.whole
    run.unit, run.startup = unit, unit.startup
    run.part = None if unit is whole else unit.name
    run.parts = {name: part.graph for name, part in whole.parts.items()}
    run.startups = {name: part.startup for name, part in whole.parts.items()}
    run.meta = whole.meta | unit.meta
    in_startup = graph is unit.startup
    run.program = "/".join(filter(None, [run.part, "startup" * in_startup])) or "main"
    run.end_step()
    run.enter(graph)


def _fire(run: Run, step: r.Fire, rules: list[CompiledRule]) -> None:
    with _observed(run, step, [rule.node.name.text for rule in rules]):
        if isinstance(step, r.Repeat):
            driver.repeat(rules, run)
        else:
            driver.once(rules[0], run)


@contextmanager
def _observed(run: Run, step: r.Node, names: list[str]) -> Iterator[None]:
    whole, graph = run.whole, run.graph
    if (
        run.unit is whole
        and whole.parts
        and not any(p.startup is graph for p in whole.parts.values())
    ):
        raise RewriteError("this program is split already", step.span, "write `on parts { ... }`")
    run.observer.step_began(names, run.program, graph)
    try:
        yield
    except Stopped:
        run.update_types()
        run.observer.step_ended(names, run.program, graph)
        raise
    run.update_types()
    run.observer.step_ended(names, run.program, graph)
    run.rule, run.block = None, graph.root
    run.end_step()


def _report(run: Run, label: str, data: Any) -> None:
    run.unit.meta[label] = data
    run.meta = run.whole.meta | run.unit.meta
    run.retain(data)
    run.end_step()
    run.changed(STRUCTURE)


def _folder(name: Any, node: r.Node) -> str:
    if not isinstance(name, str) or not _FOLDER_NAME.fullmatch(name) or name == "meta.json":
        hint = "a part's name becomes a folder: use letters, digits and _"
        raise RewriteError(f"{spelled(name, quote=True)} cannot name a part", node.span, hint)
    return name


def _split(step: r.Split) -> _Do:
    listed = step.parts and compile_value(step.parts)
    key, homes_of = step.op.key, compile_value(step.homes)

    def split(env: Env) -> None:
        run: Run = env[CONTEXT]
        if run.graph not in (run.unit.graph, run.unit.startup):
            raise RewriteError("a function cannot be split", step.span)
        homes = {}
        for op in run.graph:
            env[key] = op
            run.block = op.block
            run.begin_try()
            try:
                found = homes_of(env)
            except NoValue:
                found = None
            homes[op] = (found,) if type(found) is str else tuple(leaves(found))
            if len(homes[op]) > 1:  # Each part gets a copy of the op.
                run.build(len(homes[op]), lasts=False)
            if None in homes[op]:
                raise RewriteError(f"{op} gets no part", step.homes.span, "to drop an op, give []")
        chosen = listed(env) if listed else ()
        names = tuple(chosen if isinstance(chosen, dict) else leaves(chosen))
        every = {*names, *(name for found in homes.values() for name in found)}
        if len(every) > limit("parts"):
            raise RewriteError(f"this makes {len(every):,} parts", step.span, how_to_raise("parts"))
        for name in every:
            _folder(name, step.homes)
        run.warn_of_unread_writes()
        graphs = project.split(run.graph, homes, names)
        run.observer.split(run.graph, homes, graphs)
        _hand_out(run, graphs, step)
        _enter(run, run.unit, run.graph)

    return split


def _hand_out(run: Run, graphs: dict[str, Graph], step: r.Split) -> None:
    whole, unit = run.whole, run.unit
    if run.graph is unit.startup:
        if strays := graphs.keys() - whole.parts.keys():
            hint = "split the main program first; `into` names parts that may be empty"
            raise RewriteError(f"the main program has no part {min(strays)}", step.span, hint)
        for name, part in whole.parts.items():
            part.startup = graphs.get(name)
        return
    meta = {} if unit is whole else whole.parts.pop(unit.name or "").meta
    for name, graph in graphs.items():
        if name in whole.parts:
            raise RewriteError(f"there is a part {name} already", step.span)
        whole.parts[name] = Unit(graph, unit.startup, name, dict(meta))
