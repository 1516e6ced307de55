"""The one budget for all that rules compute or build.

Each try of a rule may do about as much work as one pass over the program, at no cost. What it does
beyond that is owed until its step ends. What it builds to last is owed until the run ends.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rewrite.eval.data_size import SizeCounter
from rewrite.ir.equality import is_array
from rewrite.limits import PER_OP, how_to_raise, limit

#: Less than this is not worth counting: the limits on firings and new ops bound it.
_SMALL = 32
_FREE_IN_ANY_TRY = 2000


class TooMuchWork(Exception):
    def __str__(self) -> str:
        return f"this takes too much work; {how_to_raise('expression_work')}"


class Budget:
    def __init__(self, ops: int, stored_bytes: Callable[[], int]) -> None:
        #: The budget for one attempt to match, and what the present attempt has left.
        self.allowance = self.work_left = limit("expression_work", ops)
        self.scales = SizeCounter(self.allowance)
        self.arrays_made = 0
        self._most_items = self.allowance
        self._free = _FREE_IN_ANY_TRY + PER_OP["expression_work"] * ops
        self._owed_by_step = 0
        self._stored_bytes: Callable[[], int] | None = stored_bytes
        #: By identity, so that data which many ops share is paid for once.
        self._retained: dict[int, Any] = {}

    def begin_try(self) -> None:
        if self.work_left == self.allowance:
            return
        excess = self.allowance - self.work_left - self._free
        if excess > 0:
            self._owed_by_step += excess
            self.allowance -= excess
        self.work_left = self.allowance

    def end_step(self) -> None:
        self.allowance = self.work_left = self.allowance + self._owed_by_step
        self._owed_by_step = 0

    def spend(self, work: int) -> None:
        self.work_left -= work
        if self.work_left < 0:
            self._draw_on_weights()

    def _draw_on_weights(self) -> None:
        """Large weights take more work to fold. Few runs need to know how large they are."""
        if self._stored_bytes is not None:
            credit, self._stored_bytes = self._stored_bytes() >> 2, None
            self.allowance += credit
            self.work_left += credit
        if self.work_left < 0:
            raise TooMuchWork

    def build(self, items: int, lasts: bool = True) -> None:
        """Charge for memory that outlives the attempt, until the run or the step ends."""
        self.allowance -= items
        self._owed_by_step += 0 if lasts else items
        self.spend(items)

    def retain(self, data: Any) -> None:
        """Charge for data that the program, a query or a report keeps."""
        kind = type(data)
        if kind is str:
            size = len(data) >> 4
        elif kind is tuple or isinstance(data, dict):
            size = self.scales.size_of(data)
        else:
            size = data.nbytes >> 8 if is_array(data) else 0
        if size < _SMALL or id(data) in self._retained:
            return
        self._retained[id(data)] = data
        if kind is tuple or isinstance(data, dict):
            self.build(len(data))
            for item in data if kind is tuple else (*data, *data.values()):
                self.retain(item)
        else:
            self.build(size)

    def retain_arrays(self, data: Any) -> None:
        """Charge for the arrays in a memoised result. Its lists are often short-lived."""
        if is_array(data):
            self.retain(data)
        elif type(data) is tuple or isinstance(data, dict):
            for item in data.values() if isinstance(data, dict) else data:
                self.retain_arrays(item)

    def go_through(self, data: Any) -> None:
        """Charge for a native pass over the data, which costs far less than a loop in a rule."""
        self.spend(self.scales.size_of(data) >> 3)

    def admit(self, data: Any) -> Any:
        """Returns data that an expression has just built, or raises if it is over the budget."""
        if self.scales.size_of(data) > self._most_items:
            raise TooMuchWork
        return data

    def made(self, data: Any) -> Any:
        """Pay for the memory that a new array or string takes."""
        if is_array(data):
            self.arrays_made += 1
            self.spend(data.nbytes >> 8)
        elif type(data) is not tuple:
            self.spend(self.scales.size_of(data) - 1)
        return data
