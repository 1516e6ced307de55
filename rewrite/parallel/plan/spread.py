"""Puts ops on meshes, and works out what one op and its tensors learn from each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

from rewrite.parallel.plan.model import Choice, Dims, Layout, Mesh, Model, Plan
from rewrite.parallel.plan.signature import WHOLE, Signature

#: The slots whose tensors get a new layout.
Learnt: TypeAlias = tuple[tuple[int, Layout], ...]


def first_readers(model: Model, pins: Mapping[int, Layout]) -> dict[int, int]:
    """The steps that are the first to read an annotated tensor, each with that tensor's mesh."""
    waiting = dict(pins)
    found: dict[int, int] = {}
    for number, step in enumerate(model.steps):
        for tensor in step.reads:
            if tensor in waiting:
                found.setdefault(number, waiting.pop(tensor).mesh)
    return found


def place(
    model: Model, meshes: Sequence[Mesh], starts: Mapping[int, int], pins: Mapping[int, Layout]
) -> Plan:
    """A plan that splits only the pinned tensors. `starts` gives some steps their mesh."""
    homes = {tensor: layout.mesh for tensor, layout in pins.items()}
    current = first = next(iter([*starts.values(), *homes.values()]), 0)
    choices = []
    for number, step in enumerate(model.steps):
        if number in starts:
            current = starts[number]
        elif step.follows:
            current = next((homes[tensor] for tensor in step.follows if tensor in homes), current)
        for tensor in step.tensors:
            homes.setdefault(tensor, current)
        choices.append(Choice(current, (WHOLE,) * len(step.signature.sizes)))
    layouts = [
        pins.get(number) or Layout(homes.get(number, first), (WHOLE,) * len(tensor.shape))
        for number, tensor in enumerate(model.tensors)
    ]
    return Plan(meshes, layouts, choices)


def adopt(signature: Signature, choice: Choice, layouts: Sequence[Layout], grid: Dims) -> Choice:
    """Split each index as a tensor on the op's mesh is split, where nothing stands against it.

    An earlier decision holds. Then annotated tensors come first, and then the order of the slots.
    """
    splits = list(choice.splits)
    taken = set(zip(signature.parts, splits, strict=True))
    offers = zip(signature.rows, layouts, strict=True)
    for row, layout in sorted(offers, key=lambda offer: not offer[1].pinned):
        for index, dim in zip(row, layout.dims, strict=True):
            if layout.mesh != choice.mesh or WHOLE in (index, dim) or splits[index] != WHOLE:
                continue
            use, size = (signature.parts[index], dim), signature.sizes[index]
            if use not in taken and size != 1 and size % grid[dim] == 0:
                splits[index] = dim
                taken.add(use)
    return Choice(choice.mesh, tuple(splits))


def refine(layout: Layout, choice: Choice, row: Dims) -> Layout:
    """Split the tensor's whole axes as the op splits them, over dimensions that it has left."""
    if layout.pinned or layout.mesh != choice.mesh:
        return layout
    pairs = zip(layout.dims, choice.dims(row), strict=True)
    dims = (new if old == WHOLE and new not in layout.dims else old for old, new in pairs)
    return Layout(layout.mesh, tuple(dims))


@lru_cache(maxsize=1 << 12)
def settle(
    signature: Signature, choice: Choice, layouts: tuple[Layout, ...], grid: Dims
) -> tuple[Choice, Learnt]:
    """One step of spreading. It only ever splits what was whole, so spreading ends."""
    choice = adopt(signature, choice, layouts, grid)
    slots = enumerate(zip(layouts, signature.rows, strict=True))
    refined = ((slot, refine(layout, choice, row)) for slot, (layout, row) in slots)
    return choice, tuple((slot, layout) for slot, layout in refined if layout != layouts[slot])


def sweep(model: Model, plan: Plan) -> Plan:
    """Settle each step forward, backward and forward again. The search uses this."""
    layouts, choices = list(plan.layouts), list(plan.choices)
    steps = [(number, step.signature, step.tensors) for number, step in enumerate(model.steps)]
    for number, signature, tensors in (*steps, *reversed(steps), *steps):
        choice, around = choices[number], tuple([layouts[tensor] for tensor in tensors])
        choices[number], learnt = settle(signature, choice, around, plan.meshes[choice.mesh].shape)
        for slot, layout in learnt:
            layouts[tensors[slot]] = layout
    return Plan(plan.meshes, layouts, choices)
