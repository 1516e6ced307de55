"""Expressions become Python source, which has limits and a syntax of its own."""

import pytest

from rewrite.eval import source
from tests.eval.test_expressions import evaluated
from tests.support.toy import applied


def nested(template, core, depth):
    for _ in range(depth):
        core = template.format(core)
    return core


LOOPS = " ".join(f"for a{n} in [a{n - 1}]" for n in range(1, 30))
LARGE = {
    "a long sum": (" + ".join(["x.rank"] * 3000), 6000),
    "a long or": (" or ".join(f"x.rank == {n}" for n in range(3, 1000)) + " or 7", 7),
    "a long and": (" and ".join(["x.rank"] * 1000), 2),
    "a long list": ("len([" + ", ".join(["x"] * 3000) + "])", 3000),
    "many loops": (f"[a0 + a29 for a0 in [1, 2] {LOOPS} if a29 > 1]", [4]),
    "many loops in any": (f"any(a29 == 2 for a0 in [1, 2] {LOOPS})", True),
    "deep calls": (nested("abs({})", "-3", 25), 3),
    "deep logic": (nested("(u.rank == 1 or x is f32[_, 3] and {})", "5", 14), 5),
    "deep lists": (nested("[{} for i in [1]][0]", "i", 12), 1),
    "deep alternatives": (f"x is f32[_, {nested('(1 | {})', '3', 55)}]", True),
    "a chain of fields": ("x" + ".readers[0].operands[0]" * 14 + ".name", "x"),
}


@pytest.mark.parametrize("name", LARGE)
def test_pythons_limits_on_nesting_are_not_the_languages(name):
    expression, wanted = LARGE[name]
    assert evaluated(expression) == wanted


def test_no_text_of_the_users_goes_into_the_source(monkeypatch):
    texts, compiled = [], source._compiled
    monkeypatch.setattr(source, "_compiled", lambda text: texts.append(text) or compiled(text))
    result = applied(
        r"""
        def zebra_def(zebra_a) = [zebra_i.zebra_k for zebra_i in [zebra_a]
          if zebra_i.zebra_k == "zebra'\n{}"]
        rule zebra_rule {
          match   zebra_op(zebra_x, zebra_k="zebra'\n{}") as zebra_it
          where   zebra_def(zebra_it) and zebra_x is f32[zebra_n]
          replace zebra_new(zebra_x, zebra_j=f"zebra{zebra_n}", zebra_m=max([1], default=2))
        }""",
        'input x: f32[3]\nzebra_op(x, zebra_k="zebra\'\\n{}") -> (y)',
    )
    assert [op.attrs["zebra_j"] for op in result.graph] == ["zebra3"]
    assert any("env[" in text for text in texts)
    assert not any("zebra" in text for text in texts)


def test_a_name_of_pythons_is_an_ordinary_name():
    assert evaluated("[cx + env + found for cx, env, found in [[1, 2, 3]]]") == [6]
