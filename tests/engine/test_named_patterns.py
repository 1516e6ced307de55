import pytest

import rewrite
from tests.support.toy import applied, ops_text

NEGATED = "pattern negated(x) = (neg(x) | mul(x, -1))\n"
SCALED = "pattern scaled(x, c) {\n match mul(x, c)\n where c.const != none\n}\n"
CHAIN = "pattern negs(x) = neg((negs(x) | x))\n"


def result(rules, text):
    return ops_text(applied(rules, text).graph)


@pytest.mark.parametrize(
    ("rules", "before", "after"),
    [
        (
            NEGATED + "rule r: add(x, negated(y)) => sub(x, y)",
            "neg(b) -> (t) add(a, t) -> (y)",
            "sub(a, b) -> (y)",
        ),
        (
            NEGATED + "rule r: negated(negated(x)) => get(x)",
            "const m = -1 mul(a, m) -> (t) neg(t) -> (y)",
            "get(a) -> (y)",
        ),
        (
            NEGATED + "rule r: negated(inc(_)) => tick()",
            "inc(a) -> (t) neg(t) -> (y)",
            "tick() -> (y)",
        ),
        (
            SCALED + "rule r: scaled(x, 2) => double(x)",
            "const k = 2 mul(k, a) -> (y)",
            "double(a) -> (y)",
        ),
        (SCALED + "rule r: scaled(x, _) => get(x)", "mul(a, b) -> (y)", "mul(a, b) -> (y)"),
        (
            SCALED + "rule r: inc((scaled(x, _) | neg(x))) => get(x)",
            "mul(a, b) -> (t) inc(t) -> (y) neg(a) -> (u) inc(u) -> (z)",
            "mul(a, b) -> (t); inc(t) -> (y); get(a) -> (z)",
        ),
        (
            "pattern square(x) = mul(x, x)\nrule r: square(neg(v)) => sq(v)",
            "neg(a) -> (t) mul(t, t) -> (y) mul(t, b) -> (z)",
            "neg(a) -> (t); mul(t, t) -> (y); mul(t, b) -> (z)",
        ),
        (
            "pattern square(x) = mul(x, x)\nrule r: square(neg(v)) => sq(v)",
            "neg(a) -> (t) mul(t, t) -> (y)",
            "sq(a) -> (y)",
        ),
        (
            (
                "pattern above(x, k) { match f(x, n=n)\n where n > k }\n"
                "rule r: above(x, 1 + 1) => g(x)"
            ),
            "f(a, n=2) -> (y) f(a, n=3) -> (z)",
            "f(a, n=2) -> (y); g(a) -> (z)",
        ),
        (
            "pattern unary = neg | inc\nrule r: (unary | get)(unary(x)) => x2(x)",
            "inc(a) -> (t) get(t) -> (y)",
            "x2(a) -> (y)",
        ),
        (
            (
                "pattern unary = neg | inc\nrule r { keep _(...) as op\n"
                " where op.type in unary\n set op.n = 1 }"
            ),
            "inc(a) -> (t) get(t) -> (y)",
            "inc(a, n=1) -> (t); get(t) -> (y)",
        ),
        (
            "pattern p(x) = (f | g)(X: x)\nrule r: p(x, Y: y, n=2) => h(x, y)",
            "g(X: a, Y: b, n=2) -> (y)",
            "h(a, b) -> (y)",
        ),
        (
            "pattern all_of(xs) = f(*xs)\nrule r: all_of([x, neg(y)]) => g(x, y)",
            "neg(b) -> (t) f(a, t) -> (y)",
            "g(a, b) -> (y)",
        ),
        (
            NEGATED + "rule r: f(*negated(xs)) => g(*xs)",
            "neg(a) -> (t) neg(b) -> (u) f(t, u) -> (y)",
            "g(a, b) -> (y)",
        ),
        (
            NEGATED + "rule r { keep negated(_) -> (y) as op\n set op.made = y.name }",
            "neg(a) -> (t)",
            'neg(a, made="t") -> (t)',
        ),
        (
            (
                "pattern low(x) = f(x) -> (lo, _) as own\nrule r { keep low(_) -> (y) as op\n"
                " set op.made = y.name }"
            ),
            "f(a) -> (t, u)",
            'f(a, made="t") -> (t, u)',
        ),
        (
            "pattern low(x) = f(x) -> (lo, _)\nrule r: low(x) => g(x)",
            "f(a) -> (t, u) output t",
            "g(a) -> (t)",
        ),
        (
            "pattern pair(x) { match neg(t)\n match inc(x) -> (t) }\nrule r: pair(x) => g(x)",
            "inc(a) -> (t) neg(t) -> (y)",
            "g(a) -> (y)",
        ),
        (
            NEGATED + "rule r { match inc(x)\n unless negated(x)\n replace get(x) }",
            "inc(a) -> (y) neg(a) -> (z) inc(b) -> (w)",
            "inc(a) -> (y); neg(a) -> (z); get(b) -> (w)",
        ),
        (
            CHAIN + "rule r: inc(negs(x)) => get(x)",
            "neg(a) -> (t) neg(t) -> (u) neg(u) -> (v) inc(v) -> (y)",
            "get(a) -> (y)",
        ),
        (
            (
                "pattern sums() = add((sums() | get(_)), (sums() | get(_)))\n"
                "rule r: inc(sums()) => tick()"
            ),
            (
                "get(a) -> (p) get(b) -> (q) add(p, q) -> (s) get(c) -> (r) add(s, r) "
                "-> (t) inc(t) -> (y)"
            ),
            "tick() -> (y)",
        ),
        (
            (
                "pattern even(x) = (neg(odd(x)) | x)\npattern odd(x) = neg(even(x))\n"
                "rule r: inc(even(get(x))) => get(x)"
            ),
            "get(a) -> (t) neg(t) -> (u) inc(u) -> (y)",
            "get(a) -> (t); neg(t) -> (u); inc(u) -> (y)",
        ),
        (
            (
                "pattern even(x) = (neg(odd(x)) | x)\npattern odd(x) = neg(even(x))\n"
                "rule r: inc(even(get(x))) => get(x)"
            ),
            "get(a) -> (t) neg(t) -> (u) neg(u) -> (v) inc(v) -> (y)",
            "get(a) -> (y)",
        ),
    ],
)
def test_a_call_stands_for_its_body(rules, before, after):
    assert result(rules, before) == after


def test_a_patterns_names_are_its_own():
    rules = "param n: int = 2\npattern p(x) { match f(x, t)\n where t.const == n }\n"
    rules += "rule r { match g(t, p(x))\n replace h(t, x) }"
    assert result(rules, "const k = 2 f(a, k) -> (u) g(b, u) -> (y)") == "h(b, a) -> (y)"


def test_under_keep_a_pattern_consumes_nothing():
    rules = "pattern pair(x) { match neg(t)\n match inc(x) -> (t) }\n"
    rules += "query q { keep pair(x) }\nrule r { keep pair(x) as op\n set op.n = list(q[0]) }"
    assert result(rules, "inc(a) -> (t) neg(t) -> (y)") == 'inc(a) -> (t); neg(t, n=["x"]) -> (y)'


def negations(count):
    steps = " ".join(f"neg(v{i}) -> (v{i + 1})" for i in range(count))
    return f"{steps} inc(v{count}) -> (y)"


def test_recursion_goes_to_its_limit_and_no_further():
    rules = CHAIN + "rule r: inc(negs(x)) => get(x)"
    assert result(rules, negations(250)) == "get(v0) -> (y)"
    with pytest.raises(rewrite.RewriteError, match=r"`negs` calls itself more than 256 times"):
        result(rules, negations(300))


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("pattern p(x) = (p(x) | neg(x))", "cannot begin with itself"),
        (NEGATED + "rule r: negated(x, y) => x", "it is `negated(x)`"),
        (NEGATED + "rule r: inc(x) => negated(x)", "a pattern cannot be made"),
        (NEGATED + "rule r: inc(x) => x where negated(x)", "`negated` is a pattern"),
        ("def negated(x) = x\nrule r: inc(negated(x)) => x", "write `pattern negated("),
        ("pattern p(x) { where x }", "first clause is a `match`"),
        ("pattern p(x) { match neg(x)\n erase x }", "a pattern only looks"),
        ("pattern p(x) { match neg(x)\n where y }", "unknown name `y`"),
        ("pattern p(x, n) { match f((p(x, *m) | x))\n let n = m }", "misplaced"),
        ("pattern p = neg(x)", "names op types"),
        ("pattern p = p | q", "one of its own types"),
        ("pattern p(x) = (x | neg(x))\nrule r: inc(p(x) as op) => x", "takes no `as`"),
        (
            "pattern p0(x) = f(x, x)\n"
            + "".join(f"pattern p{i + 1}(x) = f(p{i}(x), p{i}(x))\n" for i in range(18)),
            "too large",
        ),
    ],
)
def test_a_mistake_is_named(rules, words):
    with pytest.raises(rewrite.RewriteError) as caught:
        applied(rules, "neg(a) -> (y)")
    assert words in str(caught.value)


def test_a_let_binds_a_parameter_or_compares_with_it():
    rules = "pattern p(x, n) { match f(x) as op\n let n = op.n + 1 }\n"
    rules += "rule r: g(p(x, n), p(_, n), p(_, 2), p(_, _), p(_, _)) => h(x, n=n)"
    text = (
        "f(a, n=1) -> (p) f(a, n=%d) -> (q) f(a, n=1) -> (r) f(a, n=5) -> (s) "
        "g(p, q, r, s, r) -> (y)"
    )
    assert result(rules, text % 1) == "h(a, n=2) -> (y)"
    assert "h(" not in result(rules, text % 2)


def test_a_list_can_be_given_for_a_run_that_the_pattern_looks_at():
    rules = (
        "pattern many(xs) { match f(*xs)\n where len(xs) > 1 }\nrule r: many([neg(x), ...]) => g(x)"
    )
    text = "neg(a) -> (t) f(t, b) -> (y) neg(a) -> (u) f(u) -> (z)"
    assert result(rules, text) == "g(a) -> (y); neg(a) -> (u); f(u) -> (z)"
