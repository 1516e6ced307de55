"""The library calls."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from rewrite import gc_pause
from rewrite.catalog import shipped_pipelines
from rewrite.engine.log import Event, Observer
from rewrite.engine.program import Program
from rewrite.errors import Diagnostic, RewriteError, did_you_mean
from rewrite.eval.data import exported, spelled
from rewrite.io import output
from rewrite.io.files import read_source, source_of
from rewrite.io.programs import TEXT_SUFFIX, read_unit
from rewrite.ir.dialect import Contents, Dialect
from rewrite.ir.graph import Graph
from rewrite.ir.unit import Unit
from rewrite.plugins import functions_for
from rewrite.registry import dialect_named
from rewrite.sema.module import Module, load_module

#: The version of meta.json's layout, which the file states under this key.
META_VERSION = {"rewrite_format": 1}


def load(rules: str | os.PathLike[str], *, dialect: type[Dialect] | None = None) -> Rules:
    """Load a shipped pipeline (`"ps.async"`), `"FILE.rule"` or `"FILE.rule:pipeline"`.

    `dialect` is a class to use in place of the one that the file names.
    """
    path, name = locate(rules)
    return Rules(load_module(read_source(path), path), name, dialect)


def locate(rules: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The file, and the name of the pipeline or rule in it."""
    text = os.fspath(rules)
    file, colon, name = text.rpartition(":")
    if isinstance(rules, str) and text in shipped_pipelines():
        file, name = str(shipped_pipelines()[text]), text
    elif not colon or os.path.isfile(text) or not file.lower().endswith(".rule"):
        file, name = text, ""
    if not file.lower().endswith(".rule") and not os.path.isfile(file):
        hint = did_you_mean(text, shipped_pipelines()) or "`rewrite list` shows the shipped ones"
        raise RewriteError(f"`{text}` is neither a .rule file nor a shipped pipeline", hint=hint)
    return Path(file), name or None


def parse(text: str, *, pipeline: str | None = None, dialect: type[Dialect] | None = None) -> Rules:
    """Like `load`, for rules in a string."""
    return Rules(load_module(source_of(text, "<rules>")), pipeline, dialect)


class Rules:
    """A checked and compiled rule file. Make one with `load` or `parse`."""

    def __init__(self, module: Module, entry: str | None, dialect: type[Dialect] | None) -> None:
        assert module.dialect is not None
        self._module, self._entry_name = module, entry
        self._dialect = dialect or dialect_named(module.dialect.text, module.dialect.span)
        self._functions = functions_for(module, self._dialect())
        self._program = Program(module, self._dialect(), self._functions, traced=False)
        if entry is not None:
            self._program.entry(entry)

    def __repr__(self) -> str:
        from rewrite.view.notebook import rules_text

        return rules_text(self)

    def _repr_html_(self) -> str:
        from rewrite.view.notebook import rules_html

        return rules_html(self)

    @property
    def warnings(self) -> Sequence[Diagnostic]:
        return self._program.warnings

    @cached_property
    def _traced_program(self) -> Program:
        return Program(self._module, self._dialect(), self._functions, traced=True)

    def apply(
        self, program: Any, params: Mapping[str, Any] | None = None, *, startup: Any = None
    ) -> Result:
        """Rewrite a path, a ModelProto, a paddle Program or a networkx graph, into a new one."""
        return self._apply(program, params, startup, Observer())

    def _apply(
        self, program: Any, params: Mapping[str, Any] | None, startup: Any, observer: Observer
    ) -> Result:
        compiled = self._traced_program if observer.wants_misses else self._program
        entry, given = compiled.entry(self._entry_name), compiled.check_params(params or {})
        options = {
            name: given[name] for name in self._dialect.options if given.get(name) is not None
        }
        with gc_pause.paused():
            unit = read_unit(program, startup, self._dialect, options)
            observer.began(unit.graph, unit.startup)
            return Result(unit, compiled.run(entry, unit, given, observer), unit.is_folder)


class Result:
    """What `Rules.apply` made. Programs are of the kind that went in."""

    def __init__(self, unit: Unit, log: Sequence[Event], as_folder: bool) -> None:
        self._unit, self._as_folder = unit, as_folder
        #: What fired and what was refused, in order.
        self.log = log

    def __repr__(self) -> str:
        from rewrite.view.notebook import result_text

        return result_text(self._unit, self.log)

    def _repr_html_(self) -> str:
        from rewrite.view.notebook import result_html

        return result_html(self._unit, self.log)

    @property
    def graph(self) -> Graph:
        """The engine's own form of the program. `graph.dag` is its networkx DAG."""
        return self._unit.graph

    @cached_property
    def program(self) -> Any:
        return _native(self.graph)

    @cached_property
    def startup(self) -> Any:
        return self._unit.startup and _native(self._unit.startup)

    @cached_property
    def meta(self) -> dict[str, Any]:
        """What the pipeline reported."""
        return exported(self._unit.meta)  # type: ignore[no-any-return]

    @cached_property
    def parts(self) -> dict[str, Any]:
        """The split programs by name."""
        return {name: self.part(name).program for name in self._units}

    def part(self, name: str) -> Result:
        """One part with its own `program`, `startup` and `meta`."""
        log = [event for event in self.log if event.program.partition("/")[0] == name]
        unit = self._units[name]
        return Result(Unit(unit.graph, unit.startup, None, unit.meta), log, self._as_folder)

    @property
    def _units(self) -> dict[str, Unit]:
        unit = self._unit
        return unit.parts or ({unit.name: unit} if unit.name else {})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what `rewrite apply -o path` would: all of it, or nothing."""
        target, unit = Path(path), self._unit
        with gc_pause.paused():
            if not self._is_folder(target):
                reports = {Path(f"{target}.meta.json"): _meta_file(unit)} if unit.meta else {}
                output.write_files({**reports, **_program_files(unit.graph, target)})
                return
            files: dict[Path, Contents] = {}
            for name, part in (self._units or {"": unit}).items():
                files |= _unit_files(part, target / name)
            if unit.parts and unit.meta:
                files[target / "meta.json"] = _meta_file(unit)
            output.write_folder(target, files)

    def _is_folder(self, target: Path) -> bool:
        unit = self._unit
        if target.suffix.lower() not in (unit.graph.dialect.suffix, TEXT_SUFFIX) or target.is_dir():
            return self._as_folder or bool(unit.parts)
        if unit.parts or unit.startup is not None:
            what = "split into parts" if unit.parts else "a main and a startup program"
            hint = f"name a folder, such as {target.with_suffix('')}"
            raise RewriteError(f"{target} names one file, but the result is {what}", hint=hint)
        return False


def _native(graph: Graph) -> Any:
    with gc_pause.paused():
        return graph.dialect.write(graph)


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
            return json.dumps(data, allow_nan=False)
        except ValueError:
            return json.dumps(_finite(data))
    lines, margin = [_json_text(item, depth + 1) for item in items], "\n" + " " * depth
    if type(data) is dict:
        lines = [
            f"{json.dumps(spelled(key))}: {line}" for key, line in zip(data, lines, strict=True)
        ]
    opener, closer = "{}" if type(data) is dict else "[]"
    return opener + ",".join(f"{margin} {line}" for line in lines) + margin + closer
