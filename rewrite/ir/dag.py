"""The dependences between ops, as a live networkx DAG.

The adjacency is a view of the values' chains, in the way that networkx's own subgraph views work.
So it is true after every change, and there is no second copy to fall out of step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import networkx as nx

from rewrite.ir.edges import Edge, edges_into, edges_out_of
from rewrite.ir.graph import Graph, Op


class _PerOp(Mapping[Op, Any]):
    def __init__(self, graph: Graph, compute: Callable[[Op], Any]) -> None:
        self._graph, self._compute = graph, compute

    def __getitem__(self, op: Op) -> Any:
        if op not in self:
            raise KeyError(op)
        return self._compute(op)

    def __contains__(self, op: object) -> bool:
        return isinstance(op, Op) and op.alive and op.block.graph is self._graph

    def __iter__(self) -> Iterator[Op]:
        return iter(self._graph)

    def __len__(self) -> int:
        return len(self._graph)


def _neighbours(edges: Iterator[Edge]) -> dict[Op, dict[str, Any]]:
    found: dict[Op, dict[str, Any]] = {}
    for other, kind, value in edges:
        found.setdefault(other, {"kinds": {}})["kinds"].setdefault(kind, value)
    return found


_DiGraph: TypeAlias = "nx.DiGraph[Op]"
if not TYPE_CHECKING:
    _DiGraph = nx.DiGraph


class Dag(_DiGraph):
    """Nodes are ops, of all blocks. An edge's `kinds` maps each reason for it to a value."""

    def __init__(self, graph: Graph | None = None) -> None:
        super().__init__()
        if graph is not None:  # networkx makes copies and views by calling the class bare.
            self._node = _PerOp(graph, lambda op: {"op": op.type})
            self._adj = _PerOp(graph, lambda op: _neighbours(edges_out_of(op)))
            self._pred = _PerOp(graph, lambda op: _neighbours(edges_into(op)))
            self.__networkx_cache__ = None  # type: ignore[assignment]
            nx.freeze(self)

    def first_misplaced(self) -> Op | None:
        """None if program order is a topological order. It does not rely on the engine's repair."""
        index = {op: at for at, op in enumerate(self)}
        try:
            ordered = nx.lexicographical_topological_sort(self, key=index.__getitem__)
            return next((op for op, due in zip(index, ordered, strict=True) if op is not due), None)
        except nx.NetworkXUnfeasible:
            culprit: Op = nx.find_cycle(self)[0][0]
            return culprit
