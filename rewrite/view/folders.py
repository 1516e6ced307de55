"""Reads all the programs at a path: a file, a folder with a startup, or a folder of parts."""

from __future__ import annotations

from pathlib import Path

from rewrite.errors import RewriteError
from rewrite.io.programs import holds_program, read_parts, read_unit
from rewrite.ir.graph import Graph
from rewrite.ir.unit import Unit
from rewrite.view.summary import programs_of


def read_programs(path: Path) -> dict[str, Graph]:
    """By the names that the log uses: `main`, `startup`, `PART` and `PART/startup`."""
    try:
        parts = read_parts(path) if path.is_dir() and not holds_program(path) else {}
    except OSError as error:
        raise RewriteError(f"cannot read {path}: {error.strerror}") from None
    if not parts:
        return programs_of(read_unit(path, None, None, {}))
    return programs_of(Unit(next(iter(parts.values())).graph, parts=parts))
