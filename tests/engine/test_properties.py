"""What must hold of the engine for any program."""

from itertools import pairwise, permutations, product

import networkx as nx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from rewrite.io.graph_printer import graph_text
from rewrite.ir import order
from tests.support.toy import applied, graph_of, interpret, programs

FUSE = """
rule fuse {
  match    get(x, table=t) -> (y)
  group by t
  replace  gets(x, table=t) -> (y)
}
"""
SOUND = {
    "value for op": "rule r: neg(neg(x)) => x",
    "deep value for op": "rule r: sub(add(x, y), y) => x",
    "op for ops": "rule r: add(x, neg(y)) => sub(x, y)",
    "ops for op": "rule r: sub(x, y) => add(x, neg(y))",
    "constant operand": "rule r: inc(x) => add(x, 1)",
    "constant result": "rule r: sub(x, x) => 0",
    "group": FUSE,
    "group at the end": FUSE.replace("(y)\n}", "(y) at end\n}"),
    "group at the start": FUSE.replace("(y)\n}", "(y) at start\n}"),
    "twins": """rule r {
        keep    (neg | inc)(x) -> (y) as first
        match   (neg | inc)(x) as second
        where   first.type == second.type and first < second
        replace y
    }""",
    "dead code": """rule r {
        match _(...) -> (y) as op
        where op.pure and not y.readers and not y.is_output
        erase op
    }""",
    "moves": """
        rule late { keep (neg | add | log)(...) as op
                    move op at end }
        rule early { keep (inc | mul | tick)(...) as op
                     move op at start }
        pipeline p { once late, early }""",
    "copies": """
        rule r { keep     (neg | add)(...) -> (y) as op
                 fresh    z like y
                 insert   identity(y) -> (z) after op
                 redirect y to z }
        pipeline p { once r }""",
    "in place": """
        rule r { keep   (inc | mul)(...) -> (y) as op
                 insert neg(y) -> (y) as first after op
                 insert neg(y) -> (y) after first }
        pipeline p { once r }""",
}
SOUND["all at once"] = "\n".join(
    SOUND[name].replace("rule r", f"rule r{i}")
    for i, name in enumerate(["value for op", "op for ops", "constant result", "twins", "group"])
)


def behaviour(graph):
    return [interpret(graph, a, b) for a, b in [(3, 8), (10, 5), (7, 7)]]


def dependences(graph):
    """The edges, with each op as its place in the program."""
    place = {op: index for index, op in enumerate(graph)}
    return {
        (place[one], place[other], kind)
        for one, other, kinds in graph.dag.edges(data="kinds")
        for kind in kinds.keys() - {"order"}
    }


@pytest.mark.parametrize("rules", SOUND.values(), ids=SOUND)
@given(text=programs())
def test_a_rewrite_keeps_the_results_and_the_dag_true(rules, text):
    graph = applied(rules, text).graph
    assert behaviour(graph) == behaviour(graph_of(text))
    assert all(one.position < other.position for one, other in graph.dag.edges)
    assert dependences(graph) == dependences(graph_of(graph_text(graph, whole=True)))


@given(text=programs(), data=st.data())
def test_every_order_that_the_dag_allows_gives_the_same_results(text, data):
    graph = graph_of(text)
    ops, wanted = list(graph.root), behaviour(graph)
    rank = dict(zip(ops, data.draw(st.permutations(range(len(ops)))), strict=True))
    for op in list(nx.lexicographical_topological_sort(graph.dag.subgraph(ops), key=rank.get)):
        graph.root.unlink(op)
        graph.root.link(op, None)
    assert behaviour(graph) == wanted


@pytest.mark.parametrize(
    "last",
    ["move op before source", "where false"],
    ids=["by a cycle", "by a late clause"],
)
@given(text=programs())
def test_a_refused_rewrite_changes_nothing(last, text):
    rules = f"""
        note seen = false
        rule r {{
          keep     _(x, ...) -> (y) as op
          let      source = x.producer
          where    source != none
          fresh    z like y
          insert   inc(y) -> (z) at start
          insert   neg(x) -> (x) at end
          redirect y to z
          set      op.flag = 1
          set      y.seen = true
          erase    [r for r in z.readers if r.type == "log"]
          {last}
        }}"""
    result, before = applied(rules, text), graph_of(text)
    assert all(event.kind == "refused" for event in result.log)
    assert graph_text(result.graph, whole=True) == graph_text(before, whole=True)
    assert dependences(result.graph) == dependences(before)
    assert not any(value.notes for op in result.graph for value in op.results)


@given(programs())
def test_reading_and_writing_is_the_identity(text):
    written = graph_text(graph_of(text), whole=True)
    assert graph_text(graph_of(written), whole=True) == written
    assert behaviour(graph_of(written)) == behaviour(graph_of(text))


patterns = st.recursive(
    st.sampled_from(["x", "y", "_"]),
    lambda inner: (
        st.tuples(st.just("neg"), inner) | st.tuples(st.sampled_from(["add", "sub"]), inner, inner)
    ),
    max_leaves=3,
).filter(lambda pattern: isinstance(pattern, tuple))


def spelled(pattern):
    return (
        pattern
        if isinstance(pattern, str)
        else f"{pattern[0]}({', '.join(map(spelled, pattern[1:]))})"
    )


def ways(pattern, value):
    """Each way to lay the pattern over the value, as the ops taken and the names bound."""
    if isinstance(pattern, str):
        return [([], [] if pattern == "_" else [(pattern, value)])]
    op = value.producer
    if op is None or op.type != pattern[0]:
        return []
    return [
        ([op, *(o for ops, _ in parts for o in ops)], [b for _, bound in parts for b in bound])
        for operands in (permutations(op.operands) if op.type == "add" else [op.operands])
        for parts in product(*map(ways, pattern[1:], operands))
    ]


@given(patterns, programs(types=["neg", "add", "sub"], most=20))
def test_the_matcher_finds_what_brute_force_finds(pattern, text):
    rules = f"""
        query found {{ keep {spelled(pattern)} as op }}
        note matches = 0
        rule mark {{ for row in found {{ set row.op.matches = row.op.matches + 1 }} }}"""
    for op in applied(rules, text).graph:
        found = [way for result in op.results for way in ways(pattern, result)]
        wanted = {frozenset(ops) for ops, bound in found if len(set(bound)) == len(dict(bound))}
        assert op.notes.get("matches", 0) == len(wanted)


def can_merge(graph, groups):
    """Whether an order is left when each group is one op, which may read and then overwrite."""
    owner = {op: number for number, group in enumerate(groups) for op in group}
    merged = nx.DiGraph()
    for one, other, kinds in graph.dag.edges(data="kinds"):
        ends = owner.get(one, one), owner.get(other, other)
        if ends[0] != ends[1] or "data" in kinds:
            merged.add_edge(*ends)
    return nx.is_directed_acyclic_graph(merged)


def cut(members, numbers):
    pairs = list(zip(members, numbers, strict=True))
    return [[op for op, level in pairs if level == number] for number in set(numbers)]


@given(programs(types=["get", "get", "inc", "add"], blocks=False, most=9))
def test_levels_are_legal_and_minimal(text):
    graph = graph_of(text)
    members = [op for op in graph if op.type == "get"]
    assume(0 < len(members) <= 5)
    levels = cut(members, order.levels([[op] for op in members]))
    assert can_merge(graph, levels)
    for numbers in product(range(len(levels) - 1), repeat=len(members)):
        assert not can_merge(graph, cut(members, numbers))
    one_table = text.replace("table=1", "table=0")
    assert [op.type for op in applied(FUSE, one_table).graph].count("gets") == len(levels)


@given(programs(), st.randoms(use_true_random=False))
def test_each_part_of_a_split_keeps_its_ops_in_order(text, random):
    homes = [random.sample(["p", "q"], random.randint(0, 2)) for _ in graph_of(text)]
    rules = """
        param homes: any
        def place() = {op: i for i, op in enumerate(ops)}
        rule number { for op in ops { set op.place = place()[op] } }
        pipeline p { once number
                     split op by homes[op.place] into ["p", "q"] }"""
    result = applied(rules, text, {"homes": homes})
    for name in "pq":
        ops = list(result.part(name).graph)
        assert all(one.attrs["place"] < other.attrs["place"] for one, other in pairwise(ops))
        wanted = {index for index, parts in enumerate(homes) if name in parts}
        owners = {op.attrs["place"] for op in ops if any(map(list, op.blocks))}
        assert {op.attrs["place"] for op in ops} == wanted | owners
