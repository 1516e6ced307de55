"""`--verify` fails on a wrong result, says why, and leaves nothing behind."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import paddle
import pytest

import rewrite
from rewrite.cli import main
from rewrite.eval.data import exported
from rewrite.runtime.trial import Trial
from tests.support.jobs import started
from tests.support.trainable import WIDTH, clicks, dense, on, regression, saved, tagger
from tests.support.verified import agrees, verdict, workers

DATA_PARALLEL = 'use "data_parallel.rule"\n'
DROPPED = "rule spoil { keep c_allreduce_sum(...) as op\n erase op }"
UNAVERAGED = "rule spoil { keep scale(..., scale=0.5) as op\n set op.scale = 1.0 }"
TWO = {"endpoints": workers(2)}
DOUBLED = """dialect paddle
use "ps.rule"
rule double {
  keep   send(X: [g, ...]) as op
  insert scale(X: g, scale=2.0, op_role=1) -> (Out: g) before op
}
pipeline spoiled {
  run leave_to_server
  run ps.send
  once double
  run save_trainer
}
"""


def spoiled(rule, where="parts"):
    return (
        f"{DATA_PARALLEL}{rule}\npipeline spoiled {{\n run data.parallel\n"
        f" on {where} {{ once spoil }} }}"
    )


def difference(rules, folder, **options):
    return "\n".join(verdict(rules, folder, **options).differences)


def test_a_doubled_gradient_exits_with_1_and_writes_nothing(tmp_path, capsys):
    (tmp_path / "bad.rule").write_text(DOUBLED)
    folder, out = saved(clicks, tmp_path / "in"), tmp_path / "out"
    rules = f"{tmp_path}/bad.rule:spoiled"
    assert main(["apply", rules, str(folder), "-o", str(out), "--verify"]) == 1
    assert "fc.b, after step 1: at [0] it was" in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.parametrize(
    "rule",
    [
        DROPPED,
        UNAVERAGED,
    ],
    ids=["a dropped all-reduce", "a sum in place of a mean"],
)
@pytest.mark.parametrize("model", [regression, tagger])
def test_faults_of_data_parallelism(rule, model, tmp_path):
    rules = spoiled(rule)
    assert "on rank0, after step 1" in difference(rules, saved(model, tmp_path), **TWO)


def test_a_sum_in_place_of_a_mean_shows_through_adam(tmp_path):
    folder = saved(regression, tmp_path, finish=paddle.optimizer.Adam(0.01))
    assert "after step 1" in difference(spoiled(UNAVERAGED), folder, **TWO)


def test_an_all_reduce_dropped_on_one_rank_does_not_hang(tmp_path):
    rules = spoiled(DROPPED, '"rank1"')
    assert difference(rules, saved(regression, tmp_path), **TWO)


def test_copies_must_start_alike(tmp_path):
    rule = "rule spoil { keep uniform_random(...) as op\n set op.seed = 1 + own_rank() }"
    rules = f"""use "data_parallel.rule" without start_alike
    rule start_alike {{ warn "no broadcast" }}
    {rule}
    pipeline p {{
      run data.parallel
      if seeds {{ on parts {{ on startup {{ once spoil }} }} }}
    }}
    param seeds: bool"""
    folder = saved(regression, tmp_path)
    assert "nothing broadcasts the initial weights" in agrees(rules, folder, seeds=False, **TWO)
    found = difference(rules, folder, seeds=True, **TWO)
    assert "starts with other numbers on rank1 than on rank0" in found


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("on startup { once wider }", "is now drawn by uniform_random(min="),
        ("once thinner", "was drawn by dropout(dropout_prob=0.2)"),
    ],
)
def test_another_distribution_is_a_difference(step, message, tmp_path):
    rules = f"""rule wider {{ keep uniform_random(...) as op\n set op.max = 100.0 }}
    rule thinner {{ keep dropout(...) as op\n set op.dropout_prob = 0.9 }}
    pipeline p {{ {step} }}"""
    assert message in difference(rules, saved(tagger, tmp_path))


def two_values_cross():
    with on(0):
        x = paddle.static.data("x", [-1, WIDTH])
        gate, value = dense(x, "gate", WIDTH), dense(x, "value", WIDTH)
    with on(1):
        loss = paddle.mean(paddle.square(paddle.tanh(gate) - dense(value, "out", WIDTH)))
    paddle.optimizer.SGD(0.1).minimize(loss)


def test_two_swapped_transfers(tmp_path):
    folder, params = saved(two_values_cross, tmp_path), TWO | {"num_micro_batches": 2}
    agrees("pipeline.train", folder, **params)

    def swap(unit):
        forward = unit.parts["rank0/forward"]
        lines = str(forward.graph).split("\n")
        sends = [line for line in lines if line.startswith("send_v2")]
        kept = [
            line for line in lines if line and line not in sends and not line.startswith("output")
        ]
        forward.graph = rewrite.parse_graph("\n".join([*kept, *reversed(sends)]))

    assert "the loss" in difference("pipeline.train", folder, spoil=swap, **params)


@pytest.mark.parametrize("missed", [["forward", "backward"], ["backward"]])
def test_a_missed_micro_batch(missed, tmp_path):
    def miss(unit):
        for meta in (unit.parts[name].meta for name in ("rank0", "rank1")):
            jobs = zip(meta["jobs"], exported(meta["jobs"]), strict=True)
            meta["jobs"] = tuple(
                job for job, x in jobs if x["micro_batch"] != 1 or x["type"] not in missed
            )

    folder = saved(regression, tmp_path)
    found = difference("pipeline.train", folder, spoil=miss, num_micro_batches=4, **TWO)
    assert "step 1" in found


def test_a_loss_that_is_no_mean_is_named_as_the_cause(tmp_path):
    found = difference("data.parallel", saved(regression, tmp_path, paddle.sum), **TWO)
    assert "the input's loss is not a mean over its examples" in found


def test_one_program_for_all_ranks(tmp_path):
    rules = """param nranks: int = 3
    rule reduce {
      keep   sgd(Grad: g) as op
      insert c_allreduce_sum(X: g, ring_id=0) -> (Out: g) before op
      insert scale(X: g, scale=1 / nranks) -> (Out: g) before op
    }
    rule share {
      keep   uniform_random() -> (Out: w)
      insert c_broadcast(X: w, root=0, ring_id=0) -> (Out: w) at end
    }
    pipeline p {
      once reduce
      on startup { once share }
    }"""
    assert "on 3 ranks" in agrees(rules, saved(regression, tmp_path))


def test_a_tiny_learning_rate_is_raised_until_a_fault_shows(tmp_path):
    folder = saved(regression, tmp_path, finish=paddle.optimizer.SGD(1e-8))
    assert "times higher" in agrees("data.parallel", folder, **TWO)
    assert difference(spoiled(UNAVERAGED), folder, **TWO)


def test_a_model_that_cannot_learn_verifies_nothing(tmp_path):
    folder = saved(regression, tmp_path, finish=paddle.optimizer.SGD(0.0))
    with pytest.raises(rewrite.RewriteError, match="no parameter of the input changes"):
        verdict("data.parallel", folder, **TWO)


def test_the_users_data_and_tolerance(tmp_path):
    folder, data = saved(regression, tmp_path), np.random.default_rng(0).normal(size=(6, WIDTH))
    assert "on the fed data" in agrees("data.parallel", folder, Trial({"x": data}), **TWO)
    rule = "rule spoil { keep scale(..., scale=0.5) as op\n set op.scale = 0.505 }"
    rules = spoiled(rule)
    assert difference(rules, folder, **TWO)
    agrees(rules, folder, Trial(tolerance=0.05), **TWO)


def test_sequences_are_fed_with_their_lengths(tmp_path):
    feed = {"query": np.arange(7).reshape(7, 1), "query.lengths": np.array([1, 2, 3, 1])}
    assert "on the fed data" in agrees("ps.sync", saved(clicks, tmp_path), Trial(feed))


@pytest.mark.parametrize(
    ("trial", "message"),
    [
        (Trial({"word": np.zeros((4, 4), int)}), "has no input word"),
        (Trial({"words": np.zeros((3, 4), int)}), "a batch of 3 does not make 2 equal shares"),
        (Trial({"words": np.full((4, 4), 0.5)}), "words is int64, which cannot hold"),
        (Trial({"words": np.zeros((4, 5), int)}), r"words has the shape \[-1, 4\]"),
        (Trial({"words": np.full((4, 4), 99)}), "does not run on the fed data"),
        (Trial(dims={"seq": 3}), "has no open dim seq"),
    ],
)
def test_data_that_does_not_suit(trial, message, tmp_path):
    with pytest.raises(rewrite.RewriteError, match=message):
        verdict("data.parallel", saved(tagger, tmp_path), trial, **TWO)


def marked(mark):
    """The live processes that have this in their environment."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            found += [path.parent.name] * (mark.encode() in path.read_bytes())
    return found


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_an_interrupted_run(how, tmp_path):
    saved(clicks, tmp_path / "in")
    command = [sys.executable, "-m", "rewrite", "apply", "ps.sync", "in", "-o", "out", "--verify"]
    mark = f"mark of {tmp_path}"
    with started(command, cwd=tmp_path, env={"MARK": mark, "TMPDIR": str(tmp_path)}) as (child,):
        until(lambda: len(marked(mark)) >= 7)  # The server and both trainers are up.
        os.kill(child.process.pid, how)
        assert "Traceback" not in child.wait()[1]
        until(lambda: not marked(mark))
    assert not (tmp_path / "out").exists()
