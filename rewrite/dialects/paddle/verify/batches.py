"""Data that a program accepts: ids within their tables, and labels within their classes."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import frozen

from rewrite.dialects.paddle.variables import var_type
from rewrite.errors import RewriteError
from rewrite.ir.graph import Op, Value, Variable
from rewrite.runtime.arrays import as_dtype, is_float, numpy_dtype
from rewrite.runtime.trial import Trial

#: In a file, `NAME.lengths` has the lengths of an input's sequences.
_LENGTHS = ".lengths"
#: Few, so that a row is looked up twice in a batch, and again after its update.
_MOST_IDS = 24
_OPEN_DIM = 3
#: By the port that takes an index: the ports of what it indexes, and the axis.
_INDEXED = {
    "Ids": (("W",), 0),
    "Label": (("Logits", "X", "Emission"), -1),
    "Index": (("X",), None),
}


@frozen
class Recipe:
    #: How many shares make a batch, and how many examples a share.
    shares: int
    rows: int
    #: Whether an input with a fixed first dim is a share, or else one thing for all the shares.
    all_are_batches: bool
    #: With None, each input's integers go as high as its readers allow.
    integers: range | None = None


def from_arrays(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """A feed, as a rank takes it."""
    feed = {name: array for name, array in arrays.items() if _LENGTHS not in name}
    for name, array in feed.items():
        keys = sorted(key for key in arrays if key.startswith(name + _LENGTHS))
        feed[name] = (array, [arrays[key].tolist() for key in keys]) if keys else array
    return feed


def to_arrays(feed: Mapping[str, tuple[Any, Any]]) -> dict[str, Any]:
    arrays = {name: array for name, (array, _) in feed.items()}
    for name, (_, levels) in feed.items():
        arrays |= {_key(name, depth): np.array(level) for depth, level in enumerate(levels)}
    return arrays


def _key(name: str, depth: int) -> str:
    return f"{name}{_LENGTHS}{depth or ''}"


def check_names(inputs: Mapping[str, Value], trial: Trial) -> None:
    types = {name: var_type(value.variable) for name, value in inputs.items()}
    lengths = [_key(name, depth) for name, each in types.items() for depth in range(each.lod_level)]
    open_dims = [name for name, each in types.items() if None in (each.shape or ())[1:]]
    trial.check_names([*inputs, *lengths], ["batch", *open_dims])


def fed_rows(inputs: Mapping[str, Value], trial: Trial) -> int | None:
    """The number of examples in the user's data."""
    for name in (name for name in inputs if name in trial.feed):
        if (var_type(inputs[name].variable).shape or ())[:1] == (None,) and trial.feed[name].ndim:
            return len(trial.feed.get(_key(name, 0), trial.feed[name]))
    return None


def batch(
    inputs: Mapping[str, Value], recipe: Recipe, trial: Trial, step: int
) -> dict[str, tuple[Any, Any]]:
    """Each input's elements, and the lengths of its sequences."""
    return {
        name: _given(value, trial) if name in trial.feed else _drawn(value, recipe, trial, step)
        for name, value in inputs.items()
    }


def _given(value: Value, trial: Trial) -> tuple[Any, Any]:
    declared, name = var_type(value.variable), value.name
    array, keys = trial.feed[name], [_key(name, depth) for depth in range(declared.lod_level)]
    for key in (key for key in keys if key not in trial.feed):
        raise RewriteError(f"--feed: {name} holds sequences; give their lengths as {key}")
    levels = [as_dtype(trial.feed[key], "i64", key).reshape(-1).tolist() for key in keys]
    for key, level, inner in zip(keys, levels, [*levels[1:], array], strict=False):
        if sum(level) != len(inner):
            raise RewriteError(f"--feed: {key} adds up to {sum(level)}, not {len(inner)}")
    return as_dtype(array, declared.dtype or "f32", name), levels


def _drawn(value: Value, recipe: Recipe, trial: Trial, step: int) -> tuple[Any, Any]:
    declared, name = var_type(value.variable), value.name
    shape = [dim or trial.dims.get(name, _OPEN_DIM) for dim in declared.shape or ()]
    levels: list[list[int]] = []
    if shape and (declared.shape or ())[0] is None:
        shape[0] = recipe.rows
        # All inputs and all shares have the same lengths, as ops and means may need.
        for _ in range(declared.lod_level):
            lengths = [1 + (at + step) % 3 for at in range(shape[0])]
            shape[0] = sum(lengths)
            levels.append(lengths * recipe.shares)
        shape[0] *= recipe.shares
    elif shape and recipe.all_are_batches:
        shape[0] *= recipe.shares
    random, dtype = _generator(name, step), declared.dtype or "f32"
    if "mask" in name.lower():
        data = np.ones(shape)
    elif is_float(dtype):
        data = random.uniform(0.05, 0.95, shape)
    else:
        integers = recipe.integers or range(min(min(_bounds(value, set()), default=2), _MOST_IDS))
        data = random.integers(integers.start, integers.stop, shape)
    return np.asarray(data, numpy_dtype(dtype)), levels


def drawn_state(variable: Variable, is_weight: bool) -> Any:
    """For what no startup program sets. An optimizer's state must be positive."""
    declared = var_type(variable)
    shape = [dim or 1 for dim in declared.shape or ()]
    low = -0.3 if is_weight and len(shape) > 1 else 0.05
    data = _generator(variable.name, 0).uniform(low, 0.3, shape)
    return np.asarray(data, numpy_dtype(declared.dtype or "f32"))


def _generator(name: str, step: int) -> Any:
    return np.random.default_rng([step, zlib.crc32(name.encode())])


def _bounds(value: Value, seen: set[Value]) -> Iterator[int]:
    """The sizes of what the value indexes, by itself or through other integers."""
    pending = [value]
    while pending:
        each = pending.pop()
        for op in each.readers:
            yield from _indexed_by(each, op)
            inner = (block.entry(v) for block in op.blocks if (v := block.find(each.name)))
            integers = (y for y in op.results if y and not is_float(y.type.dtype or "f32"))
            new = {*inner, *integers} - seen
            seen |= new
            pending += new


def _indexed_by(value: Value, op: Op) -> Iterator[int]:
    if op.type.startswith("one_hot") and op.attr("depth") > 0:
        yield op.attr("depth")
    if op.type == "auc":
        yield 2
    for port, (tensors, axis) in _INDEXED.items():
        indexed = (x for name in tensors for x in op.input(name) if x and value in op.input(port))
        for shape in (x.type.shape for x in indexed if x.type.shape):
            sizes = shape if axis is None else [shape[axis]]
            yield from (size if isinstance(size, int) else 2 for size in sizes)
