"""Each limit gives a refusal that names it, and a rule file reaches nothing but its graph."""

import os
import re
import threading
from pathlib import Path

import networkx as nx
import pytest

import rewrite
from rewrite.io.files import read_bytes
from rewrite.limits import DEFAULTS, PER_OP, limit

WIDE = ", ".join(f"a{i}" for i in range(40))
GRAPH = f"f(x, y) -> (z)\nwide({WIDE}) -> (w)\n" + "".join(f"n(x) -> (n{i})\n" for i in range(20))
DEFS = """
def doubled(n) = [1] if n == 0 else [doubled(n - 1), doubled(n - 1)]
def long() = range(10000)
def text() = "a" * 10000
def branches(n, k) = 0 if n == 0 else branches(n - 1, k * 2) + branches(n - 1, k * 2 + 1)
def endless(n) = endless(n + 1)
"""


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """The error that rules get, under limits that are lowered to keep the tests quick."""
    for name, value in {"expression_work": 50_000, "firings": 5, "new_ops": 5, "steps": 99}.items():
        monkeypatch.setenv(f"REWRITE_MAX_{name.upper()}", str(value))

    def refusal(rules, graph=GRAPH):
        (tmp_path / "x.rule").write_text(f"dialect plain\n{DEFS}{rules}")
        (tmp_path / "x.graph").write_text(graph)
        with pytest.raises(rewrite.RewriteError) as caught:
            rewrite.load(tmp_path / "x.rule").apply(tmp_path / "x.graph").save(tmp_path / "out")
        assert sorted(os.listdir(tmp_path)) == ["x.graph", "x.rule"]
        return str(caught.value)

    return refusal


def named(name):
    return f"this is the limit `{name}`; set REWRITE_MAX_{name.upper()} to raise it"


def reporting(expression):
    return f"pipeline p {{ report r = {expression} }}"


@pytest.mark.parametrize(
    "expression",
    [
        "range(10 ** 12)",
        '"a" * 10 ** 12',
        "[0] * 10 ** 10",
        "[1 for a in long() for b in long()]",
        "branches(100, 1)",
        "doubled(60)",
        "doubled(60) == doubled(60)",
        "str([long()] * 10000)",
        "[len(sorted(long())) for i in long()]",
        "[len(long()[1:]) for i in long()]",
        "[-i in long() for i in long()]",
        "[len(text().upper()) for i in long()]",
        'text().replace("", text())',
        "text().join(text())",
        "full([10 ** 6, 10 ** 6], 0)",
        "full([10 ** 5, 1], 0) + full([10 ** 5], 0)",
        "[full([10 ** 6], 0).size for i in long()]",
        "len(list(full([10 ** 6], 0)))",
    ],
)
def test_expression_work(refusal, expression):
    assert named("expression_work") in refusal(reporting(expression))


@pytest.mark.parametrize(
    "clauses",
    [
        f"match wide({'..., _, ' * 12}...)\nwhere false",
        f"match wide({'(_ | _), ' * 40})\nwhere false",
        "keep n(_)\n" * 10 + "where false",
    ],
    ids=["runs", "alternatives", "joins"],
)
def test_the_ways_to_match_count_as_work(refusal, clauses):
    assert named("expression_work") in refusal(f'rule r {{\n{clauses}\nwarn "found"\n}}')


CUBIC = "keep n(_) -> (a)\nkeep n(_) -> (b)\nkeep n(_) -> (c)\n"


@pytest.mark.parametrize(
    "rules",
    [
        f"query q {{ {CUBIC} }}\n{reporting('len(q)')}",
        f"rule r {{ {CUBIC} warn a.name + b.name + c.name }}",
        f"rule r {{ {CUBIC} group by a }}",
        f"rule r {{ {CUBIC} keep n(_) -> (d)\n where a == b or c == d }}",
        "rule r: wide(*xs) => wide(*xs, *xs)",
        "rule r: wide(*xs) => wide(*xs, xs[0])",
        'rule r { keep n(_) as op\n set op.s = (op.s or "a") * 2 }',
        "rule r { keep n(_) -> (y)\n warn y.name + text() * 4 }",
        "rule r { keep n(_) as op\n set op.a = [full([10 ** 5], 0.5)] }\npipeline p { once r }",
        "rule r { match n(x)\n let c = full([10 ** 5], 0.5)\n replace m(x, c) }",
        "def big(y) = [[full([10 ** 5], 0.5)]]\nrule r { keep n(_) -> (y)\n where not big(y) }",
    ],
    ids=lambda text: text[-30:],
)
def test_what_many_small_tries_pile_up_counts_as_work(refusal, monkeypatch, rules):
    for name in ("FIRINGS", "NEW_OPS"):
        monkeypatch.delenv(f"REWRITE_MAX_{name}")
    assert named("expression_work") in refusal(rules)


def test_a_pass_over_the_program_in_each_try_is_free(monkeypatch):
    monkeypatch.setenv("REWRITE_MAX_EXPRESSION_WORK", "0")
    chain = nx.path_graph(400, nx.DiGraph)
    nx.set_node_attributes(chain, dict.fromkeys(range(1, 400), "f"), "op")
    rules = "dialect plain\nrule r { keep f(_) as op\n set op.n = len([o for o in ops if o < op]) }"
    assert rewrite.parse(rules).apply(chain).program.nodes[399]["n"] == 398


DOUBLING = "".join(f"pipeline p{i + 1} {{ run p{i}\n run p{i} }}\n" for i in range(40))


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("nesting", reporting("(" * 65 + "1" + ")" * 65)),
        ("rule_file_bytes", "#" * DEFAULTS["rule_file_bytes"]),
        ("firings", "rule r { keep f(...) as op\n set op.n = (op.n or 0) + 1 }"),
        ("new_ops", "rule r { for i in long() { insert k() } }"),
        ("steps", "pipeline p0 { report a = 1 }\n" + DOUBLING),
        ("parts", "pipeline p { split op by [] into [str(i) for i in range(10001)] }"),
    ],
    ids=lambda text: text[:15],
)
def test_the_other_limits(refusal, name, rules):
    assert named(name) in refusal(rules)


def test_the_limits_on_a_program(refusal, monkeypatch):
    assert named("nesting") in refusal("", f"f(a={'[' * 5000}{']' * 5000})")
    assert named("nesting") in refusal("", "f(a=block {" * 70 + "})" * 70)
    monkeypatch.setenv("REWRITE_MAX_MODEL_FILE_BYTES", "100")
    assert named("model_file_bytes") in refusal("")


def test_a_pipe_is_read_only_up_to_the_limit(tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    monkeypatch.setenv("REWRITE_MAX_MODEL_FILE_BYTES", "4")
    threading.Thread(target=pipe.write_bytes, args=(b"12345",), daemon=True).start()
    with pytest.raises(rewrite.RewriteError, match="pipe is larger than 4 bytes"):
        read_bytes(pipe)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("9 ** 9 ** 9", "more than 4096 bits"),
        ("int(text(), 16)", "too long"),
        ("endless(0)", "calls nest too deeply"),
        ("not " * 5000 + "1", "nests too deeply"),
        ("array([9], string) ** 9 ** 9", "arrays of numbers"),
        ('array([1], "S2000000000")', "unknown dtype"),
        ('"%999999999d" % 1', "cannot combine"),
    ],
    ids=lambda text: text[:30],
)
def test_other_runaway_expressions(refusal, expression, words):
    assert words in refusal(reporting(expression))


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        (reporting('__import__("os")'), "unknown function `__import__`"),
        (reporting("sorted([1], key=open)"), "unknown function `open`"),
        (reporting('"".__class__'), "a string has no field `__class__`"),
        (reporting("ops[0].block.graph"), "a block has no field `graph`"),
        (reporting('"{0.__class__}".format(1)'), "unknown method `format`"),
        (reporting('full([1], 1).tofile("x")'), "unknown method `tofile`"),
        ('require ops[0].__class__, "a mere attribute"', "a mere attribute"),
        ("use os", "no pack of functions is named `os`"),
        ('use "x.graph"', "only a .rule file can be used"),
        ('pipeline p { split op by "../up" }', "cannot name a part"),
        ('pipeline p { save as ".." }', "cannot name a part"),
    ],
)
def test_a_rule_file_reaches_nothing_else(refusal, rules, words):
    assert words in refusal(rules)


def test_a_limit_is_set_by_its_variable(monkeypatch):
    monkeypatch.setenv("REWRITE_MAX_FIRINGS", "1_000")
    assert limit("firings", ops=2) == 1000 + 2 * PER_OP["firings"]
    monkeypatch.setenv("REWRITE_MAX_FIRINGS", "lots")
    with pytest.raises(rewrite.RewriteError, match="REWRITE_MAX_FIRINGS must be a whole number"):
        limit("firings")


def test_the_docs_state_each_limit():
    page = (Path(__file__).parents[1] / "docs/limits.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \|.*\| ([\d,]+) \| ?(\d*) \|$", page, re.M)
    assert {name: int(value.replace(",", "")) for name, value, _ in rows} == DEFAULTS
    assert {name: int(more) for name, _, more in rows if more} == PER_OP
