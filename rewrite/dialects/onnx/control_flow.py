"""The types that enter and leave the bodies of If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from rewrite.dialects.onnx.dtypes import declared_type
from rewrite.dialects.onnx.elements import with_symbols
from rewrite.ir.graph import Block, Op, Value, Variable
from rewrite.ir.types import UNKNOWN_TYPE, TensorType


def outputs_of(block: Block) -> list[Value]:
    return [block.value_before(variable, None) for variable in block.outputs()]


def either(one: TensorType, other: TensorType) -> TensorType:
    """What is known of a value that has one of the two types."""
    if one.shape is None or other.shape is None or len(one.shape) != len(other.shape):
        return TensorType(one.dtype or other.dtype)
    dims = (a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
    return TensorType(one.dtype or other.dtype, tuple(dims))


class Bodies:
    """A body declares its inputs as they were in some turn. Here they hold for every turn."""

    def __init__(self, forget: Callable[[Iterable[Variable]], None]) -> None:
        self._forget = forget
        self._states: dict[Block, list[TensorType]] = {}

    def result_types(self, op: Op) -> list[TensorType]:
        if op.type == "If" and len(op.blocks) == 2:
            return list(map(either, *([v.type for v in outputs_of(b)] for b in op.blocks)))
        if op.type not in ("Loop", "Scan"):
            return []
        states = self.settle(op.blocks[0])
        stacked = outputs_of(op.blocks[0])[(op.type == "Loop") + len(states) :]
        return [*states, *map(_stacked, stacked)]

    def forget(self, body: Block) -> None:
        """All that was inferred inside it."""
        for block in (body, *(inner for op in body.walk() for inner in op.blocks)):
            stale = [value.variable for op in block for value in op.results if value]
            if self._states.pop(block, None) is not None:
                stale += [variable for variable in block.variables.values() if variable.is_input]
            self._forget(stale)
            for variable in stale:
                variable.type = None

    def settle(self, body: Block) -> list[TensorType]:
        """Types the body's inputs, and returns the types of its state.

        By induction: take the first turn's types, and widen them until a turn keeps them.
        """
        if body in self._states:
            return self._states[body]
        inputs = [variable for variable in body.variables.values() if variable.is_input]
        if all(variable.type is not None for variable in inputs):  # As in `.graph` text.
            op = body.owner
            others = (2 if op.type == "Loop" else op.attr("num_scan_inputs") or 0) if op else 0
            values = outputs_of(body)[bool(op and op.type == "Loop") :][: len(inputs) - others]
            return [TensorType(value.type.dtype) for value in values]
        for variable in inputs:
            variable.type = TensorType(declared_type(variable).dtype)
        state, first, following = _state(body, inputs)
        blocks = [body, *(inner for op in body.walk() for inner in op.blocks)]
        open_variables = [v for b in blocks for v in b.variables.values() if v.type is None]
        assumed = [
            TensorType(declared_type(variable).dtype or type.dtype, type.shape)
            for variable, type in zip(state, first, strict=False)
        ]
        while True:
            for variable, type in zip(state, assumed, strict=False):
                variable.type = with_symbols(type)
            widened = [either(a, value.type) for a, value in zip(assumed, following, strict=False)]
            if widened == assumed:
                self._states[body] = assumed
                return assumed
            assumed = widened
            self._forget([*inputs, *open_variables])
            for variable in open_variables:
                variable.type = None
            for inner in blocks[1:]:
                self._states.pop(inner, None)


def _stacked(value: Value) -> TensorType:
    """After no turn at all, a runtime goes by what the body declares."""
    proven, declared = value.type.shape, declared_type(value.variable).shape
    agree = proven is not None and declared is not None and len(proven) == len(declared)
    return TensorType(value.type.dtype, (None,) * (1 + len(proven or ())) if agree else None)


def _state(
    body: Block, inputs: list[Variable]
) -> tuple[list[Variable], list[TensorType], list[Value]]:
    """The state's variables, first types and next values. The other inputs are typed on the way."""
    op = body.owner
    if op is None or op.type not in ("Loop", "Scan") or len(inputs) != len(op.operands):
        return [], [], []
    given = [value.type if value else UNKNOWN_TYPE for value in op.operands]
    if op.type == "Loop":
        if inputs and declared_type(inputs[0]).shape in ((), (1,)):  # Runtimes feed it as declared.
            inputs[0].type = declared_type(inputs[0])
        return inputs[2:], given[2:], outputs_of(body)[1:]
    count = len(inputs) - op.attr("num_scan_inputs")
    axes = op.attr("scan_input_axes") or [0] * len(inputs)
    for variable, type, axis in zip(inputs[count:], given[count:], axes, strict=False):
        if type.shape:
            dims = [dim for at, dim in enumerate(type.shape) if at != axis % len(type.shape)]
            variable.type = TensorType(type.dtype, tuple(dims))
    return inputs[:count], given[:count], outputs_of(body)
