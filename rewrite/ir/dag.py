"""The dependences between ops, as a live networkx DAG.

The adjacency is a view of the values' chains, in the way that networkx's own subgraph views work.
So it is true after every change, and there is no second copy to fall out of step.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import networkx as nx
from attrs import frozen

#: For an op, each op at the other end of an edge, the edge's kind, and its value.
_Edges: TypeAlias = Callable[[Any], Iterable[tuple[Any, str, Any]]]


@frozen(eq=False)
class _PerOp(Mapping[Any, Any]):
    ops: Collection[Any]
    has: Callable[[object], bool]
    compute: Callable[[Any], Any]

    def __getitem__(self, op: Any) -> Any:
        if not self.has(op):
            raise KeyError(op)
        return self.compute(op)

    def __contains__(self, op: object) -> bool:
        return self.has(op)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.ops)

    def __len__(self) -> int:
        return len(self.ops)


def _neighbours(edges: Iterable[tuple[Any, str, Any]]) -> dict[Any, dict[str, Any]]:
    found: dict[Any, dict[str, Any]] = {}
    for other, kind, value in edges:
        found.setdefault(other, {"kinds": {}})["kinds"].setdefault(kind, value)
    return found


_DiGraph: TypeAlias = "nx.DiGraph[Any]"
if not TYPE_CHECKING:
    _DiGraph = nx.DiGraph


class Dag(_DiGraph):
    """Nodes are ops, of all blocks. An edge's `kinds` maps each reason for it to a value."""

    @classmethod
    def over(cls, ops: Any, has: Callable[[object], bool], into: _Edges, out_of: _Edges) -> Dag:
        """networkx has no public way to compute a graph's adjacency on demand."""
        dag: Any = cls()
        dag._node = _PerOp(ops, has, lambda op: {"op": op.type})
        dag._adj = _PerOp(ops, has, lambda op: _neighbours(out_of(op)))
        dag._pred = _PerOp(ops, has, lambda op: _neighbours(into(op)))
        dag.__networkx_cache__ = None
        frozen_dag: Dag = nx.freeze(dag)
        return frozen_dag

    def first_misplaced(self) -> Any:
        """None if program order is a topological order. It does not rely on the engine's repair."""
        index = {op: at for at, op in enumerate(self)}
        try:
            ordered = nx.lexicographical_topological_sort(self, key=index.__getitem__)
            return next((op for op, due in zip(index, ordered, strict=True) if op is not due), None)
        except nx.NetworkXUnfeasible:
            return nx.find_cycle(self)[0][0]
