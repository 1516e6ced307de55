"""Functions that rules can call beyond the built-in ones. They compute, and change nothing."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from rewrite import registry
from rewrite.errors import RewriteError, Source, Span, did_you_mean
from rewrite.eval.builtins import Function
from rewrite.io.files import read_bytes, source_of
from rewrite.ir.dialect import Dialect, loaded

_Function = TypeVar("_Function", bound=Function)
_registered: dict[str, Function] = {}


def function(implementation: _Function) -> _Function:
    """Let the rules that are loaded from now on call this function by its name."""
    _registered[implementation.__name__] = implementation
    return implementation


def functions_for(packs: Sequence[Span], dialect: Dialect) -> dict[str, Function]:
    """The dialect's, the registered ones, and those of each pack that the file names."""
    found = {**dialect.functions(), **_registered}
    for name in packs:
        found |= loaded(dialect.packs.get(name.text) or _foreign_pack(name.text, name))
    return found


def _foreign_pack(name: str, span: Span) -> Any:
    from importlib.metadata import entry_points

    installed = entry_points(group="rewrite.functions")
    if name in installed.names:
        return installed[name].load()
    dialects = reversed([*registry.dialects()])  # The first that has a pack of this name gives it.
    packs = {name: pack for each in dialects for name, pack in each.packs.items()}
    if name not in packs:
        hint = did_you_mean(name, [*packs, *installed.names])
        hint = hint or f'a file is named in quotes: use "{name}.rule"'
        raise RewriteError(f"no pack of functions is named `{name}`", span, hint)
    return packs[name]


def run_plugin(path: Path) -> None:
    """Run a user's Python file, which declares functions or ops."""
    import runpy
    import traceback

    data = read_bytes(path, "rule_file_bytes")
    sys.path.append(str(path.resolve().parent))  # For the modules that lie beside it.
    try:
        runpy.run_path(str(path), run_name=f"rewrite_plugin_{path.stem}")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        if isinstance(error, SyntaxError) and error.filename == str(path):
            lines.append(error.lineno)
        source = source_of(data.decode(errors="replace"), str(path))
        span = _line_of(source, lines[-1]) if lines and lines[-1] else None
        cause = f"{type(error).__name__}: {error}"
        raise RewriteError(f"the plug-in {path} failed: {cause}", span) from None


def _line_of(source: Source, number: int) -> Span:
    *above, line = source.text.split("\n")[:number]
    end = sum(len(each) + 1 for each in above) + len(line)
    return Span(source, end - len(line.lstrip()), end)
