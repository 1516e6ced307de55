"""Writes each comprehension as a function of its own, with Python's loops."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from rewrite.eval.context import Context
from rewrite.eval.faults import fault, listed, unpacked
from rewrite.eval.logic import is_never_array, is_true
from rewrite.eval.source import Source
from rewrite.sema import rule_ir as r

#: Python nests at most 20 blocks. Further loops go into another function.
_MOST_LOOPS = 12


def collected(source: Source, expr: r.Comprehension) -> str:
    kind = "dict" if isinstance(expr.element, r.Pair) else "tuple"
    return source.admitted(_function(source, expr.loops, expr.element, kind, expr), expr)


def quantified(source: Source, call: r.Call, expr: r.Comprehension) -> str:
    """`all` and `any` stop at the first item that decides, as Python's do."""
    return _function(source, expr.loops, expr.element, call.function.text, call)


def _function(
    outer: Source, loops: Sequence[r.Loop], element: r.Expr, kind: str, blamed: r.Node
) -> str:
    is_list, rest = kind in ("tuple", "dict"), loops[_MOST_LOOPS:]

    def write(source: Source) -> None:
        source.line(f"found = {[] if is_list else kind == 'all'}")
        with source.block("try"):
            with ExitStack() as nested:
                for loop in loops[:_MOST_LOOPS]:
                    _open(source, loop, nested)
                if rest:
                    item = _function(source, rest, element, "tuple" if is_list else kind, blamed)
                else:
                    item = source.value(element)
                if is_list:
                    source.line(f"found += {item}" if rest else f"found.append({item})")
                else:
                    holds = "item" if is_never_array(element) else is_true("item", "item")
                    source.line(f"if (item := {item}) is UNKNOWN: found = UNKNOWN")
                    source.line(f"elif {'not ' * (kind == 'all')}{holds}: return {kind == 'any'}")
            source.line(f"return {kind}(found)" if is_list else "return found")
        raised = source.call(fault, "error", source.constant(blamed))
        source.line(f"except FAULTS as error: raise {raised} from None")

    return outer.helper(write)


def _open(source: Source, loop: r.Loop, nested: ExitStack) -> None:
    items = source.call(_items, source.value(loop.source), source.constant(loop.source), "cx")
    names = [source.variable() for _ in loop.targets]
    source.locals |= {target.key: name for target, name in zip(loop.targets, names, strict=True)}
    nested.enter_context(source.block(f"for {names[0]} in {items}"))
    if len(names) > 1:
        parts = source.call(unpacked, names[0], source.constant(loop.targets))
        source.line(f"{', '.join(names)} = {parts}")
    for condition in loop.filters:
        source.line(f"if not {source.condition(condition)}: continue")


def _items(data: Any, node: r.Node, context: Context) -> tuple[Any, ...]:
    items = data if type(data) is tuple else listed(data, node)
    context.spend(len(items))
    return items
