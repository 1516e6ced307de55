"""Each case is a model, and the ops that `onnx.optimize` leaves. Both are run and compared."""

import numpy as np
import pytest

from tests.support.onnx_models import model, op_types, optimized, optimizer

INTEGERS = {
    "i0": 0,
    "l0": [0],
    "l1": [1],
    "l2": [2],
    "rest": [-1],
    "end": [2**63 - 1],
    "copy_two": [0, 0, -1],
    "by_fours": [-1, 4],
    "groups": [4, 3, 2, 2],
    "no_pads": [0] * 6,
}
FLOATS = {"one": 1, "zero": 0, "ones": [1] * 4, "wide_zeros": np.zeros((5, 1, 1, 1)), "six": 6}


def left(body, opset=18, x="float[2, 6, 4] x", rank=3, dtype="float", **params):
    weights = {name: np.int64(value) for name, value in INTEGERS.items()}
    weights |= {name: np.float32(value) for name, value in FLOATS.items()}
    text = f"({x}) => ({dtype}[{', '.join('?' * rank)}] y) {{ {body} y = Abs(t) }}"
    *found, last = op_types(optimized(model(text, opset, **weights), **params))
    assert last == "Abs"
    return " ".join(found)


@pytest.mark.parametrize(
    ("body", "opset", "wanted"),
    [
        ("t = Identity(x)", 18, ""),
        ("t, mask = Dropout(x)", 9, ""),
        ("t = Dropout(x, zero)", 18, ""),
        ("t = Concat<axis = 0>(x)", 18, ""),
        ("t = Mul(ones, x)", 18, ""),
        ("t = Sub(x, zero)", 7, ""),
        ("t = Sub(zero, x)", 18, "Sub"),
        ("t = Div(one, x)", 18, "Div"),
        ("t = Slice(x, l0, end, l1)", 18, ""),
        ("t = Slice<starts = [0], ends = [9]>(x)", 9, ""),
        ("t = Slice(x, l0, end, l1, l2)", 18, "Slice"),
        ("least = Constant<value_ints = [-99]>() t = Slice(x, rest, least, l1, rest)", 18, "Slice"),
        ("t = Pad(x, no_pads)", 18, ""),
        ("t = Pad<pads = [0, 0, 0, 0, 0, 0]>(x)", 9, ""),
        ("t = Pad<pads = [0, 0, 1, 0, 0, -1]>(x)", 9, "Pad"),
        ("a = Transpose(x) t = Transpose(a)", 18, ""),
        ("a = Transpose<perm = [1, 2, 0]>(x) t = Transpose<perm = [0, 2, 1]>(a)", 18, "Transpose"),
        ("a = Reshape(x, groups) t = Reshape(a, copy_two)", 18, "Reshape"),
        ("a = Unsqueeze<axes = [1]>(x) t = Squeeze<axes = [1]>(a)", 11, ""),
        ("a, b = Split<axis = 1>(x) t = Concat<axis = -2>(a, b)", 11, ""),
        ("a, b = Split<axis = 1, num_outputs = 2>(x) t = Concat<axis = 1>(x, a, b)", 18, "Concat"),
        ("a, b = Split<axis = 1>(x) t = Concat<axis = 1>(b, a)", 13, "Split Concat"),
        ("a, b = Split<axis = 1>(x) t = Concat<axis = 2>(a, b)", 13, "Split Concat"),
        (
            "s = Sin(x) a = Transpose(x) b = Transpose(s)"
            " c = Concat<axis = 0>(a, b) t = Transpose(c)",
            18,
            "Sin Concat",
        ),
        ("a = Sin(x) b = Sin(x) c = Cos(a) d = Cos(b) t = Add(c, d)", 18, "Sin Cos Add"),
        ("a = Elu<alpha = 0.5>(x) b = Elu(x) t = Add(a, b)", 18, "Elu Elu Add"),
        ("a = Sin(x) b = Cos(a) t = Exp(x)", 18, "Exp"),
        ("a = Sqrt(six) b = Add(a, ones) t = Mul(x, b)", 9, "Mul"),
        ("a = Relu(x) t = Relu(a)", 18, "Relu"),
        ("a = Relu(x) t = Clip(a, , six)", 18, "Clip"),
        ("a = Clip<min = -2.0, max = -1.0>(x) t = Relu(a)", 9, "Clip"),
        ("a = Clip(x, six) t = Clip(a, zero, one)", 11, "Clip"),
        ("a = Clip(x, six, one) t = Relu(a)", 18, "Clip Relu"),
        ("m = ReduceMin<keepdims = 0>(x) a = Relu(x) t = Clip(a, m)", 18, "ReduceMin Relu Clip"),
        ("a = Cast<to = 11>(x) t = Cast<to = 1>(a)", 18, ""),
        ("a = Cast<to = 6>(x) t = Cast<to = 1>(a)", 18, "Cast Cast"),
        ("t = CastLike(x, one)", 18, ""),
    ],
)
def test_what_is_left(body, opset, wanted):
    assert left(body, opset) == wanted


def test_zeros_that_broadcast_stay():
    assert left("t = Add(x, wide_zeros)", rank=4) == "Add"
    assert left("t = Mul(x, ones)", x="float[n, 1] x", rank=2) == "Mul"


def test_an_initializer_that_is_an_input_is_no_constant():
    assert left("t = Mul(x, one)", x="float[2, 6, 4] x, float one") == "Mul"


@pytest.mark.parametrize(
    ("body", "opset", "rank", "wanted"),
    [
        (
            "d = Shape<end = 2>(x) s = Concat<axis = 0>(d, l2, l2) t = Reshape(x, s)",
            18,
            4,
            "Reshape",
        ),
        ("d = Shape(x) t = Reshape(x, d)", 9, 3, ""),
        ("d = Shape(x) w = Gather(d, l2) c = Cast<to = 1>(w) t = Mul(x, c)", 11, 3, "Mul"),
        (
            "b = Shape<end = 1>(x) s = Shape<start = 1, end = 2>(x)"
            " d = Concat<axis = 0>(s, b, rest) t = Reshape(x, d)",
            18,
            3,
            "Shape Shape Concat Reshape",
        ),
        ("a = Flatten(x) t = Reshape(a, by_fours)", 18, 2, "Reshape"),
        ("a = Unsqueeze(x, l0) t = Reshape(a, copy_two)", 18, 3, "Unsqueeze Reshape"),
        ("a = Unsqueeze(x, l1) t = Unsqueeze(a, l0)", 13, 5, "Unsqueeze"),
        ("a = Unsqueeze<axes = [-1]>(x) t = Unsqueeze<axes = [0]>(a)", 11, 5, "Unsqueeze"),
        (
            "d = Shape(x) f = Flatten<axis = 2>(x) s = Softmax(f) t = Reshape<allowzero = 1>(s, d)",
            14,
            3,
            "Softmax",
        ),
    ],
)
def test_unknown_dims(body, opset, rank, wanted):
    assert left(body, opset, "float[b, s, 4] x", rank) == wanted


def test_folding_stops_at_its_limit():
    body = "s = Constant<value_ints = [600, 1, 600]>() c = Expand(six, s) t = Mul(x, c)"
    assert left(body, x="float[1] x") == "Expand Mul"
    assert left(body, x="float[1] x", max_folded_bytes=2 << 20) == "Mul"


def test_a_large_weight_is_folded_if_it_does_not_grow():
    text = "(float[1, 1, 64] x) => (float[1, 1, 64] y) { t = Transpose(w) y = MatMul(x, t) }"
    assert op_types(optimized(model(text, w=(64, 64)), max_folded_bytes=16)) == ["MatMul"]


@pytest.mark.parametrize(
    "random",
    [
        "RandomNormal<shape = [2]>()",
        "RandomUniformLike(w)",
        "Bernoulli(w)",
        "Dropout(w, half, yes)",
        "If(maybe) <then_branch = p () => (float[2] u) { u = RandomNormalLike(w) },"
        " else_branch = q () => (float[2] v) { v = Neg(x) }>",
        "com.example.Unknown(w)",
    ],
)
def test_random_and_unknown_ops_are_neither_merged_nor_folded(random):
    text = f"(float[2] x, bool maybe) => (float[2] y) {{ a = {random} b = {random} y = Sub(a, b) }}"
    before = model(text, imports=', "com.example" : 1', w=(2,), half=np.float32(0.5), yes=True)
    assert op_types(optimizer().apply(before).program) == op_types(before)


def test_a_division_by_zero_and_quantized_weights_are_not_folded():
    before = model("""() => (int32 y, float z)
                      <int32 n = {1}, int32 o = {0}, int8 q = {3}, float s = {2}> {
        y = Div(n, o)
        z = DequantizeLinear(q, s)
    }""")
    assert optimizer().apply(before).program == before


def test_outputs_keep_their_names():
    before = model("""(float[2] x) => (float[2] a, float[2] b, float[2] c, float d, float[2] x)
                      <float w = {2}> {
        a = Sin(x) b = Sin(x) c = Identity(x) d = Neg(w)
    }""")
    after = optimized(before)
    assert sorted(op_types(after)) == ["Constant", "Identity", "Identity", "Sin"]
    assert not after.graph.initializer
    assert not [event for event in optimizer().apply(after).log if event.kind == "fired"]


@pytest.mark.parametrize(
    "op",
    [
        "MaxPool<kernel_shape = [1], strides = [5], ceil_mode = 1>(x)",
        "AveragePool<kernel_shape = [3], strides = [3], pads = [2, 2], ceil_mode = 1>(x)",
        "Resize(x, , scales)",
    ],
)
def test_a_folded_shape_is_the_one_that_the_runtime_gives(op):
    text = f"(float[1, 1, 10] x) => (int64[3] y) {{ t = {op} y = Shape(t) }}"
    optimized(model(text, scales=np.float32([1, 1, 0.7])))


def test_a_lone_bound_is_the_lower_one():
    assert left("m = ReduceMin<keepdims = 0>(x) a = Clip(x, one) t = Clip(a, m)").count("Clip") == 2
    assert left("a = Clip(x, six) t = Relu(a)") == "Clip"


@pytest.mark.parametrize(
    ("squeeze", "opset"), [("Squeeze<axes = [-1]>(x)", 9), ("Squeeze(x, no_axes)", 18)]
)
def test_a_squeeze_that_the_schema_misreads_stays(squeeze, opset):
    text = f"(float[2, 1] x) => (y) {{ t = {squeeze} y = Abs(t) }}"
    before = model(text, opset, no_axes=np.int64([]))
    assert op_types(optimizer().apply(before).program) == ["Squeeze", "Abs"]
