"""Feeds tokens to lark's parser, and notes on each the part that it plays."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

import lark

from rewrite.io.grammars import cached_parser
from rewrite.limits import limit
from rewrite.syntax.tokens import Token

_TERMINALS = {"name": "NAME", "keyword": "NAME", "number": "NUMBER", "string": "STRING"}
_TERMINALS |= {"fstring": "FSTRING", "quoted": "STRING"}
#: The parser takes this just where a clause can begin.
_CLAUSE = "MATCH"


@cache
def _grammar() -> tuple[lark.Lark, dict[str, str]]:
    """The parser, and the terminal of each keyword and symbol."""
    parser = cached_parser("rule.lark", lexer="basic", propagate_positions=True)
    return parser, {t.pattern.value: t.name for t in parser.terminals if t.pattern.type == "str"}


class Feeder:
    def __init__(self) -> None:
        parser, self._spelled = _grammar()
        self._parser: Any = parser.parse_interactive("")
        self.deepest = limit("nesting")
        #: The brackets that are open, the blocks that are closed, and the last token taken.
        self.open: list[Token] = []
        self.blocks: list[Token] = []
        self.last: Token | None = None

    def feed(self, tokens: Iterable[Token]) -> Token | None:
        """Returns the first token that cannot stand where it does."""
        for token in tokens:
            if token.kind == "comment" or (token.kind == "newline" and self._goes_on()):
                continue
            choices = self._parser.choices()
            terminal = "_NL" if token.kind == "newline" else self._spelled.get(token.text)
            if token.kind in _TERMINALS and terminal not in choices:
                terminal = _TERMINALS[token.kind]
            elif token.kind == "name":
                token.kind, token.begins_clause = "keyword", _CLAUSE in choices
            if not self._takes(terminal or "", token.text, token.start):
                return token
            self.last = token
            if token.kind == "opener":
                token.of_block = _CLAUSE in self._parser.choices()
                self.open.append(token)
                if len(self.open) > self.deepest:
                    return token
            elif token.kind == "closer":
                opener = token.partner = self.open.pop()
                opener.partner, token.of_block = token, opener.of_block
                self.blocks += [opener] * opener.of_block
        return None

    def finish(self) -> Any:
        """lark's tree, or None if the text cannot end here."""
        if self.open or not (self._goes_on() or self._takes("_NL", "\n", 0)):
            return None
        return self._parser.feed_eof() if "$END" in self._parser.choices() else None

    def accepted(self) -> set[str]:
        """The keywords, symbols and other terminals that could have come next."""
        spellings = {name: text for text, name in self._spelled.items()}
        return {spellings.get(name, name) for name in self._parser.accepts()}

    def _goes_on(self) -> bool:
        """A newline ends a clause, except inside brackets or after another."""
        in_brackets = bool(self.open) and not self.open[-1].of_block
        return in_brackets or (self.last is not None and self.last.kind == "newline")

    def _takes(self, terminal: str, text: str, start: int) -> bool:
        try:
            self._parser.feed_token(lark.Token(terminal, text, start, end_pos=start + len(text)))
        except lark.UnexpectedToken:
            return False
        return True
