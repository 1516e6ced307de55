"""`use plan` and `use schedules`: what the rules that distribute a training step compute."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from rewrite import partitioning
from rewrite.dialects.torch.effects import is_random
from rewrite.dialects.torch.schemas import signature
from rewrite.eval.builtins import Function, reads_graph
from rewrite.ir.graph import Op
from rewrite.parallel.jobs import job_list
from rewrite.parallel.plan.signature import Signature, Slot, bind, check_indices


def draws_random(op: Op) -> bool:
    known = signature(op.type)
    return known is not None and is_random(op, known)


def is_pointwise(op: Op) -> bool:
    """By PyTorch's tag, which an in-place op may leave to its functional twin."""
    twins = map(signature, (op.type, op.type.replace("_.", ".")))
    is_tagged = any(known and torch.Tag.pointwise in known.target.tags for known in twins)
    has_tensors = all(x and isinstance(x.variable.native, torch.Tensor) for x in op.results)
    return is_tagged and has_tensors and not draws_random(op)


def shares_memory(op: Op) -> bool:
    """Whether it is a view, or writes in place."""
    return op.block.graph.dialect.memory(op) is not None


def signature_of(op: Op, indices: Mapping[str, Any]) -> Signature:
    """The results' ports are `out`, `out1`, `out2` and so on."""
    ports = [(name, x) for name in op.operand_ports or [""] for x in _at(op, name) if x]
    results = [(f"out{at or ''}", x) for at, x in enumerate(op.results) if x]
    check_indices(op.type, indices, ())
    values = [x for _, x in ports + results]
    slots = [
        Slot(name, 0, _sizes(x.type.shape), at >= len(ports), values.index(x))
        for at, (name, x) in enumerate(ports + results)
    ]
    is_static = all(None not in slot.shape for slot in slots)
    return bind(indices if is_static else {}, slots, is_gradient=False)


def _at(op: Op, port: str) -> Any:
    return op.input(port) if port else op.operands


def _sizes(shape: Any) -> tuple[int | None, ...]:
    return tuple(dim if isinstance(dim, int) else None for dim in shape or ())


PLAN: dict[str, Function] = partitioning.FUNCTIONS | {"signature_of": reads_graph(signature_of)}
SCHEDULES: dict[str, Function] = {"job_list": job_list}
FUNCTIONS = {f.__name__: reads_graph(f) for f in (draws_random, is_pointwise, shares_memory)}
