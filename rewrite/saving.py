"""Writes a result: its programs, its parts and its `meta.json`."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rewrite import gc_pause
from rewrite.errors import RewriteError
from rewrite.eval.data import exported, spelled
from rewrite.io import output
from rewrite.io.programs import META_VERSION, TEXT_SUFFIX
from rewrite.ir.dialect import Contents
from rewrite.ir.graph import Graph
from rewrite.ir.unit import Unit

_strict_json = json.JSONEncoder(allow_nan=False).encode


def save(unit: Unit, target: Path) -> None:
    with gc_pause.paused():
        if not _is_folder(unit, target):
            reports = {Path(f"{target}.meta.json"): _meta_file(unit)} if unit.meta else {}
            output.write_files({**reports, **_program_files(unit.graph, target)})
            return
        files: dict[Path, Contents] = {}
        for name, part in (unit.parts or {unit.name or "": unit}).items():
            files |= _unit_files(part, target / name)
        if unit.parts and unit.meta:
            files[target / "meta.json"] = _meta_file(unit)
        output.write_folder(target, files)


def _is_folder(unit: Unit, target: Path) -> bool:
    if target.suffix.lower() not in (unit.graph.dialect.suffix, TEXT_SUFFIX) or target.is_dir():
        return unit.is_folder or bool(unit.parts)
    if unit.parts or unit.startup is not None:
        what = "split into parts" if unit.parts else "a main and a startup program"
        hint = f"name a folder, such as {target.with_suffix('')}"
        raise RewriteError(f"{target} names one file, but the result is {what}", hint=hint)
    return False


def _program_files(graph: Graph, path: Path) -> Mapping[Path, Contents]:
    if path.suffix.lower() == TEXT_SUFFIX:
        from rewrite.io.graph_printer import graph_text

        return {path: graph_text(graph, whole=True).encode()}
    return dict(graph.dialect.files(graph, path))


def _unit_files(unit: Unit, folder: Path) -> dict[Path, Contents]:
    files: dict[Path, Contents] = {}
    for stem, graph in (("main", unit.graph), ("startup", unit.startup)):
        if graph is not None:
            files |= _program_files(graph, folder / f"{stem}{graph.dialect.suffix}")
    if unit.meta:
        files[folder / "meta.json"] = _meta_file(unit)
    return files


def _meta_file(unit: Unit) -> bytes:
    return (_json_text(META_VERSION | exported(unit.meta)) + "\n").encode()


def _finite(data: Any) -> Any:
    """JSON has no NaN or Infinity, so these become strings, which `float` reads back."""
    if type(data) is float:
        return data if math.isfinite(data) else json.dumps(data)
    if type(data) is dict:
        return {_finite(key): _finite(item) for key, item in data.items()}
    return list(map(_finite, data)) if type(data) is list else data


def _json_text(data: Any, depth: int = 0) -> str:
    """The two outer levels have a line for each entry, unless they are flat."""
    items = data.values() if type(data) is dict else data if type(data) is list else ()
    if depth == 2 or not any(depth == 0 or type(item) in (dict, list) for item in items):
        try:
            return _strict_json(data)
        except ValueError:
            return json.dumps(_finite(data))
    lines, margin = [_json_text(item, depth + 1) for item in items], "\n" + " " * depth
    if type(data) is dict:
        lines = [
            f"{json.dumps(spelled(key))}: {line}" for key, line in zip(data, lines, strict=True)
        ]
    opener, closer = "{}" if type(data) is dict else "[]"
    return opener + ",".join(f"{margin} {line}" for line in lines) + margin + closer
