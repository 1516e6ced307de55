"""A file states a version for each op type, and Paddle reads the ops of that type accordingly.

Rules always see Paddle 2.6's form of an op, and it is written in the form that the file states.
Of the older versions, Paddle tells only `set_value`'s apart: the others merely lack attributes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rewrite.dialects.paddle import attributes
from rewrite.dialects.paddle.ops import declaration, table

#: Up to Paddle 2.4, `values` was one list for each dtype. The last one that is not empty counts.
_TYPED_LISTS = {
    "bool": ("bool_values", "ints"),
    "f32": ("fp32_values", "floats"),
    "i32": ("int32_values", "ints"),
    "i64": ("int64_values", "longs"),
    "f64": ("fp64_values", "doubles"),
    "f16": ("fp16_values", "floats"),
}
_LIST_NAMES = [name for name, _ in _TYPED_LISTS.values()]


def has_typed_lists(op_type: str, stated: Mapping[str, int]) -> bool:
    if op_type != "set_value":
        return False
    current = declaration(op_type).version
    return stated.get(op_type, current) < current


def upgraded(attrs: Mapping[str, Any]) -> dict[str, Any]:
    values = next(filter(None, map(attrs.get, reversed(_LIST_NAMES))), ())
    return {name: held for name, held in attrs.items() if name not in _LIST_NAMES} | {
        "values": values
    }


def downgraded(encoded: list[bytes], dtype: str) -> list[bytes]:
    by_name = {attributes.decode(raw)[0]: raw for raw in encoded}
    values = attributes.decode(by_name.pop("values"))[1] if "values" in by_name else ()
    for each, (name, kind) in _TYPED_LISTS.items():
        held = values if each == (dtype if dtype in _TYPED_LISTS else "f32") else ()
        numbers = tuple(map(float if each.startswith("f") else int, held))
        by_name[name] = attributes.encode(name, numbers, kind)
    return list(by_name.values())


def too_new(op_type: str, stated: Mapping[str, int]) -> str | None:
    """Why a new op of this type would be misread, if it would."""
    version = stated.get(op_type, 0)
    if not table().get(op_type) or version <= declaration(op_type).version:
        return None
    return f"the file has version {version} of {op_type}, which is newer than Paddle 2.6's"
