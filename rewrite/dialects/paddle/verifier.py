"""Why Paddle would not run a new or changed op as the rule means it."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

from rewrite.dialects.paddle import attributes, versions, wire
from rewrite.dialects.paddle.inference import SCOPE_PORTS
from rewrite.dialects.paddle.ops import declaration
from rewrite.dialects.paddle.writer import encode_attributes
from rewrite.ir.build import blocks_in
from rewrite.ir.graph import Op

_INTEGERS = {f"i{bits}": range(-(1 << bits - 1), 1 << bits - 1) for bits in (8, 16, 32, 64)}
_INTEGERS["u8"] = range(256)


def verify_op(op: Op, stated_versions: Mapping[str, int]) -> str | None:
    was = [] if op.native is None else wire.Op.FromString(op.native).attrs
    plain = {n: v for n, v in op.attrs.items() if not (op.blocks and blocks_in({n: v}))}
    try:
        encode_attributes(op, plain, was)
    except (TypeError, ValueError) as error:
        return f"{op.type}: {error}"
    if fault := _inexact_fill(op) if op.type == "fill_constant" else _rounded_integer(op):
        return fault
    if op.type == "cast" and op.attr("in_dtype") is None:
        return "cast needs `in_dtype`: write `in_dtype=x.dtype`"
    if op.native is None:
        return _port_fault(op) or versions.too_new(op.type, stated_versions)
    return _overruled(op, dict(map(attributes.decode, was)))


def _inexact_fill(op: Op) -> str | None:
    number, dtype = op.attrs.get("value"), op.attr("dtype")
    if type(number) is int and dtype == "i64" and float(number) != number:
        return f"fill_constant would round {number}; write the number as an operand"
    held = _INTEGERS.get(dtype)
    if held and isinstance(number, int | float) and not held.start <= number < held.stop:
        return f"{dtype} cannot hold {number}"
    return None


def _rounded_integer(op: Op) -> str | None:
    """Most numbers in attributes have 32-bit floats, which shows if the op works on integers."""
    for name, number in op.attrs.items():
        if type(number) is int and abs(number) > 1 << 24:
            exact = struct.unpack("f", struct.pack("f", min(abs(number), 1e38)))[0] == abs(number)
            on_integers = any(value and value.type.dtype in _INTEGERS for value in op.operands)
            if not exact and on_integers and declaration(op.type).kinds.get(name) == "float":
                return f"{op.type} would round `{name}`, {number}; write the number as an operand"
    return None


def _port_fault(op: Op) -> str | None:
    spec = declaration(op.type)
    for ports in () if spec.open else (op.operand_ports, op.result_ports):
        for name, part in (ports or {}).items():
            if part.stop - part.start > 1 and name not in spec.lists:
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
