"""Groups that form a sequence: cut into buckets, perhaps empty, and aware of their neighbours."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from attrs import Factory, define

from rewrite.engine.groups import Groups, Member
from rewrite.engine.run import MATCH_ITEMS
from rewrite.errors import RewriteError
from rewrite.eval.context import CONTEXT, Env
from rewrite.eval.data import NoValue, items_of, kind_of, truth
from rewrite.eval.expressions import compile_value
from rewrite.eval.faults import guarded
from rewrite.ir.equality import is_array, key_of
from rewrite.ir.graph import Op, program_order
from rewrite.ir.refusal import Refusal
from rewrite.sema import rule_ir as r


@define(eq=False)
class _Bucket:
    members: list[Member]
    #: The key of one that has no member.
    key: Any = None
    #: Its names, as its firing left them.
    env: Env = Factory(dict)
    #: The next one that has a member.
    filled: _Bucket | None = None

    @property
    def ops(self) -> list[Op]:
        ops = {op for member in self.members for op in member.ops if op.alive}
        return sorted(ops, key=program_order)


class OrderedGroups(Groups):
    """The sequence is settled before the first firing, so no firing changes it."""

    def fire_at(self, roots: Iterable[Op | None]) -> None:
        assert self._rule.group is not None
        self._node, self._rematched = self._rule.group, dict[Member, Member | None]()
        for root in roots:
            self._collect(root)
        self._buckets, following = self._sequence(), None
        for bucket in reversed(self._buckets):
            bucket.filled, following = following, bucket if bucket.members else following
        for at, bucket in enumerate(self._buckets):
            self._at = at
            bucket.members = self._still_good(bucket.members)
            if bucket.members:
                self._fire(bucket.members)
            elif self._node.listed and isinstance(outcome := self._attempt([]), Refusal):
                self._run.refused(outcome, ())

    def _sequence(self) -> list[_Bucket]:
        buckets = [bucket for group in self._groups.values() for bucket in self._cut(group)]
        buckets.sort(key=lambda bucket: _position(bucket.members[0]))
        listed = self._node.listed
        if listed is None:
            return buckets
        try:
            keys = guarded(items_of, listed, compile_value(listed))({CONTEXT: self._run})
        except NoValue:
            raise RewriteError("this list of keys computes with none", listed.span) from None
        self._run.build(MATCH_ITEMS * len(keys), lasts=False)
        by_key: dict[Hashable, list[_Bucket]] = {}
        for bucket in buckets:
            by_key.setdefault(key_of(self._of(bucket.members[0], self._node.keys[0])), []).append(
                bucket
            )
        distinct = {key_of(key): key for key in keys}
        return [
            x for known, key in distinct.items() for x in by_key.get(known) or [_Bucket([], key)]
        ]

    def _cut(self, group: Iterable[Member]) -> Iterator[_Bucket]:
        node, members, total, ended = self._node, list[Member](), 0.0, False
        for member in sorted(group, key=_position):
            size = self._number(member, node.size)
            if members and (ended or (size and total + size > self._number(member, node.capacity))):
                yield _Bucket(members)
                members, total = [], 0.0
            members.append(member)
            total, ended = (
                total + size,
                node.ends is not None and truth(self._of(member, node.ends)),
            )
        yield _Bucket(members)

    def _of(self, member: Member, name: r.Ref) -> Any:
        return member.bindings[self._keys.index(name.key)]

    def _number(self, member: Member, name: r.Ref | None) -> float:
        data: Any = 0 if name is None else self._of(member, name)
        data = data.item() if is_array(data) and data.size == 1 else data
        if name is not None and (type(data) not in (int, float) or not data >= 0):
            what = data if type(data) in (int, float) else kind_of(data)
            where = f" at {member.ops[0]}" if member.ops else ""
            raise RewriteError(f"a size is a number from 0 up, but{where} it is {what}", name.span)
        return float(data)

    def _still_good(self, members: list[Member]) -> list[Member]:
        """A match that an earlier firing has changed keeps its place, if it still matches."""
        return list(filter(None, map(self._current, members)))

    def _current(self, member: Member | None) -> Member | None:
        while member is not None and member in self._rematched:
            member = self._rematched[member]
        if member is not None and member.is_stale():
            self._match_again(member.root)
            return self._rematched.get(member)
        return member

    def _match_again(self, root: Op | None) -> None:
        earlier = self._by_root.pop(root, [])
        self._collect(root)
        now = self._by_root.get(root, [])
        by_identity = {member.identity: member for member in now}
        for at, member in enumerate(earlier):
            in_place = now[at] if len(now) == len(earlier) else None
            self._rematched[member] = by_identity.get(member.identity, in_place)

    def _salvage(self, members: list[Member], refusal: Refusal) -> list[list[Member]]:
        """Pieces of a group would share its place in the sequence."""
        if self._node.record is None:
            return super()._salvage(members, refusal)
        self._run.refused(refusal, tuple(op for member in members for op in member.ops))
        return []

    def _attempt(self, members: list[Member], env: Env | None = None) -> bool | Refusal:
        bucket, buckets, at = self._buckets[self._at], self._buckets, self._at
        env = self._names_in(_Bucket(members, bucket.key))
        if self._node.record is not None:
            env[self._node.record.key] = self._row(at) | {
                "count": len(buckets),
                "previous": self._row(at - 1) if at else None,
                "next": self._row(at + 1) if at + 1 < len(buckets) else None,
            }
        outcome = super()._attempt(members, env)
        bucket.env = env if outcome is True else {}
        return outcome

    def _names_in(self, bucket: _Bucket) -> Env:
        if bucket.members:
            return self._names(bucket.members)
        return dict.fromkeys(self._keys, ()) | {key.key: bucket.key for key in self._node.keys}

    def _row(self, at: int) -> dict[str, Any]:
        bucket = self._buckets[at]
        env, ops = bucket.env or self._names_in(bucket), bucket.ops
        binds = (bind for clause in self._rule.node.clauses for bind in clause.find(r.Bind))
        names = {bind.text: env.get(bind.key) for bind in binds if bind.key == bind.text}
        start = next(iter(ops or (bucket.filled.ops if bucket.filled else ())), None)
        end = ops[-1] if ops else start.previous if start else self._run.graph.root.last_op
        return names | {"index": at, "ops": tuple(ops), "start": start, "end": end}


def _position(member: Member) -> tuple[int, int]:
    return program_order(member.root or member.ops[0]) if member.ops else (0, 0)
