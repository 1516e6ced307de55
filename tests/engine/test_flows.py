import networkx as nx
import pytest
from hypothesis import given

import rewrite
from rewrite.engine.flows import _Solver
from tests.support.toy import applied, programs

LOOP = """
  state w
  get(a) -> (x)
  get(b) -> (y)
  twice(c, body=block { inc(x) -> (u)  get(y) -> (x) })
  neg(x) -> (z)
  neg(w) -> (early)
  get(z) -> (w)
"""


def reported(flows, what, text, steps=""):
    return applied(f"{flows}\npipeline p {{\n{steps}\nreport found = {what} }}", text).meta["found"]


def tainted(clause, seed="b", text=LOOP, on="values"):
    flow = (
        f"flow t on {on} = false {{ join any\n"
        f' forward (x) {{ give x.name == "{seed}" }}\n{clause} }}'
    )
    return reported(
        flow, "sorted({x.name for op in ops for x in op.reads + op.writes if x.t})", text
    )


def test_each_kind_of_edge_is_followed_only_if_named():
    assert tainted("forward (x, op, y) along block") == ["b"]
    assert tainted("forward (x, op, y) along data, block") == ["b", "w", "x", "y", "z"]
    assert "u" in tainted("forward (x, op, y) along data, block, loop")
    assert "early" in tainted("forward (x, op, y) along data, block, run")


def test_a_flow_goes_backward_or_both_ways():
    text = "add(a, b) -> (c) neg(c) -> (d) inc(a) -> (e) inc(f) -> (g)"
    assert tainted("backward (x, op, y)", "d", text) == ["a", "b", "c", "d"]
    assert tainted("both (x, op, y)", "d", text) == ["a", "b", "c", "d", "e"]
    assert tainted('both (x, op, y) { where op.type != "inc" }', "d", text) == ["a", "b", "c", "d"]


def test_a_variables_values_share_its_note():
    text = "neg(x) -> (early) get(b) -> (x)"
    assert tainted("forward (x, op, y)", text=text) == ["b", "x"]
    assert tainted("forward (x, op, y)", text=text, on="variables") == ["b", "early", "x"]


DEPTH = """flow depth on ops = 0 { join max
  forward (p, _, op) along data, anti, output, order, effect { give p.depth + 1 } }"""


@given(programs(blocks=False))
def test_depth_is_the_longest_path_in_the_dag(text):
    result = applied(
        DEPTH
        + (
            "\npipeline p { report d = [op.depth for op in ops]\n"
            " report n = [[len(op.predecessors), len(op.successors)] for op in ops] }"
        ),
        text,
    )
    dag = nx.DiGraph(result.graph.dag)
    levels = {op: at for at, ops in enumerate(nx.topological_generations(dag)) for op in ops}
    assert result.meta["d"] == [levels[op] for op in result.graph]
    assert result.meta["n"] == [[dag.in_degree(op), dag.out_degree(op)] for op in result.graph]


def test_flows_read_and_give_to_each_other():
    flows = """
    flow homes on ops = [] { join union
      backward (op) { give op.home if op.home != none else [x.wanted for x in op.writes]
        give op.homes to op.reads.wanted } }
    flow wanted on values = [] { join union }"""
    text = "neg(a) -> (b) inc(b) -> (c) f(c, home=2) -> (d) f(b, home=1) -> (e)"
    assert reported(flows, "[op.homes for op in ops]", text) == [[1, 2], [2], [2], [1]]


def test_solve_starts_from_what_rules_have_set():
    flows = """def longer(a, b) = b if len(b) > len(a) else a
    flow word on ops = "" { join longer\n forward (p, x, op) }
    rule seed { keep f(..., word=w) as op\n set op.word = w }"""
    text = 'f(a, word="xy") -> (b) f(a, word="z") -> (c) add(c, b) -> (d)'
    assert reported(flows, "ops[-1].word", text, "once seed\nsolve word") == "xy"


def test_a_file_with_no_pipeline_solves_its_flows_first():
    rules = DEPTH + "\nrule r { keep _(...) as op\n set op.d = op.depth }"
    assert [op.attrs["d"] for op in applied(rules, "neg(a) -> (b) neg(b) -> (c)").graph] == [0, 1]


def test_a_flow_that_cannot_settle_is_named():
    flow = "flow n on values = 0 { join max\n forward (x, _, y) along data, run { give x.n + 1 } }"
    with pytest.raises(rewrite.RewriteError, match="the flow `n` does not settle"):
        reported(flow, "inputs[0].n", "state w inc(w) -> (w)")


@pytest.mark.parametrize("shape", ["zigzag", "wide"])
def test_the_work_is_linear(shape, monkeypatch):
    def work(n):
        if shape == "zigzag":
            text = " ".join(f"add(v{i + 1}, v{i}) -> (s{i})" for i in reversed(range(n)))
        else:
            text = (
                f"f({', '.join(f'v{i}' for i in range(n))}) -> "
                f"({', '.join(f's{i}' for i in range(n))})"
            )
        offers = []
        monkeypatch.setattr(_Solver, "offer", lambda *given: offers.append(1) or offer(*given))
        assert len(tainted("both (x, op, y)", "v0", text)) >= 2 * n
        return len(offers)

    offer = _Solver.offer
    assert work(400) <= 4.2 * work(100)


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("flow f on op = 0 { join max }", "did you mean `ops`"),
        ("flow f on ops = 0 { forward (a, x, b) }", "how its values join"),
        ("flow f on ops = 0 { join sum }", "a join is one of"),
        ("flow f on ops = 0 { join max\n forward (a, b) }", "name one record, or an edge"),
        ("flow f on ops = 0 { join max\n forward (a) }", "needs a `give`"),
        ("flow f on ops = 0 { join max\n forward (a, x, b) along dta }", "did you mean `data`"),
        ("flow f on values = 0 { join max\n forward (a, x, b) along anti }", "join only ops"),
        ("flow f on ops = 0 { join max\n forward (a, x, b) { set b.f = 1 } }", "write `give`"),
        ("flow f on ops = 0 { join max }\nquery q { let n = ops[0].f }", "before the flow `f`"),
        ("rule r { give 1 }", "belongs in a flow"),
    ],
)
def test_a_mistake_is_named(rules, words):
    with pytest.raises(rewrite.RewriteError) as caught:
        applied(rules, "neg(a) -> (y)")
    assert words in str(caught.value)


def test_a_note_or_an_attribute_may_be_called_successors():
    assert reported("note successors = 7", "ops[0].successors", "neg(a) -> (b)") == 7
    assert reported("", "ops[0].successors", "f(a, successors=3) -> (b)") == 3


def test_flows_can_work_on_a_note_each_with_its_own_join():
    flows = """note leg = none
    rule seed { keep f(..., n=n) as op\n set op.leg = n }
    flow later on ops.leg { join max\n forward (p, _, op) }
    flow sooner on ops.leg { join min\n backward (op, _, _) { where op.type == "tick" } }"""
    text = "tick() -> (t) f(t, n=2) -> (b) f(t, n=1) -> (c) add(b, c) -> (d)"
    steps = "once seed\nsolve later\nsolve sooner"
    assert reported(flows, "[op.leg for op in ops]", text, steps) == [1, 2, 1, 2]


@pytest.mark.parametrize(("op_type", "reached"), [("gets", 20), ("others", 0)])
def test_a_wide_op_that_the_guard_rules_out_costs_no_pairs(op_type, reached, monkeypatch):
    done, do = [], _Solver._do
    monkeypatch.setattr(_Solver, "_do", lambda self, task: done.append(task) or do(self, task))
    xs, ys = (", ".join(f"{stem}{n}" for n in range(20)) for stem in "xy")
    clause = f'forward (a, op, b) {{ where op.type == "{op_type}" and a != b }}'
    assert len(tainted(clause, "x0", f"gets({xs}) -> ({ys})")) == 1 + reached
    assert sum(task.source is not None for task in done) == reached


def test_a_condition_is_not_evaluated_where_the_flow_never_arrives():
    flow = """
        let count = len(ops)
        flow t on values = false { join any
          forward (_, op, _) { where count > 0 and op.type != "hash" } }
        rule drop: neg(x) => x"""
    text = "add(a, b) -> (c) neg(c) -> (d) abs(d) -> (e)"
    assert reported(flow, "count", text, "solve t\nonce drop") == 2
