"""`rewrite check` as a command."""

import json

import pytest

from rewrite.cli import main
from rewrite.loading import shipped_pipelines

MANY_FAULTS = """dialect onnx
def broken(x) = [x,
rule first: Rleu(x) => x
rule second {
  mach    Neg(x)
  where   x.rank = 1
}
rule third {
  match   Neg(value)
  where   broken(valeu) and value.rank < 0
  replace Abs(value)
}
pipeline p { once first, second, third, forth }
"""


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    def run(text, *options):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "x.rule").write_text(text)
        return main(["check", "x.rule", *options]), capsys.readouterr().out

    return run


def test_the_status_tells_clean_from_faulty_from_unreadable(run):
    assert run("dialect onnx\nrule a: Neg(Neg(x)) => x") == (0, "no faults found\n")
    assert run("dialect onnx\nrule a: Ngg(x) => x")[0] == 1
    assert run("dialect onnx\nrule a: Add(x, y) => x")[0] == 1
    assert run("dialect onnx\nrule a: Neg(x => x")[0] == 2
    assert run("dialect onxx")[0] == 2
    status, said = run("dialect onnx", "y.rule", "ps.asink")
    assert status == 2 and "cannot read y.rule" in said and "did you mean `ps.async`?" in said


def test_all_faults_come_at_once_and_none_that_only_follows_from_another(run):
    status, said = run(MANY_FAULTS)
    assert status == 2
    assert [line for line in said.splitlines() if not line.startswith("  ")] == [
        "x.rule:2:17: error: this `[` is never closed",
        "x.rule:3:13: error: the onnx dialect has no op `Rleu`",
        "x.rule:5:3: error: unexpected `mach`",
        "x.rule:6:18: error: unexpected `=`",
        "x.rule:10:18: error: unknown name `valeu`",
        "x.rule:10:29: warning: `third` can never fire: this is never true",
        "x.rule:13:41: error: unknown rule `forth`",
        "6 errors, 1 warning",
    ]


def test_json(run):
    status, said = run("dialect plain\nrule a: f(x) => g(x)\nrule b: g(x) => f(x)", "--json")
    report = json.loads(said)
    [finding] = report["findings"]
    assert (status, report["format"], finding["check"]) == (1, 1, "loop")
    assert (finding["file"], finding["line"], finding["column"]) == ("x.rule", 2, 6)
    assert [(other["line"], other["end_column"]) for other in finding["related"]] == [(3, 7)]
    assert (
        json.loads(run("dialect plain", "absent.rule", "--json")[1])["findings"][0]["file"] is None
    )


def test_a_folder_reports_a_shared_fault_once(run, tmp_path):
    (tmp_path / "y.rule").write_text('dialect onnx\nuse "x.rule"')
    assert run("dialect onnx\nrule a: Ngg(x) => x", ".")[1].endswith("\n1 error\n")


def test_the_shipped_pipelines_pass(capsys):
    files = sorted({str(path) for path in shipped_pipelines().values()})
    assert len(files) > 3
    assert (main(["check", *files]), capsys.readouterr().out) == (0, "no faults found\n")
