"""Attributes between their bytes and the values that rules see."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import Any

from attrs import frozen

from rewrite.dialects.paddle import wire
from rewrite.ir.types import shortest_f32

#: The field that holds an attribute, by Paddle's number for its type.
KINDS = (
    *("int", "float", "string", "ints", "floats", "strings", "bool", "bools", "block"),
    *("long", "blocks", "longs", "doubles", "variable", "variables", "double", "scalar", "scalars"),
)
_DTYPE_NAMES = frozenset({"dtype", "in_dtype", "out_dtype"})
_SCALAR_FIELDS = {1: "bool", 2: "long", 3: "double"}
_ACCEPTS = {
    **dict.fromkeys(("int", "long"), (int, bool)),
    **dict.fromkeys(("float", "double", "scalar"), (float, int, bool)),
    "bool": (bool,),
    "string": (str,),
}


@frozen
class BlockIndexes:
    indexes: tuple[int, ...]
    is_list: bool


@frozen
class VariableNames:
    """An attribute whose value is read from variables when the op runs."""

    names: tuple[str, ...]


@frozen
class Opaque:
    raw: bytes


@lru_cache(maxsize=1 << 14)  # Most attributes are the same bytes on op after op.
def decode(raw: bytes) -> tuple[str, Any]:
    message = wire.Attribute.FromString(raw)
    name = message.name
    if not isinstance(name, str):
        raise ValueError("an attribute's name is not text")
    if not 0 <= message.kind < len(KINDS):
        return name, Opaque(raw)
    kind = KINDS[message.kind]
    single, held = kind.removesuffix("s"), getattr(message, kind)
    items = (held,) if single == kind else tuple(held)
    if single == "block":
        return name, BlockIndexes(items, single != kind)
    if single in ("string", "variable"):
        items = tuple(item.decode("utf-8", "surrogateescape") for item in items)
    if single == "variable":
        return name, VariableNames(items)
    if single == "float":
        items = tuple(map(shortest_f32, items))
    if single == "scalar":
        if any(item.kind not in _SCALAR_FIELDS for item in items):
            return name, Opaque(raw)
        items = tuple(getattr(item, _SCALAR_FIELDS[item.kind]) for item in items)
    return name, spell(name, items[0]) if single == kind else items


def spell(name: str, value: Any) -> Any:
    """A dtype is `f32` in a rule and 5 in a file."""
    return wire.DTYPES.get(value, value) if name in _DTYPE_NAMES and type(value) is int else value


def twin_of(name: str, value: Any) -> dict[str, Any]:
    """`fill_constant` has its number twice. `str_value` wins, and `value` has only 32 bits."""
    if name == "value" and type(value) in (int, float, bool):
        return {"str_value": "" if abs(value) <= 1 << 24 and value % 1 == 0 else str(value)}
    if name == "str_value" and type(value) is str:
        with suppress(ValueError):
            return {"value": float(value)}
    return {}


def kind_of(raw: bytes) -> str | None:
    number = wire.Attribute.FromString(raw).kind
    return KINDS[number] if 0 <= number < len(KINDS) else None


def encode(name: str, value: Any, kind: str | None) -> bytes:
    """`kind` is what the op declares. Without it, the value decides."""
    return (_encode_simple if type(value) in (int, bool, str) else _encode)(name, value, kind)


@lru_cache(maxsize=1 << 12, typed=True)
def _encode_simple(name: str, value: int | str, kind: str | None) -> bytes:
    return _encode(name, value, kind)


def _encode(name: str, value: Any, kind: str | None) -> bytes:
    if isinstance(value, Opaque):
        return value.raw
    if isinstance(value, BlockIndexes):
        kind, value = ("blocks", value.indexes) if value.is_list else ("block", value.indexes[0])
    elif isinstance(value, VariableNames):
        many = len(value.names) != 1 or (kind or "").endswith("s")
        kind, value = ("variables", value.names) if many else ("variable", value.names[0])
    else:
        if name in _DTYPE_NAMES and kind in (None, "int") and isinstance(value, str):
            value = wire.DTYPE_CODES.get(value, value)
        kind = kind or _natural_kind(value)
        _check(name, value, kind)
    message = wire.Attribute(name=name, kind=KINDS.index(kind))
    for item in value if kind.endswith("s") else (value,):
        _store(message, kind, item)
    return message.SerializeToString()  # type: ignore[no-any-return]


def _natural_kind(value: Any) -> str:
    items = value if type(value) is tuple else (value,)
    types = set(map(type, items))
    single = {frozenset({bool}): "bool", frozenset({str}): "string"}.get(frozenset(types))
    if single is None and types <= {int, bool}:
        single = "int" if all(abs(item) < 1 << 31 for item in items) else "long"
    return (single or "float") + "s" * (type(value) is tuple)


def _check(name: str, value: Any, kind: str) -> None:
    accepted = _ACCEPTS.get(kind.removesuffix("s"), ())
    items = value if type(value) is tuple else (value,)
    if kind.endswith("s") != (type(value) is tuple) or any(type(x) not in accepted for x in items):
        raise TypeError(f"the attribute {name} holds {kind}, not {value!r:.60}")


def _store(message: Any, kind: str, item: Any) -> None:
    if kind.startswith("scalar"):
        number = {bool: 1, int: 2, float: 3}[type(item)]
        scalar = message.scalar if kind == "scalar" else message.scalars.add()
        scalar.kind = number
        setattr(scalar, _SCALAR_FIELDS[number], item)
        return
    if isinstance(item, str):
        item = item.encode("utf-8", "surrogateescape")
    elif isinstance(item, bool) and not kind.startswith("bool"):
        item = int(item)
    if kind.endswith("s"):
        getattr(message, kind).append(item)
    else:
        setattr(message, kind, item)
