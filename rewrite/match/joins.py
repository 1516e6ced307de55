"""Where to look for the op of a later pattern clause, given the names that are bound."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence, Set

from rewrite.eval.context import CONTEXT, STRUCTURE, Env
from rewrite.eval.data import leaves
from rewrite.ir.graph import Graph, Op, Value, program_order
from rewrite.match.steps import BRANCH_WORK, Link, Search, Step
from rewrite.sema import rule_ir as r

#: None when the names turn out to hold nothing to start from.
_Finder = Callable[[Env], Sequence[Op] | None]
_MANY_READERS = 32


def ops_of_types(graph: Graph, types: Sequence[str] | None) -> list[Op]:
    if types is None and graph.blocks_made == 1:
        return list(graph.root)
    index = graph.by_type
    ops = [op for type in (index if types is None else types) for op in index.get(type, ())]
    ops.sort(key=program_order)
    return ops


def each_candidate(pattern: r.OpPattern, at: Hashable) -> Link:
    """An op that is named or that makes a bound value may be one that is matched already.

    Any other must be a new one, so that two clauses can speak of two like ops.
    """
    unbound = {bind.symbol for bind in pattern.find(r.Bind)}
    exact, near = _exact(pattern, unbound), _through_operands(pattern, unbound)
    types = pattern.head.types or None

    def link(following: Step) -> Step:
        def step(env: Env) -> bool:
            search = env[CONTEXT]
            ops, block = exact(env), search.block
            taken = () if ops is not None else {*search.consumed, *search.kept}
            anywhere = not search.consumed and not search.kept
            if ops is None:
                ops = near(env)
            for op in _scan(search, types, anywhere) if ops is None else ops:
                if op.alive and op not in taken:
                    search.spend(BRANCH_WORK)
                    env[at], search.block = op, op.block if anywhere else block
                    if following(env):
                        return True
            search.block = block
            return False

        return step

    return link


def _scan(search: Search, types: tuple[str, ...] | None, anywhere: bool) -> list[Op]:
    memo, key = search.memo("%scans", [STRUCTURE]), (types, anywhere or search.block)
    if key not in memo:
        ops = ops_of_types(search.graph, types)
        memo[key] = ops if anywhere else [op for op in ops if op.block is search.block]
    return memo[key]  # type: ignore[no-any-return]


def _bound_values(items: Sequence[r.Node], unbound: Set[r.Symbol]) -> Callable[[Env], list[Value]]:
    """The values that are known before the clause, and that every match has among the items."""
    whole = (item.pattern if type(item) is r.Run else item for item in items)
    symbols = [item.value.symbol for item in whole if isinstance(item, r.Same)]
    keys = [symbol.key for symbol in symbols if symbol.is_local and symbol not in unbound]

    def values(env: Env) -> list[Value]:
        firsts = (next(leaves(env[key]), None) for key in keys)
        return [first for first in firsts if type(first) is Value]

    return values


def _exact(pattern: r.OpPattern, unbound: Set[r.Symbol]) -> _Finder:
    name = pattern.name.value.symbol if isinstance(pattern.name, r.Same) else None
    if name is not None and name.is_local and name not in unbound:
        return lambda env: [op] if type(op := env[name.key]) is Op else []
    results = _bound_values(pattern.results.items if pattern.results else (), unbound)

    def producer(env: Env) -> Sequence[Op] | None:
        values = results(env)
        return list(filter(None, [values[0].producer])) if values else None

    return producer


def _through_operands(pattern: r.OpPattern, unbound: Set[r.Symbol]) -> _Finder:
    items, types = pattern.operands.items, pattern.head.types or None
    operands = _bound_values(items, unbound)
    nested = (item for item in items if isinstance(item, r.OpPattern | r.Alternatives))
    finders = [[_readers_of(option, unbound) for option in item.options] for item in nested]

    def readers(env: Env) -> Sequence[Op] | None:
        if values := operands(env):
            value = values[0] if len(values) == 1 else min(values, key=lambda v: len(v.readers))
            return _likely_readers(env[CONTEXT], value, types)
        for options in finders:
            found = [find(env) for find in options]
            if None not in found:  # Each option of the operand gives a place to start from.
                return sorted({op for ops in found for op in ops or ()}, key=program_order)
        return None

    return readers


def _readers_of(operand: r.Pattern, unbound: Set[r.Symbol]) -> _Finder:
    """The ops that read what the operand's pattern can match."""
    if not isinstance(operand, r.OpPattern):
        bound = _bound_values([operand], unbound)
        return lambda env: list(values[0].readers) if (values := bound(env)) else None
    exact, near = _exact(operand, unbound), _through_operands(operand, unbound)

    def readers(env: Env) -> Sequence[Op] | None:
        ops = exact(env)
        if ops is None and (ops := near(env)) is None:
            return None
        return [reader for op in ops for value in op.results if value for reader in value.readers]

    return readers


def _likely_readers(search: Search, value: Value, types: Sequence[str] | None) -> Sequence[Op]:
    """In order, all readers of these types, and perhaps other ops. Long lists are cached."""
    if len(value.readers) <= _MANY_READERS or search.is_editing:
        return search.readers(value)
    if types and sum(len(search.graph.by_type.get(type, ())) for type in types) <= _MANY_READERS:
        return ops_of_types(search.graph, types)
    known = search.sorted_readers.get(value)
    if known is None or len(known) > 2 * len(value.readers):
        known = search.sorted_readers[value] = search.readers(value)
    return known
