"""Runs a result against its input before it is saved."""

from __future__ import annotations

import tempfile
from pathlib import Path

from rewrite.errors import RewriteError
from rewrite.io import output
from rewrite.io.programs import TEXT_SUFFIX, read_unit
from rewrite.ir.dialect import Dialect
from rewrite.ir.graph import Graph
from rewrite.ir.unit import Unit


def differences_from(source: Path, unit: Unit) -> list[str]:
    """The result goes to a scratch folder, so a wrong one never reaches the user's output."""
    if unit.parts:
        hint = "leave --verify out; the parts can only run together"
        raise RewriteError("a program that was split cannot be verified", hint=hint)
    dialect: Dialect = unit.graph.dialect
    before = dialect.programs_in(source)[0] if source.is_dir() else source
    with tempfile.TemporaryDirectory(prefix="rewrite-") as scratch:
        if before.suffix.lower() == TEXT_SUFFIX != dialect.suffix:
            original = read_unit(before, None, type(dialect), {}).graph
            before = _saved(original, Path(scratch, "before"))
        return dialect.differences(before, _saved(unit.graph, Path(scratch, "after")))


def _saved(graph: Graph, folder: Path) -> Path:
    path = folder / f"main{graph.dialect.suffix}"
    output.write_files(graph.dialect.files(graph, path))
    return path
