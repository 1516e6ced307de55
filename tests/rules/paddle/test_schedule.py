import json
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle.base import core

import rewrite
from rewrite.dialects.paddle import load_rank
from rewrite.dialects.paddle.jobs.private.executor import assign_streams
from rewrite.dialects.paddle.shape_only import SHAPE_ONLY_PORTS
from tests.support import workers
from tests.support.stages import (
    FEED,
    ROWS,
    WIDTH,
    append,
    assert_trains_alike,
    deep,
    dense,
    loss_of,
    rules,
    schedule,
    stage_program,
    types,
    unscheduled,
)
from tests.support.workers import weight

ROOT = Path(__file__).parents[3]
RECORDED = ROOT / "tests/data/pipeline"


def warnings(result):
    return [event.reason for event in result.log if event.kind == "warning"]


# What Paddle 2.6.2 made of programs from its own front end


def listing(path):
    program = paddle.static.Program.parse_from_string(path.read_bytes())
    telling = "op_role", "ring_id", "use_calc_stream", "dynamic_shape", "pipeline_flag"
    return [
        (
            op.type,
            sorted(op.input_arg_names),
            sorted(op.output_arg_names),
            [op.attr(name) for name in telling if op.has_attr(name)],
        )
        for block in program.blocks
        for op in block.ops
    ]


@pytest.mark.parametrize("case", sorted(RECORDED.iterdir()), ids=lambda case: case.name)
def test_agrees_with_paddle(case, tmp_path):
    """For `overlap`, with Paddle's overlap step when it is handed the right programs."""
    schedule(case / "main.pdmodel", **json.loads((case / "params.json").read_text())).save(tmp_path)
    theirs = case / "paddle"
    for path in theirs.rglob("meta.json"):
        ours = json.loads((tmp_path / path.relative_to(theirs)).read_text())
        assert ours.items() >= json.loads(path.read_text()).items()
    for path in theirs.rglob("*.pdmodel"):
        assert listing(tmp_path / path.relative_to(theirs)) == listing(path)


def test_the_table_of_shape_only_ports_is_paddles():
    # This one decides by an attribute, so all its operands are kept.
    names = set(core.get_all_op_names()) - {"sequence_conv_grad"}
    found = {name: core.infer_no_need_buffer_slots(name, {}, {}, {}) for name in names}
    assert {name: ports for name, ports in found.items() if ports} == SHAPE_ONLY_PORTS


# Training


@pytest.mark.parametrize("send_recv_overlap", [False, True])
@pytest.mark.parametrize("name", ["FThenB", "1F1B", "Eager1F1B", "ZBH1"])
def test_three_stages_train_like_one_program(name, send_recv_overlap):
    assert_trains_alike(deep, 3, schedule=name, send_recv_overlap=send_recv_overlap)


@pytest.mark.parametrize("name", ["1F1B", "Eager1F1B"])
@pytest.mark.parametrize("costs", [{}, {"matmul_v2": 500, "elementwise_add": 500}])
def test_the_overlapped_schedule_trains_like_one_program(name, costs):
    options = {"schedule": name, "backward_forward_overlap": True, "op_costs": costs}
    first, _ = assert_trains_alike(deep, 2, all_reduce=True, **options)
    for phase in ("forward", "backward"):
        chunks = [part for name, part in sorted(first.parts.items()) if f"{phase}_chunk" in name]
        assert len(chunks) == 4
        assert [kind for chunk in chunks for kind in types(chunk)] == types(first.parts[phase])
    assert types(first.parts["forward_chunk0"])[-1] == ("feed" if costs else "c_allreduce_sum")


def test_whoever_uses_an_overlapped_all_reduce_waits_for_it():
    result = schedule(stage_program(deep, all_reduce=True)[0], backward_forward_overlap=True)
    recorded = {}
    for name in sorted(name for name in result.parts if "chunk" in name):
        ops, meta = result.parts[name].global_block().ops, result.part(name).meta
        waits = {event["op"]: event["wait"] for event in meta["events"]}
        for index, op in enumerate(ops):
            wanted = [recorded[x] for x in op.input_arg_names if x in recorded]
            assert waits.get(index, []) == wanted
        recorded = {ops[-1].output("Out")[0]: e["record"] for e in meta["events"] if e["record"]}
        assert [entry["op"] for entry in meta["streams"]] == [len(ops) - 1] * len(recorded)
        assert bool(recorded) != name.endswith("3")
    assert result.part("forward").meta["streams"] == []


def test_a_saved_schedule_runs_as_a_rank(tmp_path):
    main, startup = stage_program(deep)
    schedule(main, schedule="ZBH1").save(tmp_path)
    (tmp_path / "startup.pdmodel").write_bytes(startup.desc.serialize_to_string())
    with load_rank(tmp_path) as rank:
        for _ in range(workers.STEPS):
            rank(FEED)
        for name, wanted in unscheduled(deep, 1).items():
            np.testing.assert_allclose(rank.state_dict()[name], wanted, atol=2e-5)


def test_streams_and_events_are_handed_to_paddle():
    result = schedule(stage_program(deep, all_reduce=True)[0], backward_forward_overlap=True)
    for part in (chunks := [result.part("forward_chunk0"), result.part("forward_chunk1")]):
        assign_streams(part.program.desc.block(0), list(part.graph.root), ["feed"], part.meta)
    all_reduce = chunks[0].program.global_block().ops[-1].dist_attr
    user = chunks[1].program.global_block().ops[0].dist_attr
    assert (all_reduce.execution_stream, all_reduce.stream_priority) == ("auto_parallel_mp", -1)
    assert user.events_to_wait == [all_reduce.event_to_record] == ["forward_chunk0_done"]


# Odd programs and refusals


def branches(h, name):
    w, always = weight(name, WIDTH), paddle.full([1], 1.0) > 0
    return paddle.static.nn.cond(always, lambda: h * w, lambda: h + w)


def unmerged():
    with workers.programs() as (main, _):
        loss = loss_of(dense(paddle.static.data("x", [ROWS, WIDTH]), "fc"), ROWS)
        paddle.optimizer.SGD(0.1).minimize(loss)
    return main


@pytest.mark.parametrize("persistable", [False, True])
def test_a_program_without_gradient_merge_is_refused(persistable):
    main = unmerged()
    for name in ("fc.w@GRAD", "fc.b@GRAD"):
        main.global_block().var(name).persistable = persistable
    with pytest.raises(rewrite.RewriteError, match=r"no gradient merge: .* reads fc\.b@GRAD"):
        schedule(main)


def test_one_micro_batch_needs_no_gradient_merge():
    result = schedule(unmerged(), num_micro_batches=1)
    assert result.part("backward").meta["skip_gc_vars"] == ["fc.b@GRAD", "fc.w@GRAD"]


def test_a_forward_op_that_reads_a_gradient_is_refused():
    main, _ = stage_program(dense)
    with paddle.static.program_guard(main):
        paddle.abs(main.global_block().var("stage0.w@GRAD"))
    with pytest.raises(
        rewrite.RewriteError, match=r"forward op abs.* after the backward op matmul"
    ):
        schedule(main)


def test_a_send_that_no_gradient_answers_is_awaited_by_the_backward_job():
    with workers.programs() as (main, _):
        append("send_v2", paddle.static.data("x", [ROWS, WIDTH]), None, 0, ring_id=10, peer=1)
    parts = schedule(main, pp_degree=2).parts
    assert {name: types(part) for name, part in parts.items()} == {
        "forward": ["c_sync_calc_stream", "send_v2"],
        "backward": ["c_sync_comm_stream"],
        "optimizer": [],
    }


def test_another_count_than_gradient_merge_has_draws_a_warning():
    stage = ROOT / "examples/pipeline/stage1"
    assert not warnings(schedule(stage, num_micro_batches=4))
    assert "merges the gradients of 4 micro-batches" in warnings(schedule(stage))[0]


def test_the_gradient_of_a_branch_draws_a_warning():
    assert "cannot run conditional_block_grad" in warnings(schedule(stage_program(branches)[0]))[0]


def test_nothing_to_overlap_draws_a_warning():
    result = schedule(stage_program(dense)[0], backward_forward_overlap=True)
    assert list(result.parts) == ["forward", "backward", "optimizer"]
    assert "nothing is overlapped" in warnings(result)[0]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"pp_degree": 6}, "too few micro-batches"),
        ({"schedule": "FThenB", "backward_forward_overlap": True}, "1F1B or Eager1F1B, not FThenB"),
    ],
)
def test_wrong_parameters(params, message):
    with pytest.raises(rewrite.RewriteError, match=message):
        schedule(stage_program(dense)[0], **params)


def test_the_rules_draw_no_warning():
    assert not rules().warnings
