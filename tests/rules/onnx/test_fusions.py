"""Each case is a model, and the ops that `onnx.optimize` leaves. Both are run and compared."""

import numpy as np
import pytest

from tests.support.onnx_models import census, model, op_types, optimized


def left(inputs, ranks, body, opset=18, **weights):
    outputs = ", ".join(
        f"float[{', '.join('?' * r)}] {n}" for n, r in zip("yz", ranks, strict=False)
    )
    before = model(f"({inputs}) => ({outputs}) {{ {body} }}", opset, **weights)
    return " ".join(op_types(optimized(before)))


def floats(**numbers):
    return {name: np.float32(number) for name, number in numbers.items()}


NORM = "BatchNormalization<epsilon = 0.1>(c, gamma, beta, mean, variance)"
CONV_WEIGHTS = {
    **dict.fromkeys(["b", "gamma", "beta", "mean", "variance"], (4,)),
    "w": (4, 4, 3, 3),
    "grouped": (4, 2, 3, 3),
    "each": (4, 1, 1),
    "one_each": (4,),
    "pads": np.int64([0, 0, 1, 2, 0, 0, 0, 1]),
    "crop": np.int64([0, 0, -1, 0, 0, 0, 0, 0]),
    "batch_pads": np.int64([1, 0, 0, 0, 0, 0, 0, 0]),
    "two_pads": np.int64([2, 1]),
    "last": np.int64([-1]),
    **floats(zero=0, one=1),
}


@pytest.mark.parametrize(
    ("body", "opset", "wanted"),
    [
        *[(f"c = Conv(x, w, b) y = {NORM}", opset, "Conv") for opset in (7, 9, 14, 18)],
        (f"c = Conv<group = 2>(x, grouped) y = {NORM}", 18, "Conv"),
        (f"c = ConvTranspose<group = 2>(x, grouped, b) y = {NORM}", 18, "ConvTranspose"),
        (f"c = Conv(x, w) n = {NORM} y = Add(n, c)", 18, "Conv BatchNormalization Add"),
        (f"c = Conv(x, w) n = {NORM} o = Conv(x, w, b) y = Add(n, o)", 18, "Conv Conv Add"),
        ("c = Conv(x, w) m = Mul(each, c) y = Add(m, each)", 9, "Conv"),
        ("c = Conv(x, w) y = Mul(c, one_each)", 18, "Conv Mul"),
        ("p = Pad(x, pads) y = Conv<pads = [1, 0, 2, 0]>(p, w)", 11, "Conv"),
        ("p = Pad<pads = [0, 0, 1, 2, 0, 0, 0, 1]>(x) y = Conv(p, w, b)", 9, "Conv"),
        ('p = Pad(x, two_pads, , last) y = Conv<auto_pad = "VALID">(p, w)', 18, "Conv"),
        (
            "p = Pad(x, pads, zero) c = Conv(p, w) m = GlobalMaxPool(p) y = Add(c, m)",
            18,
            "Pad Conv GlobalMaxPool Add",
        ),
        ("p = Pad(x, pads, one) y = Conv(p, w)", 18, "Pad Conv"),
        ("p = Pad<pads = [0, 0, 1, 1, 0, 0, 1, 1], value = 1.0>(x) y = Conv(p, w)", 9, "Pad Conv"),
        ('p = Pad<mode = "edge">(x, pads) y = Conv(p, w)', 18, "Pad Conv"),
        ('p = Pad(x, pads) y = Conv<auto_pad = "SAME_UPPER">(p, w)', 18, "Pad Conv"),
        ("p = Pad(x, crop) y = Conv(p, w)", 18, "Pad Conv"),
        ("p = Pad(x, batch_pads) y = Conv(p, w)", 18, "Pad Conv"),
    ],
)
def test_convolutions(body, opset, wanted):
    assert left("float[n, 4, 6, 6] x", [4], body, opset, **CONV_WEIGHTS) == wanted


def test_a_pad_that_two_convolutions_share_goes():
    body = "p = Pad(x, pads) y = Conv(p, w) z = Conv<group = 2>(p, grouped)"
    assert left("float[1, 4, 6, 6] x", [4, 4], body, **CONV_WEIGHTS) == "Conv Conv"


@pytest.mark.parametrize(
    ("x", "rank", "body", "opset", "wanted"),
    [
        ("n, 3", 2, "p = MatMul(x, w) y = Add(b, p)", 7, "Gemm"),
        ("n, 3", 2, "p = MatMul(x, w) y = Add(p, x)", 18, "Gemm"),
        ("n, 2, 3", 3, "p = MatMul(x, w) y = Add(p, b)", 18, "MatMul Add"),
        ("1, 3", 2, "p = MatMul(x, w) y = Add(p, v)", 18, "MatMul Add"),
        ("n, 3", 2, "p = MatMul(x, w) y = Add(p, p)", 18, "MatMul Add"),
        ("3, n", 2, "t = Transpose(x) p = MatMul(t, w) y = Add(p, b)", 9, "Gemm"),
        ("n, 3", 2, "t = Transpose(x) y = MatMul(x, t)", 11, "Gemm"),
        ("n, 3", 2, "t = Transpose(x) y = MatMul(x, t)", 9, "Transpose MatMul"),
        ("n, 3", 2, "p = Gemm<alpha = 2.0, beta = 0.5>(x, w) y = Add(p, b)", 11, "Gemm"),
        *[
            (
                "n, 2, 3",
                3,
                "p = MatMul(x, w) q = MatMul(x, v) y = Mul(p, q)",
                opset,
                "MatMul Split Mul",
            )
            for opset in (9, 11, 13, 18)
        ],
        (
            "n, 3",
            2,
            "p = MatMul(x, w) q = MatMul(x, v) r = Add(p, b) s = Add(c, q) y = Mul(r, s)",
            18,
            "Gemm Split Mul",
        ),
    ],
)
def test_products(x, rank, body, opset, wanted):
    weights = {"w": (3, 3), "v": (3, 3), "b": (3,), "c": (3,)}
    assert left(f"float[{x}] x", [rank], body, opset, **weights) == wanted


def normalization(opset, axes, square="Pow(d, two)"):
    mean = f"ReduceMean<axes = {axes}>(%s)" if opset < 18 else "ReduceMean(%s, axes)"
    body = f"""m = {mean % "x"} d = Sub(x, m) q = {square} v = {mean % "q"} e = Add(v, epsilon)
               r = Sqrt(e) n = Div(d, r) s = Mul(scale, n) y = Add(s, bias)"""
    weights = {"axes": np.int64(axes), "scale": (4,), "bias": (4,), **floats(two=2, epsilon=0.1)}
    return left("float[b, 3, 4] x", [3], body, opset, **weights)


def test_layer_normalization():
    assert normalization(17, [-1]) == "LayerNormalization"
    assert normalization(18, [2], "Mul(d, d)") == "LayerNormalization"
    assert normalization(18, [2, -2]) == "LayerNormalization Mul Add"
    assert "LayerNormalization" not in normalization(18, [1])
    assert "LayerNormalization" not in normalization(16, [-1])


@pytest.mark.parametrize(
    "product",
    [
        "p = Mul(x, gate) y = Mul(p, half)",
        "p = Mul(half, x) y = Mul(gate, p)",
        "p = Mul(gate, half) y = Mul(p, x)",
    ],
)
@pytest.mark.parametrize(
    "curve",
    [
        "a = Div(x, root) s = Erf(a)",
        "a = Pow(x, three) b = Mul(a, small) c = Add(x, b) d = Mul(c, slope) s = Tanh(d)",
    ],
)
def test_gelu(curve, product):
    numbers = floats(
        half=0.5, one=1, three=3, small=0.044715, slope=(2 / np.pi) ** 0.5, root=2**0.5
    )
    body = f"{curve} gate = Add(s, one) {product}"
    assert left("float[n, 3] x", [2], body, 20, **numbers) == "Gelu"
    assert "Gelu" not in left("float[n, 3] x", [2], body, 19, **numbers)
    assert "Gelu" not in left("float[n, 3] x", [2], body, 20, **numbers | floats(half=0.51))


@pytest.mark.parametrize(
    "mask", ["b, 1, 1, t", "b, 2, s, t", "1, 2, s, t", "2, s, t", "s, t", "s, 1", "t", "1"]
)
def test_attention_with_any_mask(mask):
    inputs = f"float[b, 2, s, 4] q, float[b, 2, t, 4] k, float[b, 2, t, 6] v, float[{mask}] mask"
    body = """kt = Transpose<perm = [0, 1, 3, 2]>(k) sq = Mul(q, c) sk = Mul(kt, c)
              p = MatMul(sq, sk) m = Add(mask, p) w = Softmax(m) y = MatMul(w, v)"""
    found = left(inputs, [4], body, 23, **floats(c=0.7)).split()
    on_the_mask = "Shape", "Concat", "Expand", "ReduceMax", "Max", "Sub"
    assert [each for each in found if each not in on_the_mask] == ["Attention"]


@pytest.mark.parametrize(
    ("q", "k", "mask", "axis", "factor"),
    [
        ("1, 2, 3, 4", "1, 2, 4, 5", "2, 1, 1, 5", -1, 0.5),
        ("1, 2, 1, 4", "1, 2, 4, 5", "3, 5", -1, 0.5),
        ("2, 2, 3, 4", "1, 2, 4, 5", "5", -1, 0.5),
        ("1, 2, 3, 4", "1, 2, 4, 5", "5", 2, 0.5),
        ("1, 2, 3, 4", "1, 2, 4, 5", "5", -1, -0.5),
    ],
)
def test_what_only_looks_like_attention(q, k, mask, axis, factor):
    inputs = f"float[{q}] q, float[{k}] kt, float[1, 2, 5, 4] v, float[{mask}] mask"
    body = f"""p = MatMul(q, kt) s = Mul(p, c) m = Add(s, mask) w = Softmax<axis = {axis}>(m)
               y = MatMul(w, v)"""
    assert "Attention" not in left(inputs, [4], body, 23, **floats(c=factor))


def encoder():
    """One layer of BERT, as PyTorch exports it in opset 11."""

    def reshape(source, sizes, result):
        return f"""{result}_s = Shape({source})
            {result}_0 = Gather({result}_s, i0) {result}_b = Unsqueeze<axes = [0]>({result}_0)
            {result}_1 = Gather({result}_s, i1) {result}_l = Unsqueeze<axes = [0]>({result}_1)
            {result}_t = Concat<axis = 0>({result}_b, {result}_l, {sizes})
            {result} = Reshape({source}, {result}_t)"""

    heads = "".join(
        f""" {n}1 = MatMul(x, {n}w) {n}2 = Add({n}b, {n}1) {reshape(f"{n}2", "heads", f"{n}3")}
             {n} = Transpose<perm = {perm}>({n}3)"""
        for n, perm in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
    )
    text = f"""(float[b, s, 8] x, float[b, s] mask) => (float[b, s, 8] y) {{
        m1 = Unsqueeze<axes = [1]>(mask) m = Unsqueeze<axes = [2]>(m1) {heads}
        p = MatMul(q, k) ps = Div(p, two) pm = Add(ps, m) w = Softmax<axis = 3>(pm)
        o = MatMul(w, v) ot = Transpose<perm = [0, 2, 1, 3]>(o) {reshape("ot", "width", "joined")}
        h = Add(joined, x) mean = ReduceMean<axes = [-1]>(h) d = Sub(h, mean) dd = Pow(d, two)
        var = ReduceMean<axes = [-1]>(dd) ve = Add(var, epsilon) sd = Sqrt(ve) n = Div(d, sd)
        ns = Mul(n, qb) nb = Add(ns, kb)
        g1 = Div(nb, root) g2 = Erf(g1) g3 = Add(g2, one) g4 = Mul(nb, g3) y = Mul(g4, half)
    }}"""
    weights = {f"{n}w": (8, 8) for n in "qkv"} | {f"{n}b": (8,) for n in "qkv"}
    weights |= {"i0": 0, "i1": 1, "heads": np.int64([2, 4]), "width": np.int64([8])}
    return model(text, 11, **weights, **floats(one=1, two=2, half=0.5, root=2**0.5, epsilon=1e-5))


def test_an_encoder_loses_its_shape_arithmetic():
    assert not census(optimized(encoder())).keys() & {"Shape", "Gather", "Concat"}


def test_an_encoder_is_fused_in_opset_23():
    assert " ".join(op_types(optimized(encoder(), opset=23))) == (
        "Unsqueeze MatMul Add Split ReduceMax Max Sub Sub Shape Concat Expand "
        "Attention Add LayerNormalization Gelu"
    )


def test_a_decoder_layer_with_a_cache():
    inputs = """float[b, s, 8] x, float[b, s, 2] turns, float[b, 1, p, 4] past_k,
        float[b, 1, p, 4] past_v"""

    def rotated(name):
        return f"""{name}a = Slice({name}4, at0, at2, last) {name}b = Slice({name}4, at2, at4, last)
        {name}n = Neg({name}b) {name}t = Concat<axis = -1>({name}n, {name}a)
        {name}c = Mul({name}4, cos) {name}s = Mul({name}t, sin) {name}r = Add({name}c, {name}s)"""

    def heads(name):
        return f"""{name}2 = MatMul(n, w{name}) {name}3 = Reshape({name}2, cut_{name})
        {name}4 = Transpose<perm = [0, 2, 1, 3]>({name}3)"""

    def repeated(name):
        return f"""{name}1 = Unsqueeze({name}, at2) {name}2 = Expand({name}1, twice)
        {name}3 = Reshape({name}2, merged)"""

    body = f"""square = Pow(x, two) mean = ReduceMean(square, last) sum = Add(mean, two)
        root = Sqrt(sum) factor = Reciprocal(root) bare = Mul(x, factor) n = Mul(scale, bare)
        both = Concat<axis = -1>(turns, turns) angles = Unsqueeze(both, at1)
        cos = Cos(angles) sin = Sin(angles)
        {heads("q")} {heads("k")} {heads("v")} {rotated("q")} {rotated("k")}
        z = Concat<axis = 2>(past_k, kr) values = Concat<axis = 2>(past_v, v4)
        batch = Shape<end = 1>(x) old = Shape<start = 2, end = 3>(past_k)
        new = Shape<start = 1, end = 2>(x) total = Add(old, new)
        merged = Concat<axis = 0>(batch, at2, total, at4)
        {repeated("z")} {repeated("values")}
        zt = Transpose<perm = [0, 1, 3, 2]>(z3) products = MatMul(qr, zt)
        scores = Div(products, two) weights = Softmax(scores) mixed = MatMul(weights, values3)
        rows = Transpose<perm = [0, 2, 1, 3]>(mixed) y = Reshape(rows, joined)"""
    lists = {f"at{n}": [n] for n in (0, 1, 2, 4)} | {"last": [-1], "twice": [1, 1, 2, 1, 1]}
    lists |= {"cut_q": [0, 0, 2, 4], "cut_k": [0, 0, 1, 4], "cut_v": [0, 0, 1, 4]}
    weights = {"wq": (8, 8), "wk": (8, 4), "wv": (8, 4), "scale": (8,), "joined": [0, 0, 8]}
    found = left(inputs, [3, 4], body, 23, **lists, **weights, **floats(two=2)).split()
    on_the_angles = "Concat", "Unsqueeze", "Cos", "Sin", "Slice", "Squeeze"
    assert [each for each in found if each not in on_the_angles] == [
        "RMSNormalization", "MatMul", "Split", "RotaryEmbedding", "RotaryEmbedding", "Attention",
    ]  # fmt: skip
    unequal = body.replace("(turns, turns)", "(turns, back)").replace(
        "both =", "back = Neg(turns) both ="
    )
    assert "Rotary" not in left(inputs, [3, 4], unequal, 23, **lists, **weights, **floats(two=2))


@pytest.mark.parametrize(("keys", "is_fused"), [("256", True), ("257", False), ("t", True)])
def test_a_soft_cap_is_fused_only_where_it_may_pay(keys, is_fused):
    inputs = f"float[1, 1, 2, 4] q, float[1, 1, 4, {keys}] kt, float[1, 1, {keys}, 4] v"
    body = """p = MatMul(q, kt) a = Div(p, c) b = Tanh(a) s = Mul(b, c) w = Softmax(s)
              y = MatMul(w, v)"""
    assert ("Attention" in left(inputs, [4], body, 23, **floats(c=5))) == is_fused


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("p = MatMul(x, w) t = Add(p, b) u = Mul(t, b) y = Add(u, b)", "Gemm"),
        ("t = Gemm<beta = 2.0>(x, w, b) y = BatchNormalization(t, b, b, b, b)", "Gemm"),
        ("p = MatMul(x, w) t = Mul(p, b) y = Add(t, p)", "MatMul Mul Add"),
        ("t = Min(x, high) y = Max(t, low)", "Clip"),
        ("t = Min(x, low) y = Max(t, high)", "Min Max"),
    ],
)
def test_what_follows_a_dense_layer(body, wanted):
    assert left("float[n, 3] x", [2], body, w=(3, 3), b=(3,), **floats(low=-1, high=1)) == wanted


def test_a_weight_that_is_cut_into_slices_is_folded_whatever_its_size():
    body = "a = Slice(w, at0, mid) b = Slice(w, mid, end) p = Add(x, a) y = Mul(p, b)"
    bounds = {"at0": [0], "mid": [300_000], "end": [600_000]}
    assert left("float[1] x", [1], body, w=(600_000,), **bounds) == "Add Mul"
