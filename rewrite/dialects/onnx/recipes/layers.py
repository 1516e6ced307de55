"""Recipes for the ops that combine elements: reductions, products, windows and norms."""

from __future__ import annotations

from functools import partial

from rewrite.dialects.onnx.recipes.layout import listed
from rewrite.testing import shapes
from rewrite.testing.case import Shape
from rewrite.testing.harness import Recipe, recipe_in
from rewrite.testing.site import Site

RECIPES: dict[str, Recipe] = {}
recipe = partial(recipe_in, RECIPES)

_EQUATIONS = (
    "ij->ji ij->i ij-> ii->i ijk->kij ...ij->...ji ij,jk->ik ij,kj->ik bij,bjk->bik i,i-> "
    "ij,ij->ij i,j->ij ij,jk ij,jk,kl->il"
).split()


# Along axes


@recipe("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin")
@recipe("ReduceProd ReduceSum ReduceSumSquare")
def _reduce(op: Site) -> None:
    rank = len(op.operand(0, op.shape(1)))
    listed(op, "axes", 1, op.axes(rank, least=int(op.takes("axes") or not op.dice.chance(0.3))))


@recipe("ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization")
def _along_axis(op: Site) -> None:
    if not op.operand(0, op.shape(1)):
        raise ValueError("a scalar has no axis")
    op.attr("p", 1)


@recipe("CumSum CumProd")
def _cumulative(op: Site) -> None:
    op.constant(1, op.axis(len(op.operand(0, op.shape(1)))))


@recipe("TopK")
def _top_k(op: Site) -> None:
    shape = op.operand(0, op.shape(1))
    count = op.dice.integer(1, shape[op.attr("axis", op.axis(len(shape)))])
    listed(op, "k", 1, count if op.takes("k") else (count,))
    op.attr("sorted", 1)  # Otherwise any order is right.


# Products


@recipe("MatMul com.microsoft.FusedMatMul")
def _matmul(op: Site) -> None:
    shapes.multiplied(op, 0, 1, op.flag("transA"), op.flag("transB"))
    op.attr("transBatchA", 0)
    op.attr("transBatchB", 0)


@recipe("Gemm")
def _gemm(op: Site) -> None:
    op.operand(2, op.within(shapes.multiplied(op, 0, 1, op.flag("transA"), op.flag("transB"), 2)))


@recipe("Einsum")
def _einsum(op: Site) -> None:
    fitting = [each for each in _EQUATIONS if each.count(",") == op.operand_count - 1]
    terms = op.attr("equation", op.dice.pick(fitting)).replace(" ", "").partition("->")[0]
    terms, sizes = terms.replace("...", "." * op.dice.integer(0, 1)).split(","), dict[str, int]()
    for at in sorted(range(op.operand_count), key=lambda at: not op.known(at)):
        shape = op.operand(at, tuple(sizes.setdefault(letter, op.dim()) for letter in terms[at]))
        sizes.update(zip(terms[at], shape, strict=True))


@recipe("Det")
def _det(op: Site) -> None:
    op.operand(0, op.shape(0, 2) + (op.dice.integer(1, 3),) * 2)


@recipe("Attention")
def _attention(op: Site) -> None:
    heads, shared = op.dice.pick(((1, 1), (2, 2), (2, 1), (4, 2)))
    query = op.operand(0, (op.dice.integer(1, 2), heads, op.dim(), op.dim()))
    key = op.operand(1, (query[0], shared, op.dim(), query[-1]))
    value = op.operand(2, (*key[:-1], op.dim()))
    if (key[0], key[-1], key[:-1]) != (query[0], query[-1], value[:-1]) or query[1] % key[1]:
        raise ValueError("the queries, keys and values do not agree")
    op.operand(3, (*op.within(query[:2]), query[-2], key[-2]))
    for at in (4, 5, 6):
        op.drop(at)
    op.option("scale", 0.5, 1.0, 2.0)
    op.option("softcap", 2.0)
    for name in "q_num_heads kv_num_heads left_window_size right_window_size".split():
        op.attr(name, None)


@recipe("RotaryEmbedding")
def _rotary(op: Site) -> None:
    batch, _, length, size = op.operand(0, (op.dim(), op.dim(), op.dim(), op.dice.pick((2, 4))))
    cache = (length + 1, size // 2) if op.has(3) else (batch, length, size // 2)
    op.operand(2, op.operand(1, cache))
    op.operand(3, (batch, length), range(length + 1))
    op.attr("rotary_embedding_dim", size)
    op.attr("num_heads", None)


@recipe("RNN GRU LSTM")
def _recurrent(op: Site) -> None:
    steps, batch, size = op.operand(0, op.shape(3, 3))
    hidden = op.attr("hidden_size", op.dice.integer(1, 3), needed=True)
    ways = 1 + (op.option("direction", "reverse", "bidirectional") == "bidirectional")
    gates = hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[op.type]
    op.operand(1, (ways, gates, size))
    op.operand(2, (ways, gates, hidden))
    op.operand(3, (ways, 2 * gates))
    op.operand(4, (batch,), range(1, steps + 1))
    op.operand(6, op.operand(5, (ways, batch, hidden)))
    op.operand(7, (ways, 3 * hidden))
    op.attr("layout", 0)
    op.option("clip", 1.0, 2.0)


# Windows


def _window(op: Site, kernel: Shape, pool: bool = False) -> None:
    count, plain = len(kernel), not op.dice.chance(0.8)
    automatic = op.dice.pick(("NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"))
    automatic = op.attr("auto_pad", "NOTSET" if plain else automatic)
    op.attr("strides", shapes.each_of(op, count, 1, 1, 1, 2, 2, 3))
    op.attr("dilations", (1,) * count if plain else shapes.each_of(op, count, 1, 1, 1, 2, 2, 3))
    pads = shapes.each_of(op, 2 * count, 0, 1, 1, 0, 2)
    if pool:
        pads = tuple(min(pad, size - 1) for pad, size in zip(pads, kernel * 2, strict=True))
    op.attr("pads", pads if automatic in ("NOTSET", None) else None)


def _kernel(op: Site, sizes: Shape) -> Shape:
    return tuple(map(min, shapes.each_of(op, len(sizes), 1, 2, 2, 3, 3), sizes))


def _convolution(op: Site, weights: int, bias: int) -> None:
    known = op.known(weights)
    rank = len(known.shape) if known else 0
    _, channels, *sizes = shapes.image(op, 0, rank or 3, rank or 5)
    groups = op.attr("group", op.dice.pick(shapes.divisors(channels)))
    each, kernel = op.dice.integer(1, 3), _kernel(op, tuple(sizes))
    turned = op.type == "ConvTranspose"
    leading = (channels, each) if turned else (each * groups, channels // groups)
    first, second, *rest = op.operand(weights, (*leading, *kernel))
    if (first if turned else second * groups) != channels or first % groups:
        raise ValueError("the channels do not agree")
    op.operand(bias, (second * groups if turned else first,))
    op.attr("kernel_shape", tuple(rest))
    _window(op, tuple(rest))


@recipe("Conv ConvTranspose com.microsoft.FusedConv")
def _conv(op: Site) -> None:
    _convolution(op, 1, 2)
    op.drop(3)
    strides = op.attr("strides", None) or ()
    op.attr("output_padding", tuple(op.dice.integer(0, s - 1) for s in strides) or None)
    op.attr("output_shape", None)


@recipe("DeformConv")
def _deform_conv(op: Site) -> None:
    batch, channels, height, width = shapes.image(op, 0, 4, 4)
    filters, _, high, wide = op.operand(1, (op.dim(), channels, *_kernel(op, (height, width))))
    out = height - high + 1, width - wide + 1
    op.operand(2, (batch, 2 * high * wide, *out))
    op.operand(3, (filters,))
    op.operand(4, (batch, high * wide, *out))
    for name in "strides pads dilations kernel_shape group offset_group".split():
        op.attr(name, None)


@recipe("MaxPool AveragePool LpPool")
def _pool(op: Site) -> None:
    _window(op, op.attr("kernel_shape", _kernel(op, shapes.image(op)[2:])), pool=True)
    op.option("p", 1, 3)


@recipe("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def _global_pool(op: Site) -> None:
    shapes.image(op)
    op.option("p", 1, 3)


@recipe("MaxUnpool")
def _unpool(op: Site) -> None:
    shape = shapes.image(op)
    op.operand(1, shape, range(2))
    op.drop(2)
    op.attr("strides", op.attr("kernel_shape", (2,) * len(shape[2:])))
    op.attr("pads", None)


@recipe("Col2Im")
def _col2im(op: Site) -> None:
    height, width = op.constant(1, (op.dim() + 1, op.dim() + 1))
    high, wide = op.constant(2, _kernel(op, (height, width)))
    op.operand(
        0, (1, high * wide * op.dice.integer(1, 2), (height - high + 1) * (width - wide + 1))
    )
    for name in ("strides", "pads", "dilations"):
        op.attr(name, None)


@recipe("Resize Upsample")
def _resize(op: Site) -> None:
    shape = shapes.image(op, 0, 3, 4)
    scales = (1.0, 1.0, *(op.dice.pick((1.0, 2.0, 2.0, 0.5, 1.5, 3.0)) for _ in shape[2:]))
    scales = scales if op.dice.chance(0.8) else (1.0,) * len(shape)
    if op.settings["opset"] < 11:
        listed(op, "scales", 1, scales)
    else:
        if op.has(3):
            op.drop(2)
        op.constant(1, ())
        op.constant(2, () if op.has(3) else scales)
        op.constant(3, tuple(max(1, int(d * s)) for d, s in zip(shape, scales, strict=True)))
    op.option("mode", "linear", "linear", "cubic")
    op.option("nearest_mode", "floor", "ceil", "round_prefer_ceil")
    op.option("coordinate_transformation_mode", "asymmetric", "align_corners", "pytorch_half_pixel")
    for name in ("axes", "antialias", "exclude_outside"):
        op.attr(name, None)


@recipe("GridSample")
def _grid_sample(op: Site) -> None:
    op.operand(1, (shapes.image(op, 0, 4, 4)[0], op.dim(), op.dim(), 2))
    op.option("mode", "nearest")
    op.option("padding_mode", "border", "reflection")


@recipe("AffineGrid")
def _affine_grid(op: Site) -> None:
    op.constant(1, (op.operand(0, (op.dim(), 2, 3))[0], 1, op.dim() + 1, op.dim() + 1))


@recipe("RoiAlign MaxRoiPool")
def _regions(op: Site) -> None:
    shapes.image(op, 0, 4, 4)
    corners = (0, 0, op.dice.integer(1, 2), op.dice.integer(1, 2))
    op.constant(1, (corners if op.type == "RoiAlign" else (0, *corners),))
    op.constant(2, (0,))
    op.option("mode", "max")
    op.option("spatial_scale", 0.5)
    op.attr("pooled_shape", shapes.each_of(op, 2, 1, 2))
    for name in ("output_height", "output_width", "sampling_ratio"):
        op.attr(name, 2)


@recipe("NonMaxSuppression")
def _suppress(op: Site) -> None:
    batch, boxes, _ = op.operand(0, (1, op.dim(), 4), "positive")
    op.operand(1, (batch, op.dice.integer(1, 2), boxes))
    op.constant(2, (op.dim(),))
    op.operand(3, (1,), "fraction")
    op.operand(4, (1,))


# Norms and losses


@recipe("BatchNormalization InstanceNormalization")
def _channel_norm(op: Site) -> None:
    channels = op.operand(0, op.shape(2 if op.type == "BatchNormalization" else 3))[1:2]
    for at in (1, 2, 3):
        op.operand(at, channels)
    op.operand(4, channels, "positive")
    op.attr("training_mode", int(op.result_count > 1), needed=op.result_count > 1)


@recipe("GroupNormalization")
def _group_norm(op: Site) -> None:
    channels = shapes.image(op)[1]
    groups = op.attr("num_groups", op.dice.pick(shapes.divisors(channels)))
    op.operand(2, op.operand(1, (channels if op.settings["opset"] >= 21 else groups,)))


@recipe("LayerNormalization RMSNormalization")
def _layer_norm(op: Site) -> None:
    shape = op.operand(0, op.shape(1))
    op.operand(2, op.operand(1, shape[op.attr("axis", op.axis(len(shape))) :]))


@recipe("LRN")
def _lrn(op: Site) -> None:
    shapes.image(op, 0, 4, 4)
    op.option("size", 1, 3)
    for name in ("alpha", "beta", "bias"):
        op.option(name, 0.5, 2.0)


@recipe("MeanVarianceNormalization")
def _mean_variance(op: Site) -> None:
    op.attr("axes", tuple(sorted(a % 4 for a in op.axes(len(shapes.image(op, 0, 4, 4))))))


@recipe("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _loss(op: Site) -> None:
    batch, classes, *rest = op.operand(0, op.shape(2, 4))
    op.operand(1, (batch, *rest), range(classes))
    op.operand(2, (classes,), "positive")
    op.option("reduction", "sum", "none")
    op.option("ignore_index", 0, 1)


# Quantized


@recipe("QuantizeLinear DequantizeLinear")
def _quantize(op: Site) -> None:
    shape, known = op.operand(0, op.shape(1)), op.known(1)
    axis = op.attr("axis", op.axis(len(shape)))
    each = (shape[axis],) if axis is not None and op.dice.chance(0.3) else ()
    op.operand(2, op.operand(1, known.shape if known else each, "positive"))


def _scalars(op: Site, scales: tuple[int, ...], zeros: tuple[int, ...]) -> None:
    for at in (*scales, *zeros):
        op.operand(at, (), "positive" if at in scales else None)


@recipe("MatMulInteger")
def _matmul_integer(op: Site) -> None:
    shapes.multiplied(op, 0, 1)
    _scalars(op, (), (2, 3))


@recipe("QLinearMatMul")
def _quantized_matmul(op: Site) -> None:
    shapes.multiplied(op, 0, 3)
    _scalars(op, (1, 4, 6), (2, 5, 7))


@recipe("ConvInteger")
def _conv_integer(op: Site) -> None:
    _scalars(op, (), (2, 3))
    _convolution(op, 1, 4)


@recipe("QLinearConv")
def _quantized_conv(op: Site) -> None:
    _convolution(op, 3, 8)
    _scalars(op, (1, 4, 6), (2, 5, 7))


# Signals


@recipe("DFT")
def _dft(op: Site) -> None:
    op.operand(0, (op.dim(), op.dim() + 1, op.dice.integer(1, 2)))
    op.constant(1, op.dim() + 1)
    listed(op, "axis", 2, 1)
    op.attr("onesided", 0)


@recipe("STFT")
def _stft(op: Site) -> None:
    op.operand(0, (op.dim(), 8, 1))
    op.constant(1, op.dice.integer(1, 3))
    op.constant(3, op.operand(2, (4,))[0])


@recipe("MelWeightMatrix")
def _mel(op: Site) -> None:
    for at, number in enumerate((op.dim(), 16, 8000, 0, op.dice.pick((2000, 3000)))):
        op.constant(at, number)
