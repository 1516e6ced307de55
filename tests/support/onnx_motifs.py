"""What `onnx.optimize` looks for, and near misses. Each motif adds ops behind `x`."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.support.onnx_transformer_motifs import attention, norm, rotary

MOTIFS = []


def motif(function):
    MOTIFS.append(function)
    return function


@motif
def elementwise(m, x, dims):
    other = m.pick(
        [*m.pool, m.const(m.pick([0.0, 1.0, 2.0])), m.const(np.ones([1] * m.pick([1, 4])))]
    )
    if m.chance(0.4):
        kind = m.pick(["Neg", "Tanh", "Relu", "Identity", "Dropout"])
        return m.op(kind, m.op(kind, x) if m.chance() else x)
    return m.either_way(m.pick(["Add", "Mul", "Sub", "Max"]), x, other)


@motif
def clips(m, x, dims):
    for _ in range(2):
        low, high = m.pick([-1.0, 0.0, 0.5]), m.pick([-0.5, 1.0, 6.0])
        if m.chance(0.3):
            x = m.op("Relu", x)
        else:
            x = m.op("Clip", x, low, high) if m.opset >= 11 else m.op("Clip", x, min=low, max=high)
    return x


@motif
def casts(m, x, dims):
    for kind in m.random.sample([TensorProto.DOUBLE, TensorProto.FLOAT, TensorProto.DOUBLE], 2):
        x = m.op("Cast", x, to=kind)
    return m.op("Cast", x, to=TensorProto.FLOAT)


@motif
def transposes(m, x, dims):
    for _ in range(m.pick([1, 2, 2])):
        order = m.random.sample(range(len(dims)), len(dims))
        x = m.op("Transpose", x, **({"perm": order} if dims and m.chance(0.8) else {}))
    return x


@motif
def reshapes(m, x, dims):
    for _ in range(m.pick([1, 2, 2])):
        target = m.pick([[0, -1], [-1], [0, 0, -1], [-1, 2], [0, 0, 2, -1]])
        x = m.pick([
            lambda y: m.op("Flatten", y, axis=m.pick([0, 1, 2])),
            lambda y: m.with_axes("Unsqueeze", y, [m.pick([0, 1, -1])]),
            lambda y: m.with_axes("Squeeze", y, [m.pick([0, 1, -1])]),
            lambda y, target=target: m.op("Reshape", y, target),
        ])(x)  # fmt: skip
    return x


@motif
def computed_reshape(m, x, dims):
    """Its target is made of the dims of this tensor, in any order, or of another."""
    like = m.pick([x, x, x, *m.pool])
    axes = list(range(len(m.pool[like])))
    if m.chance(0.3):
        m.random.shuffle(axes)
    parts = [m.dim(like, axis) for axis in axes]
    if len(parts) > 1 and m.chance(0.3):
        parts[:2] = [m.op("Mul", *parts[:2])]
    attrs = {"allowzero": 1} if m.opset >= 14 and m.chance(0.2) else {}
    if parts and m.chance() and not attrs:  # The format forbids a -1 beside a true 0.
        parts[m.random.randrange(len(parts))] = m.const(m.pick([[-1], [-1], [2, -1]]))
    source = m.op("Reshape", x, [-1, dims[-1]]) if dims and dims[-1] and m.chance(0.3) else x
    return m.op("Reshape", source, m.op("Concat", *parts or [[1]], axis=0), **attrs)


@motif
def shape_as_data(m, x, dims):
    source = m.pick([*m.pool])
    sizes = m.op("Size", source) if m.chance(0.3) else m.dim(source, m.pick([0, 1, 2]))
    if m.chance():
        sizes = m.op(m.pick(["Add", "Sub", "Mul", "Div"]), sizes, m.pick([1, 2]))
    return m.op("Add", x, m.op("Cast", sizes, to=TensorProto.FLOAT))


@motif
def filled(m, x, dims):
    shape = m.op("Shape", m.pick([x, *m.pool]))
    fill = numpy_helper.from_array(np.float32([m.pick([0, 1])]))
    made = m.op("Expand", x, shape) if m.chance() else m.op("ConstantOfShape", shape, value=fill)
    return m.either_way(m.pick(["Add", "Mul"]), x, made)


@motif
def slices(m, x, dims):
    start, end = m.pick([0, 0, 0, 1, -1, -9]), m.pick([1, -1, 4, 9, 2**31 - 1, 2**63 - 1, -(2**63)])
    return m.slice(x, start, end, m.pick([0, 1, -1]), m.pick([1, 1, 1, 2, -1]))


@motif
def split_and_join(m, x, dims):
    attrs = {"num_outputs": 2} if m.opset >= 18 else {}
    if any(node.op_type == "If" for node in m.nodes):  # Its rank may vary, and with it the axis.
        x, dims = m.input(["b", "s", 4]), [None, None, 4]
    parts = m.op("Split", x, axis=len(dims) - 1, results=2, **attrs)
    axis = -1  # Along another, parts of unlike sizes are invalid, yet the runtime may join them.
    if m.chance(0.3):
        parts, axis = [m.op("Transpose", part) for part in parts], 0
    if dims and dims[-1] and dims[-1] % 2 == 0:
        axis = m.pick([-1, 0])
    return m.op("Concat", *m.pick([parts, parts, parts[::-1]]), axis=axis)


@motif
def dense(m, x, dims):
    width, n = (dims or [1])[-1] or 1, m.pick([2, 4])
    weight = m.weight(width, n) if m.chance() else m.op("Transpose", m.weight(n, width))
    y = m.op("MatMul", x, weight)
    y = (
        m.either_way("Add", y, m.weight(*m.pick([[n], [1, n], [1], [3, 1]])))
        if m.chance(0.8)
        else y
    )
    return (
        m.op("Mul", y, m.op("MatMul", x, m.pick([weight, m.weight(width, n)]))) if m.chance() else y
    )


@motif
def convolution(m, x, dims):
    x = m.input(["b", 2, "s", 4]) if len(dims) != 4 or dims[1] != 2 else x
    if m.chance(0.4):
        pads = [0, 0, 1, m.pick([0, 1]), 0, 0, m.pick([0, 2]), 1]
        x = m.op("Pad", x, pads) if m.opset >= 11 else m.op("Pad", x, pads=pads)
    attrs = m.pick([{}, {"pads": [1] * 4}, {"auto_pad": "SAME_UPPER"}, {"dilations": [1, 2]}])
    kind = m.pick(["Conv", "Conv", "ConvTranspose"])
    x = m.op(kind, x, m.weight(2, 2, 2, 2), *[m.weight(2)] * m.chance(), **attrs)
    if m.chance():
        x = m.op("BatchNormalization", x, *(m.weight(2) for _ in range(3)), [0.5, 2.0])
    return m.either_way(
        m.pick(["Mul", "Add"]), x, m.weight(*m.pick([[2, 1, 1], [1], [1, 2, 1, 1]]))
    )


@motif
def pool_or_resize(m, x, dims):
    x = m.input(["b", 2, m.pick(["s", 5]), 6]) if len(dims) != 4 else x
    if m.chance(0.4) and m.opset < 11:
        scales = [1.0, 1.0, m.pick([1.0, 1.5, 2.0]), m.pick([2.0, 0.7 if m.opset == 10 else 3.0])]
        kind = "Resize" if m.opset == 10 else "Upsample"
        return m.op(kind, x, scales, mode=m.pick(["nearest", "linear"]))
    attrs = m.pick([{}, {"ceil_mode": 1, "pads": [1] * 4}, {"auto_pad": "SAME_LOWER"}])
    attrs = attrs | m.pick([{}, {"strides": [2, 2]}, {"dilations": [2, 2]}])
    # A window that lies wholly in the padding gives the lowest float, which would soon overflow.
    return m.op("Tanh", m.op("MaxPool", x, kernel_shape=[2, 2], **attrs))


@motif
def layer_norm(m, x, dims):
    axes = m.pick([[-1], [-1], [len(dims) - 1], [-2, -1], [0]])
    d = m.op("Sub", x, m.with_axes("ReduceMean", x, axes))
    square = m.op("Pow", d, 2.0) if m.chance() else m.op("Mul", d, d)
    y = m.op("Div", d, m.op("Sqrt", m.op("Add", m.with_axes("ReduceMean", square, axes), 0.1)))
    width = (dims or [1])[-1] or 1
    return m.op("Add", m.op("Mul", y, m.weight(width)), m.weight(width)) if m.chance() else y


@motif
def gelu(m, x, dims):
    gate = m.op("Add", m.op("Erf", m.op("Div", x, m.pick([2**0.5, 2**0.5, 2.0]))), 1.0)
    return m.either_way("Mul", m.either_way("Mul", x, gate), m.const(m.pick([0.5, 0.5, [[0.5]]])))


@motif
def softmax(m, x, dims):
    return m.op(m.pick(["Softmax", "LogSoftmax"]), x, axis=m.pick([0, 1, -1, len(dims) - 1]))


@motif
def branch(m, x, dims):
    axis = m.pick([0, 1, 2])
    condition = m.op(
        "Equal", m.op("Cast", m.dim(x, axis), to=TensorProto.INT32), m.const([1], "int32")
    )
    then = m.body(lambda: [m.with_axes("Squeeze", x, [axis]) if m.chance() else m.op("Neg", x)])
    otherwise = m.body(lambda: [m.op("Identity", m.pick(MOTIFS[:8])(m, x, dims))])
    return m.op("If", condition, then_branch=then, else_branch=otherwise)


@motif
def loop(m, x, dims):
    """The body declares its state as it is in the first turn, though it may grow."""
    turn, go, state = m.name(), m.name(), m.name()
    declared = [
        (turn, TensorProto.INT64, []),
        (go, TensorProto.BOOL, []),
        (state, TensorProto.FLOAT, dims),
    ]

    def step():
        grown = (
            m.op("Concat", state, x, axis=m.pick([0, -1])) if m.chance() else m.op("Tanh", state)
        )
        size = m.op("Cast", m.dim(state, m.pick([0, len(dims) - 1])), to=TensorProto.FLOAT)
        return m.op("Identity", go), m.op("Add", grown, size)

    body = m.body(step, (helper.make_tensor_value_info(*each) for each in declared))
    return m.op("Loop", m.pick([0, 1, 3]), True, x, body=body)


@motif
def min_and_max(m, x, dims):
    for kind in m.random.sample(["Min", "Max"], 2):
        x = m.either_way(kind, x, m.const(m.pick([-0.5, 0.5, [1.0], [[0.0]]])))
    return x


@motif
def hard_swish(m, x, dims):
    shifted, top = m.either_way("Add", x, m.const(m.pick([3.0, [[3.0]]]))), m.pick([6.0, 6.0, 5.0])
    bounds = ([0.0, top], {}) if m.opset >= 11 else ([], {"min": 0.0, "max": top})
    gate = m.op("Clip", shifted, *bounds[0], **bounds[1])
    if m.chance():
        return m.op("Div", m.either_way("Mul", x, gate), 6.0)
    return m.either_way("Mul", x, m.op("Div", gate, 6.0))


@motif
def scaled_dense(m, x, dims):
    width = (dims or [1])[-1] or 1
    shapes = [[3], [3], [3], [1, 3], [], [3, 1]]
    if len(dims) == 2 and m.chance():
        flip = m.chance()
        weight = m.weight(*[width, 3][:: -1 if flip else 1])
        x = m.op("Gemm", x, weight, m.weight(*m.pick(shapes)), transB=flip, alpha=0.5, beta=2.0)
    else:
        x = m.op("MatMul", x, m.weight(width, 3))
    for kind in m.random.choices(["Add", "Mul", "Add", "Mul", "BatchNormalization"], k=3):
        if kind in ("Add", "Mul"):
            x = m.either_way(kind, x, m.weight(*m.pick(shapes)))
        else:
            x = m.op(kind, x, *(m.weight(3) for _ in range(3)), [0.5, 2.0, 1.0])
    return x


@motif
def between_transposes(m, x, dims):
    first, second = (m.random.sample(range(len(dims)), len(dims)) or [0] for _ in range(2))
    y = m.op("Transpose", x, perm=first)
    if m.chance():
        other = m.op("Transpose", m.op("Tanh", x), perm=m.pick([first, first, second]))
        return m.either_way(m.pick(["Sub", "Mul"]), y, other)
    if m.chance():
        return m.op("Reshape", y, m.pick([[0, -1], [0, 1, -1], [-1]]))
    return m.op("Transpose", m.op("Sigmoid", y), perm=second)


@motif
def chains(m, x, dims):
    axis, other = m.pick([0, 1, -1]), m.pick([0, 1, -1])
    if m.chance(0.3):
        return m.op("Concat", x, m.op("Concat", x, m.op("Neg", x), axis=axis), axis=other)
    if m.chance():
        return slices(m, slices(m, x, dims), dims)
    return m.with_axes("Unsqueeze", m.with_axes("ReduceSum", x, [axis], keepdims=0), [other])


@motif
def known_condition(m, x, dims):
    truth = m.const(np.full(m.pick([[], [1], [1, 1, 1, 1]]), m.chance()))
    truth = m.op("Expand", truth, m.op("Shape", m.pick([x, *m.pool]))) if m.chance() else truth
    return m.op("Where", truth, *m.random.sample([x, m.pick([*m.pool, m.const(2.0)])], 2))


@motif
def recurrent(m, x, dims):
    x, (kind, gates) = m.input([3, "b", 4]), m.pick([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    shape = m.op("Concat", [2], m.dim(x, 1), [2], axis=0)
    states = m.op("Expand", m.pick([0.0, 0.0, 0.5]), shape)
    state = [m.slice(states, at, at + 1, 0) for at in range(1 + (kind == "LSTM"))]
    weights = m.weight(1, 2 * gates, 4), m.weight(1, 2 * gates, 2)
    return m.op(kind, x, *weights, "", "", *state, hidden_size=2)


@motif
def sequence(m, x, dims):
    parts = m.op("SplitToSequence", x, *m.pick([[], [1], [3], [[1, 3]]]), axis=m.pick([0, -1]))
    return m.op("SequenceAt", parts, m.pick([0, 1, -1]))


@motif
def sum_of_dims(m, x, dims):
    """Shapes that are equal only by arithmetic, or nearly so."""
    axis = m.pick([0, 1])
    other = m.pick([x, *m.pool])
    length = m.op(m.pick(["Add", "Add", "Mul"]), m.dim(x, axis), m.dim(other, axis))
    positions = m.slice(m.const(np.arange(m.pick([4, 64]), dtype="f")), 0, 99, 0)
    steps = m.op("Slice", positions, [m.pick([0, 1])], length) if m.opset >= 10 else positions
    both = m.op("Concat", x, m.op("Neg", x), axis=axis)
    return m.op("Add", both, m.op("Cast", m.op("Size", steps), to=TensorProto.FLOAT))


MOTIFS += [attention, attention, attention, norm, rotary]
