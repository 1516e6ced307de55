"""In a sandbox: forks the servers and ranks of one job, and has each record what it does."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rewrite.dialects.paddle.jobs.launch import load_rank, serve
from rewrite.dialects.paddle.jobs.peers import free_ports
from rewrite.dialects.paddle.jobs.private import scopes
from rewrite.dialects.paddle.jobs.shares import joined
from rewrite.dialects.paddle.jobs.trainer import Trainer
from rewrite.dialects.paddle.verify.batches import from_arrays
from rewrite.errors import RewriteError
from rewrite.runtime.arrays import npz_of, read_arrays
from rewrite.runtime.forks import run_together

_HOST = "127.0.0.1"

scopes.fail_quietly()


def run(order: Mapping[str, Any]) -> str | None:
    """Why the job failed, if it did. `order` has the fields of a `runs.Order`."""
    for name in [name for name in os.environ if name.startswith("PADDLE_")]:
        del os.environ[name]
    os.environ.pop("GLOO_SOCKET_IFNAME", None)
    os.environ["TMPDIR"] = order["records"]
    os.chdir(order["records"])
    *endpoints, server = (f"{_HOST}:{port}" for port in free_ports(_HOST, order["size"] + 1))
    ranks = range(order["size"])
    roles = {f"rank{at}": partial(_train, order, at, endpoints, server) for at in ranks}
    if order["server_rate"] is not None:
        settings = {"trainers": len(ranks), "learning_rate": order["server_rate"]}
        roles["server"] = partial(
            serve, order["folder"], servers=server, timeout=order["timeout"], **settings
        )
    return run_together(roles, order["timeout"] * (4 + len(order["feeds"])), scopes.summary_of)


def _train(order: Mapping[str, Any], number: int, endpoints: Sequence[str], server: str) -> None:
    scopes.seed(1 + number)  # Unlike, as in a real job.
    options = {"endpoints": endpoints, "servers": server, "timeout": order["timeout"]}
    rank = load_rank(order["folder"], rank=number, **options)

    def record(name: str, arrays: Mapping[str, Any]) -> None:
        Path(f"rank{number}.{name}.npz").write_bytes(npz_of(arrays))

    record("startup", started := rank.state_dict())
    state = read_arrays(Path(order["state"]))
    kept = {*started, *order["unstarted"], *order["tables"]}  # A startup that lacks one must fail.
    rank.load_state_dict({name: array for name, array in state.items() if name in kept})
    scopes.seed(1)
    for step, paths in enumerate(order["feeds"]):
        feeds = [rank.share(from_arrays(read_arrays(Path(path)))) for path in paths]
        found = [rank(feed, order["fetch"]) for feed in feeds]
        record(f"fetched{step}", {n: joined([f[n] for f in found]) for n in found[0]})
        tables = order["tables"].items() if isinstance(rank, Trainer) else ()
        rows = {name: rank.rows(name, range(count)) for name, count in tables}  # type: ignore[attr-defined]
        record(f"state{step}", rank.state_dict() | rows)
    for sender, ring in rank.unreceived():
        raise RewriteError(f"it never receives what rank{sender} sends it on {ring}")
    Path(f"rank{number}.json").write_text(json.dumps([rank.stood_in, rank.on_gloo]))
    rank.close()
