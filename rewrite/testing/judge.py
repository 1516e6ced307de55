"""Runs a program before and after a rewrite, and says whether the two mean the same."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from attrs import frozen

from rewrite.ir.graph import Graph
from rewrite.runtime import compare
from rewrite.runtime.arrays import dtype_of, is_float
from rewrite.runtime.base import Arrays, Failure
from rewrite.testing import extremes
from rewrite.testing.case import Case, all_nodes
from rewrite.testing.harness import Harness

_F16_MOST = 65504
#: How many times further than the nudged results the rewritten ones may be off.
_ROOM = 4
_NUDGES = 4


@frozen
class Fault:
    case: Case
    #: None if the rule failed before it had made one.
    after: Graph | None
    inputs: Arrays
    message: str
    #: Of the output that differs, before and after.
    results: tuple[Any, Any] | None = None
    is_extreme: bool = False


@frozen
class Verdict:
    #: `skipped`: the runtime has no kernel. `invalid`: the program did not run even before.
    kind: Literal["same", "fault", "skipped", "invalid", "unfired", "refused", "unbuilt"]
    reason: str = ""
    fault: Fault | None = None


class Judge:
    def __init__(self, harness: Harness, special_values: bool) -> None:
        self._harness, self._special = harness, special_values

    @np.errstate(all="ignore")
    def verdict(self, case: Case, after: Graph | str) -> Verdict:
        """In the place of `after`, a string says how the rewrite itself failed."""
        harness, before = self._harness, case.graph()
        graphs = [before] if isinstance(after, str) else [before, after]
        if talker := next((op for g in graphs for op in g if harness.outside(op.type)), None):
            return Verdict("skipped", f"{talker.type} reaches outside the program")
        runs = list(enumerate(zip(case.inputs, harness.run(before, case.inputs), strict=True)))
        good = [(at, fed, found) for at, (fed, found) in runs if not isinstance(found, Failure)]
        if not good:
            return _unusable(runs[0][1][1])
        if isinstance(after, str):
            return self._faulty(Fault(case, None, good[0][1], after))
        passed = False
        verdict = Verdict("invalid", "its results are undefined, or differ from run to run")
        for (at, fed, old), new in zip(good, harness.run(after, [g[1] for g in good]), strict=True):
            if isinstance(new, Failure) and new.unsupported:
                verdict = _unusable(new)
            elif (fault := self._fault(case, after, fed, old, new, case.is_extreme(at))) is None:
                passed = True
            elif not self._is_undefined(case, fed, old, fault):
                return self._faulty(fault)
        objection = harness.objection(after) if passed else None
        if objection is not None:
            message = f"the rewritten program is not valid: {objection}"
            return self._faulty(Fault(case, after, good[0][1], message))
        return Verdict("same") if passed else verdict

    def _faulty(self, fault: Fault) -> Verdict:
        objection = self._harness.objection(fault.case.graph())
        return Verdict("invalid", objection) if objection else Verdict("fault", fault=fault)

    def _fault(
        self,
        case: Case,
        after: Graph,
        fed: Arrays,
        old: Arrays,
        new: Arrays | Failure,
        is_extreme: bool,
    ) -> Fault | None:
        if isinstance(new, Failure):
            message = f"the rewritten program does not run: {new.message}"
            return Fault(case, after, fed, message, is_extreme=is_extreme)
        for name, was in old.items():
            if name not in new:
                return Fault(case, after, fed, f"the output {name} is gone")
            ways = self._harness.compares_types, self._special
            found = compare.difference(was, new[name], 0, *ways)
            if found is not None and found.where is not None and dtype_of(was) != "string":
                # Dropping a narrow dtype, or bringing one in, is a change and no mere rounding.
                rounding = compare.tolerance(_dtypes(case.graph()) & _dtypes(after))
                found = compare.difference(was, new[name], rounding, *ways)
                now, room = new[name], 0.0
                if found is not None and is_extreme:
                    now, room = self._within_range(case, fed, was, now, rounding)
                    found = compare.difference(was, now, rounding, *ways, room)
                if found is not None:
                    slack = self._sensitivity(case, fed, name, was, rounding) + room
                    found = compare.difference(was, now, rounding, *ways, slack)
            if found is not None:
                message = f"the output {name} differs: {found.message}"
                return Fault(case, after, fed, message, (was, new[name]), is_extreme)
        return None

    def _inner(self, case: Case, fed: Arrays) -> Arrays | None:
        """What each tensor of the original holds."""
        results = [tensor for node in case.nodes for tensor in node.writes()]
        (found,) = self._harness.run(self._harness.case(case.nodes, results).graph(), [fed])
        leaves = {leaf.name: leaf.data for leaf in case.leaves}
        return None if isinstance(found, Failure) else {**leaves, **fed, **found}

    def _within_range(
        self, case: Case, fed: Arrays, was: Any, now: Any, rounding: float
    ) -> tuple[Any, Any]:
        """The new result less what range explains, and how far rounding may put each element off.

        A number that the original holds may cancel, and leave its rounding error behind."""
        arrays = self._inner(case, fed)
        if arrays is None or extremes.lacks_headroom(arrays):
            now = np.where(np.isfinite(now), now, was).astype(now.dtype)
        room = _ROOM * rounding * extremes.largest(arrays or {}) * is_float(dtype_of(was))
        return now, np.where(np.isfinite(now), room, 0)

    def _sensitivity(self, case: Case, fed: Arrays, name: str, was: Any, rounding: float) -> Any:
        """How far each element of a result moves when the data are off by a rounding error.

        Exact data on a step, such as a tie, must show no movement, or `<` could pass for `<=`. They
        move a result to one side only, so the lesser of the two sides is what counts for them.
        """
        slack = np.zeros(np.shape(was))
        if not any(is_float(leaf.dtype) for leaf in case.leaves):
            return slack
        for inexact_only, found in self._nudged_runs(case, fed, rounding):
            moves = compare.movement(
                was, [None if isinstance(f, Failure) else f[name] for f in found]
            )
            if inexact_only:
                slack = np.maximum(slack, np.max(moves, axis=0))
            elif is_float(dtype_of(was)):
                smooth = np.max(np.minimum(moves[::2], moves[1::2]), axis=0)
                slack = np.maximum(slack, np.where(np.isfinite(smooth), smooth, 0))
        return _ROOM * slack

    def _nudged_runs(
        self, case: Case, fed: Arrays, rounding: float
    ) -> Iterator[tuple[bool, Sequence[Arrays | Failure]]]:
        def nudged(arrays: Arrays, seed: int, sign: int, inexact_only: bool) -> Arrays:
            return {
                name: compare.nudged(
                    array, seed + 97 * at * (not inexact_only), sign, rounding, inexact_only
                )
                for at, (name, array) in enumerate(arrays.items())
            }

        ways = [(seed, sign) for seed in range(_NUDGES) for sign in (1, -1)]
        constants = {c.name: c.data for c in case.leaves if c.role == "const" and is_float(c.dtype)}
        for inexact_only in (True, False):
            feeds = [nudged(fed, *way, inexact_only) for way in ways]
            yield inexact_only, self._harness.run(case.graph(), feeds)
            if constants:
                graphs = (case.graph(nudged(constants, 7, sign, inexact_only)) for sign in (1, -1))
                yield inexact_only, [self._harness.run(graph, [fed])[0] for graph in graphs]

    def _is_undefined(self, case: Case, fed: Arrays, old: Arrays, fault: Fault) -> bool:
        """Whether the program had no one meaning on these inputs, for the rewrite to change."""
        arrays, (again,) = self._inner(case, fed), self._harness.run(case.graph(), [fed])
        if isinstance(again, Failure):
            return True
        is_reshaped = fault.results and np.shape(fault.results[0]) != np.shape(fault.results[1])
        if is_reshaped and not fault.is_extreme:
            return False
        if any(compare.difference(old[name], again[name], 0, True, True) for name in old):
            return True
        if arrays is None:
            return fault.is_extreme
        return any(
            self._harness.undefined(node, arrays)
            or (not self._special and _overflows(node.reads(), node.writes(), arrays, old))
            or (fault.is_extreme and extremes.loses_numbers(node, arrays))
            for node in all_nodes(case.nodes)
        )


def _unusable(failure: Any) -> Verdict:
    return Verdict("skipped" if failure.unsupported else "invalid", failure.message)


def _dtypes(graph: Graph) -> set[str]:
    values = (value for op in graph for value in (*op.operands, *op.results) if value)
    return {value.type.dtype or "" for value in values}


def _overflows(reads: Sequence[Any], writes: Sequence[Any], arrays: Arrays, old: Arrays) -> bool:
    """An infinity that comes of neither an infinity nor a zero is a matter of range.

    So is one in f16 that does not show in the results, as a runtime may keep that tensor in f32,
    and one whose operands are large enough for their product to leave f16.
    """
    operands, results = (extremes.floats_of(arrays, side) for side in (reads, writes))
    infinite = [array for array in results if np.isinf(array).any()]
    if not infinite or not all(np.isfinite(array).all() for array in operands):
        return False
    shows = any(is_float(dtype_of(x)) and not np.isfinite(x).all() for x in old.values())
    is_hidden = not shows and any(dtype_of(array) == "f16" for array in infinite)
    reach = math.prod(float(np.abs(array).max(initial=0)) for array in operands)
    is_beyond_f16 = reach > _F16_MOST and all(dtype_of(array) == "f16" for array in infinite)
    return is_hidden or is_beyond_f16 or all(array.all() for array in operands)
