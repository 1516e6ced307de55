import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import nn, optimizer
from paddle.nn import functional as F
from paddle.static.amp.amp_nn import check_finite_and_unscale, update_loss_scaling

import rewrite
from tests.support import workers
from tests.support.jobs import under_the_launcher
from tests.support.workers import noise, weight

ROOT = Path(__file__).parents[3]
RECORDED = ROOT / "tests/data/sharding"
ROWS, WIDTH, SMALL_SEGMENTS = 60, 4, 2**-14
FEED = {name: noise(name, ROWS, WIDTH) for name in ("x", "target")}
rules = cache(lambda: rewrite.load("sharding.plan"))


def shard(main, startup=None, count=2, **params):
    endpoints = [f"127.0.0.1:{6170 + rank}" for rank in range(count)]
    return rules().apply(main, {"endpoints": endpoints} | params, startup=startup)


def recorded(name, **params):
    case = RECORDED / name
    return shard(case, **json.loads((case / "params.json").read_text()), **params)


def ops_of(data):
    return paddle.static.Program.parse_from_string(data).global_block().ops


@pytest.mark.parametrize("name", sorted(case.name for case in RECORDED.iterdir()))
def test_assign_paddle_gives_paddles_plan(name):
    theirs = json.loads((RECORDED / name / "paddle.json").read_text())
    assert recorded(name, assign="paddle").meta == theirs
    assert max(recorded(name).meta["worker_bytes"]) <= max(theirs["worker_bytes"])


@pytest.mark.parametrize("name", sorted(case.name for case in RECORDED.iterdir()))
def test_a_tensor_is_awaited_between_its_collective_and_its_next_use(name):
    for program in recorded(name).parts.values():
        computing, travelling = set(), set()
        for op in ops_of(program):
            used = {*op.input_arg_names, *op.output_arg_names}
            if op.type == "c_sync_calc_stream":
                computing.clear()
            elif op.type == "c_sync_comm_stream":
                travelling -= used
            elif op.type in ("c_broadcast", "c_reduce_sum"):
                assert not used & computing
                # The owner's own copy does not change, so it may go on reading that.
                travelling |= {x for x in used if op.type == "c_reduce_sum" or "@Broad" in x}
            else:
                assert not used & travelling
                computing.update(op.output_arg_names)
        assert not travelling


def test_weights_are_fetched_one_segment_ahead():
    result = recorded("skip_momentum_segments")
    segments = result.meta["segments"]
    for rank, program in enumerate(result.parts.values()):
        computed, fetched = 0, []
        for op in ops_of(program):
            if op.type == "c_broadcast":
                fetched.append((computed, op.input("X")[0].partition("@")[0]))
                assert ("@" in op.input("X")[0]) == (op.attr("root") != rank)
            elif not op.type.startswith("c_") and "@BroadCast" not in op.output_arg_names[0]:
                computed += 1
        starts = [0, *(segment["start"] for segment in segments)]
        assert fetched == [(starts[k], w) for k, s in enumerate(segments) for w in s["broadcast"]]


def test_only_half_precision_travels_in_a_mixed_precision_program():
    for program in recorded("mlp_amp").parts.values():
        moved = [op for op in ops_of(program) if op.type in ("c_broadcast", "c_reduce_sum")]
        assert len(moved) == 16
        assert all("cast_fp16" in op.input("X")[0] for op in moved)


def test_each_rank_joins_the_ring():
    generate, join = ops_of(recorded("skip_momentum_segments").part("rank1").startup)[-2:]
    assert (generate.type, join.type) == ("c_gen_nccl_id", "c_comm_init")
    assert generate.attr("other_endpoints") == ["127.0.0.1:6170", "127.0.0.1:6172"]
    assert [join.attr(name) for name in ("rank", "nranks", "ring_id")] == [1, 3, 1]
    assert generate.output("Out") == join.input("X")


# Training


def mlp(h):
    for layer in "abc":
        h = paddle.tanh(paddle.matmul(h, weight(f"{layer}.w", 4, 4)) + weight(f"{layer}.b", 4))
    return h


def build(finish, model=mlp):
    with workers.programs() as (main, startup):
        x, target = (paddle.static.data(name, [-1, WIDTH]) for name in FEED)
        finish(paddle.mean(paddle.square(model(x) - target)))
    return main, startup


def train(result, count, feed=FEED):
    parts = [result.part(f"rank{rank}") for rank in range(count)]
    feeds = [{name: np.split(x, count)[rank] for name, x in feed.items()} for rank in range(count)]
    rings = [{1: list(range(count))}] * count
    return workers.train(
        [workers.whole(part.program, part.startup) for part in parts], feeds, rings
    )


def assert_trains_alike(finish, model=mlp, count=3, feed=FEED, atol=1e-5, **params):
    main, startup = build(finish, model)
    result = shard(main, startup, count, **{"segment_broadcast_MB": SMALL_SEGMENTS} | params)
    assert not [event for event in result.log if event.kind != "fired"]
    (whole,) = workers.train([workers.whole(main, startup)], [feed])
    held = train(result, count, feed)
    owners = result.meta["param_to_worker"] | result.meta["state_to_worker"]
    for name, wanted in whole.items():
        holders = [rank for rank in range(count) if name in held[rank]]
        assert holders == ([owners[name]] if name in owners else list(range(count))), name
        for rank in holders:
            np.testing.assert_allclose(held[rank][name], wanted, atol=atol, err_msg=name)
    return result


def sgd(loss, **options):
    optimizer.SGD(0.5, **options).minimize(loss)


def clipped(loss):
    sgd(loss, grad_clip=nn.ClipGradByGlobalNorm(0.05))


OPTIMIZERS = {
    "momentum": lambda: optimizer.Momentum(0.1, weight_decay=0.1),
    "adam": lambda: optimizer.Adam(0.01, epsilon=1e-3),
    "adagrad": lambda: optimizer.Adagrad(0.05, epsilon=1e-3),
    "rmsprop": lambda: optimizer.RMSProp(0.01, epsilon=1e-3),
    "adamax": lambda: optimizer.Adamax(0.01, epsilon=1e-3),
    "merged_adam": lambda: optimizer.Adam(0.01, epsilon=1e-3, use_multi_tensor=True),
    "merged_momentum": lambda: optimizer.Momentum(0.1, weight_decay=0.1, use_multi_tensor=True),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_state_follows_its_parameter(name):
    meta = assert_trains_alike(lambda loss: OPTIMIZERS[name]().minimize(loss)).meta
    assert len(meta["state_to_worker"]) >= 6
    for state, worker in meta["state_to_worker"].items():
        assert meta["param_to_worker"][state[:3]] == worker


def test_state_is_not_found_by_name():
    main, startup = build(lambda loss: optimizer.Momentum(0.1).minimize(loss))
    for program in (main, startup):
        for old, new in ("a.w_velocity_0", "odd"), ("b.w_velocity_0", "a.w_velocity_0"):
            program.global_block()._rename_var(old, new)
    meta = shard(main, startup, 3).meta
    owners = [meta["state_to_worker"][name] for name in ("odd", "a.w_velocity_0")]
    assert owners == [meta["param_to_worker"][name] for name in ("a.w", "b.w")] == [0, 1]


@pytest.mark.parametrize("assign", ["balanced", "contiguous", "paddle"])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_global_norm_clipping(count, assign):
    result = assert_trains_alike(clipped, count=count, assign=assign)
    for program in result.parts.values():
        kinds = [op.type for op in program.global_block().ops if op.attr("op_role") == 2]
        assert [kind for kind in kinds if kind.startswith("c_")] == ["c_allreduce_sum"] * (
            count > 1
        )


def one_weight(h):
    return paddle.matmul(h, weight("w", WIDTH, WIDTH))


def scaled(loss):
    """Loss scaling as Paddle's mixed precision does it, but in float32, which a CPU can run."""
    scale = paddle.static.create_global_var([1], 8.0, "float32", True, name="scale")
    good, bad = (paddle.static.create_global_var([1], 0, "int32", True) for _ in "gb")
    pairs = paddle.static.append_backward(loss * scale)
    with loss.block.program._optimized_guard([]):
        grads, found = check_finite_and_unscale([grad for _, grad in pairs], scale)
        update_loss_scaling(grads, found, scale, good, bad, 1, 1, 2.0, 0.5)
    optimizer.SGD(0.5, grad_clip=nn.ClipGradByGlobalNorm(0.05)).apply_gradients(pairs)


@pytest.mark.parametrize("model", [mlp, one_weight])
def test_loss_scaling(model):
    assert_trains_alike(scaled, model)


def test_an_overflow_in_one_workers_gradient_stops_them_all():
    def model(h):  # The slope of a square root at 0 is infinite.
        root = weight("root", WIDTH)
        return mlp(h) + paddle.sqrt(root * 0)

    assert_trains_alike(scaled, model)
    for held in train(shard(*build(scaled, model), 3), 3):
        assert held["scale"] == 8 * 0.5**workers.STEPS


def averaged(loss):
    sgd(loss)
    paddle.static.ExponentialMovingAverage(0.5).update()


def by_hand(loss):
    """No op here says which parameter it serves, and the last one needs them all."""
    params = loss.block.program.all_parameters()
    grads = paddle.static.gradients([loss], params)
    largest = paddle.max(paddle.stack([paddle.max(paddle.abs(grad)) for grad in grads]))
    optimizer.SGD(0.1).apply_gradients(
        [(w, g / largest) for w, g in zip(params, grads, strict=True)]
    )
    total = paddle.static.create_global_var([1], 0.0, "float32", True, name="total")
    paddle.assign(paddle.add_n([paddle.sum(w).reshape([1]) for w in params]), total)


@pytest.mark.parametrize("finish", [averaged, by_hand])
def test_other_work_on_gradients_and_parameters(finish):
    assert_trains_alike(finish)


def tied(h):
    w = weight("w", WIDTH, WIDTH)
    return paddle.matmul(mlp(paddle.matmul(h, w)), w, transpose_y=True)


def halved(h):
    only, both = weight("only", WIDTH, WIDTH), weight("both", WIDTH, WIDTH)
    h = paddle.matmul(h, only.cast("float16").cast("float32"))
    return paddle.matmul(h, both.cast("float16").cast("float32")) + paddle.matmul(h, both)


def branching(h):
    w, always = weight("w", WIDTH), paddle.full([1], 1.0) > 0
    h = mlp(h)
    return paddle.static.nn.cond(always, lambda: h * w, lambda: h + w)


def own_rate(h):
    return mlp(h) * weight("w", WIDTH, learning_rate=0.25)


@pytest.mark.parametrize("size", [SMALL_SEGMENTS / 4, 32])
@pytest.mark.parametrize("model", [tied, halved, branching, own_rate])
def test_ways_to_use_a_weight(model, size):
    assert_trains_alike(
        sgd, model, segment_broadcast_MB=size, atol=1e-3 if model is halved else 1e-5
    )


def test_a_rank_drops_what_only_serves_the_others():
    result = shard(*build(sgd, own_rate))
    for rank, program in enumerate(result.parts.values()):
        scales = [op for op in program.global_block().ops if op.type == "scale"]
        assert len(scales) == (rank == result.meta["param_to_worker"]["w"])


def test_a_frozen_random_weight_is_the_same_on_all_ranks():
    def model(h):
        attr = paddle.ParamAttr("frozen", trainable=False)
        return mlp(h) * paddle.static.create_parameter([WIDTH], "float32", attr=attr)

    first, second = train(shard(*build(sgd, model)), 2)
    np.testing.assert_array_equal(first["frozen"], second["frozen"])


def test_the_example_trains_on_paddles_gloo_collectives(tmp_path):
    example = ROOT / "examples/sharding"
    shard(example, segment_broadcast_MB=0.002).save(tmp_path / "job")
    said = under_the_launcher(example / "train.py", "--nproc_per_node", "2", cwd=tmp_path)
    kept = re.findall(r"keeps (\d+) of the (\d+) tensors", said)
    losses = re.findall(r"the loss fell from (\S+) to (\S+)", said)
    assert len(kept) == len(losses) == 2, said
    assert all(int(own) < int(whole) for own, whole in kept)
    assert all(float(last) < float(first) / 2 for first, last in losses)


# Refusals


def sparse(h):
    return F.embedding((h[:, 0] > 0).cast("int64"), weight("table", 2, WIDTH), sparse=True)


def overwriting(h):
    w = weight("w", 1)
    paddle.increment(w)
    return h * w


@pytest.mark.parametrize(
    ("finish", "model", "message"),
    [
        (lambda loss: None, mlp, "no op updates a parameter"),
        (sgd, sparse, "table@GRAD is sparse"),
        (sgd, overwriting, "writes w, which only one worker will keep"),
    ],
)
def test_programs_that_cannot_be_sharded(finish, model, message):
    with pytest.raises(rewrite.RewriteError, match=message):
        shard(*build(finish, model))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"endpoints": []}, "at least one worker"),
        ({"endpoints": ["a:1", "a:1"]}, "the same endpoint"),
        ({"segment_broadcast_MB": 0}, "must be above 0"),
        ({"assign": "balance"}, "did you mean `balanced`"),
        ({"backend": "mpi"}, "nccl or gloo, not mpi"),
    ],
)
def test_wrong_parameters(params, message):
    with pytest.raises(rewrite.RewriteError, match=message):
        shard(*build(sgd), **params)


def test_a_rate_that_depends_on_the_batch_draws_a_warning():
    def finish(loss):
        pairs = paddle.static.append_backward(loss)
        optimizer.SGD(0.1).apply_gradients([(w, grad * loss) for w, grad in pairs])

    (warning,) = [event.reason for event in shard(*build(finish)).log if event.kind == "warning"]
    assert "reads mean_0.tmp_0, which each worker computes from its own batch" in warning


def test_a_sharded_program_is_not_sharded_again():
    with pytest.raises(rewrite.RewriteError, match="uses ring 1 already"):
        shard(shard(*build(sgd)).parts["rank0"])


def test_without_a_startup_program():
    result = shard(build(sgd)[0])
    assert result.meta["worker_bytes"] == [128, 112]
    assert ["no startup program" in e.reason for e in result.log if e.kind == "warning"] == [True]


def test_the_rules_draw_no_warning():
    assert not rules().warnings
