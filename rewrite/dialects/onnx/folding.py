"""Computes an op whose operands are all constants."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, ValueInfoProto, helper

from rewrite.dialects.onnx.dtypes import CODE_OF_DTYPE, numpy_dtype
from rewrite.dialects.onnx.inference import lone_node
from rewrite.dialects.onnx.kernels import MOVING_OPS, moved
from rewrite.dialects.onnx.schemas import Opsets, split_type
from rewrite.dialects.onnx.session import CannotRun, Session
from rewrite.dialects.onnx.weights import encode_tensor
from rewrite.ir.graph import Op, Value
from rewrite.runtime.arrays import dtype_of

#: No shape is known before they run, but a result is never much larger than the operands.
_BOUNDED = frozenset({"Compress", "NonMaxSuppression", "NonZero", "Unique"})
_FIRST_RUNNABLE_OPSET = 7
_IR_VERSION = 8
_STRING_BYTES = 64


class Folder:
    def __init__(self, opsets: Opsets) -> None:
        self._opsets = opsets
        #: Each round of a `repeat` asks again.
        self._failed: set[tuple[Op | Value | None, ...]] = set()

    def evaluate(self, op: Op, most_bytes: int | None = None) -> tuple[Any, ...] | None:
        """The op's results as arrays, or none if they cannot be had within `most_bytes`."""
        if not isinstance(op, Op):
            raise TypeError("`evaluate` takes an op")
        if op.blocks or (op, *op.operands) in self._failed:
            return None
        if not op.block.graph.dialect.is_pure(op):
            return None
        sizes = [_bytes(value) for value in op.results if value]
        if None in sizes and op.type not in _BOUNDED:
            return None
        if most_bytes is not None and sum(filter(None, sizes)) > most_bytes:
            return None
        operands = [value.const if value else None for value in op.operands]
        if any(value and held is None for value, held in zip(op.operands, operands, strict=True)):
            return None
        results = self._compute(op, operands)
        if results is None or not all(map(_fits, results, op.results)):
            self._failed.add((op, *op.operands))
            return None
        size = sum(each.nbytes for each in results if each is not None)
        return None if most_bytes is not None and size > most_bytes else tuple(results)

    def _compute(self, op: Op, operands: list[Any]) -> list[Any] | None:
        if op.type == "Constant":
            return [value.const if value else None for value in op.results]
        if op.type in MOVING_OPS:
            return [moved(op, operands)]
        known = self._opsets.spec(op.type)
        if known is None or _traps(op, operands):
            return None
        # The op's own version: the runtime may not know an opset as new as the model's.
        domain, version = split_type(op.type)[0], known.schema.since_version
        if not domain:
            version = max(version, min(_FIRST_RUNNABLE_OPSET, self._opsets.version(op.type)))
        node = lone_node(op, self._opsets)
        stored = [encode_tensor(x, n) for n, x in zip(node.input, operands, strict=True) if n]
        outputs = [ValueInfoProto(name=name) for name in node.output if name]
        model = ModelProto(
            ir_version=_IR_VERSION,
            opset_import=[helper.make_opsetid(domain, version)],
            graph=GraphProto(name="fold", node=[node], initializer=stored, output=outputs),
        )
        try:
            found = iter(Session(model).run({}))
        except CannotRun:
            return None
        return [next(found) if value else None for value in op.results]


def _bytes(value: Value) -> int | None:
    type = value.type
    if type.shape is None or type.dtype not in CODE_OF_DTYPE:
        return None
    size = _STRING_BYTES if type.dtype == "string" else numpy_dtype(type.dtype).itemsize
    for dim in type.shape:
        if not isinstance(dim, int):
            return None
        size *= dim
    return size


def _fits(contents: Any, value: Value | None) -> bool:
    if value is None:
        return True
    return isinstance(contents, np.ndarray) and dtype_of(contents) == value.type.dtype


def _traps(op: Op, operands: list[Any]) -> bool:
    """Whether running it may end the process, though it may lie in a branch that never runs."""
    sizes = [each.size for each in operands if each is not None and each.ndim]
    if 0 in sizes and any(sizes):  # Some kernels read an empty operand as far as the others go.
        return True
    if op.type not in ("Div", "Mod") or len(operands) != 2 or operands[1].dtype.kind not in "iu":
        return False
    dividend, divisor = operands
    lowest = np.iinfo(divisor.dtype).min
    return bool((divisor == 0).any() or ((divisor == -1).any() and (dividend == lowest).any()))
