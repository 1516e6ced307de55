"""Recipes for Paddle's common ops. Any other op gets operands that broadcast."""

from __future__ import annotations

import math
from functools import partial

from rewrite.testing import shapes
from rewrite.testing.data import Domain
from rewrite.testing.harness import Recipe, recipe_in
from rewrite.testing.site import Site

RECIPES: dict[str, Recipe] = {}
recipe = partial(recipe_in, RECIPES)

DTYPES = ("f32",) * 8 + ("f64", "i64", "i32", "bool")
#: The ports whose dtype is not that of the op's data.
WHOLE_PORTS: dict[str, tuple[str, ...]] = {
    "Ids": ("i64",),
    "Index": ("i64", "i32"),
    "Condition": ("bool",),
    "Shape": ("i32",),
}


@recipe("elementwise_add elementwise_sub elementwise_mul elementwise_max elementwise_min")
@recipe("elementwise_div elementwise_mod elementwise_floordiv elementwise_pow")
def _elementwise(op: Site) -> None:
    known, dice = op.known("Y"), op.dice
    shape = op.operand("X", op.beside(known.shape) if known else None)
    divides = op.type.endswith(("div", "mod")) and not op.dtype("X").startswith("f")
    domain: Domain = "nonzero" if divides else range(4) if op.type.endswith("pow") else None
    # With an axis, the dims of Y line up with those of X from there on.
    start = dice.integer(0, len(shape) - 1) if shape and dice.chance(0.3) else -1
    axis = op.attr("axis", start, needed=start >= 0)
    part = shape[axis : axis + dice.integer(1, len(shape) - axis)]
    other = op.operand("Y", part if axis >= 0 else op.beside(shape), domain)
    if axis >= 0 and (axis + len(other) > len(shape) or not other):
        raise ValueError("Y does not lie within X")


@recipe("sum add_n")
def _alike(op: Site) -> None:
    first = min(range(op.operand_count), key=lambda at: not op.known(at))
    shape = op.operand(first)
    if any(op.operand(at, shape) != shape for at in range(op.operand_count)):
        raise ValueError("their shapes differ")


@recipe("stack where")
def _stack(op: Site) -> None:
    _alike(op)
    op.attr("axis", op.axis(len(op.operand(0)) + 1))


@recipe("matmul matmul_v2")
def _matmul(op: Site) -> None:
    flips = ("trans_x", "trans_y") if op.takes("trans_x") else ("transpose_X", "transpose_Y")
    shapes.multiplied(op, "X", "Y", *map(op.flag, flips))


@recipe("mul fc")
def _flat_product(op: Site) -> None:
    x, w, cut = (
        ("X", "Y", "x_num_col_dims") if op.type == "mul" else ("Input", "W", "in_num_col_dims")
    )
    shape = op.operand(x, op.shape(2, 4))
    inner = math.prod(shape[op.attr(cut, op.dice.integer(1, len(shape) - 1)) :])
    weight = op.operand(w, (inner, op.dim()))
    if weight[0] != inner:
        raise ValueError("the inner dims differ")
    op.operand("Bias", weight[1:])
    op.attr("y_num_col_dims", 1)
    op.attr("padding_weights", False)
    op.option("activation_type", "relu")


@recipe("transpose transpose2")
def _transpose(op: Site) -> None:
    shapes.transposed(op, "axis")


@recipe("reshape reshape2")
def _reshape(op: Site) -> None:
    op.attr("shape", shapes.target_shape(op.operand("X", op.shape(1)), op.dice), needed=True)


@recipe("flatten_contiguous_range")
def _flatten(op: Site) -> None:
    rank = len(op.operand("X", op.shape(1)))
    start = op.attr("start_axis", op.dice.integer(0, rank - 1), needed=True)
    op.attr("stop_axis", op.dice.pick((-1, op.dice.integer(start, rank - 1))), needed=True)


@recipe("squeeze squeeze2")
def _squeeze(op: Site) -> None:
    shape = op.shape(2)
    shape = op.operand("X", shapes.with_dim(shape, op.axis(len(shape)), 1))
    op.attr("axes", tuple(at for at, dim in enumerate(shape) if dim == 1)[:1])


@recipe("unsqueeze unsqueeze2")
def _unsqueeze(op: Site) -> None:
    op.attr("axes", (op.axis(len(op.operand("X", op.shape(0, 4))) + 1),), needed=True)


@recipe("concat")
def _concat(op: Site) -> None:
    op.drop("AxisTensor")
    shapes.concatenated(op)


@recipe("split")
def _split(op: Site) -> None:
    shape, count = op.shape(1), op.result_count
    axis = op.dice.integer(0, len(shape) - 1)
    shape = op.operand("X", shapes.with_dim(shape, axis, count * op.dice.integer(1, 2)))
    size = shape[op.attr("axis", axis % len(shape), needed=True)]
    even = op.attr("num", count * (size % count == 0))
    op.attr("sections", () if even else shapes.parts(size, count, op.dice), needed=True)


@recipe("slice")
def _slice(op: Site) -> None:
    shape = op.operand("Input", op.shape(1, 4))
    axes = op.attr("axes", tuple(sorted(axis % len(shape) for axis in op.axes(len(shape)))))
    starts, ends = zip(*(shapes.bounds(shape[a], 1, op.dice, 2**31 - 1) for a in axes), strict=True)
    op.attr("starts", starts, needed=True)
    op.attr("ends", ends, needed=True)
    op.attr("infer_flags", (1,) * len(axes), needed=True)


@recipe("expand_v2")
def _expand(op: Site) -> None:
    shape = op.operand("X", op.within(op.shape(1, 4)))
    grown = [op.dim() if dim == 1 else op.dice.pick((dim, -1)) for dim in shape]
    op.attr("shape", (*op.shape(0, 1), *grown), needed=True)


@recipe("tile")
def _tile(op: Site) -> None:
    op.attr("repeat_times", shapes.each_of(op, len(op.operand("X", op.shape(1, 4))), 1, 2), True)


@recipe("gather index_select")
def _gather(op: Site) -> None:
    shape = op.operand("X", op.shape(1, 4))
    axis = op.attr("axis" if op.takes("axis") else "dim", op.dice.integer(0, len(shape) - 1))
    op.operand("Index", (op.dim(),), range(shape[axis]))


@recipe("lookup_table lookup_table_v2")
def _lookup(op: Site) -> None:
    rows, _ = op.operand("W", (op.dim() + 1, op.dim()))
    op.operand("Ids", op.shape(1, 2) + (1,) * (op.type == "lookup_table"), range(rows))
    op.attr("padding_idx", op.dice.integer(0, rows - 1))
    op.attr("is_test", False)


@recipe("reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_all reduce_any")
def _reduce(op: Site) -> None:
    op.attr("dim", op.axes(len(op.operand("X", op.shape(1)))))


@recipe("softmax log_softmax cumsum arg_max arg_min")
def _along_axis(op: Site) -> None:
    op.attr("axis", op.axis(len(op.operand("X", op.shape(1)))))


@recipe("cast")
def _cast(op: Site) -> None:
    if op.attr("in_dtype", op.dtype("X"), needed=True) != op.dtype("X"):
        raise ValueError("`in_dtype` is not the operand's dtype")
    op.attr("out_dtype", op.dice.pick(DTYPES[6:]), needed=True)


@recipe("fill_constant")
def _fill(op: Site) -> None:
    op.attr("shape", op.shape(), needed=True)
    op.attr("dtype", op.any_dtype())


@recipe("clip")
def _clip(op: Site) -> None:
    op.attr("max", op.attr("min", op.number() - 1) + op.dice.pick((1.0, 2.0, 0.5)))


@recipe("dropout")
def _dropout(op: Site) -> None:
    op.option("dropout_prob", 0.25, 0.0)
    op.option("dropout_implementation", "upscale_in_train")


@recipe("conv2d depthwise_conv2d")
def _conv(op: Site) -> None:
    _, channels, *sizes = shapes.image(op, "Input", 4, 4)
    groups = op.attr("groups", op.dice.pick(shapes.divisors(channels)))
    kernel = map(min, shapes.each_of(op, 2, 1, 2, 3), sizes)
    op.operand("Filter", (groups * op.dice.integer(1, 2), channels // groups, *kernel))
    op.attr("dilations", shapes.each_of(op, 2, 1, 1, 2))
    _window(op)


@recipe("pool2d")
def _pool(op: Site) -> None:
    op.attr("ksize", tuple(map(min, shapes.each_of(op, 2, 2, 3), shapes.image(op, "X", 4, 4)[2:])))
    op.option("pooling_type", "max", "avg")
    _window(op)


def _window(op: Site) -> None:
    op.attr("strides", shapes.each_of(op, 2, 1, 2))
    op.attr("paddings", shapes.each_of(op, 2, 0, 1))
    op.option("padding_algorithm", "EXPLICIT", "SAME", "VALID")


@recipe("batch_norm")
def _batch_norm(op: Site) -> None:
    channels = op.operand("X", op.shape(2, 4))[1:2]
    for port in ("Scale", "Bias", "Mean", "Variance"):
        op.operand(port, channels, "positive" if port == "Variance" else None)
    op.attr("is_test", True)


@recipe("layer_norm")
def _layer_norm(op: Site) -> None:
    shape = op.operand("X", op.shape(2))
    size = math.prod(shape[op.attr("begin_norm_axis", op.dice.integer(1, len(shape) - 1)) :])
    op.operand("Bias", op.operand("Scale", (size,)))
    op.option("epsilon", 1e-3)
