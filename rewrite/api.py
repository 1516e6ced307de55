"""The library calls."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from rewrite import gc_pause, saving
from rewrite.engine.log import Event, Observer
from rewrite.engine.program import Program
from rewrite.errors import Diagnostic
from rewrite.eval.data import exported
from rewrite.io.files import source_of
from rewrite.io.programs import read_text
from rewrite.ir.dialect import Dialect
from rewrite.ir.graph import Graph
from rewrite.ir.unit import Unit
from rewrite.loading import load_program, program_from


def load(rules: str | os.PathLike[str], *, dialect: type[Dialect] | None = None) -> Rules:
    """Load a shipped pipeline (`"ps.async"`), `"FILE.rule"` or `"FILE.rule:pipeline"`.

    `dialect` is a class to use in place of the one that the file names.
    """
    return Rules(load_program(rules, dialect))


def parse(text: str, *, pipeline: str | None = None, dialect: type[Dialect] | None = None) -> Rules:
    """Like `load`, for rules in a string."""
    return Rules(program_from(source_of(text, "<rules>"), None, pipeline, dialect))


def parse_graph(text: str, *, dialect: type[Dialect] | None = None) -> Graph:
    """`.graph` text as a program that `Rules.apply` takes. `str(graph)` gives the text back."""
    return read_text(source_of(text, "<graph>"), dialect)


class Rules:
    """A checked and compiled rule file. Make one with `load` or `parse`."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def __repr__(self) -> str:
        from rewrite.view.notebook import rules_text

        return rules_text(self._program)

    def _repr_html_(self) -> str:
        from rewrite.view.notebook import rules_html

        return rules_html(self._program)

    @property
    def warnings(self) -> Sequence[Diagnostic]:
        return self._program.module.diagnostics

    def apply(
        self, program: Any, params: Mapping[str, Any] | None = None, *, startup: Any = None
    ) -> Result:
        """Rewrite a path, a ModelProto, a paddle Program or a networkx graph, into a new one."""
        return Result(*self._program.apply(program, params or {}, startup, Observer()))


def program_of(rules: Rules) -> Program:
    """For the package's own tools."""
    return rules._program


class Result:
    """What `Rules.apply` made. Programs are of the kind that went in."""

    def __init__(self, unit: Unit, log: Sequence[Event]) -> None:
        self._unit = unit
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
        log = [event for event in self.log if event.program.removesuffix("/startup") == name]
        unit = self._units[name]
        return Result(
            Unit(unit.graph, unit.startup, None, unit.meta, {}, self._unit.is_folder), log
        )

    @property
    def _units(self) -> dict[str, Unit]:
        unit = self._unit
        return unit.parts or ({unit.name: unit} if unit.name else {})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what `rewrite apply -o path` would: all of it, or nothing."""
        saving.save(self._unit, Path(path))


def _native(graph: Graph) -> Any:
    with gc_pause.paused():
        return graph.dialect.write(graph)
