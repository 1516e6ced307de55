"""Text to syntax tree, with errors that name the cause."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile

from attrs import Factory, define

from rewrite.errors import Diagnostic, RewriteError, Source, Span
from rewrite.syntax.feeder import Feeder
from rewrite.syntax.parse_errors import ParseError
from rewrite.syntax.recovery import split_items, without_clause
from rewrite.syntax.tokens import FSTRING_PIECE, Token, scan, scan_field
from rewrite.syntax.tree import Tree, from_lark, unescaped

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
        items = [from_lark(item, source) for item in whole.children]
        if any(token.kind == "fstring" for token in tokens):
            for fstring in [t for item in items for t in item.walk() if t.kind == "fstring"]:
                fstring.children = list(_pieces(fstring.span))
        return items
    except RecursionError:
        span = Span(source, tokens[0].start, tokens[0].start + 1)
        raise RewriteError(
            "an expression nests too deeply", span, "name its parts with `let`"
        ) from None


def _pieces(fstring: Span) -> Iterator[Tree]:
    source = fstring.source
    for found in FSTRING_PIECE.finditer(source.text, fstring.start + 2, fstring.end - 1):
        span = Span(source, *found.span())
        if found.lastgroup == "stray":
            hint = f"for the brace itself, write `{found[0] * 2}`"
            raise RewriteError(f"this `{found[0]}` has no partner", span, hint)
        if found.lastgroup == "text":
            text = found[0].replace("{{", "{").replace("}}", "}")
            yield Tree("literal", [], unescaped(text, span), span)
        else:
            yield from _field(span)


def _field(span: Span) -> Iterator[Tree]:
    """`{expression=!r:spec}`, of which only the expression is needed."""
    source, depth = span.source, 0
    tokens, end = scan_field(source.text, span.start + 1, span.end - 1), span.end - 1
    for at, token in enumerate(tokens):
        depth += (token.kind == "opener") - (token.kind == "closer")
        if not depth and token.text in ("!", ":"):
            tokens, end = tokens[:at], token.start
            break
    conversion, _, spec = source.text[end : span.end - 1].partition(":")
    if conversion not in ("", "!r", "!s"):
        raise RewriteError("a conversion is `!r` or `!s`", Span(source, end, span.end - 1))
    if tokens and tokens[-1].text == "=":
        yield Tree("literal", [], source.text[span.start + 1 : end], span)
        tokens, conversion = tokens[:-1], conversion or ("" if spec else "!r")
    if not tokens:
        raise RewriteError("these braces hold no expression", span, "for braces, write `{{}}`")
    [item] = _parse(source, [*scan("let _ ="), *tokens])
    spec_span = Span(source, span.end - 1 - len(spec), span.end - 1)
    # A spec may have fields of its own, as in `{x:.{digits}f}`.
    pieces = list(_pieces(Span(source, spec_span.start - 2, spec_span.end + 1)))
    manner = Tree("fstring", pieces, None, spec_span) if pieces else None
    yield Tree("formatted", [item.children[1], manner], conversion == "!r", span)
