"""The Pygments lexer for rule files. Pygments finds it by its entry point."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pygments.lexer import Lexer
from pygments.token import Comment, Error, Keyword, Name, Number, Operator, String, Token

from rewrite.syntax.colours import coloured

_TYPES = {
    "doc": String.Doc,
    "comment": Comment.Single,
    "string": String.Double,
    "number": Number,
    "constant": Keyword.Constant,
    "item": Keyword.Declaration,
    "keyword": Keyword,
    "word": Operator.Word,
    "type": Keyword.Type,
    "defined": Name.Class,
    "call": Name.Function,
    "port": Name.Tag,
    "attribute": Name.Attribute,
    "wildcard": Name.Builtin.Pseudo,
    "name": Name,
    "operator": Operator,
    "punctuation": Token.Punctuation,
    "newline": Token.Text.Whitespace,
    "stray": Error,
}


class RuleLexer(Lexer):
    name = "Rewrite rules"
    aliases = ["rule", "rewrite"]  # noqa: RUF012
    filenames = ["*.rule"]  # noqa: RUF012
    mimetypes = ["text/x-rewrite-rule"]  # noqa: RUF012

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        done = 0
        for token, colour in coloured(text):
            if done < token.start:
                yield done, Token.Text.Whitespace, text[done : token.start]
            yield token.start, _TYPES[colour], token.text
            done = token.end
        if done < len(text):
            yield done, Token.Text.Whitespace, text[done:]
