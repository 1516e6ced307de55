"""What Paddle 2.6 declares about its ops. tools/paddle_ops.py makes the table."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from attrs import field, frozen

from rewrite.dialects.paddle.attributes import KINDS, spell
from rewrite.ir.op_spec import ALL_OPEN, Attr, OpSpec, Port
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


@frozen(eq=False, slots=False)
class Declaration(OpSpec):
    #: Results that only serve the gradient op, such as `XShape`.
    by_products: frozenset[str] = field(kw_only=True)
    #: Attributes that Paddle keeps apart from the op's definition, such as `use_mkldnn`.
    extra: frozenset[str] = field(kw_only=True)
    #: The newest version of the op that the table describes.
    version: int = field(kw_only=True)

    @cached_property
    def kinds(self) -> Mapping[str, str]:
        return {name: attr.kind for name, attr in self.attrs.items()}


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
    extra = frozenset(name for name, described in attrs.items() if len(described) > 2)
    operands, results = (_ports(side, DERIVED_PORTS.get(op_type, ())) for side in (inputs, outputs))
    if not own:
        lists = [port.name for port in (*operands, *results) if port.many]
        operands = results = [Port(n + end, many=True) for n in lists for end in ("", "@GRAD")]
    return Declaration(
        operands,
        results,
        {
            name: Attr(
                KINDS[kind], _default(name, held), minor=name in extra or name in _ON_EVERY_OP
            )
            for name, (kind, held, *_) in attrs.items()
        },
        () if own else ALL_OPEN,
        by_products=frozenset(port.rstrip(_MARKS) for port in outputs if own and "~" in port),
        extra=extra,
        version=version,
    )


def _ports(marked: list[str], derived: Collection[str]) -> list[Port]:
    ports = (Port(each.rstrip(_MARKS), "?" in each, "*" in each) for each in marked)
    return [port for port in ports if port.name not in derived]


def _default(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_default("", item) for item in value)
    return shortest_f32(value) if isinstance(value, float) else spell(name, value)
