"""Compares what lies at two paths, program by program, and puts the result into words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from attrs import frozen

from rewrite.errors import RewriteError
from rewrite.eval.data import spelled
from rewrite.ir.equality import same
from rewrite.ir.graph import Graph
from rewrite.view.changes import Change, Difference, between_programs
from rewrite.view.snapshot import Node, snapshot
from rewrite.view.words import counted, listed, one_line

_SIGNS = {"removed": "-", "added": "+", "changed": "~"}
_COLOURS = {"removed": 31, "added": 32, "changed": 33}


@frozen(eq=False)
class Comparison:
    name: str
    difference: Difference
    #: What differs about the program as a whole.
    remarks: Sequence[str]
    #: The part of each node, where several parts stand for one program.
    homes: Mapping[Node, str]

    @property
    def differs(self) -> bool:
        return bool(self.remarks or self.difference.hunks)


def compare(before: Mapping[str, Graph], after: Mapping[str, Graph]) -> list[Comparison]:
    """Parts are compared by name. A program that was split is compared with all its parts."""
    one, other = (next(iter(side.values())).dialect.name for side in (before, after))
    if one != other:
        raise RewriteError(f"cannot compare a program of the {one} dialect with one of {other}")
    mains = [[name for name in side if not _is_startup(name)] for side in (before, after)]
    by_name = min(map(len, mains)) > 1
    groups: dict[str, tuple[dict[str, Graph], dict[str, Graph]]] = {}
    for index, side in enumerate((before, after)):
        for name, graph in side.items():
            group = name if by_name else "startup" if _is_startup(name) else "main"
            groups.setdefault(group, ({}, {}))[index][name] = graph
    if not by_name and "startup" in groups and not all(groups["startup"]):
        del groups["startup"]  # A lone file says nothing of the startup program.
    return [_comparison(name, *sides) for name, sides in groups.items()]


def _is_startup(name: str) -> bool:
    return name.rpartition("/")[2] == "startup"


def _comparison(name: str, before: dict[str, Graph], after: dict[str, Graph]) -> Comparison:
    sides: tuple[list[Node], list[Node]] = [], []
    homes: dict[Node, str] = {}
    for nodes, graphs in zip(sides, (before, after), strict=True):
        for part, graph in graphs.items():
            nodes += (found := snapshot(graph))
            homes |= dict.fromkeys(found, part) if len(graphs) > 1 else {}
    remarks: list[str] = []
    if len(before) == len(after) == 1:
        remarks += _remarks(*before.values(), *after.values())
    elif not before or not after:
        remarks.append("this program is new" if after else "this program is gone")
    else:
        remarks.append(f"was {listed([*before])}, and is {listed([*after])}")
    return Comparison(name, between_programs(*sides, split=bool(homes)), remarks, homes)


def _remarks(before: Graph, after: Graph) -> Iterator[str]:
    old, new = before.dialect.settings(), after.dialect.settings()
    for name in {**old, **new}:
        if not same(old.get(name), new.get(name)):
            one, other = (spelled(side.get(name), quote=True) for side in (old, new))
            yield f"setting {name}: {one} -> {other}"
    was, now = ([v.name for v in graph.root.listed_outputs or ()] for graph in (before, after))
    common = set(was) & set(now)
    if [name for name in was if name in common] != [name for name in now if name in common]:
        yield f"the outputs come in another order: {listed(now)}"


def tally_text(difference: Difference) -> str:
    tally = difference.tally()
    if not difference.hunks:
        return f"no change in the data flow of {counted(tally['unchanged'], 'op')}"
    counts = [(count, kind) for kind, count in tally.items() if count]
    if not counts:
        return "no ops"
    (count, kind), *others = counts
    return ", ".join([f"{counted(count, 'op')} {kind}", *(f"{n:,} {kind}" for n, kind in others)])


def comparison_lines(comparisons: Sequence[Comparison], colour: bool) -> Iterator[str]:
    def line(kind: str, text: str) -> str:
        text = one_line(text)
        return f"\x1b[{_COLOURS[kind]}m{text}\x1b[0m" if colour else text

    for comparison in comparisons:
        if comparison is not comparisons[0]:
            yield ""
        yield one_line(f"{comparison.name}: {tally_text(comparison.difference)}")
        yield from (line("changed", f"~ {remark}") for remark in comparison.remarks)
        crowded = True
        for hunk in comparison.difference.hunks:
            if crowded or len(hunk) > 1:
                yield ""
            crowded = len(hunk) > 1
            for change in sorted(hunk, key=lambda change: list(_SIGNS).index(change.kind)):
                place = ", ".join(filter(None, _places(change, comparison)))
                text = f"{_SIGNS[change.kind]} {change.node.text}"
                yield line(change.kind, text + f"  # in {place}" * bool(place))
                yield from (one_line(f"    {detail}") for detail in change.details)


def _places(change: Change, comparison: Comparison) -> tuple[str | None, str | None]:
    return comparison.homes.get(change.node), change.node.place or None


def comparison_data(comparison: Comparison) -> dict[str, Any]:
    return {
        "name": comparison.name,
        "ops": comparison.difference.tally(),
        "remarks": list(comparison.remarks),
        "changes": [
            {
                "change": change.kind,
                "kind": change.node.kind,
                "type": change.node.type,
                "before": change.before and change.before.text,
                "after": change.after and change.after.text,
                "details": list(change.details),
                **dict(zip(("part", "block"), _places(change, comparison), strict=True)),
            }
            for change in comparison.difference.changes
        ],
    }
