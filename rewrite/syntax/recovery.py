"""Finds the items, clauses and brackets of text that does not parse, so that reading can go on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf

from rewrite.syntax.tokens import CLOSER, ITEM_KEYWORDS, Token, code_in


def split_items(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """An item begins at its keyword, or at any word outside brackets that is not indented more."""
    item: list[Token] = []
    depth, indent = 0, inf
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if token.begins_line and token.kind in ("name", "number"):
            named = following is not None and following.kind in ("name", "string")
            if (named and token.text in ITEM_KEYWORDS) or (depth <= 0 and token.column <= indent):
                yield item
                item, depth, indent = [], 0, token.column
        depth += (token.kind == "opener") - (token.kind == "closer")
        item.append(token)
    yield item


def unclosed(tokens: Sequence[Token]) -> set[Token]:
    """The brackets that have no partner."""
    around: list[Token] = []
    found: set[Token] = set()
    for token in tokens:
        if token.kind == "opener":
            around.append(token)
        elif token.kind == "closer":
            while around and CLOSER[around[-1].text] != token.text:
                found.add(around.pop())
            del around[-1:]
    return found | set(around)


def without_clause(tokens: list[Token], at: int) -> list[Token] | None:
    """An item less the clause at a fault; None if the clause's extent is in doubt."""
    if unclosed(tokens):
        return None
    start, around = 0, list[str]()
    for end, token in enumerate(tokens):
        if token.kind == "opener":
            around.append(token.text)
        elif token.kind == "closer":
            del around[-1:]
        elif token.kind == "newline" and set(around) == {"{"}:
            clause = [each.text for each in code_in(tokens[start:end])]
            if clause[-1:] == [","]:
                continue
            if token.start >= at:
                is_whole = start and clause and clause.count("{") == clause.count("}")
                return tokens[:start] + tokens[end:] if is_whole else None
            start = end + 1
    return None
