"""Lowers the ops that `insert` and `replace` make."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rewrite.errors import RewriteError, Span, did_you_mean
from rewrite.sema import rule_ir as r
from rewrite.sema.expressions import is_blank, lower_value
from rewrite.sema.op_form import Form, form_of, of_kinds, positional, spelled_name
from rewrite.sema.op_names import check_names, refuse_left_out
from rewrite.sema.scope import Scope
from rewrite.syntax.tree import Tree


def lower_new_op(tree: Tree, scope: Scope) -> r.NewOp | None:
    form = form_of(tree)
    if form is None or not is_op(form, scope):
        return None
    if scope.item(form.head, "pattern"):
        hint = f'to name new ops, write an `action`; an op is `"{form.head.span.text}"(…)`'
        raise RewriteError("a pattern cannot be made", form.head.span, hint)
    refuse_left_out(form.head, scope)
    whole = scope.as_name(form.head) if form.head.kind == "field" else None
    if whole and not scope.item(whole, "param", "let"):
        meant = did_you_mean(whole.value, scope.known(whole, "action", "def"))
        raise RewriteError(f"unknown action `{whole.value}`", whole.span, meant)
    fixed = None if _is_computed(form.head, scope) else spelled_name(form.head)
    if fixed == "_":
        raise RewriteError("a new op needs a type", form.head.span, "write `op.type(...)`")
    check_names(form, {fixed: form.head.span} if fixed else {}, scope)
    computed = None if fixed else lower_value(form.head, scope)
    head = r.Head(form.head.span, (fixed,) if fixed else (), computed)
    operands = _side(form.span, form.arguments, lambda item: _operand(item, scope))
    rest = tuple(lower_value(each.children[0], scope) for each in of_kinds(form.arguments, "rest"))
    attrs = tuple(
        r.Attribute(each.span, each.children[0].value, _value(each.children[1], scope))
        for each in of_kinds(form.arguments, "attribute")
    )
    results = lower_results(form.results, scope) if form.results else None
    name = scope.bind(form.name, "op") if form.name else None
    return r.NewOp(form.span, head, operands, attrs, rest, results, name)


def is_op(form: Form, scope: Scope) -> bool:
    """A call here is an op, unless it plainly names a function or a method."""
    head, prelude = form.head, scope.prelude
    if form.results or form.name:
        return True
    own = bool(scope.item(head, "def")) or head.value in prelude.plug_ins
    if head.kind == "field" and own:
        return False
    if head.kind == "name" and (own or head.value in prelude.built_ins):
        return not own if prelude.dialect.op_types() is None else prelude.dialect.knows(head.value)
    return head.kind != "field" or head.children[1].value == "type" or not _is_computed(head, scope)


def _is_computed(head: Tree, scope: Scope) -> bool:
    if spelled_name(head) is None or scope.item(head, "param", "let"):
        return True
    while head.kind == "field":
        head = head.children[0]
    return head.kind == "name" and (scope.has(head) or bool(scope.item(head, "let")))


def _side(span: Span, arguments: Sequence[Tree], lower: Callable[[Tree], Any]) -> r.Side[Any]:
    def contents(held: Tree) -> Any:
        """A list is several values, unless it is the contents of one constant."""
        is_several = held.kind == "list" and not _is_literal(held)
        return r.Several(held.span, tuple(map(lower, held.children))) if is_several else lower(held)

    items, ports = tuple(map(lower, positional(arguments))), of_kinds(arguments, "port")
    held = (r.Port(port.span, port.children[0].value, contents(port.children[1])) for port in ports)
    return r.Side(span, items, tuple(held))


def _is_literal(tree: Tree) -> bool:
    if tree.kind == "list":
        return bool(tree.children) and all(map(_is_literal, tree.children))
    return tree.kind == "literal"


def _operand(tree: Tree, scope: Scope) -> r.Expr:
    if tree.kind == "star":
        return r.Star(tree.span, lower_value(tree.children[0], scope))
    return lower_new_op(tree, scope) or _value(tree, scope)


def _value(tree: Tree, scope: Scope) -> r.Expr:
    if tree.kind == "optional":
        return r.MayBeNone(tree.span, lower_value(tree.children[0], scope))
    return lower_value(tree, scope)


def lower_results(results: Tree, scope: Scope) -> r.Side[r.Node]:
    after = scope.branch()

    def result(tree: Tree) -> r.Node:
        if is_blank(tree):
            return r.Wildcard(tree.span)
        if tree.kind == "name" and tree.key not in scope.visible:
            return after.bind(tree, "value")
        if tree.kind == "star":
            return _operand(tree, scope)
        return lower_value(tree.children[0] if tree.kind == "optional" else tree, scope)

    side = _side(results.span, results.children, result)
    scope.visible |= after.visible
    scope.lists &= after.lists
    return side
