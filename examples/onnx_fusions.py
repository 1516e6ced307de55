"""Times each fusion of `onnx.optimize` in onnxruntime, as a share of the ops that it replaces."""

import time

import numpy as np
import onnx
import onnxruntime

import rewrite

TOKENS = [1, 128, 1024]
HEADS = "float[1, 12, n, 64]"
CONSTANTS = """
    float two = {2}, float one = {1}, float half = {0.5}, float epsilon = {1e-6}, float cap = {50},
    float root = {1.4142135}, float three = {3}, float six = {6}, float zero = {0},
    int64[1] last = {-1}, int64[1] at0 = {0}, int64[1] at32 = {32}, int64[1] at64 = {64}
"""
RMS = "p = Pow(d, two) m = ReduceMean(p, last) e = Add(m, epsilon) r = Sqrt(e) y = Div(d, r)"
SCORES = "kt = Transpose<perm = [0, 1, 3, 2]>(k) p = MatMul(q, kt) s = Mul(p, half)"
WEIGH = "w = Softmax(t) y = MatMul(w, v)"
QKV = f"{HEADS} q, {HEADS} k, {HEADS} v"
FUSIONS = {
    "LayerNormalization": ("float[n, 768] x", "c = ReduceMean(x, last) d = Sub(x, c) " + RMS),
    "RMSNormalization": ("float[n, 768] d", RMS),
    "Gelu": (
        "float[n, 3072] x",
        "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)",
    ),
    "HardSwish": (
        "float[n, 3072] x",
        "a = Add(x, three) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)",
    ),
    "RotaryEmbedding": (
        f"{HEADS} x, float[1, 1, n, 32] t",
        """u = Concat<axis = -1>(t, t) cos = Cos(u) sin = Sin(u)
        a = Slice(x, at0, at32, last) b = Slice(x, at32, at64, last) c = Neg(b)
        d = Concat<axis = -1>(c, a) e = Mul(x, cos) f = Mul(d, sin) y = Add(e, f)""",
    ),
    "Attention": (QKV, f"{SCORES} t = Identity(s) {WEIGH}"),
    "Attention with a mask": (f"{QKV}, float[1, 1, 1, n] m", f"{SCORES} t = Add(s, m) {WEIGH}"),
    "Attention with a soft cap": (
        QKV,
        f"{SCORES} a = Div(s, cap) b = Tanh(a) t = Mul(b, cap) {WEIGH}",
    ),
}


def seconds(model: onnx.ModelProto, tokens: int) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    random, times = np.random.default_rng(0), []
    feeds = {
        x.name: random.standard_normal([tokens if d == "n" else d for d in x.shape], np.float32)
        for x in session.get_inputs()
    }
    while len(times) < 5 or sum(times) < 0.2:
        start = time.perf_counter()
        session.run(None, feeds)
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    rules = rewrite.load("onnx.optimize")
    print("| Tokens |", " | ".join(f"{n:,}" for n in TOKENS), "|")
    print("|---" * (1 + len(TOKENS)) + "|")
    for name, (inputs, body) in FUSIONS.items():
        header = f'<ir_version: 11, opset_import: ["" : 23]> main ({inputs}) => (y) <{CONSTANTS}>'
        before = onnx.parser.parse_model(f"{header} {{ {body} }}")
        after = rules.apply(before).program
        assert name.split()[0] in [node.op_type for node in after.graph.node]
        shares = (seconds(after, n) / seconds(before, n) for n in TOKENS)
        print(f"| {name} |", " | ".join(f"{share:.2f}" for share in shares), "|")
