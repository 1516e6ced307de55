"""Finds the items, clauses and brackets of text that does not parse, so that reading can go on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

_MARK = re.compile(r""""(?:\\.|[^"\\\n])*"|#[^\n]*|(?P<mark>[][(){}\n])""")
_ITEM = re.compile(r"""[^\S\n]*(?:dialect|use|param|note|def|query|rule|pipeline) +[\w"]""")
_WORD = re.compile(r"([^\S\n]*)\w")
CLOSER = {"(": ")", "[": "]", "{": "}"}


def _marks(text: str) -> Iterator[tuple[int, str]]:
    """The brackets and newlines outside strings and comments."""
    return ((found.start(), found[0]) for found in _MARK.finditer(text) if found["mark"])


def item_ranges(text: str) -> list[tuple[int, int]]:
    """An item begins at its keyword, or at any word outside brackets that is not indented more."""
    starts, depth, indent = [0], 0, len(text)
    for at, mark in _marks("\n" + text):
        if mark != "\n":
            depth += 1 if mark in CLOSER else -1
            continue
        word = _WORD.match(text, at)
        if word and (_ITEM.match(text, at) or (depth <= 0 and len(word[1]) <= indent)):
            starts.append(at)
            depth, indent = 0, len(word[1])
    return [(start, end) for start, end in pairwise([*starts, len(text)]) if start < end]


def unclosed(text: str) -> set[int]:
    """Where the brackets stand that have no partner."""
    around: list[tuple[int, str]] = []
    found: set[int] = set()
    for at, mark in _marks(text):
        if mark in CLOSER:
            around.append((at, CLOSER[mark]))
        elif mark != "\n":
            while around and around[-1][1] != mark:
                found.add(around.pop()[0])
            del around[-1:]
    return found | {at for at, _ in around}


def without_clause(text: str, at: int) -> str | None:
    """An item's text with the clause at a fault blanked out; None if its extent is in doubt."""
    if unclosed(text):
        return None
    start, around = 0, list[str]()
    for position, mark in _marks(text):
        if mark in CLOSER:
            around.append(mark)
        elif mark != "\n":
            del around[-1:]
        elif set(around) == {"{"} and not text[start:position].rstrip().endswith(","):
            if position >= at:
                clause = text[start:position]
                if not start or not clause.strip() or clause.count("{") != clause.count("}"):
                    return None
                return text[:start] + " " * len(clause) + text[position:]
            start = position + 1
    return None
