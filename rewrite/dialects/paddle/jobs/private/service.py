"""Paddle's parameter server, and its client."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import paddle
from google.protobuf import json_format, text_format
from paddle.base import core
from paddle.base.proto import framework_pb2 as pb

from rewrite.dialects.paddle.jobs.peers import address_of
from rewrite.dialects.paddle.jobs.private.scopes import Scope, run_block
from rewrite.errors import RewriteError


def _run_alone(type: str, attrs: Mapping[str, Any], fed: Mapping[str, Any], port: str) -> Any:
    """The result of one op, whose operands are named after their ports."""
    with paddle.base.framework._dygraph_guard(None):
        block = (program := paddle.static.Program()).global_block()
        for name, array in fed.items():
            block.create_var(name=name, shape=array.shape, dtype=array.dtype)
        result = block.create_var(name="result", dtype="float32", shape=[-1])
        inputs, outputs = {name: [name] for name in fed}, {port: [result]}
        block.append_op(type=type, inputs=inputs, outputs=outputs, attrs=dict(attrs))
    return run_block(program.desc.serialize_to_string(), fed, ["result"])["result"]


def initial_value(type: str, attrs: Mapping[str, Any], shape: Sequence[int]) -> Any:
    own = {name: value for name, value in attrs.items() if not name.startswith("op_")}
    return _run_alone(type, own | {"dtype": pb.VarType.FP32}, {}, "Out").reshape(shape)


def _hosts(endpoints: Sequence[str]) -> list[str]:
    addresses = enumerate(map(address_of, endpoints))
    return [core.PSHost(*address, at).serialize_to_string() for at, address in addresses]


def _as_text(fields: Mapping[str, Any]) -> str:
    from paddle.distributed.fleet.proto.the_one_ps_pb2 import PSParameter

    return str(text_format.MessageToString(json_format.ParseDict(dict(fields), PSParameter())))


class Server:
    def __init__(
        self, fields: Mapping[str, Any], servers: Sequence[str], index: int, trainers: int
    ) -> None:
        self._native, self._address = core.DistFleetWrapper(), address_of(servers[index])
        programs = [core.ProgramDesc()]
        self._native.init_server(_as_text(fields), _hosts(servers), index, trainers, programs)

    def load(self, table: int, folder: str) -> None:
        self._native.load_sparse(folder, "0", table)

    def run(self) -> None:
        """Until a client stops it."""
        self._native.run_server(*self._address)


class Client:
    """A process has one for all its life, which the ops that pull and push find by themselves."""

    _is_made = False

    def __init__(
        self, fields: Mapping[str, Any], servers: Sequence[str], index: int, timeout: float
    ) -> None:
        if Client._is_made:
            raise RewriteError("Paddle lets a process be a server's trainer only once")
        Client._is_made = True
        flags = (
            "-max_body_size=314217728 -socket_max_unwritten_bytes=2048000000 "
            f"-pserver_timeout_ms={int(min(timeout, 2e6) * 1000)} "
            f"-minloglevel={os.environ['GLOG_minloglevel']}"  # noqa: SIM112
        )
        self._native, self._servers, self._index = core.DistFleetWrapper(), servers, index
        self._native.init_worker(_as_text({**fields, "init_gflags": flags}), _hosts(servers), index)

    def allow_barriers(self, table: int, trainers: int) -> None:
        """They go through a communicator, which otherwise stays idle."""
        sizes = ("max_merge_var_num", "send_wait_times", "thread_pool_size", "send_queue_size")
        settings = {f"communicator_{name}": 1 for name in sizes} | {
            "pserver_endpoints": ",".join(self._servers),
            "trainers": trainers,
            "trainer_id": self._index,
            "need_global_step": 0,
            "barrier_table_id": table,
        }
        name = "unused"
        context = core.CommContext(
            name,
            [name],
            list(self._servers),
            [1],
            [name],
            0,
            True,
            False,
            False,
            0,
            False,
            False,
            0,
            [],
        )
        self._scope, spelled = core.Scope(), {key: str(each) for key, each in settings.items()}
        self._communicator = core.DistCommunicator(
            "SYNC", "", _hosts(self._servers), {name: context}, {}, self._scope, spelled
        )

    def barrier(self) -> None:
        self._native.barrier(0)

    def flush(self) -> None:
        self._native.client_flush()

    def set_dense(self, scope: Scope, table: int, names: Sequence[str]) -> None:
        self._native.push_dense_params(scope.native, table, names)

    def pull_dense(self, scope: Scope, table: int, names: Sequence[str]) -> None:
        self._native.pull_dense_params(scope.native, table, names)

    def pull_rows(self, table: int, width: int, ids: Sequence[int]) -> Any:
        fed = {"Ids": np.array(ids, "int64").reshape(-1, 1), "W": np.zeros((1, width), "float32")}
        attrs = {"table_id": table, "padding_idx": -1}
        return _run_alone("distributed_lookup_table", attrs, fed, "Outputs").reshape(-1, width)

    def save(self, folder: str) -> None:
        self._native.save_all_model(folder, 0)

    def load(self, table: int, folder: str) -> None:
        self._native.load_one_table(table, folder, 0)

    def stop(self, servers_too: bool) -> None:
        if servers_too:
            self._native.stop_server()
        self._native.stop_worker()
