import pytest

from rewrite.cli import main
from tests.support.toy import applied

PLUGIN = """from rewrite.dialects.plain import Plain
@Plain.op()
def swap(a, b): return b, a
@Plain.op()
def turn(q, *, angle=0.0): return q
"""
TWO = "rule r { match cx(c, t) -> (c1, t1)\n match cx(c1, t1) -> (%s)\n replace (c, t)%s }"


@pytest.mark.parametrize(
    ("dialect", "rules", "words"),
    [
        ("plain", TWO % ("_, _", ""), "the op behind it stays"),
        ("plain", TWO % ("p, q", " -> (p, q)"), "no faults"),
        ("plain", "rule r: turn(q, angel=0) => q", "did you mean `angle`"),
        ("plain", "rule r: turn(q, stage=0, angle=0) => q", "no faults"),
        ("plain", "rule r: swap(a) => a", "swap has 2 operands, not 1"),
        ("plain", "rule r: swpa(a, _) => a", "did you mean `swap`"),
        (
            "plain",
            "pattern negated(x) = neg(x)\nrule r: f(negatd(a)) => a",
            "did you mean `negated`",
        ),
        ("plain", "pattern p(x, c) = mul(x, x)\nrule r: f(p(a, 1)) => a", "`c` is unused"),
        ("plain", "let n = 3\npattern p(x) = f(x, size=n)\nrule r: p(a) => a", "binds `n` anew"),
        (
            "plain",
            "pattern p(x, c) = add((p(x, c) | x), c)\nrule r: p(a, b) => f(a, b)",
            "leaves `b` none",
        ),
        ("plain", "rule r: other(a) => a", "no faults"),
        ("onnx", "rule r: Erf(x) => com.microsoft.QuikGelu(x, alfa=1.0)", "did you mean `alpha`"),
        ("onnx", "rule r: Erf(x) => com.microsoft.FastGelu(x, x, x)", "at most 2 operands"),
        ("onnx", "rule r: Erf(x) => my.domain.Anything(x, any=1)", "no faults"),
    ],
)
def test_check_names_a_slip(dialect, rules, words, tmp_path, capsys, monkeypatch):
    from rewrite.dialects.plain import Plain

    monkeypatch.setattr(Plain, "declared", Plain.declared.new_child())
    (tmp_path / "ops.py").write_text(PLUGIN)
    (tmp_path / "r.rule").write_text(f"dialect {dialect}\n{rules}\n")
    main(["check", str(tmp_path / "r.rule"), "--plugin", str(tmp_path / "ops.py")])
    assert words in "".join(capsys.readouterr())


@pytest.mark.parametrize(("place", "warns"), [("", True), ("at end", True), ("before op", False)])
def test_an_overwrite_behind_all_readers_draws_a_warning(place, warns):
    rules = (
        f"rule r {{ keep sgd(_, g) as op\n insert mean(g) -> (g) {place} }}\n"
        f"pipeline p {{ once r }}"
    )
    log = applied(rules, "grad(x) -> (g) sgd(w, g) -> (w)").log
    assert any("nothing reads the g that `r` overwrites" in e.reason for e in log) == warns
