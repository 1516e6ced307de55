"""`use plan`: what the planner's rules compute. They hand over plain lists, and get lists back.

A *program* is its ops, their signatures and one value of each variable. A *plan* is the meshes,
each variable's layout and each op's choice. Those two are flat lists, which are quick to compare.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from attrs import asdict

from rewrite.dialects.paddle.ops import declaration
from rewrite.dialects.paddle.packs import plan_model
from rewrite.errors import RewriteError
from rewrite.eval.builtins import Function, reads_graph
from rewrite.ir.graph import Op, Value
from rewrite.parallel.plan import saved, signature, spread
from rewrite.parallel.plan.annotations import read_annotations, read_meshes
from rewrite.parallel.plan.cluster import Cluster, guessed_speeds, read_cluster
from rewrite.parallel.plan.cost import Pricer, Workload
from rewrite.parallel.plan.model import Choice, Layout, Model, Plan
from rewrite.parallel.plan.search import Search
from rewrite.parallel.plan.signature import Signature

_Program: TypeAlias = tuple[Sequence[Op], Sequence[Any], Sequence[Value]]
_Data: TypeAlias = Mapping[str, Any]


def wrapped(axes: Any, rank: int) -> list[int] | None:
    """One axis or several, counted from 0. None if they are not known, or out of range."""
    listed = axes if type(axes) is tuple else (axes,)
    if not all(type(axis) is int and -rank <= axis < rank for axis in listed):
        return None
    return [axis % rank for axis in listed]


def check_signatures(given: _Data, ops: Sequence[Op]) -> bool:
    samples = {op.type: op for op in ops if op.type in given}
    for op_type, indices in given.items():
        op = samples.get(op_type)
        spec = declaration(op_type)
        ports = [p.name for p in (*spec.operands, *spec.results) if op and not spec.open]
        signature.check_indices(op_type, indices, ports)
    return True


def bound(ops: Sequence[Op], indices: Sequence[_Data | None]) -> list[tuple[Signature, list[Op]]]:
    """Each distinct signature, with the ops that have it. An unknown rank keeps all whole."""
    alike: dict[Any, tuple[Signature, list[Op]]] = {}
    for op, given in zip(ops, indices, strict=True):
        slots, is_gradient = plan_model.slots_of(op), plan_model.is_gradient(op)
        if given is None or any(v and v.type.shape is None for v in op.operands + op.results):
            given = {}
        key = slots, is_gradient, *given.items()
        found = alike.get(key)
        if found is None:
            found = alike[key] = signature.bind(given, slots, is_gradient), []
        found[1].append(op)
    return list(alike.values())


def tensors_by_op(ops: Sequence[Op]) -> dict[Op, list[Value]]:
    """For each operand and result, the last value of its variable in the block that declares it."""
    return {
        op: [
            value.variable.scope.value_before(value.variable, None)
            for value in op.operands + op.results
            if value
        ]
        for op in ops
    }


def _model(program: _Program) -> Model:
    ops, signatures, values = program
    return plan_model.model_of(ops, list(map(cache(Signature._make), signatures)), values)


def _layout(flat: Any) -> Layout:
    return Layout(flat[0], flat[2:], flat[1])


def _choice(flat: Any) -> Choice:
    return Choice(flat[0], flat[1:])


def _flat(note: Layout | Choice) -> tuple[int, ...]:
    if isinstance(note, Layout):
        return note.mesh, note.pinned, *note.dims
    return note.mesh, *note.splits


def _plan(data: Sequence[Any]) -> Plan:
    meshes, layouts, choices = data
    return Plan(
        read_meshes(meshes), [*map(cache(_layout), layouts)], [*map(cache(_choice), choices)]
    )


def _data(plan: Plan) -> Any:
    meshes = [mesh.nested() for mesh in plan.meshes]
    return meshes, [*map(_flat, plan.layouts)], [*map(_flat, plan.choices)]


def _by_note(notes: Sequence[Any], records: Sequence[Any]) -> list[tuple[Any, list[Any]]]:
    groups: dict[Any, list[Any]] = {}
    for note, record in zip(notes, records, strict=True):
        groups.setdefault(note, []).append(record)
    return [(_flat(note), alike) for note, alike in groups.items()]


def placed(program: _Program, ranks: Sequence[Any], annotations: _Data) -> Any:
    """Before any spreading: each layout with its values, and each choice with its ops."""
    model, meshes = _model(program), read_meshes(ranks)
    pins = read_annotations(annotations, model, meshes)
    plan = spread.place(model, meshes, spread.first_readers(model, pins), pins)
    return _by_note(plan.layouts, program[2]), _by_note(plan.choices, program[0])


def settle(indices: Any, choice: Any, layouts: Any, meshes: Sequence[Any]) -> Any:
    """The op's new choice and the slots that get a new layout. None if nothing changes."""
    choice, layouts = _choice(choice), tuple(map(_layout, layouts))
    grid = read_meshes([meshes[choice.mesh]])[0].shape
    new, learnt = spread.settle(Signature._make(indices), choice, layouts, grid)
    if new == choice and not learnt:
        return None
    return {"choice": _flat(new), "layouts": [(slot, _flat(layout)) for slot, layout in learnt]}


def restored(program: _Program, plan: _Data, cluster: _Data | None) -> tuple[Any, str | None]:
    """The saved plan, or else why it cannot be used."""
    present = None if cluster is None else read_cluster(cluster)
    try:
        return _data(saved.restore(plan, _model(program), present)), None
    except saved.Stale as reason:
        return None, str(reason)


def described(program: _Program, plan: Sequence[Any]) -> dict[str, Any]:
    return {"plan_format": saved.VERSION} | saved.describe(_model(program), _plan(plan))


def _pricer(program: _Program, cluster: _Data, workload: _Data) -> Pricer:
    return Pricer(_model(program), read_cluster(cluster), Workload(**workload))


def priced(program: _Program, plan: Sequence[Any], cluster: _Data, workload: _Data) -> Any:
    pricer = _pricer(program, cluster, workload)
    cost = pricer.price(_plan(plan))
    return asdict(cost) | {"fits": cost.memory_bytes <= pricer.cluster.memory_bytes}


def best_layout(
    program: _Program,
    cluster: _Data,
    workload: _Data,
    variants: Sequence[Mapping[str, int]],
    cuts: Sequence[Op],
) -> Any:
    """The best plan with one of these sets of weights' axes split, and all that were tried."""
    pricer, cut = _pricer(program, cluster, workload), set(cuts)
    numbers = {tensor.name: number for number, tensor in enumerate(pricer.model.tensors)}
    search = Search(pricer, [number for number, op in enumerate(program[0]) if op in cut])
    search.by_patterns([{numbers[name]: axis for name, axis in v.items()} for v in variants])
    return _outcome(search, pricer.cluster)


def best_random(program: _Program, cluster: _Data, workload: _Data, seed: int, trials: int) -> Any:
    pricer = _pricer(program, cluster, workload)
    search = Search(pricer)
    search.at_random(seed, trials)
    return _outcome(search, pricer.cluster)


def _outcome(search: Search, cluster: Cluster) -> Any:
    assert search.best is not None
    best, plan = search.best
    if best.score.excess:
        raise RewriteError(
            f"no plan fits in memory: the smallest of {len(search.trials)} needs "
            f"{best.cost.memory_bytes / (1 << 30):.3g} GB on a GPU of {cluster.gpu_memory_gb} GB",
            hint="use more GPUs, a smaller batch, or more `micro_batches`",
        )
    trials = [
        trial.degrees._asdict()
        | {"split_weights": trial.split_weights, "seconds": trial.cost.seconds}
        | {"memory_bytes": trial.cost.memory_bytes, "fits": not trial.score.excess}
        for trial in sorted(search.trials, key=lambda trial: trial.score)
    ]
    return _data(plan), trials


FUNCTIONS: dict[str, Function] = {
    "wrapped": wrapped,
    "regrouped": signature.regrouped,
    "settle": settle,
    "checked_cluster": read_cluster,
    "guessed_speeds": guessed_speeds,
    **{
        function.__name__: reads_graph(function)
        for function in (
            plan_model.shape_at,
            tensors_by_op,
            check_signatures,
            bound,
            placed,
            restored,
            described,
            priced,
            best_layout,
            best_random,
        )
    },
}
