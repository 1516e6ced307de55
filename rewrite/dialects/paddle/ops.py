"""What Paddle 2.6 declares about its ops. tools/paddle_ops.py makes the table."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from attrs import frozen

from rewrite.dialects.paddle.attributes import KINDS, spell
from rewrite.ir.dialect import Schema
from rewrite.ir.types import shortest_f32

LISTENER = "heter_listen_and_serv"
#: An attribute of the listener that no file holds: it stands first in the block that it serves.
INSIDE = "inside"
#: The ports that only list what the op's sub-block reads and writes. The writer fills them in.
DERIVED_PORTS = {"while": ("X", "Out"), "conditional_block": ("Input", "Out")}

_MARKS = "*~?"
_INT, _STRING, _STRINGS, _BOOL = map(KINDS.index, ("int", "string", "strings", "bool"))
_ON_EVERY_OP = {
    "op_role": [_INT, 0],
    "op_role_var": [_STRINGS, []],
    "op_namescope": [_STRING, ""],
    "op_callstack": [_STRINGS, None],
    "op_device": [_STRING, ""],
    "with_quant_attr": [_BOOL, False],
}
#: What Paddle's own passes use but its CPU build does not declare.
_MORE_OPS = {
    "c_gen_nccl_id": [
        [],
        ["Out"],
        {
            "rank": [_INT, None],
            "ring_id": [_INT, None],
            "endpoint": [_STRING, None],
            "other_endpoints": [_STRINGS, None],
        },
        0,
    ],
}
_MORE_ATTRS: dict[str, dict[str, list[Any]]] = {
    LISTENER: {INSIDE: [_BOOL, None]},
    "c_sync_comm_stream": {"pipeline_flag": [_STRING, None]},
}


@frozen
class Declaration:
    schema: Schema
    kinds: Mapping[str, str]
    defaults: Mapping[str, Any]
    by_products: frozenset[str]
    optional_inputs: frozenset[str]
    optional_outputs: frozenset[str]
    #: Attributes that Paddle keeps apart from the op's definition, such as `use_mkldnn`.
    extra: frozenset[str]
    #: The newest version of the op that the table describes.
    version: int


@cache
def table() -> dict[str, Any]:
    return json.loads(Path(__file__).with_name("ops.json").read_bytes()) | _MORE_OPS  # type: ignore[no-any-return]


@cache
def declaration(op_type: str) -> Declaration:
    """A gradient op declares nothing, but has its forward op's attributes and list ports."""
    own = table().get(op_type)
    entry: Any = own or table().get(op_type.removesuffix("_grad")) or ([], [], {}, 0)
    inputs, outputs, attrs, version = entry
    attrs = attrs | _ON_EVERY_OP | _MORE_ATTRS.get(op_type, {})
    lists = _marked([*inputs, *outputs], "*")
    extra = frozenset(name for name, described in attrs.items() if len(described) > 2)
    minor = extra | _ON_EVERY_OP.keys()
    schema = Schema(lists=lists | {f"{port}@GRAD" for port in lists}, minor=minor)
    if own:
        derived = DERIVED_PORTS.get(op_type, ())
        names = [[port.rstrip(_MARKS) for port in side] for side in (inputs, outputs)]
        ins, outs = (tuple(name for name in side if name not in derived) for side in names)
        schema = Schema(ins, outs, attrs.keys(), lists, minor=minor)
    return Declaration(
        schema,
        {name: KINDS[kind] for name, (kind, *_) in attrs.items()},
        {name: _default(name, held) for name, (_, held, *_) in attrs.items() if held is not None},
        _marked(outputs if own else [], "~"),
        _marked(inputs, "?"),
        _marked(outputs, "?"),
        extra,
        version,
    )


def _marked(ports: list[str], mark: str) -> frozenset[str]:
    return frozenset(port.rstrip(_MARKS) for port in ports if mark in port)


def _default(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_default("", item) for item in value)
    return shortest_f32(value) if isinstance(value, float) else spell(name, value)
