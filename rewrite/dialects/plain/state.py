"""The Python data that ops with effects keep, so that each run can start from the same."""

from __future__ import annotations

import copy
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any

_HELD = (list, dict, set, deque, bytearray, int, float, str, tuple, type(None))


class _Cell(MutableMapping[str, Any]):
    """A closure's variables, as a module's globals are."""

    def __init__(self, run: Any) -> None:
        self._cells = dict(zip(run.__code__.co_freevars, run.__closure__ or (), strict=True))

    def __getitem__(self, name: str) -> Any:
        return self._cells[name].cell_contents

    def __setitem__(self, name: str, value: Any) -> None:
        self._cells[name].cell_contents = value

    def __delitem__(self, name: str) -> None:
        raise TypeError

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        yield from _names_in(each) if isinstance(each, CodeType) else ()


def _places(functions: Iterable[Callable[..., Any]]) -> dict[str, MutableMapping[str, Any]]:
    """Each name that the functions and their helpers use for data, with the scope that has it."""
    found: dict[str, MutableMapping[str, Any]] = {}
    pending, seen = [inspect.unwrap(each) for each in functions], set[Any]()
    while pending:
        if not inspect.isfunction(run := pending.pop()) or run in seen:
            continue
        seen.add(run)
        scopes = dict.fromkeys(_names_in(run.__code__), run.__globals__)
        for name, scope in (scopes | dict.fromkeys(cells := _Cell(run), cells)).items():
            value = scope.get(name, run)
            is_own = type(value).__module__ == run.__module__ and hasattr(value, "__dict__")
            if inspect.isfunction(value) and value.__module__ == run.__module__:
                pending.append(value)
            elif isinstance(value, _HELD) or is_own or hasattr(value, "__array__"):
                found[name] = scope
    return found


@contextmanager
def on_copies(functions: Iterable[Callable[..., Any]]) -> Iterator[Callable[[], dict[str, Any]]]:
    """Within it the functions work on copies of their data. It gives a way to see those."""
    places = _places(functions)
    originals = {name: scope[name] for name, scope in places.items()}
    memo: dict[int, Any] = {}
    for name, scope in places.items():
        with suppress(TypeError):  # Such as an object that holds a file.
            scope[name] = copy.deepcopy(originals[name], memo)
    try:
        yield lambda: {name: scope[name] for name, scope in places.items()}
    finally:
        for name, scope in places.items():
            scope[name] = originals[name]
