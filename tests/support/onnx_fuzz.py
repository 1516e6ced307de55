"""Grows small models from the motifs that `onnx.optimize` looks for, and checks its results.

    python -m tests.support.onnx_fuzz [SEEDS [FIRST]]

A model has dynamic dims. It runs in onnxruntime at several sizes, empty ones too, before and after
the pipeline, with and without `opset=23`.
"""

import re
import sys
from collections import Counter
from random import Random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import rewrite
from rewrite.runtime.base import Failure
from tests.support.onnx_models import optimizer
from tests.support.onnx_sweep import run

#: The sizes of the dims b and s. A dim that is alike in the first two is taken to be fixed.
SIZES = [(2, 3), (3, 5), (1, 1), (1, 4), (4, 1), (0, 2), (2, 0)]
LOWEST = np.finfo(np.float32).min
#: The manual states this limit: onnxruntime's Attention fails on an empty batch or sequence.
EMPTY_ATTENTION = "running Attention node.* must be greater than 0"
MOTIFS = []


def motif(function):
    MOTIFS.append(function)
    return function


class Model:
    def __init__(self, seed):
        self.random, self.noise = Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        self.opset = self.pick([9, 10, 11, 12, 13, 14, 15, 17, 18, 18, 20, 21, 23])
        self.nodes, self.constants, self.inputs, self.count = [], [], {}, 0
        #: The float tensors to go on from, each with its dims. A dynamic one is None.
        self.pool = {}

    def chance(self, share=0.5):
        return self.random.random() < share

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def input(self, dims, draw=None):
        self.inputs[name := self.name()] = dims, draw
        return name

    def const(self, data, dtype=None):
        array = np.asarray(data)
        array = array.astype(dtype or (np.float32 if array.dtype.kind == "f" else array.dtype))
        if self.chance(0.2):
            return self.op("Constant", value=numpy_helper.from_array(array))
        self.constants.append(numpy_helper.from_array(array, name := self.name()))
        return name

    def weight(self, *dims):
        return self.const(self.noise.uniform(0.25, 1, dims) * self.noise.choice([-1, 1], dims))

    def op(self, kind, *operands, results=1, **attrs):
        names = [x if isinstance(x, str) else self.const(x) for x in operands]
        made = [self.name() for _ in range(results)]
        self.nodes.append(helper.make_node(kind, names, made, **attrs))
        return made[0] if results == 1 else made

    def either_way(self, kind, one, other):
        return self.op(kind, *self.random.sample([one, other], 2))

    def with_axes(self, kind, x, axes, **attrs):
        if self.opset >= (18 if kind.startswith("Reduce") and kind != "ReduceSum" else 13):
            return self.op(kind, x, axes, **attrs)
        return self.op(kind, x, axes=axes, **attrs)

    def slice(self, x, start, end, axis, step=1):
        if self.opset < 10:
            return self.op("Slice", x, starts=[start], ends=[end], axes=[axis])
        return self.op("Slice", x, [start], [end], [axis], *[[step]] * (step != 1 or self.chance()))

    def dim(self, x, axis):
        """As a list of one, in one of the ways of exporters."""
        if self.opset >= 15 and self.chance(0.3):
            return self.op("Shape", x, start=axis, end=axis + 1)
        if self.chance():
            return self.slice(self.op("Shape", x), axis, axis + 1, 0)
        return self.with_axes("Unsqueeze", self.op("Gather", self.op("Shape", x), axis), [0])

    def body(self, make, inputs=()):
        outer, self.nodes = self.nodes, []
        outputs = [onnx.ValueInfoProto(name=name) for name in make()]
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, "body", list(inputs), outputs)

    def proto(self, outputs):
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)
            for name, (dims, _) in self.inputs.items()
        ]
        graph = helper.make_graph(self.nodes, "fuzz", inputs, outputs, self.constants)
        imports = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def feeds(self, b, s):
        noise, found = np.random.default_rng(b * 9 + s), {}
        for name, (dims, draw) in self.inputs.items():
            shape = [{"b": b, "s": s}.get(dim, dim) for dim in dims]
            found[name] = np.asarray(draw(noise, shape) if draw else noise.normal(size=shape), "f")
        return found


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
def attention(m, x, dims):
    """A mask may hide whole rows."""
    x = m.input(["b", "s", 4])

    def heads(order):
        target = m.op("Concat", m.dim(x, 0), m.dim(x, 1), [2, 2], axis=0)
        cut = m.op("Reshape", m.op("MatMul", x, m.weight(4, 4)), m.pick([target, [0, 0, 2, 2]]))
        return m.op("Transpose", cut, perm=order)

    scores = m.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
    scores = m.op(m.pick(["Div", "Mul"]), scores, 2.0) if m.chance(0.8) else scores
    if m.chance(0.8):
        hidden = m.pick([[LOWEST], [LOWEST], [-np.inf], [LOWEST, -np.inf], [-1e9]])
        shape = m.pick([["b", 1, 1, "s"], ["b", 1, "s", "s"], ["s", "s"], ["s"], []])
        mask = m.input(shape, lambda noise, dims: noise.choice([0, *hidden], dims))
        scores = m.either_way("Add", scores, mask)
    y = m.op("MatMul", m.op("Softmax", scores, axis=3), heads([0, 2, 1, 3]))
    return m.op("Reshape", m.op("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, 4])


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


def grown(seed):
    m = Model(seed)
    for dims in m.random.sample([["b", "s", 4], ["b", 4], ["s", "b"], [2, 3, 4], ["b", 1, 6]], 2):
        m.pool[m.input(dims)] = [dim if isinstance(dim, int) else None for dim in dims]
    first_sizes = {}
    for _ in range(m.random.randint(3, 9)):
        before = m.nodes[:], m.constants[:], dict(m.inputs)
        x = m.pick([*m.pool, *[*m.pool][-1:] * 4])
        y = m.pick(MOTIFS)(m, x, m.pool[x])
        model = m.proto([onnx.ValueInfoProto(name=y)])
        runs = run(model, *(m.feeds(*sizes) for sizes in SIZES[:2]))
        if any(isinstance(each, Failure) for each in runs) or runs[0][y].ndim != runs[1][y].ndim:
            m.nodes, m.constants, m.inputs = before
            continue
        first_sizes[y] = runs[0][y].shape
        m.pool[y] = [
            a if a == b else None for a, b in zip(*(r[y].shape for r in runs), strict=True)
        ]
    made = [name for name in m.pool if name in first_sizes]
    names = [name for name in made if name == made[-1] or m.chance(0.4)]
    model = m.proto(
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
    )
    if m.chance(0.3):  # As if it had been exported at one size, and made dynamic later.
        for name in made:
            info = helper.make_tensor_value_info(name, TensorProto.FLOAT, first_sizes[name])
            model.graph.value_info.extend([info] * (name not in names))
    return model, [m.feeds(*sizes) for sizes in SIZES]


def _difference(wanted, got):
    if isinstance(got, Failure):
        return None if re.search(EMPTY_ATTENTION, got.message) else got.message
    for name, array in wanted.items():
        if got[name].shape != array.shape:
            return f"{name} has the shape {got[name].shape}, not {array.shape}"
        scale = np.abs(array[np.isfinite(array)]).max(initial=1)
        if not np.allclose(got[name], array, 1e-3, 1e-4 * scale, equal_nan=True):
            return f"{name} has other numbers"
    return None


def faults(seed, fired=None):
    model, feeds = grown(seed)
    truth = run(model, *feeds) if model.graph.output else []
    for params in ({}, {"opset": 23})[: 2 if model.opset_import[0].version < 23 else 1]:
        try:
            result = optimizer().apply(model, params)
        except rewrite.RewriteError as error:
            yield f"seed {seed} {params}: {error}"
            continue
        warned = any("If(" in event.reason for event in result.log if event.kind == "warning")
        if fired is not None:
            fired.update(event.rule for event in result.log if event.kind == "fired")
        for sizes, wanted, got in zip(SIZES, truth, run(result.program, *feeds), strict=False):
            if warned and isinstance(got, Failure) and re.search(r"\(If\)|If node", got.message):
                continue
            if not isinstance(wanted, Failure) and (words := _difference(wanted, got)):
                yield f"seed {seed} {params} at {sizes}: {words}"
                break


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), 0, 0)[:2]
    tally, found = Counter(), 0
    for each in range(first, first + (count or 5000)):
        for fault in faults(each, tally):
            found += 1
            print(fault, flush=True)
    print(f"{found} faults; {tally.total():,} firings of {len(tally)} rules: {dict(tally)}")
    sys.exit(bool(found))
