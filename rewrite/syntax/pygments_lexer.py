"""The Pygments lexer for rule files. Pygments finds it by its entry point."""

from __future__ import annotations

from typing import Any

from pygments.lexer import RegexLexer, bygroups
from pygments.token import Whitespace, string_to_tokentype

from rewrite.syntax.colours import KINDS, PATTERNS


def _action(kinds: str | tuple[str | None, ...] | None) -> Any:
    if isinstance(kinds, tuple):
        return bygroups(*map(_action, kinds))  # type: ignore[no-untyped-call]
    return string_to_tokentype(KINDS[kinds][0]) if kinds else Whitespace


class RuleLexer(RegexLexer):
    name = "Rewrite rules"
    aliases = ["rule", "rewrite"]  # noqa: RUF012
    filenames = ["*.rule"]  # noqa: RUF012
    mimetypes = ["text/x-rewrite-rule"]  # noqa: RUF012
    tokens = {  # noqa: RUF012
        "root": [
            *((pattern, _action(kinds)) for pattern, kinds in PATTERNS),
            (r"\n|[^\S\n]+", Whitespace),
        ]
    }
