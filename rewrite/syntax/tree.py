"""The syntax tree. Its kinds are the rules of grammar/rule.lark. Only `sema` gives it a meaning."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import lark
from attrs import define

from rewrite.errors import RewriteError, Source, Span
from rewrite.syntax.tokens import CONSTANTS


@define(eq=False)
class Tree:
    kind: str
    #: Trees, None for a part that is left out, and operators as strings.
    children: list[Any]
    #: Of a `name` or a `literal`.
    value: Any
    span: Span
    #: Keeps the names of one use of a pattern or an action apart from all others.
    mark: str = ""

    @property
    def key(self) -> str:
        """Of a name: what it is known by as a local."""
        return f"{self.value}{self.mark}"

    def walk(self) -> Iterator[Tree]:
        """This tree and all below it, in source order."""
        pending = [self]
        while pending:
            yield (tree := pending.pop())
            pending += [child for child in reversed(tree.children) if type(child) is Tree]

    def names(self) -> list[str]:
        return [tree.key for tree in self.walk() if tree.kind == "name"]


def from_lark(node: Any, source: Source) -> Any:
    if not isinstance(node, lark.Tree):
        return node and _leaf(node, Span(source, node.start_pos, node.end_pos))
    kind, children = str(node.data), [from_lark(child, source) for child in node.children]
    if kind in ("name", "number", "string", "filter"):
        return children[0]
    if kind in ("relation", "direction"):
        return " ".join(children)
    span = Span(source, getattr(node.meta, "start_pos", 0), getattr(node.meta, "end_pos", 0))
    if kind in CONSTANTS:
        return Tree("literal", [], CONSTANTS[kind], span)
    if kind == "dotted":
        return Tree("name", [], ".".join(name.value for name in children), span)
    if kind == "minus" and type(children[0].value) in (int, float):
        return Tree("literal", [], -children[0].value, span)
    return Tree(kind, children, None, span)


def _leaf(token: lark.Token, span: Span) -> Tree | str:
    if token.type == "NAME":
        return Tree("name", [], str(token), span)
    if token.type == "NUMBER":
        if len(token) > 400:
            raise RewriteError("this number is too long", span)
        return Tree("literal", [], int(token) if token.isdigit() else float(token), span)
    if token.type == "FSTRING":
        return Tree("fstring", [], None, span)  # The parser fills its pieces in.
    if token.type != "STRING":
        return str(token)
    if token.startswith('"""'):
        return Tree("text_block", [], token[3:-3], span)
    return Tree("literal", [], unescaped(token[1:-1], span), span)


def unescaped(written: str, span: Span) -> str:
    def requoted(found: re.Match[str]) -> str:
        return {'"': '\\"', "\\'": "'"}.get(found[0], found[0])

    try:
        text: str = json.loads('"' + re.sub(r'\\.|"', requoted, written) + '"', strict=False)
        text.encode()
    except ValueError:
        hint = 'a backslash is written \\\\; the other escapes are \\" \\n \\t and \\uXXXX'
        raise RewriteError("unknown escape in this string", span, hint) from None
    return text
