"""This pattern, on this program, binds these names."""

import pytest

from tests.support.toy import applied

CASES = [
    ("sub(x, x)", "sub(a, a) -> (c) sub(a, b) -> (d)", [{"x": "a"}]),
    ("add(neg(x), y)", "neg(a) -> (n) add(b, n) -> (c)", [{"x": "a", "y": "b"}]),
    ("sub(neg(x), y)", "neg(a) -> (n) sub(b, n) -> (c)", []),
    ("f(x)", "f(a, b) -> (c)", []),
    ("f(x, y?)", "f(a) -> (c) f(a, b) -> (d)", [{"x": "a", "y": None}, {"x": "a", "y": "b"}]),
    ("f(_, x?, y?)\n where y != none", "f(a, b) -> (c)", []),
    ("f(x, none, y)", "f(a, _, b) -> (c) f(a, a, b) -> (d)", [{"x": "a", "y": "b"}]),
    ("f(*xs, y)", "f(a, b, c) -> (d)", [{"xs": ["a", "b"], "y": "c"}]),
    ("f(..., x, ...)", "f(a, b) -> (d)", [{"x": "a"}, {"x": "b"}]),
    (
        "f(*neg(xs))",
        "neg(a) -> (m) neg(b) -> (n) f(m, n) -> (c) f(m, a) -> (d)",
        [{"xs": ["a", "b"]}],
    ),
    ("f((neg(x) | y))", "f(a) -> (c)", [{"x": None, "y": "a"}]),
    ("sub((neg(x) | x), x)", "neg(a) -> (n) sub(n, n) -> (c)", [{"x": "n"}]),
    ("f(x, 0)", "const z = 0 const o = 1 f(a, z) -> (c) f(b, o) -> (d)", [{"x": "a"}]),
    ("f([1, n])", "const s = i64[2](1, 7) f(s) -> (c)", [{"n": 7}]),
    ("f(_, k=k)", "f(a, k=1) -> (c) f(a) -> (d)", [{"k": 1}]),
    ("f(_, k=k?)", "f(a) -> (d)", [{"k": None}]),
    ("f(_, k=(1 | 2), **rest)", "f(a, k=2, j=5) -> (c) f(a, k=3) -> (d)", [{"rest": {"j": 5}}]),
    ("f(_, k=[first, ...])", "f(a, k=[4, 5]) -> (c) f(a, k=4) -> (d)", [{"first": 4}]),
    ("f(g(x))", "g(a) -> (m, n) f(m) -> (c)", []),
    ("f(g(x) -> (_, y))", "g(a) -> (m, n) f(n) -> (c)", [{"x": "a", "y": "n"}]),
    ("f(Y: y) -> (Out: z)", "f(X: a, Y: b) -> (Out: c, Aux: d)", [{"y": "b", "z": "c"}]),
    ("while(x)", "while(a) -> (c)", [{"x": "a"}]),
    ("my.domain.f(x)", "my.domain.f(a) -> (c)", [{"x": "a"}]),
    ("f(x)\n keep g(x, y)", "f(a) -> (c) g(a, b) -> (d) g(b, c) -> (e)", [{"x": "a", "y": "b"}]),
    ("f(x)\n unless g(x)", "f(a) -> (c) f(b) -> (d) g(a) -> (e)", [{"x": "b"}]),
    ("f(x)\n keep f(x)", "f(a) -> (c) f(b) -> (d)", []),
    ("f(x)", "when(a, body=block { f(b) -> (c) })", [{"x": "b"}]),
]


@pytest.mark.parametrize(("pattern", "program", "rows"), CASES)
def test_a_pattern_binds(pattern, program, rows):
    rules = f"query found {{ keep {pattern} }}\npipeline p {{ report rows = found }}"
    assert applied(rules, program).meta["rows"] == rows


def test_a_param_in_a_pattern_compares():
    rules = "param k: int\nquery found { keep f(x, k=k) }\npipeline p { report rows = found }"
    result = applied(rules, "f(a, k=1) -> (c) f(b, k=2) -> (d)", {"k": 2})
    assert result.meta["rows"] == [{"x": "b"}]


def test_a_much_read_value_is_joined_through_its_new_readers_too():
    program = "".join(f"f(x) -> (y{i}) g(z) -> (w{i})" for i in range(40)) + "g(x) -> (w)"
    rules = """
        rule r { match f(x)
                 keep  g(x) as last
                 where last.n == none or last.n < 39
                 unless g(x) as other where (other.n or 0) > (last.n or 0)
                 replace g(x, n=(last.n or 0) + 1) }"""
    assert [op.type for op in applied(rules, program).graph].count("f") == 1


@pytest.mark.parametrize("operand", ["neg(x) | mul(x, -1)", "x | neg(x)", "abs(neg(x) | x)"])
def test_a_join_goes_through_alternatives_without_a_scan(operand, monkeypatch):
    monkeypatch.delattr("rewrite.match.joins._scan")
    program = "f(a) -> (p) f(b) -> (q) neg(a) -> (n) abs(n) -> (m) log(n) -> (u) log(m) -> (v)"
    rules = (
        f"query found {{ keep f(x)\n keep log({operand}) }}\npipeline p {{ report rows = found }}"
    )
    assert applied(rules, program).meta["rows"] == [{"x": "a"}]
