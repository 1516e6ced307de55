"""Follows a change of strides downstream, as far as it reaches, and refuses what it breaks."""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Any

from rewrite.dialects.torch.effects import RANDOM, resources_of
from rewrite.dialects.torch.fakes import Fakes
from rewrite.dialects.torch.layouts import Layout, layout_of, type_of
from rewrite.dialects.torch.memory import GUARDS
from rewrite.dialects.torch.schemas import signature
from rewrite.dialects.torch.shards import shard_of
from rewrite.ir.edit import Edit
from rewrite.ir.graph import Op, Value
from rewrite.ir.refusal import Refusal


def declare_results(op: Op, fakes: Fakes) -> None:
    """Give a fake tensor to each result that has none."""
    made = fakes.run(op).results
    if len(op.results) > len(made):
        raise Refusal(f"{op.type} has {len(made)} results here, not {len(op.results)}")
    for value, held in zip(op.results, made, strict=False):
        if value is not None and value.variable.native is None:
            if held is None:
                raise Refusal(f"{op.type} gives no {value.name} here")
            value.variable.native, value.variable.type = held, None


class Relayout:
    def __init__(self, edit: Edit, fakes: Fakes, keeps_output_strides: bool) -> None:
        self._edit, self._fakes, self._keeps_output_strides = edit, fakes, keeps_output_strides
        self._pending: list[tuple[int, int, Op]] = []
        self._queued: dict[Op, None] = {}
        #: The state that this edit has sharded. Then, and only then, shapes may change.
        self._sharded = [
            each for each in edit.altered if type(each) is Value and shard_of(each.variable.native)
        ]

    def check(self) -> list[Op]:
        """Returns the ops that were run again."""
        edit = self._edit
        for op in (*edit.created, *edit.reworked):
            self._queue(op)
        for state in self._sharded:
            self._spread(state, None, _all_readers(state))
        for old, new in edit.redirected:
            if self._differ(old, self._fakes.held(new)):
                self._spread(new, old, [op for op in new.readers if op in edit.altered])
        while self._pending:
            op = heappop(self._pending)[2]
            for value, held in zip(op.results, self._fakes.run(op).results, strict=False):
                if value and value.variable.native is not held and self._differ(value, held):
                    was = value.variable.native
                    edit.journal.set(value.variable, "native", held)
                    if self._sharded:
                        edit.journal.set(value.variable, "type", None)
                    self._spread(value, was, _all_readers(value))
        for op in edit.created:
            self._check_writes(op)
        return list(self._queued)

    def _queue(self, op: Op) -> None:
        if op.alive and op not in self._queued:
            self._queued[op] = None
            heappush(self._pending, (op.position, len(self._queued), op))
            for value in op.operands if op.block.parent else ():
                if value and (value.variable.scope is not op.block or _is_new_tensor(value)):
                    raise Refusal(f"a subgraph can read only its own values, and not {value.name}")

    def _differ(self, old: Value, new: Any) -> bool:
        """In their strides. Any other difference is refused."""
        was = self._fakes.held(old)
        one, other = layout_of(was), layout_of(new)
        if one == other:
            return False
        if isinstance(one, Layout) and isinstance(other, Layout):
            may_resize = self._sharded and not old.variable.is_output
            if one.has_type_of(other._replace(shape=one.shape) if may_resize else other):
                return True
            if one[:2] == other[:2]:
                raise Refusal(f"{old.name} would move from {one.device} to {other.device}")
        if type_of(was) == type_of(new):
            raise Refusal(f"{old.name} is not proven to keep its value")
        raise Refusal(f"{old.name} would change from {type_of(was)} to {type_of(new)}")

    def _spread(self, value: Value, old: Any, readers: list[Op]) -> None:
        was = layout_of(self._fakes.held(old) if type(old) is Value else old)
        now = layout_of(self._fakes.held(value))
        assert isinstance(now, Layout)
        if isinstance(was, Layout) and was.shape == now.shape and was.has_order_of(now):
            readers = [op for op in readers if signature(op.type)]
        else:
            self._check_readers(value, [op for op in readers if op not in self._edit.created])
        for op in readers:
            if op.type != GUARDS:
                self._queue(op)

    def _check_readers(self, value: Value, readers: list[Op]) -> None:
        is_inner = value.block.parent is not None
        if value.variable.is_output and (is_inner or self._keeps_output_strides):
            raise Refusal(f"the output {value.name} would get other strides")
        for op in readers:
            memory = op.block.graph.dialect.memory(op)
            # A random op fills its result in the order of memory. An unknown one may do anything.
            draws = RANDOM in resources_of(op)
            if op.blocks or draws or (memory and memory.is_placed):
                raise Refusal(f"{op} depends on the strides of {value.name}, which would change")
            self._check_writes(op)

    def _check_writes(self, op: Op) -> None:
        memory = op.block.graph.dialect.memory(op)
        for value in memory.writes if memory else ():
            if isinstance(now := layout_of(self._fakes.held(value)), Layout) and now.may_overlap:
                raise Refusal(f"{op} would write to {value.name}, whose elements would overlap")


def _all_readers(value: Value) -> list[Op]:
    return [op for each in value.block.values(value.variable) for op in each.readers]


def _is_new_tensor(value: Value) -> bool:
    return hasattr(value.variable.contents, "shape")
