"""A folder that `rewrite apply` wrote, as the job that it describes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from attrs import Factory, frozen

from rewrite import api
from rewrite.dialects.paddle.dialect import Paddle
from rewrite.dialects.paddle.parts.rings import declared_rings, implied_rings, ops_on_rings
from rewrite.dialects.paddle.variables import var_type
from rewrite.errors import RewriteError
from rewrite.io.files import shipped
from rewrite.io.programs import holds_program, read_meta, read_unit
from rewrite.ir.graph import Graph, Op, Value, Variable

_STARTS_BACKWARD_PASS = 257
#: Pipelines whose results need a runtime of Paddle's that we do not start.
_NOT_RUN = {"gpu_slots": "ps.gpu", "heter_pipeline_opt": "ps.heter and ps.fl"}
_CLIENT_OPS = ("distributed_lookup_table", "distributed_push_sparse", "send")


@frozen(slots=False)
class Part:
    """All that one process runs."""

    name: str
    #: By the type of the job that runs each. Without a job list there is one, `main`.
    programs: Mapping[str, Graph]
    startup: Graph | None
    meta: Mapping[str, Any]
    #: What each job's own meta.json says.
    job_meta: Mapping[str, Mapping[str, Any]] = Factory(dict)
    #: The program's file, beside which its weights may lie.
    file: Path | None = None

    @property
    def jobs(self) -> list[tuple[str, int]]:
        listed = self.meta.get("jobs", [{"type": "main", "micro_batch": 0}])
        return [(job["type"], job["micro_batch"]) for job in listed]

    @property
    def micro_batches(self) -> int:
        return 1 + max(number for _, number in self.jobs)

    @property
    def ops(self) -> list[Op]:
        return [op for graph in self.programs.values() for op in graph]

    @cached_property
    def transfers(self) -> list[Op]:
        """The ops that wait for another rank."""
        return [op for each in (self.startup, *self.programs.values()) for op in ops_on_rings(each)]

    @property
    def has_server(self) -> bool:
        return "tables" in self.meta or any(op.type in _CLIENT_OPS for op in self.ops)

    @property
    def splits_batch(self) -> bool:
        """Whether the ranks that run this take a share of the batch each, if its pass does not say.

        They do if they train, and their forward pass needs nothing of each other but weights."""
        forward = (op for op in self.transfers if not (op.attr("op_role") or 0) & 3)
        alone = all(op.type in ("c_broadcast", "c_comm_init") for op in forward)
        return alone and self.loss is not None and not {"splits", "jobs"} & self.meta.keys()

    def data_share(self, rank: int, size: int) -> tuple[int, int]:
        """Which share of the batch a rank takes, of how many."""
        if "data_size" in self.meta:
            return self.meta.get("data_rank", rank), self.meta["data_size"]
        return (rank, size) if self.splits_batch else (0, 1)

    @cached_property
    def inputs(self) -> dict[str, Value]:
        """What must be fed."""
        found: dict[str, Value] = {}
        for graph in self.programs.values():
            fed = (value for op in graph.root if op.type == "feed" for value in op.writes())
            found |= {value.name: value for value in fed if not value.variable.is_resource}
            declared = (each for each in graph.root.variables.values() if each.is_input)
            found |= {each.name: value for each in declared if (value := _read_at_entry(each))}
        return found

    @cached_property
    def state(self) -> dict[str, Variable]:
        """The persistable tensors that this process keeps from step to step."""
        found: dict[str, Variable] = {}
        for graph in self.programs.values():
            kept = (each for each in graph.root.variables.values() if _is_state(each))
            found |= {each.name: each for each in kept if _read_at_entry(each)}
        if self.startup is not None:
            made = (
                v.variable
                for op in self.startup.root
                for v in op.writes()
                if op.type != "fake_init"
            )
            started = {each.name: each for each in made if _is_state(each)}
            found = started | found
        pulled = (op for op in self.ops if op.type == "distributed_lookup_table")
        remote = {value.name for op in pulled for value in op.input("W") if value}
        return {name: each for name, each in found.items() if name not in remote}

    @cached_property
    def loss(self) -> str | None:
        seeds = (op for op in self.ops if op.attr("op_role") == _STARTS_BACKWARD_PASS)
        names = (value.name.partition("@GRAD")[0] for op in seeds for value in op.writes())
        return next((name for name in names if name in self.written), None)

    @cached_property
    def written(self) -> dict[str, Value]:
        blocks = (graph.root for graph in self.programs.values())
        return {value.name: value for block in blocks for op in block for value in op.writes()}

    @cached_property
    def outputs(self) -> list[str]:
        """Of a program that does not train: what it fetches, or else what nothing reads."""
        if any(op.attr("op_role") & 3 for op in self.ops if op.attr("op_role")):
            return []
        fetches = (op for op in self.ops if op.type in ("fetch", "fetch_v2"))
        if fetched := [value.name for op in fetches for value in op.operands if value]:
            return fetched
        unread = (value for value in self.written.values() if not value.readers)
        return [value.name for value in unread if _is_result(value)]


def _read_at_entry(variable: Variable) -> Value | None:
    *_, first = None, *variable.scope.values(variable)
    return first if first and first.producer is None and first.readers else None


def _is_state(variable: Variable) -> bool:
    """A table of `sparse_embedding` is declared as selected rows."""
    is_kept = variable.persistable and not variable.is_resource
    return is_kept and var_type(variable).kind in ("tensor", "selected_rows")


def _is_result(value: Value) -> bool:
    op, variable = value.producer, value.variable
    if op is None or variable.is_resource or var_type(variable).kind != "tensor":
        return False
    is_main = any(value in op.output(port) for port in ("Out", "Y", "Loss", "Output"))
    return (bool(op.blocks) or is_main or len(op.results) == 1) and not op.type.startswith("c_sync")


@frozen(slots=False)
class Job:
    folder: Path
    #: The folder of each rank.
    ranks: Sequence[Path]
    meta: Mapping[str, Any]

    @property
    def is_split(self) -> bool:
        """Otherwise there is one program, which any number of processes may run."""
        return self.ranks[0].name == "rank0" and self.ranks[0] != self.folder

    def part(self, rank: int) -> Part:
        return read_part(self.ranks[rank if self.is_split else 0])

    def rings(self, rank: int, size: int, part: Part) -> dict[int, list[int]]:
        """The ranks on each of this one's rings."""
        if "rings" in part.meta:
            return {int(ring): members for ring, members in part.meta["rings"].items()}
        if not part.transfers or not self.is_split:
            return {op.attr("ring_id"): list(range(size)) for op in part.transfers}
        parts = {str(at): part if at == rank else self.part(at) for at in range(len(self.ranks))}
        talking = {name: each.transfers for name, each in parts.items()}
        faults: list[str] = []
        found = declared_rings(talking, faults) or implied_rings(talking, self.meta.get("num_mp"))
        if faults:
            raise RewriteError(f"the ranks in {self.folder} do not fit together: {faults[0]}")
        own = ((ring, names) for (name, ring), names in found.items() if name == str(rank))
        return {ring: list(map(int, names)) for ring, names in own}


def read_job(folder: Path) -> Job:
    if folder.is_file():
        return Job(folder, [folder], {})
    if not folder.is_dir():
        raise RewriteError(f"there is no folder {folder}", hint="give what `rewrite apply -o` made")
    names = (path.name for path in folder.iterdir())
    numbers = sorted(int(found[1]) for name in names if (found := re.fullmatch(r"rank(\d+)", name)))
    if numbers != list(range(len(numbers))):
        missing = next(at for at, number in enumerate(numbers) if at != number)
        raise RewriteError(f"{folder} has no rank{missing}")
    meta, ranks = read_meta(folder), [folder / f"rank{number}" for number in numbers]
    if not ranks and ("jobs" in meta or holds_program(folder)):
        ranks = [folder]
    inner = [path.parent for path in sorted(folder.glob("*/main.pdmodel"))]
    for key, pipelines in _NOT_RUN.items():
        if any(key in read_meta(each) for each in (folder, *(ranks or inner))):
            hint = "Paddle's own `train_from_dataset` runs them, on GPUs"
            raise RewriteError(f"the results of {pipelines} cannot be run from here", hint=hint)
    if not ranks and len(inner) != 1:
        hint = "the parts of a job are named rank0, rank1, …"
        raise RewriteError(f"{folder} holds no Paddle program that one process can run", hint=hint)
    return Job(folder, ranks or inner, meta)


def read_part(path: Path) -> Part:
    """A folder, or a lone program."""
    meta = read_meta(path) if path.is_dir() else {}
    if "jobs" not in meta:
        unit = read_unit(path, None, Paddle, {})
        file = Paddle.programs_in(path)[0] if path.is_dir() else path
        return Part(path.name, {"main": unit.graph}, unit.startup, meta, file=file)
    types = dict.fromkeys(job["type"] for job in meta["jobs"])
    programs = {type: _graph(path / type / "main.pdmodel") for type in types}
    startup = _graph(path / "startup.pdmodel") if (path / "startup.pdmodel").is_file() else None
    return Part(
        path.name, programs, startup, meta, {type: read_meta(path / type) for type in types}
    )


def _graph(path: Path) -> Graph:
    return read_unit(path, None, Paddle, {}).graph


def with_rules(graph: Graph, entry: str, params: Mapping[str, Any] = {}) -> Graph:
    """A copy of the program, after a pipeline of the rules that prepare a run."""
    return _rules(entry).apply(graph, params).graph


@cache
def _rules(entry: str) -> api.Rules:
    return api.load(f"{shipped('rules') / 'paddle' / 'running.rule'}:{entry}")
