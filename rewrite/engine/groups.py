"""Gathers a rule's matches by key, and fires each group as few times as the DAG allows."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable
from typing import Any

from attrs import define

from rewrite.engine.rule import CompiledRule
from rewrite.engine.run import MATCH_ITEMS, Run
from rewrite.eval.context import CONTEXT, Env
from rewrite.eval.data import leaves
from rewrite.ir.equality import key_of
from rewrite.ir.graph import Op, Value, program_order
from rewrite.ir.order import levels
from rewrite.ir.refusal import Refusal
from rewrite.match.steps import ROOT

_NARROW = 16


@define(eq=False)
class Member:
    root: Op | None
    identity: Hashable
    key: Hashable
    bindings: list[Any]
    consumed: list[Op]
    kept: list[Op]
    #: The reads that the match relied on. An earlier group's firing may change them.
    reads: list[tuple[Op, Value]]

    @property
    def ops(self) -> list[Op]:
        return self.consumed + self.kept

    def is_stale(self) -> bool:
        return not all(op.alive for op in self.ops) or any(
            op not in value.readers for op, value in self.reads
        )


class Groups:
    def __init__(self, rule: CompiledRule, run: Run, once: bool) -> None:
        self._rule, self._run, self._once = rule, run, once
        self._keys = [symbol.key for symbol in rule.node.found]
        self._groups: dict[Hashable, dict[Member, None]] = {}
        self._by_root: dict[Op | None, list[Member]] = {}
        self._waiting: set[Hashable] = set()
        self._queue: deque[Hashable] = deque()

    def fire_at(self, roots: Iterable[Op | None]) -> None:
        """Match afresh at the roots, and fire each group that has a member there."""
        for root in roots:
            self._collect(root)
        start = self._run.firings
        while self._queue:
            key = self._queue.popleft()
            if self._run.firings != start or not self._once:
                self._refresh(self._groups[key])
            self._waiting.discard(key)
            members = [m for m in self._groups[key] if all(op.alive for op in m.ops)]
            if self._once or not members:
                self._groups[key] = {}
            if members and members[0].ops:
                members.sort(key=lambda member: program_order(member.root or member.ops[0]))
            if members:
                self._fire(members)

    def _refresh(self, members: Iterable[Member]) -> None:
        for root in dict.fromkeys(member.root for member in members if member.is_stale()):
            self._collect(root, again=True)

    def _collect(self, root: Op | None, again: bool = False) -> None:
        rule, run = self._rule, self._run
        earlier = self._by_root.pop(root, [])
        unfired = {m.identity for m in earlier if self._groups[m.key].pop(m, False) is None}
        seen: set[Hashable] = set()
        fired = {member.identity for member in earlier} - unfired if self._once else set()

        def found(env: Env) -> bool:
            identity = rule.identity(run, env)
            if identity not in seen and identity not in fired:
                seen.add(identity)
                key = run.block, *[key_of(env[name]) for name in rule.group_keys or ()]
                # The first match at each op is free: that is linear in the program.
                if len(seen) > 1:
                    run.build(MATCH_ITEMS + len(self._keys), lasts=False)
                # `once` takes no match that a firing brought about.
                if not (again and self._once) or identity in unfired or key in self._waiting:
                    self._add(self._member(root, identity, key, env))
            return False

        if root is None or root.alive:
            rule.find(run, root, found)

    def _member(self, root: Op | None, identity: Hashable, key: Hashable, env: Env) -> Member:
        run, bindings = self._run, [env[name] for name in self._keys]
        reads = []
        for op in run.consumed + run.kept:
            # A wide op can be a member many times over, each time for one of its operands.
            values = op.operands if len(op.operands) <= _NARROW else leaves(tuple(bindings))
            reads += [(op, v) for v in values if type(v) is Value and op in v.readers]
        return Member(root, identity, key, bindings, list(run.consumed), list(run.kept), reads)

    def _add(self, member: Member) -> None:
        self._by_root.setdefault(member.root, []).append(member)
        self._groups.setdefault(member.key, {})[member] = None
        if member.key not in self._waiting:
            self._waiting.add(member.key)
            self._queue.append(member.key)

    def _fire(self, group: list[Member]) -> None:
        run, pending, start = self._run, [group], self._run.firings
        while pending:
            members = pending.pop()
            if run.firings != start:
                members = self._still_good(members)
            outcome = self._attempt(members) if members else True
            if isinstance(outcome, Refusal):
                pending += reversed(self._salvage(members, outcome))

    def _still_good(self, members: list[Member]) -> list[Member]:
        """The others are matched again, and wait for a later turn."""
        good = []
        for member in members:
            if member.is_stale():
                self._groups[member.key][member] = None
                self._collect(member.root, again=True)
            else:
                good.append(member)
        return good

    def _salvage(self, members: list[Member], refusal: Refusal) -> list[list[Member]]:
        """Smaller groups that may be legal where the whole was not."""
        run, matched = self._run, tuple(op for member in members for op in member.ops)
        if refusal.cycle and len(members) > 1:
            run.refused(refusal, matched, cut=True)
            numbers = levels([member.consumed or member.kept for member in members])
            cut: dict[int, list[Member]] = {}
            for number, member in zip(numbers, members, strict=True):
                cut.setdefault(number, []).append(member)
            return [cut[n] for n in sorted(cut)] if len(cut) > 1 else [[m] for m in members]
        free = [m for m in members if not any(op in refusal.blocked for op in m.consumed)]
        if len(free) == len(members):
            free = []
        run.refused(refusal, tuple(filter(refusal.blocked.__contains__, matched)) or matched)
        return [free]

    def _names(self, members: list[Member]) -> Env:
        columns = zip(*(member.bindings for member in members), strict=True)
        env: Env = dict(zip(self._keys, columns, strict=True))
        return env | {key: env[key][0] for key in self._rule.group_keys or ()}

    def _attempt(self, members: list[Member], env: Env | None = None) -> bool | Refusal:
        rule, run, env = self._rule, self._run, self._names(members) if env is None else env
        ops = members[0].ops if members else []
        env |= {CONTEXT: run, ROOT: members[0].root if members else None}
        run.rule = rule.node
        run.begin_try()
        run.block = ops[0].block if ops else run.graph.root
        run.consumed += [op for member in members for op in member.consumed]
        run.kept += [op for member in members for op in member.kept]
        outcome = run.fire(rule.body, env)
        run.consumed.clear()
        run.kept.clear()
        return outcome
