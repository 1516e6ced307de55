"""Builds an ONNX model op by op, with seeded choices."""

from random import Random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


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
