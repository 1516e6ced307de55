"""Turns the hint of a diagnostic into an edit, where it names the right word."""

from __future__ import annotations

import re
from difflib import SequenceMatcher

from rewrite.errors import Diagnostic, Span

_MEANT = re.compile(r"(?:did you mean|^write) `([\w.@/-]+)`(?:\?|$)")


def mend_for(fault: Diagnostic) -> tuple[Span, str] | None:
    """A span may hold more than the wrong word, as `x.shpe` and `alpah=1` do."""
    meant = _MEANT.search(fault.hint or "")
    if meant is None or fault.span is None:
        return None
    span, right = fault.span, meant[1]
    pattern = r"[\w@]+(?:[./-][\w@]+)*" if re.search("[./-]", right) else r"[\w@]+"
    quoted = {name.rpartition(".")[2] for name in re.findall("`([^`]+)`", fault.message)}

    def likeness(word: re.Match[str]) -> tuple[bool, float]:
        return word[0] in quoted, SequenceMatcher(None, word[0].lower(), right.lower()).ratio()

    words = [word for word in re.finditer(pattern, span.text) if word[0] != right]
    wrong = max(words, key=likeness, default=None)
    return wrong and (
        Span(span.source, span.start + wrong.start(), span.start + wrong.end()),
        right,
    )
