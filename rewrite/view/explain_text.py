"""What `Explainer` found, as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rewrite.view.words import counted, listed, near, one_line, within

_Entry = Mapping[str, Any]
_VERBS = {
    "fired": "fired",
    "refused": "refused",
    "cut": "cut into levels",
    "unchanged": "changed nothing",
}


def account_lines(rules: Sequence[_Entry], most: int | None) -> Iterator[str]:
    """Rules whose ops simply do not occur come last, a line each."""
    brief = [rule for rule in rules if rule["absent"] and not rule["remarks"]]
    sections = [list(_rule_lines(rule, most)) for rule in rules if rule not in brief]
    if brief:
        sections.append([f"{_heading(rule)}: {_absence(rule)}" for rule in brief])
    for index, lines in enumerate(sections):
        yield from map(one_line, [""] * bool(index) + lines)


def focused_lines(ops: Sequence[str], rules: Sequence[_Entry], most: int | None) -> Iterator[str]:
    """Of several rules, those that never came near the op share the last line."""
    far = [rule for rule in rules if not rule["nearest"] and not any(rule[kind] for kind in _VERBS)]
    far = [rule for rule in far if len(rules) > 3 and "removed" not in str(rule["remarks"])]
    yield from (one_line(f"at {op}") for op in ops[:most])
    yield ""
    yield from account_lines([rule for rule in rules if rule not in far], most)
    if far:
        yield f"\nno match of {listed([rule['name'] for rule in far], 'or', most=3)} reached it"


def _heading(rule: _Entry) -> str:
    count = len(rule["fired"])
    verdict = {0: "did not fire", 1: "fired once"}.get(count, f"fired {count:,} times")
    return f"{rule['name']} ({near(rule['file'])}:{rule['line']}) {verdict}"


def _absence(rule: _Entry) -> str:
    return f"it found no {listed(rule['absent'], 'or')} op{within(listed(rule['programs']))}"


def _rule_lines(rule: _Entry, most: int | None) -> Iterator[str]:
    yield _heading(rule) + (f": {_absence(rule)}" if rule["absent"] else "")
    yield from (f"  {remark}" for remark in rule["remarks"])
    for kind, verb in _VERBS.items():
        shown = rule[kind][:most]
        for entry in shown:
            yield from _event_lines(verb, entry)
        if left := len(rule[kind]) - len(shown):
            yield f"  {verb} at {counted(left, 'more place')}"
    yield from (f"  warning: {warning}" for warning in rule["warnings"])
    before = None
    for miss in rule["nearest"]:
        yield from _miss_lines(miss, quote=miss["excerpt"] != before)
        before = miss["excerpt"]
    if left := rule["missed"] - len(rule["nearest"]):
        yield f"  missed at {counted(left, 'more op')}"


def _event_lines(verb: str, entry: _Entry) -> Iterator[str]:
    ops = entry["ops"]
    more = f" and {counted(len(ops) - 1, 'more op')}" if len(ops) > 1 else ""
    yield f"  {verb}" + (f" at {ops[0]}{more}" if ops else "") + within(entry["program"])
    if "made" in entry:
        effects = [f"removed {counted(entry['removed'], 'op')}"] * bool(entry["removed"])
        effects += [f"altered {counted(entry['altered'], 'op')}"] * bool(entry["altered"])
        effects += [f"made {listed(entry['made'], most=3)}"] * bool(entry["made"])
        if effects:
            yield f"    {', '.join(effects)}"
        return
    cycle = entry.get("cycle")
    yield f"    {entry['reason']}" + ":" * bool(cycle)
    if cycle:
        yield from (f"      {link['text']}" for link in cycle)
        yield f"      {cycle[0]['op']}"


def _miss_lines(miss: _Entry, quote: bool) -> Iterator[str]:
    later = f", which {miss['removed_by']} then removed" if miss["removed_by"] else ""
    yield "  missed" + (f" at {miss['op']}" if miss["op"] else "") + within(miss["program"]) + later
    yield f"    {near(miss['file'])}:{miss['line']}:{miss['column']}: {miss['reason']}"
    if quote:
        line, carets = miss["excerpt"].split("\n")
        indent = len(line) - len(line.lstrip())
        yield from (f"      {line[indent:]}", f"      {carets[indent:]}")
    for piece, value in miss["values"].items():
        yield f"    {piece}{':' if piece.startswith('in ') else ' ='} {value}"
