"""Finds the piece of a failed clause that is to blame, and the values that it met.

Expressions are pure, so their pieces can be worked out again while the match still stands.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from attrs import Factory, define

from rewrite.eval.context import CONTEXT, Context, Env
from rewrite.eval.data import UNKNOWN, NoValue, spelled, truth
from rewrite.eval.expressions import compile_value
from rewrite.io.graph_printer import name_text, type_text
from rewrite.ir.graph import Value
from rewrite.ir.types import DTYPES, UNKNOWN_TYPE
from rewrite.sema.scope import Globals, Needs, Scope
from rewrite.syntax import tree as s
from rewrite.view.words import clipped, near

#: What an expression comes to if it computes with none, or if it cannot be worked out alone.
NO_VALUE, FAULTY = object(), object()
_MOST_ITEMS = 8
_MOST_CALLS_ENTERED = 3


def described(data: Any) -> str:
    """A value comes with its type."""
    if data is NO_VALUE:
        return "nothing: it computes with none"
    if type(data) is Value:
        typed = "" if data.type == UNKNOWN_TYPE else f": {type_text(data.type)}"
        return name_text(data.name) + typed
    if isinstance(data, tuple | dict) and len(data) > _MOST_ITEMS:
        first = (
            data[:_MOST_ITEMS]
            if isinstance(data, tuple)
            else type(data)(islice(data.items(), _MOST_ITEMS))
        )
        text = spelled(first)
        return clipped(f"{text[:-1]}, ...{text[-1]}", 160) + f" ({len(data):,} items)"
    return clipped(spelled(data, quote=True), 160)


def quoted(node: s.Node) -> str:
    return clipped(" ".join(node.span.text.split()), 100)


@define
class Finding:
    culprit: s.Node
    reason: str
    #: Pieces of the clause as they are written, and what each came to.
    values: dict[str, str] = Factory(dict)


class Probe:
    """Evaluates pieces of a rule with the names of one match."""

    def __init__(self, shared: Globals, context: Context, bindings: Mapping[str, Any]) -> None:
        self._shared, self._context = shared, context
        self._scope = Scope(shared, Needs(), {name: name for name in bindings})
        self._env: Env = {**bindings, CONTEXT: context}

    def evaluate(self, expr: s.Expr, binding: bool = False) -> Any:
        """With `binding`, the dims that its `is` tests bind stay bound."""
        context, faults = self._context, self._shared.diagnostics
        work, known = context.work_left, len(faults)
        context.work_left = context.allowance
        try:
            compiled = compile_value(expr, self._scope if binding else self._scope.branch())
            return FAULTY if len(faults) > known else compiled(self._env)
        except NoValue:
            return NO_VALUE
        except Exception:  # Also a plug-in's own: a guard may have kept the rule from this piece.
            return FAULTY
        finally:
            context.work_left = work
            del faults[known:]

    def condition(self, condition: s.Expr) -> Finding:
        culprit, answer = self._first_failing(condition)
        reason = f"`{quoted(culprit)}` is false"
        if answer is UNKNOWN:
            reason = f"`{quoted(culprit)}` cannot be told, since it depends on something unknown"
        elif answer is NO_VALUE:
            reason = f"`{quoted(culprit)}` computes with none"
        return Finding(culprit, reason, dict(self._evidence(culprit, _MOST_CALLS_ENTERED)))

    def values(self, expr: s.Node) -> dict[str, str]:
        return dict(self._pieces(expr))

    def _first_failing(self, condition: s.Expr) -> tuple[s.Expr, Any]:
        for part in _conjuncts(condition):
            answer = self.evaluate(part)
            if answer is NO_VALUE or not truth(answer):
                return part, answer
            self.evaluate(part, binding=True)
        return condition, False

    def _evidence(self, culprit: s.Expr, depth: int) -> Iterator[tuple[str, str]]:
        """Of `all(...)`, the first item that fails; of a `def`, the part of its body that does."""
        yield from (each for each in self._pieces(culprit) if each != (quoted(culprit), "false"))
        if not depth or not isinstance(culprit, s.Call) or not isinstance(culprit.base, s.Name):
            return
        name, arguments = culprit.base.text, culprit.arguments
        if definition := self._shared.module.defs.get(name):
            given = self.evaluate(s.ListOf(culprit.span, arguments))
            if type(given) is tuple:
                inner = self._with({}, definition.parameters, given)
                part, _ = inner._first_failing(definition.value)
                yield (
                    f"in {name}",
                    f"`{quoted(part)}` fails ({near(part.span.source.name)}:{part.span.line})",
                )
                yield from inner._evidence(part, depth - 1)
        elif name == "all" and arguments and isinstance(loop := arguments[0], s.Comprehension):
            targets = [t for step in loop.steps if isinstance(step, s.Loop) for t in step.targets]
            rows = s.Comprehension(loop.span, s.ListOf(loop.span, tuple(targets)), loop.steps)
            items = self.evaluate(rows)
            for item in items if type(items) is tuple else ():
                inner = self._with(
                    {name: self._env[name] for name in self._scope.keys}, targets, item
                )
                answer = inner.evaluate(loop.element)
                if answer is NO_VALUE or not truth(answer):
                    yield from inner._evidence(inner._first_failing(loop.element)[0], depth - 1)
                    return

    def _with(self, bound: dict[str, Any], names: Sequence[s.Name], data: Sequence[Any]) -> Probe:
        bindings = bound | dict(zip((name.text for name in names), data, strict=False))
        return Probe(self._shared, self._context, bindings)

    def _pieces(self, node: s.Node, is_base: bool = False) -> Iterator[tuple[str, str]]:
        """The names, fields and calls in an expression, inner ones first.

        A table that is only looked into is left out.
        """
        if isinstance(node, s.Name) and node.text in DTYPES:
            return
        if isinstance(node, s.Comprehension):
            first = node.steps[0]
            yield from self._pieces(first.source if isinstance(first, s.Loop) else first)
            return
        base = node.base if isinstance(node, s.Subscript) else None
        base = node.value if isinstance(node, s.Field) else base
        for child in _inner_pieces(node):
            yield from self._pieces(child, child is base)
        if isinstance(node, s.Name | s.Field | s.Call | s.Subscript | s.Arithmetic):
            if isinstance(node, s.Subscript) and quoted(node.base) in (*DTYPES, "_"):
                return
            found = self.evaluate(node)
            if found is not FAULTY and not (is_base and _is_table(found)):
                yield quoted(node), described(found)


def _is_table(data: Any) -> bool:
    return isinstance(data, dict) or (type(data) is tuple and dict in map(type, data[:1]))


def _inner_pieces(node: s.Node) -> Iterator[s.Node]:
    if not isinstance(node, s.Call):
        yield from node.children()
        return
    if isinstance(node.base, s.Field):  # A method.
        yield node.base.value
    yield from node.arguments


def _conjuncts(expr: s.Expr) -> list[s.Expr]:
    if isinstance(expr, s.Logic) and expr.operators[0] == "and":
        return [part for operand in expr.operands for part in _conjuncts(operand)]
    return [expr]
