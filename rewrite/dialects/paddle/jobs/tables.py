"""A server's tables: what `meta.json` says of them, and how Paddle's server is told."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import frozen

from rewrite.dialects.paddle.jobs.saved import Part
from rewrite.errors import RewriteError

#: A larger table is never held whole. Its rows are made when they are first trained.
MOST_NUMBERS = 1 << 22
_SHARDS_PER_SERVER = 4
_ADAM = {"beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}


@frozen
class Table:
    id: int
    #: sparse, dense or data_norm.
    kind: str
    #: Each has a name, a shape and an optimizer. A sparse table has one, with an initialiser.
    parameters: Sequence[Mapping[str, Any]]
    #: Whether a row begins with the counts of its shows and clicks.
    has_counts: bool

    @property
    def names(self) -> list[str]:
        return [each["name"] for each in self.parameters]

    @property
    def shape(self) -> Sequence[int]:
        return self.parameters[0]["shape"]  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        return sum(math.prod(each["shape"]) for each in self.parameters)

    @property
    def optimizer(self) -> Mapping[str, Any]:
        return _ADAM | self.parameters[0]["optimizer"]  # type: ignore[no-any-return]


def tables_of(part: Part) -> list[Table]:
    """Those that the trainer uses."""
    if not {"tables", "server"} <= part.meta.keys():
        hint = (
            "apply ps.async or ps.sync with this release, or end your pass with `run save_trainer`"
        )
        raise RewriteError(f"the meta.json of {part.name} does not describe a server", hint=hint)
    sends = [op for op in part.ops if op.type == "send"]
    pulls = [op for op in part.ops if op.type == "distributed_lookup_table"]
    used = {op.attr("table_id") for op in (*sends, *pulls)}
    if not used or any(op.attr("is_sparse") for op in sends):
        message = f"{part.name} sends no gradients to a server, so it cannot be run from here"
        raise RewriteError(message, hint="Paddle's own `fleet` runs the trainers of ps.geo")
    known, counts = part.meta["server"]["parameters"], any(op.type == "cvm" for op in part.ops)
    return [
        Table(each["table_id"], each["kind"], [known[name] for name in each["grads"]], counts)
        for each in part.meta["tables"]
        if each["table_id"] in used
    ]


def is_synchronous(part: Part) -> bool:
    return any(op.type == "send_barrier" for op in part.ops)


def barrier_id(part: Part) -> int:
    return len(part.meta["tables"])


def description(
    part: Part, server: int, servers: int, trainers: int, rate: float
) -> dict[str, Any]:
    """The fields of Paddle's PSParameter."""
    listed: list[dict[str, Any]] = [
        _sparse(table, servers, rate)
        if table.kind == "sparse"
        else _dense(table, server, servers, rate)
        for table in tables_of(part)
    ]
    merger = {"accessor_class": "CommMergeAccessor", "fea_dim": 0, "embedx_dim": 0}
    barrier = {"table_class": "BarrierTable", "type": "PS_OTHER_TABLE", "accessor": merger}
    listed.append(barrier | {"table_id": barrier_id(part)})
    for table in listed:
        table.setdefault("common", {}).update(trainer_num=trainers, sync=is_synchronous(part))
        table["compress_in_save"] = False
    service = {
        "server_class": "BrpcPsServer",
        "client_class": "BrpcPsClient",
        "service_class": "BrpcPsService",
    }
    tables = {"downpour_table_param": listed}
    return {
        "worker_param": {"downpour_worker_param": tables},
        "server_param": {"downpour_server_param": tables | {"service_param": service}},
    }


def check_optimizers(tables: Sequence[Table]) -> None:
    for table in (each for each in tables if each.kind != "data_norm"):
        name, optimizer = table.names[0], table.optimizer
        if optimizer["type"] not in ("sgd", "adam"):
            message = f"{name} is trained by {optimizer['type']}, which Paddle's server lacks"
            raise RewriteError(message, hint="train the model with SGD or Adam")
        if table.parameters[0]["rate_factor"] is None:
            message = f"{name} has a learning rate of its own, which the program computes"
            raise RewriteError(message, hint="give it a constant one")
        others = [
            key for key in _ADAM if not math.isclose(optimizer[key], _ADAM[key], rel_tol=1e-6)
        ]
        if others and table.kind == "dense":
            fixed = _ADAM[others[0]]
            warnings.warn(
                f"for dense parameters, the server's {others[0]} is {fixed}", stacklevel=3
            )


def _dense(table: Table, server: int, servers: int, rate: float) -> dict[str, Any]:
    most = table.size // servers + 1
    size, optimizer = max(0, min(most, table.size - most * server)), table.optimizer
    name = "summary" if table.kind == "data_norm" else optimizer["type"]
    # By name: how many numbers the optimizer keeps, and their first value.
    state = {"Param": (size, 0.0)}
    if name == "adam":
        state |= {"Moment1": (size, 0), "Moment2": (size, 0)}
        state |= {"Beta1Pow": (1, _ADAM["beta1"]), "Beta2Pow": (1, _ADAM["beta2"])}
    state |= (
        {"SummaryDecayRate": (1, 0.999999)} if name == "summary" else {"LearningRate": (1, rate)}
    )
    return {
        "table_id": table.id,
        "table_class": "MemoryDenseTable",
        "type": "PS_DENSE_TABLE",
        "accessor": {"accessor_class": "CommMergeAccessor", "fea_dim": table.size, "embedx_dim": 1},
        "common": {
            "name": name,
            "params": list(state),
            "dims": [count for count, _ in state.values()],
            "initializers": [f"fill_constant&{value}" for _, value in state.values()],
        },
    }


def _sparse(table: Table, servers: int, rate: float) -> dict[str, Any]:
    (parameter,), optimizer, width = table.parameters, table.optimizer, table.shape[1]
    # Without bounds of its own, a rule does not clip the weights.
    settings = {
        "learning_rate": rate * (parameter["rate_factor"] or 0),
        "initial_range": _initial_range(parameter["initialiser"]),
    }
    rule: dict[str, Any] = {"name": "SparseNaiveSGDRule", "naive": settings}
    if optimizer["type"] == "adam":
        decays = {"beta1_decay_rate": optimizer["beta1"], "beta2_decay_rate": optimizer["beta2"]}
        settings |= decays | {"ada_epsilon": optimizer["epsilon"]}
        rule = {"name": "SparseAdamSGDRule", "adam": settings}
    return {
        "table_id": table.id,
        "table_class": "MemorySparseTable",
        "type": "PS_SPARSE_TABLE",
        "shard_num": servers * _SHARDS_PER_SERVER,
        "enable_sparse_table_cache": False,
        "accessor": {
            "accessor_class": "CtrCommonAccessor" if table.has_counts else "SparseAccessor",
            "fea_dim": width if table.has_counts else width + 2,
            "embedx_dim": width - (3 if table.has_counts else 1),
            "embedx_threshold": 0,
            "embed_sgd_param": rule,
            "embedx_sgd_param": rule,
            "ctr_accessor_param": {"zero_init": False, "show_scale": False},
        },
    }


def _initial_range(initialiser: Mapping[str, Any] | None) -> float:
    """The server draws a new row evenly from within this, with the initialiser's spread."""
    attrs = initialiser["attrs"] if initialiser else {}
    spread = attrs["max"] - attrs["min"] if "max" in attrs else math.sqrt(12) * attrs.get("std", 0)
    return float(spread / 2)


def write_rows(table: Table, rows: Any, folder: Path, servers: int) -> None:
    """As the server saves them: a file for each shard, and a line for each row."""
    shards, optimizer = servers * _SHARDS_PER_SERVER, table.optimizer
    (folder := folder / f"{table.id:03d}").mkdir(parents=True)

    def trained(weights: list[float]) -> list[float]:
        moments = [0.0] * 2 * len(weights) + [optimizer["beta1"], optimizer["beta2"]]
        return weights + moments if optimizer["type"] == "adam" else weights

    for shard in range(shards):
        with (folder / f"part-{shard:05d}").open("w") as file:
            for key in range(shard, len(rows), shards):
                row = rows[key].tolist()
                counts, row = (row[:2], row[2:]) if table.has_counts else ([0, 0], row)
                # Its slot, the days since it was seen, and its score come first.
                numbers = [0, 0, 0, *counts, *trained(row[:1]), *trained(row[1:])]
                print(key, *(f"{number:.9g}" for number in numbers), file=file)


def for_shell(folder: Path) -> str:
    """Paddle's server pastes a folder's name into shell commands."""
    text = str(folder.resolve())
    if not re.fullmatch(r"[\w/.+@=,-]+", text):
        hint = "choose one whose whole path has only letters, digits and _ / . + -"
        raise RewriteError(f"Paddle's server cannot use the folder {text}", hint=hint)
    return text
