"""Random inputs for a whole program, which does not say what sizes and indices it accepts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen

from rewrite.errors import RewriteError
from rewrite.ir.types import DTYPES, Dim, Symbol, TensorType
from rewrite.runtime.arrays import numpy_dtype


@frozen
class Style:
    dims: tuple[int, ...]
    integers: range
    #: Whether inputs that have a default get another value.
    overrides: bool = False
    #: Of an input whose rank is not known.
    rank: int = 1


#: The boldest comes first.
STYLES = (
    Style((2, 3, 5, 7), range(10), overrides=True),
    Style((2, 3, 5, 7), range(2), overrides=True),
    Style((2, 3, 5, 7), range(2)),
    Style((3,), range(1, 2)),
    Style((1,), range(1)),
    Style((32,), range(2)),
    Style((2,), range(10), rank=0),
)


def drawer(style: Style, trial: int) -> Callable[[str, TensorType], Any]:
    """Draws the inputs of one run, by name and type. Dims with one name get one size."""
    return partial(_draw, style, {}, trial, np.random.default_rng(trial))


def _draw(
    style: Style, sizes: dict[Dim, int], trial: int, random: Any, name: str, type: TensorType
) -> Any:
    dtype, shape = type.dtype or "f64", type.shape
    if dtype not in DTYPES or dtype in ("bf16", "token"):
        raise RewriteError(f"cannot verify: no random data is made for the input {name}")
    dims = [
        dim
        if isinstance(dim, int)
        else sizes.setdefault(dim, style.dims[(len(sizes) + trial) % len(style.dims)])
        for dim in ((Symbol(""),) * style.rank if shape is None else shape)
    ]
    kind, is_mask = numpy_dtype(dtype).kind, "mask" in name.lower()
    if kind == "b" or is_mask:
        data: Any = np.asarray(random.integers(2, size=dims))
        if dims and is_mask:
            data[..., :1] = 1  # Every row attends to something.
    elif kind in "iuO":
        data = np.asarray(random.integers(style.integers.start, style.integers.stop, size=dims))
    else:
        data = random.normal(size=dims)
    return np.asarray(data.astype(str) if kind == "O" else data, numpy_dtype(dtype))
