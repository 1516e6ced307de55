"""From a name that a user gives to a module of the rule IR."""

from __future__ import annotations

import os
import re
from functools import cache
from pathlib import Path

from rewrite import gc_pause
from rewrite.engine.program import Program
from rewrite.errors import RewriteError, Source, did_you_mean
from rewrite.eval.prelude import prelude_for
from rewrite.io.files import read_source, shipped
from rewrite.ir.dialect import Dialect
from rewrite.plugins import functions_for
from rewrite.registry import dialect_named
from rewrite.sema.loader import Files, read_files
from rewrite.sema.module import Module
from rewrite.sema.resolve import resolve

_PIPELINE = re.compile(r"^pipeline\s+([\w.]+)", re.M)


@cache
def shipped_pipelines() -> dict[str, Path]:
    """The file of each, found without parsing them all. A name with no dot is a mere helper."""
    return {
        name: path
        for path in sorted(shipped("rules").glob("*/*.rule"))
        for name in _PIPELINE.findall(path.read_text("utf-8"))
        if "." in name
    }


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


def load_program(rules: str | os.PathLike[str], dialect: type[Dialect] | None = None) -> Program:
    path, name = locate(rules)
    return program_from(read_source(path), path, name, dialect)


def program_from(
    source: Source, path: Path | None, entry: str | None, dialect: type[Dialect] | None
) -> Program:
    with gc_pause.paused():
        files = read_files(source, path)
        if files.faults:
            raise RewriteError(files.faults)
        return Program(module_of(files, dialect), entry)


def module_of(files: Files, dialect: type[Dialect] | None = None) -> Module:
    assert files.dialect is not None
    instance = (dialect or dialect_named(*files.dialect))()
    return resolve(files, prelude_for(instance, functions_for(files.packs, instance)))
