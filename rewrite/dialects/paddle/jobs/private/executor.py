"""Runs the jobs of a step on Paddle's standalone executor."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import paddle
from paddle.base import core
from paddle.base.proto import framework_pb2 as pb

from rewrite.dialects.paddle.dialect import Paddle
from rewrite.dialects.paddle.jobs.private.scopes import Scope, summary_of, tensor_of
from rewrite.dialects.paddle.jobs.stand_ins import StandIn
from rewrite.errors import RewriteError
from rewrite.ir.graph import Graph, Op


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
        self._dense = _held_dense([op for graph in programs.values() for op in graph])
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
        for variable in (each for block in desc.blocks for each in block.vars):
            if variable.type.type == pb.VarType.SELECTED_ROWS and self._dense(variable.name):
                variable.type.type = pb.VarType.LOD_TENSOR
                variable.type.lod_tensor.tensor.CopyFrom(variable.type.selected_rows)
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
            return (None if found is None else tensor_of(found),)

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
                core.set_feed_variable(self._scope.native, tensor_of(*feed[name]), "feed", slot)
        for held in self._fetched.values():
            held.clear()
        with self._in_order():
            self._native.run(self._fed, False)
        return {name: list(held) for name, held in self._fetched.items()}


def _held_dense(ops: Sequence[Op]) -> Callable[[str], bool]:
    """`sparse_embedding` declares what only a server can fill. Without one, a tensor serves."""
    users = [op for op in ops if op.type.startswith("lookup_table")]
    names = {value.name for op in users for value in op.input("W") if value}
    drawn = (op for op in ops if op.type.endswith("_random") or op.type == "fill_constant")
    names |= {value.name for op in drawn for value in op.writes() if value.variable.persistable}
    dense = (op for op in users if op.type.endswith("_grad") and not op.attr("is_sparse"))
    gradients = tuple(f"{value.name}@GRAD" for op in dense for value in op.input("W") if value)
    return lambda name: name in names or name.startswith(gradients)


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
