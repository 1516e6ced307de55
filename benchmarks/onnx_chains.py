"""A long chain of ops to fuse, and the peers that fuse it.

    onnx_chains.py make gemm|gelu OPS FILE
    onnx_chains.py onnxscript|loop gemm|gelu RULES FILE OUT

A peer prints CPU seconds, from file to file, and peak memory as JSON. All its rules but one are
decoys, which never match. The loop knows only gemm, and checks nothing.
"""

import json
import resource
import sys
import time
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

OUTER = "Relu Add Abs Neg Exp Log Sqrt Tanh Sigmoid Floor".split()
INNER = "Sin Cos Tan Asin Acos Atan Sinh Cosh Ceil Sign".split()
DECOYS = [(outer, inner) for inner, outer in product(INNER, OUTER)]
OPS_IN_A_LAYER = {"gemm": 3, "gelu": 6}


def layer(work: str, x: str, at: int) -> Iterator[tuple[str, list[str], str]]:
    if work == "gemm":
        yield "MatMul", [x, f"w{at}"], f"m{at}"
        yield "Add", [f"m{at}", f"b{at}"], f"a{at}"
        yield "Relu", [f"a{at}"], f"y{at}"
    else:
        yield "Relu", [x], f"r{at}"
        yield "Div", [f"r{at}", "root2"], f"d{at}"
        yield "Erf", [f"d{at}"], f"e{at}"
        yield "Add", [f"e{at}", "one"], f"a{at}"
        yield "Mul", [f"r{at}", f"a{at}"], f"m{at}"
        yield "Mul", [f"m{at}", "half"], f"y{at}"


def make(work: str, ops: int, path: str) -> None:
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper

    layers, random = range(ops // OPS_IN_A_LAYER[work]), np.random.default_rng(0)
    numbers: dict[str, Any] = {"root2": 2**0.5, "one": 1, "half": 0.5}
    if work == "gemm":
        shapes = {"w": (4, 4), "b": (4,)}
        numbers = {
            f"{k}{at}": random.normal(size=s) / 2 for at in layers for k, s in shapes.items()
        }
    rows = (row for at in layers for row in layer(work, f"y{at - 1}" if at else "x", at))
    nodes = [helper.make_node(type, inputs, [output]) for type, inputs, output in rows]
    names = ["x", *(node.output[0] for node in nodes)]
    first, *inner, last = (helper.make_tensor_value_info(name, 1, [2, 4]) for name in names)
    weights = [numpy_helper.from_array(np.float32(x), name) for name, x in numbers.items()]
    graph = helper.make_graph(nodes, work, [first], [last], weights, value_info=inner)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), path)


def with_onnxscript(work: str, count: int) -> Callable[[str, str], None]:
    import onnx_ir
    from onnxscript.rewriter.pattern import RewriteRule, RewriteRuleSet

    def decoy(outer: str, inner: str) -> Any:
        def pattern(op: Any, x: Any) -> Any:
            return getattr(op, outer)(getattr(op, inner)(x), *[x] * (outer == "Add"))

        return RewriteRule(pattern, lambda op, x: op.Identity(x))

    sides = {
        "gemm": (
            lambda op, x, w, b: op.Add(op.MatMul(x, w), b),
            lambda op, x, w, b: op.Gemm(x, w, b),
        ),
        "gelu": (
            lambda op, x: op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, 2**0.5)), 1.0)), 0.5),
            lambda op, x: op.Gelu(x),
        ),
    }
    decoys = [decoy(*pair) for pair in DECOYS[: count - 1]]
    rules = RewriteRuleSet([*decoys, RewriteRule(*sides[work])])

    def run(source: str, out: str) -> None:
        rules.apply_to_model(model := onnx_ir.load(source))
        onnx_ir.save(model, out)

    return run


def with_a_loop(work: str, count: int) -> Callable[[str, str], None]:
    import onnx

    def run(source: str, out: str) -> None:
        model = onnx.load(source)
        nodes, makers, readers = dict(enumerate(model.graph.node)), {}, dict[str, list[int]]()
        for at, node in nodes.items():
            makers.update(dict.fromkeys(node.output, at))
            for name in node.input:
                readers.setdefault(name, []).append(at)
        for node in [node for node in nodes.values() if node.op_type == "Add"]:
            inner, bias = node.input
            if nodes[makers[inner]].op_type == "MatMul" and len(readers[inner]) == 1:
                node.op_type, node.input[:] = "Gemm", [*nodes.pop(makers[inner]).input, bias]
        del model.graph.node[:]
        model.graph.node.extend(nodes.values())
        onnx.save(model, out)

    return run


if __name__ == "__main__":
    kind, work, count, *paths = sys.argv[1:]
    if kind == "make":
        make(work, int(count), *paths)
    else:
        run = {"onnxscript": with_onnxscript, "loop": with_a_loop}[kind](work, int(count))
        start = time.process_time()
        run(*paths)
        seconds, usage = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF)
        print(json.dumps({"total_s": seconds, "peak_mb": usage.ru_maxrss // 1024}))
