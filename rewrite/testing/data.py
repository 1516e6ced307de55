"""Contents for tensors: mostly moderate, with zeros, ties and negatives, and at times extreme."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from attrs import frozen

from rewrite.ir.types import DTYPES
from rewrite.runtime.arrays import is_float, numpy_dtype
from rewrite.testing import extremes
from rewrite.testing.case import SAMPLES, Shape

#: What an operand must hold for its op to be defined. A range is of integers.
Domain: TypeAlias = Literal["positive", "nonzero", "fraction"] | range | None

#: The first run has a style of its own for each tensor. In the later ones all share one, so that
#: some run has no negative under a root, and some run is full of ties.
STYLES = ("steps", "steps", "smooth", "smooth", "positive", "few", "same", "same", "edges")
_LATER_STYLES = ("steps", "positive", "smooth", "few", "edges")

_WORDS = ("", "a", "b", "ab", "A b")
#: Each is just out of the reach of some narrower dtype.
_WIDE = (128, 200, 257, 2049, 40_000, 70_001, 2**24 + 1, 2**31 + 1, 2**53 + 1)
_SPECIAL = (np.nan, np.inf, -np.inf, -0.0)


def out_of_range(array: Any, dtype: np.dtype[Any]) -> bool:
    """Whether it has floats that the integer dtype cannot hold. Casting those is not defined."""
    if array.dtype.kind != "f" or dtype.kind not in "iu":
        return False
    limits, numbers = np.iinfo(dtype), array.astype(np.float64)
    return not ((numbers > limits.min - 1.0) & (numbers < limits.max + 1.0)).all()


@frozen
class Palette:
    """What the data for one rule are mixed from."""

    #: The numbers that the rule spells out. Its behaviour is likely to turn at them.
    numbers: Sequence[float] = ()
    special: bool = False
    #: Whether to reach past the range of narrow dtypes, as ops that convert call for.
    wide: bool = False
    #: All the rule's numbers that extreme data should be near, and whether any other data are.
    edges: Sequence[float] = ()
    extremes: bool = False

    def sample(
        self, dtype: str, shape: Shape, domain: Domain, style: str, seed: int, run: int
    ) -> Any:
        random = np.random.default_rng((seed, run))
        if run >= SAMPLES:
            return self._extreme(random, dtype, shape, domain)
        if dtype == "string":
            return np.array(random.choice(_WORDS, shape), object)
        style = _LATER_STYLES[(run - 1) % len(_LATER_STYLES)] if run else style
        if isinstance(domain, range):
            return np.asarray(random.choice(domain or [0], shape)).astype(numpy_dtype(dtype))
        numbers = np.asarray(self._numbers(random, style, shape, dtype), np.float64)
        if dtype == "bool" and style == "few":
            return extremes.masked_rows(random, shape)
        if dtype == "bool":
            return np.asarray(numbers > (1 if style == "positive" else 0))
        if not is_float(dtype):
            numbers = np.trunc(numbers * (2 if style in ("steps", "smooth", "positive") else 1))
        if dtype.startswith("u") or domain in ("positive", "fraction"):
            numbers = np.abs(numbers)
        if domain is not None:
            numbers = np.where(numbers == 0, 1, numbers)
        if domain == "fraction":
            numbers = numbers / (1 + numbers)
        with np.errstate(all="ignore"):
            whole = numbers if is_float(dtype) else numbers.astype(np.int64)
            array = np.array(whole).astype(numpy_dtype(dtype))
        if self.wide and style == "edges" and domain is None:
            _sprinkle(random, array, _wide_for(array.dtype))
        if self.special and is_float(dtype) and domain is None and random.random() < 0.5:
            _sprinkle(random, array, _SPECIAL)
        return array

    def _extreme(self, random: Any, dtype: str, shape: Shape, domain: Domain) -> Any:
        kind = numpy_dtype(dtype).kind if dtype in DTYPES and dtype != "bf16" else ""
        if kind not in ("f", "i", "u") or domain not in (None, "positive", "nonzero"):
            return None
        own = numpy_dtype(dtype)
        if self.edges and (not self.extremes or random.random() < 0.3):
            array = extremes.near(random, own, shape, self.edges)
        elif self.extremes and kind != "f" and random.random() < 0.15:
            array = extremes.masked_rows(random, shape).astype(own)
        else:
            array = extremes.extreme(random, own, shape) if self.extremes else None
        if array is None or domain is None:
            return array
        is_valid = array > 0 if domain == "positive" else array != 0
        return np.asarray(np.where(is_valid, array, 1), own)

    def _numbers(self, random: np.random.Generator, style: str, shape: Shape, dtype: str) -> Any:
        if style == "steps":  # Sums and products of these are exact, so ties stay ties.
            return random.integers(-6, 7, shape) / 2
        if style == "few":
            return random.integers(-1, 3, shape)
        if style == "positive":
            return random.uniform(0.5, 3, shape)
        if style == "same":
            return np.full(shape, random.choice([0, 0, 1, 1, 1, -1, 2, 0.5, *self.numbers]))
        if style == "edges":
            far = 4 if dtype in ("f16", "bf16") else 6
            near = [number + step for number in self.numbers for step in (0, 0, -0.5, 0.5, 1, -1)]
            spread = random.uniform(-far, far, shape)
            return np.where(random.random(shape) < 0.5, random.choice(near or [0], shape), spread)
        return random.uniform(-3, 3, shape)


def _wide_for(dtype: np.dtype[Any]) -> list[int]:
    numbers = [*_WIDE, *(-number for number in _WIDE)]
    if dtype.kind in "iu":
        return [n for n in numbers if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max] or [0]
    return [n for n in numbers if dtype.itemsize > 2 or abs(n) < 60_000]


def _sprinkle(random: np.random.Generator, array: Any, numbers: Sequence[float]) -> None:
    chosen = np.asarray(random.random(array.shape) < 0.4)
    picks = random.integers(len(numbers), size=int(chosen.sum()))
    array[chosen] = [numbers[pick] for pick in picks]
