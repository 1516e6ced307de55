"""When two pieces of data, or two runs of ops, are the same."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any

from rewrite.ir.graph import Op, Value, program_order
from rewrite.ir.types import dtype_name

_SIMPLE = frozenset({int, str, bool, type(None), Op, Value})


def is_array(data: object) -> bool:
    """A numpy array or scalar, told without importing numpy."""
    return _is_array_type(type(data))  # type: ignore[arg-type]


@cache
def _is_array_type(kind: type) -> bool:
    return hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_priority__")


def key_of(data: Any) -> Hashable:
    """A dict key that is equal for data that can stand in for each other."""
    kind = type(data)
    if kind in _SIMPLE:
        return data  # type: ignore[no-any-return]
    if kind is float:
        return data if data == data and str(data) != "-0.0" else (float, str(data))
    if kind is tuple or kind is list:
        return tuple(data) if _SIMPLE.issuperset(map(type, data)) else tuple(map(key_of, data))
    if kind is dict or isinstance(data, Mapping):
        return frozenset([(name, key_of(item)) for name, item in data.items()])
    if is_array(data):
        contents = tuple(data.flat) if data.dtype.hasobject else data.tobytes()
        return dtype_name(data.dtype), data.shape, contents
    return data if isinstance(data, Hashable) else (kind.__name__, id(data))


def same(one: Any, other: Any) -> bool:
    if one is other or one is None or other is None:
        return one is other
    if type(one) in _SIMPLE and type(other) in _SIMPLE:
        return bool(one == other)
    return key_of(one) == key_of(other)


def same_ops(old: list[Op], new: list[Op]) -> bool:
    """Whether the new ops equal the old ones one for one, so that the firing changes nothing."""
    stand_ins: dict[Value | None, Value | None] = {}
    for one, other in zip(old, sorted(new, key=program_order), strict=True):
        if one.type != other.type or _layout(one) != _layout(other):
            return False
        names = (one.attrs.keys() | other.attrs.keys()) - one.block.graph.dialect.incidental
        if not all(same(one.attr(name), other.attr(name)) for name in names):
            return False
        for was, now in zip(one.operands, other.operands, strict=True):
            if stand_ins.get(was, was) is not now and not _same_constant(was, now):
                return False
        for was, now in zip(one.results, other.results, strict=True):
            if was is not None and was.alive and was is not now:
                return False
            stand_ins[was] = now
    return True


def _layout(op: Op) -> tuple[object, ...]:
    ports = [
        {name: part.stop - part.start for name, part in side.items() if part.stop > part.start}
        for side in (op.operand_ports or {}, op.result_ports or {})
    ]
    return len(op.operands), len(op.results), ports


def _same_constant(was: Value | None, now: Value | None) -> bool:
    if was is None or now is None:
        return False
    return now.const is not None and same(was.const, now.const)
