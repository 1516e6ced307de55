"""The checks that set rules against each other, and the engine's own word on what they claim."""

import pytest

import rewrite
from rewrite.lint.unification import Unifier


def rules(*bodies, steps=None):
    """Each is `pattern => result`, or `pattern if condition => result`. They are named a, b, c."""
    text = ""
    for name, body in zip("abc", bodies, strict=False):
        left, result = body.split(" => ")
        pattern, _, condition = left.partition(" if ")
        where = f"  where {condition}\n" if condition else ""
        text += f"rule {name} {{\n  match {pattern}\n{where}  replace {result}\n}}\n"
    return text + (f"pipeline p {{\n{steps}\n}}\n" if steps else "")


def apply(text, ops, tmp_path):
    path = tmp_path / "x.graph"
    path.write_text(f"dialect onnx\ninput x: f32[2, 2]\ninput y: f32[2, 2]\n{ops}\n")
    return rewrite.parse(f"dialect onnx\n{text}").apply(path)


SHADOWED = [
    (rules("Neg(Neg(x)) => x", "Neg(Neg(y)) => Abs(y)"), "Neg(x) -> (t)\nNeg(t) -> (z)"),
    (rules("Sub(x, y) => Max(x, y)", "Sub(x, x) => x"), "Sub(x, x) -> (z)"),
    (
        rules("Add(Neg(x), y) => Sub(y, x)", "Add(x, Neg(y)) => Sub(x, y)"),
        "Neg(y) -> (t)\nAdd(x, t) -> (z)",
    ),
    (rules("Abs(x) if x.rank > 1 => x", "Abs(x) if x is f32[_, _] => Neg(x)"), "Abs(x) -> (z)"),
    (rules("(Abs | Neg)(x) => x", "Abs(x) => Relu(x)"), "Abs(x) -> (z)"),
    (rules("Abs(x) => x", "Neg(x) => x", "(Abs | Neg)(x) => Relu(x)"), "Abs(x) -> (z)"),
    (rules("Softmax(x, axis=_) => x", "Softmax(x, axis=1) => x"), "Softmax(x, axis=1) -> (z)"),
    (rules("Sum(*xs) => Max(*xs)", "Sum(x, y) => Add(x, y)"), "Sum(x, y) -> (z)"),
    (rules("Abs(Neg(x)) => Abs(x)", "Neg(x) => Relu(x)"), "Neg(x) -> (t)\nAbs(t) -> (z)"),
    (rules("Abs(x) => x", "Abs(x) => Neg(x)", steps="once a, b"), "Abs(x) -> (z)"),
    (rules("Abs(x) => x", "Abs(x) => Neg(x)", steps="repeat b, a"), "Abs(x) -> (z)"),
]


@pytest.mark.parametrize(("text", "ops"), SHADOWED)
def test_a_shadowed_rule_is_found_and_does_not_fire(check, tmp_path, text, ops):
    [(name, said)] = check(text)
    assert name == "shadowed" and "can never fire: it is shadowed by" in said and "note:" in said
    fired = {event.rule for event in apply(text, ops, tmp_path).log if event.kind == "fired"}
    assert fired and said.split("`")[1] not in fired


LOOPS = [
    (  # Add commutes, so the result matches again.
        rules("Add(Add(x, y), z) => Add(x, Add(y, z))"),
        "Add(x, y) -> (t)\nAdd(t, y) -> (z)",
        "`a` keeps firing on its own result",
    ),
    (
        rules("Sub(x, y) => Add(x, Neg(y))", "Add(x, Neg(y)) => Sub(x, y)"),
        "Sub(x, y) -> (z)",
        "`a` and `b` undo each other",
    ),
    (
        rules("Abs(x) => Neg(x)", "Neg(x) => Relu(x)", "Relu(x) => Abs(x)"),
        "Abs(x) -> (z)",
        "`a`, `b` and `c` undo each other",
    ),
    (
        rules("Abs(x) if x is f32[...] => Neg(x)", "Neg(x) if x.rank == 2 => Abs(x)"),
        "Abs(x) -> (z)",
        "Abs(x) => Neg(x) => Abs(x)",
    ),
    (
        rules("Mul(x, 2) => Add(x, x)", "Add(x, x) => Mul(2, x)"),
        "Add(x, x) -> (z)",
        "`a` and `b` undo each other",
    ),
    (rules("Sub(x, y) => Sub(y, x)"), "Sub(x, y) -> (z)", "`a` keeps firing on its own result"),
    (rules("Abs(x) => Abs(Neg(x))"), "Abs(x) -> (z)", "`a` keeps firing on its own result"),
    (
        rules("Sub(x, y) => Add(x, Neg(y))", "Add(x, y) => Sub(x, Neg(y))"),
        "Sub(x, y) -> (z)",
        "undo or feed each other",
    ),
    (
        rules(
            "Neg(Transpose(x, perm=p)) => Transpose(Neg(x), perm=p)",
            "Transpose(Neg(x), **rest) => Neg(Transpose(x, **rest))",
        ),
        "Transpose(x, perm=[1, 0]) -> (t)\nNeg(t) -> (z)",
        "`a` and `b` undo each other",
    ),
]


@pytest.mark.parametrize(("text", "ops", "words"), LOOPS)
def test_a_loop_is_found_and_does_not_settle(check, tmp_path, monkeypatch, text, ops, words):
    [(name, said)] = check(text)
    assert name == "loop" and words in said
    assert said.count("note:") == text.count("rule ") - 1
    monkeypatch.setenv("REWRITE_MAX_FIRINGS", "10")
    with pytest.raises(rewrite.RewriteError, match="do not settle"):
        apply(text, ops, tmp_path)


@pytest.mark.parametrize(
    ("text", "example"),
    [
        (
            rules("Sub(Abs(x), y) => Max(x, y)", "Sub(x, Abs(y)) => Min(x, y)"),
            "Sub(Abs(x), Abs(y))",
        ),
        (rules("Abs(x) if x.rank == 2 => x", "Abs(x) if x.dtype == f32 => Neg(x)"), "Abs(x)"),
        (rules("Pow(x, 2) => Mul(x, x)", "Pow(Abs(x), y) => Min(x, y)"), "Pow(Abs(x), 2)"),
    ],
)
def test_an_overlap_points_at_both_rules_and_shows_where(check, text, example):
    [(name, said)] = check(text)
    assert name == "overlap" and "`a` and `b` overlap" in said
    assert f"both match {example};" in said and "x.rule:2:6: note" in said
    assert check(text + "pipeline p { repeat a, b }") == []


@pytest.mark.parametrize(
    "text",
    [
        rules("Sub(x, x) => x", "Sub(x, y) => Max(x, y)"),
        rules("Abs(x) if x.rank == 2 => x", "Abs(x) => Neg(x)"),
        rules("Abs(x) if x.rank == 2 => x", "Abs(x) if x.rank > 2 => Neg(x)"),
        rules("Abs(x) if x.persistable => x", "Abs(x) if x.is_input => Neg(x)"),
        rules("Pow(x, 1) => x", "Pow(x, 2) => Mul(x, x)"),
        rules("Softmax(x, axis=0) => x", "Softmax(x, axis=1) => Neg(x)"),
        rules("Add(x, 0) => x", "Add(Neg(x), y) if y.const == none => Sub(y, x)"),
        # Either order ends in the same graph.
        rules("Mul(Neg(x), y) => Neg(Mul(x, y))", "Mul(x, 1) => x"),
        # The first fails where the operand is no constant.
        rules("Div(x, y) => Mul(x, 1 / y.const)", "Div(x, y) => Mul(x, Reciprocal(y))"),
        # The first is blocked where something else reads the inner result.
        rules("Neg(Neg(x)) => Abs(x)", "Neg(Neg(x)) => x", steps="repeat a, b"),
        rules("Abs(x) => Neg(x)", "Neg(x) => Abs(x)", steps="once a, b"),
        rules("Abs(x) => Neg(x)", "Neg(x) => Abs(x)", steps="repeat a\nrepeat b"),
        rules("Abs(x) => x", "Abs(x) => Neg(x)", steps="repeat a, b\nrepeat b, a"),
        rules("Abs(x) if opset < 20 => Neg(x)", "Neg(x) if opset >= 20 => Abs(x)"),
        rules("Add(x, y) if x.const != none and y.const == none => Add(y, x)"),
        rules("Softmax(x, axis=k) => Softmax(x, axis=k % x.rank)"),
        rules("Sub(Sub(x, y), z) => Sub(x, Add(y, z))"),
        rules("Abs(x) => Neg(Neg(x))", "Neg(x) => Relu(Relu(x))", "Relu(x) => Exp(Exp(x))"),
    ],
)
def test_rules_that_get_along_pass(check, text):
    assert check(text) == []


def test_conflicts_in_other_dialects(check):
    swapped = rules(
        "elementwise_sub(X: x, Y: y, axis=-1) => elementwise_add(X: x, Y: sin(X: y))",
        "elementwise_add(X: sin(X: y), Y: x, axis=-1) => elementwise_sub(X: x, Y: y)",
    )
    assert [name for name, _ in check(swapped, "paddle")] == ["loop"]
    assert [name for name, _ in check(rules("f(x) => g(x)", "g(x) => f(x)"), "plain")] == ["loop"]


def test_with_a_pipeline_named_only_its_rules_are_judged(check):
    text = rules("Abs(x) => Neg(x)", "Neg(x) => Abs(x)", steps="repeat a, b")
    text += "pipeline q { repeat a }"
    assert [name for name, _ in check(text, entry="p")] == ["loop"]
    assert [name for name, _ in check(text, entry="q")] == []


@pytest.mark.parametrize(
    "text",
    [
        rules(
            "Sum(Neg(x), y, z) => Sub(Add(y, z), x)", "Sum(y, z, Neg(Abs(x))) => Add(x, Add(y, z))"
        ),
        rules("Neg(i8) => Mul(i8, -1)", "Neg(Abs(x)) => Min(x, Neg(x))"),
    ],
    ids=["three operands commute", "a dtype's name binds an operand"],
)
def test_the_checks_read_a_pattern_as_the_engine_does(check, text):
    assert "shadowed" in [name for name, _ in check(text)]


@pytest.mark.parametrize(
    "rule",
    [
        "conv(x, size=n) => c{0}(x) where n == {0}",
        "conv(x, size={0}) => c{0}(x)",
        "conv(f{0}(x)) => x",
    ],
)
def test_rules_that_a_constant_tells_apart_are_not_tried_against_each_other(
    check, rule, monkeypatch
):
    tries, solve = [], Unifier._solve
    monkeypatch.setattr(
        Unifier, "_solve", lambda *given, **more: tries.append(1) or solve(*given, **more)
    )
    text = "".join(f"rule r{n}: {rule.format(n)}\n" for n in range(100, 160))
    found = check(f"{text}rule again: {rule.format(130)}", "plain")
    assert [name for name, said in found if "`again` can never fire" in said] == ["shadowed"]
    assert len(tries) < 4 * 60


def test_a_rule_that_overlaps_with_many_gets_one_warning(check):
    text = "".join(f"rule r{n}: conv(x, a{n}=1) => c{n}(x)\n" for n in range(12))
    assert [name for name, _ in check(text, "plain")].count("overlap") == 11
