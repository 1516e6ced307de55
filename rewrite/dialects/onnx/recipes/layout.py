"""Recipes for the ops that move, pick and make elements, and for those that work on each alone."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from rewrite.dialects.onnx.recipes.runnable import DTYPES
from rewrite.runtime.arrays import is_float, numpy_dtype
from rewrite.testing import shapes
from rewrite.testing.harness import Recipe, recipe_in
from rewrite.testing.site import Site

RECIPES: dict[str, Recipe] = {"Concat": shapes.concatenated}
recipe = partial(recipe_in, RECIPES)

_FAR = 2**63 - 1
_CAST_TARGETS = (*DTYPES[10:], "f16", "f64", "i8")


def listed(op: Site, name: str, at: int, contents: Any, needed: bool = False) -> Any:
    """An attribute in the older opsets, and an operand in the newer."""
    return op.attr(name, contents, needed) if op.takes(name) else op.constant(at, contents)


@recipe("Transpose")
def _transpose(op: Site) -> None:
    shapes.transposed(op, "perm")


@recipe("Reshape")
def _reshape(op: Site) -> None:
    target = op.contents(1)
    shape = op.operand(0, target and shapes.regrouped(tuple(abs(d) or 1 for d in target), op.dice))
    op.constant(1, shapes.target_shape(shape, op.dice, copies=not op.flag("allowzero")))


@recipe("Flatten")
def _flatten(op: Site) -> None:
    rank = len(op.operand(0))
    op.attr("axis", rank if op.dice.chance(0.15) else op.axis(rank))


@recipe("Squeeze")
def _squeeze(op: Site) -> None:
    shape = op.shape(1)
    axes = op.contents(1) or op.axes(len(shape))
    for axis in (*axes, *op.axes(len(shape), 0)[:1] * op.dice.chance(0.4)):
        shape = shapes.with_dim(shape, axis, 1)
    shape = op.operand(0, shape)
    ones = op.dice.shuffled(at for at, dim in enumerate(shape) if dim == 1) or [0]
    ones = ones[: op.dice.integer(1, len(ones))]
    listed(op, "axes", 1, tuple(at - len(shape) * op.dice.chance(0.3) for at in ones))


@recipe("Unsqueeze")
def _unsqueeze(op: Site) -> None:
    count = op.dice.pick((1, 1, 2))
    listed(op, "axes", 1, op.axes(len(op.operand(0, op.shape(0, 4))) + count, count)[:count])


@recipe("Expand")
def _expand(op: Site) -> None:
    target = op.contents(1)
    shape = op.operand(0, op.within(target or op.shape()))
    grown = tuple(op.dim() if dim == 1 and op.dice.chance(0.6) else dim for dim in shape)
    op.constant(1, op.beside(grown) if op.dice.chance(0.5) else grown)


@recipe("Tile")
def _tile(op: Site) -> None:
    op.constant(1, shapes.each_of(op, len(op.operand(0, op.shape(1, 4))), 1, 1, 2, 3))


@recipe("Split")
def _split(op: Site) -> None:
    shape, count = op.shape(1), op.result_count
    axis = op.axis(len(shape))
    size = count * op.dice.integer(1, 2) + op.dice.pick((0, 0, 1, 2))
    shape = op.operand(0, shapes.with_dim(shape, axis, size))
    axis = op.attr("axis", axis if -len(shape) <= axis < len(shape) else 0)
    listed(op, "split", 1, shapes.parts(shape[axis], count, op.dice))
    op.attr("num_outputs", None if op.has(1) else count, needed=not op.has(1))


@recipe("Slice")
def _slice(op: Site) -> None:
    shape = op.operand(0, tuple(dim + op.dice.integer(0, 2) for dim in op.shape(1, 4)))
    axes = listed(op, "axes", 3, op.axes(len(shape))) or range(op.dice.integer(1, len(shape)))
    steps = op.constant(4, shapes.each_of(op, len(axes), 1, 1, 1, 1, 2, -1, -2, 3))
    far = _FAR if op.takes("starts") or op.dtype(1) == "i64" else 2**31 - 1
    pairs = zip(axes, steps or [1] * len(axes), strict=True)
    starts, ends = zip(*(shapes.bounds(shape[a], s, op.dice, far) for a, s in pairs), strict=True)
    listed(op, "starts", 1, starts)
    listed(op, "ends", 2, ends)


@recipe("Pad")
def _pad(op: Site) -> None:
    shape = shapes.image(op) if op.dice.chance(0.4) else op.operand(0, op.shape(1, 4))
    mode = op.option("mode", "constant", "reflect", "edge", "wrap")
    axes = op.constant(3, op.axes(len(shape))) or range(len(shape))
    # Padding that a convolution or a pool could take over leaves the first two dims alone.
    spared = 2 * op.dice.chance(0.5) * (len(shape) > 2)
    amounts = op.dice.pick(((0, 1), (0, 1, 1, 2), (1,), (0,), (0, 0, 1, -1), (0, 1, 2)))
    pads = [0 if axis % len(shape) < spared else op.dice.pick(amounts) for axis in (*axes, *axes)]
    if mode == "reflect":
        pads = [min(pad, shape[axis] - 1) for pad, axis in zip(pads, (*axes, *axes), strict=True)]
    listed(op, "pads", 1, tuple(pads))
    if op.dice.chance(0.4):
        op.constant(2, 0)
    op.operand(2, ())


def _indices(dim: int, op: Site) -> range:
    return range(-dim if op.dice.chance(0.5) else 0, dim)


@recipe("Gather")
def _gather(op: Site) -> None:
    shape = op.operand(0, op.shape(1, 4))
    dim = shape[op.attr("axis", op.axis(len(shape)))]
    if op.dice.chance(0.15):
        op.constant(1, tuple(range(op.dice.pick((0, dim - 1, dim // 2)), dim)))
    op.operand(1, op.dice.pick(((), (), (1,), (op.dim(),), op.shape(1, 2))), _indices(dim, op))


@recipe("GatherElements ScatterElements Scatter")
def _elements(op: Site) -> None:
    known = op.known(1)
    shape = op.operand(0, known.shape if known else op.shape(1, 4))
    axis = op.attr("axis", op.axis(len(shape)))
    # Which of two updates of one element wins is not defined.
    alone = op.option("reduction", "add", "mul", "max", "min") == "none" or op.type == "Scatter"
    picked = shapes.with_dim(shape, axis, 1 if alone else op.dim())
    op.operand(2, op.operand(1, picked, _indices(shape[axis], op)))


@recipe("GatherND")
def _gather_nd(op: Site) -> None:
    shape = op.operand(0, op.shape(1, 4))
    batch = op.attr("batch_dims", op.dice.integer(0, len(shape) - 1)) or 0
    depth = op.dice.integer(1, len(shape) - batch)
    least = min(shape[batch : batch + depth])
    op.operand(1, (*shape[:batch], *op.shape(0, 2), depth), _indices(least, op))


@recipe("ScatterND")
def _scatter_nd(op: Site) -> None:
    shape = op.operand(0, op.shape(1, 4))
    alone = op.option("reduction", "add", "mul", "max", "min") in ("none", None)
    depth = op.dice.integer(1, len(shape))
    picked = op.operand(1, (1 if alone else op.dim(), depth), range(min(shape[:depth])))
    op.operand(2, picked[:-1] + shape[picked[-1] :])


@recipe("TensorScatter")
def _tensor_scatter(op: Site) -> None:
    shape = op.operand(0, op.shape(3, 4))
    axis = op.attr("axis", op.dice.integer(1, len(shape) - 1))
    op.option("mode", "circular")
    op.operand(1, shapes.with_dim(shape, axis, 1))
    op.operand(2, shape[:1], range(shape[axis]))


@recipe("Compress")
def _compress(op: Site) -> None:
    shape = op.operand(0, op.shape(1))
    axis = op.attr("axis", op.axis(len(shape)))
    count = math.prod(shape) if axis is None else shape[axis]
    op.constant(1, tuple(not op.dice.chance(0.4) for _ in range(min(count, 8))))


@recipe("Shape")
def _shape(op: Site) -> None:
    rank = len(op.operand(0, op.shape(1)))
    op.attr("start", op.dice.integer(-rank - 1, rank))
    op.attr("end", op.dice.integer(-rank, rank + 1))


@recipe("Trilu")
def _trilu(op: Site) -> None:
    op.operand(0, op.shape(2))
    op.operand(1, (), range(-2, 3))


@recipe("OneHot")
def _one_hot(op: Site) -> None:
    depth = op.constant(1, op.dim())
    rank = len(op.operand(0, op.shape(1, 3), _indices(int(depth), op)))
    op.operand(2, (2,))
    op.attr("axis", op.axis(rank + 1))


@recipe("ReverseSequence")
def _reverse_sequence(op: Site) -> None:
    shape = op.operand(0, op.shape(2, 4))
    batch = op.attr("batch_axis", 0)
    op.attr("time_axis", 1 - batch, needed=batch == 0)
    op.operand(1, (shape[batch],), range(1, shape[1 - batch] + 1))


@recipe("DepthToSpace SpaceToDepth")
def _blocks(op: Site) -> None:
    size = op.attr("blocksize", op.dice.pick((2, 2, 1, 3)))
    batch, depth, height, width = (op.dice.integer(1, 2) for _ in range(4))
    deep = op.type == "DepthToSpace"
    scale = (1, size**2, 1, 1) if deep else (1, 1, size, size)
    op.operand(0, tuple(map(int, np.multiply((batch, depth, height, width), scale))))
    op.option("mode", "CRD")


@recipe("CenterCropPad")
def _center_crop_pad(op: Site) -> None:
    rank = len(op.operand(0, op.shape(1)))
    op.constant(1, tuple(op.dim() for _ in op.attr("axes", op.axes(rank)) or range(rank)))


# Making tensors


def _some(op: Site, dtype: str, shape: tuple[int, ...]) -> Any:
    numbers = np.array([op.number() for _ in range(math.prod(shape))]).reshape(shape)
    return (np.abs(numbers) if dtype.startswith("u") else numbers).astype(numpy_dtype(dtype))


@recipe("Constant")
def _constant(op: Site) -> None:
    forms = {"value_int": 1, "value_ints": (1, 2), "value_float": 0.5, "value_floats": (0.5, 2.0)}
    asked = [name for name in forms if op.asks_for(name)]
    for name, contents in forms.items():
        op.attr(name, contents if name in asked else None)
    if not asked:
        op.attr("value", _some(op, op.any_dtype(), op.shape(0, 2)), needed=True)


@recipe("ConstantOfShape")
def _constant_of_shape(op: Site) -> None:
    op.constant(0, op.shape())
    op.attr("value", _some(op, op.any_dtype(), (1,)))


@recipe("Range")
def _range(op: Site) -> None:
    start, step = op.constant(0, op.dice.integer(0, 3)), op.constant(2, op.dice.pick((1, 1, 2, -1)))
    op.constant(1, start + step * op.dim())


@recipe("EyeLike")
def _eye_like(op: Site) -> None:
    op.operand(0, op.shape(2, 2))
    op.option("k", 1, -1, 2)
    op.option("dtype", "f32", "i64", "f64", "i32")


@recipe("RandomNormal RandomUniform RandomNormalLike RandomUniformLike Bernoulli Multinomial")
def _random(op: Site) -> None:
    op.attr("seed", float(op.dice.integer(1, 3)), needed=True)
    op.attr("shape", op.shape(1))
    op.operand(0, op.shape(2, 2), "fraction")
    for name, value in (("low", -1.0), ("high", 2.0), ("scale", 2.0), ("sample_size", 2)):
        op.attr(name, value)


@recipe("BlackmanWindow HammingWindow HannWindow")
def _window(op: Site) -> None:
    op.constant(0, op.dim() + 1)


# Element by element


@recipe("Cast")
def _cast(op: Site) -> None:
    op.operand(0)
    op.attr("to", op.any_dtype() if op.dice.chance(0.3) else op.dice.pick(_CAST_TARGETS))


@recipe("CastLike")
def _cast_like(op: Site) -> None:
    op.operand(0)
    op.operand(1)


@recipe("BitCast")
def _bit_cast(op: Site) -> None:
    bits = op.dtype(0)[1:]
    op.attr("to", op.dice.pick([dtype for dtype in DTYPES if dtype[1:] == bits]))


@recipe("Div Mod")
def _divide(op: Site) -> None:
    whole = not is_float(op.dtype(0))
    op.attr("fmod", 1, needed=not whole)
    op.operand(1, op.beside(op.operand(0)), "nonzero" if whole or op.dice.chance(0.5) else None)


@recipe("Pow")
def _power(op: Site) -> None:
    whole = not is_float(op.dtype(0)) or op.dice.chance(0.4)
    op.operand(1, op.beside(op.operand(0)), range(4) if whole else None)


@recipe("BitShift")
def _bit_shift(op: Site) -> None:
    op.operand(1, op.beside(op.operand(0)), range(5))
    op.option("direction", "LEFT", "RIGHT")


@recipe("PRelu")
def _prelu(op: Site) -> None:
    op.operand(1, op.within(op.operand(0)))


@recipe("Clip")
def _clip(op: Site) -> None:
    op.operand(0)
    op.operand(1, ())
    op.operand(2, ())


@recipe("Celu")
def _celu(op: Site) -> None:
    op.option("alpha", 0.5, 2.0)


@recipe("Gelu")
def _gelu(op: Site) -> None:
    op.option("approximate", "tanh")


@recipe("Dropout")
def _dropout(op: Site) -> None:
    op.operand(0)
    listed(op, "ratio", 1, op.dice.pick((0.5, 0.0, 0.25)))
    op.constant(2, op.dice.chance(0.5))
    op.attr("seed", op.dice.integer(1, 3), needed=op.has(2))


@recipe("RegexFullMatch")
def _regex(op: Site) -> None:
    op.attr("pattern", op.dice.pick(("a.*", "b", ".")), needed=True)


@recipe("StringNormalizer")
def _string_normalizer(op: Site) -> None:
    op.operand(0, (op.dim(),))
    op.attr("locale", "C", needed=True)
    op.option("case_change_action", "LOWER", "UPPER")


@recipe("TfIdfVectorizer")
def _tf_idf(op: Site) -> None:
    op.operand(0, op.shape(1, 2), range(4))
    op.option("mode", "TF", "IDF", "TFIDF")
    fixed = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0}
    lists = {"ngram_counts": (0, 2), "ngram_indexes": (0, 1, 2), "pool_int64s": (1, 2, 1, 2)}
    for name, value in (fixed | lists).items():
        op.attr(name, value, needed=True)
