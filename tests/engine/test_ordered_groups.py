import pytest

import rewrite
from tests.support.toy import applied, ops_text

SIZED = " ".join(
    f"f(a, n={n}, k={k}) -> (v{i})"
    for i, (n, k) in enumerate([(2, 0), (2, 0), (9, 2), (1, 0), (1, 2)])
)


def told(clauses, text=SIZED):
    rules = f"rule r {{ keep f(_, n=n, k=k) -> (v) as op\n{clauses} }}\npipeline p {{ once r }}"
    return [event.reason for event in applied(rules, text).log if event.kind == "warning"]


def test_a_key_is_any_expression():
    assert told('group by op.k + 1 as w, n > 1\n warn f"{w}: {v}"') == [
        "1: [v0, v1]",
        "3: [v2]",
        "1: [v3]",
        "3: [v4]",
    ]


def test_a_bucket_is_cut_before_it_overflows():
    assert told("group by\n cut by n at 4\n warn v") == ["[v0, v1]", "[v2]", "[v3, v4]"]
    assert told("group by k\n cut by n at 3\n warn v") == ["[v0]", "[v1, v3]", "[v2]", "[v4]"]


def test_a_bucket_can_end_with_a_member():
    assert told("group by\n cut after k == 2\n warn v") == ["[v0, v1, v2]", "[v3, v4]"]


def test_listed_keys_give_the_order_and_may_have_no_match():
    assert told('group by k in [2, 1]\n warn f"{k}: {v}"') == ["2: [v2, v4]", "1: []"]
    assert told("group by op.k as w in range(2)\n warn w", "g(a) -> (b)") == ["0", "1"]


def test_a_group_knows_its_neighbours():
    clauses = """group by k in range(3)
      let total = sum(n)
      warn [group.index, group.count, group.previous and group.previous.total,
        group.next and group.next.n]"""
    assert told(clauses) == ["[0, 3, none, []]", "[1, 3, 5, [9, 1]]", "[2, 3, 0, none]"]


def test_an_empty_group_has_a_place():
    rules = """rule r { keep f(_, k=k)
      group by k in range(4)
      insert close(k=k) after group.end at start
      insert open(k=k) before group.start at end }
    pipeline p { once r }"""
    found = ops_text(applied(rules, "f(a, k=0) -> (b) f(b, k=2) -> (c)").graph)
    assert found.split("; ")[:7] == [
        "open(k=0)",
        "f(a, k=0) -> (b)",
        "close(k=0)",
        "close(k=1)",
        "open(k=1)",
        "open(k=2)",
        "f(b, k=2) -> (c)",
    ]


def test_a_later_bucket_sees_what_an_earlier_one_overwrote():
    rules = """rule r { keep f(x) -> (y) as op
      group by
      cut by 1 at 1
      insert sync(y) -> (y) after op
      warn x[0].producer or "" }
    pipeline p { once r }"""
    log = applied(rules, "f(a) -> (b) f(b) -> (c)").log
    assert [event.reason for event in log if event.kind == "warning"] == ["", "sync(b) -> (b)"]


def test_a_pattern_may_still_bind_the_name_group():
    assert told("group by k\n keep g(group)\n warn group", "f(a, n=1, k=1) -> (b) g(b) -> (c)") == [
        "b"
    ]


@pytest.mark.parametrize(
    ("clauses", "words"),
    [
        ("group by\n cut by v.bytes at 4", "at f(a) -> (v0) it is none"),
        ("cut by n at 4", "just behind a `group by`"),
        ("group by k in [1], n", "only a lone key"),
    ],
)
def test_a_mistake_is_named(clauses, words):
    with pytest.raises(rewrite.RewriteError) as caught:
        told(clauses + "\n warn v")
    assert words in str(caught.value)


def test_a_group_that_grows_the_program_in_each_round_is_stopped_early():
    rules = (
        'rule r { keep _(...) as op\n where op.type == "f"\n group by\n cut by 1 at 9\n'
        " insert g(h(1)) }"
    )
    with pytest.raises(rewrite.RewriteError, match=r"do not settle after \d\d\d? firings"):
        applied(rules, "f(a) -> (b)")


def test_a_group_that_knows_its_index_is_not_cut_into_levels():
    rules = "rule r { match f(x) -> (y)\n group by\n replace g(x, i=group.index) -> (y) }"
    assert [e.kind for e in applied(rules, "f(a) -> (t) f(t) -> (u)").log] == ["refused"]
