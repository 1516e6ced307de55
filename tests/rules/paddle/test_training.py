"""From a `minimize()` program to ranks that learn what it learns alone."""

from pathlib import Path

import paddle
import pytest
from paddle import optimizer

import rewrite
from tests.support.trainable import averaged, clicks, pictures, regression, saved, tagger
from tests.support.verified import agrees, workers

RECORDED = Path(__file__).parents[2] / "data/sharding"


@pytest.mark.parametrize("model", [tagger, pictures])
@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_data_parallel(model, backend, tmp_path):
    params = {"endpoints": workers(2), "backend": backend, "bucket_MB": 2**-11}
    said = agrees("data.parallel", saved(model, tmp_path), **params)
    assert "on 2 ranks" in said
    assert "ran on Gloo: c_allreduce_sum" in said
    assert ("c_sync_comm_stream" in said) == (backend == "nccl")


def test_buckets_leave_during_the_backward_pass_and_before_clipping(tmp_path):
    params = {"endpoints": workers(2), "bucket_MB": 2**-11}
    result = rewrite.load("data.parallel").apply(saved(tagger, tmp_path), params)
    types = [op.type for op in result.part("rank0").graph]
    places = [at for at, type in enumerate(types) if type == "c_allreduce_sum"]
    assert 1 < len(places) < 7
    assert places[0] < types.index("lookup_table_v2_grad") < places[-1]
    assert places[-1] < types.index("squared_l2_norm")


@pytest.mark.parametrize("model", [tagger, pictures])
def test_gradient_merge(model, tmp_path):
    assert "on 1 rank," in agrees("gradient.merge", saved(model, tmp_path), steps=3)


@pytest.mark.parametrize("model", [tagger, pictures])
def test_sharding(model, tmp_path):
    assert "c_reduce_sum" in agrees("sharding.plan", saved(model, tmp_path), endpoints=workers(3))


@pytest.mark.parametrize("name", sorted(case.name for case in RECORDED.iterdir()))
@pytest.mark.parametrize("pipeline", ["data.parallel", "sharding.plan"])
def test_a_merged_program_is_shared_out(name, pipeline, tmp_path):
    rewrite.load("gradient.merge").apply(RECORDED / name, {"steps": 2}).save(tmp_path)
    assert "over 6 steps" in agrees(pipeline, tmp_path, endpoints=workers(2))


@pytest.mark.parametrize("pipeline", ["data.parallel", "sharding.plan"])
def test_paddles_own_gradient_merge_is_shared_out(pipeline, tmp_path):
    merged = paddle.incubate.optimizer.GradientMergeOptimizer(optimizer.Adam(0.01), 2)
    folder = saved(regression, tmp_path, finish=merged, staged=False)
    assert "over 6 steps" in agrees(pipeline, folder, endpoints=workers(2))


def test_a_sparse_table_is_updated_in_a_job_that_does_not_look_it_up(tmp_path):
    params = {"endpoints": workers(1), "num_micro_batches": 2}
    assert "on 1 rank," in agrees("pipeline.train", saved(clicks, tmp_path), **params)


@pytest.mark.parametrize("schedule", ["FThenB", "1F1B", "ZBH1"])
@pytest.mark.parametrize(("model", "stages"), [(tagger, 3), (pictures, 2)])
def test_pipeline(model, stages, schedule, tmp_path):
    params = {"endpoints": workers(stages), "schedule": schedule, "num_micro_batches": 4}
    said = agrees("pipeline.train", saved(model, tmp_path), **params)
    assert f"on {stages} ranks" in said
    assert "recv_v2, send_v2" in said


@pytest.mark.parametrize(
    ("pipeline", "params"),
    [
        ("gradient.merge", {"steps": 2}),
        ("pipeline.train", {"endpoints": workers(2), "num_micro_batches": 2}),
    ],
)
def test_the_updates_counters_count_updates(pipeline, params, tmp_path):
    assert "not compared" not in agrees(pipeline, saved(averaged, tmp_path), **params)


def laid_out(meshes, **layouts):
    annotations = {
        name.replace("_", "."): {"mesh": mesh, "dims_mapping": dims}
        for name, (mesh, *dims) in layouts.items()
    }
    return {"mode": "semi", "meshes": meshes, "annotations": annotations}


GRID, NEXT_GRID = [[0, 1], [2, 3]], [[4, 5], [6, 7]]
LAYOUTS = {
    "data": (regression, 2, laid_out([[0, 1]], x=(0, 0, -1))),
    "tensor": (regression, 2, laid_out([[0, 1]], fc0_w=(0, -1, 0), fc1_w=(0, 0, -1))),
    "unlike meshes": (regression, 3, laid_out([[0, 1], [2]], x=(0, 0, -1), fc1_w=(1, -1, -1))),
    "data and tensor": (
        tagger,
        4,
        laid_out([GRID], words=(0, 0, -1), in_w=(0, -1, 1), mix_w=(0, 1, -1)),
    ),
    "all three": (
        tagger,
        8,
        laid_out(
            [GRID, NEXT_GRID],
            words=(0, 0, -1),
            in_w=(0, -1, 1),
            mix_w=(1, 1, -1),
            tags=(1, 0, -1, -1),
        ),
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_plan_trains(name, tmp_path):
    model, count, params = LAYOUTS[name]
    said = agrees("plan.apply", saved(model, tmp_path), endpoints=workers(count), **params)
    assert f"on {count} ranks, the loss and" in said


@pytest.mark.parametrize(
    ("pipeline", "trainers"), [("ps.async", "1 trainer"), ("ps.sync", "2 trainers")]
)
def test_parameter_server(pipeline, trainers, tmp_path):
    said = agrees(pipeline, saved(clicks, tmp_path))
    assert f"on {trainers} and Paddle's server, the loss and 6 parameters agree" in said


def test_a_table_too_large_to_hold_is_verified_by_its_first_rows(tmp_path):
    said = agrees("ps.async", saved(clicks, tmp_path, 10**10, optimizer.Adam(0.01)))
    assert "sgd took the place of adam" in said


SPLIT_CLICKS = {
    "endpoints": workers(2),
    "meshes": [[0, 1]],
    "annotations": {"seen": {"mesh": 0, "dims_mapping": [0, -1]}},
}


@pytest.mark.parametrize(
    ("pipeline", "model", "params", "message"),
    [
        ("data.parallel", clicks, {"endpoints": workers(2)}, "is sparse"),
        ("data.parallel", tagger, {"endpoints": workers(2), "bucket_MB": 0}, "above 0"),
        ("plan.apply", clicks, SPLIT_CLICKS, "is sparse"),
        ("pipeline.train", clicks, {"endpoints": workers(2), "num_micro_batches": 2}, "on 1 of"),
        ("gradient.merge", tagger, {"steps": 0}, "1 or more"),
        ("pipeline.train", tagger, {"endpoints": workers(2), "num_micro_batches": 4}, "on 3 of"),
    ],
)
def test_refusals(pipeline, model, params, message, tmp_path):
    with pytest.raises(rewrite.RewriteError, match=message):
        rewrite.load(pipeline).apply(saved(model, tmp_path), params)


def test_a_program_is_merged_only_once(tmp_path):
    rules = rewrite.load("gradient.merge")
    rules.apply(saved(regression, tmp_path / "in"), {"steps": 2}).save(tmp_path / "out")
    with pytest.raises(rewrite.RewriteError, match="merges its gradients already"):
        rules.apply(tmp_path / "out", {"steps": 2})
