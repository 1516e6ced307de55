"""Finds the first variable in which a job's ranks differ from the input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import frozen

from rewrite.dialects.paddle import effects
from rewrite.dialects.paddle.jobs import tables
from rewrite.dialects.paddle.jobs.saved import Part
from rewrite.dialects.paddle.jobs.shares import shard_of
from rewrite.dialects.paddle.verify.reference import Reference
from rewrite.dialects.paddle.verify.runs import Run
from rewrite.dialects.paddle.verify.subject import Subject
from rewrite.ir.graph import Graph
from rewrite.runtime import compare
from rewrite.runtime.arrays import dtype_of, is_float

#: A variable is held to its change, and a gradient is a sum in which much cancels.
_CANCELLATION, _MOST_TOLERANCE = 50, 0.1
#: How many times further off it may be than the input's own run from nudged numbers.
_NOISE = 10
_ULPS = 4


@frozen
class Comparison:
    subject: Subject
    reference: Reference

    def first(self, run: Run) -> str | None:
        return next(self._differences(run), None)

    def _differences(self, run: Run) -> Iterator[str]:
        steps = [step for step in range(len(self.reference.feeds)) if run.has(step)]
        if steps:
            yield from self._at_startup(run)
        for step in steps:
            fetched = self._of_loss if self.subject.input.loss else self._of_outputs
            yield from fetched(run, step)
            yield from self._of_state(run, step)
        if run.failure:
            yield f"the result fails on data that the input takes: {run.failure}"

    @property
    def compared(self) -> list[str]:
        """The state that the result must have as the input has."""
        subject = self.subject
        left_out = set(subject.statistics) if subject.shares > 1 else set()
        if subject.counts:
            found = tables.tables_of(subject.parts[0])
            left_out |= {name for each in found if each.kind == "data_norm" for name in each.names}
        if subject.has_server:  # Its optimizer's state is out of reach.
            left_out |= set(subject.written) - {*subject.trained, *subject.statistics}
        return [name for name in subject.written if name not in left_out]

    def untold(self) -> list[str]:
        """The parameters in which a wrong gradient would be lost in rounding."""
        last = len(self.reference.feeds) - 1
        states = [run.state(0, last) for run in (self.reference.run, self.reference.nudged)]
        changes = {
            name: _largest(states[0][name], self.reference.initial[name])
            for name in self.subject.trained
            if name in self.compared
        }
        return [n for n, change in changes.items() if self._slack(n, *states) >= change / 4]

    def _at_startup(self, run: Run) -> Iterator[str]:
        """What is not random must be as in the input, and copies of what is must agree."""
        wanted, random = self.reference.run.startup(0), _random_in(self.subject.input.startup)
        first: dict[str, tuple[int, Any]] = {}
        for rank, part in enumerate(self.subject.parts):
            for name, array in run.startup(rank).items():
                if name not in wanted or not _uses(part, name):
                    continue
                key = str([name, _splits(part, name), rank % self.subject.input_size])
                other, copy = first.setdefault(key, (rank, array))
                if name in random and not np.array_equal(copy, array):
                    yield f"{name} starts with other numbers on rank{rank} than on rank{other}"
                if name not in random:
                    own = shard_of(wanted[name], _splits(part, name), name)
                    if found := compare.of_outputs(own, array, True):
                        yield f"{name}{self._on(rank)}, after startup: {found.message}"

    def _of_loss(self, run: Run, step: int) -> Iterator[str]:
        (name,), reference = self.subject.fetch, self.reference
        wanted, nudged, got = (_mean(x, name, step) for x in (reference.run, reference.nudged, run))
        if got is None:
            yield f"no rank computes the loss {name}"
        elif found := compare.of_outputs(
            wanted, got, False, self._tolerance(1), _NOISE * abs(wanted - nudged)
        ):
            yield f"the loss {name}, in step {step + 1}: {found.message}"

    def _of_outputs(self, run: Run, step: int) -> Iterator[str]:
        parts, fetched = self.subject.parts, [run.fetched(r, step) for r in range(run.size)]
        for name in self.subject.fetch:
            makers = [rank for rank, own in enumerate(fetched) if name in own]
            if not makers:
                yield f"no rank computes {name}"
            # An earlier stage may have the variable with an earlier value.
            for rank in [r for r in makers if name in parts[r].outputs] or makers[-1:]:
                whole = self.reference.run.fetched(rank % self.subject.input_size, step)[name]
                wanted = shard_of(whole, _splits(parts[rank], name), name)
                if found := compare.of_outputs(
                    wanted, fetched[rank][name], True, self._tolerance(1)
                ):
                    yield f"{name}{self._on(rank)}: {found.message}"

    def _of_state(self, run: Run, step: int) -> Iterator[str]:
        subject, reference = self.subject, self.reference
        wanted, nudged = reference.run.state(0, step), reference.nudged.state(0, step)
        states = [run.state(rank, step) for rank in range(run.size)]
        if "gradient_merge_k" in wanted and (step + 1) % wanted["gradient_merge_k"].item():
            return  # Between two updates, the totals may be each rank's own.
        for name in (name for name in self.compared if name in wanted):
            keepers = [
                r for r, part in enumerate(subject.parts) if name in states[r] and _uses(part, name)
            ]
            if not keepers and name in subject.trained:
                yield f"no rank keeps {name}"
            slack = self._slack(name, wanted, nudged)
            for rank in keepers:
                own, got = (
                    shard_of(wanted[name], _splits(subject.parts[rank], name), name),
                    states[rank][name],
                )
                if "cvm" in subject.counts and name in subject.table_rows:
                    own, got = own[:, 2:], got[:, 2:]
                if found := compare.of_outputs(own, got, True, 0, slack):
                    yield f"{name}{self._on(rank)}, after step {step + 1}: {found.message}"

    def _slack(self, name: str, state: Mapping[str, Any], nudged: Mapping[str, Any]) -> float:
        array, reference = state[name], self.reference
        if not is_float(dtype_of(array)) or array.shape != reference.initial[name].shape:
            return 0
        change = array.astype("f8") - reference.initial[name]
        noise = _largest(change, nudged[name].astype("f8") - reference.nudged_initial[name])
        last_bits = _ULPS * float(np.spacing(np.abs(array).max(initial=0)))
        if self.subject.input.loss is None:
            return self._tolerance(1) * _largest(array, 0)
        return self._tolerance(_CANCELLATION) * _largest(change, 0) + max(_NOISE * noise, last_bits)

    def _tolerance(self, factor: float) -> float:
        dtypes = {value.type.dtype or "" for value in self.subject.input.written.values()}
        dtypes = dtypes - {"f16", "bf16"} | {"f32"} if self.subject.is_widened else dtypes
        given = self.subject.trial.tolerance
        return min(compare.tolerance(dtypes) * factor, _MOST_TOLERANCE) if given is None else given

    def _on(self, rank: int) -> str:
        return f" on rank{rank}" if self.subject.job.is_split else ""


def _largest(one: Any, other: Any) -> float:
    gaps = np.abs(np.asarray(one, "f8") - other)
    return float(gaps.max(initial=0, where=np.isfinite(gaps)))


def _mean(run: Run, name: str, step: int) -> Any:
    found = (run.fetched(rank, step).get(name) for rank in range(run.size))
    means = [np.mean(each, dtype="f8") for each in found if each is not None]
    return np.float32(np.mean(means)) if means else None


def _splits(part: Part, name: str) -> Any:
    return part.meta.get("splits", {}).get(name, ())


def _uses(part: Part, name: str) -> bool:
    variables = (graph.root.variables.get(name) for graph in part.programs.values())
    return any(each and each.scope.uses(each) for each in variables)


def _random_in(startup: Graph | None) -> set[str]:
    found: set[str] = set()
    for op in startup.root if startup else ():
        if effects.draws_random(op) or any(value.name in found for value in op.reads()):
            found.update(value.name for value in op.writes())
    return found
