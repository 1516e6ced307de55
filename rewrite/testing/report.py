"""An outcome in words."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np

from rewrite.errors import printable
from rewrite.io.graph_printer import graph_text
from rewrite.ir.graph import Graph
from rewrite.runtime.arrays import dtype_of
from rewrite.runtime.objects import is_boxed, shown
from rewrite.testing.judge import Fault
from rewrite.testing.tester import Outcome

_MOST_SHOWN, _LONGEST_VALUE = 16, 2000
_COUNTED = {
    "unfired": "did not match",
    "refused": "refused by the engine",
    "skipped": "skipped",
    "invalid": "could not run even before",
}


def outcome_text(outcome: Outcome) -> str:
    settings = "".join(f", {name} {value}" for name, value in outcome.settings.items())
    if outcome.fault is not None:
        return printable(f"{outcome.rule}: FAILED: counterexample\n{fault_text(outcome.fault)}")
    if outcome.cause is not None and outcome.status == "skipped":
        return printable(f"{outcome.rule}: skipped: {outcome.cause.message}")
    if outcome.cause is not None:
        return printable(f"{outcome.rule}: FAILED{settings}\n{_indented(str(outcome.cause))}")
    counts, same = outcome.counts, outcome.counts["same"]
    others = ", ".join(
        f"{counts[kind]} {words}" for kind, words in _COUNTED.items() if counts[kind]
    )
    lines = [f"{outcome.rule}: passed on {same} graph{'s' * (same != 1)}{settings}"]
    lines[0] += f" ({others})" if others else ""
    lines[0] += "".join(f"; also in {n} {v}" for each in outcome.also for n, v in each.items())
    for kind in ("refused", "skipped"):
        for reason, _ in outcome.reasons[kind].most_common(1) if kind in outcome.reasons else ():
            lines.append(f"  {kind}, for instance: {textwrap.shorten(reason, 160)}")
    lines += [f"  not tested: {gap}" for gap in outcome.gaps]
    lines += [f"  no case had {each.message} ({each.span})" for each in outcome.unreached]
    return printable("\n".join(lines))


def fault_text(fault: Fault) -> str:
    parts = {"before": _graph(fault.case.graph())}
    if fault.after is not None:
        parts["after"] = _graph(fault.after)
    # A graph's text leaves the contents of its larger constants out.
    constants = (leaf for leaf in fault.case.leaves if leaf.role == "const")
    unshown = {leaf.name: leaf.data for leaf in constants if leaf.data.size > _MOST_SHOWN}
    if arrays := {**fault.inputs, **unshown}:
        parts["inputs"] = "\n".join(_array(name, array) for name, array in arrays.items())
    results = zip(("before", "after"), fault.results or (), strict=False)
    parts["difference"] = "\n".join([fault.message, *(_array(*each) for each in results)])
    return "\n".join(_indented(f"{title}:\n{_indented(text)}") for title, text in parts.items())


def _graph(graph: Graph) -> str:
    lines = graph_text(graph, about=shown).splitlines()[2:]  # Less the format and the dialect.
    return "\n".join(filter(None, lines))


def _array(name: str, array: Any) -> str:
    if is_boxed(array):
        return f"{name} = {textwrap.shorten(shown(array.item()), _LONGEST_VALUE)}"
    start = f"{name}: {dtype_of(array)}{list(array.shape)} = "
    text = np.array2string(array, 10**6, separator=", ", threshold=64, formatter={"all": _item})
    return start + " ".join(text.split())


def _item(item: Any) -> str:
    return repr(item) if isinstance(item, str) else str(item).lower()


def _indented(text: str) -> str:
    return textwrap.indent(text, "  ")
