"""Errors as data: what went wrong, where, and the likely mend."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from attrs import field, frozen


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a model cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


@frozen(eq=False)
class Source:
    name: str
    text: str = field(repr=False)


@frozen
class Span:
    """A stretch of a source, as character offsets."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, with carets under the span."""
        line, column = self.source.text.split("\n")[self.line - 1], self.column - 1
        skipped = max(0, column - 80)
        line, column = line[skipped : column + 120], column - skipped
        before, marked = (
            printable(part).replace("\t", "    ")
            for part in (line[:column], line[column : column + self.end - self.start])
        )
        shown = printable(line).replace("\t", "    ")
        return f"  {shown}\n  {' ' * len(before)}{'^' * max(1, len(marked))}"


@frozen
class Diagnostic:
    message: str
    span: Span | None = None
    hint: str | None = None
    severity: Literal["error", "warning"] = "error"
    #: Other places that take part, each with a few words on how.
    related: tuple[tuple[Span, str], ...] = ()

    def __str__(self) -> str:
        lines = [f"{self.severity}: {self.message}"]
        if self.span is not None:
            lines = [f"{self.span}: {lines[0]}", self.span.excerpt()]
        for span, remark in self.related:
            lines += [f"{span}: note: {remark}", span.excerpt()]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return printable("\n".join(lines))


class RewriteError(Exception):
    """Bad rules, a bad program or bad parameters. `diagnostics` holds every fault found."""

    def __init__(
        self, problem: str | Iterable[Diagnostic], span: Span | None = None, hint: str | None = None
    ) -> None:
        found = [Diagnostic(problem, span, hint)] if isinstance(problem, str) else problem
        self.diagnostics = tuple(found)
        super().__init__("\n".join(map(str, self.diagnostics)))


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    by_lower_case = {candidate.lower(): candidate for candidate in sorted(known)}
    close = get_close_matches(name.lower(), by_lower_case, n=1)
    return f"did you mean `{by_lower_case[close[0]]}`?" if close else None


def first_line(error: BaseException) -> str:
    """Of what another library raised."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]
