"""Each pipeline trains on Gloo as `torch.optim` does in one process."""

import pytest
import torch
from torch import nn

from rewrite import RewriteError
from rewrite.dialects.torch import load_rank
from tests.support.torch_training import (
    Ranker,
    Seer,
    Tagger,
    adamw,
    batch_of,
    built,
    distributed,
    momentum,
    on_ranks,
    sgd,
    train_alone,
)

ROWS, DECAY = 12, 0.5
SPLIT = {f"layers.*.{name}.weight": 0 for name in ["q", "k", "v", "gate", "up"]}
SPLIT |= {"*.o.weight": 1, "*.down.weight": -1}
THREE = {"cuts": ["layers.1", "head"], "micro_batches": 4}
#: The pipeline, the model, the ranks, the shares of the batch, and further parameters.
CASES = {
    "data": ("torch.data", Tagger, 3, 3, {"bucket_bytes": 2000}),
    "zero": ("torch.zero", Tagger, 3, 3, {}),
    "zero with Adam": ("torch.zero", Ranker, 2, 2, {}),
    "tables": ("torch.tables", Ranker, 3, 3, {"tables": ["user", "item", "k*"]}),
    "tensor": ("torch.tensor", Tagger, 4, 2, {"split": SPLIT, "tensor_size": 2}),
    "odd split": ("torch.tensor", Tagger, 2, 1, {"split": {"head.weight": 1, "*0.up.weight": 1}}),
    "split convolution": (
        "torch.tensor",
        Seer,
        2,
        1,
        {"split": {"first.0.weight": 0, "head.weight": 1}},
    ),
    "1F1B": ("torch.stages", Tagger, 3, 1, THREE),
    "ZBH1": ("torch.stages", Tagger, 3, 1, THREE | {"schedule": "ZBH1"}),
    "copies": (
        "torch.stages",
        Tagger,
        4,
        2,
        {"cuts": ["layers.0.down"], "micro_batches": 2, "schedule": "FThenB"},
    ),
    "in place at a cut": ("torch.stages", Seer, 2, 1, {"cuts": ["second"]}),
}


def train():
    rank = load_rank("out")
    scheduler, losses = torch.optim.lr_scheduler.ExponentialLR(rank.optimizer, DECAY), []
    for batch in torch.load("batches.pt"):
        losses.append(rank(*[x.chunk(rank.data_size)[rank.data_rank] for x in batch]))
        scheduler.step()
    return losses, rank.full_state_dict(), sum(x.numel() for x in rank.state_dict().values())


def check(case, optimizer, clip, folder):
    pipeline, kind, size, shares, params = CASES[case]
    model, rows = built(kind), ROWS // shares // params.get("micro_batches", 1)
    result = distributed(pipeline, {"world_size": size, **params}, model, optimizer, rows, clip)
    result.save(folder / "out")
    torch.save(batches := [batch_of(model, ROWS, seed) for seed in range(3)], folder / "batches.pt")
    losses, states, held = zip(*on_ranks(train, size, folder), strict=True)
    wanted = train_alone(model, optimizer(model), batches, clip, DECAY)
    known = torch.stack([torch.stack(each) for each in losses if each[0] is not None])
    torch.testing.assert_close(known.mean(0), wanted, rtol=0, atol=1e-8)
    for state in states:
        torch.testing.assert_close(state, dict(model.state_dict()), rtol=0, atol=1e-8)
    return max(held) / sum(x.numel() for x in model.parameters()) / (3 if optimizer is adamw else 2)


@pytest.mark.parametrize("case", CASES)
def test_it_trains_like_one_process(case, tmp_path):
    share = check(case, momentum if CASES[case][1] is Tagger else adamw, 0.3, tmp_path)
    assert share < {"zero": 0.7, "tables": 0.6, "tensor": 0.65, "1F1B": 0.6}.get(case, 1.4)


def test_zero_with_no_state_to_shard(tmp_path):
    check("zero with Adam", sgd, None, tmp_path)


def talk(result, part):
    ops = [op for op in result.part(part).graph if op.attr("group_name")]
    return [(op.type.split(".")[1], op.attr("role")) for op in ops]


def test_a_bucket_starts_in_the_backward_pass_and_is_awaited_after_it():
    result = distributed("torch.data", {"world_size": 2, "bucket_bytes": 2000}, built(Tagger))
    ops = list(result.part("all").graph)
    last = max(at for at, op in enumerate(ops) if op.attr("role") == "backward")
    starts, waits = (
        [at for at, op in enumerate(ops) if x in op.type] for x in ("all_reduce", "wait")
    )
    assert len(starts) == len(waits) > 3
    assert starts[-3] < last < waits[0]


def test_independent_lookups_share_one_exchange():
    params = {"world_size": 2, "tables": ["user", "item"]}
    kinds = [kind for kind, _ in talk(distributed("torch.tables", params, built(Ranker)), "rank1")]
    assert sorted(kinds) == ["all_gather_into_tensor"] * 2 + [
        "all_reduce_",
        "reduce_scatter_tensor",
    ]


def test_a_split_layer_needs_two_all_reduces_each_way():
    result = distributed("torch.tensor", {"world_size": 2, "split": SPLIT}, built(Tagger))
    assert {kind for kind, _ in talk(result, "rank0")} == {"all_reduce"}
    assert [role for _, role in talk(result, "rank0")].count("forward") == 4


def test_a_tied_weight_and_its_gradient_travel_once_in_a_step():
    result = distributed("torch.stages", {"world_size": 3, **THREE}, built(Tagger))
    assert {("receive", "setup"), ("send", "update")} < set(talk(result, "stage2"))
    assert [role for _, role in talk(result, "stage0")].count("setup") == 1


def test_what_differs_by_nature_is_said():
    def warnings(model):
        return [
            str(e)
            for e in distributed("torch.data", {"world_size": 2}, model).log
            if e.kind == "warning"
        ]

    assert warnings(built(Tagger)) == []
    assert "batch norm" in warnings(built(Seer))[0]
    assert "dropout" in warnings(built(Tagger, dropout=0.1))[0]


class Counter(Seer):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.ones(()))

    def forward(self, images, labels):
        self.calls += 1
        return super().forward(images, labels) * self.calls


class Bag(Ranker):
    def __init__(self):
        super().__init__()
        self.item = nn.Embedding(10, 3, scale_grad_by_freq=True)


@pytest.mark.parametrize(
    ("pipeline", "kind", "params", "cause"),
    [
        (
            "tables",
            Tagger,
            {"tables": ["words"]},
            "words.weight is read by more than plain lookups",
        ),
        ("tables", Bag, {"tables": ["item"]}, "item.weight is read by more than plain lookups"),
        ("tables", Ranker, {"tables": ["out"]}, "`out` in `tables` names no nn.Embedding"),
        ("tensor", Tagger, {"split": {"head.weight": 0}}, "is 11, which 2 ranks cannot share"),
        ("tensor", Tagger, {"split": {"head.weight": 2}}, "one that it lacks"),
        ("tensor", Tagger, {"split": {"head": 0}}, "`head` in `split` names no parameter"),
        ("stages", Tagger, {"cuts": ["layer.1"]}, "`layer.1` in `cuts` names no module"),
        ("stages", Tagger, {"cuts": ["words"]}, "nothing runs before `words`"),
        ("stages", Tagger, {"cuts": ["head", "layers"], "world_size": 3}, "in the order"),
        ("stages", Tagger, {"cuts": ["head"], "world_size": 3}, "a multiple of 2 ranks"),
        ("stages", Tagger, {"cuts": ["head"], "schedule": "1F1B"}, "too few micro-batches"),
        ("stages", Tagger, {"cuts": ["head"], "micro_batches": 0}, "at least one micro-batch"),
        (
            "stages",
            Counter,
            {"cuts": ["head"], "micro_batches": 2},
            "the forward pass changes calls",
        ),
        ("data", Seer, {"world_size": 0}, "world_size must be 1 or more"),
    ],
)
def test_what_cannot_be_done_is_refused(pipeline, kind, params, cause):
    with pytest.raises(RewriteError, match=cause):
        distributed(f"torch.{pipeline}", {"world_size": 2} | params, built(kind))
