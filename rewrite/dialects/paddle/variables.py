"""Variable declarations, between their bytes and the graph's records."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from attrs import frozen
from google.protobuf.message import DecodeError

from rewrite.dialects.paddle import wire
from rewrite.ir.graph import Value, Variable
from rewrite.ir.types import UNKNOWN_TYPE, TensorType

_DENSE, _RAW = 7, 17
_KINDS = {_DENSE: "tensor", 8: "selected_rows", 9: "feed", 10: "fetch", 11: "scopes"}
_KINDS |= {12: "rank_table", 13: "tensor_array", 15: "reader", _RAW: "raw"}
_KIND_CODES = {name: code for code, name in _KINDS.items()}


@frozen
class VarType:
    """All that a declaration says of a variable's contents."""

    dtype: str | None = None
    shape: tuple[int | None, ...] | None = None
    kind: str = "tensor"
    lod_level: int = 0


class Declared(NamedTuple):
    """A variable as it was read. `raw` is empty if ops name it but no block declares it."""

    raw: bytes
    name: str
    persistable: bool


def _message(variable: Variable) -> Any:
    """A fresh variable has the type of the one that it is like, and none of its flags."""
    if variable.native is not None:
        return wire.Variable.FromString(variable.native.raw)
    if variable.like is not None:
        return wire.Variable(type=_message(variable.like).type)
    return wire.Variable(type=wire.Type.FromString(encode_type(var_type(variable))))


def _tensor(kind: Any) -> Any:
    if kind.HasField("rows"):
        return kind.rows
    return next((getattr(kind, f).tensor for f in ("dense", "array") if kind.HasField(f)), None)


def var_type(variable: Variable) -> VarType:
    if variable.native is not None:
        return _declared_type(variable.native.raw)
    if variable.like is not None:
        return var_type(variable.like)
    stated = variable.type or UNKNOWN_TYPE
    if stated.dtype == "token":
        return VarType("token", kind="raw" if variable.persistable else "tensor")
    dims = tuple(dim if isinstance(dim, int) else None for dim in stated.shape or ())
    return VarType(stated.dtype, None if stated.shape is None else dims)


@lru_cache(maxsize=1 << 10)  # Rules ask about one variable several times in a row.
def _declared_type(raw: bytes) -> VarType:
    return decode_type(wire.TypeOfVariable.FromString(raw).type)


def type_of(value: Value) -> TensorType:
    return _tensor_type(var_type(value.variable))


@lru_cache(maxsize=1 << 12)
def _tensor_type(type: VarType) -> TensorType:
    return TensorType(type.dtype, type.shape)


@lru_cache(maxsize=1 << 12)  # A program has many variables and few types.
def decode_type(raw: bytes) -> VarType:
    try:
        message = wire.Type.FromString(raw)
    except DecodeError:
        return VarType()
    kind, tensor = _KINDS.get(message.kind or _DENSE, "other"), _tensor(message)
    if tensor is None:
        return VarType(kind=kind)
    dims = tuple(dim if dim >= 0 else None for dim in tensor.dims)
    levels = message.dense.levels or message.array.levels
    return VarType(wire.DTYPES.get(tensor.dtype), dims, kind, levels)


@lru_cache(maxsize=1 << 12)
def encode_type(type: VarType) -> bytes:
    message = wire.Type(kind=_KIND_CODES.get(type.kind, _DENSE))
    holder = {"tensor": message.dense, "tensor_array": message.array}.get(type.kind)
    if type.dtype != "token" and (holder is not None or type.kind == "selected_rows"):
        tensor = message.rows if holder is None else holder.tensor
        tensor.dtype = wire.DTYPE_CODES.get(type.dtype or "f32", wire.DTYPE_CODES["f32"])
        tensor.dims.extend(-1 if dim is None else dim for dim in type.shape or ())
        if holder is not None and type.lod_level:
            holder.levels = type.lod_level
    return message.SerializeToString()  # type: ignore[no-any-return]


def declare(variable: Variable, type: VarType) -> None:
    """Fix the type of a new variable."""
    raw = wire.TypeOfVariable(type=encode_type(type)).SerializeToString()
    # With no name in it, `encode` writes the declaration anew.
    variable.native, variable.type = Declared(raw, "", False), _tensor_type(type)


def with_present_shape(variable: Variable) -> Declared:
    """Its declaration, with all else as it was."""
    message, stated = _message(variable), variable.type or UNKNOWN_TYPE
    dims = _tensor(message.type).dims
    dims[:] = [dim if isinstance(dim, int) else -1 for dim in stated.shape or ()]
    return Declared(message.SerializeToString(), "", False)


def encode(variable: Variable) -> bytes:
    native = variable.native
    if native is not None and (
        not native.raw or native[1:] == (variable.name, variable.persistable)
    ):
        return native.raw  # type: ignore[no-any-return]
    message = _message(variable)
    message.name, message.persistable = variable.name, variable.persistable
    if variable.is_input:
        message.is_data = True
    return message.SerializeToString()  # type: ignore[no-any-return]


FIELDS: dict[str, Callable[[Value], Any]] = {
    "kind": lambda value: var_type(value.variable).kind,
    "lod_level": lambda value: var_type(value.variable).lod_level,
    "is_parameter": lambda value: _message(value.variable).is_parameter,
    "stop_gradient": lambda value: _message(value.variable).stop_gradient,
}
