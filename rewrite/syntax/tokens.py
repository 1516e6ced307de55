"""The one token stream. The parser, its error recovery, `fmt` and the colours all read it."""

from __future__ import annotations

import re
from collections.abc import Iterable

from attrs import define

CLOSER = {"(": ")", "[": "]", "{": "}"}
ITEM_KEYWORDS = frozenset(
    "dialect use param note def query rule pipeline pattern action flow test".split()
)
CONSTANTS = {"true": True, "false": False, "none": None}

_STRING = r'"(?:\\.|[^"\\\n])*+"'
_SINGLY_QUOTED = r"'(?:\\.|[^'\\\n])*+'"
_TEXT_BLOCK = r'"""(?s:.*?)"""'
#: In the braces of an f-string, strings take either quotes.
_FIELD = rf"""\{{(?:[^{{}}"'\n]|{_STRING}|{_SINGLY_QUOTED}|\{{[^{{}}\n]*\}})*+\}}"""
_FSTRING = rf'f"(?:\\.|\{{\{{|{_FIELD}|[^"\\\n])*+"'
#: The pieces between the quotes of an f-string.
FSTRING_PIECE = re.compile(
    rf"(?P<text>(?:\\.|\{{\{{|\}}\}}|[^{{}}\\])++)|(?P<field>{_FIELD})|(?P<stray>.)"
)

_TOKEN = re.compile(
    rf"(?P<fstring>{_FSTRING}) | (?P<string>{_TEXT_BLOCK} | {_STRING}) |"
    r"""(?P<name>[^\W\d]\w*(?:@\w+)*) | (?P<opener>[(\[{]) | (?P<closer>[)\]}]) | (?P<newline>\n)
      | (?P<symbol>\.\.\. | -> | => | [=!<>]= | \*\* | // | [-+*/%&|<>=?,:.])
      | (?P<number>[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)
      | (?P<comment>\#(?:[^\n]*\S)?) | (?P<stray>\S)""",
    re.VERBOSE,
)
_TOKEN_IN_FIELD = re.compile(rf"(?P<quoted>{_SINGLY_QUOTED}) | {_TOKEN.pattern}", re.VERBOSE)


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
        is_operand = self.kind in ("name", "string", "fstring", "number", "closer")
        return is_operand or self.text in ("?", "...", *CONSTANTS)


def scan(text: str) -> list[Token]:
    """All but the blanks. Any text has tokens."""
    tokens, line_start, begins_line = [], 0, True
    for found in _TOKEN.finditer(text):
        kind, start = found.lastgroup or "", found.start()
        tokens.append(Token(kind, found[0], start, start - line_start, begins_line))
        begins_line = kind == "newline"
        if begins_line or kind == "string":
            line_start = max(line_start, text.rfind("\n", start, found.end()) + 1)
    return tokens


def scan_field(text: str, start: int, end: int) -> list[Token]:
    """The tokens between the braces of an f-string."""
    found = _TOKEN_IN_FIELD.finditer(text, start, end)
    return [Token(each.lastgroup or "", each[0], each.start(), 0, False) for each in found]


def code_in(tokens: Iterable[Token]) -> list[Token]:
    return [token for token in tokens if token.kind not in ("comment", "newline")]
