"""Trains a `ps.async` result against Paddle's own server. Both run as children of the test."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.support.machines import BATCH, first_parameters

HOST, SECONDS = "127.0.0.1", 120
ROOT = Path(__file__).parents[2]


def train_on_real_server(main, startup, result, batches, rate, folder):
    """The parameters that the server ends up with."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    job = dict(main=main, startup=startup, batches=batches, rate=rate, port=port)
    job |= dict(trainer=(result.program, result.startup))
    (folder / "job").write_bytes(pickle.dumps(SimpleNamespace(**job)))
    env = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    env |= {"FLAGS_new_executor_sequential_run": "1", "FLAGS_new_executor_serial_run": "1"}
    command = [sys.executable, "-m", __name__]
    with (folder / "log").open("w") as log:
        options = dict(cwd=folder, env=env, stdout=log, stderr=log)
        server = subprocess.Popen([*command, "serve"], **options)
        try:
            done = subprocess.run([*command, "train"], timeout=SECONDS, **options)
        finally:
            server.kill()
            server.wait()
    assert done.returncode == 0, (folder / "log").read_text()[-3000:]
    return dict(np.load(folder / "trained.npz"))


def _runtime(job, role):
    """Plain SGD, at the rate that allows for a push that multiplies by the batch size."""
    from paddle import static
    from paddle.distributed import fleet
    from paddle.distributed.fleet.proto.distributed_strategy_pb2 import DistributedStrategy
    from paddle.distributed.ps.the_one_ps import TheOnePSRuntime

    main, startup = map(static.Program.parse_from_string, (job.main, job.startup))
    message = DistributedStrategy()
    lookups = [op for op in main.global_block().ops if op.type.startswith("lookup_table")]
    for name in {op.input("W")[0] for op in lookups}:
        accessor = message.downpour_table_param.add(table_name=name, shard_num=2).accessor
        for rule in (accessor.embed_sgd_param, accessor.embedx_sgd_param):
            rule.name = "SparseNaiveSGDRule"
            rule.naive.learning_rate, rule.naive.initial_range = job.rate / BATCH, 0
    strategy = SimpleNamespace(
        a_sync=True,
        a_sync_configs=dict(k_steps=0, launch_barrier=False, use_ps_gpu=0, lr_decay_steps=10),
        pipeline_configs=dict(accumulate_steps=1),
        trainer_desc_configs=dict(local_sparse=[], remote_sparse=[]),
        sparse_table_configs=message.downpour_table_param,
        fs_client_param=message.fs_client_param,
        **dict.fromkeys(["is_fl_ps_mode", "is_with_coordinator", "adam_d2sum", "sharding"], False),
    )
    roles = fleet.UserDefinedRoleMaker(
        current_id=0,
        role=getattr(fleet.Role, role),
        worker_num=1,
        worker_endpoints=[f"{HOST}:0"],
        server_endpoints=[f"{HOST}:{job.port}"],
    )
    roles._generate_role()
    fleet.util._set_role_maker(roles)
    runtime = TheOnePSRuntime()
    programs = dict(origin_main_program=main, origin_startup_program=startup)
    strategies = dict(valid_strategy=strategy, user_defined_strategy=strategy)
    runtime._set_basic_info(dict(role_maker=roles, **programs, **strategies))
    return runtime


def serve(job):
    runtime = _runtime(job, "SERVER")
    runtime._init_server()
    runtime._run_server()


def _on_all_rows(executor, kind, table_id, rows):
    """Pulls a whole table, or pushes `rows` to it as they are."""
    from paddle import static

    program = static.Program()
    feed = {"@ids": np.arange(len(rows))[None], "@rows": rows, "@one": np.ones(1, "float32")}
    for name, array in feed.items():
        program.global_block().create_var(name=name, shape=array.shape, dtype=array.dtype)
    out = program.global_block().create_var(name="@out", dtype="float32")
    attrs = {"table_id": table_id, "lookup_table_version": "lookup_table_v2"}
    ports = {"Ids": ["@ids"], "W": ["@rows"]}
    if kind == "distributed_push_sparse":
        attrs = {"table_id": table_id, "size": rows.shape[1], "slots": [0]}
        ports, out = {"Ids": ["@ids"], "Shows": ["@one"], "Clicks": ["@one"]}, "@rows"
    program.global_block().append_op(
        type=kind, inputs=ports, outputs={"Outputs": [out]}, attrs=attrs
    )
    return executor.run(program, feed, [out])[0].reshape(rows.shape)


def train(job):
    import paddle
    from paddle.distributed.ps.utils.public import get_the_one_recv_context

    runtime, first = _runtime(job, "WORKER"), first_parameters(job.main)
    main, startup = map(paddle.static.Program.parse_from_string, job.trainer)
    executor, scope, place = (
        paddle.static.Executor(),
        paddle.static.global_scope(),
        paddle.CPUPlace(),
    )
    dense = get_the_one_recv_context(runtime.context)
    sparse = {n[0]: id for id, n in get_the_one_recv_context(runtime.context, False).items()}
    executor.run(startup)
    for name in first.keys() - sparse.keys():
        scope.find_var(name).get_tensor().set(first[name], place)
    while socket.socket().connect_ex((HOST, job.port)):
        time.sleep(0.05)
    runtime._init_worker()
    for weight in (0, -BATCH / job.rate):  # The first push only creates the rows.
        for name, id in sparse.items():
            _on_all_rows(executor, "distributed_push_sparse", id, first[name] * weight)
        runtime._worker.client_flush()
    for feed in job.batches:
        tensors = {
            name: paddle.base.create_lod_tensor(*data, place) if type(data) is tuple else data
            for name, data in feed.items()
        }
        executor.run(main, tensors)
        runtime._worker.client_flush()
        for id, names in dense.items():
            runtime._worker.pull_dense_params(scope, id, names)
    trained = {
        name: _on_all_rows(executor, "distributed_lookup_table", sparse[name], rows)
        if name in sparse
        else np.array(scope.find_var(name).get_tensor())
        for name, rows in first.items()
    }
    np.savez("trained.npz", **trained)


if __name__ == "__main__":
    import paddle

    signal.alarm(SECONDS)  # Ends this process even if its parent is gone.
    paddle.enable_static()
    {"serve": serve, "train": train}[sys.argv[1]](pickle.loads(Path("job").read_bytes()))
    os._exit(0)  # Paddle's client threads crash in an orderly exit.
