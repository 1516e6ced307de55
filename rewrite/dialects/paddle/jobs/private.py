"""All that a job needs of Paddle's private API. No public call runs a job list, joins a Gloo ring
without `fleet`, or starts a server from tables that are given."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from http.server import HTTPServer
from typing import Any

import numpy as np
from google.protobuf import json_format, text_format

from rewrite.dialects.paddle.dialect import Paddle
from rewrite.dialects.paddle.jobs.peers import Peers, address_of, free_ports
from rewrite.dialects.paddle.jobs.stand_ins import StandIn
from rewrite.errors import RewriteError
from rewrite.ir.graph import Graph, Op

os.environ.setdefault("GLOG_minloglevel", "2")

import paddle
from paddle.base import core
from paddle.base.proto import framework_pb2 as pb

_SUMMARY = re.compile(r"\w+Error: .*|\(\w+\) .*")
HAS_GPU: bool = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0


def summary_of(error: BaseException) -> str:
    """Paddle's message without its call stacks."""
    found = _SUMMARY.findall(str(error).rpartition("Error Message Summary")[2])
    message = re.sub(r" \(at \S+\)", "", found[0] if found else str(error).strip())
    culprit = re.search(r"\[operator < (\w+) > error\]", str(error))
    return message + (f" (in {culprit[1]})" if culprit else "")


def fail_quietly() -> None:
    """In a sandbox, where a crash is reported by its signal."""
    core.disable_signal_handler()


def run_block(program: bytes, fed: Mapping[str, Any], outputs: Sequence[str]) -> dict[str, Any]:
    """Op by op. Of the outputs, it gives those that hold something."""
    scope, place = Scope(), core.Place()
    place.set_place(scope.place)
    for name, array in fed.items():
        scope.set(name, array)
    core.Executor(place).run(core.ProgramDesc(program), scope.native, 0, False, True, list(outputs))
    return {name: array for name in outputs if (array := scope.get(name)) is not None}


def own_seed() -> int:
    """What `paddle.seed` was last given, or else a random one."""
    return int(core.default_cpu_generator().initial_seed())


def seed(number: int) -> None:
    (paddle.seed if HAS_GPU else core.default_cpu_generator().manual_seed)(number)


class Scope:
    def __init__(self, on_gpu: bool = False) -> None:
        self.native = core.Scope()
        device = int(os.environ.get("FLAGS_selected_gpus", "0").split(",")[0])  # noqa: SIM112
        self.place = core.CUDAPlace(device) if on_gpu else core.CPUPlace()

    def get(self, name: str) -> Any:
        """None if the variable holds nothing."""
        variable = self.native.find_var(name)
        is_filled = variable is not None and variable.get_tensor()._is_initialized()
        return np.array(variable.get_tensor()) if is_filled else None

    def set(self, name: str, array: Any) -> None:
        self.native.var(name).get_tensor().set(np.array(array, order="C"), self.place)


def _tensor(array: Any, lengths: Sequence[Sequence[int]] = ()) -> Any:
    tensor = core.LoDTensor()
    tensor.set(np.array(array, order="C"), core.CPUPlace())
    if lengths:
        tensor.set_recursive_sequence_lengths(lengths)
    return tensor


def with_lengths(data: Any) -> tuple[Any, Sequence[Sequence[int]]]:
    """An array, `(array, lengths)` or a LoDTensor, as its elements and its sequences' lengths."""
    if isinstance(data, core.LoDTensor):
        return np.array(data), data.recursive_sequence_lengths()
    if isinstance(data, tuple) and len(data) == 2 and isinstance(data[0], np.ndarray):
        return data[0], [list(map(int, level)) for level in data[1]]
    return np.asarray(data), ()


class Executor:
    """Paddle's standalone executor, on a list of jobs."""

    def __init__(
        self,
        scope: Scope,
        programs: Mapping[str, Graph],
        jobs: Sequence[tuple[str, int]],
        job_meta: Mapping[str, Mapping[str, Any]],
        *,
        fed: Sequence[str] = (),
        fetch: Collection[str] = (),
        dropped: Collection[str] = (),
        stand_in: Callable[[Op], StandIn | None] = lambda op: None,
    ) -> None:
        self._scope, self._fed, self._stand_in = scope, list(fed), stand_in
        self._dropped = {"feed", "fetch", "fetch_v2", *dropped}
        self._batches = 1 + max(number for _, number in jobs)
        self._fetched: dict[str, list[Any]] = {name: [] for name in fetch}
        self._errors: list[BaseException] = []
        last = {v.name: type for type, g in programs.items() for op in g.root for v in op.writes()}
        # A job that is named `backward` must be built statically, which a py_func cannot be.
        self._descs = {
            f"job {type}": self._desc(
                graph, [name for name in fetch if last.get(name) == type], job_meta.get(type, {})
            )
            for type, graph in programs.items()
        }
        listed = [core.Job(f"job {type}") for type, _ in jobs]
        for job, (type, number) in zip(listed, jobs, strict=True):
            job.set_micro_batch_id(number)
            job.set_skip_gc_vars(set(job_meta.get(type, {}).get("skip_gc_vars", ())))
        place, self._plan = core.Place(), core.Plan(listed, self._descs)
        place.set_place(scope.place)
        with self._in_order():
            self._native = core.StandaloneExecutor(place, self._plan, scope.native)

    def _desc(self, graph: Graph, fetch: Sequence[str], meta: Mapping[str, Any]) -> Any:
        data = graph.dialect.write(graph)
        graph, desc = Paddle.read(data, {}), pb.ProgramDesc.FromString(data)
        root = desc.blocks[0]
        for ours in graph.blocks():
            block = desc.blocks[ours.native]
            for at, op in reversed(list(enumerate(ours))):
                if op.type in self._dropped:
                    del block.ops[at]
                elif function := self._stand_in(op):
                    self._call(block.ops[at], op.operands, op.results, function)
        _declare_tables_dense(graph, desc)
        read = {value.name for op in graph.root for value in op.reads()}
        self._declare_feed(root)
        for column, name in enumerate(self._fed):
            if name in read:
                op = pb.OpDesc(type="feed")
                op.inputs.add(parameter="X", arguments=["feed"])
                op.outputs.add(parameter="Out", arguments=[name])
                op.attrs.add(name="col", type=pb.INT, i=column)
                root.ops.insert(0, op)
        for name in fetch:
            variable = graph.root.variables[name]
            self._call(root.ops.add(), [variable], [], self._fetched[name].append)
        native = core.ProgramDesc(desc.SerializeToString())
        if isinstance(self._scope.place, core.CUDAPlace):
            assign_streams(native.block(0), list(graph.root), self._dropped, meta)
        return native

    @staticmethod
    def _declare_feed(root: Any) -> None:
        if all(variable.name != "feed" for variable in root.vars):
            root.vars.add(name="feed", persistable=True).type.type = pb.VarType.FEED_MINIBATCH

    def _call(
        self, op: Any, operands: Sequence[Any], results: Sequence[Any], function: StandIn
    ) -> None:
        """Turn the op into a py_func."""
        errors, names = self._errors, [each.name for each in operands if each]

        def call(*tensors: Any) -> tuple[Any]:
            try:
                if None in tensors:
                    raise RewriteError(f"{names[tensors.index(None)]} has no value")
                found = function(*map(np.array, tensors))
            except BaseException as error:
                errors.append(error)
                raise
            return (None if found is None else _tensor(found),)

        # Paddle lets go of its callables once Python has shut down, which must not free them.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(call))
        op.Clear()
        op.type = "py_func"
        op.inputs.add(parameter="X", arguments=names)
        op.outputs.add(parameter="Out", arguments=[each.name for each in results if each])
        number = core._append_python_callable_object_and_return_id(call)
        op.attrs.add(name="forward_callable_id", type=pb.INT, i=number)
        op.attrs.add(name="backward_callable_id", type=pb.INT, i=-1)
        op.attrs.add(name="backward_skip_vars", type=pb.STRINGS)

    @contextlib.contextmanager
    def _in_order(self) -> Iterator[None]:
        """Or the executor would not keep the transfers in the program's order."""
        flag = "FLAGS_new_executor_sequential_run"
        before = paddle.get_flags(flag)
        paddle.set_flags({flag: True})
        try:
            yield
        except Exception as error:  # Paddle's errors share no base class.
            own, self._errors[:] = self._errors[:1], []
            raise (own[0] if own else RewriteError(summary_of(error))) from None
        finally:
            paddle.set_flags(before)

    def run(self, batches: Sequence[Mapping[str, tuple[Any, Any]]] = ()) -> dict[str, list[Any]]:
        """Takes a feed for each micro-batch, and gives what each made of each fetched variable."""
        for column, name in enumerate(self._fed):
            for number, feed in enumerate(batches):
                slot = column * self._batches + number
                core.set_feed_variable(self._scope.native, _tensor(*feed[name]), "feed", slot)
        for held in self._fetched.values():
            held.clear()
        with self._in_order():
            self._native.run(self._fed, False)
        return {name: list(held) for name, held in self._fetched.items()}


def _declare_tables_dense(graph: Graph, desc: Any) -> None:
    """`sparse_embedding` declares what only a server can fill. Without one, a tensor serves."""
    users = [op for op in graph if op.type.startswith("lookup_table")]
    names = {value.name for op in users for value in op.input("W") if value}
    drawn = (op for op in graph if op.type.endswith("_random") or op.type == "fill_constant")
    names |= {value.name for op in drawn for value in op.writes() if value.variable.persistable}
    dense = (op for op in users if op.type.endswith("_grad") and not op.attr("is_sparse"))
    gradients = tuple(f"{value.name}@GRAD" for op in dense for value in op.input("W") if value)
    for variable in (each for block in desc.blocks for each in block.vars):
        is_named = variable.name in names or variable.name.startswith(gradients)
        if is_named and variable.type.type == pb.VarType.SELECTED_ROWS:
            variable.type.type = pb.VarType.LOD_TENSOR
            variable.type.lod_tensor.tensor.CopyFrom(variable.type.selected_rows)


def assign_streams(
    block: Any, ops: Sequence[Op], dropped: Collection[str], meta: Mapping[str, Any]
) -> None:
    """meta.json numbers the ops as they are in the file."""
    natives = (block.op(at) for at in range(block.op_size()))
    kept = (at for at, op in enumerate(ops) if op.type not in dropped)
    by_number = dict(zip(kept, (op for op in natives if op.type() != "feed"), strict=False))
    for entry in meta.get("streams", ()):
        attributes = by_number[entry["op"]].dist_attr
        attributes.execution_stream, attributes.stream_priority = entry["stream"], entry["priority"]
    for entry in meta.get("events", ()):
        attributes = by_number[entry["op"]].dist_attr
        attributes.events_to_wait = entry["wait"]
        if entry["record"]:
            attributes.event_to_record, attributes.force_record_event = entry["record"], True


def join_gloo(peers: Peers, rings: Collection[int]) -> list[Any]:
    """Paddle 2.6 has one context for its reductions, and one for each ring's broadcasts."""
    host, seconds = address_of(peers.endpoints[0])[0], max(1, int(min(peers.timeout, 2e6)))
    if host.startswith("127.") or host == "localhost":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with contextlib.ExitStack() as stack:
        ports = None
        if peers.rank == 0:
            ports = [stack.enter_context(_meeting_place(host, seconds)), *free_ports(host, 1)]
        (ports, _), *_ = peers.gather("setting Gloo up", ports)
        strategy = core.GlooParallelStrategy()
        strategy.rank, strategy.rank_num = peers.rank, peers.size
        strategy.iface = os.environ.get("GLOO_SOCKET_IFNAME", "")
        strategy.ip_address, strategy.ip_port = host, ports[0]
        strategy.init_seconds = strategy.run_seconds = seconds
        context = core.GlooParallelContext(strategy)
        context.init()
        store = core.TCPStore(host, ports[1], peers.rank == 0, peers.size, timeout=seconds)
        for ring in map(str, sorted(rings)):
            core.CommContextManager.create_gloo_comm_context(store, ring, peers.rank, peers.size)
        peers.gather("setting Gloo up")
    return [context, store]


@contextlib.contextmanager
def _meeting_place(host: str, seconds: int) -> Iterator[int]:
    """The port at which the ranks leave their addresses. A thread would not do, since a rank holds
    Python's lock while it waits for the others."""
    # Importing this writes http.log into the present folder.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        from paddle.distributed.fleet.utils.http_server import KVHandler
    server: Any = HTTPServer((host, 0), KVHandler)
    server.kv, server.delete_kv = {}, {}
    server.kv_lock, server.delete_kv_lock = threading.Lock(), threading.Lock()
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(2 * seconds)
            server.serve_forever()
        finally:
            os._exit(0)
    server.server_close()
    try:
        yield server.server_port
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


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
