"""The one token stream. The parser, its error recovery, `fmt` and the colours all read it."""

from __future__ import annotations

import re
from collections.abc import Iterable

from attrs import define

CLOSER = {"(": ")", "[": "]", "{": "}"}
ITEM_KEYWORDS = frozenset("dialect use param note def query rule pipeline".split())
CONSTANTS = {"true": True, "false": False, "none": None}

_TOKEN = re.compile(
    r"""(?P<name>[^\W\d]\w*(?:@\w+)*) | (?P<opener>[(\[{]) | (?P<closer>[)\]}]) | (?P<newline>\n)
      | (?P<symbol>\.\.\. | -> | => | [=!<>]= | \*\* | // | [-+*/%&|<>=?,:.])
      | (?P<string>"(?:\\.|[^"\\\n])*") | (?P<number>[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)
      | (?P<comment>\#(?:[^\n]*\S)?) | (?P<stray>\S)""",
    re.VERBOSE,
)


@define(eq=False)
class Token:
    #: A group of the expression above. Keywords are contextual, so it is the parser that turns a
    #: `name` into a `keyword`. It also fills in the fields that have defaults.
    kind: str
    text: str
    start: int
    column: int
    begins_line: bool
    begins_clause: bool = False
    #: Of a bracket: the other one, and whether the two hold clauses.
    partner: Token | None = None
    of_block: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def ends_operand(self) -> bool:
        is_operand = self.kind in ("name", "string", "number", "closer")
        return is_operand or self.text in ("?", "...", *CONSTANTS)


def scan(text: str) -> list[Token]:
    """All but the blanks. Any text has tokens."""
    tokens, line_start, begins_line = [], 0, True
    for found in _TOKEN.finditer(text):
        kind, start = found.lastgroup or "", found.start()
        tokens.append(Token(kind, found[0], start, start - line_start, begins_line))
        begins_line = kind == "newline"
        if begins_line:
            line_start = start + 1
    return tokens


def code_in(tokens: Iterable[Token]) -> list[Token]:
    return [token for token in tokens if token.kind not in ("comment", "newline")]
