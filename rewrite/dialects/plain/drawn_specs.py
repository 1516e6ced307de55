"""An op's spec as the tester draws it: with the strategies that its annotations give."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, get_origin

from attrs import evolve

from rewrite.dialects.plain.annotations import is_numeric, scalar_dtype, strategy_of
from rewrite.dialects.plain.specs import hints_of, spec_of_function
from rewrite.ir.op_spec import Attr, OpSpec, Port


def drawn_spec(declared: Any) -> OpSpec | None:
    return declared and _drawn_spec(declared.run)


@cache
def _drawn_spec(run: Callable[..., Any]) -> OpSpec:
    spec, hints = spec_of_function(run), hints_of(run)
    operands = [_port(port, hints.get(port.name, Any)) for port in spec.operands]
    attrs = {name: _attr(name, attr, hints.get(name, Any)) for name, attr in spec.attrs.items()}
    return evolve(spec, operands=operands, attrs=attrs)


def _port(port: Port, hint: Any) -> Port:
    if dtype := scalar_dtype(hint):
        return evolve(port, dtypes=[dtype, "i64"][: 1 + (hint is float)], type_var="")
    return port if is_numeric(hint) else evolve(port, values=_strategy(hint), type_var="")


def _attr(name: str, attr: Attr, hint: Any) -> Attr:
    """Axes and orders of axes must suit the operands, which no strategy knows."""
    is_axes = hint in (tuple, list) or (hint is int and "axis" in name)
    is_axes |= get_origin(hint) in (tuple, list) and name in (
        "axes",
        "perm",
        "order",
        "shape",
        "dims",
    )
    is_guessed = is_axes or hint is float or (is_numeric(hint) and hint is not int)
    return attr if is_guessed else evolve(attr, values=_strategy(hint))


_STRATEGIES: list[tuple[Any, Any]] = []


def _strategy(hint: Any) -> Any:
    """The same one for equal annotations, so that their values may stand for each other."""
    for known, strategy in _STRATEGIES:
        if known is hint or (known == hint and repr(known) == repr(hint)):
            return strategy
    _STRATEGIES.append((hint, strategy_of(hint)))
    return _STRATEGIES[-1][1]
