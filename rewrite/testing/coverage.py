"""Which alternatives, optional parts and branches of a rule no case went through."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterator

from rewrite.errors import Diagnostic, Span
from rewrite.match.steps import Branch
from rewrite.sema import rule_ir as r


def unreached(rule: r.Rule, reached: Collection[Branch]) -> list[Diagnostic]:
    """Of parts within one that was not reached, none is named."""
    found = dict(_unreached(rule, reached))
    return [Diagnostic(words, span) for (span, _), words in found.items()]


def _unreached(node: r.Node, reached: Collection[Branch]) -> Iterator[tuple[Branch, str]]:
    ways: list[tuple[Branch, str, tuple[r.Node, ...]]] = []
    inner: Collection[r.Node] = ()
    match node:
        case r.Alternatives(patterns=options):
            ways = [((x.span, ""), f"the alternative {_quoted(x.span)}", (x,)) for x in options]
        case r.Optional(pattern=pattern):
            ways = [((node.span, "present"), f"{_quoted(node.span)} present", (pattern,))]
            ways += [((node.span, "absent"), f"{_quoted(node.span)} absent", ())]
        case r.If(condition=condition):
            for way, clauses in (("true", node.then), ("false", node.otherwise)):
                ways += [((condition.span, way), f"{_quoted(condition.span)} {way}", clauses)]
        case r.OpPattern(head=head):
            if missing := [name for name in head.types if (head.span, name) not in reached]:
                yield (head.span, "types"), f"the op {textwrap.shorten(', '.join(missing), 80)}"
            inner = node.children()
        case r.Unless() | r.Expr():  # No match goes through these.
            pass
        case _:
            inner = node.children()
    for branch, words, parts in ways:
        if branch not in reached:
            yield branch, words
        else:
            inner = [*inner, *parts]
    for child in inner:
        yield from _unreached(child, reached)


def _quoted(span: Span) -> str:
    return f"`{textwrap.shorten(span.text, 60, placeholder=' ...')}`"
