import pytest

import rewrite
from tests.support.toy import applied, ops_text

MINUS = "action minus(a, b) -> (y) { insert sub(a, b) -> (y) }\n"
TWO = "action twice(x) -> (y) { insert inc(x) -> (t)\n insert inc(t) -> (y) }\n"
SYNC = "action sync(x) -> (x) { insert wait(x) -> (x) }\n"
EITHER = """action scaled(x, k) -> (y) {
  if k == 1 { let y = x } else { insert scale(x, by=k) -> (y) }
}
"""


@pytest.mark.parametrize(
    ("rules", "before", "after"),
    [
        (MINUS + "rule r: f(x, z) => minus(z, x)", "f(a, b) -> (out)", "sub(b, a) -> (out)"),
        (
            MINUS + "rule r: f(x, z) => minus(b=z, a=neg(x))",
            "f(a, b) -> (out)",
            "neg(a) -> (a_1); sub(a_1, b) -> (out)",
        ),
        (
            MINUS + "rule r: f(x, z) => neg(minus(x, minus(z, x)))",
            "f(a, b) -> (out)",
            "sub(b, a) -> (b_1); sub(a, b_1) -> (minus_out); neg(minus_out) -> (out)",
        ),
        (
            TWO + "rule r: f(x) => twice(x, n=1)",
            "f(a) -> (b)",
            "inc(a, n=1) -> (t); inc(t, n=1) -> (b)",
        ),
        (
            "action dup(x) -> (p, q) { let p, q = [x, x] }\nrule r: f(x) => dup(x)",
            "f(a) -> (b, c) g(b, c) -> (y)",
            "g(a, a) -> (y)",
        ),
        (
            (
                "action buf(x) -> (y) { fresh y like x\n insert copy(x) -> (y) }\n"
                "rule r: f(x) => buf(x)"
            ),
            "f(a) -> (b)",
            "copy(a) -> (b)",
        ),
        (
            (
                "action each(xs) -> (ys) { for x in xs { insert neg(x) -> (ys) } }\n"
                "rule r: f(*xs) => each(xs)"
            ),
            "f(a, b) -> (p, q) g(p, q) -> (y)",
            "neg(a) -> (ys); neg(b) -> (ys_1); g(ys, ys_1) -> (y)",
        ),
        (
            (
                "action centred(x) -> (y) { insert sub(x, mean(x)) -> (y) }\n"
                "rule r: f(x) => centred(x, n=1)"
            ),
            "f(a) -> (b)",
            "mean(a, n=1) -> (mean_out); sub(a, mean_out, n=1) -> (b)",
        ),
        (TWO + "rule r: f(t) => twice(t)", "f(a) -> (out)", "inc(a) -> (t); inc(t) -> (out)"),
        (
            TWO + "rule r { match f(x) -> (v)\n replace twice(x) -> (v) as op\n set op.n = 1 }",
            "f(a) -> (out)",
            "inc(a) -> (t); inc(t, n=1) -> (out)",
        ),
        (
            TWO
            + (
                "rule r { keep g(x) as op\n insert twice(x) -> (v) before op\n"
                " redirect x to v in op }"
            ),
            "f(a) -> (b) g(a) -> (out)",
            "f(a) -> (b); inc(a) -> (t); inc(t) -> (v); g(v) -> (out)",
        ),
        (
            SYNC + "rule r { keep f(_) -> (v) as op\n insert sync(v) after op\n insert log(v) }",
            "f(a) -> (b) g(b) -> (out)",
            "f(a) -> (b); wait(b) -> (b); log(b); g(b) -> (out)",
        ),
        (
            (
                "action zeroed(x) -> (y) { insert zero() -> (y)\n insert fill(y, x) -> (y) }\n"
                "rule r: f(x) => zeroed(x)"
            ),
            "f(a) -> (b) g(b) -> (out)",
            "zero() -> (b); fill(b, a) -> (b); g(b) -> (out)",
        ),
        (
            (
                "action halves(x) -> (lo, hi) { insert low(x) -> (lo)\n"
                " insert high(x) -> (hi) }\nrule r: f(x) => halves(x)"
            ),
            "f(a) -> (p, q)",
            "low(a) -> (p); high(a) -> (q)",
        ),
        (
            EITHER + "rule r: f(x, k=k) => scaled(x, k)",
            "f(a, k=1) -> (b) f(b, k=2) -> (out)",
            "scale(a, by=2) -> (out)",
        ),
        (
            TWO
            + "action four(x) -> (y) { insert twice(twice(x)) -> (y) }\nrule r: f(x) => four(x)",
            "f(a) -> (out)",
            "inc(a) -> (t); inc(t) -> (x); inc(x) -> (t_1); inc(t_1) -> (out)",
        ),
        (MINUS + "rule r: f(x, z) => minus(x, z.const)", "f(a, b) -> (out)", "f(a, b) -> (out)"),
        (
            (
                "action tell(x) { insert log(x) }\nrule r { keep f(x) as op\n"
                " insert tell(x) as told after op\n set told.n = 1 }"
            ),
            "f(a) -> (out)",
            "f(a) -> (out); log(a, n=1)",
        ),
        (
            (
                "action bump(n) { let n = n + 1\n insert note(n=n) }\n"
                "rule r { keep f(_, n=n) as op\n insert bump(n)\n set op.m = n }"
            ),
            "f(a, n=1) -> (out)",
            "f(a, n=1, m=1) -> (out); note(n=2)",
        ),
    ],
)
def test_a_call_stands_for_its_clauses(rules, before, after):
    assert ops_text(applied(rules + "\npipeline p { once r }", before).graph) == after


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        (MINUS + "rule r: f(x) => minus(x)", "it is `minus(a, b)`"),
        (MINUS + "rule r: f(x) => minus(x, x, C: x)", "no such parameter"),
        (MINUS + "rule r: f(x) => minus(x, x) -> (p, q)", "it gives `-> (y)`"),
        (MINUS + "rule r: minus(x, z) => x", "is an action, which cannot be matched"),
        ("action a(x) -> (y) { insert log(x) }", "nothing gives `y` a value"),
        ("action a(x) { insert a(x) }", "`a` calls itself"),
        ("action a(x) { insert log(z) }", "unknown name `z`"),
        ("action a(x) { insert log(x) }\nrule r: f(x) => a(x)", "no result to replace with"),
    ],
)
def test_a_mistake_is_named(rules, words):
    with pytest.raises(rewrite.RewriteError) as caught:
        applied(rules, "neg(a) -> (y)")
    assert words in str(caught.value)


def test_an_action_cannot_take_an_ops_name():
    with pytest.raises(rewrite.RewriteError, match="has an op `Neg`"):
        rewrite.parse("dialect onnx\naction Neg(x) -> (y) { insert Abs(x) -> (y) }")


def test_a_result_that_overwrites_an_argument_does_not_change_the_parameter():
    rules = """action residual(x) -> (y) { insert f(x) -> (y)\n insert add(y, x) -> (y) }
    rule r { keep grad(_) -> (g) as op\n insert residual(g) -> (g) after op }
    pipeline p { once r }"""
    assert [e.kind for e in applied(rules, "grad(a) -> (t) use(t) -> (z)").log] == ["refused"]
