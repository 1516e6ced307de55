"""Lowers a `flow` item."""

from __future__ import annotations

from rewrite.errors import RewriteError, did_you_mean
from rewrite.sema import rule_ir as r
from rewrite.sema.clauses import ClauseLowering, item_named
from rewrite.sema.expressions import lower_value
from rewrite.sema.namespaces import has_own_note
from rewrite.sema.scope import Scope
from rewrite.syntax.tree import Tree

_SUBJECTS = ("ops", "values", "variables")
_ONLY_BETWEEN_OPS = ("anti", "order", "effect")


def lower_flow(flow: r.Flow, tree: Tree, scope: Scope, clauses: ClauseLowering) -> None:
    _, subject, default, block = tree.children
    if subject.value not in _SUBJECTS:
        hint = did_you_mean(subject.value, _SUBJECTS)
        raise RewriteError("a flow is on `ops`, `values` or `variables`", subject.span, hint)
    flow.subject = subject.value
    if has_own_note(tree):
        flow.default = lower_value(default, scope)
    else:
        flow.note = item_named(default, scope, "note")
    for clause in block.children:
        if clause.kind == "spread":
            flow.spreads += (_spread(flow, clause, scope.branch(), clauses),)
        elif clause.kind != "join":
            hint = "other clauses go in the braces behind `forward (a, x, b)`"
            scope.error("a flow holds `join`, `forward`, `backward` and `both`", clause.span, hint)
    joins = [clause.children[0] for clause in block.children if clause.kind == "join"]
    if len(joins) != 1:
        hint = f"write `join` and one of {', '.join(r.JOINS)}, or a def of two values"
        raise RewriteError("a flow says once how its values join", flow.name.span, hint)
    flow.join = _join(joins[0], scope)


def _join(name: Tree, scope: Scope) -> str | r.Ref:
    if name.value in r.JOINS:
        return str(name.value)
    item = scope.item(name, "def")
    if item is None or len(item.parameters) != 2:
        hint = did_you_mean(name.value, [*r.JOINS, *scope.known(name, "def")]) if not item else None
        message = f"a join is one of {', '.join(r.JOINS)}, or a def of two values"
        raise RewriteError(message, name.span, hint)
    return scope.use(item.name.symbol, name.span)


def _spread(flow: r.Flow, tree: Tree, scope: Scope, clauses: ClauseLowering) -> r.Spread:
    direction, names, along, block = tree.children
    if len(names.children) not in (1, 3):
        edge = "(earlier, value, later)" if flow.subject == "ops" else "(operand, op, result)"
        scope.error(f"name one record, or an edge as `{edge}`", names.span)
    for kind in along.children if along else ():
        if kind.value not in r.EDGE_KINDS:
            hint = did_you_mean(kind.value, r.EDGE_KINDS) or "they are " + ", ".join(r.EDGE_KINDS)
            scope.error(f"unknown kind of edge `{kind.value}`", kind.span, hint)
        elif kind.value in _ONLY_BETWEEN_OPS and flow.subject != "ops":
            scope.error(f"`{kind.value}` edges join only ops", kind.span)
    binds = tuple(scope.bind(name, "data", private=name.value == "_") for name in names.children)
    body = clauses.block(block.children if block else [], scope)
    spread = r.Spread(
        tree.span, direction, binds, tuple(along.names() if along else ["data"]), body
    )
    if len(binds) == 1 and not any(spread.find(r.Give)):
        scope.error("with no edge to come along, this needs a `give`", names.span)
    return spread
