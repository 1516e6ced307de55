"""Finds a dialect by its name, or by the program that a user gives."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

from rewrite.errors import RewriteError, Span, did_you_mean
from rewrite.ir.dialect import Dialect

# These are entry points too, but reading those takes longer than a small rewrite.
_SHIPPED = {"onnx": "Onnx", "paddle": "Paddle", "plain": "Plain"}
_BY_SUFFIX = {".onnx": "onnx", ".pdmodel": "paddle"}
_BY_LIBRARY = {"onnx": "onnx", "paddle": "paddle", "networkx": "plain"}


def dialect_named(name: str, span: Span | None = None) -> type[Dialect]:
    try:
        if name in _SHIPPED:
            return getattr(import_module(f"{__name__}.{name}"), _SHIPPED[name])  # type: ignore[no-any-return]
        from importlib.metadata import entry_points

        installed = entry_points(group="rewrite.dialects")
        if name in installed.names:
            return installed[name].load()  # type: ignore[no-any-return]
    except ModuleNotFoundError as error:
        hint = f"install oprewrite with its `{name}` extra, or: pip install {error.name}"
        raise RewriteError(f"the {name} dialect needs `{error.name}`", span, hint) from None
    known = sorted({*_SHIPPED, *installed.names})
    hint = did_you_mean(name, known) or "the dialects are " + ", ".join(known)
    raise RewriteError(f"unknown dialect `{name}`", span, hint)


def evident_dialect(source: Any) -> str | None:
    """The shipped dialect that a file's name, or an object's library, points to."""
    if not isinstance(source, Path):
        libraries = (kind.__module__.partition(".")[0] for kind in type(source).__mro__)
        return next((_BY_LIBRARY[name] for name in libraries if name in _BY_LIBRARY), None)
    if source.name == "__model__" or (source / "__model__").is_file():
        return "paddle"
    files = sorted(source.iterdir()) if source.is_dir() else [source]
    return next(filter(None, map(_dialect_of_file, files)), None)


def _dialect_of_file(file: Path) -> str | None:
    if file.suffix.lower() == ".json" and file.is_file():
        with file.open("rb") as opened:  # Paddle 3 saves JSON, and Paddle's reader says so.
            return "paddle" if b'"pir"' in opened.read(256) else None
    return _BY_SUFFIX.get(file.suffix.lower())
