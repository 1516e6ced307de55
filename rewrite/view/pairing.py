"""Decides which node of one program is which node of another, in linear time.

Nodes are paired on ever weaker evidence, and each pair is evidence for its neighbours. The first
kind takes no notice of names or of order, and pairs off two programs with the same data flow.
A poor pairing can only make a diff longer: `changes` checks every pair.
"""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeAlias

from rewrite.ir.equality import is_array, key_of
from rewrite.ir.graph import Value
from rewrite.view.snapshot import Node

#: Nodes are numbered through both programs. A key gives each a number, equal for like nodes.
_Key: TypeAlias = Sequence[int]
#: Like nodes, of the first program and of the second.
_Group: TypeAlias = tuple[list[int], list[int]]


def paired(before: list[Node], after: list[Node]) -> dict[Node, Node]:
    pairing = _Pairing(before, after)
    pairing.run()
    nodes = pairing.nodes
    return {nodes[a]: nodes[b] for a, b in pairing.partner.items() if a < b}


def identity(node: Node) -> Hashable:
    """What a node is, wherever it stands and whatever its inner values are called."""
    subject = node.subject
    if node.kind == "op":
        return node.type, key_of(node.settings), node.stores
    if not isinstance(subject, Value):
        return node.kind, node.name
    contents = _digest(subject.block.graph.dialect.stored(subject))
    if node.kind == "const":
        return node.kind, contents
    if node.kind == "var":
        return node.kind, contents
    if node.kind == "input" and node.owner is not None:  # An argument is known by its position.
        arguments = [v for v in subject.variable.scope.variables.values() if v.is_input]
        return node.kind, arguments.index(subject.variable)
    return node.kind, node.name, str(subject.type), contents


def _digest(contents: Any) -> Hashable:
    if is_array(contents) and not contents.dtype.hasobject:
        return contents.dtype.name, contents.shape, hashlib.sha256(contents.tobytes()).digest()
    return key_of(contents)


class _Pairing:
    def __init__(self, before: list[Node], after: list[Node]) -> None:
        self.nodes, self._border = before + after, len(before)
        self.partner: dict[int, int] = {}
        self._numbers: dict[Hashable, int] = {}
        #: For each node: the kind of each edge, and the node at its other end.
        self._above: list[list[tuple[int, int]]] = [[] for _ in self.nodes]
        self._below: list[list[tuple[int, int]]] = [[] for _ in self.nodes]
        self._link(range(len(before)))
        self._link(range(len(before), len(self.nodes)))

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _link(self, side: range) -> None:
        nodes = self.nodes
        writer = {value: (i, slot) for i in side for slot, value, _ in nodes[i].writes}
        number_of = {nodes[i].origin: i for i in side}
        for i in side:
            for slot, value, _ in nodes[i].reads:
                source, result = writer[value]
                self._add_edge(source, i, (slot, result))
            if (owner := nodes[i].owner) is not None:
                self._add_edge(i, number_of[owner], nodes[i].place)

    def _add_edge(self, source: int, target: int, kind: Hashable) -> None:
        edge = self._number(kind)
        self._above[target].append((edge, source))
        self._below[source].append((~edge, target))

    def _gathered(self, own: _Key, downward: bool) -> _Key:
        """Each node's key, together with those of all that lies above it, or below it."""
        order, edges = range(len(own)), self._above if downward else self._below
        found = list(own)
        for i in order if downward else reversed(order):
            if edges[i]:
                around = sorted([(edge, found[j]) for edge, j in edges[i]])
                found[i] = self._number((own[i], *around))
        return found

    def run(self) -> None:
        nodes, number = self.nodes, self._number
        label = [number((identity(node), node.place)) for node in nodes]
        upstream = self._gathered(label, downward=True)
        whole = self._gathered(self._gathered(upstream, downward=False), downward=True)
        self._pair_by(whole, guess=True)
        if len(self.partner) == len(nodes):
            return
        downstream = self._gathered(label, downward=False)
        kind = [number((node.kind, node.type)) for node in nodes]
        names = [tuple([name for _, _, name in node.writes]) or node.name for node in nodes]
        local = [
            number((own, *sorted([(edge, label[j]) for edge, j in above + below])))
            for own, above, below in zip(label, self._above, self._below, strict=True)
        ]
        for key in (
            [number(each) for each in zip(label, names, strict=True)],
            upstream,
            downstream,
        ):
            self._pair_by(key, guess=False)
        self._spread_from_all(label)
        self._pair_by([number(each) for each in zip(kind, names, strict=True)], guess=False)
        for key in (upstream, downstream, local):
            self._pair_by(key, guess=True)
            self._spread_from_all(label)
        self._spread_from_all(kind)

    def _pair_by(self, key: _Key, guess: bool) -> None:
        """Pair the nodes that are alone with their key. With `guess`, then the others too."""
        groups = self._grouped((key[i], i) for i in range(len(key)))
        for first, second in groups:
            if len(first) == len(second) == 1:
                self._join(first[0], second[0])
        # Ties beside a pair are broken first, or a node might be paired across two like regions.
        ties = groups[::-1] + self._spread_from_all(key)
        while guess and ties:
            first, second = ties[-1]
            for members in (first, second):
                while members and members[-1] in self.partner:
                    members.pop()
            if first and second:
                ties += self._spread([self._join(first[-1], second[-1])], key)
            else:
                ties.pop()

    def _grouped(self, keyed: Iterable[tuple[Hashable, int]]) -> list[_Group]:
        """The unpaired nodes whose key occurs in both programs. Each list is in reverse order."""
        groups: dict[Hashable, _Group] = {}
        for key, i in keyed:
            if i not in self.partner:
                members = groups.setdefault(key, ([], []))[i >= self._border]
                if not members or members[-1] != i:
                    members.append(i)
        return [
            (first[::-1], second[::-1]) for first, second in groups.values() if first and second
        ]

    def _join(self, one: int, other: int) -> int:
        self.partner[one], self.partner[other] = other, one
        return one

    def _spread_from_all(self, key: _Key) -> list[_Group]:
        wanted = {key[i] for i in range(self._border, len(key)) if i not in self.partner}
        unpaired = (i for i in range(self._border) if key[i] in wanted and i not in self.partner)
        beside = (j for i in unpaired for _, j in self._above[i] + self._below[i])
        return self._spread([j for j in dict.fromkeys(beside) if j in self.partner], key)

    def _spread(self, pending: list[int], key: _Key) -> list[_Group]:
        """Pair the like neighbours of pairs, and theirs. Returns the ties that it met."""
        ties = []
        for one in pending:
            ends = one, self.partner[one]
            around = (each for i in ends for each in self._above[i] + self._below[i])
            for first, second in self._grouped(((edge, key[j]), j) for edge, j in around):
                if len(first) > 1 or len(second) > 1:
                    ties.append((first, second))
                elif first[0] not in self.partner and second[0] not in self.partner:
                    pending.append(self._join(first[0], second[0]))
        return ties
