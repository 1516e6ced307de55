"""Decides where and in what order rules are tried: `once`, `repeat` and queries."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import groupby
from typing import Any

from rewrite.engine.groups import Groups
from rewrite.engine.ordered_groups import OrderedGroups
from rewrite.engine.rule import CompiledRule
from rewrite.engine.run import MATCH_ITEMS, Run
from rewrite.eval.context import Env
from rewrite.ir.graph import Op, Value, program_order
from rewrite.ir.refusal import Refusal
from rewrite.match.index import Index, root_types
from rewrite.match.joins import ops_of_types
from rewrite.match.steps import ROOT

#: Tries some rules at the given ops, or with None, everywhere.
_Pass = Callable[[Sequence[Op] | None], None]

#: The worklist does not fan out through a value with more readers; the next full round gets them.
_MANY = 32
_MANY_ROUNDS = 100


def once(rule: CompiledRule, run: Run) -> None:
    """Fire on each match among the ops that are there now."""
    run.begin_step()
    _passes([rule], run, once=True)[0](None)


def repeat(rules: Sequence[CompiledRule], run: Run) -> None:
    """Go round until a round over the whole program fires nothing."""
    run.begin_step()
    passes, depth = _passes(rules, run, once=False), max(rule.depth for rule in rules)
    ops: Sequence[Op] | None = None
    wide: set[Op] = set()  # Costly to try, so they wait until the rest has settled.
    size, rounds = len(run.graph), 0
    while True:
        before, rounds = run.firings, rounds + (ops is None)
        if rounds > _MANY_ROUNDS and len(run.graph) > 2 * size + rounds:
            raise run.unsettled()  # Each round takes longer, so the limit on firings is far off.
        if ops is None:
            run.update_types()
        for each in passes:
            each(ops)
        if run.firings == before and ops is None:
            return
        # A `where` may read any op, so only a full round proves that this is the fixpoint.
        if run.firings == before or len(run.touched) >= len(run.graph):
            ops = sorted(wide, key=program_order) if wide and run.firings == before else None
            wide.clear()
        else:
            ops = _around(run.touched, depth)
            wide.update(op for op in ops if len(op.operands) > _MANY)
            ops = [op for op in ops if op not in wide]
        run.touched.clear()


def rows(query: CompiledRule, run: Run) -> tuple[dict[str, Any], ...]:
    found: dict[Hashable, dict[str, Any]] = {}

    columns = [symbol for symbol in query.node.found if symbol.key == symbol.name]

    def add(env: Env) -> bool:
        row = {symbol.name: env[symbol.key] for symbol in columns}
        if found.setdefault((root, query.identity(run, env)), row) is row:
            run.build(MATCH_ITEMS + len(row))
            for data in row.values():
                run.retain(data)
        return False

    for root in _roots(query, run, None):
        query.find(run, root, add)
    run.end_step()
    return tuple(found.values())


def _roots(rule: CompiledRule, run: Run, ops: Sequence[Op] | None) -> Sequence[Op | None]:
    if not rule.outlines:
        return [None] if ops is None else []
    types = root_types(rule.outlines)
    if ops is None:
        return ops_of_types(run.graph, types)
    return [op for op in ops if types is None or op.type in types]


def _passes(rules: Sequence[CompiledRule], run: Run, once: bool) -> list[_Pass]:
    """Ordinary rules that stand side by side share a pass. Any other rule has its own."""
    passes: list[_Pass] = []
    for ordinary, some in groupby(rules, lambda r: bool(r.outlines) and r.group_keys is None):
        if ordinary:
            passes.append(_indexed_pass(list(some), run))
        else:
            passes += [_lone_pass(rule, run, once) for rule in some]
    return passes


def _indexed_pass(rules: list[CompiledRule], run: Run) -> _Pass:
    index = Index([(_Attempts(rule, run), rule.outlines) for rule in rules])
    # Near misses lie among the rules that the index would rule out.
    candidates = index.of_type if run.observer.wants_misses else index.candidates

    def visit(ops: Sequence[Op] | None) -> None:
        for op in ops_of_types(run.graph, index.types) if ops is None else ops:
            if op.alive:
                for attempts in candidates(op):
                    if op.alive:
                        attempts.at(op)

    return visit


def _lone_pass(rule: CompiledRule, run: Run, once: bool) -> _Pass:
    kind = OrderedGroups if rule.group and rule.group.is_ordered else Groups
    groups, spent = kind(rule, run, once), False

    def visit(ops: Sequence[Op] | None) -> None:
        nonlocal groups, spent
        before = run.firings
        if spent:
            return
        if rule.group_keys is not None:
            groups = kind(rule, run, once) if ops is None else groups
            if ops is None or kind is Groups:  # The order is that of the whole program.
                groups.fire_at(_roots(rule, run, ops))
        elif ops is None:
            _Attempts(rule, run).at(None)
        spent = rule.depth == 0 and run.firings > before  # With no pattern, a rule fires once.

    return visit


class _Attempts:
    """Fires a rule on each of its matches at an op."""

    def __init__(self, rule: CompiledRule, run: Run) -> None:
        self._rule, self._run = rule, run
        self._fired: set[Hashable] = set()

    def at(self, root: Op | None) -> None:
        self._rule.find(self._run, root, self._found)
        if self._fired:
            self._fired.clear()

    def _found(self, env: Env) -> bool:
        rule, run, fired, root = self._rule, self._run, self._fired, env[ROOT]
        matched = (*run.consumed, *run.kept)
        if fired and (rule.identity(run, env) in fired or not all(op.alive for op in matched)):
            return False
        outcome = run.fire(rule.body, env.copy())
        if outcome is True:
            if root is not None and not root.alive:
                return True
            fired.add(rule.identity(run, env))
        elif isinstance(outcome, Refusal):
            run.refused(outcome, matched)
        return False


def _around(touched: Iterable[Op | Value], depth: int) -> list[Op]:
    """The ops at which a pattern of this depth could see what was touched."""
    values = {each for each in touched if type(each) is Value}
    found = {each for each in touched if type(each) is Op}
    values.update(
        value for op in found if len(op.operands) <= _MANY for value in op.operands if value
    )
    found.update(value.producer for value in values if value.producer)
    found.update(_readers(values))
    frontier = set(found)
    for _ in range(max(1, depth - 1)):
        frontier = set(_readers(value for op in frontier for value in op.results if value)) - found
        found |= frontier
    return sorted((op for op in found if op.alive), key=program_order)


def _readers(values: Iterable[Value]) -> list[Op]:
    return [op for value in values if len(value.readers) <= _MANY for op in value.readers]
