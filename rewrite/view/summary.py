"""A run in a few lines: which rules fired, and how many ops of each type there were and are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rewrite.engine.log import Event, Observer
from rewrite.ir.graph import Graph
from rewrite.view.words import counted, one_line, within

if TYPE_CHECKING:
    from rewrite.ir.unit import Unit

_MOST_REFUSALS = 5


def programs_of(unit: Unit) -> dict[str, Graph]:
    """Every graph of a result, by the name that the log gives it."""
    if not unit.parts:
        return {"main": unit.graph} | ({"startup": unit.startup} if unit.startup else {})
    found = {}
    for name, part in unit.parts.items():
        found[name] = part.graph
        if part.startup is not None:
            found[f"{name}/startup"] = part.startup
    return found


def op_counts(graph: Graph) -> dict[str, int]:
    return {type: len(ops) for type, ops in sorted(graph.by_type.items()) if ops}


def firings(log: Sequence[Event]) -> dict[str, int]:
    return Counter(event.rule for event in log if event.kind == "fired")


class Census(Observer):
    """Counts the ops before any rule has run."""

    def __init__(self) -> None:
        self.before: dict[str, dict[str, int]] = {}

    def began(self, main: Graph, startup: Graph | None) -> None:
        self.before["main"] = op_counts(main)
        if startup is not None:
            self.before["startup"] = op_counts(startup)


def summary_data(census: Census, unit: Unit, log: Sequence[Event]) -> dict[str, Any]:
    return {
        "fired": firings(log),
        "before": census.before,
        "after": {name: op_counts(graph) for name, graph in programs_of(unit).items()},
        "parts": list(unit.parts),
        "warnings": [event.reason for event in log if event.kind == "warning"],
        "refused": [
            {
                "rule": event.rule,
                "program": event.program,
                "op": str(event.matched[0]) if event.matched else None,
                "reason": event.reason,
            }
            for event in log
            if event.kind == "refused"
        ],
    }


def summary_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    fired, before, after = summary["fired"], summary["before"], summary["after"]
    yield f"{counted(sum(fired.values()), 'firing')}" if fired else "no rule fired"
    yield from _table([(rule, f"{count:,}") for rule, count in fired.items()])
    if not summary["parts"]:
        for name in after:
            yield from _change(name, before[name], after[name])
        return
    mains = [after[name] for name in summary["parts"]]
    total = sum(map(Counter, mains), Counter[str]())
    yield from _change("main", before["main"], total, f" in {counted(len(mains), 'part')}")
    yield "parts"
    yield from _table([(name, counted(sum(ops.values()), "op")) for name, ops in after.items()])


def _change(
    name: str, before: Mapping[str, int], after: Mapping[str, int], remark: str = ""
) -> Iterator[str]:
    yield f"{name}: {sum(before.values()):,} -> {counted(sum(after.values()), 'op')}{remark}"
    rows = [(type, before.get(type, 0), after.get(type, 0)) for type in sorted({*before, *after})]
    rows.sort(key=lambda row: row[2] - row[1])
    yield from _table(
        [(type, f"{was:,}", "->", f"{now:,}") for type, was, now in rows if was != now]
    )


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first column stands to the left, and the numbers to the right."""
    cells = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *others in cells:
        numbers = " ".join(map(str.rjust, others, widths[1:]))
        yield f"  {first.ljust(widths[0])}  {numbers}"


def trouble_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    """Each warning, and the first refusal of each rule."""
    for warning in summary["warnings"]:
        yield f"warning: {one_line(warning)}"
    by_rule: dict[str, list[Mapping[str, Any]]] = {}
    for refusal in summary["refused"]:
        by_rule.setdefault(refusal["rule"], []).append(refusal)
    for rule, (first, *others) in list(by_rule.items())[:_MOST_REFUSALS]:
        times = f" {len(others) + 1:,} times, first" if others else ""
        place = (f" at {first['op']}" if first["op"] else "") + within(first["program"])
        yield one_line(f"note: {rule} was refused{times}{place}: {first['reason']}")
    if len(by_rule) > _MOST_REFUSALS:
        yield f"note: so were {counted(len(by_rule) - _MOST_REFUSALS, 'more rule')}"
    if by_rule:
        yield "  hint: `rewrite explain` says more"
