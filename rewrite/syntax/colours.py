"""The colour of each token, for any text: a whole file, a few clauses, or one that is broken."""

from __future__ import annotations

from collections.abc import Iterator

from rewrite.ir.types import DTYPES
from rewrite.syntax.feeder import Feeder
from rewrite.syntax.tokens import CONSTANTS, ITEM_KEYWORDS, Token, scan

_OPERATOR_WORDS = frozenset("and or not in is if else for as".split())


def coloured(text: str) -> Iterator[tuple[Token, str]]:
    tokens = scan(text)
    _mark_keywords(tokens)
    defines, bracket = False, list[str]()
    for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
        defines &= token.kind == "name" or token.text == "."
        if token.kind == "name" and not defines:
            yield token, _of_name(before, token, after, bracket[-1:] == ["("])
        else:
            yield token, "defined" if defines else _of_other(token)
        defines |= token.kind == "keyword" and token.text in ITEM_KEYWORDS
        if token.kind in ("opener", "closer"):
            bracket = [*bracket[-64:], token.text] if token.kind == "opener" else bracket[:-1]


def _mark_keywords(tokens: list[Token]) -> None:
    """Where the parser stops, it starts afresh: at an item, or else inside a rule."""
    rest = iter(tokens)
    culprit = Feeder().feed(rest)
    while culprit is not None:
        feeder = Feeder()
        feeder.feed([] if culprit.text in ITEM_KEYWORDS else scan("rule _ {"))
        feeder.feed([culprit])
        culprit = feeder.feed(rest)


def _of_name(before: Token | None, token: Token, after: Token | None, is_argument: bool) -> str:
    following, is_field = after and after.text, before is not None and before.text == "."
    if is_argument and following in ("=", ":"):
        return "attribute" if following == "=" else "port"
    if token.text == "_":
        return "wildcard"
    if following == "(":
        return "call"
    return "type" if token.text in DTYPES and not is_field else "name"


def _of_other(token: Token) -> str:
    if token.kind == "keyword":
        if token.text in ITEM_KEYWORDS or token.text in CONSTANTS:
            return "item" if token.text in ITEM_KEYWORDS else "constant"
        return "word" if token.text in _OPERATOR_WORDS else "keyword"
    if token.kind in ("opener", "closer") or token.text in (",", ":", "."):
        return "punctuation"
    if token.kind == "symbol":
        return "wildcard" if token.text == "..." else "operator"
    if token.kind == "fstring":
        return "string"
    return "doc" if token.begins_line and token.text.startswith("##") else token.kind
