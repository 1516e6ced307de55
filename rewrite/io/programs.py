"""Turns what a user gives as a program into graphs."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import evolve

from rewrite import registry
from rewrite.errors import RewriteError, Source, Span
from rewrite.io.files import read_source
from rewrite.ir import project
from rewrite.ir.dialect import Dialect
from rewrite.ir.graph import Graph
from rewrite.ir.unit import Unit

if TYPE_CHECKING:
    from rewrite.io.graph_reader import Defaults

TEXT_SUFFIX = ".graph"
#: The version of meta.json's layout, which the file states under this key.
META_VERSION = {"rewrite_format": 1}
#: The dialect of text that states none. It takes any ops.
_OF_BARE_TEXT = "plain"


def read_unit(
    source: Any, startup: Any, dialect: type[Dialect] | None, options: Mapping[str, Any]
) -> Unit:
    source, startup = _as_path(source), _as_path(startup)
    try:
        dialect = _agreed(dialect, source)
        in_folder = isinstance(source, Path) and source.is_dir()
    except OSError as error:
        raise RewriteError(f"cannot read {source}: {error.strerror}") from None
    if in_folder:
        source, found = (dialect or registry.dialect_named(_OF_BARE_TEXT)).programs_in(source)
        startup = found if startup is None else startup
    main = _read(source, dialect, options)
    second = None if startup is None else _read(startup, dialect, options)
    return Unit(main, second, is_folder=in_folder or second is not None)


def holds_program(folder: Path) -> bool:
    return (folder / f"main{TEXT_SUFFIX}").is_file() or registry.dialect_of(folder) is not None


def read_parts(folder: Path) -> dict[str, Unit]:
    """The programs in the folders within a folder, with rank2 before rank10."""
    try:
        inner = [
            p for p in folder.iterdir() if p.name[0] != "." and p.is_dir() and holds_program(p)
        ]
    except OSError as error:
        raise RewriteError(f"cannot read {folder}: {error.strerror}") from None
    inner.sort(key=lambda path: [piece.zfill(20) for piece in re.split(r"([0-9]+)", path.name)])
    return {p.name: evolve(read_unit(p, None, None, {}), meta=read_meta(p)) for p in inner}


def read_meta(folder: Path) -> dict[str, Any]:
    path = folder / "meta.json"
    if not path.is_file():
        return {}
    try:
        meta = json.loads(read_source(path, "model_file_bytes").text)
    except ValueError as error:
        raise RewriteError(f"{path} is not valid JSON: {error}") from None
    ((key, version),) = META_VERSION.items()
    if not isinstance(meta, dict) or meta.get(key, version) != version:
        raise RewriteError(f"{path} is not of format {version}", hint="upgrade rewrite")
    return meta


def _as_path(source: Any) -> Any:
    return Path(source) if isinstance(source, str | os.PathLike) else source


def _agreed(dialect: type[Dialect] | None, source: Any) -> type[Dialect] | None:
    if isinstance(source, Path) and not source.exists():
        raise RewriteError(f"there is no file or folder {source}")
    if isinstance(source, Graph | bytes) or _is_text(source):
        return dialect
    if dialect is None:
        return registry.dialect_of(source)
    # A dialect that does not say what it reads may well read another's programs.
    if "libraries" not in vars(dialect) or registry.recognises(dialect, source):
        return dialect
    other = registry.dialect_of(source)
    if other is not None and not issubclass(dialect, other):
        what = source if isinstance(source, Path) else f"this {type(source).__name__}"
        raise RewriteError(
            f"{what} is a program of the {other.name} dialect, "
            f"but the rules are for {dialect.name}",
            hint=f"use rules that begin with `dialect {other.name}`; `rewrite list` shows some",
        )
    return dialect


def _is_text(source: Any) -> bool:
    return isinstance(source, Path) and source.suffix.lower() == TEXT_SUFFIX


def _read(source: Any, dialect: type[Dialect] | None, options: Mapping[str, Any]) -> Graph:
    if isinstance(source, Graph):  # Such as `result.graph`.
        if dialect is not None and source.dialect.name != dialect.name:
            raise RewriteError(
                f"this graph is {source.dialect.name}, but the rules are for {dialect.name}"
            )
        return project.copy(source)
    if _is_text(source):
        return read_text(read_source(source, "model_file_bytes"), dialect)
    if dialect is None:
        suffixes = [each.suffix for each in registry.dialects() if each.suffix != TEXT_SUFFIX]
        hint = f"name it {', '.join(suffixes)} or {TEXT_SUFFIX}"
        raise RewriteError(f"cannot tell what kind of program {source} is", hint=hint)
    return dialect.read(source, options)


def read_text(
    source: Source, dialect: type[Dialect] | None, defaults: Defaults | None = None
) -> Graph:
    from rewrite.io.graph_reader import read_graph

    return read_graph(source, partial(_for_text, dialect), defaults)


def _for_text(wanted: type[Dialect] | None, stated: str, span: Span) -> type[Dialect]:
    """The plain dialect takes any text, and text that names no other dialect suits them all."""
    if wanted is None:
        return registry.dialect_named(stated, span)
    if _OF_BARE_TEXT not in (stated, wanted.name) and stated != wanted.name:
        message = f"this is a program of the {stated} dialect, but the rules are for {wanted.name}"
        raise RewriteError(message, span, f"use rules that begin with `dialect {stated}`")
    return wanted
