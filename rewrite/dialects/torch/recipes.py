"""Operands and attributes that suit each other, for the ops that rules name most."""

from __future__ import annotations

from functools import partial

from rewrite.testing import shapes
from rewrite.testing.harness import Recipe, recipe_in
from rewrite.testing.site import Site

#: By the op's name, with no namespace and no overload.
RECIPES: dict[str, Recipe] = {}
recipe = partial(recipe_in, RECIPES)


def any_op(op: Site) -> None:
    rank = len(op.broadcast() if op.operand_count else ())
    if op.takes("dim") and rank:
        op.attr("dim", (op.axes if op.kind("dim") == "ints" else op.axis)(rank))
    if op.takes("size"):
        op.attr("size", op.shape())
    for name in ("dtype", "memory_format", "layout", "device", "pin_memory", "generator"):
        if op.takes(name):
            is_asked = op.asks_for(name) or (
                name == "dtype" and op.type.endswith((".dtype", "_copy.default"))
            )
            usual = {
                "dtype": op.any_dtype(),
                "memory_format": "contiguous_format",
                "layout": "strided",
                "device": "cpu",
            }
            op.attr(name, usual.get(name) if is_asked else None)


@recipe("view reshape _unsafe_view")
def _reshape(op: Site) -> None:
    target = shapes.target_shape(op.operand(0), op.dice, copies=False)
    op.attr("size", target)
    op.attr("shape", target)
    op.attr("dtype", op.dtype(0))


@recipe("flatten")
def _flatten(op: Site) -> None:
    rank = len(op.operand(0, op.shape(1)))
    start = op.attr("start_dim", op.dice.integer(0, rank - 1))
    op.attr("end_dim", op.dice.integer(start % rank, rank - 1))


@recipe("unflatten")
def _unflatten(op: Site) -> None:
    shape = op.operand(0, op.shape(1))
    size = shape[op.attr("dim", op.axis(len(shape)))]
    op.attr("sizes", (op.dice.pick(shapes.divisors(size)), -1))


@recipe("unsqueeze")
def _unsqueeze(op: Site) -> None:
    op.attr("dim", op.axis(len(op.operand(0)) + 1))


@recipe("expand")
def _expand(op: Site) -> None:
    sizes = [
        op.dim() if d == 1 and op.dice.chance(0.4) else op.dice.pick((d, -1)) for d in op.operand(0)
    ]
    op.attr("size", tuple(sizes))


@recipe("permute")
def _permute(op: Site) -> None:
    shapes.transposed(op, "dims")


@recipe("transpose")
def _transpose(op: Site) -> None:
    rank = len(op.operand(0, op.shape(1)))
    op.attr("dim0", op.axis(rank))
    op.attr("dim1", op.axis(rank))


@recipe("t")
def _t(op: Site) -> None:
    op.operand(0, op.shape(1, 2))


@recipe("select slice")
def _slice(op: Site) -> None:
    shape = op.operand(0, op.shape(1))
    size = shape[op.attr("dim", op.axis(len(shape)))]
    start, end = shapes.bounds(
        size, op.attr("step", op.dice.pick((1, 1, 2))) or 1, op.dice, 2**63 - 1
    )
    op.attr("index", op.axis(size))
    op.attr("start", start)
    op.attr("end", end)


@recipe("split split_with_sizes chunk")
def _split(op: Site) -> None:
    shape = op.operand(0, op.shape(1))
    size, count = shape[op.attr("dim", op.axis(len(shape)))], op.result_count
    op.attr("split_sizes", shapes.parts(size, count, op.dice))
    op.attr(
        "split_size",
        shapes.parts(size, count, op.dice)
        if op.kind("split_size") == "ints"
        else -(-size // count),
    )
    op.attr("chunks", count)


@recipe("cat")
def _cat(op: Site) -> None:
    shapes.concatenated(op, "dim")


@recipe("stack")
def _stack(op: Site) -> None:
    shape = op.operand(0)
    for at in range(1, op.operand_count):
        op.operand(at, shape)
    op.attr("dim", op.axis(len(shape) + 1))


@recipe("mm matmul")
def _product(op: Site) -> None:
    shapes.multiplied(op, 0, 1, most=2 if op.type == "aten.mm.default" else 4)


@recipe("bmm")
def _bmm(op: Site) -> None:
    batch, _, inner = op.operand(0, op.shape(3, 3))
    op.operand(1, (batch, inner, op.dim()))


@recipe("addmm")
def _addmm(op: Site) -> None:
    op.operand(0, op.within(shapes.multiplied(op, 1, 2, most=2)))


@recipe("linear")
def _linear(op: Site) -> None:
    width = op.operand(0, op.shape(1, 3))[-1]
    op.operand(2, op.operand(1, (op.dim(), width))[:1])


@recipe("conv1d conv2d conv3d convolution")
def _convolution(op: Site) -> None:
    rank = {"1": 3, "3": 5}.get(op.type[len("aten.conv")], 4)
    channels, count = shapes.image(op, 0, rank, rank)[1], rank - 2
    groups = op.attr("groups", op.dice.pick(shapes.divisors(channels)))
    kernel = (groups * op.dice.integer(1, 2), channels // groups, *shapes.each_of(op, count, 1, 2))
    op.operand(2, op.operand(1, kernel)[:1])
    op.attr("stride", shapes.each_of(op, count, 1, 2))
    op.attr("padding", "valid" if op.kind("padding") == "str" else shapes.each_of(op, count, 0, 1))
    op.attr("dilation", (1,) * count)
    op.attr("output_padding", (0,) * count)
    op.attr("transposed", False)


@recipe("batch_norm native_batch_norm _native_batch_norm_legit_no_training")
def _batch_norm(op: Site) -> None:
    channels = shapes.image(op)[1:2]
    for name in ("weight", "bias", "running_mean"):
        op.operand(name, channels)
    op.operand("running_var", channels, "positive")
    op.option("training", False, False, True)
    op.attr("momentum", 0.25)


@recipe("layer_norm native_layer_norm rms_norm")
def _layer_norm(op: Site) -> None:
    last = op.attr("normalized_shape", op.operand(0, op.shape(1))[-op.dice.pick((1, 1, 2)) :])
    op.operand(1, last)
    op.operand(2, last)


@recipe("dropout dropout_ native_dropout")
def _dropout(op: Site) -> None:
    op.operand(0)
    op.option("p", 0.5, 0.25, 0.0)
    op.option("train", True, False)


@recipe("embedding")
def _embedding(op: Site) -> None:
    op.operand(1, op.shape(1, 2), range(op.operand(0, op.shape(2, 2))[0]))
    op.attr("padding_idx", None)


@recipe("masked_fill masked_fill_")
def _masked_fill(op: Site) -> None:
    op.operand(1, op.within(op.operand(0)))
    op.operand(2, ())


@recipe("scaled_dot_product_attention")
def _attention(op: Site) -> None:
    *batch, queries, width = op.operand(0, op.shape(3, 4))
    keys = op.operand(1, (*batch, op.dim(), width))[-2]
    op.operand(2, (*batch, keys, op.dim()))
    op.operand(3, (queries, keys))
    op.attr("dropout_p", None)
    op.attr("enable_gqa", None)
