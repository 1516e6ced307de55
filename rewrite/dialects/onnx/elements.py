"""Follows the small integer tensors that compute shapes, where some elements are unknown dims."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rewrite.dialects.onnx.kernels import MOVING_OPS, moved
from rewrite.ir.graph import Op
from rewrite.ir.types import Dim, Symbol, TensorType

MOST_ELEMENTS = 64
_DTYPES = frozenset({"i64", "i32", "bool"})
_ELEMENTWISE = frozenset({"Add", "Sub", "Mul", "Div", "Equal", "Where"})
FOLLOWED_OPS = MOVING_OPS | _ELEMENTWISE | {"Shape", "Size", "Cast", "ConstantOfShape"}


def is_followed(type: TensorType) -> bool:
    if type.dtype not in _DTYPES or type.shape is None or len(type.shape) > 1:
        return False
    return all(isinstance(dim, int) and dim <= MOST_ELEMENTS for dim in type.shape)


def unknown_dim() -> Symbol:
    return Symbol(object())


def with_symbols(type: TensorType) -> TensorType:
    """Each unknown dim gets a symbol, so that it can be known again downstream."""
    if type.shape is None or None not in type.shape:
        return type
    return TensorType(type.dtype, tuple(unknown_dim() if d is None else d for d in type.shape))


class Arithmetic:
    """Computes with dims. A symbol is never negative; None is any number at all."""

    def __init__(self) -> None:
        self._derived: dict[Any, Symbol] = {}
        self._factors: dict[Dim, tuple[Dim, Dim]] = {}

    def elements(self, op: Op, operands: list[Any], result: TensorType) -> Any:
        """The result as an array of objects, or None. `operands` are such arrays, or None."""
        source = op.operands[0].type if op.operands and op.operands[0] else TensorType()
        if op.type in ("Shape", "Size"):
            if source.shape is None:
                return None
            dims = source.shape[op.attr("start") : op.attr("end")]
            return np.array(dims if op.type == "Shape" else self._product(dims), object)
        if any(value and held is None for value, held in zip(op.operands, operands, strict=True)):
            return None
        if op.type in MOVING_OPS:
            return moved(op, operands)
        if op.type == "ConstantOfShape":
            fill = op.attr("value")
            known = isinstance(fill, np.ndarray) and fill.size == 1
            return np.full(result.shape, fill.item(), object) if known else None
        if op.type == "Cast":
            exact = result.dtype in (source.dtype, "i64") and source.dtype != "bool"
            each = (lambda item: item) if exact else _narrowed
            return None if result.dtype == "bool" else _map(each, operands)
        found = _map(getattr(self, f"_{op.type.lower()}"), operands)
        bits = 63 if result.dtype == "i64" else 31
        overflows = found is None or any(type(n) is int and abs(n) >> bits for n in found.flat)
        return None if overflows else found

    def _derive(self, kind: str, one: Dim, other: Dim) -> Dim:
        if any(dim is None or (isinstance(dim, int) and dim < 0) for dim in (one, other)):
            return None
        key = kind, (one, other) if kind == "/" else frozenset((one, other))
        found = self._derived.setdefault(key, unknown_dim())
        if kind == "*":
            self._factors[found] = one, other
        return found

    def _vanishes_with(self, dim: Dim, factor: Dim) -> bool:
        """Whether the dim is 0 whenever the factor is."""
        if dim in (factor, 0) or any(
            self._vanishes_with(d, factor) for d in self._factors.get(dim, ())
        ):
            return True
        parts = [
            part for part in self._factors.get(factor, ()) if isinstance(part, Symbol) or not part
        ]
        return bool(parts) and all(self._vanishes_with(dim, part) for part in parts)

    def _add(self, one: Dim, other: Dim) -> Dim:
        if isinstance(one, int) and isinstance(other, int):
            return one + other
        return one if other == 0 else other if one == 0 else self._derive("+", one, other)

    def _sub(self, one: Dim, other: Dim) -> Dim:
        if isinstance(one, int) and isinstance(other, int):
            return one - other
        return one if other == 0 else None

    def _mul(self, one: Dim, other: Dim) -> Dim:
        if isinstance(one, int) and isinstance(other, int):
            return one * other
        return one if other == 1 else other if one == 1 else self._derive("*", one, other)

    def _div(self, one: Dim, other: Dim) -> Dim:
        if not isinstance(other, int) or other <= 0:
            return None
        if isinstance(one, int):
            return one // other if one >= 0 else -(-one // other)
        return one if other == 1 else self._derive("/", one, other)

    def _equal(self, one: Dim, other: Dim) -> bool | None:
        if one is None or other is None:
            return None
        if one == other or (isinstance(one, int) and isinstance(other, int)):
            return one == other
        return False if any(isinstance(dim, int) and dim < 0 for dim in (one, other)) else None

    def _where(self, condition: bool | None, one: Dim, other: Dim) -> Dim:
        return None if condition is None else one if condition else other

    def _product(self, dims: Sequence[Dim]) -> Dim:
        product: Dim = 1
        for dim in sorted(dims, key=lambda dim: isinstance(dim, int)):
            product = self._mul(product, dim)
        return product

    def reshaped(
        self, source: Sequence[Dim] | None, target: Sequence[Dim], allow_zero: bool
    ) -> tuple[Dim, ...]:
        """The shape that Reshape gives."""
        dims = list(target)
        for at, dim in enumerate(target):
            if allow_zero or (source is not None and at >= len(source)):
                continue
            copied = None if source is None else source[at]
            if dim == 0:
                dims[at] = copied
            elif isinstance(dim, Symbol) and not self._vanishes_with(copied, dim):
                # It may be 0 at run time, which means: copy that dim.
                dims[at] = copied and self._derived.setdefault(("or", dim, copied), unknown_dim())
        if dims.count(-1) == 1:
            at = dims.index(-1)
            dims[at] = (
                None if source is None else self._quotient(source, dims[:at] + dims[at + 1 :])
            )
        return tuple(None if isinstance(dim, int) and dim < 0 else dim for dim in dims)

    def _quotient(self, whole: Sequence[Dim], part: Sequence[Dim]) -> Dim:
        if None in whole or None in part:
            return None
        numbers = [math.prod(d for d in side if isinstance(d, int)) for side in (whole, part)]
        left = Counter(dim for dim in whole if isinstance(dim, Symbol))
        left.subtract(dim for dim in part if isinstance(dim, Symbol))
        if numbers[1] <= 0 or numbers[0] % numbers[1] or min(left.values(), default=0) < 0:
            return None
        return self._product([*left.elements(), numbers[0] // numbers[1]])


def _narrowed(item: Dim) -> Dim:
    """A dim is taken to fit in 32 bits."""
    if isinstance(item, int):
        return int(item) if -(2**31) <= item < 2**31 else None
    return item


def _map(function: Callable[..., Any], operands: list[Any]) -> Any:
    try:
        return np.array(np.frompyfunc(function, len(operands), 1)(*operands), object)
    except (ValueError, TypeError):
        return None
