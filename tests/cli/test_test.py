import json
import shlex
from pathlib import Path

import pytest

from rewrite.cli import main

RIGHT = "rule twice: Neg(Neg(x)) => x\n"
WRONG = "rule root: Sqrt(Mul(x, x)) => x\n"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(rules, *flags, dialect="onnx"):
        Path("mine.rule").write_text(f"dialect {dialect}\n{rules}")
        status = main(["test", "mine.rule", "--examples", "12", "--seed", "1", *flags])
        return status, *capsys.readouterr()

    return run


def test_a_right_rule_passes_and_leaves_nothing_behind(command):
    status, out, err = command(RIGHT)
    assert (status, err) == (0, "")
    assert out.startswith("twice: passed on ")
    assert out.endswith("1 passed (--seed 1)\n")
    assert [path.name for path in Path().iterdir()] == ["mine.rule"]


def test_a_fault_is_shown_and_replays_until_it_is_mended(command):
    status, out, _ = command(RIGHT + WRONG)
    assert status == 1
    for words in ("counterexample", "before:", "Sqrt(", "after:", "inputs:", "difference:"):
        assert words in out
    assert "1 passed, 1 failed" in out
    flags = shlex.split(out.partition("again: rewrite test mine.rule")[2].splitlines()[0])
    status, again, _ = command(WRONG, *flags)
    assert status == 1
    assert again in out
    assert command(WRONG.replace("=> x", "=> Abs(x)"), *flags)[0] == 0


def test_json_holds_the_outcomes(command):
    status, out, _ = command(RIGHT + WRONG, "--json", "--opset", "17", "--special-values")
    found = json.loads(out, parse_constant=pytest.fail)
    assert (status, found["seed"], found["rewrite_format"]) == (1, 1, 1)
    right, wrong = found["rules"]
    assert (right["status"], right["settings"]) == ("passed", {"opset": 17})
    assert json.loads(Path(wrong["saved"]).read_text()) == wrong["counterexample"]


def test_one_rule_is_chosen_and_params_reach_it(command):
    rules = WRONG + "param k: float\nrule times: Mul(x, k) => x\n"
    assert command(rules, "--rule", "times", "-D", "k=1")[0] == 0
    assert command(rules, "--rule", "times", "-D", "k=2")[0] == 1


def test_a_rule_that_never_fires_fails(command):
    rule = "rule r {\n  match Neg(x)\n  where opset < 0\n  replace x\n}\n"
    status, out, _ = command(rule, "--opset", "21")
    assert status == 1
    assert "mine.rule:4:9: error: the rule never fired" in out
    assert "counterexample" not in out


def test_a_fault_is_shown_though_it_cannot_be_saved(command):
    status, out, err = command(WRONG, "--save", "mine.rule/inside")
    assert (status, "counterexample" in out) == (1, True)
    assert "warning: cannot write" in err


def test_plain_ops_come_from_a_plug_in(command):
    ops = "from rewrite.dialects.plain import Plain\nPlain.op('halve_it')(lambda a: a / 2)\n"
    Path("ops.py").write_text(ops)
    status, out, _ = command("rule r: halve_it(x) => x\n", "--plugin", "ops.py", dialect="plain")
    assert status == 1
    assert "rewrite test mine.rule --plugin ops.py --replay" in out


def test_a_distributing_pipeline_is_not_passed(capsys):
    assert main(["test", "ps.geo"]) == 2
    out, err = capsys.readouterr()
    assert "pull_sparse: skipped: distributed_lookup_table reaches outside the program" in out
    assert "nothing was tested" in err


@pytest.mark.parametrize(
    ("rules", "flags", "message"),
    [
        (RIGHT, ["--rule", "twise"], "did you mean `twice`?"),
        (RIGHT, ["--opset", "999"], "does not run opset 999"),
        (RIGHT, ["-D", "k=1"], "unknown parameter `k`"),
        (RIGHT, ["--replay", "absent.json"], "cannot read absent.json"),
        (RIGHT, ["--replay", "mine.rule"], "is not a saved test case"),
        ("", [], "the file has no rules"),
        ("param k: int\nrule r: Mul(x, k) => x\n", [], "the parameter `k` needs a value"),
        ('rule r {\n match Neg(x)\n replace x\n example "no.graph"\n}', [], "no example no.graph"),
    ],
)
def test_bad_input_is_explained(command, rules, flags, message):
    status, _, err = command(rules, *flags)
    assert status == 2
    assert message in err


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"rewrite_counterexample": 3}, "is of version 3"),
        ({"rewrite_counterexample": 1}, "it lacks 'before'"),
        ({"rewrite_counterexample": 1, "before": ["dialect paddle"]}, "of the paddle dialect"),
        ([], "is not a saved test case"),
    ],
)
def test_a_saved_file_is_checked(command, contents, message):
    Path("saved.json").write_text(json.dumps(contents))
    status, _, err = command(RIGHT, "--replay", "saved.json")
    assert status == 2
    assert message in err
