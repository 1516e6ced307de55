"""`use plan`: what the planner's rules compute. They hand over plain lists, and get lists back.

A *program* is its ops, their signatures and one value of each variable. A *plan* is the meshes,
each variable's layout and each op's choice. Those two are flat lists, which are quick to compare.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from attrs import asdict

from rewrite import partitioning
from rewrite.dialects.paddle.ops import declaration
from rewrite.dialects.paddle.packs import plan_model
from rewrite.errors import RewriteError
from rewrite.eval.builtins import Function, reads_graph
from rewrite.ir.graph import Op, Value
from rewrite.parallel.plan import saved, signature, spread
from rewrite.parallel.plan.annotations import read_annotations, read_meshes
from rewrite.parallel.plan.cluster import Cluster, guessed_speeds, read_cluster
from rewrite.parallel.plan.cost import Pricer, Workload
from rewrite.parallel.plan.model import Model, Plan
from rewrite.parallel.plan.search import Search
from rewrite.parallel.plan.signature import Signature
from rewrite.partitioning import choice_from, flat, layout_from

_Program: TypeAlias = tuple[Sequence[Op], Sequence[Any], Sequence[Value]]
_Data: TypeAlias = Mapping[str, Any]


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


def _model(program: _Program) -> Model:
    ops, signatures, values = program
    return plan_model.model_of(ops, list(map(cache(Signature._make), signatures)), values)


def _plan(data: Sequence[Any]) -> Plan:
    meshes, layouts, choices = data
    return Plan(
        read_meshes(meshes),
        [*map(cache(layout_from), layouts)],
        [*map(cache(choice_from), choices)],
    )


def _data(plan: Plan) -> Any:
    meshes = [mesh.nested() for mesh in plan.meshes]
    return meshes, [*map(flat, plan.layouts)], [*map(flat, plan.choices)]


def _by_note(notes: Sequence[Any], records: Sequence[Any]) -> list[tuple[Any, list[Any]]]:
    groups: dict[Any, list[Any]] = {}
    for note, record in zip(notes, records, strict=True):
        groups.setdefault(note, []).append(record)
    return [(flat(note), alike) for note, alike in groups.items()]


def placed(program: _Program, ranks: Sequence[Any], annotations: _Data) -> Any:
    """Before any spreading: each layout with its values, and each choice with its ops."""
    model, meshes = _model(program), read_meshes(ranks)
    pins = read_annotations(annotations, model, meshes)
    plan = spread.place(model, meshes, spread.first_readers(model, pins), pins)
    return _by_note(plan.layouts, program[2]), _by_note(plan.choices, program[0])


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
    **partitioning.FUNCTIONS,
    "checked_cluster": read_cluster,
    "guessed_speeds": guessed_speeds,
    **{
        function.__name__: reads_graph(function)
        for function in (
            plan_model.shape_at,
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
