"""Tells a difference in results from a difference in rounding."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from rewrite.runtime.arrays import dtype_of, is_float
from rewrite.runtime.objects import are_alike, is_boxed, unboxed

#: How far results may be apart, relative to their size. Attributes and literals have 32 bits, so
#: f64 is hardly held to more than f32.
_TOLERANCE = {"f64": 1e-6, "c128": 1e-6, "f32": 2e-5, "c64": 2e-5, "f16": 2e-2, "bf16": 1e-1}
_OTHER_VALUE = "it has another value"


def tolerance(dtypes: Iterable[str]) -> float:
    """For results that pass through all of these dtypes."""
    return max((_TOLERANCE.get(dtype, 0) for dtype in dtypes), default=0)


@frozen
class Difference:
    message: str
    #: The elements that differ, if the two can be compared element by element.
    where: Any = None


def numbers_of(array: Any) -> Any:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def of_outputs(
    before: Any, after: Any, types: bool, allowed: float | None = None, slack: Any = 0
) -> Difference | None:
    """Of a whole model, where the errors of the largest elements reach all the others."""
    return difference(before, after, 0, types, True, slack, _half_the_largest, allowed)


def _half_the_largest(size: Any) -> float:
    return float(size.max(initial=0.1) / 2)


def of_random_outputs(before: Any, after: Any) -> Difference | None:
    """Only the dtype and the rank count."""
    one, other = (np.empty((0,) * each.ndim, each.dtype) for each in (before, after))
    return (
        None
        if one.dtype == other.dtype and one.ndim == other.ndim
        else of_outputs(one, other, True)
    )


def _typical(size: Any) -> float:
    return max(1.0, float(np.median(size))) if size.size else 1.0


def difference(
    before: Any,
    after: Any,
    rounding: float,
    types: bool,
    special: bool,
    slack: Any = 0,
    scale: Callable[[Any], float] = _typical,
    allowed: float | None = None,
) -> Difference | None:
    """`slack` is how much further each element may be off. `special` tells NaN from infinity.
    `allowed` takes the place of the dtypes' tolerance."""
    before, after = np.asarray(before), np.asarray(after)
    if is_boxed(before) or is_boxed(after):
        return None if are_alike(unboxed(before), unboxed(after)) else Difference(_OTHER_VALUE)
    if types and before.dtype != after.dtype:
        return Difference(f"its dtype was {dtype_of(before)}, and is now {dtype_of(after)}")
    if not types and 0 in (before.ndim, after.ndim):
        before, after = np.broadcast_arrays(before, after)
    if before.shape != after.shape:
        return Difference(f"its shape was {list(before.shape)}, and is now {list(after.shape)}")
    dtypes = dtype_of(before), dtype_of(after)
    if "string" in dtypes:
        wrong = np.asarray(before != after)
    elif not tolerance(dtypes) and not any(map(is_float, dtypes)) and not np.any(slack):
        wrong = before != after
    else:
        if allowed is None:
            allowed = max(tolerance(dtypes), rounding * any(map(is_float, dtypes)))
        wrong = _apart(numbers_of(before), numbers_of(after), allowed, special, slack, scale)
    if not wrong.any():
        return None
    at = tuple(int(index) for index in np.argwhere(wrong)[0])
    place = f"at {list(at)} it" if at else "it"
    count = f" ({wrong.sum()} of {wrong.size} elements differ)" if wrong.size > 1 else ""
    return Difference(f"{place} was {before[at]!s}, and is now {after[at]!s}{count}", wrong)


@np.errstate(all="ignore")
def _apart(before: Any, after: Any, rounding: float, special: bool, slack: Any, scale: Any) -> Any:
    finite = np.isfinite(before), np.isfinite(after)
    size = np.where(finite[0], np.abs(before), 0)
    # An element that is small by cancellation has the error of its large neighbours.
    typical = scale(size)
    far = np.abs(before - after) > rounding * (size + typical) + slack
    same = (before == after) | (np.isnan(before) & np.isnan(after))
    # With moderate data, a NaN or an infinity says no more than that the result is undefined.
    odd = ~same if special else finite[0] != finite[1]
    return np.where(finite[0] & finite[1], far, odd & (slack < size + typical))


def nudged(array: Any, seed: int, sign: int, rounding: float, inexact_only: bool) -> Any:
    """The array as it might be after a little rounding."""
    if not is_float(dtype_of(array)):
        return array
    numbers = numbers_of(array)
    step = max(rounding, tolerance([dtype_of(array)])) / 4
    if inexact_only:  # Equal numbers move alike, so that a tie stays a tie.
        with np.errstate(all="ignore"):
            noise = np.sin(np.abs(numbers) * 1e5 + seed) * (numbers * 8 % 1 != 0)
    else:
        noise = np.random.default_rng(seed).uniform(-1, 1, array.shape)
    noise = (np.sign(noise) + noise) / 2  # Never too small to tell, and never two that cancel.
    return np.asarray(numbers * (1 + sign * step * np.nan_to_num(noise))).astype(array.dtype)


def movement(result: Any, others: Sequence[Any]) -> list[Any]:
    """How far each element moved in each other run. Infinite if it ceased or came to be finite."""
    base, moves = numbers_of(np.asarray(result)), []
    for other in others:
        if other is None or np.shape(other) != base.shape:
            moves.append(np.zeros(base.shape))
            continue
        other = numbers_of(np.asarray(other))
        with np.errstate(all="ignore"):
            far = np.where(np.isfinite(base), np.abs(other - base), 0)
        moves.append(np.where(np.isfinite(base) != np.isfinite(other), np.inf, far))
    return moves
