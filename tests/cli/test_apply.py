"""`rewrite apply`: what it says, and when it saves."""
# ruff: noqa: F811

import io
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import rewrite
from rewrite.cli import main
from rewrite.view import progress
from tests.support.seeing import (  # noqa: F401
    EXAMPLES,
    STAGED,
    TWO_STAGES,
    assert_harmless,
    cli,
    hostile_graph,
)

NEGATION = "dialect plain\nrule twice: neg(neg(x)) => x\n"
CHAIN = "input x\nneg(x) -> (a)\nneg(a) -> (b)\nexp(b) -> (y)\noutput y\n"
APPLY = "apply", "r.rule", "in.graph", "-o", "out.graph"
MLP = EXAMPLES / "mlp.onnx"


def test_it_says_what_fired_and_what_changed(cli):
    said = cli(*APPLY, r_rule=NEGATION, in_graph=CHAIN)
    assert said.out == "1 firing\n  twice  1\nmain: 3 -> 1 op\n  neg  2 -> 0\nwrote out.graph\n"
    assert not said.err


def test_it_says_when_nothing_fired(cli):
    said = cli(*APPLY, r_rule=NEGATION, in_graph="input x\nexp(x) -> (y)")
    assert said.out.startswith("no rule fired\nmain: 1 -> 1 op\n")


def test_the_startup_program_and_the_parts_are_counted(cli):
    said = cli("apply", "ps.async", EXAMPLES / "recommender", "-o", "trainer")
    assert "startup: 7 -> 7 ops\n  uniform_random  4 -> 2\n  fake_init       0 -> 2\n" in said.out
    said = cli("apply", "r.rule", "in.graph", "-o", "out", r_rule=TWO_STAGES, in_graph=STAGED)
    assert "main: 3 -> 5 ops in 2 parts" in said.out
    assert "parts\n  first   3 ops\n  second  2 ops\n" in said.out


def test_json_is_all_that_goes_to_stdout(cli):
    summary = json.loads(cli(*APPLY, "--json", r_rule=NEGATION, in_graph=CHAIN).out)
    assert summary["rewrite_format"] == 1
    assert summary["fired"] == {"twice": 1}
    assert summary["before"] == {"main": {"exp": 1, "neg": 2}}
    assert summary["after"] == {"main": {"exp": 1}}
    assert (summary["output"], summary["verified"]) == ("out.graph", None)


def test_a_piped_result_is_all_that_goes_to_stdout(cli):
    cli(*APPLY, r_rule=NEGATION, in_graph=CHAIN)
    command = [sys.executable, "-m", "rewrite", *APPLY[:-1], "/dev/stdout"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == Path("out.graph").read_text()
    assert "1 firing" in done.stderr


def test_refusals_are_brief_and_quiet_keeps_only_warnings(cli):
    rules = 'dialect plain\nrule fuse: g(f(x)) => h(x)\nrule look { keep k(_)\n warn "a k" }'
    graph = "input x\n" + "".join(
        f"f(x) -> (a{i})\ng(a{i}) -> (b{i})\nk(a{i}) -> (c{i})\n" for i in range(50)
    )
    assert cli(*APPLY, r_rule=rules, in_graph=graph).err.splitlines() == [
        "warning: a k",
        "note: fuse was refused 50 times, first at g(a0) -> (b0): "
        "a0 is still read by k(a0) -> (c0)",
        "  hint: `rewrite explain` says more",
    ]
    assert tuple(cli(*APPLY, "--quiet")) == ("", "warning: a k\n")


def test_hostile_names_cannot_steer_the_terminal(cli):
    rules = "dialect plain\nrule all { match _(x, y) as op\n warn op.type\n replace pair(x, y, x) }"
    said = cli(*APPLY, r_rule=rules, in_graph=hostile_graph())
    for text in said:
        assert "\\x1b[2J" in text
        assert_harmless(text)


def test_verify_saves_a_right_result(cli):
    assert "verified" in cli("apply", "onnx.optimize", MLP, "-o", "out.onnx", "--verify").out
    assert Path("out.onnx").is_file()


def test_verify_leaves_the_old_output_when_the_result_is_wrong(cli):
    Path("out.onnx").write_bytes(b"old")
    wrong = "dialect onnx\nrule wrong: Relu(x) => Neg(x)"
    words = "apply", "r.rule", MLP, "-o", "out.onnx", "--verify"
    said = cli(*words, "--html", "page.html", status=1, r_rule=wrong)
    assert "the result differs from the input, so out.onnx was not written" in said.err
    assert "wrote out.onnx" not in said.out
    assert Path("out.onnx").read_bytes() == b"old"
    assert sorted(os.listdir()) == ["out.onnx", "page.html", "r.rule"]
    summary = json.loads(cli(*words, "--json", status=1).out)
    assert (summary["verified"], summary["output"]) == (False, None)
    assert summary["differences"]


def test_verify_takes_programs_as_text(cli):
    text = cli("show", MLP, "--whole").out
    wrong = "dialect onnx\nrule wrong: Relu(x) => Neg(x)"
    cli(*APPLY, "--verify", status=1, r_rule=wrong, in_graph=text)
    cli("apply", "onnx.optimize", *APPLY[2:], "--verify")


@pytest.mark.parametrize("rules", [NEGATION, TWO_STAGES])
def test_what_cannot_be_verified_is_not_saved(cli, rules):
    said = cli(*APPLY, "--verify", status=2, r_rule=rules, in_graph=STAGED)
    assert "nothing says how to run f" in said.err
    assert not Path("out.graph").exists()


@pytest.mark.parametrize("page", ["in.graph", "./out.graph", "r.rule", "other.onnx"])
def test_the_page_never_takes_the_place_of_a_program(cli, page):
    said = cli(*APPLY, "--html", page, status=2, r_rule=NEGATION, in_graph=CHAIN)
    assert "names a program or its rules" in said.err
    assert Path("in.graph").read_text() == CHAIN


def test_drawing_the_steps_does_not_change_the_result(cli):
    cli("apply", "onnx.optimize", MLP, "-o", "plain.onnx")
    cli("apply", "onnx.optimize", MLP, "-o", "drawn.onnx", "--html", "page.html")
    assert Path("plain.onnx").read_bytes() == Path("drawn.onnx").read_bytes()


def test_the_plain_command_loads_nothing_heavy(tmp_path):
    words = ["apply", "ps.async", str(EXAMPLES / "recommender"), "-o", str(tmp_path / "out")]
    code = f"import sys; from rewrite.cli import main; main({words}); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    loaded = set(done.stdout.split())
    assert "rewrite.view.summary" in loaded
    assert not loaded & {"tqdm", "onnx", "paddle", "rewrite.view.page", "rewrite.view.snapshot"}


class Stream(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.isatty, self.drawn = lambda: terminal, threading.Event()

    def write(self, text):
        if "fuse" in text:
            self.drawn.set()
        return super().write(text)


@pytest.mark.parametrize(
    ("terminal", "wanted", "delay", "shown"),
    [
        (True, True, 0, True),
        (False, True, 0, False),
        (True, False, 0, False),
        (True, True, 99, False),
    ],
)
def test_the_bar_is_for_long_work_on_a_terminal(monkeypatch, terminal, wanted, delay, shown):
    monkeypatch.setattr(sys, "stderr", stream := Stream(terminal))
    monkeypatch.setattr(progress, "DELAY", delay)
    with progress.Progress(wanted) as bar:
        bar.step_began(["fuse"], "main", None)
        stream.drawn.wait(60 if shown else 0.3)
    assert ("fuse   0%|" in stream.getvalue()) if shown else not stream.getvalue()


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ('rule r { keep exp(...)\n warn "careful" }', "warning: careful"),
        ("rule r { match neg(x) -> (y)\n insert copy(x) }", "r was refused"),
        ("rule r: exp(unused) => one()", "`unused` is used only once"),
    ],
)
def test_strict_writes_nothing_after_a_refusal_or_a_warning(cli, rules, words):
    said = cli(*APPLY, "--strict", "-q", r_rule=f"dialect plain\n{rules}", in_graph=CHAIN, status=1)
    assert words in said.err and "out.graph was not written" in said.err
    assert not Path("out.graph").exists()
    cli(*APPLY)
    assert Path("out.graph").exists()


def test_strict_has_networkx_check_the_order(cli, monkeypatch):
    rules = """dialect plain
        rule r { keep exp(...) as op
                 keep neg(_) as first
                 move op before first }
        pipeline p { once r }"""
    cli(*APPLY, "--strict", r_rule=NEGATION, in_graph=CHAIN)
    monkeypatch.setattr("rewrite.ir.order.repair", lambda journal: None)
    said = cli(*APPLY, "--strict", r_rule=rules, status=1)
    assert "runs before what it needs" in said.err


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_standard_output_that_takes_nothing_is_an_error(redirection):
    command = ["sh", "-c", f'"$0" -m rewrite show "$1" {redirection}', sys.executable, MLP]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("error: cannot write to standard output: ")
    assert done.stderr.count("\n") == 1


def test_meta_json_is_json(cli):
    rules = 'dialect plain\npipeline p { report a = [float("nan"), {"b": -1e999}, 1.5] }'
    cli(*APPLY, r_rule=rules, in_graph=CHAIN)
    meta = json.loads(Path("out.graph.meta.json").read_text(), parse_constant=pytest.fail)
    assert meta["a"] == ["NaN", {"b": "-Infinity"}, 1.5]


def test_a_name_for_a_file_never_becomes_a_folder(cli):
    Path("model").mkdir()
    Path("model/__model__").write_bytes((EXAMPLES / "decoder/main.pdmodel").read_bytes())
    cli("apply", "r.rule", "model", "-o", "new.pdmodel", r_rule="dialect paddle")
    assert Path("new.pdmodel").is_file()
    said = cli("apply", "r.rule", EXAMPLES / "decoder", "-o", "both.pdmodel", status=2)
    assert "name a folder, such as both" in said.err


@pytest.mark.parametrize(
    ("flags", "types"),
    [
        (["--skip", "one"], "f g2 f"),
        (["--stop-after", "0"], "f g f"),
        (["--stop-after", "2"], "f2 g2 f"),
        (["--stop-after", "3"], "f2 g2 f2"),
    ],
)
def test_a_run_can_be_bisected(flags, types, tmp_path, capsys):
    (tmp_path / "r.rule").write_text(
        "dialect plain\nrule one: f(x) => f2(x)\nrule two: g(x) => g2(x)"
    )
    (tmp_path / "in.graph").write_text("f(a) -> (b) g(b) -> (c) f(c) -> (d)")
    words = [
        "apply",
        *(str(tmp_path / n) for n in ("r.rule", "in.graph")),
        "-o",
        str(tmp_path / "o.graph"),
    ]
    assert main([*words, *flags]) == 0
    graph = rewrite.parse_graph((tmp_path / "o.graph").read_text())
    assert " ".join(op.type for op in graph) == types
    assert str(graph) == (tmp_path / "o.graph").read_text()
    assert ("stopped after" in capsys.readouterr().err) == (flags[1] in "02")
    assert main([*words, "--skip", "on"]) == 2 and "did you mean `one`" in capsys.readouterr().err


NEARLY = "dialect onnx\nrule nearly: Relu(x) => LeakyRelu(x, alpha=0.001)"
OPEN = (
    "dialect onnx\ninput x: f32[n, 2]\nRelu(x) -> (a)\nNeg(a) -> (b)\n"
    "Add(a, b) -> (c)\nSub(c, a) -> (y)\n"
)


def test_verify_takes_a_feed_and_a_tolerance(cli):
    words = "apply", "r.rule", "in.graph", "-o", "out.onnx", "--verify"
    cli(*words, status=1, r_rule=NEARLY, in_graph=OPEN)
    cli(*words, "--tolerance", "0.05")
    np.savez("data.npz", x=np.ones((5, 2)))
    assert "agree on the fed inputs" in cli(*words, "--feed", "data.npz").out
    assert "shape [4, 2], not [5, 2]" in cli(*words, "--feed=data.npz", "--dim=n=4", status=2).err
    assert "no open dim m" in cli(*words, "--dim", "m=4", status=2).err
    assert "not an .npz file" in cli(*words, "--feed", "r.rule", status=2).err
    assert "go with --verify" in cli(*words[:-1], "--dim", "n=4", status=2).err


def test_verify_fixes_an_open_dim(cli):
    rule = "dialect onnx\nrule few: Relu(x) => Max(Slice(x, [0], [8]), 0)"
    words = "apply", "r.rule", "in.graph", "-o", "out.onnx", "--verify"
    cli(*words, r_rule=rule, in_graph=OPEN)
    cli(*words, "--dim", "n=9", status=1)


def test_verify_runs_parts_one_after_another(cli):
    words = "in.graph", "-o", "out", "-D", "cuts=a,c", "--verify"
    assert "verified" in cli("apply", "onnx.split", *words, in_graph=OPEN).out
    wrong = (
        NEARLY + '\nuse "split.rule"\npipeline p {\n run onnx.split\n on parts { once nearly } }'
    )
    assert "y: at" in cli("apply", "r.rule:p", *words, status=1, r_rule=wrong).err
