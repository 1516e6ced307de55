"""A program as data, for scripts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from rewrite.ir.equality import is_array, same
from rewrite.ir.graph import Block, Graph, Op, Ports, Value, Variable
from rewrite.view.snapshot import source_kind

_MOST_SHOWN = 16


def program_data(graph: Graph, whole: bool) -> dict[str, Any]:
    """Unless `whole`, weights and attributes at their default are left out, as in the text."""
    dialect = graph.dialect
    heading = {"dialect": dialect.name, "settings": _data(dialect.settings(), whole)}
    return heading | _block(graph.root, whole)


def _block(block: Block, whole: bool) -> dict[str, Any]:
    declared = [_variable(variable, whole) for variable in block.variables.values()]
    return {
        "variables": list(filter(None, declared)),
        "ops": [_op(op, whole) for op in block],
        "outputs": [variable.name for variable in block.outputs()],
    }


def _variable(variable: Variable, whole: bool) -> dict[str, Any] | None:
    block = variable.scope
    value = block.last.get(variable) or Value(variable, block)
    kind = source_kind(value)
    if kind == "const" and value.producer is not None:
        kind = "var"
    if kind in ("var", "const") and not (variable.is_output or block.uses(variable)):
        return None
    shape = value.type.shape
    return {
        "name": variable.name,
        "kind": kind,
        "dtype": value.type.dtype,
        "shape": shape and [dim if dim is None or type(dim) is int else _dim(dim) for dim in shape],
    } | ({"contents": _data(value.const, whole)} if kind == "const" and whole else {})


def _dim(dim: object) -> str | None:
    return None if str(dim) == "_" else str(dim)


def _op(op: Op, whole: bool) -> dict[str, Any]:
    dialect = op.block.graph.dialect
    return {
        "type": op.type,
        "operands": _side(op.operands, op.operand_ports),
        "results": _side(op.results, op.result_ports),
        "attrs": {
            name: _data(value, whole)
            for name, value in op.attrs.items()
            if whole or not (name in dialect.incidental or same(value, dialect.default(op, name)))
        },
    }


def _side(values: list[Value | None], ports: Ports | None) -> Any:
    names = [value and value.name for value in values]
    return names if ports is None else {port: names[part] for port, part in ports.items()}


def _data(data: Any, whole: bool) -> Any:
    if data is None or isinstance(data, bool | int | str):
        return data
    if isinstance(data, Block):
        return {"block": _block(data, whole)}
    if is_array(data):
        shown = whole or data.size <= _MOST_SHOWN
        items = _data(data.reshape(-1).tolist(), whole) if shown else None
        return {"dtype": data.dtype.name, "shape": list(data.shape), "items": items}
    if isinstance(data, float):
        return data if math.isfinite(data) else str(data)  # JSON has no nan.
    if isinstance(data, Mapping):
        return {str(key): _data(item, whole) for key, item in data.items()}
    if isinstance(data, tuple | list):
        return [_data(item, whole) for item in data]
    if isinstance(data, bytes):
        return data.decode("utf-8", "backslashreplace")
    return str(data) if isinstance(data, complex) else {"opaque": type(data).__name__}
