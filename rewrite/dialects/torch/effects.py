"""What orders ops beside their data: the random state, process groups, and the world outside."""

from __future__ import annotations

from functools import cache

import torch

from rewrite.dialects.torch.memory import GUARDS, WAIT, family, written
from rewrite.dialects.torch.schemas import FUNCTIONS, Signature, any_signature
from rewrite.ir.build import values_in
from rewrite.ir.dialect import Effects
from rewrite.ir.graph import Op

RANDOM, WORLD = "the random state", "the world outside"
#: An op that is tagged as random draws nothing if one of these attributes is false or 0.
_SWITCHES = ("train", "training", "dropout_p", "dropout")
_SEEN_OUTSIDE = frozenset({"aten._print", "aten.record_stream", "aten.from_file"})


@cache
def _is_tagged_random(known: Signature) -> bool:
    return (
        torch.Tag.nondeterministic_seeded in known.target.tags
        or any(each.kind == "Generator" for each in known.arguments)
        or (known.target.namespace == "prims" and "uniform" in str(known.target))
        or str(known.target).startswith(("prims.normal", "prims.inductor_"))
    )


def is_random(op: Op, known: Signature) -> bool:
    if not _is_tagged_random(known):
        return False
    switches = (
        (*_SWITCHES, "p") if family(op.type) in ("aten.dropout", "aten.dropout_") else _SWITCHES
    )
    return all(op.attr(name) not in (0, False) for name in switches if name in known.spec.attrs)


def resources_of(op: Op) -> tuple[str, ...]:
    known = any_signature(op.type)
    if known is None:
        is_harmless = op.type in FUNCTIONS or op.type == GUARDS or op.blocks
        return () if is_harmless else (RANDOM, WORLD)
    if known.is_standard:
        return (RANDOM,) if is_random(op, known) else (WORLD,) * (family(op.type) in _SEEN_OUTSIDE)
    if "group_name" in known.spec.attrs:  # All ranks must call a group's collectives in one order.
        return (f"the process group {op.attr('group_name')}",)
    return () if op.type == WAIT else (RANDOM, WORLD)


def effects_of(op: Op) -> Effects | None:
    resources = resources_of(op)
    sizes = [value.variable for value in values_in(op.attrs)] if op.attrs else []
    return Effects([*resources, *sizes], resources) if resources or sizes else None


def is_pure(op: Op) -> bool:
    """An op with no result is there to check something."""
    known = any_signature(op.type)
    if known is None:
        return op.type in FUNCTIONS
    is_check = not known.returns or "assert" in op.type or "constrain" in op.type
    return not is_check and not resources_of(op) and not written(op, known)
