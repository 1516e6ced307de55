"""Finds the fixpoint of flows, with a worklist.

The work is ordered: all that goes forward, in program order, and then all that goes backward, in
reverse. What a change makes due is done later in the same sweep if it can be, or else in the next.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial
from heapq import heapify, heappop, heappush
from itertools import product, takewhile
from typing import Any, TypeAlias

from attrs import Factory, define, frozen

from rewrite.engine.run import Run
from rewrite.errors import RewriteError
from rewrite.eval.calls import Callee
from rewrite.eval.context import CONTEXT, Env
from rewrite.eval.data import UNKNOWN, NoValue, kind_of, leaves, spelled, truth
from rewrite.eval.expressions import callee_of, compile_value
from rewrite.eval.faults import FAULTS, fault
from rewrite.eval.fields import all_values, visible
from rewrite.ir.equality import key_of, same
from rewrite.ir.flow_edges import Bundle, between_ops, between_values
from rewrite.ir.graph import Op, Value, Variable
from rewrite.limits import how_to_raise, limit
from rewrite.match.clauses import ClauseCompiler
from rewrite.match.steps import ROOT, Step, chain, where
from rewrite.sema import rule_ir as r
from rewrite.sema.module import with_defs

_Record: TypeAlias = Op | Value
#: The keys under which a `give` finds the solver and the task.
_SOLVER, _TASK = "%solver", "%task"
#: An op with more pairs of an operand and a result than this is dealt with as a whole.
_WIDE = 64


def _union(old: Any, new: Any) -> tuple[Any, ...]:
    items = {key_of(item): item for item in leaves((old, new)) if item is not None}.values()
    is_sortable = all(type(x) is int for x in items) or all(type(x) is str for x in items)
    return tuple(sorted(items) if is_sortable else items)


_JOINS: dict[str, Callable[[Any, Any], Any]] = {
    "any": lambda old, new: truth(old) or truth(new),
    "all": lambda old, new: (old is None or truth(old)) and truth(new),
    "max": lambda old, new: new if old is None else max(old, new),
    "min": lambda old, new: new if old is None else min(old, new),
    "union": _union,
    "last": lambda old, new: new,
}


@frozen(eq=False)
class CompiledSpread:
    flow: r.Flow
    node: r.Spread
    #: The flow's note, and the keys of the clause's names.
    label: str
    keys: tuple[str, ...]
    body: Step
    #: If not, each edge passes on what its source has.
    gives: bool
    #: Whether the body reads a note, perhaps at records that no edge leads to.
    looks_around: bool
    #: The body's first conditions, as far as they ask only about what lies between the ends.
    guard: Step | None


def compile_flow(flow: r.Flow) -> list[CompiledSpread]:
    return [
        CompiledSpread(
            flow,
            spread,
            flow.label,
            tuple(name.key for name in spread.names),
            chain(
                ClauseCompiler(partial(_compile_give, flow)).clauses(spread.body, backtrack=False)
            ),
            any(spread.find(r.Give)),
            _reads_notes(spread),
            _guard(spread),
        )
        for spread in flow.spreads
    ]


def _guard(spread: r.Spread) -> Step | None:
    first = next(iter(spread.body), None)
    if len(spread.names) == 1 or not isinstance(first, r.Where):
        return None

    def is_steady(part: r.Expr) -> bool:
        names = {name.symbol for name in part.find(r.Name) if name.symbol.is_local}
        return names <= {spread.names[1].symbol} and not _reads_notes(part)

    parts = [*takewhile(is_steady, first.condition.conjuncts)]
    return chain([where(part) for part in parts]) if parts else None


def _reads_notes(node: r.Node) -> bool:
    return any(field.note is not None for each in with_defs(node) for field in each.find(r.Field))


def _compile_give(giver: r.Flow, clause: r.Clause) -> Callable[[Env], None]:
    assert isinstance(clause, r.Give)
    value, target = compile_value(clause.value), clause.target
    if target is None or target.note is None:
        return lambda env: env[_SOLVER].arrive(env[_TASK], value(env))
    flow, records = target.note.item, compile_value(target.value)
    is_flow = isinstance(flow, r.Flow)
    if not is_flow:  # A plain note takes the giver's join.
        flow = r.Flow(giver.span, giver.name, note=r.Ref(target.span, target.note), join=giver.join)

    def give(env: Env) -> None:
        data, kind = value(env), Op if flow.subject == "ops" else Value
        for record in filter(None, leaves(records(env))):
            if type(record) not in ((kind,) if is_flow else (Op, Value)):
                message = f"`{flow.name.text}` is on {flow.subject}, not on {kind_of(record)}"
                raise RewriteError(message, target.span)
            env[_SOLVER].offer(flow, record, data)

    return give


@define(eq=False)
class _Task:
    spread: CompiledSpread
    #: What the clause's names stand for.
    named: tuple[Any, ...]
    source: _Record | None
    targets: Sequence[_Record]
    #: Of a wide op: what its sources have passed on so far. They share it.
    passed: list[Any] | None = None


@define
class _Solver:
    run: Run
    tasks: list[_Task] = Factory(list)
    #: The tasks that a change at each op, value or variable makes due.
    watchers: dict[Hashable, list[int]] = Factory(dict)
    versions: dict[Variable, list[Value]] = Factory(dict)
    changes: dict[tuple[r.Flow, Hashable], int] = Factory(dict)
    most_changes: int = Factory(lambda: limit("flow_changes"))
    joins: Callable[[r.Symbol], Callee] = Factory(lambda: cache(callee_of))
    has_changed: bool = False
    this_sweep: list[int] = Factory(list)
    next_sweep: list[int] = Factory(list)
    due: set[int] = Factory(set)
    at: int = -1

    def solve(self, spreads: Sequence[CompiledSpread]) -> bool:
        graph = self.run.graph
        values = [value for block in graph.blocks() for value in visible(all_values(block))]
        for value in values:
            self.versions.setdefault(value.variable, []).append(value)
        self._plan(spreads, values)
        for flow in dict.fromkeys(s.flow for s in spreads if s.flow.subject == "variables"):
            for versions in self.versions.values():
                if any(flow.label in value.notes for value in versions):
                    self._store(flow, versions[0], self._joined(flow, versions))
        due = [at for at, task in enumerate(self.tasks) if self._has_work(task)]
        while due:
            self.has_changed = False
            self._drain(due)
            due = [
                at for at, t in enumerate(self.tasks) if self.has_changed and t.spread.looks_around
            ]
        return True

    def _joined(self, flow: r.Flow, values: Sequence[Value]) -> Any:
        found = self.run.notes[flow.label]
        for value in (value for value in values if flow.label in value.notes):
            found = self._join(flow, found, value.notes[flow.label])
        return found

    def _plan(self, spreads: Sequence[CompiledSpread], values: Sequence[Value]) -> None:
        ops = list(self.run.graph)
        position = {op: at for at, op in enumerate(ops)}
        for forward in (True, False):
            found: list[tuple[int, _Task, Sequence[_Record]]] = []
            for spread in spreads:
                if spread.node.direction in ("both", "forward" if forward else "backward"):
                    records = ops if spread.flow.subject == "ops" else values
                    for op, task, watched in self._tasks(spread, forward, records):
                        found.append((position.get(op, -1), task, watched))  # type: ignore[arg-type]
            found.sort(key=lambda each: each[0] if forward else -each[0])
            for _, task, watched in found:
                for record in watched:
                    self.watchers.setdefault(record, []).append(len(self.tasks))
                self.tasks.append(task)
        self.run.build(len(self.tasks) >> 2, lasts=False)

    def _tasks(
        self, spread: CompiledSpread, forward: bool, records: Sequence[_Record]
    ) -> Iterator[tuple[Op | None, _Task, Sequence[_Record]]]:
        """Each with the op that gives it its turn, and the records whose changes make it due."""
        on_ops, node = spread.flow.subject == "ops", spread.node
        bundles = (between_ops if on_ops else between_values)(self.run.graph, node.kinds)
        if len(node.names) == 1:
            yield from _equations(spread, forward, records, bundles)
            return
        ignores_target = not node.names[2 if forward else 0].symbol.uses
        for earlier, between, later in bundles:
            sources, targets = (earlier, later) if forward else (later, earlier)
            pairs = len(sources) * len(targets)
            is_wide = pairs > _WIDE
            if is_wide and not self._may_pass(spread, between, targets[0]):
                continue
            passed = [None] if is_wide and ignores_target and not on_ops else None
            if is_wide and passed is None:
                self.run.build(pairs, lasts=False)
            for source, target in product(sources, targets[:1] if passed else targets):
                named = (source, between, target) if forward else (target, between, source)
                task = _Task(spread, named, source, targets if passed else (target,), passed)
                watched = named if spread.looks_around else (source,)
                yield target if on_ops else between, task, watched

    def _may_pass(self, spread: CompiledSpread, between: Any, target: _Record) -> bool:
        """Asked once for a wide op, in place of once for each pair of its ends."""
        run = self.run
        run.rule, run.block = spread.flow, target.block
        run.begin_try()
        try:
            return not spread.guard or spread.guard({CONTEXT: run, spread.keys[1]: between})
        except RewriteError:  # It is a fault only if the flow comes this way.
            return True

    def _drain(self, due: list[int]) -> None:
        self.next_sweep, self.this_sweep, self.due = due, [], set(due)
        while self.next_sweep:
            self.this_sweep, self.next_sweep = self.next_sweep, []
            heapify(self.this_sweep)
            while self.this_sweep:
                self.at = heappop(self.this_sweep)
                self.due.remove(self.at)
                if self._has_work(task := self.tasks[self.at]):
                    self._do(task)

    def _has_work(self, task: _Task) -> bool:
        """The default does not spread, and neither does what the target has already."""
        if task.spread.gives or task.source is None:
            return True
        name = task.spread.label
        default = self.run.notes[name]
        data = task.source.notes.get(name, default)
        if data is default or same(data, default):
            return False
        return len(task.targets) > 1 or not same(task.targets[0].notes.get(name, default), data)

    def _do(self, task: _Task) -> None:
        run, spread = self.run, task.spread
        env: Env = dict(zip(spread.keys, task.named, strict=True))
        record = task.targets[0]
        op = record if isinstance(record, Op) else record.producer
        env[CONTEXT], env[_SOLVER], env[_TASK], env[ROOT] = run, self, task, op
        run.rule, run.block = spread.flow, record.block
        run.begin_try()
        if spread.body(env) and not spread.gives and task.source is not None:
            self.arrive(task, task.source.notes[spread.label])
        run.kept.clear()

    def arrive(self, task: _Task, data: Any) -> None:
        flow, passed = task.spread.flow, task.passed
        if passed is not None and data is not None:
            data = data if passed[0] is None else self._join(flow, passed[0], data)
            if same(data, passed[0]):
                return
            passed[0] = data
        for target in task.targets:
            self.offer(flow, target, data)

    def offer(self, flow: r.Flow, record: _Record, data: Any) -> None:
        if data is None or data is UNKNOWN:
            return
        label = flow.label
        old = record.notes.get(label, self.run.notes[label])
        new = self._join(flow, old, data)
        if same(old, new):
            return
        count = self.changes[flow, record] = self.changes.get((flow, record), 0) + 1
        if count > self.most_changes:
            name = str(record) if isinstance(record, Op) else record.name
            raise RewriteError(
                f"the flow `{flow.name.text}` does not settle: at {name} it has changed "
                f"{count - 1:,} times, last from {spelled(old)[:60]} to {spelled(new)[:60]}",
                flow.name.span,
                f"its join must stop at some value ({how_to_raise('flow_changes')})",
            )
        self._store(flow, record, new)

    def _join(self, flow: r.Flow, old: Any, new: Any) -> Any:
        try:
            if not isinstance(flow.join, str):
                return new if old is None else self.joins(flow.join.symbol)(self.run, old, new)
            if flow.join == "first":
                return new if same(old, self.run.notes[flow.label]) else old
            return _JOINS[flow.join](old, new)
        except NoValue:
            raise RewriteError("this flow's join computes with none", flow.name.span) from None
        except FAULTS as error:
            raise fault(error, flow.name) from None

    def _store(self, flow: r.Flow, record: _Record, data: Any) -> None:
        run, name, records = self.run, flow.label, [record]
        assert run.edit is not None
        if flow.subject == "variables" and isinstance(record, Value):
            records = [*self.versions.get(record.variable, [record])]
        run.retain(data)
        for each in records:
            run.edit.set_note(each, name, data, run.notes[name])
            for at in self.watchers.get(each, ()):
                if at not in self.due:
                    self.due.add(at)
                    heappush(self.this_sweep if at > self.at else self.next_sweep, at)
        self.has_changed = True
        run.acted(name)


def _equations(
    spread: CompiledSpread, forward: bool, records: Sequence[_Record], bundles: Iterator[Bundle]
) -> Iterator[tuple[Op | None, _Task, Sequence[_Record]]]:
    """A task for each record. It is due when a neighbour changes."""
    neighbours: dict[_Record, list[Any]] = {record: [record] for record in records}
    for earlier, between, later in bundles if spread.looks_around else ():
        sources, targets = (earlier, later) if forward else (later, earlier)
        if min(len(sources), len(targets)) ** 2 <= _WIDE:  # The closing sweep gets the others.
            for target in targets:
                neighbours.setdefault(target, [target]).extend((*sources, between))
    for record, watched in neighbours.items():
        if isinstance(record, Op) and spread.looks_around:
            watched += (*record.reads(), *record.writes())
        op = record if isinstance(record, Op) else record.producer
        yield op, _Task(spread, (record,), None, (record,)), watched


def solve(flows: Sequence[r.Flow], spreads: Sequence[CompiledSpread], run: Run) -> None:
    """It starts from the notes as they are, and is one entry in the log."""
    run.begin_step()
    run.rule = flows[0]
    run.fire(lambda env: _Solver(run).solve(spreads), {})
