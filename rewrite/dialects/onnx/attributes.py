"""Attributes as rules see them: numbers, text, tuples, arrays, dtype names and blocks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import field, frozen
from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, TypeProto

from rewrite.dialects.onnx.dtypes import CODE_OF_DTYPE, DTYPE_OF_CODE
from rewrite.dialects.onnx.weights import Weights, encode_tensor
from rewrite.errors import RewriteError
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Block
from rewrite.ir.types import shortest_f32

_A = AttributeProto
_FIELDS: dict[int, str] = {
    _A.FLOAT: "f",
    _A.INT: "i",
    _A.STRING: "s",
    _A.TENSOR: "t",
    _A.GRAPH: "g",
    _A.SPARSE_TENSOR: "sparse_tensor",
    _A.TYPE_PROTO: "tp",
    _A.FLOATS: "floats",
    _A.INTS: "ints",
    _A.STRINGS: "strings",
    _A.TENSORS: "tensors",
    _A.GRAPHS: "graphs",
    _A.SPARSE_TENSORS: "sparse_tensors",
    _A.TYPE_PROTOS: "type_protos",
}
_LIST_OF: dict[int, int] = {
    _A.FLOAT: _A.FLOATS,
    _A.INT: _A.INTS,
    _A.STRING: _A.STRINGS,
    _A.TENSOR: _A.TENSORS,
    _A.GRAPH: _A.GRAPHS,
    _A.SPARSE_TENSOR: _A.SPARSE_TENSORS,
    _A.TYPE_PROTO: _A.TYPE_PROTOS,
}
_ITEM_OF = {several: one for one, several in _LIST_OF.items()}
_KIND_OF_MESSAGE: dict[type, int] = {
    TensorProto: _A.TENSOR,
    SparseTensorProto: _A.SPARSE_TENSOR,
    TypeProto: _A.TYPE_PROTO,
}
#: The standard ops' attributes that hold an element type.
_DTYPE_NAMES = frozenset({"to", "dtype", "output_dtype", "output_datatype"})
#: Kinds that hold tensors or graphs, which a reader must look into.
NESTING = frozenset(_FIELDS) - {_A.FLOAT, _A.INT, _A.STRING, _A.FLOATS, _A.INTS, _A.STRINGS}


@frozen
class Opaque:
    """A sparse tensor, a type, or a tensor that cannot be read. Rules can only hand it on."""

    message: Any = field(eq=lambda message: message.SerializeToString(deterministic=True))


class StoredAttributes(Mapping[str, Any]):
    """A node's attributes, decoded when one is first read."""

    __slots__ = ("_decoded", "_node", "_op_type", "_weights")

    def __init__(self, op_type: str, node: NodeProto, weights: Weights) -> None:
        self._op_type, self._node, self._weights = op_type, node, weights
        self._decoded: dict[str, Any] | None = None

    def _all(self) -> dict[str, Any]:
        if self._decoded is None:
            if not all(isinstance(each.name, str) for each in self._node.attribute):
                raise RewriteError(f"an attribute of {self._op_type} has a name that is not UTF-8")
            self._decoded = {
                each.name: spell(self._op_type, each.name, decode(each, self._weights))
                for each in self._node.attribute
            }
        return self._decoded

    def __getitem__(self, name: str) -> Any:
        return self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def get(self, name: str, default: Any = None) -> Any:
        return self._all().get(name, default)

    def items(self) -> Any:
        return self._all().items()


def kind_stored(proto: AttributeProto) -> int:
    """The oldest models leave the type out."""
    if proto.type:
        return proto.type
    present = {each.name for each, _ in proto.ListFields()}
    return next((kind for kind, slot in _FIELDS.items() if slot in present), _A.INTS)


def decode(proto: AttributeProto, weights: Weights | None) -> Any:
    kind = kind_stored(proto)
    stored = getattr(proto, _FIELDS[kind])
    if kind == _A.INT:
        return stored
    if kind == _A.INTS:
        return tuple(stored[:])
    if kind in _ITEM_OF:
        return tuple(_decode_item(item, weights) for item in stored)
    return _decode_item(stored, weights)


def _decode_item(item: Any, weights: Weights | None) -> Any:
    if isinstance(item, float):
        return shortest_f32(item)
    if isinstance(item, bytes):
        return item.decode("utf-8", "surrogateescape")
    array = weights.array(item) if weights and isinstance(item, TensorProto) else None
    return Opaque(item) if array is None else array


def holds_dtype(op_type: str, name: str) -> bool:
    return name in _DTYPE_NAMES and "." not in op_type


def spell(op_type: str, name: str, value: Any, kind: int | None = None) -> Any:
    """The value as it would be after a write and a read. What does not fit is left as it is."""
    if type(value) is int and holds_dtype(op_type, name):
        return DTYPE_OF_CODE.get(value, value)
    if kind is None:
        return value
    if kind == _A.TENSOR:
        if is_array(value) or isinstance(value, Opaque):
            return value
        array = np.asarray(value)
        return array.astype(np.float32) if array.dtype == np.float64 else array
    if is_array(value) and kind != _A.TENSORS:
        value = tuple(value.reshape(-1).tolist()) if kind in _ITEM_OF else value.item()
    if kind in _ITEM_OF and isinstance(value, tuple):
        return tuple(spell(op_type, name, item, _ITEM_OF[kind]) for item in value)
    if kind == _A.FLOAT and isinstance(value, int | float):
        return shortest_f32(float(value))
    return int(value) if kind == _A.INT and isinstance(value, bool) else value


def _evident_kind(value: Any) -> int:
    if isinstance(value, tuple):
        kinds = set(map(_evident_kind, value)) or {_A.INT}
        kinds = {_A.FLOAT} if kinds == {_A.INT, _A.FLOAT} else kinds
        if len(kinds) == 1 and kinds <= _LIST_OF.keys():
            return _LIST_OF[kinds.pop()]
    elif isinstance(value, Opaque) and type(value.message) in _KIND_OF_MESSAGE:
        return _KIND_OF_MESSAGE[type(value.message)]
    for type_, kind in ((int, _A.INT), (float, _A.FLOAT), (str, _A.STRING), (Block, _A.GRAPH)):
        if isinstance(value, type_):
            return kind
    if is_array(value):
        return _A.TENSOR
    raise ValueError("no kind of attribute holds this")


def kind_for(op_type: str, name: str, value: Any, declared: int | None) -> int:
    """The kind to store the value as. Raises ValueError if it is not what the schema declares."""
    if isinstance(value, str) and holds_dtype(op_type, name) and declared != _A.STRING:
        if value not in CODE_OF_DTYPE:
            raise ValueError(f"`{value}` is not a dtype")
        return _A.INT
    evident = _evident_kind(value)
    if evident in (_A.INT, _A.INTS) and declared not in (_A.FLOAT, _A.FLOATS):
        numbers = value if isinstance(value, tuple) else (value,)
        if not all(-(2**63) <= number < 2**63 for number in numbers):
            raise ValueError("it does not fit in 64 bits")
    if declared is None or declared == evident:
        return evident
    widened = (evident, declared) in ((_A.INT, _A.FLOAT), (_A.INTS, _A.FLOATS))
    if widened or (declared in _ITEM_OF and isinstance(value, tuple) and not value):
        return declared
    wanted, given = (_A.AttributeType.Name(kind).lower() for kind in (declared, evident))
    raise ValueError(f"it holds {wanted}, not {given}")


def encode(proto: AttributeProto, op_type: str, name: str, value: Any, kind: int | None) -> None:
    """Fill in `proto`. For each block it gets an empty graph, which the caller fills."""
    kind = kind_for(op_type, name, value, kind)
    proto.name, proto.type = name, kind  # type: ignore[assignment]
    slot = _FIELDS[kind]
    if kind in _ITEM_OF:
        getattr(proto, slot).extend(map(_encode_item, value))
    elif kind in NESTING:
        getattr(proto, slot).CopyFrom(_encode_item(value))
    else:
        is_dtype = kind == _A.INT and isinstance(value, str)
        setattr(proto, slot, CODE_OF_DTYPE[value] if is_dtype else _encode_item(value))


def _encode_item(item: Any) -> Any:
    if isinstance(item, str):
        return item.encode("utf-8", "surrogateescape")
    if isinstance(item, Opaque):
        return item.message
    if isinstance(item, Block):
        return GraphProto()
    if isinstance(item, bool):
        return int(item)
    return encode_tensor(item) if is_array(item) else item


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph, and all the bodies in it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for body in graphs_of(attribute):
                yield from graphs_in(body)


def graphs_of(proto: AttributeProto) -> list[GraphProto]:
    return [proto.g] if proto.HasField("g") else list(proto.graphs)
