"""ONNX's types as the engine's, and back."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, helper

from rewrite.ir.graph import Variable
from rewrite.ir.types import DTYPE_OF_NUMPY, UNKNOWN_TYPE, Dim, Symbol, TensorType

#: As schemas spell each element type.
_SPELLING = {code: name.lower() for name, code in TensorProto.DataType.items() if code}
_CODE_OF_SPELLING = {name: code for code, name in _SPELLING.items()}
_NUMPY = {code: helper.tensor_dtype_to_np_dtype(code) for code in helper.get_all_tensor_dtypes()}

#: Rules' name for each element type: `f32`, or else numpy's, such as `float8_e4m3fn`.
DTYPE_OF_CODE = {code: DTYPE_OF_NUMPY.get(kind.name, kind.name) for code, kind in _NUMPY.items()}
CODE_OF_DTYPE = {name: code for code, name in DTYPE_OF_CODE.items()}

#: Exporters give these names to dims that have nothing to do with each other.
_NAMELESS = frozenset({"", "?", "*", "-1", "None", "none", "unk", "unknown", "dynamic"})


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return _NUMPY[CODE_OF_DTYPE[dtype]]


def dtype_spelled(spelling: str) -> str:
    """`tensor(float)` is `f32`. What is no tensor keeps its spelling: `seq(tensor(float))`."""
    inner = spelling.removeprefix("tensor(").removesuffix(")")
    return DTYPE_OF_CODE.get(_CODE_OF_SPELLING.get(inner, 0), spelling)


@lru_cache(maxsize=4096)
def stored_type(code: int, dims: tuple[Dim, ...] | None) -> TensorType:
    """Equal types are mostly one object, which makes them quick to compare."""
    return TensorType(DTYPE_OF_CODE.get(code), dims)


def named_dim(name: str) -> Symbol | None:
    return None if name in _NAMELESS or not isinstance(name, str) else Symbol(name)


def decode_type(proto: TypeProto, symbol: Callable[[str], Dim] = named_dim) -> TensorType:
    if not proto.HasField("tensor_type"):
        spelling = _spelling(proto)
        return TensorType(spelling) if "?" not in spelling else UNKNOWN_TYPE
    tensor = proto.tensor_type
    dims = (
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else symbol(d.dim_param)
        for d in tensor.shape.dim
    )
    shape = tuple(dims) if tensor.HasField("shape") else None
    return stored_type(tensor.elem_type, shape)


def declared_type(variable: Variable) -> TensorType:
    """What the model says. Runtimes check its dtype, but its shape only for the model's inputs."""
    if variable.declared is not None:
        return variable.declared
    header, name = variable.scope.native, variable.first_name or variable.name
    info = header and (header.inputs.get(name) or header.declared.get(name))
    return decode_type(info.type) if info else UNKNOWN_TYPE


def _spelling(proto: TypeProto) -> str:
    match proto.WhichOneof("value"):
        case "tensor_type":
            return f"tensor({_SPELLING.get(proto.tensor_type.elem_type, '?')})"
        case "sequence_type":
            return f"seq({_spelling(proto.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({_spelling(proto.optional_type.elem_type)})"
        case "map_type":
            held = _spelling(proto.map_type.value_type).removeprefix("tensor(").removesuffix(")")
            return f"map({_SPELLING.get(proto.map_type.key_type, '?')}, {held})"
        case "sparse_tensor_type":
            return f"sparse_tensor({_SPELLING.get(proto.sparse_tensor_type.elem_type, '?')})"
    return "?"


def _own_name(symbol: Symbol) -> str | None:
    return symbol.name if isinstance(symbol.name, str) else None


def encode_type(type: TensorType, name: Callable[[Symbol], str | None] = _own_name) -> TypeProto:
    if type.dtype is None or "map(" in type.dtype or "sparse_tensor(" in type.dtype:
        return TypeProto()
    wrapper, _, inner = type.dtype.partition("(")
    if wrapper in ("seq", "optional"):
        element = encode_type(TensorType(dtype_spelled(inner[:-1])))
        wrap = helper.make_sequence_type_proto
        return wrap(element) if wrapper == "seq" else helper.make_optional_type_proto(element)
    dims = [name(dim) if isinstance(dim, Symbol) else dim for dim in type.shape or ()]
    shape = None if type.shape is None else dims
    return helper.make_tensor_type_proto(CODE_OF_DTYPE.get(type.dtype, 0), shape)
