"""Copies the body of a pattern or an action, so that its names meet none of the caller's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attrs import evolve

from rewrite.errors import RewriteError
from rewrite.sema.op_form import Form, of_kinds, positional
from rewrite.sema.scope import Scope
from rewrite.syntax.tree import Tree

#: Where these hold a name that is no variable.
_LABELS = {"field": 1, "port": 0, "attribute": 0}


def marked(tree: Tree, mark: str, scope: Scope) -> Tree:
    return _copy(tree, lambda name: name if name.value == "_" else evolve(name, mark=mark), scope)


def substituted(tree: Tree, given: Mapping[str, Tree], scope: Scope) -> Tree:
    """With copies of the given trees in the place of the names that have those keys."""

    def leaf(name: Tree) -> Tree:
        return _copy(given[name.key], lambda same: same, scope) if name.key in given else name

    return _copy(tree, leaf, scope)


def _copy(tree: Tree, leaf: Callable[[Tree], Tree], scope: Scope) -> Tree:
    scope.copy(tree)
    if tree.kind == "name":
        return leaf(tree)
    label = _LABELS.get(tree.kind)
    children: list[Any] = [
        _copy(child, leaf, scope) if type(child) is Tree and at != label else child
        for at, child in enumerate(tree.children)
    ]
    return Tree(tree.kind, children, tree.value, tree.span)


def arguments_for(parameters: Sequence[Tree], call: Form) -> tuple[list[Tree], list[Tree]]:
    """A tree for each parameter, given in order or as `name=…`; and the arguments left over."""
    given, names = positional(call.arguments), [each.value for each in parameters]
    others = [each for each in call.arguments if each not in given]
    by_name = {each.children[0].value: each for each in of_kinds(others, "attribute")}
    named = [by_name[name] for name in names[len(given) :] if name in by_name]
    if len(given) + len(named) != len(names):
        hint = f"it is `{call.head.span.text}({', '.join(names)})`"
        raise RewriteError("these arguments do not fit", call.head.span, hint)
    return given + [each.children[1] for each in named], [x for x in others if x not in named]
