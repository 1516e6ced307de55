"""Functions that rules can call beyond the built-in ones. They compute, and change nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from rewrite import registry
from rewrite.errors import RewriteError, Span, did_you_mean
from rewrite.eval.builtins import Function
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
    packs = {name: pack for each in registry.dialects() for name, pack in each.packs.items()}
    if name not in packs:
        hint = did_you_mean(name, [*packs, *installed.names])
        hint = hint or f'a file is named in quotes: use "{name}.rule"'
        raise RewriteError(f"no pack of functions is named `{name}`", span, hint)
    return packs[name]
