"""Builds a program, saves it for `rewrite`, and times Paddle's own pass on it.

    paddle_passes.py PIPELINE SIZE FOLDER

It writes FOLDER/in and FOLDER/case.json. It prints CPU seconds as JSON, with facts of Paddle's
result that ours must share. No address that it names is connected to.
"""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import paddle
import paddle_models
from paddle import static
from paddle.base.proto import framework_pb2
from paddle.distributed import fleet

ENDPOINTS = ["127.0.0.1:6170", "127.0.0.1:6171"]
#: A case builds its program, and gives the parameters and a function that runs Paddle's pass.
Case = tuple[dict[str, Any], Callable[[], dict[str, Any]]]
seconds: list[float] = []


def timed(work: Callable[..., Any], *arguments: Any) -> Any:
    start = time.process_time()
    result = work(*arguments)
    seconds.append(time.process_time() - start)
    return result


def counts(program: Any, *types: str) -> dict[str, int]:
    found = Counter(op.type for op in program.global_block().ops)
    return {type: found[type] for type in types}


def ps_async(slots: int) -> Case:
    from paddle.distributed.fleet.meta_optimizers.ps_optimizer import ParameterServerOptimizer
    from paddle.distributed.fleet.proto.distributed_strategy_pb2 import DistributedStrategy
    from paddle.distributed.ps.utils.ps_factory import PsProgramBuilderFactory

    loss, adam, usual = (
        paddle_models.click_model(slots),
        paddle.optimizer.Adam(),
        DistributedStrategy(),
    )
    adam.minimize(loss)
    # Paddle's own class for these settings needs an older protobuf.
    strategy = SimpleNamespace(
        a_sync=True,
        a_sync_configs={
            "k_steps": 0,
            "launch_barrier": False,
            "use_ps_gpu": 0,
            "lr_decay_steps": 10,
        },
        pipeline_configs={"accumulate_steps": 1},
        trainer_desc_configs={"local_sparse": [], "remote_sparse": []},
        sparse_table_configs=usual.downpour_table_param,
        fs_client_param=usual.fs_client_param,
        **dict.fromkeys(["is_fl_ps_mode", "is_with_coordinator", "adam_d2sum", "sharding"], False),
    )

    def run() -> dict[str, Any]:
        os.environ.update(
            TRAINING_ROLE="TRAINER",
            PADDLE_TRAINER_ID="0",
            POD_IP="127.0.0.1",
            PADDLE_PORT="6170",
            PADDLE_TRAINERS_NUM="1",
            PADDLE_TRAINER_ENDPOINTS=ENDPOINTS[0],
            PADDLE_PSERVERS_IP_PORT_LIST=ENDPOINTS[1],
        )
        role, driver = fleet.PaddleCloudRoleMaker(), ParameterServerOptimizer(adam)
        role._generate_role()
        driver._set_basic_info(loss, role, adam, strategy)
        driver._set_origin_programs([loss])
        driver._init_ps_pass_context(loss, static.default_startup_program())
        builder = PsProgramBuilderFactory()._create_ps_program_builder(driver.pass_ctx)
        timed(builder._build_trainer_programs)
        types = "distributed_lookup_table", "distributed_push_sparse", "lookup_table", "adam", "mul"
        return {"ops": {"trainer": counts(builder.cloned_main, *types)}}

    return {"trainer_id": 0}, run


def infer_split(layers: int) -> Case:
    from paddle.distributed.fleet.utils import hybrid_parallel_inference as inference

    paddle_models.Transformer(-1, has_devices=True).in_two_stages(layers)

    def run() -> dict[str, Any]:
        found = {}
        for rank in range(2):
            programs = (
                static.default_startup_program().clone(),
                static.default_main_program().clone(),
            )
            role = mock.Mock(spec=fleet.base.role_maker.RoleMakerBase, _is_collective=True)
            role._worker_index.return_value, role._worker_num.return_value = rank, 2
            role._get_trainer_endpoints.return_value = ENDPOINTS
            with mock.patch("paddle.base.core.is_compiled_with_cuda", return_value=True):
                helper = inference.HybridParallelInferenceHelper(*programs, 1, 2, 2, 1, False, role)
            timed(helper.gen_infer_program)
            found[f"rank{rank}"] = counts(programs[1], "send_v2", "recv_v2", "matmul_v2")
        return {"ops": found}

    return {"micro_batch_size": 2, "init_comm": False, "endpoints": ENDPOINTS}, run


def pipeline_schedule(layers: int) -> Case:
    from paddle.distributed.passes.pipeline_scheduler_pass import apply_pass

    paddle_models.middle_stage(layers)
    params = {"num_micro_batches": 8, "pp_degree": 3, "pp_stage": 1}

    def run() -> dict[str, Any]:
        main = static.default_main_program()
        plan = timed(apply_pass, main, main, "1F1B", params | {"enable_send_recv_overlap": False})
        jobs = [
            {"type": job.type(), "micro_batch": job.micro_batch_id()} for job in plan.job_list()
        ]
        found, types = {}, ("matmul_v2", "matmul_v2_grad", "send_v2", "recv_v2", "sgd")
        for name in {job["type"] for job in jobs}:
            block = plan.program(name).block(0)
            every = Counter(block.op(at).type() for at in range(block.op_size()))
            found[name] = {type: every[type] for type in types}
        return {"ops": found, "jobs": jobs}

    return params | {"schedule": "1F1B"}, run


def plan_complete(layers: int) -> Case:
    from paddle.distributed.auto_parallel.static.dist_context import DistributedContext
    from paddle.distributed.auto_parallel.static.planner_v2 import Planner
    from paddle.distributed.fleet import auto

    model, ranks = paddle_models.Transformer(8), [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]
    model.in_two_stages(layers)

    def run() -> dict[str, Any]:
        main, meshes = (
            static.default_main_program(),
            [auto.ProcessMesh(r, ["0", "1"]) for r in ranks],
        )
        block = main.global_block()
        for name, note in model.annotations.items():
            dims = [None if dim < 0 else str(dim) for dim in note["dims_mapping"]]
            auto.shard_tensor(block.var(name), meshes[note["mesh"]], dims)
        feeds = {"inputs": [block.var("ids")], "labels": []}
        startup = static.default_startup_program()
        context = DistributedContext(main, startup, None, None, feeds, {}, None, auto.Strategy())
        timed(lambda: Planner("predict", context).plan())
        products = [block.var(op.output("Out")[0]) for op in block.ops if op.type == "matmul_v2"]
        layout = context.get_tensor_dist_attr_for_program
        return {"layouts": {x.name: layout(x).dims_mapping for x in products}}

    return {"mode": "semi", "meshes": ranks, "annotations": model.annotations}, run


def save(program: Any, path: Path) -> None:
    """Without the Python stack that Paddle stores in each op."""
    proto = framework_pb2.ProgramDesc.FromString(program.desc.serialize_to_string())
    for op in proto.blocks[0].ops:
        for attribute in [each for each in op.attrs if each.name == "op_callstack"]:
            op.attrs.remove(attribute)
    path.write_bytes(proto.SerializeToString())


CASES = {
    "ps.async": ps_async,
    "infer.split": infer_split,
    "pipeline.schedule": pipeline_schedule,
    "plan.complete": plan_complete,
}

if __name__ == "__main__":
    paddle.enable_static()
    (params, run), folder = CASES[sys.argv[1]](int(sys.argv[2])), Path(sys.argv[3])
    (folder / "in").mkdir(parents=True, exist_ok=True)
    os.chdir(folder)  # Paddle leaves logs in the working folder.
    save(static.default_main_program(), Path("in/main.pdmodel"))
    save(static.default_startup_program(), Path("in/startup.pdmodel"))
    Path("case.json").write_text(json.dumps({"params": params}))
    facts = run()
    print(json.dumps(facts | {"total_s": sum(seconds)}))
