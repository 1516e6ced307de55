"""Runs a result against its input before it is saved."""

from __future__ import annotations

import tempfile
from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path

from attrs import evolve

from rewrite import saving
from rewrite.engine.log import Event
from rewrite.errors import RewriteError
from rewrite.io.programs import TEXT_SUFFIX, read_unit
from rewrite.ir.dialect import Dialect, loaded
from rewrite.ir.unit import Unit
from rewrite.runtime.trial import Interface, Trial, Verdict


def verify(source: Path, unit: Unit, trial: Trial) -> Verdict:
    """The result goes to a scratch folder, so a wrong one never reaches the user's output."""
    dialect: Dialect = unit.graph.dialect
    is_redeclared = unit.graph.is_redeclared and dialect.infers_types and not unit.parts
    interface = Interface.of(unit.graph) if is_redeclared else None
    trial = evolve(trial, params=unit.params, interface=interface)
    with tempfile.TemporaryDirectory(prefix="rewrite-") as scratch:
        program = dialect.programs_in(source)[0] if source.is_dir() else source
        if program.suffix.lower() == TEXT_SUFFIX != dialect.suffix:
            source = _saved(read_unit(source, None, type(dialect), {}), Path(scratch, "before"))
        after = _saved(unit, Path(scratch, "after"))
        parts = [after / name for name in unit.parts] or [after / (unit.name or "")]
        if dialect.runtime is not None and type(dialect).differences is Dialect.differences:
            return loaded(dialect.runtime)(type(dialect)).verify(source, after, parts, trial)  # type: ignore[no-any-return]
        if unit.parts or trial.feed or trial.dims or trial.tolerance is not None:
            what = "a result that is split, nor take --feed, --dim or --tolerance"
            raise RewriteError(f"the {dialect.name} dialect cannot verify {what}")
        before = dialect.programs_in(source)[0] if source.is_dir() else source
        return Verdict(dialect.differences(before, dialect.programs_in(parts[0])[0]))


def first_wrong_firing(
    source: Path, unit: Unit, log: Sequence[Event], trial: Trial, rerun: Callable[[int], Unit]
) -> str | None:
    """Bisects a run whose result differs. `rerun` stops it after a number of firings."""
    runtime = unit.graph.dialect.runtime
    fired = [event for event in log if event.kind == "fired"]
    if unit.parts or runtime is None or not loaded(runtime).verifies_each_firing:
        return None

    def differs(count: int) -> bool:
        return bool(verify(source, rerun(count), trial).differences)

    try:
        count = bisect_left(range(len(fired)), True, key=differs)
    except RewriteError:
        return None
    if count == 0:
        return "it differs before any rule fires, so from how the input is read or converted"
    return (
        f"it first differs after `{fired[count - 1].rule}`, firing {count:,} of {len(fired):,} "
        f"(--stop-after {count}): {fired[count - 1]}"
    )


def _saved(unit: Unit, folder: Path) -> Path:
    saving.save(evolve(unit, is_folder=True), folder)
    return folder
