"""What is known of a value before the program runs. A variable's `native` is its fake tensor."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch

from rewrite.dialects.torch.attributes import DTYPE_NAMES
from rewrite.ir.types import UNKNOWN_TYPE, Dim, Symbol, TensorType

_SYMBOLIC = {torch.SymInt: "int", torch.SymFloat: "float", torch.SymBool: "bool"}
NUMBERS = (int, float, bool, complex)


class Layout(NamedTuple):
    """Sizes that are known only at run time are sympy expressions."""

    dtype: Any
    shape: tuple[Any, ...]
    device: Any
    strides: tuple[Any, ...]

    def has_type_of(self, other: Layout) -> bool:
        return self[:3] == other[:3]

    def has_order_of(self, other: Layout) -> bool:
        """The stride of a dim of 1 makes no difference."""
        pairs = zip(self.shape, self.strides, other.strides, strict=True)
        return all(dim == 1 or one == two for dim, one, two in pairs)

    @property
    def may_overlap(self) -> bool:
        """Whether two elements may lie at one place. Of open sizes, only a stride of 0 tells."""
        dims = [(step, dim) for dim, step in zip(self.shape, self.strides, strict=True) if dim != 1]
        if not all(type(each) is int for pair in dims for each in pair):
            return any(step == 0 for step, _ in dims)
        reach = 0
        for step, dim in sorted(dims):
            if step <= reach:
                return 0 not in self.shape
            reach += step * (dim - 1)
        return False


def is_strided(held: Any) -> bool:
    return isinstance(held, torch.Tensor) and held.layout == torch.strided and not held.is_nested


def _size(number: Any) -> Any:
    if type(number) not in _SYMBOLIC:
        return number
    expression = number.node.expr
    return int(expression) if expression.is_Integer else expression


def layout_of(held: Any) -> Hashable:
    """Equal for two values on which every op gives results with equal layouts."""
    if is_strided(held):
        shape, strides = tuple(map(_size, held.shape)), tuple(map(_size, held.stride()))
        return Layout(held.dtype, shape, held.device, strides)
    if type(held) in _SYMBOLIC or type(held) in NUMBERS:
        return _SYMBOLIC.get(type(held), type(held).__name__), _size(held)
    return id(held)


def _dim(size: Any) -> Dim:
    return size if isinstance(size := _size(size), int) else Symbol(str(size))


def strides_of(tensor: torch.Tensor) -> tuple[Dim, ...]:
    return tuple(map(_dim, tensor.stride()))


def type_of(held: Any) -> TensorType:
    """A Python number has the dtype `int`, `float` or `bool`, which no tensor but the last has."""
    if isinstance(held, torch.Tensor):
        shape = None if held.is_nested else tuple(map(_dim, held.shape))
        return TensorType(DTYPE_NAMES[held.dtype], shape)
    if type(held) in _SYMBOLIC or type(held) in NUMBERS:
        return TensorType(_SYMBOLIC.get(type(held), type(held).__name__), ())
    return UNKNOWN_TYPE
