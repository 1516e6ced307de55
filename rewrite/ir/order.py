"""Keeps each block in an order that its DAG allows, or finds the cycle that rules one out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from rewrite.ir.graph import Op
from rewrite.ir.journal import Journal
from rewrite.ir.refusal import Link, Refusal

if TYPE_CHECKING:  # Importing it takes longer than a small rewrite, so that waits for a reorder.
    import networkx as nx

position = attrgetter("position")


def repair(journal: Journal) -> None:
    """Restore a topological order, by hoisting each op that now follows one that depends on it."""
    late = _backward_edges(journal)
    if not late:
        return
    # Earliest first: a cycle lies wholly behind its earliest op, so that op's window holds it.
    for waiting in sorted(late, key=position):
        sources = [op for op in late[waiting] if op.position >= waiting.position]
        if sources:
            for op in _window_in_order(waiting, sources):
                journal.move(op, waiting)


def _backward_edges(journal: Journal) -> dict[Op, list[Op]]:
    late: dict[Op, list[Op]] = {}
    for op in journal.placed:
        if op.alive:
            here = op.position
            for source, _, _ in op.edges_in():
                if source.position >= here:
                    late.setdefault(op, []).append(source)
            for target, _, _ in op.edges_out():
                if target.position <= here:
                    late.setdefault(target, []).append(op)
    for op, value in journal.new_reads:
        if op in value.readers and op not in journal.placed:
            if value.producer is not None and value.producer.position >= op.position:
                late.setdefault(op, []).append(value.producer)
            if (writer := value.overwriter(op)) and writer.position < op.position:
                late.setdefault(writer, []).append(op)
    return late


def _window_in_order(waiting: Op, sources: list[Op]) -> list[Op]:
    """The sources and their ancestors behind `waiting`, as close to their old order as can be."""
    import networkx as nx

    window: nx.DiGraph[Op] = nx.DiGraph()
    window.add_edges_from((source, waiting) for source in sources)
    pending = [op for op in window if op is not waiting]
    while pending:
        op = pending.pop()
        for source, _, _ in op.edges_in():
            if source.position >= waiting.position:
                if source not in window:
                    pending.append(source)
                window.add_edge(source, op)
    try:
        return list(nx.lexicographical_topological_sort(window, key=position))[:-1]
    except nx.NetworkXUnfeasible:
        raise Refusal("no order of the ops is left", cycle=_cycle_in(window)) from None


def _cycle_in(window: nx.DiGraph[Op]) -> tuple[Link, ...]:
    import networkx as nx

    loops = [op for op, _ in nx.selfloop_edges(window)]
    knots = (list(c) for c in nx.strongly_connected_components(window) if len(c) > 1)
    knot = loops[:1] or next(knots)
    start = min(knot, key=position)
    paths = nx.single_source_shortest_path_length(window, start)
    closing = min((op for op in window.predecessors(start) if op in paths), key=paths.__getitem__)
    path = nx.shortest_path(window, start, closing)
    links = []
    for source, target in zip(path, [*path[1:], start], strict=True):
        kind, value = next(iter(start.block.graph.dag.succ[source][target]["kinds"].items()))
        links.append(Link(str(source), kind, value and value.name))
    return tuple(links)


def levels(members: Sequence[Sequence[Op]]) -> list[int]:
    """For each member of a group, the most members on any path to it.

    A direct edge between members that carries no data does not count, since one op can read a
    variable and then overwrite it. Members of one level can become one op, and no cut has fewer.
    """
    member_of = {op: number for number, ops in enumerate(members) for op in ops}
    found = [0] * len(members)
    passed: dict[Op, int] = {}  # For other ops: the most members on a path to them.
    for op in _with_ancestors(member_of):
        own, level = member_of.get(op), 0
        for source, kind, _ in op.edges_in():
            other = member_of.get(source)
            if other is None:
                level = max(level, passed.get(source, 0))
            elif other != own:
                level = max(level, found[other] + (own is None or kind == "data"))
        if own is None:
            passed[op] = level
        else:
            found[own] = max(found[own], level)
    return found


def _with_ancestors(ops: Iterable[Op]) -> list[Op]:
    """The ops, and their ancestors that stand among them, in order."""
    seen = set(ops)
    pending, start = list(seen), min(map(position, seen))
    while pending:
        for source, _, _ in pending.pop().edges_in():
            if source.position > start and source not in seen:
                seen.add(source)
                pending.append(source)
    return sorted(seen, key=position)
