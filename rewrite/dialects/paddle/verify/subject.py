"""What must be known of an input and of its result, to run the two alike."""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import frozen

from rewrite.dialects.paddle import effects
from rewrite.dialects.paddle.dialect import Paddle
from rewrite.dialects.paddle.jobs import tables
from rewrite.dialects.paddle.jobs.saved import Job, Part, with_rules
from rewrite.dialects.paddle.parts.rings import RECEIVES, SENDS
from rewrite.dialects.paddle.variables import var_type
from rewrite.errors import RewriteError
from rewrite.ir.graph import Graph, Op
from rewrite.runtime.trial import Trial

#: Of a longer table, only the first rows are made.
_MOST_ROWS = 4096
_DROPPING = ("dropout", "rnn")
_SPREAD = ("min", "max", "mean", "std", "dropout_prob")
_HALVES = ("f16", "bf16")
_OVER_THE_BATCH = ("batch_norm", "sync_batch_norm")
#: Parameters by which a pass that makes one program for all ranks may be told their number.
_SIZES = ("nranks", "world_size", "num_workers", "workers", "endpoints")


def cannot(cause: str, hint: str | None = None) -> RewriteError:
    return RewriteError(f"cannot verify: {cause}", hint=hint)


@frozen(slots=False)
class Subject:
    input: Part
    job: Job
    trial: Trial
    #: Whether gradient clipping is lifted in both.
    is_unclipped: bool = False

    def check(self) -> None:
        sends = any(op.type in SENDS | RECEIVES for op in self.input.transfers)
        if sends or self.input.has_server or (self.input.transfers and self.updates):
            hint = "verify all the passes as one pipeline, from the program that runs alone"
            raise cannot("the input is itself one rank of a job", hint)
        if self.job.part(0).has_server:
            with warnings.catch_warnings(action="ignore"):
                tables.check_optimizers(tables.tables_of(self.job.part(0)))
        if not self.fetch and not self.written:
            raise cannot("the input has no loss, no output and no state that it writes")

    def other_chances(self) -> Iterator[str]:
        """A run cannot show these, since it starts from the input's values and drops nothing."""
        wanted = _random_settings(self.input)
        for part in map(self.job.part, range(len(self.job.ranks))):
            for name, found in _random_settings(part).items():
                if wanted.get(name, found) != found:
                    yield f"{name} was drawn by {wanted[name]}, and is now drawn by {found}"

    @cached_property
    def parts(self) -> list[Part]:
        """Each rank's."""
        if self.job.is_split:
            return [self.job.part(rank) for rank in range(len(self.job.ranks))]
        part = self.job.part(0)
        if part.has_server:
            # Two trainers that do not wait give no one result, and each would clip by itself.
            clips = self.clipped and not self.is_unclipped
            return [part] * (2 if tables.is_synchronous(part) and not (clips or self.counts) else 1)
        return [part] * self._copies_of(part)

    def _copies_of(self, part: Part) -> int:
        stated = [op.attr("nranks") for op in part.transfers]
        given = {**self.trial.params, **part.meta}
        stated += [given.get(name) for name in ("num_mp", *_SIZES)]
        size = next(filter(None, stated), 2) if part.transfers else 1
        return len(size) if isinstance(size, list | tuple) else int(size)

    @cached_property
    def input_size(self) -> int:
        """An input that is tensor-parallel already runs on several ranks."""
        return self._copies_of(self.input)

    @property
    def has_server(self) -> bool:
        return self.parts[0].has_server

    @cached_property
    def updates(self) -> list[Op]:
        return [op for op in self.input.ops if op.input("Param") and op.input("Grad")]

    @cached_property
    def trained(self) -> list[str]:
        """In the order in which the model reads them."""
        names = {value.name for op in self.updates for value in op.input("Param") if value}
        return list(
            dict.fromkeys(x.name for op in self.input.ops for x in op.reads() if x.name in names)
        )

    @cached_property
    def written(self) -> list[str]:
        """The state that a step changes, with the parameters first."""
        names = (name for name in self.input.state if name in self.input.written)
        return list(dict.fromkeys([*self.trained, *names]))

    @cached_property
    def statistics(self) -> list[str]:
        """State that the forward pass keeps of the batches that it has seen."""
        names = set(self.input.inputs)
        for op in self.input.programs["main"].root:
            if op.attr("op_role") in (0, 256) and any(x.name in names for x in op.reads()):
                names.update(value.name for value in op.writes())
        return [name for name in self.written if name in names and name not in self.trained]

    @cached_property
    def counts(self) -> list[str]:
        """On a server, these ops keep counts where a local run would take a gradient step."""
        types = {op.type for op in self.input.ops} & {"cvm", "data_norm"}
        return sorted(types) if self.job.part(0).has_server else []

    @property
    def fetch(self) -> list[str]:
        return [self.input.loss] if self.input.loss else self.input.outputs

    @property
    def merge_steps(self) -> int:
        """How many of the result's steps make one of the input's."""
        return int({**self.job.meta, **self.parts[0].meta}.get("merge_steps", 1))

    @property
    def shares(self) -> int:
        """Into how many pieces the result cuts one of the input's batches."""
        data_size = self.parts[0].data_share(0, len(self.parts))[1] if self.input.loss else 1
        return data_size * max(part.micro_batches for part in self.parts) * self.merge_steps

    @property
    def rows(self) -> int:
        """How many examples a share has, unless the user says."""
        splits = (each for part in self.parts for each in part.meta.get("splits", {}).values())
        counts = (count for each in splits for axis, _, count in each if axis == 0)
        return int(self.trial.params.get("micro_batch_size") or 2 * math.lcm(2, *counts))

    @property
    def normalises_batch(self) -> bool:
        ops = (op for op in self.input.ops if op.type in _OVER_THE_BATCH)
        return any(not (op.attr("is_test") or op.attr("use_global_stats")) for op in ops)

    @property
    def chance(self) -> list[Op]:
        ops = (op for op in self.input.ops if not op.type.startswith(_DROPPING))
        return [op for op in ops if effects.draws_random(op)]

    @cached_property
    def table_rows(self) -> dict[str, int]:
        """How many rows of each of the server's tables take part."""
        if not self.has_server:
            return {}
        fed = (x for x in self.trial.feed.values() if x.dtype.kind in "iu" and x.size)
        most, found = max([_MOST_ROWS, *(int(x.max()) + 1 for x in fed)]), {}
        for table in (each for each in tables.tables_of(self.parts[0]) if each.kind == "sparse"):
            (name,), rows = table.names, table.shape[0]
            users = (op for op in self.input.ops if any(x.name == name for x in op.reads()))
            by_rows = all(op.type.startswith("lookup_table") or op in self.updates for op in users)
            found[name] = min(rows, most) if by_rows else rows
            if found[name] * table.shape[1] > 16 * tables.MOST_NUMBERS:
                raise cannot(f"{found[name]} rows of {name} are too many", "feed smaller ids")
        return found

    @cached_property
    def clipped(self) -> list[str]:
        """The results of the ops that hold the bounds of gradient clipping."""
        ops = (op for op in self.input.ops if "gradient_clip" in (op.attr("op_namescope") or ""))
        bounds = (op for op in ops if op.type in ("fill_constant", "clip_by_norm", "clip"))
        return [value.name for op in bounds for value in op.writes()]

    @cached_property
    def is_widened(self) -> bool:
        """Whether the input casts to half precision, and takes and keeps nothing in it."""
        given = [*(x.variable for x in self.input.inputs.values()), *self.input.state.values()]
        halves = any(value.type.dtype in _HALVES for value in self.input.written.values())
        return halves and not any(var_type(each).dtype in _HALVES for each in given)

    def _comparable(self, graph: Graph) -> Graph:
        if any(type.startswith(_DROPPING) for type in graph.by_type):
            graph = with_rules(graph, "without_dropout")
        if self.is_unclipped:
            graph = with_rules(graph, "without_clipping", {"clipped": self.clipped})
        return with_rules(graph, "in_full_precision") if self.is_widened else graph

    def save_reference(self, folder: Path, copies: int) -> Path:
        """The input, as it runs for the comparison."""
        main, startup = self._comparable(self.input.programs["main"]), self.input.startup
        if self.has_server:
            main = with_rules(main, "as_on_a_server")
            startup = startup and with_rules(startup, "with_short_tables", self._short_tables())
        if copies > 1:
            main = with_rules(main, "share_by_share", {"copies": copies})
        folder.mkdir(exist_ok=True)
        for name, graph in {"main": main, "startup": startup}.items():
            if graph is not None:
                (folder / f"{name}.pdmodel").write_bytes(graph.dialect.write(graph))
        (folder / "meta.json").write_text(json.dumps({"data_size": copies}))
        return folder

    def _short_tables(self) -> dict[str, Any]:
        rows = {
            value.name: self.table_rows[table.name]
            for op in self.updates
            for table in op.input("Param")
            if table and table.name in self.table_rows
            for value in op.reads()
            if value.type.shape == table.type.shape
        }
        return {"table_rows": rows}

    def prepare_result(self) -> None:
        """Its folder is a scratch copy."""
        for path in self.job.folder.rglob("main.pdmodel"):
            graph = Paddle.read(path, {})
            if (changed := self._comparable(graph)) is not graph:
                path.write_bytes(changed.dialect.write(changed))
        if self.has_server:
            meta = json.loads((path := self.job.ranks[0] / "meta.json").read_text())
            for parameter in meta["server"]["parameters"].values():
                parameter["optimizer"] = {"type": "sgd"}
            path.write_text(json.dumps(meta))


def _random_settings(part: Part) -> dict[str, str]:
    """For each result of a random op, the op with what shapes its distribution."""
    found: dict[str, str] = {}
    for op in (op for op in (*(part.startup or ()), *part.ops) if effects.draws_random(op)):
        settings = [f"{name}={op.attr(name):g}" for name in _SPREAD if type(op.attr(name)) is float]
        found |= {x.name: f"{op.type}({', '.join(settings)})" for x in op.output("Out") if x}
    return found
