import json
from pathlib import Path

import pytest

import rewrite
from rewrite.cli import main
from rewrite.loading import load_program
from rewrite.testing.expectations import run_test

ROOT = Path(__file__).parents[2]
HEAD = """dialect plain
param k: int = 1
rule subtract: add(x, neg(y)) => sub(x, y, k=k)
rule grow { keep f(x) as op
  require x.name != "bad", "no bad input"
  warn "growing"
  insert log(x) before op }
"""
GIVEN = 'given """\n neg(b) -> (t)\n add(a, t) -> (y)\n """\n'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(body, *flags):
        Path("t.rule").write_text(f"{HEAD}test t {{\n{body}\n}}\n")
        status = main(["test", "t.rule", "--examples", "1", *flags])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    "body",
    [
        GIVEN + 'expect """ sub(a, b, k=1) -> (y) """',
        GIVEN + 'apply subtract\nwith k = 2\nexpect """ sub(a, b, k=2) -> (y) """',
        GIVEN + "apply grow\nexpect unchanged",
        'given """ f(bad) -> (y) """\nexpect refused "no bad"',
        'given """ f(a) -> (y) """\napply once grow\nexpect warning "growing"',
    ],
)
def test_a_right_expectation_passes(run, body):
    status, said = run(body)
    assert status == 0 and "test t: passed" in said


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (GIVEN + 'expect """ sub(b, a, k=1) -> (y) """', "~ sub(a, b, k=1) -> (y)"),
        (GIVEN + 'expect """ mul(a, b) -> (y) """', "- mul(a, b) -> (y)"),
        (GIVEN + 'expect """ sub(a, b, k=1) -> (z) """', "not as expected"),
        (GIVEN + "expect unchanged", "+ sub(a, b, k=1) -> (y)"),
        (GIVEN + 'expect refused "anything"', "no refusal has these words"),
        (GIVEN + 'expect warning "anything"', "no warning has these words"),
        (GIVEN, "expects nothing"),
        ('given """ f(bad) -> (y) """\nexpect refused "other"', "refused in other words"),
        ('given """ f(bad) -> (y) """\nexpect unchanged', "no bad input"),
    ],
)
def test_a_wrong_expectation_fails_and_says_why(run, body, words):
    status, said = run(body)
    assert status == 1 and "test t: FAILED" in said and words in said
    assert json.loads(run(body, "--json")[1])["tests"][0]["status"] == "failed"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('given """\n neg(b) -> (t\n add(a, t)\n """\nexpect unchanged', "t.rule:11:2: error"),
        ('given "neg(a) -> (b)"\nexpect unchanged', 'text goes in """'),
        ('given """ neg(a)', '`"""` is never closed'),
        ("expect unchanged", "is given no program"),
        (GIVEN + "apply subtrct", "did you mean `subtract`"),
        (GIVEN + "with kk = 1", "unknown parameter `kk`"),
        (GIVEN + "expect nothing", "`expect` takes a program"),
    ],
)
def test_a_mistake_in_a_test_is_bad_input(run, body, words):
    status, said = run(body)
    assert status == 2 and words in said


@pytest.mark.parametrize("rest", ["", "expect", 'expect """ """', 'expect """ old() -> (y) """'])
def test_update_fills_the_result_in(run, rest):
    assert run(GIVEN + rest, "--update") == (0, "test t: updated\n")
    assert 'expect """\n    sub(a, b, k=1) -> (y)\n  """\n}' in Path("t.rule").read_text()
    assert main(["test", "t.rule", "--examples", "1"]) == 0


def test_update_keeps_a_comment(run):
    run(GIVEN + "# fill in the expect", "--update")
    assert "# fill in the expect\n  expect" in Path("t.rule").read_text()


def test_update_leaves_other_expectations_and_line_ends_alone(run):
    assert run(GIVEN + "expect unchanged", "--update")[0] == 1
    assert Path("t.rule").read_text().endswith("expect unchanged\n}\n")
    Path("t.rule").write_bytes(f"{HEAD}test t {{\n{GIVEN}}}\n".replace("\n", "\r\n").encode())
    assert main(["test", "t.rule", "--update"]) == 0
    written = Path("t.rule").read_bytes()
    assert b"expect" in written and written.count(b"\n") == written.count(b"\r\n")


def test_a_program_can_be_a_file(run):
    Path("in.graph").write_text("neg(b) -> (t) add(a, t) -> (y)")
    Path("out.graph").write_text("sub(a, b, k=1) -> (y)")
    assert run('given "in.graph"\nexpect "out.graph"')[0] == 0


def test_a_changed_constant_is_a_difference(tmp_path):
    text = '''dialect onnx
    rule halve: Div(x, c) => Mul(x, 1 / c.const)
    test t { given """ input x: f32[2]  const c = f32[](4.0)  Div(x, c) -> (y) """
      expect """ const k = f32[](%s)  Mul(x, k) -> (y) """ }'''
    for number, passes in (("0.25", True), ("0.5", False)):
        module = rewrite.api.program_of(rewrite.parse(text % number)).module
        assert (not run_test(module, module.tests["t"], {}).faults) == passes


SHIPPED = [p for p in sorted(ROOT.glob("rules/*/*.rule")) if "\ntest " in p.read_text()]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_shipped_files_pass_their_tests(path):
    module = load_program(path).module
    verdicts = [run_test(module, test, {}) for test in module.tests.values()]
    assert verdicts and [str(verdict) for verdict in verdicts if verdict.faults] == []


def test_each_construct_is_fuzzed_through(tmp_path, capsys):
    (tmp_path / "r.rule").write_text("""dialect onnx
    pattern negated(x) = (Neg(x) | Mul(x, -1))
    pattern copies(x) = Identity((copies(x) | x))
    pattern scaled(x, c) { match Mul(x, c)
      where c.const != none and x.dtype == f32 }
    action difference(a, b) -> (y) { insert Sub(a, b) -> (y) }
    rule right: Add(x, negated(y)) => difference(x, y)
    rule deep: Neg(copies(Neg(x))) => x
    rule guarded: Neg(scaled(x, c)) => Mul(x, -c.const)
    rule wrong: Add(x, negated(y)) => difference(y, x)""")
    main(
        [
            "test",
            str(tmp_path / "r.rule"),
            "--seed",
            "1",
            "--examples",
            "40",
            "--json",
            "--save",
            str(tmp_path),
        ]
    )
    found = {each["rule"]: each["status"] for each in json.loads(capsys.readouterr().out)["rules"]}
    assert found == {"right": "passed", "deep": "passed", "guarded": "passed", "wrong": "failed"}
