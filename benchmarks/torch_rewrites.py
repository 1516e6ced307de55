"""One rule, alone or among 100, on an fx graph: from the graph to a module that runs.

    torch_rewrites.py rewrite|replace_pattern|inductor|loop RULES

It prints CPU seconds as JSON. The rule is `x + -y => x - y`, and matches once in ten nodes. The
others are `f(g(x)) => f(x)`, and never match.
"""

import gc
import json
import sys
import time
from collections.abc import Callable
from itertools import product

import torch
from torch import fx
from torch._inductor import pattern_matcher as inductor
from torch._subclasses.fake_tensor import FakeTensorMode

import rewrite

NODES = 10_000
aten = torch.ops.aten
ADD, SUB, NEG = aten.add.Tensor, aten.sub.Tensor, aten.neg.default
UNARY = "sin cos tanh relu sigmoid abs erf atan sign floor ceil".split()
Pass = Callable[[fx.GraphModule], fx.GraphModule]


def unary(name: str) -> Callable[..., torch.Tensor]:
    return getattr(aten, name).default


def chain(nodes: int) -> fx.GraphModule:
    graph = fx.Graph()
    x, y = graph.placeholder("x"), graph.placeholder("y")
    for at in range(nodes // 2):
        inner, outer = (unary(UNARY[at % len(UNARY)]), aten.mul.Tensor) if at % 5 else (NEG, ADD)
        x = graph.call_function(outer, (y, graph.call_function(inner, (x,))))
    graph.output((x,))
    with FakeTensorMode():
        for node in graph.nodes:
            node.meta["val"] = torch.empty(4, 4)
    return fx.GraphModule(torch.nn.Module(), graph)


def subtract(node: fx.Node) -> None:
    (x, minus), graph = node.args, node.graph
    with graph.inserting_after(node):
        new = graph.call_function(SUB, (x, minus.args[0]))
    node.replace_all_uses_with(new, propagate_meta=True)
    graph.erase_node(node)
    graph.erase_node(minus)


def prepare(tool: str, decoys: list[tuple[str, str]]) -> Pass:
    if tool == "rewrite":
        lines = ["dialect torch", "rule r: aten.add.Tensor(x, aten.neg(y)) => aten.sub(x, y)"]
        lines += [f"rule {f}_{g}: aten.{f}(aten.{g}(x)) => aten.{f}(x)" for f, g in decoys]
        rules = rewrite.parse("\n".join(lines))
        return lambda module: rules.apply(module).program
    old, new = map(fx.symbolic_trace, (lambda x, y: ADD(x, NEG(y)), lambda x, y: SUB(x, y)))
    matcher, call, arg = inductor.PatternMatcherPass(), inductor.CallFunction, inductor.Arg
    patterns = [call(ADD, arg(), call(NEG, arg()))]
    for pattern in patterns + [call(unary(f), call(unary(g), arg())) for f, g in decoys]:
        register = inductor.register_graph_pattern(pattern, pass_dict=matcher)
        register(lambda match, *_: subtract(match.output_node()))

    def in_place(module: fx.GraphModule) -> fx.GraphModule:
        if tool == "replace_pattern":
            fx.replace_pattern(module, old, new)  # It recompiles the module itself.
            return module
        if tool == "inductor":
            matcher.apply(module)
        for node in module.graph.find_nodes(op="call_function", target=ADD) * (tool == "loop"):
            subtract(node)
        module.recompile()
        return module

    return in_place


if __name__ == "__main__":
    work = prepare(sys.argv[1], [*product(UNARY, UNARY)][: int(sys.argv[2]) - 1])
    work(chain(40))  # The first call imports much.
    module, inputs = chain(NODES), (torch.full((4, 4), 0.25), torch.full((4, 4), 0.5))
    wanted = module(*inputs)
    gc.collect()
    start = time.process_time()
    result = work(module)
    seconds, found = (
        time.process_time() - start,
        result.graph.find_nodes(op="call_function", target=SUB),
    )
    is_right = len(found) == NODES // 10 and torch.allclose(result(*inputs)[0], wanted[0])
    print(json.dumps({"total_s": seconds, "ok": is_right}))
