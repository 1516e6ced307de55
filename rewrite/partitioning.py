"""What `rules/common/partition.rule` computes, in any dialect.

A variable's layout and an op's choice are flat lists there, which are quick to compare.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rewrite.eval.builtins import Function, reads_graph
from rewrite.ir.graph import Op, Value
from rewrite.parallel.plan import spread
from rewrite.parallel.plan.annotations import read_meshes
from rewrite.parallel.plan.model import Choice, Layout
from rewrite.parallel.plan.signature import Signature, regrouped


def wrapped(axes: Any, rank: int) -> list[int] | None:
    """One axis or several, counted from 0. None if they are not known, or out of range."""
    listed = axes if type(axes) is tuple else (axes,)
    if not all(type(axis) is int and -rank <= axis < rank for axis in listed):
        return None
    return [axis % rank for axis in listed]


def tensors_by_op(ops: Sequence[Op]) -> dict[Op, list[Value]]:
    """For each operand and result, the last value of its variable in the block that declares it."""
    return {
        op: [
            value.variable.scope.value_before(value.variable, None)
            for value in op.operands + op.results
            if value
        ]
        for op in ops
    }


def layout_from(data: Any) -> Layout:
    return Layout(data[0], data[2:], data[1])


def choice_from(data: Any) -> Choice:
    return Choice(data[0], data[1:])


def flat(note: Layout | Choice) -> tuple[int, ...]:
    if isinstance(note, Layout):
        return note.mesh, note.pinned, *note.dims
    return note.mesh, *note.splits


def settle(indices: Any, choice: Any, layouts: Any, meshes: Sequence[Any]) -> Any:
    """The op's new choice and the slots that get a new layout. None if nothing changes."""
    choice, layouts = choice_from(choice), tuple(map(layout_from, layouts))
    grid = read_meshes([meshes[choice.mesh]])[0].shape
    new, learnt = spread.settle(Signature._make(indices), choice, layouts, grid)
    if new == choice and not learnt:
        return None
    return {"choice": flat(new), "layouts": [(slot, flat(layout)) for slot, layout in learnt]}


FUNCTIONS: dict[str, Function] = {
    "wrapped": wrapped,
    "regrouped": regrouped,
    "settle": settle,
    "tensors_by_op": reads_graph(tensors_by_op),
}
