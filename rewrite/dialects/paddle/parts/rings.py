"""Works out which parts each of Paddle's communication rings joins."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from rewrite.ir.graph import Graph, Op

SENDS = frozenset({"send_v2", "partial_send"})
RECEIVES = frozenset({"recv_v2", "partial_recv"})
_COLLECTIVES = tuple(
    "alltoall barrier c_allgather c_allreduce c_broadcast c_comm_init c_concat c_reduce c_scatter "
    "c_softmax_with_cross_entropy global_gather global_scatter mp_allreduce "
    "partial_allgather".split()
)

#: For a part and a ring's id, the parts on that ring, each at its place.
Rings: TypeAlias = dict[tuple[str, int], Sequence[str]]


def ops_on_rings(graph: Graph | None) -> list[Op]:
    """The ops that wait for another part, in program order."""
    if graph is None:
        return []
    waiting = {
        type
        for type in graph.by_type
        if type in SENDS | RECEIVES or (type.startswith(_COLLECTIVES) and "_grad" not in type)
    }
    return [op for op in graph if op.type in waiting and op.attr("ring_id") is not None]


def declared_rings(programs: Mapping[str, Sequence[Op]], faults: list[str]) -> Rings:
    """From the c_comm_init ops. Those of one ring name the same endpoints."""
    joined: dict[tuple[int, int, frozenset[str]], list[tuple[int, str]]] = {}
    for part, ops in programs.items():
        for op in ops:
            if op.type == "c_comm_init":
                key = op.attr("ring_id"), op.attr("nranks") or 0, frozenset(_endpoints(op))
                joined.setdefault(key, []).append((op.attr("rank") or 0, part))
    rings: Rings = {}
    for (ring, size, _), members in joined.items():
        members.sort()
        if len(members) != size or any(place != n for n, (place, _) in enumerate(members)):
            taken = ", ".join(f"{part} at {place}" for place, part in members)
            faults.append(f"ring {ring} has {size} places, but is joined by {taken}")
        names = [part for _, part in members]
        rings.update(((part, ring), names) for part in names)
    return rings


def _endpoints(init: Op) -> Iterator[str]:
    yield from filter(None, init.attr("endpoints").split(","))
    for value in init.operands:
        if value and (maker := value.producer):
            yield from filter(
                None, [maker.attr("endpoint"), *(maker.attr("other_endpoints") or ())]
            )


def implied_rings(programs: Mapping[str, Sequence[Op]], columns: int | None) -> Rings:
    """For parts that leave the set-up to their launcher, in the order stage * columns + column.

    A ring that carries sends joins the parts of a column that use it. Of the others, ring 1
    joins all the parts that use it, and the rest the columns of a stage.
    """
    users: dict[int, dict[str, None]] = {}
    last_peer: dict[int, int] = {}
    for part, ops in programs.items():
        for op in ops:
            ring = op.attr("ring_id")
            users.setdefault(ring, {})[part] = None
            if op.type in SENDS | RECEIVES:
                last_peer[ring] = max(last_peer.get(ring, 1), op.attr("peer"))
    if columns is None:
        sizes = [len(users[ring]) // (peer + 1) for ring, peer in last_peer.items()]
        columns = max(1, min(sizes)) if sizes else len(programs)
    rings: Rings = {}
    rank = {part: number for number, part in enumerate(programs)}
    for ring, parts in users.items():
        groups: dict[int, list[str]] = {}
        for part in parts:
            stage, column = divmod(rank[part], columns)
            key = column if ring in last_peer else 0 if ring == 1 else stage
            groups.setdefault(key, []).append(part)
        rings.update(((part, ring), group) for group in groups.values() for part in group)
    return rings
