"""Plays the parts' blocking ops against each other: each send must meet its receive."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from rewrite.dialects.paddle.parts.rings import RECEIVES, SENDS, Rings
from rewrite.ir.graph import Block, Op, Value


class DeadlockCheck:
    """Goes through each sub-block once. That stands for every turn of a loop, provided that ops
    which meet stand in blocks that are twins, which is checked too."""

    def __init__(self, programs: Mapping[str, Sequence[Op]], rings: Rings) -> None:
        self._rings = rings
        self._waiting = {part: deque(ops) for part, ops in programs.items()}
        self._twins: dict[tuple[Block, str], Block] = {}
        self._carried = {
            (part, op.type in SENDS, op.attr("ring_id"), _name(op))
            for part, ops in programs.items()
            for op in ops
            if op.type in SENDS | RECEIVES
        }

    def faults(self) -> list[str]:
        faults = list(self._strays())
        if faults:
            return faults
        ready = deque(self._waiting)
        while ready:
            meeting = self._meeting(ready.popleft())
            if meeting:
                faults += self._misfits(meeting)
                for part in meeting:
                    self._waiting[part].popleft()
                ready += meeting
        faults += self._endless_loops()
        stuck = [self._wait_of(part) for part, ops in self._waiting.items() if ops]
        return faults + ["deadlock: " + ", while ".join(stuck)] * bool(stuck)

    def _strays(self) -> Iterator[str]:
        for part, ops in self._waiting.items():
            for op in ops:
                ring, peer = op.attr("ring_id"), op.attr("peer")
                members = self._rings.get((part, ring))
                if members is None:
                    yield f"{part} uses ring {ring}, which it never sets up"
                elif op.type in SENDS | RECEIVES and (
                    not 0 <= peer < len(members) or members[peer] == part
                ):
                    yield (
                        f"{part}'s {op} has no other end: its peer is place {peer} of ring {ring}, "
                        f"which joins {', '.join(members)}"
                    )

    def _partners(self, part: str) -> Sequence[str]:
        op = self._waiting[part][0]
        members = self._rings[part, op.attr("ring_id")]
        if op.type in SENDS:
            return [part, members[op.attr("peer")]]
        return [members[op.attr("peer")], part] if op.type in RECEIVES else members

    def _meeting(self, part: str) -> dict[str, Op] | None:
        """The ops that can now run together, a send ahead of its receive."""
        if not self._waiting[part]:
            return None
        own, partners = self._waiting[part][0], self._partners(part)
        if not all(self._waiting[p] and self._partners(p) == partners for p in partners):
            return None
        meeting = {p: self._waiting[p][0] for p in partners}
        fits = all(
            op.attr("ring_id") == own.attr("ring_id") and _activity(op) == _activity(own)
            for op in meeting.values()
        )
        return meeting if fits else None

    def _misfits(self, meeting: Mapping[str, Op]) -> Iterator[str]:
        (first, one), *others = meeting.items()
        for part, op in others:
            if not self._are_twins(first, one.block, part, op.block):
                yield f"{first}'s {one} and {part}'s {op} are not in the same loop or branch"
            if op.type in RECEIVES:
                ring, sent, received = op.attr("ring_id"), _name(one), _name(op)
                # Sender and receiver may name a value differently, but swapped names are a fault.
                crossed = {(first, True, ring, received), (part, False, ring, sent)}
                if sent != received and crossed <= self._carried:
                    yield (
                        f"out of order on ring {ring}: {first} sends {sent} "
                        f"where {part} receives {received}"
                    )
                elif clash := _clash(one, op):
                    yield f"{first} sends {sent} {clash[0]}, but {part} receives it {clash[1]}"

    def _are_twins(self, part: str, one: Block, other_part: str, other: Block) -> bool:
        if one.owner is None or other.owner is None:
            return one.owner is other.owner
        return (
            one.owner.type == other.owner.type
            and self._twins.setdefault((one, other_part), other) is other
            and self._twins.setdefault((other, part), one) is one
            and self._are_twins(part, one.owner.block, other_part, other.owner.block)
        )

    def _endless_loops(self) -> Iterator[str]:
        """A loop that cannot end keeps waiting for a part that has left its own."""
        causes = {body: _what_ends(body) for body, _ in self._twins}
        for (body, part), twin in self._twins.items():
            if "itself" in causes[body] and not causes[twin]:
                yield f"{part} never leaves {twin.owner}, as it is not told when the others do"

    def _wait_of(self, part: str) -> str:
        op = self._waiting[part][0]
        others = ", ".join(
            p if self._waiting[p] else f"{p} (which has finished)"
            for p in self._partners(part)
            if p != part
        )
        if op.type in SENDS | RECEIVES:
            verb, side = ("send", "to") if op.type in SENDS else ("receive", "from")
            return (
                f"{part} waits to {verb} {_name(op)} {side} {others} on ring {op.attr('ring_id')}"
            )
        return f"{part} waits in {op} for {others} on ring {op.attr('ring_id')}"


def _activity(op: Op) -> tuple[object, ...]:
    if op.type in SENDS | RECEIVES:
        return ("transfer", op.type.startswith("partial"))
    return op.type, op.attr("root"), op.attr("root_id")


def _carried(op: Op) -> Value | None:
    return next(filter(None, op.operands + op.results), None)


def _name(op: Op) -> str:
    value = _carried(op)
    return value.name if value else "nothing"


def kind_of(value: Value) -> str:
    return str(value.block.graph.dialect.value_fields()["kind"](value))


def shapes_differ(one: Sequence[object] | None, other: Sequence[object] | None) -> bool:
    if one is None or other is None:
        return False
    return len(one) != len(other) or any(
        a is not None and b is not None and a != b for a, b in zip(one, other, strict=True)
    )


def _clash(send: Op, receive: Op) -> tuple[str, str] | None:
    """How the two ends see the value, if they disagree."""
    sent, received = _carried(send), _carried(receive)
    if sent is None or received is None:
        return None if sent is received else (f"in {send}", f"in {receive}")
    if kind_of(sent) != kind_of(received):
        return f"as a {kind_of(sent)}", f"as a {kind_of(received)}"
    for dtype in (receive.attr("dtype"), received.type.dtype):
        if None not in (dtype, sent.type.dtype) and dtype != sent.type.dtype:
            return f"as {sent.type.dtype}", f"as {dtype}"
    dynamic = bool(send.attr("dynamic_shape")), bool(receive.attr("dynamic_shape"))
    if dynamic[0] != dynamic[1]:
        ways = "without its shape", "with its shape"
        return ways[dynamic[0]], ways[dynamic[1]]
    if kind_of(sent) == "tensor_array":  # It is received into the elements that are there.
        return None
    if dynamic[0]:
        differ = shapes_differ(sent.type.shape, received.type.shape)
        return (f"as {sent.type}", f"as {received.type}") if differ else None
    shape = receive.attr("out_shape")
    if shapes_differ(sent.type.shape, shape) or min(shape, default=0) < 0:
        return f"as {sent.type}", f"with the shape {list(shape)}"
    return None


def _what_ends(body: Block) -> set[str]:
    """What can make a loop's condition differ from turn to turn: "itself", and "others"."""
    conditions = body.owner.input("Condition") if body.owner else []
    pending = [body.last[c.variable] for c in conditions if c and c.variable in body.last]
    causes, seen = set(), set()
    while pending:
        value = pending.pop()
        op = value.producer
        if op is None and value.previous is not None:  # Another part passed it on; here it stays.
            pending.append(value.previous)
        elif op is None:
            causes |= {"itself"} if value.next_writer else set()
        elif op.type in RECEIVES:
            causes.add("others")
        elif op not in seen:
            seen.add(op)
            pending += op.reads()
    return causes
