"""Runs the input, to learn what the result must do and how much of that is rounding."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve, frozen

from rewrite.dialects.paddle.variables import var_type
from rewrite.dialects.paddle.verify import batches, runs
from rewrite.dialects.paddle.verify.batches import Recipe
from rewrite.dialects.paddle.verify.subject import Subject, cannot
from rewrite.dialects.paddle.weights import arrays_beside
from rewrite.runtime.arrays import dtype_of, is_float

_STEPS = 3
#: The input alone cannot deadlock, so this only ends a loop that never would.
_SECONDS = 120
_ULPS = 2


@frozen
class Reference:
    order: runs.Order
    recipe: Recipe
    feeds: Sequence[Mapping[str, tuple[Any, Any]]]
    #: The state that it began with, and the run.
    initial: Mapping[str, Any]
    run: runs.Run
    #: The same, from numbers that differ in their last bits.
    nudged_initial: Mapping[str, Any]
    nudged: runs.Run
    #: By how much the learning rate was multiplied.
    boost: float

    @property
    def is_by_shares(self) -> bool:
        return self.recipe.shares > 1 and self.order.size == self.recipe.shares


def first_reference(subject: Subject, scratch: Path) -> Reference:
    """On the first kind of data that the input takes."""
    batches.check_names(subject.input.inputs, subject.trial)
    started, failures = _initial_state(subject, scratch), []
    for recipe, by_shares in _recipes(subject):
        found = run_reference(subject, scratch, started, recipe, by_shares, 1)
        if isinstance(found, Reference):
            return found
        failures.append(found)
    data = "the fed" if subject.trial.feed else "random"
    hint = "give data that it takes with --feed FILE.npz, or its batch size with --dim batch=N"
    if "kernel" in failures[0]:
        raise cannot(f"Paddle cannot run the input on a CPU: {failures[0]}")
    raise cannot(f"the input does not run on {data} data: {failures[0]}", hint)


def _recipes(subject: Subject) -> Iterator[tuple[Recipe, bool]]:
    """Each with whether the input takes the shares one by one. The whole batch tells more."""
    inputs, shares = subject.input.inputs, subject.shares
    firsts = [(var_type(x.variable).shape or (1,))[0] for x in inputs.values()]
    stated = batches.fed_rows(inputs, subject.trial) or subject.trial.dims.get("batch")
    if stated and stated % shares:
        raise cannot(f"a batch of {stated} does not make {shares} equal shares")
    fixed = sorted({dim for dim in firsts if dim and dim > 1})
    for integers in (None, range(2), range(1, 2)):
        if None in firsts:
            recipe = Recipe(shares, stated // shares if stated else subject.rows, False, integers)
            if shares == 1 or not subject.normalises_batch:
                yield recipe, False
            if shares > 1:
                yield recipe, True
        for rows in fixed[:2] if None in firsts and not stated else [] if None in firsts else [1]:
            yield Recipe(shares, rows, True, integers), shares > 1


def _initial_state(subject: Subject, scratch: Path) -> tuple[dict[str, Any], list[str]]:
    """And the names of those that its startup program does not set."""
    folder = subject.save_reference(scratch / "input", 1)
    order = runs.Order(
        str(folder), subject.input_size, runs.saved({}, scratch), [], [], [], _SECONDS
    )
    if (run := runs.run(order, scratch)).failure:
        raise cannot(f"the input's startup program does not run: {_cause(run.failure)}")
    assert subject.input.file is not None
    state = run.startup(0) | arrays_beside(subject.input.file)
    forward = (op for op in subject.input.ops if not (op.attr("op_role") or 0) & 3)
    weights = {value.name for op in forward for value in op.reads()}
    unstarted = {name: each for name, each in subject.input.state.items() if name not in state}
    drawn = {name: batches.drawn_state(each, name in weights) for name, each in unstarted.items()}
    return state | drawn, list(drawn)


def run_reference(
    subject: Subject,
    scratch: Path,
    started: tuple[Mapping[str, Any], Sequence[str]],
    recipe: Recipe,
    by_shares: bool,
    boost: float,
) -> Reference | str:
    """Or else why it fails."""
    (state, unstarted), copies = started, recipe.shares if by_shares else 1
    state = {n: x * x.dtype.type(boost) if _is_rate(n) else x for n, x in state.items()}
    period = int(state["gradient_merge_k"].item()) if "gradient_merge_k" in state else 1
    steps = range((1 if subject.counts else _STEPS) * period)
    feeds = [batches.batch(subject.input.inputs, recipe, subject.trial, step) for step in steps]
    order = runs.Order(
        str(subject.save_reference(scratch / f"input{copies}", copies)),
        copies * subject.input_size,
        runs.saved(state, scratch),
        [[runs.saved(batches.to_arrays(feed), scratch)] for feed in feeds],
        subject.fetch,
        list(state),
        _SECONDS,
    )
    if (run := runs.run(order, scratch)).failure:
        return _cause(run.failure)
    for name, array in (run.fetched(0, steps[-1]) | run.state(0, steps[-1])).items():
        if name in (subject.input.loss, *subject.trained) and not np.isfinite(array).all():
            return f"{name} is not finite after {len(steps)} steps"
    moved = {
        name: _nudged(array) if name in subject.trained else array for name, array in state.items()
    }
    nudged = run
    if subject.trained:
        nudged = runs.run(evolve(order, state=runs.saved(moved, scratch)), scratch)
    if nudged.failure:
        return _cause(nudged.failure)
    return Reference(
        evolve(order, unstarted=unstarted), recipe, feeds, state, run, moved, nudged, boost
    )


def again(
    subject: Subject, scratch: Path, old: Reference, by_shares: bool, boost: float
) -> Reference:
    """With a learning rate that is so many times higher. The old one, if that fails."""
    started = old.initial, old.order.unstarted
    found = run_reference(subject, scratch, started, old.recipe, by_shares, boost)
    return evolve(found, boost=old.boost * boost) if isinstance(found, Reference) else old


def _is_rate(name: str) -> bool:
    return name.startswith("learning_rate")


def _nudged(array: Any) -> Any:
    if not is_float(dtype_of(array)):
        return array
    signs = np.random.default_rng(0).choice([-_ULPS, _ULPS], array.shape)
    return (array + signs * np.spacing(array) * (array != 0)).astype(array.dtype)


def _cause(failure: str) -> str:
    return failure.removeprefix("rank0: ")
