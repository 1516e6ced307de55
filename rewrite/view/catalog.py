"""What pipelines are for and what they take, from the `##` comments of their rules."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from rewrite.engine.program import Program
from rewrite.errors import RewriteError, printable
from rewrite.io.files import read_source
from rewrite.loading import shipped_pipelines
from rewrite.sema import rule_ir as r
from rewrite.sema.loader import pipeline_docs
from rewrite.sema.module import fired_by

_WIDEST_LABEL = 28


def shipped() -> list[dict[str, Any]]:
    """The files are only parsed, so this works where a dialect's library is not installed."""
    paths = shipped_pipelines()
    found = [
        {"name": name, "dialect": path.parent.name, "purpose": doc}
        for path in dict.fromkeys(paths.values())
        for name, doc in pipeline_docs(read_source(path))
        if name in paths
    ]
    return sorted(found, key=lambda each: (each["dialect"], each["name"]))


def descriptions(program: Program) -> list[dict[str, Any]]:
    """The named pipeline, or each of a file's own if it has several."""
    try:
        entries = [program.entry]
    except RewriteError:
        entries = list(filter(program.module.is_own, program.module.pipelines.values()))
    return [_description(program, entry) for entry in entries]


def _description(program: Program, entry: r.Pipeline) -> dict[str, Any]:
    module = program.module
    params = [
        {
            "name": item.name.text,
            "type": str(item.type),
            "default": item.default and " ".join(item.default.span.text.split()),
            "purpose": item.doc,
        }
        for item in sorted(module.needs(entry), key=module.items().index)
        if isinstance(item, r.Param)
    ]
    params += [
        {"name": name, "type": kind, "default": "none", "purpose": "An option of the dialect."}
        for name, kind in program.dialect.options.items()
        if name not in module.params
    ]
    written = entry.name.text in module.pipelines
    return {
        "name": entry.name.text if written else program.entry_name or module.source.name,
        "dialect": program.dialect.name,
        "purpose": entry.doc if written else "Repeats its rules until none can fire.",
        "file": (entry.span.source if written else module.source).name,
        "params": params,
        "rules": [{"name": rule.name.text, "purpose": rule.doc} for rule in fired_by(entry)],
    }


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
