"""Extreme data, and the differences on it that are a matter of range and not of meaning."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rewrite.runtime.base import Arrays
from rewrite.testing.case import Node, Shape

#: By size in bytes: magnitudes at which an exponential, a square or a sum gives out, and small
#: ones beside which an epsilon counts.
_LARGE = {2: (15, 300, 60_000), 4: (150, 1e6, 1e21, 1e30), 8: (150, 1200, 1e21, 1e200)}
_SMALL = {2: (1e-2, 1e-3), 4: (1e-4, 1e-7, 1e-12, 1e-30), 8: (1e-4, 1e-7, 1e-12, 1e-200)}
#: What attention adds to the scores that it masks.
_MASKS = (-1e4, -1e9)
#: Moderate factors cannot take a number past its dtype's range from this far inside it.
_HEADROOM = {2: 200, 4: 1e5, 8: 1e5}


def near(random: Any, dtype: Any, shape: Shape, numbers: Sequence[float]) -> Any:
    """At these numbers, next to them, and well past them."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            at = np.array([*numbers, *(-n for n in numbers)], "f8").astype(dtype)
            edges = [at, at, np.nextafter(at, np.inf), np.nextafter(at, -np.inf), at * 2, at / 2]
        pool = [each for each in np.concatenate(edges) if np.isfinite(each)]
    else:
        whole, limits = [int(number) for number in numbers], np.iinfo(dtype)
        around = (each for n in whole for each in (n, n, n + 1, n - 1, 2 * n, -n, -n - 1))
        pool = [each for each in around if limits.min <= each <= limits.max]
    return np.asarray(random.choice(np.array(pool, dtype), shape)) if pool else None


def extreme(random: Any, dtype: Any, shape: Shape) -> Any:
    """Of one kind throughout."""
    signs = random.choice([(-1, 1), (-1, 1), (1, 1), (-1, -1)])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        halves = [2 ** (limits.bits // 2), limits.max // 2 + 1, limits.min // 2 - 1, -1, 1]
        pool = [limits.max, limits.max, limits.max - 1, limits.min, limits.min, limits.min + 1]
        pool += [each for each in halves if each >= limits.min]
        return np.asarray(random.choice(np.array(pool, dtype), shape))
    return _extreme_floats(random, dtype, shape, signs)


def _extreme_floats(random: Any, dtype: Any, shape: Shape, signs: Any) -> Any:
    limits, size = np.finfo(dtype), dtype.itemsize
    way = random.choice(["large", "large", "large", "small", "small", "end", "mask"])
    if way == "mask":
        masked = masked_rows(random, shape)
        return np.asarray(np.where(masked, 0, max(random.choice(_MASKS), float(limits.min))), dtype)
    if way == "end":
        numbers = np.full(shape, random.choice([limits.max, limits.max, limits.tiny]), "f8")
    else:
        scale = random.choice((_LARGE if way == "large" else _SMALL)[size])
        numbers = scale * random.uniform(0.6, 1, shape)
    return np.asarray(numbers * random.choice(signs, shape), dtype)


def masked_rows(random: Any, shape: Shape) -> Any:
    """Truth values, of which some rows have none that is true, and some none that is false."""
    shares = random.choice([0, 0.5, 0.5, 1], (*shape[:-1], 1) if shape else ())
    return np.asarray(random.random(shape) < shares)


def floats_of(arrays: Arrays, tensors: Sequence[Any]) -> list[Any]:
    found = (arrays.get(tensor.name) for tensor in tensors)
    return [each for each in found if each is not None and each.dtype.kind == "f" and each.size]


def _magnitudes(arrays: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    for array in arrays:
        sizes = np.abs(array[np.isfinite(array) & (array != 0)])
        if sizes.size:
            yield np.finfo(array.dtype), sizes


def loses_numbers(node: Node, arrays: Arrays) -> bool:
    """Whether the op overflows, underflows, or absorbs one operand in another."""
    operands, results = floats_of(arrays, node.reads()), floats_of(arrays, node.writes())
    if all(np.isfinite(x).all() for x in operands) and not all(
        np.isfinite(y).all() for y in results
    ):
        return True
    is_small = any(sizes.min() < np.sqrt(info.tiny) * 10 for info, sizes in _magnitudes(operands))
    if is_small and any((np.abs(y) < np.finfo(y.dtype).tiny).any() for y in results):
        return True
    pairs = ((a, b) for a in operands for b in operands if a is not b)
    return any(_absorbs(a, b, y) for a, b in pairs for y in results)


def _absorbs(large: Any, small: Any, result: Any) -> bool:
    try:
        lost = (small != 0) & (np.abs(small) < np.abs(large) * np.finfo(large.dtype).eps * 8)
        return bool((lost & np.isclose(np.abs(result), np.abs(large), atol=0)).any())
    except ValueError:  # They do not broadcast, so the op is no sum.
        return False


def lacks_headroom(arrays: Arrays) -> bool:
    """Whether a number is so near an end of its range that a change of order may overflow."""
    floats = [each for each in arrays.values() if each is not None and each.dtype.kind == "f"]
    return any(
        sizes.max() > info.max / _HEADROOM[info.bits // 8]
        or sizes.min() < info.tiny * _HEADROOM[info.bits // 8]
        for info, sizes in _magnitudes(floats)
    )


def largest(arrays: Arrays) -> float:
    floats = [each for each in arrays.values() if each is not None and each.dtype.kind == "f"]
    return max((float(sizes.max()) for _, sizes in _magnitudes(floats)), default=0)
