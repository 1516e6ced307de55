"""Random inputs for a whole program, which does not say what sizes and indices it accepts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen

from rewrite.errors import RewriteError
from rewrite.ir.graph import Value
from rewrite.ir.types import DTYPES, Dim, Symbol, TensorType
from rewrite.runtime.arrays import as_dtype, numpy_dtype
from rewrite.runtime.trial import Interface, Trial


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


def given_data(inputs: Sequence[Value], trial: Trial) -> tuple[dict[str, Any], dict[Dim, int]]:
    """The user's arrays as the inputs take them, and the sizes that they and `--dim` fix."""
    dims = (dim for x in inputs for dim in x.type.shape or () if isinstance(dim, Symbol))
    named = {str(dim): dim for dim in dims}
    trial.check_names([x.name for x in inputs], named)
    sizes: dict[Dim, int] = {named[name]: size for name, size in trial.dims.items()}
    arrays = {}
    for x in (each for each in inputs if each.name in trial.feed):
        array, shape = trial.feed[x.name], x.type.shape
        arrays[x.name] = as_dtype(array, x.type.dtype, x.name) if x.type.dtype in DTYPES else array
        pairs = zip(shape or (), array.shape, strict=False)
        fixed = [sizes.setdefault(d, n) if isinstance(d, Symbol) else d or n for d, n in pairs]
        if shape is not None and (len(shape) != array.ndim or fixed != list(array.shape)):
            wanted = ", ".join(str(sizes.get(dim, dim)) for dim in shape)
            raise RewriteError(
                f"--feed: {x.name} has the shape [{wanted}], not {list(array.shape)}"
            )
    return arrays, sizes


def fixed_dims(inputs: Sequence[Value], now: Interface) -> dict[str, int]:
    """The open dims to which the rules gave a size."""
    found = {}
    for x in inputs:
        declared = now.inputs[x.name].declared if x.name in now.inputs else None
        for old, new in zip(x.type.shape or (), (declared and declared.shape) or (), strict=False):
            if isinstance(old, Symbol) and isinstance(new, int):
                found[str(old)] = new
    return found


def drawer(style: Style, trial: int, sizes: Mapping[Dim, int]) -> Callable[[str, TensorType], Any]:
    """Draws the inputs of one run, by name and type. Dims with one name get one size."""
    return partial(_draw, style, dict(sizes), trial, np.random.default_rng(trial))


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
