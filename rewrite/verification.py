"""Runs a result against its input before it is saved."""

from __future__ import annotations

import tempfile
from pathlib import Path

from attrs import evolve

from rewrite import saving
from rewrite.errors import RewriteError
from rewrite.io.programs import TEXT_SUFFIX, read_unit
from rewrite.ir.dialect import Dialect, loaded
from rewrite.ir.unit import Unit
from rewrite.runtime.trial import Trial, Verdict


def verify(source: Path, unit: Unit, trial: Trial) -> Verdict:
    """The result goes to a scratch folder, so a wrong one never reaches the user's output."""
    dialect: Dialect = unit.graph.dialect
    trial = evolve(trial, params=unit.params)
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


def _saved(unit: Unit, folder: Path) -> Path:
    saving.save(evolve(unit, is_folder=True), folder)
    return folder
