"""How two snapshots differ in data flow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Literal

from attrs import frozen

from rewrite.eval.data import spelled
from rewrite.io.graph_printer import name_text
from rewrite.ir.equality import same
from rewrite.ir.graph import Value
from rewrite.view.pairing import identity, paired
from rewrite.view.snapshot import EFFECT, Node, Slot, writers
from rewrite.view.words import clipped, listed


@frozen(eq=False)
class Change:
    kind: Literal["removed", "added", "changed"]
    before: Node | None
    after: Node | None
    details: tuple[str, ...] = ()

    @property
    def node(self) -> Node:
        node = self.after or self.before
        assert node is not None
        return node


@frozen(eq=False)
class Difference:
    before: list[Node]
    after: list[Node]
    partner: Mapping[Node, Node]
    #: Changes that touch each other, such as some ops and the one that replaces them.
    hunks: list[list[Change]]

    @property
    def changes(self) -> list[Change]:
        return [change for hunk in self.hunks for change in hunk]

    def tally(self) -> dict[str, int]:
        """Of ops alone."""
        counts = Counter(change.kind for change in self.changes if change.node.kind == "op")
        total = sum(node.kind == "op" for node in self.before)
        unchanged = total - counts["removed"] - counts["changed"]
        return {kind: counts[kind] for kind in ("removed", "added", "changed")} | {
            "unchanged": unchanged
        }


def between_programs(before: list[Node], after: list[Node], split: bool = False) -> Difference:
    """With `split`, a side holds several parts, each with its own copy of a sub-block's owner."""
    return _Comparison(before, after, paired(before, after), split).difference()


def between_moments(before: list[Node], after: list[Node]) -> Difference:
    """Of two snapshots of one graph, where it is known which op is which."""
    later = {node.origin: node for node in after}
    partner = {node: later[node.origin] for node in before if node.origin in later}
    return _Comparison(before, after, partner).difference()


class _Comparison:
    def __init__(
        self, before: list[Node], after: list[Node], partner: dict[Node, Node], split: bool = False
    ) -> None:
        self._split = split
        self._before, self._after, self._partner = before, after, partner
        self._earlier = {now: was for was, now in partner.items()}
        self._old_writers, self._new_writers = writers(before), writers(after)
        self._owners = {was.origin: now.origin for was, now in partner.items()}
        #: Nodes that belong in one hunk.
        self._ties: list[tuple[Node, Node]] = []

    def difference(self) -> Difference:
        changes: list[tuple[int, Change]] = []
        position = {node: index for index, node in enumerate(self._before)}
        for was in self._before:
            now = self._partner.get(was)
            if now is None:
                changes.append((position[was], Change("removed", was, None)))
            elif details := tuple(self._details(was, now)):
                changes.append((position[was], Change("changed", was, now, details)))
        near = -1
        for now in self._after:
            if now in self._earlier:
                near = position[self._earlier[now]] if now.kind == "op" else near
            else:
                changes.append((near + 1, Change("added", None, now)))
        changes.sort(key=lambda each: each[0])
        hunks = self._hunks([change for _, change in changes])
        return Difference(self._before, self._after, self._partner, hunks)

    def _details(self, was: Node, now: Node) -> Iterator[str]:
        if was is not now:
            yield from _own_details(was, now)
            if was.place != now.place:
                yield f"moved into {now.place}" if now.place else f"moved out of {was.place}"
            elif not self._split and self._owners.get(was.owner, now.owner) is not now.owner:
                yield f"moved into another {now.place}"
        yield from self._rewiring(was, now)

    def _rewiring(self, was: Node, now: Node) -> Iterator[str]:
        """A read is as it was if it has the same writer, or a new one in place of one that went."""
        old: list[tuple[Slot, Hashable, str]] = []
        new: list[tuple[Slot, Hashable, str]] = []
        gone, come = {}, {}
        for slot, value, name in was.reads:
            writer, result = self._old_writers.get(value, (None, None))
            kept = writer and self._partner.get(writer)
            old.append((slot, kept and (kept, result), name))
            if writer and not kept:
                gone[slot] = writer
        for slot, value, name in now.reads:
            writer, result = self._new_writers.get(value, (None, None))
            new.append((slot, (writer, result) if writer in self._earlier else None, name))
            if writer and writer not in self._earlier:
                come[slot] = writer
        self._ties += [(writer, come[slot]) for slot, writer in gone.items() if slot in come]
        if old == new:
            return
        for port in dict.fromkeys(slot[0] for slot, _, _ in old + new):
            one, other = ([read for read in side if read[0][0] == port] for side in (old, new))
            if Counter(read[:2] for read in one) == Counter(read[:2] for read in other):
                continue
            if not port.startswith(EFFECT):
                yield _reads_text(port, one, other)
            elif all(source for _, source, _ in one + other) and (one or other):
                # A new or removed op is reported once, and not again as a change to its successor.
                yield f"the {port} comes in another order"

    def _hunks(self, changes: list[Change]) -> list[list[Change]]:
        of_node = {n: change for change in changes for n in (change.before, change.after) if n}
        leader = {change: change for change in changes}

        def find(change: Change) -> Change:
            while leader[change] is not change:
                leader[change] = leader[leader[change]]
                change = leader[change]
            return change

        ties = self._ties
        for change in changes:
            sides = (change.before, self._old_writers), (change.after, self._new_writers)
            for node, writer in sides:
                for slot, value, _ in node.reads if node else ():
                    if node and value in writer and not slot[0].startswith(EFFECT):
                        ties.append((node, writer[value][0]))
        for one, other in ties:
            if one in of_node and other in of_node:
                leader[find(of_node[one])] = find(of_node[other])
        hunks: dict[Change, list[Change]] = {}
        for change in changes:
            hunks.setdefault(find(change), []).append(change)
        return list(hunks.values())


def _own_details(was: Node, now: Node) -> Iterator[str]:
    if was.kind != "op":
        if was.origin == now.origin and was.kind == now.kind:
            return
        if isinstance(was.subject, Value) and identity(was) == identity(now):
            return
        if was.text != now.text:
            yield f"was {was.text}"
        elif was.kind != "output":
            yield "its contents differ" if was.owner is None else "it stands for something else"
        return
    if was.attrs is not now.attrs:
        for name in {**was.settings, **now.settings}:
            if not same(was.settings.get(name), now.settings.get(name)):
                one, other = (_setting(node, name) for node in (was, now))
                change = "its contents differ" if one == other else f"{one} -> {other}"
                yield f"{name_text(name)}: {change}"
    if was.stores != now.stores:
        one, other = (listed(node.stores) or "nothing" for node in (was, now))
        yield f"stores {other} in place of {one}"


def _setting(node: Node, name: str) -> str:
    op = node.subject
    assert op is not None and not isinstance(op, Value)
    value = node.settings.get(name, op.block.graph.dialect.default(op, name))
    return clipped(spelled(value, quote=True), 120)


def _reads_text(
    port: str, old: list[tuple[Slot, Hashable, str]], new: list[tuple[Slot, Hashable, str]]
) -> str:
    sides = []
    for side, other in ((old, new), (new, old)):
        sources = {source or name for _, source, name in other}
        sides.append([name for _, source, name in side if (source or name) not in sources])
    lost, gained = (listed(list(map(name_text, side))) for side in sides)
    if lost and gained:
        text = f"reads {gained} " + (
            "from another writer" if lost == gained else f"in place of {lost}"
        )
    elif lost or gained:
        text = f"no longer reads {lost}" if lost else f"also reads {gained}"
    else:
        text = "reads the same values in other places"
    return f"{port}: {text}" if port else text
