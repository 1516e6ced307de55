"""An op's spec, read off the Python function that declares it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from rewrite.eval.data import imported
from rewrite.ir.op_spec import ALL_OPEN, Attr, OpSpec, Port

_KINDS = {bool: "bool", int: "int", float: "float", tuple: "ints", list: "ints"}
_RESULTS = Port(), Port(optional=True, many=True, on_request=True)


def spec_of_function(run: Callable[..., Any]) -> OpSpec:
    """It is open, since a graph may give an op any operands and attributes."""
    if type(run).__name__ == "ufunc":
        return OpSpec([Port()] * run.nin, _RESULTS, {}, ALL_OPEN)  # type: ignore[attr-defined]
    try:
        parameters = inspect.signature(run).parameters.values()
    except ValueError:
        return OpSpec([Port(many=True)], _RESULTS, {}, ALL_OPEN)
    operands = [
        Port(p.name, p.default is not p.empty, p.kind is p.VAR_POSITIONAL)
        for p in parameters
        if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)
    ]
    # The keywords of a built-in are not attributes.
    keywords = [p for p in parameters if p.kind is p.KEYWORD_ONLY and inspect.isfunction(run)]
    return OpSpec(operands, _RESULTS, {p.name: _attr(p) for p in keywords}, ALL_OPEN)


def _attr(parameter: inspect.Parameter) -> Attr:
    required = parameter.default is parameter.empty
    default = None if required else parameter.default
    hint = getattr(parameter.annotation, "__name__", parameter.annotation)
    stated = next((kind for kind in _KINDS if str(hint).startswith(kind.__name__)), type(default))
    kind = "text" if isinstance(default, str) else _KINDS.get(stated, "")
    return Attr(kind, imported(default), required)
