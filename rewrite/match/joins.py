"""Where to look for the op of a later pattern clause, given the names that are bound."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence

from rewrite.eval.context import CONTEXT, STRUCTURE, Env
from rewrite.eval.data import leaves
from rewrite.ir.graph import Graph, Op, Value, program_order
from rewrite.match.steps import BRANCH_WORK, Link, Search, Step
from rewrite.sema.scope import Scope
from rewrite.sema.terms import Side, Term, term_of
from rewrite.syntax import tree as s

#: None when the names turn out to hold nothing to start from.
_Finder = Callable[[Env], Sequence[Op] | None]
_CROWD = 32


def ops_of_types(graph: Graph, types: Sequence[str] | None) -> list[Op]:
    if types is None and graph.blocks_made == 1:
        return list(graph.root)
    index = graph.by_type
    ops = [op for type in (index if types is None else types) for op in index.get(type, ())]
    ops.sort(key=program_order)
    return ops


def each_candidate(term: Term, at: Hashable, scope: Scope) -> Link:
    """An op that is named or that makes a bound value may be one that is matched already.

    Any other must be a new one, so that two clauses can speak of two like ops.
    """
    exact, near = _exact(term, scope), _through_operands(term, scope)
    types = None if term.types is None else tuple(term.types)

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


def _sure_items(side: Side | None) -> Iterator[s.Expr]:
    """The patterns that every match must satisfy with some value."""
    for item in (*side.positional, *(port.value for port in side.ports)) if side else ():
        for each in item.items if isinstance(item, s.ListOf) else (item,):
            starred_name = isinstance(each, s.Star) and isinstance(each.operand, s.Name)
            yield each.operand if isinstance(each, s.Star) and starred_name else each


def _bound_values(side: Side | None, scope: Scope) -> Callable[[Env], list[Value]]:
    names = [item.text for item in _sure_items(side) if isinstance(item, s.Name)]
    keys = [scope.keys[name] for name in names if name in scope.keys]

    def values(env: Env) -> list[Value]:
        firsts = (next(leaves(env[key]), None) for key in keys)
        return [first for first in firsts if type(first) is Value]

    return values


def _exact(term: Term, scope: Scope) -> _Finder:
    if term.name is not None and term.name.text in scope.keys:
        key = scope.keys[term.name.text]
        return lambda env: [env[key]] if type(env[key]) is Op else []
    results = _bound_values(term.results, scope)

    def producer(env: Env) -> Sequence[Op] | None:
        values = results(env)
        return list(filter(None, [values[0].producer])) if values else None

    return producer


def _through_operands(term: Term, scope: Scope) -> _Finder:
    operands = _bound_values(term.operands, scope)
    types = None if term.types is None else tuple(term.types)
    inner = list(filter(None, map(term_of, _sure_items(term.operands))))
    finders = [find(each, scope) for find in (_exact, _through_operands) for each in inner]

    def readers(env: Env) -> Sequence[Op] | None:
        search = env[CONTEXT]
        if values := operands(env):
            value = values[0] if len(values) == 1 else min(values, key=lambda v: len(v.readers))
            return _likely_readers(search, value, types)
        for find in finders:
            ops = find(env)
            if ops is not None:
                found = {r for op in ops for value in op.results if value for r in value.readers}
                return sorted(found, key=program_order)
        return None

    return readers


def _likely_readers(search: Search, value: Value, types: Sequence[str] | None) -> Sequence[Op]:
    """In order, all readers of these types, and perhaps other ops. A crowd is not sorted anew."""
    if len(value.readers) <= _CROWD or search.is_editing:
        return search.readers(value)
    if types and sum(len(search.graph.by_type.get(type, ())) for type in types) <= _CROWD:
        return ops_of_types(search.graph, types)
    known = search.crowds.get(value)
    if known is None or len(known) > 2 * len(value.readers):
        known = search.crowds[value] = search.readers(value)
    return known
