"""Takes the op form, `op(a, Port: b, attr=v) -> (Port: c) as name`, apart."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from rewrite.errors import RewriteError, Span
from rewrite.syntax.tree import Tree


@frozen
class Form:
    span: Span
    head: Tree
    arguments: Sequence[Tree]
    results: Tree | None
    name: Tree | None


def spelled_name(tree: Tree) -> str | None:
    """`Add`, `com.microsoft.Gelu` or `"any text"`."""
    match tree:
        case Tree("name" | "literal", _, str(text)):
            return text
        case Tree("field", [base, label]) if (prefix := spelled_name(base)) is not None:
            return f"{prefix}.{label.value}"
    return None


def peel(tree: Tree) -> tuple[Tree, Tree | None, Tree | None]:
    """Take `-> (...)` and `as name` off an expression."""
    results = name = None
    while True:
        if tree.kind == "named" and name is None:
            tree, name = tree.children
        elif tree.kind == "results" and results is None:
            tree, results = tree.children[0], Tree("list", tree.children[1:], None, tree.span)
            for misplaced in of_kinds(results.children, "attribute", "rest"):
                raise RewriteError("attributes go before the `->`", misplaced.span)
        else:
            return tree, results, name


def form_of(tree: Tree) -> Form | None:
    call, results, name = peel(tree)
    if call.kind == "negate" and call.span.text.startswith("not("):  # An op that is named `not`.
        head = Tree("name", [], "not", Span(call.span.source, call.span.start, call.span.start + 3))
        operand, results, name = peel(call.children[0])
        return Form(tree.span, head, [operand], results, name)
    if call.kind != "call":
        return None
    return Form(tree.span, call.children[0], call.children[1:], results, name)


def rebuilt(form: Form) -> Tree:
    tree = Tree("call", [form.head, *form.arguments], None, form.span)
    if form.results:
        tree = Tree("results", [tree, *form.results.children], None, form.span)
    return Tree("named", [tree, form.name], None, form.span) if form.name else tree


def alternatives(pattern: Tree) -> list[Tree]:
    """The options of `(p | q) -> (y) as op`, each with the `->` and the `as` of the whole."""
    match pattern:
        case Tree("choice", options):
            return [each for option in options for each in alternatives(option)]
        case Tree("named" | "results" as kind, [inner, *others]):
            return [Tree(kind, [each, *others], None, pattern.span) for each in alternatives(inner)]
    return [pattern]


def of_kinds(arguments: Sequence[Tree], *kinds: str) -> list[Tree]:
    return [argument for argument in arguments if argument.kind in kinds]


def positional(arguments: Sequence[Tree]) -> list[Tree]:
    return [each for each in arguments if each.kind not in ("port", "attribute", "rest")]
