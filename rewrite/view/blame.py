"""Finds the piece of a failed clause that is to blame, and the values that it met.

Expressions are pure, so their pieces can be worked out again while the match still stands.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from attrs import Factory, define

from rewrite.eval.context import CONTEXT, Env
from rewrite.eval.data import UNKNOWN, NoValue, spelled, truth
from rewrite.eval.expressions import compile_expr
from rewrite.io.graph_printer import name_text, type_text
from rewrite.ir.graph import Value
from rewrite.ir.types import UNKNOWN_TYPE
from rewrite.sema import rule_ir as r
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


def quoted(node: r.Node) -> str:
    return clipped(" ".join(node.span.text.split()), 100)


@define
class Finding:
    culprit: r.Node
    reason: str
    #: Pieces of the clause as they are written, and what each came to.
    values: dict[str, str] = Factory(dict)


class Probe:
    """Evaluates pieces of a rule with the names of one match."""

    def __init__(self, env: Env) -> None:
        self._env = dict(env)

    def evaluate(self, expr: r.Expr, binding: bool = False) -> Any:
        """With `binding`, the dims that its `is` tests bind stay bound."""
        env, context = dict.fromkeys(r.dims_in(expr)) | self._env, self._env[CONTEXT]
        work, context.work_left = context.work_left, context.allowance
        try:
            return compile_expr(expr)(env)
        except NoValue:
            return NO_VALUE
        except Exception:  # Also a plug-in's own: a guard may have kept the rule from this piece.
            return FAULTY
        finally:
            context.work_left, self._env = work, env if binding else self._env

    def condition(self, condition: r.Expr) -> Finding:
        culprit, answer = self._first_failing(condition)
        reason = f"`{quoted(culprit)}` is false"
        if answer is UNKNOWN:
            reason = f"`{quoted(culprit)}` cannot be told, since it depends on something unknown"
        elif answer is NO_VALUE:
            reason = f"`{quoted(culprit)}` computes with none"
        return Finding(culprit, reason, dict(self._evidence(culprit, _MOST_CALLS_ENTERED)))

    def values(self, expr: r.Node) -> dict[str, str]:
        return dict(self._pieces(expr))

    def _first_failing(self, condition: r.Expr) -> tuple[r.Expr, Any]:
        self._env.update(dict.fromkeys(r.dims_in(condition)))
        for part in condition.conjuncts:
            answer = self.evaluate(part)
            if answer is NO_VALUE or not truth(answer):
                return part, answer
            self.evaluate(part, binding=True)
        return condition, False

    def _evidence(self, culprit: r.Expr, depth: int) -> Iterator[tuple[str, str]]:
        """Of `all(...)`, the first item that fails; of a `def`, the part of its body that does."""
        yield from (each for each in self._pieces(culprit) if each != (quoted(culprit), "false"))
        if not depth or not isinstance(culprit, r.Call):
            return
        name, arguments = culprit.function.text, culprit.arguments
        if definition := culprit.function.symbol.item:
            given = self.evaluate(r.ListOf(culprit.span, arguments))
            if type(given) is tuple:
                inner = self._with(definition.parameters, given)
                part, _ = inner._first_failing(definition.value)
                place = f"{near(part.span.source.name)}:{part.span.line}"
                yield f"in {name}", f"`{quoted(part)}` fails ({place})"
                yield from inner._evidence(part, depth - 1)
        elif name == "all" and arguments and isinstance(test := arguments[0], r.Comprehension):
            targets = [target for loop in test.loops for target in loop.targets]
            row = r.ListOf(test.span, tuple(r.Ref(each.span, each.symbol) for each in targets))
            items = self.evaluate(r.Comprehension(test.span, test.loops, row))
            for item in items if type(items) is tuple else ():
                inner = self._with(targets, item)
                answer = inner.evaluate(test.element)
                if answer is NO_VALUE or not truth(answer):
                    yield from inner._evidence(inner._first_failing(test.element)[0], depth - 1)
                    return

    def _with(self, names: Sequence[r.Bind], data: Sequence[Any]) -> Probe:
        return Probe(self._env | dict(zip((name.key for name in names), data, strict=False)))

    def _pieces(self, node: r.Node, is_base: bool = False) -> Iterator[tuple[str, str]]:
        """The names, fields and calls in an expression, inner ones first.

        A table that is only looked into is left out.
        """
        if isinstance(node, r.Comprehension):
            yield from self._pieces(node.loops[0].source)
            return
        base = node.base if isinstance(node, r.Subscript) else None
        base = node.value if isinstance(node, r.Field) else base
        for child in node.children()[isinstance(node, r.Call) :]:
            yield from self._pieces(child, child is base)
        dims = [name.key for name in node.find(r.Name) if name.symbol.kind == "dim"]
        if any(self._env.get(key) is None for key in dims):  # A test that fails binds nothing.
            return
        if isinstance(node, r.Bind) and dims:
            node = r.Ref(node.span, node.symbol)
        if isinstance(node, r.Ref | r.Field | r.Call | r.Subscript | r.Arithmetic):
            found = self.evaluate(node)
            if found is not FAULTY and not (is_base and _is_table(found)):
                yield quoted(node), described(found)


def _is_table(data: Any) -> bool:
    return isinstance(data, dict) or (type(data) is tuple and dict in map(type, data[:1]))
