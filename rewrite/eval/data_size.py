"""How much there is to some data, if all of it is gone through.

A list can hold another many times over, so a few steps can make data that no comparison, hash or
print would ever get to the end of. Such data is refused when it is made.
"""

from __future__ import annotations

from typing import Any

from rewrite.ir.equality import is_array
from rewrite.ir.graph import Op, Value

_LIGHT = frozenset({int, float, bool, type(None), Op, Value})
#: Anything lighter is quicker to weigh again than to look up.
_WORTH_KEEPING = 32


class Scales:
    """Weighs in items: a number, an op, 16 characters, or 128 elements of an array."""

    def __init__(self, capacity: int) -> None:
        #: By identity. Each entry holds its data, so that no other can take the address.
        self._known: dict[int, tuple[int, Any]] = {}
        self._capacity, self._held = capacity, 0

    def weigh(self, data: Any) -> int:
        kind = type(data)
        if kind in _LIGHT:
            return 1
        if kind is str:
            return 1 + (len(data) >> 4)
        if kind is not tuple and not isinstance(data, dict):
            return 1 + (data.size >> 7) if is_array(data) else 1
        known = self._known.get(id(data))
        if known is not None:
            return known[0]
        items = data if kind is tuple else (*data, *data.values())
        weight = 1 + len(items)
        for item in items:
            kind = type(item)
            if kind is str:
                weight += len(item) >> 4
            elif kind not in _LIGHT:
                weight += self.weigh(item) - 1
        return weight if weight < _WORTH_KEEPING else self.note(data, weight)

    def note(self, data: Any, weight: int) -> int:
        if weight >= _WORTH_KEEPING:
            self._held += len(data) + _WORTH_KEEPING
            if self._held > self._capacity:
                self._known, self._held = {}, len(data)
            self._known[id(data)] = weight, data
        return weight
