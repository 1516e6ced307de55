"""The data that the page draws. assets/page.js reads it.

A scene is some columns side by side, each a program. Its changes are dealt out to sheets of a size
that can be laid out and read; on each sheet the rest of the program is folded.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from rewrite.io.graph_printer import name_text, type_text
from rewrite.ir.graph import Value
from rewrite.ir.types import UNKNOWN_TYPE
from rewrite.view.changes import Difference
from rewrite.view.snapshot import EFFECT, Node
from rewrite.view.transfers import Copy, Transfer
from rewrite.view.words import clipped, listed, one_line

_CHANGES_TO_A_SHEET, _TRANSFERS_TO_A_SHEET = 60, 16
_LONGEST_TEXT, _MOST_TYPES = 4000, 8


class Scenes:
    def __init__(self) -> None:
        self._scenes: list[dict[str, Any]] = []
        self._rows: list[dict[str, Any]] = []
        self._numbers: dict[Node, int] = {}
        self._wires: dict[Value, int] = {}
        #: An op has one key in all the columns that show it.
        self._keys: dict[Hashable, int] = {}

    def data(self) -> dict[str, Any]:
        return {"nodes": self._rows, "scenes": self._scenes}

    def add_difference(
        self,
        heading: tuple[str, str],
        notes: Sequence[str],
        difference: Difference,
        homes: Mapping[Node, str] | None = None,
        rules: Sequence[Mapping[str, str]] = (),
    ) -> None:
        """Each of `rules` has the `place` and the `text` of an item that made the difference."""
        for was, now in difference.partner.items():
            self._keys.setdefault(now.origin, self._key(was))
        changes = difference.changes
        old = {change.before: change.kind for change in changes if change.before}
        new = {change.after: change.kind for change in changes if change.after}
        columns = [
            self._column("Before", difference.before, old, homes or {}),
            self._column("After", difference.after, new, homes or {}),
        ]
        hunks = [[self._key(change.node) for change in hunk] for hunk in difference.hunks]
        details = {self._key(c.node): list(map(one_line, c.details)) for c in changes if c.details}
        sheets = _dealt(hunks, _CHANGES_TO_A_SHEET)
        self._add(
            heading, notes, columns, sheets, details=details, tally=difference.tally(), rules=rules
        )

    def add_programs(
        self,
        heading: tuple[str, str],
        notes: Sequence[str],
        programs: Mapping[str, list[Node]],
        marks: Mapping[Node, str],
        transfers: Sequence[tuple[Node, Node, str]] = (),
    ) -> None:
        ends = {node: "transfer" for transfer in transfers for node in transfer[:2]}
        marks = {**marks, **ends}
        columns = [self._column(name, nodes, marks, {}) for name, nodes in programs.items()]
        links = [(self._key(one), self._key(other), label) for one, other, label in transfers]
        if links:
            sheets = _dealt([link[:2] for link in links], 2 * _TRANSFERS_TO_A_SHEET)
        else:
            sheets = _dealt([[self._key(node)] for node in marks], _CHANGES_TO_A_SHEET)
        self._add(heading, notes, columns, sheets, links=links)

    def _add(
        self,
        heading: tuple[str, str],
        notes: Sequence[str],
        columns: list[dict[str, Any]],
        sheets: list[list[int]],
        **more: object,
    ) -> None:
        group, title = map(one_line, heading)
        scene = {"group": group, "title": title, "notes": list(map(one_line, notes))}
        self._scenes.append({**scene, "columns": columns, "sheets": sheets or [[]], **more})

    def _column(
        self, title: str, nodes: list[Node], marks: Mapping[Node, str], homes: Mapping[Node, str]
    ) -> dict[str, Any]:
        """Successive snapshots share most nodes, so a column lists runs of node numbers."""
        runs: list[list[int]] = []
        for node in nodes:
            number = self._numbers.get(node)
            if number is None:
                number = self._numbers[node] = len(self._rows)
                self._rows.append(self._row(node, homes.get(node)))
            if runs and runs[-1][1] == number:
                runs[-1][1] += 1
            else:
                runs.append([number, number + 1])
        marked = {self._key(node): marks[node] for node in nodes if node in marks}
        return {"title": one_line(title), "runs": runs, "marks": marked}

    def _key(self, node: Node) -> int:
        return self._keys.setdefault(node.origin, len(self._keys))

    def _row(self, node: Node, home: str | None) -> dict[str, Any]:
        wires = self._wires
        reads, effects = list[int](), list[int]()
        for (port, _), value, _ in node.reads:
            (effects if port.startswith(EFFECT) else reads).append(
                wires.setdefault(value, len(wires))
            )
        row = {
            "kind": node.kind,
            "type": one_line(clipped(node.type, _LONGEST_TEXT)),
            "name": one_line(clipped(node.name, _LONGEST_TEXT)),
            "text": one_line(clipped(node.text, _LONGEST_TEXT)),
            "place": one_line(", ".join(filter(None, [home, node.place]))),
            "types": _types(node),
            "reads": reads,
            "effects": effects,
            "writes": [wires.setdefault(value, len(wires)) for _, value, _ in node.writes],
        }
        return {"key": self._key(node)} | {field: held for field, held in row.items() if held}


def _types(node: Node) -> list[str]:
    """Of a value that is gone, only a type that was known already can be had."""
    found = []
    for _, value, name in node.writes[:_MOST_TYPES] if node.kind == "op" else ():
        variable = value.variable
        type = value.type if value.alive and not variable.is_resource else variable.type
        if type is not None and type != UNKNOWN_TYPE:
            found.append(one_line(f"{name_text(name)}: {type_text(type)}"))
    return found


def _dealt(groups: Iterable[Sequence[int]], size: int) -> list[list[int]]:
    """A group stays on one sheet if it fits on one."""
    sheets: list[list[int]] = []
    for group in groups:
        for piece in (group[start : start + size] for start in range(0, len(group), size)):
            if not sheets or len(sheets[-1]) + len(piece) > size:
                sheets.append([])
            sheets[-1] += piece
    return sheets


def transfer_ends(
    transfers: Iterable[Transfer], programs: Mapping[str, list[Node]]
) -> list[tuple[Node, Node, str]]:
    """Each pair of ends once. Where rules left no op for an end, the variable leads to one."""
    nodes = {node.origin: node for program in programs.values() for node in program}
    by_name: dict[tuple[str, str, bool], Node] = {}
    for part, program in programs.items():
        for node in (node for node in program if node.kind == "op"):
            by_name |= {(part, name, True): node for _, _, name in node.writes}
            for _, _, name in node.reads:
                by_name.setdefault((part, name, False), node)

    def node_of(end: Copy, name: str, sends: bool) -> Node | None:
        return nodes.get(end.op) if end.op.alive else by_name.get((end.part, name, sends))

    names: dict[tuple[Node, Node], dict[str, None]] = {}
    for each in transfers:
        sender = node_of(each.sender, each.name, sends=True)
        receiver = node_of(each.receiver, each.name, sends=False)
        if sender and receiver:
            names.setdefault((sender, receiver), {})[each.name] = None
    return [(*ends, one_line(listed(list(some)))) for ends, some in names.items()]
