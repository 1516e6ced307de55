"""An op's spec, read off the Python function that declares it."""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, get_args, get_origin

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


@cache
def hints_of(run: Callable[..., Any]) -> Mapping[str, Any]:
    """One that cannot be resolved, as of a module that is imported only for typing, is left out."""
    found = {}
    scope = getattr(inspect.unwrap(run), "__globals__", {})
    for name, hint in getattr(run, "__annotations__", {}).items():
        with suppress(NameError, AttributeError, TypeError, SyntaxError):
            alone = types.SimpleNamespace(__annotations__={name: hint})
            found.update(typing.get_type_hints(alone, scope, include_extras=True))
    return found


def as_annotated(data: Any, hint: Any) -> Any:
    """Rules and `.graph` text hold a list as a tuple. A function that asks for a list gets one."""
    hint = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    arms = get_args(hint) if get_origin(hint) in (typing.Union, types.UnionType) else ()
    hint = next((each for each in arms if (get_origin(each) or each) in (list, tuple)), hint)
    if type(data) is not tuple or (get_origin(hint) or hint) is not list:
        return data
    return [as_annotated(each, next(iter(get_args(hint)), None)) for each in data]
