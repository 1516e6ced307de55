"""Why Paddle would not run a new or changed op as the rule means it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rewrite.dialects.paddle import attributes, versions, wire
from rewrite.dialects.paddle.inference import SCOPE_PORTS
from rewrite.dialects.paddle.ops import declaration
from rewrite.dialects.paddle.writer import encode_attributes
from rewrite.ir.build import blocks_in
from rewrite.ir.graph import Op


def objection(op: Op, stated_versions: Mapping[str, int]) -> str | None:
    was = [] if op.native is None else wire.Op.FromString(op.native).attrs
    plain = {n: v for n, v in op.attrs.items() if not (op.blocks and blocks_in({n: v}))}
    try:
        encode_attributes(op, plain, was)
    except (TypeError, ValueError) as error:
        return f"{op.type}: {error}"
    if op.type == "fill_constant" and (fault := _inexact_fill(op)):
        return fault
    if op.native is None:
        return _port_fault(op) or versions.too_new(op.type, stated_versions)
    return _overruled(op, dict(map(attributes.decode, was)))


def _inexact_fill(op: Op) -> str | None:
    number = op.attrs.get("value")
    if type(number) is int and op.attr("dtype") == "i64" and float(number) != number:
        return f"fill_constant would round {number}; write the number as an operand"
    return None


def _port_fault(op: Op) -> str | None:
    schema = declaration(op.type).schema
    for ports in (op.operand_ports, op.result_ports) if schema.inputs is not None else ():
        for name, part in (ports or {}).items():
            if part.stop - part.start > 1 and name not in schema.lists:
                return f"the port {name} of {op.type} holds one variable"
    port = SCOPE_PORTS.get(op.type)
    if port is not None and not any(op.output(port)):
        return f"{op.type} needs a variable for its scopes: write `-> ({port}: _)`"
    return None


def _overruled(op: Op, was: Mapping[str, Any]) -> str | None:
    """An operand such as `ScaleTensor` takes the place of the attribute that it is named for."""
    for port in op.operand_ports or ():
        name = _folded(port).removesuffix("list").removesuffix("tensor")
        for attr, value in op.attrs.items():
            if _folded(attr) == name and any(op.input(port)) and was.get(attr, value) != value:
                return f"{op.type} takes `{attr}` from its operand {port}, not from the attribute"
    return None


def _folded(name: str) -> str:
    return name.lower().replace("_", "")
