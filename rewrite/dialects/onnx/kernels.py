"""The ops that only move elements about. They serve arrays of numbers and of unknown dims alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rewrite.ir.graph import Op


def _listed(op: Op, name: str, operand: Any) -> list[int] | None:
    """Older opsets have an attribute where newer ones have an operand."""
    found = op.attr(name) if operand is None else operand.reshape(-1)
    return None if found is None else [int(item) for item in found]


def _reshape(op: Op, data: Any, shape: Any = None) -> Any:
    dims = _listed(op, "shape", shape) or []
    if min(dims, default=0) < -1:
        raise ValueError("not a shape")
    copies = op.attr("allowzero") != 1
    return data.reshape([data.shape[i] if copies and not d else d for i, d in enumerate(dims)])


def _squeeze(op: Op, data: Any, axes: Any = None) -> Any:
    listed = _listed(op, "axes", axes)
    if listed == []:
        raise ValueError("runtimes differ on an empty list of axes")
    return np.squeeze(data, None if listed is None else tuple(listed))


def as_slice(size: int, start: int, end: int, step: int) -> slice:
    """Raises ValueError where runtimes differ."""
    if end in (2**31 - 1, 2**63 - 1) and (step < 0 or end < size):
        raise ValueError("onnxruntime reads this end as: to the last element, either way")
    # Going backwards, ONNX clamps a start that lies before the data; Python yields nothing.
    return slice(max(start, -size), end, step)


def _slice(op: Op, data: Any, *given: Any) -> Any:
    names = "starts", "ends", "axes", "steps"
    starts, ends, axes, steps = (
        _listed(op, name, given[at] if at < len(given) else None) or []
        for at, name in enumerate(names)
    )
    index = [slice(None)] * data.ndim
    for at, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis, step = axes[at] if axes else at, steps[at] if steps else 1
        index[axis] = as_slice(data.shape[axis], start, end, step)
    return data[tuple(index)]


def _concat(op: Op, *parts: Any) -> Any:
    axis = op.attr("axis")
    return np.concatenate(parts, 1 if axis is None else axis)


def _gather(op: Op, data: Any, indices: Any) -> Any:
    return np.take(data, indices.astype(np.int64), op.attr("axis"))


def _identity(op: Op, data: Any) -> Any:
    return data


def _transpose(op: Op, data: Any) -> Any:
    return np.transpose(data, op.attr("perm"))


def _unsqueeze(op: Op, data: Any, axes: Any = None) -> Any:
    return np.expand_dims(data, _listed(op, "axes", axes) or ())


_KERNELS: dict[str, Callable[..., Any]] = {
    "Concat": _concat,
    "Gather": _gather,
    "Identity": _identity,
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
MOVING_OPS = frozenset(_KERNELS)


def moved(op: Op, operands: list[Any]) -> Any:
    """The result of one of `MOVING_OPS`, or None if the operands do not suit it."""
    try:
        return np.asarray(_KERNELS[op.type](op, *operands), operands[0].dtype)
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError):
        return None
