"""Reading the networkx graph that was written gives the same program."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rewrite

RULES = {
    "nothing": "",
    "forward": "rule r: f(x) -> (y) => x",
    "swap": "rule r: g(x, y) -> (z) => h(y, x)",
    "drop an operand": "rule r: g(_, y) -> (z) => h(y)",
    "twice": "rule r: f(x) -> (y) => h(x, x)",
    "fuse": "rule r { match f(x) -> (y)\n group by\n replace many(x) -> (y) }",
    "spare result": "rule r: f(x) -> (y) => pair(x) -> (y, _)",
    "second result": "rule r: f(x) -> (y) => pair(x) -> (_, y)",
    "no result": "rule r { keep g(x, _)\n insert log(x) }\npipeline p { once r }",
}


def applied(rules, graph):
    return rewrite.parse(f"dialect plain\n{rules}").apply(graph)


def term(value):
    op = value.producer
    if op is None:
        return value.name
    if op.type == "identity":
        return term(op.operands[0])
    return call(op), op.results.index(value)


def call(op):
    return op.type, len(op.results), *map(term, op.operands)


def meaning(graph):
    outputs = {term(graph.root.value_before(each, None)) for each in graph.root.outputs()}
    return outputs, [call(op) for op in graph if op.type != "identity"]


@st.composite
def graphs(draw):
    graph, names = draw(st.sampled_from([nx.DiGraph, nx.MultiDiGraph]))(), ["a", "b"]
    ops, edges = {}, []
    for name in range(draw(st.integers(1, 6))):
        operands = draw(st.lists(st.sampled_from(names), min_size=1, max_size=2, unique=True))
        ops[name] = "fg"[len(operands) - 1]
        edges += [(operand, name) for operand in operands]
        names.append(name)
    for name in draw(st.permutations(names)):
        graph.add_node(name, **({"op": ops[name]} if name in ops else {}))
    graph.add_edges_from(edges)
    if draw(st.booleans()):
        graph.graph["outputs"] = draw(st.lists(st.sampled_from(names), unique=True))
    return graph


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@given(graphs())
def test_what_was_written_reads_back(rules, graph):
    result = applied(rules, graph)
    assert meaning(applied("", result.program).graph) == meaning(result.graph)


def test_the_result_does_not_follow_the_input():
    graph = nx.DiGraph([("a", "d")], outputs=["d"])
    graph.add_node("d", op="f", colour="red")
    result = applied("", graph)
    graph.graph["outputs"].clear()
    graph.nodes["d"]["colour"] = "blue"
    graph.clear()
    assert dict(result.program.nodes) == {"a": {}, "d": {"op": "f", "colour": "red"}}
    assert result.program.graph == {"outputs": ["d"]}


@pytest.mark.parametrize(("origins", "warns"), [("aba", True), ("baa", False)])
def test_parallel_edges_whose_order_is_lost_draw_a_warning(origins, warns):
    graph = nx.MultiDiGraph([(origin, "s") for origin in origins], outputs=np.array(["s"]))
    graph.add_node("s", op="f")
    log = rewrite.parse("dialect plain\nrule r: f(x, y, z) => g(x, y, z)").apply(graph).log
    assert any("give each edge an `index`" in event.reason for event in log) is warns
