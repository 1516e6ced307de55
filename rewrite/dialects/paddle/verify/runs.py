"""Has a sandbox run a job, and reads what its ranks recorded."""

from __future__ import annotations

import json
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import Factory, asdict, frozen

from rewrite.runtime.arrays import npz_of, read_arrays
from rewrite.runtime.sandbox import Crashed, sandbox


@frozen
class Order:
    folder: str
    size: int
    #: The files of the state to begin with, and for each step, of the feed of each of its calls.
    state: str
    feeds: Sequence[Sequence[str]]
    fetch: Sequence[str]
    #: The state that the input's startup does not set either.
    unstarted: Sequence[str]
    timeout: float
    server_rate: float | None = None
    #: How many rows of each of the server's tables are set and read.
    tables: Mapping[str, int] = Factory(dict)


@frozen
class Run:
    records: Path
    size: int
    seconds: float
    failure: str | None

    def startup(self, rank: int) -> dict[str, Any]:
        return read_arrays(self.records / f"rank{rank}.startup.npz")

    def has(self, step: int) -> bool:
        return all((self.records / f"rank{r}.state{step}.npz").exists() for r in range(self.size))

    def fetched(self, rank: int, step: int) -> dict[str, Any]:
        return read_arrays(self.records / f"rank{rank}.fetched{step}.npz")

    def state(self, rank: int, step: int) -> dict[str, Any]:
        return read_arrays(self.records / f"rank{rank}.state{step}.npz")

    def transfers(self) -> tuple[list[str], list[str]]:
        """The types of the ops that were stood in for, and of those that ran on Gloo."""
        found = [json.loads((self.records / f"rank{r}.json").read_text()) for r in range(self.size)]
        return sorted({x for own, _ in found for x in own}), sorted(
            {x for _, own in found for x in own}
        )


def run(order: Order, scratch: Path) -> Run:
    records, start = Path(tempfile.mkdtemp(dir=scratch)), time.monotonic()
    box = sandbox("rewrite.dialects.paddle.verify.processes", most_seconds=0)
    try:
        failure = box.call("run", asdict(order) | {"records": str(records)})
    except Crashed as crash:
        failure = str(crash)
    return Run(records, order.size, time.monotonic() - start, failure)


def saved(arrays: Mapping[str, Any], scratch: Path) -> str:
    handle, path = tempfile.mkstemp(".npz", dir=scratch)
    with os.fdopen(handle, "wb") as file:
        file.write(npz_of(arrays))
    return path
