import pytest

import rewrite
from tests.support.toy import ops_text

GATES = """dialect any
param limit: int = 2
note seen = false
let twice = 2 * limit
def depth(op) = limit
pattern flip(q) = x(q)
action idle(q) -> (r) { insert id(q, n=twice) -> (r) }
rule cancel: flip(flip(q)) => idle(q)
rule mark { keep h(_) as op
  set op.seen = true }
pipeline tidy { once cancel, mark }
"""
PROGRAM = "x(a) -> (b) x(b) -> (c) h(c) -> (d)"


@pytest.fixture
def run(tmp_path):
    def run(text, params=None):
        (tmp_path / "gates.rule").write_text(GATES)
        (tmp_path / "both.rule").write_text('use "gates.rule" as inner')
        (tmp_path / "main.rule").write_text("dialect plain\n" + text)
        return rewrite.load(tmp_path / "main.rule").apply(rewrite.parse_graph(PROGRAM), params)

    return run


def test_as_puts_each_kind_of_item_under_a_name(run):
    result = run(
        """use "gates.rule" as gates
        param limit: int = 10
        def depth(op) = 0
        rule own: h(gates.flip(q)) => gates.idle(q)
        pipeline p { once gates.cancel, gates.mark, own
          report found = [limit, gates.limit, gates.twice, gates.depth(1), depth(1),
            ops[-1].gates.seen,
            sorted([2, 1], key=gates.depth)] }""",
        {"gates.limit": 3},
    )
    assert result.meta["found"] == [10, 3, 6, 3, 0, True, [2, 1]]
    assert ops_text(result.graph) == "id(a, n=6) -> (c); h(c) -> (d)"


def test_a_file_can_be_used_twice_and_prefixes_nest(run):
    text = (
        'use "gates.rule" as a\nuse "both.rule" as b\npipeline p { run b.inner.tidy\n'
        " report n = a.limit }"
    )
    result = run(text, {"b.inner.limit": 5})
    assert "n=10" in ops_text(result.graph) and result.meta == {"n": 2}


def test_a_files_name_stands_for_its_rules_under_any_prefix(run):
    assert "id(a" in ops_text(run('use "gates.rule" as g\npipeline p { once "gates.rule" }').graph)


def test_a_local_hides_a_prefix(run):
    text = 'use "gates.rule" as g\npipeline p { let g = {"limit": 7}\n report n = g.limit }'
    assert run(text).meta == {"n": 7}


@pytest.mark.parametrize(("alias", "prefix"), [("", ""), (" as g", "g.")])
def test_without_leaves_a_rule_out_or_makes_room_for_ones_own(run, alias, prefix):
    use = f'use "gates.rule"{alias} without cancel\npipeline p {{ run {prefix}tidy }}\n'
    assert ops_text(run(use).graph).count("x(") == 2
    assert ops_text(run(use + "rule cancel: x(x(q)) => y(q)").graph).startswith("y(a)")
    use = use.replace("cancel", "twice") + "let twice = 9"
    assert "n=9" in ops_text(run(use).graph)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('use "gates.rule" without cancle', "did you mean `cancel`"),
        ('use "gates.rule" without twice', "define a `twice` in its place"),
        ('use "gates.rule"\nrule cancel: x(q) => q', "without cancel"),
        ('use "gates.rule" as g\nrule r: g.flop(q) => q', "did you mean `g.flip`"),
        ('use "gates.rule" as g\nrule r: x(q) => g.idel(q)', "did you mean `g.idle`"),
        ('use "gates.rule" as g\nlet n = g.limt', "did you mean `g.limit`"),
        ('use "gates.rule" without flip', "define a `flip` in its place"),
        ('use "main.rule" as me', "a part of itself"),
        ("let a = b\nlet b = a", "depends on itself"),
        ("let a = part", "make it a `def`"),
    ],
)
def test_a_mistake_is_named(run, text, words):
    with pytest.raises(rewrite.RewriteError) as caught:
        run(text)
    assert words in str(caught.value)


def test_a_pattern_binds_the_name_of_a_let(run):
    assert "y(c)" in ops_text(run("let q = 1\nrule r: h(q) => y(q)").graph)


def test_a_let_is_worked_out_once_when_first_asked_for(run):
    text = """let size = len(ops)
    let never = 1 // 0
    rule r: x(x(q)) => q
    pipeline p { once r\n report first = size
      once grow\n report second = size if true else never }
    rule grow { insert tick() }"""
    assert run(text).meta == {"first": 1, "second": 1}


def test_two_shipped_files_in_one():
    text = 'dialect paddle\nuse "ps.rule" as ps\nuse "sharding.rule" as sharding\n'
    text += "pipeline a { run ps.async\n run ps.ps.sync }\npipeline b { run sharding.plan }"
    assert not rewrite.parse(text, pipeline="b").warnings


def test_an_own_item_may_have_the_name_of_a_shipped_one():
    text = 'dialect paddle\nuse "roles.rule"\ndef names(x) = 1\n'
    rules = rewrite.parse(text + "pipeline p { report n = names(2) }")
    assert rules.apply(rewrite.parse_graph("dialect paddle")).meta == {"n": 1}
    with pytest.raises(rewrite.RewriteError, match="without names"):
        rewrite.parse(text)


def test_a_let_never_sees_a_firing_that_is_half_done(run):
    text = """let n = len(ops)
    rule r { match h(q)\n insert tmp(q) -> (u)\n where n > 100\n replace g(u) }
    pipeline p { once r\n report n = n }"""
    assert run(text).meta == {"n": 3}
