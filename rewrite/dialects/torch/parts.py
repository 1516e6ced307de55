"""For `check-parts`: plays the ranks' collectives and transfers through, without running any op."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

from rewrite.dialects.torch.memory import WAIT
from rewrite.dialects.torch.mesh import Mesh, Part
from rewrite.dialects.torch.transfers import RECEIVE, SEND
from rewrite.ir.graph import Graph, Op
from rewrite.ir.unit import Unit


def faults(units: Mapping[str, Unit]) -> list[str]:
    mesh = Mesh.of({name: unit.meta for name, unit in units.items()})
    found = [
        f"{part.name}: {fault}"
        for part in {part.name: part for part in mesh.parts}.values()
        for fault in (
            *_unawaited(units[part.name].graph),
            *_misplaced(units[part.name].graph, part),
        )
    ]
    return found or _Rehearsal(mesh, units).faults()


def _unawaited(graph: Graph) -> Iterator[str]:
    for op in (op for op in graph if op.attr("group_name") and op.type not in (SEND, RECEIVE)):
        for value in (each for each in op.writes() if not each.variable.is_resource):
            readers = [reader for reader in value.readers if reader.type != WAIT]
            if readers or value.exits:
                reader = next(iter(readers), "the caller")
                yield f"{reader} reads {value.name} before {op} is awaited"
            elif value in op.results and not value.readers:
                yield f"nothing awaits {op}"


def _misplaced(graph: Graph, part: Part) -> Iterator[str]:
    order = [*dict.fromkeys(role for role, _ in part.jobs)]
    for op in graph if order else ():
        if op.attr("role") not in order:
            yield f"no job runs {op}, whose role is {op.attr('role')}"
            continue
        later = order[order.index(op.attr("role")) + 1 :]
        for value in filter(None, op.operands):
            if value.producer and value.producer.attr("role") in later:
                yield f"{op} reads {value.name}, which only a later job makes"


def _message(op: Op) -> str:
    """What both sides must agree on."""
    if op.type in (SEND, RECEIVE):
        return ", ".join(str(x.type) for x in (*op.operands, *op.results) if x)
    types = ", ".join(str(x.type) for x in op.operands if x)
    return " ".join(filter(None, [op.type.split(".")[1], op.attr("reduce_op"), types]))


class _Rehearsal:
    """A send never blocks. A collective blocks until all of its group have reached one."""

    def __init__(self, mesh: Mesh, units: Mapping[str, Unit]) -> None:
        self._mesh, self._queues = mesh, list[deque[Op]]()
        self._sent: dict[Any, deque[Op]] = defaultdict(deque)
        self._faults: list[str] = []
        for part in mesh.parts:
            talks = [op for op in units[part.name].graph if op.attr("group_name")]
            in_jobs = (op for role, _ in part.jobs for op in talks if op.attr("role") == role)
            self._queues.append(deque(in_jobs if part.jobs else talks))

    def faults(self) -> list[str]:
        ranks = range(len(self._queues))
        while not self._faults and sum(self._advance(rank) for rank in ranks if not self._faults):
            pass
        stuck = [f"{self._at(r)} waits for ever" for r in ranks if self._queues[r]]
        lost = [
            f"nothing receives {ops[0]} of rank {key[1]}" for key, ops in self._sent.items() if ops
        ]
        return self._faults or stuck or lost

    def _at(self, rank: int) -> str:
        return f"rank {rank} ({self._mesh.parts[rank].name}), at {self._queues[rank][0]},"

    def _advance(self, rank: int) -> bool:
        if not (queue := self._queues[rank]):
            return False
        op, group = queue[0], queue[0].attr("group_name")
        members = self._mesh.members(group, rank)
        if op.type not in (SEND, RECEIVE):
            return self._meet(rank, members)
        if op.attr("peer") not in range(len(members)):
            self._faults.append(f"{self._at(rank)} names a peer that there is not")
        elif op.type == SEND:
            self._sent[group, rank, members[op.attr("peer")]].append(queue.popleft())
            return True
        elif sent := self._sent[group, members[op.attr("peer")], rank]:
            if (got := _message(sent.popleft())) != _message(op):
                self._faults.append(f"{self._at(rank)} expects {_message(op)}, but is sent {got}")
            return bool(queue.popleft())
        return False

    def _meet(self, rank: int, members: tuple[int, ...]) -> bool:
        own, queues = self._queues[rank][0], [self._queues[each] for each in members]
        if not all(q and q[0].attr("group_name") == own.attr("group_name") for q in queues):
            return False
        for other, queue in zip(members, queues, strict=True):
            if _message(queue[0]) != _message(own):
                calls = f"calls {_message(own)}, but rank {other} calls {_message(queue[0])}"
                self._faults.append(f"{self._at(rank)} {calls}")
                return False
        for queue in queues:
            queue.popleft()
        return True
