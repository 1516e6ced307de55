"""Cuts a batch into shares, and a tensor into shards."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rewrite.dialects.paddle.variables import var_type
from rewrite.errors import RewriteError
from rewrite.ir.graph import Value


def shard_of(array: Any, splits: Iterable[Sequence[int]], name: str) -> Any:
    """Each split is an axis, a place along it, and the number of places."""
    for axis, place, count in splits:
        size, rest = divmod(array.shape[axis], count)
        if rest:
            found = f"axis {axis} of {name} has {array.shape[axis]} items"
            raise RewriteError(f"{found}, which do not make {count} equal shares")
        array = array[(slice(None),) * axis + (slice(place * size, (place + 1) * size),)]
    return array


def rows_of(
    input: Value, array: Any, lengths: Sequence[Sequence[int]], place: int, count: int
) -> tuple[Any, Sequence[Sequence[int]]]:
    """One of several equal shares of the rows, or of the sequences.

    An array that has just the rows that its input declares is no batch, and goes whole to each."""
    if count == 1 or array.shape[:1] in ((), (var_type(input.variable).shape or ())[:1]):
        return array, lengths
    if not lengths:
        return shard_of(array, [(0, place, count)], input.name), lengths
    size = len(shard_of(np.array(lengths[0]), [(0, place, count)], input.name))
    start, stop, own = place * size, (place + 1) * size, []
    for level in lengths:
        own.append(level[start:stop])
        start, stop = sum(level[:start]), sum(level[:stop])
    return array[start:stop], own


def joined(arrays: Sequence[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else np.concatenate([*map(np.atleast_1d, arrays)])
