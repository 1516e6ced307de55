"""Reads the planner's model off a Paddle program."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from rewrite.ir.graph import Op, Value, Variable
from rewrite.ir.types import DTYPES, Dim
from rewrite.parallel.plan.model import Model, Phase, Step, Tensor
from rewrite.parallel.plan.signature import GRADIENT, Shape, Signature, Slot

_BACKWARD, _UPDATE = 1, 2 | 16  # Bits of `op_role`. 16 is the learning rate's schedule.
_TRAINABLE = ("f16", "bf16", "f32", "f64")


def is_gradient(op: Op) -> bool:
    return op.type.endswith("_grad")


def shape_of(value: Value) -> Shape:
    """What is not a tensor has no axes."""
    return _sizes(value.type.shape or ())


@lru_cache(maxsize=1 << 12)
def _sizes(dims: tuple[Dim, ...]) -> Shape:
    return tuple(size if type(size) is int else None for size in dims)


def slots_of(op: Op) -> tuple[Slot, ...]:
    slots: list[Slot] = []
    sides = (op.operands, op.operand_ports, False), (op.results, op.result_ports, True)
    for values, ports, is_result in sides:
        firsts: dict[Variable, int] = {}
        for port, part in (ports or {}).items():
            for member, value in enumerate(values[part]):
                if value is not None:
                    first = firsts.setdefault(value.variable, len(slots))
                    slots.append(Slot(port, member, shape_of(value), is_result, first))
    return tuple(slots)


def shape_at(op: Op, port: str) -> Shape | None:
    """The shape at a port of the forward op, which its gradient op may know only second hand."""
    for name in (port, port + GRADIENT):
        for value in filter(None, op.input(name) + op.output(name)):
            return shape_of(value)
    return None


def model_of(ops: Sequence[Op], signatures: Sequence[Signature], values: Sequence[Value]) -> Model:
    """`values` has one value of each variable."""
    numbers = {value.variable: number for number, value in enumerate(values)}
    tensors, named = [], dict[str, int]()
    for number, value in enumerate(values):
        variable, dtype = value.variable, value.type.dtype
        name = variable.name
        if named.setdefault(name, number) != number:  # Two blocks declare it.
            name = f"{name}@block{variable.scope.number}"
        item_bytes = DTYPES[dtype][1] if dtype in DTYPES else 0
        trained = variable.persistable and dtype in _TRAINABLE
        flags = variable.persistable, variable.is_input, trained
        tensors.append(Tensor(name, shape_of(value), item_bytes, *flags))

    def originals(some: Sequence[int]) -> tuple[int, ...]:
        names = (tensors[number].name.partition(GRADIENT) for number in some)
        return tuple(named[name] for name, mark, _ in names if mark and name in named)

    steps = []
    for op, signature in zip(ops, signatures, strict=True):
        reads = tuple([numbers[value.variable] for value in op.operands if value])
        writes = tuple([numbers[value.variable] for value in op.results if value])
        phase = _phase(op)
        follows: tuple[int, ...] = ()
        if phase != "forward":  # A gradient op goes where its forward op wrote.
            follows = originals(reads if is_gradient(op) else ()) + reads + originals(writes)
        steps.append(Step(op.type, reads, writes, signature, phase, follows, op.block.number))
    return Model(tensors, steps)


def _phase(op: Op) -> Phase:
    role = op.attrs.get("op_role")
    bits = role if type(role) is int else 0
    return "backward" if bits & _BACKWARD else "update" if bits & _UPDATE else "forward"
