"""The size of nested data, as the work budget counts it.

A list can hold another many times over, so a few steps can make data that no comparison, hash or
print would ever get to the end of. Such data is refused when it is made.
"""

from __future__ import annotations

from typing import Any

from rewrite.ir.equality import is_array
from rewrite.ir.graph import Op, Value

_ATOMS = frozenset({int, float, bool, type(None), Op, Value})
#: Smaller sizes are quicker to count again than to cache.
_WORTH_KEEPING = 32


class SizeCounter:
    """Counts items: a number, an op, 16 characters, or 128 elements of an array."""

    def __init__(self, capacity: int) -> None:
        #: Keyed by `id`. Each entry keeps its data alive, so that the id is not reused.
        self._known: dict[int, tuple[int, Any]] = {}
        self._capacity, self._held = capacity, 0

    def size_of(self, data: Any) -> int:
        kind = type(data)
        if kind in _ATOMS:
            return 1
        if kind is str:
            return 1 + (len(data) >> 4)
        if kind is not tuple and not isinstance(data, dict):
            return 1 + (data.size >> 7) if is_array(data) else 1
        known = self._known.get(id(data))
        if known is not None:
            return known[0]
        items = data if kind is tuple else (*data, *data.values())
        size = 1 + len(items)
        for item in items:
            kind = type(item)
            if kind is str:
                size += len(item) >> 4
            elif kind not in _ATOMS:
                size += self.size_of(item) - 1
        return size if size < _WORTH_KEEPING else self.note(data, size)

    def note(self, data: Any, size: int) -> int:
        if size >= _WORTH_KEEPING:
            self._held += len(data) + _WORTH_KEEPING
            if self._held > self._capacity:
                self._known, self._held = {}, len(data)
            self._known[id(data)] = size, data
        return size
