"""The parts of a transformer, in the spellings of exporters and some that only look alike."""

import numpy as np
from onnx import TensorProto

LOWEST = float(np.finfo(np.float32).min)
SWAP = [0, 2, 1, 3]


def norm(m, x, dims):
    axes = m.pick([[-1], [-1], [-1], [-2, -1], [0]])
    is_narrow = m.chance(0.2)
    if is_narrow:
        x = m.op("Cast", m.op("Cast", m.op("Tanh", x), to=TensorProto.FLOAT16), to=1)
    if m.chance(0.3):
        x = m.op("Sub", x, m.with_axes("ReduceMean", x, m.pick([axes, axes, [-1]])))
    square = m.op("Pow", x, 2.0) if m.chance() else m.op("Mul", x, x)
    total = m.op("Add", m.with_axes("ReduceMean", square, axes), m.pick([0.1, [0.1], [[[[0.1]]]]]))
    y = m.pick([
        lambda: m.op("Div", x, m.op("Sqrt", total)),
        lambda: m.either_way("Mul", x, m.op("Reciprocal", m.op("Sqrt", total))),
        lambda: m.either_way("Mul", x, m.op("Div", m.pick([1.0, 2.0]), m.op("Sqrt", total))),
        lambda: m.either_way("Mul", x, m.op("Pow", total, -0.5)),
    ])()  # fmt: skip
    width = (dims or [1])[-1] or 1
    scaled = [m.either_way("Mul", y, m.weight(m.pick([width, width, 1]))) for _ in range(2)]
    return m.op("Add", *scaled) if m.chance(0.3) else scaled[0]


def rotary(m, x, dims):
    heads_first = m.chance(0.7)
    x = m.input(["b", 2, "s", 6] if heads_first else ["b", "s", 2, 6])
    return _rotated(m, x, heads_first, m.pick([6, 4]), 6)


def _rotated(m, x, heads_first, width, whole):
    interleaved, half = m.chance(0.3) and m.opset >= 10, width // 2
    turns = m.input([*m.pick([["b", "s"], [1, "s"], ["b", 1]]), half])
    twin = m.pick([turns] * 6 + [m.op("Neg", turns)])
    if interleaved != m.chance(0.1):
        pairs = m.op("Concat", *(m.with_axes("Unsqueeze", t, [3]) for t in (turns, twin)), axis=3)
        angles = m.op("Reshape", pairs, [0, 0, width])
    else:
        angles = m.op("Concat", turns, twin, axis=-1)
    axis = 1 if heads_first else 2
    cos, sin = (m.with_axes("Unsqueeze", m.op(kind, angles), [axis]) for kind in ("Cos", "Sin"))
    part = x if width == whole else m.slice(x, 0, width, 3)
    if interleaved:
        a, b = (m.slice(part, start, 99, -1, 2) for start in (0, 1))
        a, b = (m.with_axes("Unsqueeze", each, [4]) for each in (a, m.op("Neg", b)))
        turned = m.op("Reshape", m.op("Concat", b, a, axis=-1), [0, 0, 0, width])
    else:
        a, b = m.slice(part, 0, half, 3), m.slice(part, m.pick([half, -half]), 99, -1)
        if m.chance(0.2):
            a, b = m.op(
                "Split", part, axis=3, results=2, **{"num_outputs": 2} if m.opset > 17 else {}
            )
        a, b = (b, a) if m.chance(0.1) else (a, b)
        turned = m.op("Concat", m.op("Neg", b), a, axis=3)
    y = m.either_way("Add", m.either_way("Mul", part, cos), m.either_way("Mul", turned, sin))
    return y if width == whole else m.op("Concat", y, m.slice(x, width, 99, 3), axis=-1)


def _masked(m, scores, shapes):
    """A mask may hide whole rows. It has no NaN, which the guard would hide."""
    hidden = m.pick([[LOWEST], [LOWEST], [-np.inf], [LOWEST, -np.inf], [-1e9], [-1.5, 2]])
    shape, fill = m.pick(shapes), m.pick([LOWEST, -np.inf, -np.inf, -1e9, -3.0])
    if m.chance(0.4):
        mask = m.input(shape, lambda noise, dims: noise.choice([0, *hidden], dims))
        return m.either_way("Add", scores, mask)
    truth = m.op("Greater", m.input(shape), 0.0)
    if m.chance():
        return m.op("Where", truth, *m.random.sample([scores, m.const(fill)], 2))
    bias = m.pick([m.const(0.0), m.input(m.pick(shapes))])
    return m.either_way("Add", scores, m.op("Where", truth, bias, fill))


def attention(m, x, dims):
    x = m.input(["b", "s", 4])
    source, keys = (m.input(["b", 3, 4]), 3) if m.chance(0.2) else (x, "s")
    groups, is_flat = m.pick([4, 4, 2, 1]), m.chance(0.25)
    has_cache = keys == "s" and m.chance(0.25)

    def heads(of, count, is_rotated):
        target = m.op("Concat", m.dim(of, 0), m.dim(of, 1), [count, 2], axis=0)
        cut = m.op("MatMul", of, m.weight(4, 2 * count))
        y = m.op("Transpose", m.op("Reshape", cut, m.pick([target, [0, 0, count, 2]])), perm=SWAP)
        return _rotated(m, y, True, 2, 2) if is_rotated else y

    def shared(y):
        if has_cache:
            y = m.op("Concat", m.input(["b", groups, 2, 2]), y, axis=2)
        if groups == 4 or (groups == 1 and not is_flat and m.chance()):
            return y
        at = m.pick([2, 2, 2, 1])  # With 1, the heads are repeated in another order.
        counts = [4 // groups if axis == at else 1 for axis in range(5)]
        copies = m.op(m.pick(["Expand", "Tile"]), m.with_axes("Unsqueeze", y, [at]), counts)
        return m.op("Reshape", copies, m.op("Concat", m.dim(y, 0), [4], m.dim(y, 2), [2], axis=0))

    def scaled(y, share):
        return m.op(m.pick(["Div", "Mul"]), y, m.pick([2.0, [0.75]])) if m.chance(share) else y

    def regrouped(y, *front):
        rank = 4 if len(front) == 1 else 3
        last = m.dim(y, rank - 2), m.dim(y, rank - 1)
        return m.op("Reshape", y, m.op("Concat", *front, *last, axis=0))

    def flat(y):
        return regrouped(y, m.op("Mul", m.dim(x, 0), [4]))

    is_rotated = keys == "s" and m.chance(0.3)
    q = scaled(heads(x, 4, is_rotated), 0.3)
    k, v = shared(heads(source, groups, is_rotated)), shared(heads(source, groups, False))
    q, k, v = map(flat, (q, k, v)) if is_flat else (q, k, v)
    kt = scaled(m.op("Transpose", k, perm=[0, 2, 1] if is_flat else [0, 1, 3, 2]), 0.2)
    scores = scaled(m.op("MatMul", q, kt), 0.6)
    if m.chance(0.1):
        scores = m.op("Mul", scores, m.weight(*m.pick([[4, 1, 1], [2, 1, 1, 1, 1], [1, 1]])))
    if m.chance(0.15):
        scores = m.op("Mul", m.op("Tanh", m.op("Div", scores, 3.0)), m.pick([3.0, 5.0]))
    keys = 1 if has_cache else keys
    shapes = [["s", keys], [keys], [], [1, "s", keys]]
    if m.chance(0.25):
        scores = _masked(m, scores, shapes)
    is_regrouped = is_flat and m.chance(0.7)
    if is_regrouped:
        scores = regrouped(scores, m.dim(x, 0), [4])
    if is_regrouped or not is_flat:
        shapes += [["b", 1, 1, keys], ["b", 1, "s", keys], [4, "s", keys], [1, 4, 1, keys]]
    if m.chance(0.8):
        scores = _masked(m, scores, shapes)
    if is_regrouped and m.chance():
        scores, is_regrouped = flat(scores), False
    weights = m.op("Softmax", scores, axis=2 if is_flat and not is_regrouped else 3)
    if m.chance(0.3):
        weights = m.op("Where", m.op("IsNaN", weights), 0.0, weights)
    y = m.op("MatMul", flat(weights) if is_regrouped else weights, v)
    y = regrouped(y, m.dim(x, 0), [4]) if is_flat else y
    return m.op("Reshape", m.op("Transpose", y, perm=SWAP), [0, 0, 8])
