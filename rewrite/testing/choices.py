"""Every decision behind a case is one byte under a key, and 0 is always the simplest.

A case is a pure function of its choices. So it can be repaired by drawing a few of them again, and
shrunk by lowering them, while all the others keep their meaning.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar

_Item = TypeVar("_Item")

#: A topic, such as one operand of one op, and the number of the draw within it.
Key: TypeAlias = tuple[str, int]
Choices: TypeAlias = Mapping[Key, int]


class Recorder:
    """Replays the given choices, takes the others from `fresh`, and notes all that were used."""

    def __init__(self, given: Choices, fresh: Callable[[], int] = int) -> None:
        self._given, self._fresh = given, fresh
        self.used: dict[Key, int] = {}

    def byte(self, key: Key) -> int:
        found = self.used.get(key)
        if found is None:
            found = self._given.get(key)
            found = self.used[key] = self._fresh() if found is None else found
        return found


class Dice:
    """The draws of one topic."""

    def __init__(self, recorder: Recorder, topic: str = "", echo: tuple[str, float] | None = None):
        self._recorder, self.topic, self._echo = recorder, topic, echo
        self._count = 0

    def about(self, topic: object) -> Dice:
        echo = self._echo and (f"{self._echo[0]}/{topic}", self._echo[1])
        return Dice(self._recorder, f"{self.topic}/{topic}", echo)

    def echoing(self, other: Dice, change: float) -> Dice:
        """Dice that repeat the others' draws, except for the given share of them."""
        return Dice(self._recorder, self.topic, (other.topic, change))

    def byte(self) -> int:
        self._count += 1
        topic, count = self.topic, self._count
        if self._echo and self._recorder.byte((topic, -count)) < 256 * (1 - self._echo[1]):
            topic = self._echo[0]
        return self._recorder.byte((topic, count))

    def chance(self, share: float) -> bool:
        return self.byte() >= 256 * (1 - share)

    def integer(self, least: int, most: int) -> int:
        return least + self.byte() * max(1, most - least + 1) // 256

    def pick(self, options: Sequence[_Item]) -> _Item:
        """The first option is the simplest. One that stands twice is twice as likely."""
        return options[self.byte() * len(options) // 256]

    def shuffled(self, items: Iterable[_Item]) -> list[_Item]:
        left = list(items)
        return [left.pop(self.integer(0, len(left) - 1)) for _ in range(len(left))]
