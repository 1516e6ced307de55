"""Finds a dialect by its name, or by a program that it recognises."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from rewrite.errors import RewriteError, Span, did_you_mean
from rewrite.ir.dialect import Dialect


@cache
def _shipped() -> list[str]:
    """These are entry points too, but reading those takes longer than a small rewrite."""
    return [each.name for each in pkgutil.iter_modules([str(Path(__file__).with_name("dialects"))])]


def _entry_points() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group="rewrite.dialects")


def dialect_names() -> list[str]:
    return sorted({*_shipped(), *_entry_points().names})


def dialect_named(name: str, span: Span | None = None) -> type[Dialect]:
    try:
        if name in _shipped():
            dialect: type[Dialect] = getattr(
                import_module(f"rewrite.dialects.{name}"), name.capitalize()
            )
        elif name in (installed := _entry_points()).names:
            dialect = installed[name].load()
        else:
            known = dialect_names()
            hint = did_you_mean(name, known) or "the dialects are " + ", ".join(known)
            raise RewriteError(f"unknown dialect `{name}`", span, hint)
    except ModuleNotFoundError as error:
        hint = f"install oprewrite with its `{name}` extra, or: pip install {error.name}"
        raise RewriteError(f"the {name} dialect needs `{error.name}`", span, hint) from None
    return dialect


def dialects() -> Iterator[type[Dialect]]:
    """Those whose libraries are installed. Each is imported only when the caller gets to it."""
    for names in (_shipped, lambda: sorted(_entry_points().names - {*_shipped()})):
        for name in names():
            with suppress(RewriteError):
                yield dialect_named(name)


def dialect_of(source: Any) -> type[Dialect] | None:
    """The dialect of a file, of a folder's files, or of a library's object."""
    if isinstance(source, Path):
        suffixes = {file.suffix.lower() for file in _files(source)}
        for suffix, name in import_module("rewrite.dialects").SUFFIXES.items():
            if suffix in suffixes:
                return dialect_named(name)  # It says so if its library is missing.
    return next((dialect for dialect in dialects() if recognises(dialect, source)), None)


def recognises(dialect: type[Dialect], source: Any) -> bool:
    return any(map(dialect.recognises, _files(source) if isinstance(source, Path) else [source]))


def _files(path: Path) -> list[Path]:
    return list(path.iterdir()) if path.is_dir() else [path]
