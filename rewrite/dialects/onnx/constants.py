"""The contents of constants: those that a model holds, and those that a rule writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from rewrite.dialects.onnx.dtypes import CODE_OF_DTYPE, numpy_dtype
from rewrite.dialects.onnx.schemas import VersionedSpec
from rewrite.dialects.onnx.weights import Weights
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Op, Value, Variable
from rewrite.ir.op_spec import port_at
from rewrite.ir.refusal import Refusal
from rewrite.runtime.arrays import dtype_of

_CONSTANT_FORMS = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_string": object,
    "value_strings": object,
}
#: Where nothing else decides, the first of these that the op takes.
_USUAL = {"b": ["bool"], "i": ["i64", "i32", "f32"], "f": ["f32", "f64"], "c": ["c64"]}


def maker_of(value: Value) -> Op | None:
    """The op that makes the value, also if that lies in a block further out."""
    variable = value.variable
    if value.producer is not None or variable.scope is value.block:
        return value.producer
    outer = variable.scope.last.get(variable)
    return outer.producer if outer else None


class Constants:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._decoded: dict[Variable, Any] = {}

    def has(self, value: Value) -> bool:
        """Whether it is a constant, told without reading an initializer."""
        variable = value.variable
        if variable.is_input or variable.persistable:
            return False
        stored = variable.native
        if isinstance(stored, TensorProto) and stored.data_type != TensorProto.STRING:
            return self._weights.can_read(stored)
        return self.of(value) is not None

    def of(self, value: Value) -> Any:
        variable = value.variable
        if variable.is_input or variable.persistable:
            return None
        if variable.contents is not None:
            return variable.contents
        if variable.native is None:
            op = maker_of(value)
            return _made_by(op) if op is not None and op.type == "Constant" else None
        if variable not in self._decoded:
            dense = isinstance(variable.native, TensorProto)
            self._decoded[variable] = self._weights.array(variable.native) if dense else None
        return self._decoded[variable]

    def stored(self, value: Value) -> Any:
        """What the model holds for it, even if that is only a default, or is no array."""
        held = value.variable.native
        if held is None:
            return self.of(value) if value.variable.contents is None else value.variable.contents
        parts = [held] if isinstance(held, TensorProto) else [held.values, held.indices]
        arrays = [self._weights.array(part) for part in parts]
        if len(parts) == 1 and arrays[0] is not None:
            return arrays[0]
        return b"".join(
            _nameless(part) if array is None or array.dtype.hasobject else array.tobytes()
            for part, array in zip(parts, arrays, strict=True)
        )


def _nameless(tensor: TensorProto) -> bytes:
    twin = TensorProto()
    twin.CopyFrom(tensor)
    twin.ClearField("name")
    return twin.SerializeToString(deterministic=True)


def _made_by(op: Op) -> Any:
    for name, held in op.attrs.items():
        if name in _CONSTANT_FORMS:
            return np.array(held, _CONSTANT_FORMS[name])
        if name == "value" and is_array(held):
            return held
    return None


def stand_in(data: Any, replaced: Value) -> Any:
    """Data from a rule as the constant that takes a value's place."""
    dtype = replaced.type.dtype
    if dtype is None and not is_array(data):
        raise Refusal(f"the dtype of {replaced.name} is not known")
    return _converted(data, dtype)


def operand(data: Any, known: VersionedSpec | None, index: int, beside: Sequence[Any]) -> Any:
    """Data from a rule, in the dtype that the op wants at this place."""
    formal = port_at(known.operands, index) if known else None
    own = np.asarray(data)
    usual = [dtype_of(own)] * is_array(data) + _USUAL.get(own.dtype.kind if own.size else "i", [])
    if known is None or formal is None:
        return _converted(data, usual[0] if usual else None)
    if len(formal.dtypes) == 1:
        return _converted(data, next(iter(formal.dtypes)))
    peers = [
        other
        for at, other in enumerate(beside)
        if isinstance(other, Value)
        and formal.type_var
        and getattr(port_at(known.operands, at), "type_var", None) == formal.type_var
    ]
    dtype = next(filter(None, (peer.type.dtype for peer in peers)), None)
    if dtype is None and peers and not is_array(data):
        raise Refusal(f"the dtype of {peers[0].name} is not known")
    return _converted(data, dtype or next((d for d in usual if d in formal.dtypes), None))


def _converted(data: Any, dtype: str | None) -> Any:
    given = np.asarray(data)
    if given.dtype.kind in "SU":
        given = given.astype(object)
    if dtype is None or dtype == dtype_of(given):
        return given
    if dtype not in CODE_OF_DTYPE or "string" in (dtype, dtype_of(given)):
        raise Refusal(f"{dtype_of(given)} data cannot become {dtype}")
    with np.errstate(all="ignore"):
        converted = given.astype(numpy_dtype(dtype))
    if converted.dtype.kind in "biu" and not np.array_equal(converted, given):
        raise Refusal(
            f"{dtype} cannot hold {given.tolist() if given.size < 9 else 'these numbers'}"
        )
    return converted
