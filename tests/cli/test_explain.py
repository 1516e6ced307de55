"""`rewrite explain`"""
# ruff: noqa: F811

import json
import os

import pytest

from tests.support.seeing import EXAMPLES, assert_harmless, cli, hostile_graph  # noqa: F401

GRAPH = """input a: f32[2, 3]
input b: f32[3, 4]
input c: f32[_, 4]
input z: f32[5]
const two = 2
var s: f32[2, 4]
var r: f32[2, 4]
matmul(a, b) -> (m)
add(m, c) -> (s)
relu(s, alpha=1) -> (r)
cat(r, z) -> (o)
add(a, o) -> (p)
pow(p, two) -> (u, v)
exp(u) -> (y)
"""


@pytest.fixture
def explain(cli):
    def run(rules, *options, graph=GRAPH, status=0):
        files = {"r_rule": f"dialect plain\n{rules}", "in_graph": graph}
        return cli("explain", "r.rule", "in.graph", *options, status=status, **files).out

    return run


def test_the_nearest_miss_comes_first_with_its_clause_and_values(explain):
    assert explain(
        "rule gemm {\n"
        "  match   add(matmul(x, w), bias)\n"
        "  where   x is f32[_, k] and w is f32[k, n] and bias is f32[n]\n"
        "  replace gemm(x, w, bias)\n"
        "}"
    ) == (
        "gemm (r.rule:2) did not fire\n"
        "  missed at add(m, c) -> (s)\n"
        "    r.rule:4:49: `bias is f32[n]` is false\n"
        "      where   x is f32[_, k] and w is f32[k, n] and bias is f32[n]\n"
        "                                                    ^^^^^^^^^^^^^^\n"
        "    bias = c: f32[_, 4]\n"
        "    n = 4\n"
        "  missed at add(a, o) -> (p)\n"
        "    r.rule:3:15: a is an input\n"
        "      match   add(matmul(x, w), bias)\n"
        "                  ^^^^^^^^^^^^\n"
    )
    assert sorted(os.listdir()) == ["in.graph", "r.rule"]


@pytest.mark.parametrize(
    ("clauses", "expected"),
    [
        ("match relu(x, alpha=2)", ["the attribute alpha is 1"]),
        ("match relu(x, beta=2)", ["the attribute beta is not set"]),
        ("match relu(neg(x))", ["s comes from add(m, c) -> (s)"]),
        ("match exp(pow(x, _))", ["u is not the only result of pow(p, two) -> (u, v)"]),
        ("match cat(x)", ["does not fit the 2 values that the op has: r and z"]),
        ("match pow(x, 3)", ["the constant two is 2"]),
        ("match cat(x, 3)", ["z: f32[5], which is not a constant"]),
        ("match matmul(x, x)", ["here is b: f32[3, 4], and `x` is something else", "x = a: f32"]),
        ("match (matmul(x, x) | cat(x, _, _))", ["`x` is something else", "does not fit"]),
        ("match relu(x) -> (y)\n keep neg(y)", ["the op here is cat(r, z) -> (o)"]),
        ("match exp(x) -> (y)\n keep neg(y)", ["no other op could be this one", "y = y"]),
        ("match relu(x) -> (y)\n unless cat(y, _)", ["is there: cat(r, z) -> (o)"]),
        ("match relu(x)\n where x.rank == limit", ["x.rank = 2", "limit = 3"]),
        ("match relu(x)\n where tall(x)", ["in tall: `t.shape[0] > 9` fails", "t.shape[0] = 2"]),
        ("match cat(x, *xs)\n where all(e.rank == 2 for e in [x, *xs])", ["e = z", "e.rank = 1"]),
        ("match add(_, x)\n where x.shape[0] == 2", ["depends on something unknown"]),
        ("match relu(x)\n let _n = x.const + 1", ["computes with none", "x.const = none"]),
        ("match relu(x)\n insert f(x, by=x.const * 2)", ["`x.const` is none"]),
        ("match relu(x)\n group by\n where len(x) > 1", ["len(x) = 1"]),
    ],
)
def test_each_kind_of_miss_says_what_it_met(explain, clauses, expected):
    prelude = "param limit: int = 3\ndef tall(t) = t.rank == 2 and t.shape[0] > 9\n"
    said = explain(f"{prelude}rule r {{\n {clauses}\n erase x\n}}")
    for piece in expected:
        assert piece in said


def test_paddle_ports_and_the_startup_program(cli):
    rules = """dialect paddle
rule a: lookup_table(W: [w, _other]) => w
rule b { match uniform_random(seed=-7) as op\n erase op }
pipeline p { once a\n on startup { once b } }"""
    said = cli("explain", "r.rule", EXAMPLES / "recommender", r_rule=rules).out
    assert "the port W holds users" in said
    assert "missed at uniform_random() -> (users) in startup" in said


def test_firings_are_listed_up_to_a_limit(explain):
    graph = "input x\n" + "".join(f"f(x) -> (y{i})\n" for i in range(12))
    said = explain("rule r: f(x) => g(x)", graph=graph)
    assert "fired 12 times\n  fired at f(x) -> (y0)\n    removed 1 op, made g(x) -> (y0)\n" in said
    assert "fired at 9 more places" in said
    assert "fired at 2 more places" in explain("rule r: f(x) => g(x)", "--rule", "r", graph=graph)
    assert explain("rule r: f(x) => g(x)", "--all", graph=graph).count("made g(x)") == 12


def test_a_rare_near_miss_is_found_among_many_far_ones(explain):
    graph = "input x\n" + "".join(f"f(x) -> (y{i})\n" for i in range(200))
    said = explain("rule r: f(g(x, by=1)) => x", graph=graph + "g(x, by=2) -> (a)\nf(a) -> (b)")
    assert said.splitlines()[1] == "  missed at f(a) -> (b)"
    assert said.endswith("missed at 199 more ops\n")


def test_a_miss_that_a_later_round_mends_is_forgotten(explain):
    rules = "rule late: exp(f(x)) => x\nrule early { match g(x)\n group by x\n replace f(x) }"
    said = explain(rules, graph="input x\ng(x) -> (a)\nexp(a) -> (b)\nk(b) -> (y)")
    assert "late (r.rule:2) fired once" in said
    assert "missed" not in said


def test_values_are_those_of_the_moment(explain):
    rules = """rule look: relu(x, alpha=5) => x
rule alter { keep relu(_) as op\n set op.alpha = 5 }
rule drop: relu(x) => x
pipeline p { once look, alter, drop }"""
    said = explain(rules, "--rule", "look")
    assert "missed at relu(s) -> (r), which drop then removed" in said
    assert "the attribute alpha is 1" in said
    assert "alter" not in said


def test_a_refused_reorder_gives_the_cycle(explain):
    said = explain(
        "rule r {\n keep add(_, _) as first\n keep cat(_, _) as last\n move first after last\n}"
    )
    assert "refused at add(m, c) -> (s) and 1 more op\n" in said
    assert "add(m, c) -> (s) writes s, which is read by\n      relu(s) -> (r)" in said
    assert "relu(s) -> (r) writes r, which is read by\n      cat(r, z) -> (o)" in said
    assert "cat(r, z) -> (o) was put before\n      add(m, c) -> (s)" in said


def test_a_match_that_changes_nothing_is_told_once(explain):
    said = explain("rule same: exp(x) => exp(x)\nrule other: relu(x) => x")
    assert said.count("changed nothing at exp(u) -> (y)") == 1


def test_a_rule_whose_op_does_not_occur(explain):
    said = explain("""rule typo: Relu(x) => x
rule absent: (sin | cos)(x) => x
rule too_early: gelu(x) => x
rule make: relu(x) => gelu(x)
rule too_late: relu(x) => x
rule skipped: exp(x) => x
pipeline p { once typo, absent, too_early, make, too_late\n if false { once skipped } }""")
    assert "typo (r.rule:2) did not fire: it found no Relu op\n  did you mean `relu`?" in said
    assert said.endswith("absent (r.rule:3) did not fire: it found no cos or sin op\n")
    assert "it found no gelu op\n  make made such ops only later" in said
    assert "it found no relu op\n  make had removed such ops" in said
    assert "skipped (r.rule:7) did not fire\n  the pipeline did not come to it" in said


def test_what_led_to_an_error_is_still_told(explain):
    rules = 'rule r: relu(x) => x\npipeline p { once r\n require false, "no" }'
    assert "fired once" in explain(rules, status=2)
    assert "refused: no" in json.loads(explain(rules, "--json", status=2))["error"]


def test_json(explain):
    (rule,) = json.loads(explain("rule r: relu(x, alpha=2) => x", "--json"))["rules"]
    miss = rule["nearest"][0]
    assert (rule["name"], rule["fired"], rule["missed"]) == ("r", [], 1)
    assert (miss["op"], miss["line"], miss["clause"]) == ("relu(s) -> (r)", 2, "alpha=2")


def test_an_unknown_rule_draws_a_suggestion(cli):
    said = cli("explain", "ps.async", EXAMPLES / "recommender", "--rule", "pull_spars", status=2)
    assert "has no rule `pull_spars`\n  hint: did you mean `pull_sparse`?" in said.err


def test_hostile_names_cannot_steer_the_terminal(explain):
    rules = 'rule r { match _(x, ...) as op\n where op.type == x.name + "."\n replace x }'
    said = explain(rules, "--all", graph=hostile_graph())
    assert "\\x1b[2J" in said
    assert_harmless(said)


AT = """dialect plain
rule fuse: add(matmul(a, b), c) => gemm(a, b, c) where c.rank == 1
rule drop: relu(x, alpha=0) => x
"""


def at(cli, name, *more, **options):
    words = "explain", "r.rule", "in.graph", "--at", name, *more
    return cli(*words, r_rule=AT, in_graph=GRAPH, **options)


@pytest.mark.parametrize("name", ["s", "m"])
def test_at_an_op_as_the_root_or_as_an_inner_op(cli, name):
    said = at(cli, name).out
    assert "missed at add(m, c) -> (s)" in said
    assert "`c.rank == 1` is false" in said
    assert "add(a, o)" not in said


def test_at_an_op_that_no_match_reaches(cli):
    said = at(cli, "y", "--rule", "drop").out
    assert said.startswith("at exp(u) -> (y)")
    assert "it starts from relu, and no match reached this op" in said
    assert "alpha" not in said


def test_at_an_op_that_was_rewritten(cli):
    said = cli("explain", "onnx.optimize", EXAMPLES / "mlp.onnx", "--at", "product").out
    assert "fired at Add(product, b1) -> (hidden) and 1 more op" in said
    assert "fired 2 times" not in said


@pytest.mark.parametrize(("name", "hint"), [("ss", "did you mean `s`?"), ("z", "as with --at o")])
def test_at_a_name_that_no_op_has(cli, name, hint):
    assert hint in at(cli, name, status=2).err
