"""Text to syntax tree, with errors that name the cause."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from attrs import Factory, define

from rewrite.errors import Diagnostic, RewriteError, Source, Span
from rewrite.syntax.feeder import Feeder
from rewrite.syntax.parse_errors import ParseError
from rewrite.syntax.recovery import split_items, without_clause
from rewrite.syntax.tokens import Token, scan
from rewrite.syntax.tree import Tree, from_lark

_MOST_ERRORS = 20


@define
class Parsed:
    tokens: list[Token]
    items: list[Tree] = Factory(list)
    faults: list[Diagnostic] = Factory(list)
    #: The names of the items that did not parse.
    lost: set[str] = Factory(set)


def parse_file(source: Source) -> Parsed:
    tokens = scan(source.text)
    try:
        return Parsed(tokens, _parse(source, tokens))
    except RewriteError as error:
        first = error.diagnostics
    parsed = Parsed(scan(source.text))
    for item in split_items(parsed.tokens):
        faults = len(parsed.faults)
        left: list[Token] | None = item
        while left is not None and len(parsed.faults) < _MOST_ERRORS:
            try:
                found = _parse(source, left)
            except RewriteError as error:
                parsed.faults += error.diagnostics
                left = without_clause(left, (parsed.faults[-1].span or Span(source, 0, 0)).start)
            else:
                parsed.items += found if len(parsed.faults) == faults else []
                break
        if len(parsed.faults) > faults or faults >= _MOST_ERRORS:
            words = takewhile(lambda token: token.kind == "name" or token.text == ".", item[1:])
            parsed.lost.update(token.text for token in words)
    parsed.faults = parsed.faults or list(first)
    return parsed


def _parse(source: Source, tokens: Sequence[Token]) -> list[Tree]:
    feeder = Feeder()
    culprit = feeder.feed(tokens)
    whole = None if culprit else feeder.finish()
    if whole is None:
        raise RewriteError([ParseError(source, tokens, feeder).explain(culprit)])
    try:
        return [from_lark(item, source) for item in whole.children]
    except RecursionError:
        span = Span(source, tokens[0].start, tokens[0].start + 1)
        raise RewriteError(
            "an expression nests too deeply", span, "name its parts with `let`"
        ) from None
