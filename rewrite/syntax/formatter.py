"""Puts a rule file in standard form. It sets the blanks; the line breaks are the author's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from attrs import Factory, define

from rewrite.errors import RewriteError, Source
from rewrite.syntax.parser import Parsed, parse_file
from rewrite.syntax.spacing import gaps
from rewrite.syntax.tokens import Token, code_in
from rewrite.syntax.tree import Tree

_STEP = 2
#: The items in which what follows the clauses' keywords is lined up.
_ALIGNED = ("rule", "query", "pattern", "action", "flow", "test")
_OPEN_BLOCKS = ("if", "for", "on", "forward", "backward", "both")
_Line = list[Token]


def formatted(source: Source) -> str:
    """The file's text in standard form. Raises the syntax errors of one that does not parse."""
    parsed = parse_file(source)
    if parsed.faults:
        raise RewriteError(parsed.faults)
    lines = _without_spare_blanks(_lines(parsed.tokens))
    writer = _Writer(dict(gaps(parsed.tokens)), _keyword_widths(lines, parsed.items))
    result = Source(source.name, "".join(writer.line(line) + "\n" for line in lines))
    if _meaning(parse_file(result)) != _meaning(parsed):
        raise RewriteError(f"formatting would change what {source.name} means, so it is left")
    return result.text


def _meaning(parsed: Parsed) -> list[object]:
    """The comments, and the syntax tree laid flat, with no positions."""
    found: list[object] = [token.text for token in parsed.tokens if token.kind == "comment"]
    for tree in (tree for item in parsed.items for tree in item.walk()):
        found += [tree.kind, repr(tree.value), [type(c) is Tree or c for c in tree.children]]
    return found


def _lines(tokens: Sequence[Token]) -> list[_Line]:
    """A block whose clauses do not all begin on its first line has none beside its braces."""
    tall: set[Token | None] = set()
    around: list[Token] = []
    for token in tokens:
        if token.kind == "opener":
            around.append(token)
        elif token.kind == "closer":
            around.pop()
        elif token.kind == "newline" and around and around[-1].of_block:
            tall.update(around)
    lines: list[_Line] = [[]]
    for token in tokens:
        is_code, line = token.kind not in ("comment", "newline"), lines[-1]
        if token.kind == "newline" or (is_code and line and tall & {line[-1], token.partner}):
            lines.append([])
        if token.kind != "newline":
            lines[-1].append(token)
    return lines


def _without_spare_blanks(lines: list[_Line]) -> list[_Line]:
    """One at most in a row, and none just inside a bracket or at an end of the file."""
    kept: list[_Line] = []
    for before, line in pairwise([[], *lines]):
        if line and kept and not before:
            opens = any(token.kind == "opener" for token in code_in(kept[-1])[-1:])
            if not opens and line[0].kind != "closer":
                kept.append([])
        if line:
            kept.append(line)
    return kept


def _keywords(line: _Line) -> _Line:
    """The words that a clause begins with."""
    return line[: 2 if line[0].text in ("group", "save", "cut") else 1]


def _keyword_widths(lines: list[_Line], items: Sequence[Tree]) -> dict[Token, int]:
    """For a clause's last keyword, the width that aligns what follows with the clauses near."""
    routines = (item for item in items if item.kind in _ALIGNED)
    aligned = {tree.span.start for routine in routines for tree in routine.walk()}
    widths: dict[Token, int] = {}
    for run in _runs(lines):
        heads = [
            _keywords(line)
            for line in run
            if line[0].start in aligned and len(code_in(line)) > len(_keywords(line))
        ]
        lengths = [len(" ".join(token.text for token in head)) for head in heads]
        widest = max(lengths, default=0)
        widths |= {head[-1]: widest - length for head, length in zip(heads, lengths, strict=True)}
    return widths


def _runs(lines: list[_Line]) -> Iterator[list[_Line]]:
    """The first lines of neighbouring clauses. A blank line or a block parts them."""
    run: list[_Line] = []
    depth = 0
    for line in lines:
        if line and line[0].begins_clause and line[0].text not in _OPEN_BLOCKS:
            run.append(line)
        elif not depth and (not line or code_in(line)):
            yield run
            run = []
        depth += sum((t.kind == "opener") - (t.kind == "closer") for t in line if not t.of_block)
    yield run


@define
class _Open:
    """A bracket that is open."""

    token: Token
    line: int
    #: Where the line with the bracket begins, and the column just past the bracket.
    indent: int
    inside: int
    #: Whether more follows it on its line.
    filled: bool


@define
class _Writer:
    gaps: dict[Token, str]
    padding: dict[Token, int]
    open: list[_Open] = Factory(list)
    count: int = 0
    #: Where the present clause's expression begins. Its further lines hang from there.
    margin: int = 0
    #: Whether the last line ended in a comma, so that a list of rules goes on.
    goes_on: bool = False

    def line(self, line: _Line) -> str:
        if not line:
            return ""
        self.count += 1
        indent, code = self._indent(line[0]), code_in(line)
        text = " " * indent
        begins = not self.goes_on and (not self.open or self.open[-1].token.of_block)
        if begins:
            self.margin = indent
        last_keyword = _keywords(line)[-1] if begins and line[0].begins_clause else None
        for token in code:
            text += ("" if token is line[0] else self.gaps[token]) + token.text
            if token is last_keyword:
                text += " " * self.padding.get(token, 0)
                self.margin = len(text) + 1
            if token.kind == "opener":
                start = self._block_indent() if token.of_block else indent
                self.open.append(_Open(token, self.count, start, len(text), token is not code[-1]))
            elif token.kind == "closer":
                self.open.pop()
        if code:
            self.goes_on = code[-1].text == ","
        if line[-1].kind == "comment":
            text += ("  " if code else "") + line[-1].text
        return text

    def _block_indent(self) -> int:
        return _STEP * sum(each.token.of_block for each in self.open)

    def _indent(self, first: Token) -> int:
        if not self.open or self.open[-1].token.of_block:
            if self.goes_on:
                return self.margin + _STEP
            return self._block_indent() - _STEP * (first.kind == "closer")
        inner = self.open[-1]
        closes = first.kind == "closer"
        if inner.filled and not closes and first.column == inner.token.column + 1:
            return inner.inside  # The author lined it up with what follows the bracket.
        brackets = [each for each in self.open if not each.token.of_block]
        start = self.margin if inner.line == brackets[0].line else inner.indent
        return start + _STEP * (not closes)
