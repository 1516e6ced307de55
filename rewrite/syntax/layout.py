"""The post-lexer: a newline ends a clause, except inside brackets."""

from __future__ import annotations

from collections.abc import Iterator

from lark import Token
from lark.lark import PostLex

_OPENERS = {"(", "[", "{"}
_CLOSERS = {")", "]", "}"}
_ENDS_OPERAND = {"NAME", "NUMBER", "STRING", "TRUE", "FALSE", "NONE", "RPAR", "RSQB", "RBRACE"}


class TooDeep(Exception):
    def __init__(self, token: Token) -> None:
        self.token = token


class RunTogether(Exception):
    """Where no name can stand, the lexer takes a keyword off the front of a longer word."""

    def __init__(self, keyword: Token) -> None:
        self.keyword = keyword


class Brackets:
    """Follows the tokens of one file."""

    def __init__(self) -> None:
        #: Each open bracket, and whether it holds clauses rather than an expression.
        self.open: list[tuple[Token, bool]] = []
        #: The two braces of each block that is closed.
        self.blocks: list[tuple[Token, Token]] = []
        self.last: Token | None = None
        self._after_block = False

    @property
    def in_expression(self) -> bool:
        return bool(self.open) and not self.open[-1][1]

    def feed(self, token: Token) -> None:
        closed_block = False
        if token.type != "STRING" and token in _OPENERS:
            follows_head = self._after_block or (self.last and self.last.type in _ENDS_OPERAND)
            self.open.append(
                (token, token == "{" and bool(follows_head) and not self.in_expression)
            )
        elif token in _CLOSERS and self.open:
            opener, closed_block = self.open.pop()
            if closed_block:
                self.blocks.append((opener, token))
        self._after_block = closed_block or (self._after_block and token.type == "ELSE")
        self.last = token


class Layout(PostLex):
    always_accept = ("_NL",)

    def __init__(self) -> None:
        self.brackets, self.deepest = Brackets(), 0

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        brackets = self.brackets = Brackets()
        for token in stream:
            last = brackets.last
            touches = last is not None and last.end_pos == token.start_pos
            if touches and last and last.isalpha() and (token[0].isalnum() or token[0] == "_"):
                raise RunTogether(last)
            if token.type != "_NL" or not brackets.in_expression:
                yield token
                brackets.feed(token)
                if len(brackets.open) > self.deepest:
                    raise TooDeep(token)
