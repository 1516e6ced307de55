"""What pipelines are for and what they take, from the `##` comments of their rules."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from rewrite.api import Rules
from rewrite.catalog import shipped_pipelines
from rewrite.errors import RewriteError, printable
from rewrite.io.files import read_source
from rewrite.syntax import tree as s
from rewrite.syntax.parser import parse_file

_WIDEST_LABEL = 28


def shipped() -> list[dict[str, Any]]:
    """The files are only parsed, so this works where a dialect's library is not installed."""
    paths = shipped_pipelines()
    found = [
        {"name": item.name.text, "dialect": path.parent.name, "purpose": item.doc}
        for path in dict.fromkeys(paths.values())
        for item in parse_file(read_source(path))[0]
        if isinstance(item, s.Pipeline) and item.name.text in paths
    ]
    return sorted(found, key=lambda each: (each["dialect"], each["name"]))


def descriptions(rules: Rules) -> list[dict[str, Any]]:
    """The named pipeline, or each of a file's own if it has several."""
    module = rules._module
    try:
        entries = [rules._program.entry(rules._entry_name)]
    except RewriteError:
        entries = [each for each in module.pipelines.values() if each.span.source is module.source]
    return [_description(rules, entry) for entry in entries]


def _description(rules: Rules, entry: s.Pipeline) -> dict[str, Any]:
    program, module = rules._program, rules._module
    params = [
        {
            "name": item.name.text,
            "type": str(program.param_types[item.name.text]),
            "default": item.default and " ".join(item.default.span.text.split()),
            "purpose": item.doc,
        }
        for item in sorted(program.needs(entry), key=module.items().index)
        if isinstance(item, s.Param)
    ]
    params += [
        {"name": name, "type": kind, "default": "none", "purpose": "An option of the dialect."}
        for name, kind in rules._dialect.options.items()
        if name not in module.params
    ]
    written = entry.name.text in module.pipelines
    return {
        "name": entry.name.text if written else rules._entry_name or module.source.name,
        "dialect": rules._dialect.name,
        "purpose": entry.doc if written else "Repeats its rules until none can fire.",
        "file": (entry.span.source if written else module.source).name,
        "params": params,
        "rules": [
            {"name": name, "purpose": module.rules[name].doc} for name in rules_of(rules, entry)
        ],
    }


def rules_of(rules: Rules, entry: s.Pipeline) -> list[str]:
    """The rules that the pipeline can fire, in the order in which it comes to them."""
    pipelines, seen = rules._module.pipelines, {entry}

    def walk(pipeline: s.Pipeline) -> Iterator[str]:
        for step in pipeline.find(s.Step):
            if isinstance(step, s.Fire):
                yield from (name.text for name in step.rules)
            elif isinstance(step, s.Run) and (inner := pipelines[step.pipeline.text]) not in seen:
                seen.add(inner)
                yield from walk(inner)

    return list(dict.fromkeys(walk(entry)))


def overview_lines(pipelines: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for dialect, some in groupby(pipelines, lambda each: each["dialect"]):
        yield f"dialect {dialect}"
        yield from _columns([(each["name"], each["purpose"]) for each in some])
        yield ""
    yield "`rewrite list NAME` gives a pipeline's parameters and rules."


def description_lines(pipeline: Mapping[str, Any]) -> Iterator[str]:
    yield printable(f"{pipeline['name']} (dialect {pipeline['dialect']})")
    yield from _wrapped(pipeline["purpose"], "  ", "  ")
    yield "\nparameters" if pipeline["params"] else "\nno parameters"
    for param in pipeline["params"]:
        default = " (required)" if param["default"] is None else f" = {param['default']}"
        yield printable(f"  {param['name']}: {param['type']}{default}")
        yield from _wrapped(param["purpose"], " " * 6, " " * 6)
    if pipeline["rules"]:
        yield "\nrules"
        yield from _columns([(rule["name"], rule["purpose"]) for rule in pipeline["rules"]])
    yield printable(f"\ndefined in {pipeline['file']}")


def _columns(rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    width = min(_WIDEST_LABEL, max(len(label) for label, _ in rows))
    for label, text in rows:
        yield from _wrapped(text, f"  {label.ljust(width)}  ", " " * (width + 4)) or [f"  {label}"]


def _wrapped(text: str, first: str, others: str) -> list[str]:
    width = max(60, min(100, shutil.get_terminal_size((100, 24)).columns))
    return textwrap.wrap(printable(text), width, initial_indent=first, subsequent_indent=others)
