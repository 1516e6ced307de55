"""A rule file as a flat run of tokens, comments included, each with the part that it plays."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from attrs import define

from rewrite.errors import Source
from rewrite.syntax import tree as s

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*) | (?P<newline>\n)
      | (?P<operand>"(\\.|[^"\\\n])*" | [0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)? | \.\.\.)
      | (?P<word>[^\W\d]\w*(@\w+)*)
      | (?P<opener>[(\[{]) | (?P<closer>[)\]}])
      | (?P<symbol>-> | => | [=!<>]= | \*\* | // | \S)""",
    re.VERBOSE,
)


@define(eq=False)
class Token:
    #: comment, newline, operand, keyword, opener, closer or symbol
    kind: str
    text: str
    start: int
    column: int
    #: The clause whose first keyword this is.
    clause: s.Clause | None = None
    #: Of a bracket: the other one, and whether the two hold clauses.
    partner: Token | None = None
    of_block: bool = False

    @property
    def ends_operand(self) -> bool:
        return self.kind in ("operand", "closer") or self.text == "?"


def tokens_of(source: Source, items: Sequence[s.Node]) -> list[Token]:
    """Keywords are contextual, so it is the parsed items that tell them from names."""
    nodes = [node for item in items for node in item.find(s.Node)]
    names = {n.span.start for n in nodes if isinstance(n, _BEGIN_WITH_A_NAME)}
    clauses = {n.span.start: n for n in nodes if isinstance(n, s.Clause) and _has_keyword(n)}
    tokens: list[Token] = []
    for token in _split(source.text):
        if token.kind == "word":
            before = _last_code(tokens)
            labelled = before and (before.text == "." or isinstance(before.clause, s.Report))
            token.kind = "operand" if labelled or token.start in names else "keyword"
        token.clause = clauses.get(token.start)
        tokens.append(token)
    _pair_brackets(tokens)
    return tokens


def comments_of(source: Source) -> list[str]:
    return [token.text for token in _split(source.text) if token.kind == "comment"]


_BEGIN_WITH_A_NAME = s.Name | s.Literal | s.Port | s.Attribute


def _has_keyword(clause: s.Clause) -> bool:
    """The two clauses of `rule name: p => e` have none."""
    return all(child.span != clause.span for child in clause.children())


def _split(text: str) -> Iterator[Token]:
    line_start = 0
    for found in _TOKEN.finditer(text):
        kind, start = found.lastgroup or "", found.start()
        spelling = found[0].rstrip() if kind == "comment" else found[0]
        yield Token(kind, spelling, start, start - line_start)
        if kind == "newline":
            line_start = found.end()


def _last_code(tokens: list[Token]) -> Token | None:
    return next((t for t in reversed(tokens) if t.kind not in ("comment", "newline")), None)


def _pair_brackets(tokens: list[Token]) -> None:
    unclosed: list[Token] = []
    before: Token | None = None
    after_block = False
    for token in tokens:
        if token.kind == "opener":
            follows_head = after_block or (before is not None and before.ends_operand)
            token.of_block = token.text == "{" and follows_head
            unclosed.append(token)
        elif token.kind == "closer":
            opener = token.partner = unclosed.pop()
            opener.partner, token.of_block = token, opener.of_block
        if token.kind not in ("comment", "newline"):
            after_block = token.text == "else" and before is not None and before.of_block
            before = token
