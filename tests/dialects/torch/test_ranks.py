"""`load_rank`, `check-parts` and `--verify` on a distributed step."""

import json
import resource
import shutil
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import rewrite
from rewrite import RewriteError
from rewrite.cli import main
from rewrite.dialects.torch import capture_step, load_rank
from tests.support.jobs import run_on_loopback
from tests.support.torch_training import (
    SECONDS,
    Ranker,
    Seer,
    Tagger,
    adamw,
    batch_of,
    built,
    distributed,
    on_ranks,
    sgd,
)

STAGES = {"world_size": 2, "cuts": ["layers.1"], "micro_batches": 2}
TENSOR = {"world_size": 2, "split": {"*.up.weight": 0, "*.gate.weight": 0, "*.down.weight": 1}}


def resume():
    batches = [batch_of(Tagger(), 4, seed) for seed in range(4)]
    rank = load_rank("out")
    rank.optimizer.param_groups[0]["lr"] = 0.2
    for at, batch in enumerate(batches):
        rank(*batch)
        if at == 1:
            rank.save("saved")
    again = load_rank("out")
    again.load("saved")
    for batch in batches[again.steps :]:
        again(*batch)
    return rank.full_state_dict(), again.full_state_dict()


def test_a_job_resumes_with_its_rates_and_its_random_state(tmp_path):
    model = built(Tagger, dropout=0.3).bfloat16()
    distributed("torch.stages", STAGES, model).save(tmp_path / "out")
    through, resumed = on_ranks(resume, 2, tmp_path)[1]
    torch.testing.assert_close(resumed, through, rtol=0, atol=0)
    assert not torch.equal(resumed["head.bias"], model.head.bias)
    model.load_state_dict(resumed)


def draw():
    torch.manual_seed(torch.distributed.get_rank())
    rank = load_rank("out")
    return [rank(*batch_of(Tagger(), 2)) for _ in range(2)], rank.state_dict()["words.weight"]


def test_the_ranks_of_one_model_drop_the_same_units(tmp_path):
    distributed("torch.tensor", TENSOR, built(Tagger, dropout=0.5)).save(tmp_path / "out")
    torch.testing.assert_close(*on_ranks(draw, 2, tmp_path), rtol=0, atol=0)


def misuse():
    def said(call, *arguments):
        with pytest.raises((RewriteError, RuntimeError)) as caught:
            call(*arguments)
        return str(caught.value)

    rank, (users, items, liked) = load_rank("out"), batch_of(Ranker(), 2)
    found = [
        said(load_rank, "three"),
        said(rank, users, items),
        said(rank, users[:1], items, liked),
        said(rank, users, items, liked.float()),
        said(rank, users, items + 10 * rank.rank, liked),
        said(rank.load_state_dict, {}),
    ]
    rank.save("saved")
    if rank.rank:
        Path("saved/rank1.npz").write_bytes(b"cut short")
    found.append(said(rank.load, "saved"))
    rank.optimizer.param_groups[0]["momentum"] = 0.5
    return [*found, said(rank, users, items, liked)]


def test_misuse_gets_a_clear_error(tmp_path):
    for name, size in [("out", 2), ("three", 3)]:
        params = {"world_size": size, "tables": ["item"]}
        distributed("torch.tables", params, built(Ranker)).save(tmp_path / name)
    causes = [
        "three is for 3 ranks, but there are 2",
        "a step takes 3 tensors",
        "tensor 0 of the share is torch.int64 [1], but the step takes torch.int64 [2]",
        "tensor 2 of the share is torch.float32",
        "an id is out of the range of item.weight",
        "is absent in the given state",
        "another rank could not read its checkpoint",
        "`momentum` was fixed",
    ]
    for cause, said in zip(causes, on_ranks(misuse, 2, tmp_path)[0], strict=True):
        assert cause in said
    with pytest.raises(RewriteError, match="there is no process group"):
        load_rank(tmp_path / "out")
    shutil.rmtree(tmp_path / "three" / "rank1")
    with pytest.raises(RewriteError, match="not the parts for 3 ranks"):
        load_rank(tmp_path / "three")


class Wide(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 256), nn.Linear(256, 128)

    def forward(self, x):
        return self.second(self.first(x)).square().mean()

    def batch(self, rows):
        return (torch.randn(rows, 4),)


def grow():
    rank, peaks = load_rank("out"), []
    for _ in range(200):
        rank(*batch_of(Wide(), 256))
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return peaks[-1] - peaks[50]


@pytest.mark.parametrize(
    ("pipeline", "params"),
    [("torch.stages", {"cuts": ["second"]}), ("torch.data", {}), ("torch.zero", {})],
)
def test_memory_stays_flat(pipeline, params, tmp_path):
    """Keeping what one step sends would take 40 MB or more."""
    distributed(pipeline, {"world_size": 2} | params, built(Wide), rows=256).save(tmp_path / "out")
    assert max(on_ranks(grow, 2, tmp_path)) < 15_000


def verify(rules, params, model, folder, capsys, clip=None):
    model = model.float()
    batch = [x.float() if x.is_floating_point() else x for x in batch_of(model, 2)]
    step = capture_step(
        model, (sgd if isinstance(model, Tagger) else adamw)(model), batch, max_grad_norm=clip
    )
    torch.export.save(step, folder / "step.pt2")
    (folder / "params.json").write_text(json.dumps(params))
    if not rules.startswith("torch."):
        (folder / "own.rule").write_text(f"dialect torch\n{rules}")
        rules = f"{folder / 'own.rule'}:own"
    paths = [
        str(folder / "step.pt2"),
        "-o",
        str(folder / "out"),
        "--params",
        str(folder / "params.json"),
    ]
    status = main(["apply", rules, *paths, "--verify"])
    assert (folder / "out").exists() == (status == 0)
    return status, "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("pipeline", "params", "kind"),
    [
        ("torch.zero", {"world_size": 2}, Seer),
        ("torch.tensor", TENSOR, lambda: Tagger(0.2)),
        ("torch.stages", STAGES | {"world_size": 4}, lambda: Tagger(0.2)),
    ],
)
def test_a_right_result_is_verified(pipeline, params, kind, tmp_path, capsys):
    status, said = verify(pipeline, params, built(kind), tmp_path, capsys, clip=0.5)
    assert status == 0, said
    assert "ranks on Gloo train like one process" in said
    assert main(["check-parts", str(tmp_path / "out")]) == 0


DROPPED_WAIT = """
use "data.rule"
rule drop {
  keep _c10d_functional.wait_tensor(x) -> (y) as wait
  redirect y to x
  erase wait
}
pipeline own {
  run torch.data
  on parts { once drop }
}
"""
BIAS_ON_EVERY_RANK = """
use "tensor.rule" without add_bias_once
pipeline own { run torch.tensor }
"""
LOST_TIED_GRADIENT = """
use "stages.rule" without add_parts_last
rule add_parts_last {
  match aten.add.Tensor(a, _, role="backward") -> (y)
  where [op for op in y.readers if op.grad_of == "words.weight"]
  replace a
}
pipeline own { run torch.stages }
"""
NO_ALL_REDUCE = """
use "data.rule" without is_reduced
def is_reduced(w) = w.key != "head.bias"
pipeline own { run torch.data }
"""


@pytest.mark.parametrize(
    ("rules", "params", "cause"),
    [
        (DROPPED_WAIT, {"world_size": 2}, "is awaited"),
        (BIAS_ON_EVERY_RANK, TENSOR, "is off by"),
        (LOST_TIED_GRADIENT, STAGES, "words.weight"),
        (NO_ALL_REDUCE, {"world_size": 2}, "head.bias"),
    ],
    ids=["wait", "bias", "tied", "all-reduce"],
)
def test_a_wrong_result_is_not(rules, params, cause, tmp_path, capsys):
    status, said = verify(rules, params, built(Tagger), tmp_path, capsys)
    assert status == 1
    assert cause in said


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ('keep rewrite.send(_, group_name="down") as op\n erase op', "waits for ever"),
        (('keep rewrite.send(_, role="forward") as op\n'
' set op.peer = 2'), "names a peer that there is not"),
        (('keep rewrite.send(_, role="forward") as op\n'
' set op.role = "setup"'), "only a later job makes"),
        (('match rewrite.send(x, role="forward", **rest)\n'
' replace rewrite.send(aten.sum(x), **rest)'), "but is sent f64[]"),
    ],
)  # fmt: skip
def test_check_parts_finds_transfers_that_do_not_fit(edit, cause, tmp_path, capsys):
    steps = "run torch.stages\n on parts { once edit }"
    text = f'dialect torch\nuse "stages.rule"\nrule edit {{ {edit} }}\npipeline own {{ {steps} }}'
    params = STAGES | {"cuts": ["second"]}
    distributed(rewrite.parse(text, pipeline="own"), params, built(Seer)).save(tmp_path / "out")
    assert main(["check-parts", str(tmp_path / "out")]) == 1
    assert cause in capsys.readouterr().out


def test_the_example_trains_under_torchrun(tmp_path):
    script = Path(__file__).parents[3] / "examples/torch/train.py"
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", script]
    _, said = run_on_loopback(command, SECONDS, cwd=tmp_path)
    assert "the loss fell from 3 to 0" in said
