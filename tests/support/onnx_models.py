"""Small ONNX models from text, and a comparison by running them."""

from collections import Counter
from functools import cache

import numpy as np
import onnx

import rewrite
from rewrite.dialects.onnx.session import Session


def model(text, opset=18, imports="", **weights):
    """A weight is an array, or the shape of a random one."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}{imports}]> main '
    made, random = onnx.parser.parse_model(header + text), np.random.default_rng(0)
    for name, weight in weights.items():
        if isinstance(weight, tuple):
            weight = random.uniform(0.5, 1.5, weight).astype(np.float32)
        made.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(weight), name))
    return made


@cache
def optimizer():
    return rewrite.load("onnx.optimize")


@cache
def rules(text="rule double_negation: Neg(Neg(x)) => x"):
    return rewrite.parse(f"dialect onnx\n{text}")


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes(attribute.g)


def op_types(made):
    return [node.op_type for node in nodes(made.graph)]


def census(made):
    return Counter(op_types(made))


def random_feeds(made, seed):
    random, sizes, feeds = np.random.default_rng(seed), {}, {}
    for info in made.graph.input:
        tensor = info.type.tensor_type
        dims = [
            d.dim_value
            if d.HasField("dim_value")
            else sizes.setdefault(d.dim_param, 2 + len(sizes) + seed)
            for d in tensor.shape.dim
        ]
        data = 3 * random.normal(size=dims)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if dtype.kind == "b":
            data = data > 0 if dims else seed % 2
        feeds[info.name] = np.asarray(np.abs(data) if dtype.kind == "u" else data).astype(dtype)
    return feeds


def assert_same_outputs(before, after, feeds):
    """`before` and `after` are models or paths."""
    old, new = Session(before), Session(after)
    assert old.output_names == new.output_names
    for each in feeds:
        for wanted, got in zip(old.run(each), new.run(each), strict=True):
            assert (np.shape(got), got.dtype) == (np.shape(wanted), wanted.dtype)
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)


def checked(before, result):
    """The result's model, which is valid and computes what `before` did."""
    after = result.program
    onnx.checker.check_model(after, full_check=True)
    assert after.graph.input == before.graph.input
    assert after.graph.output == before.graph.output
    assert_same_outputs(before, after, [random_feeds(before, seed) for seed in range(2)])
    return after


def optimized(before, **params):
    return checked(before, optimizer().apply(before, params))
