"""Definitions, references and renaming, across the files that `use` each other."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rewrite.errors import RewriteError, Span
from rewrite.io.files import shipped
from rewrite.lsp.project import Analysis, Project, place_of
from rewrite.sema.occurrences import Occurrence

_NAME = re.compile(r"[^\W\d]\w*")


def definition(analysis: Analysis, offset: int) -> Span | None:
    if found := analysis.occurrence_at(offset):
        return found.home
    for use in analysis.files.names.uses:
        if use.span and use.user is analysis.source and use.span.start <= offset <= use.span.end:
            return Span(use.used, 0, 0)
    return None


def references(project: Project, analysis: Analysis, found: Occurrence) -> list[Span]:
    """With the definitions."""
    if found.home is None:
        return [each.span for each in analysis.occurrences if each.symbol is found.symbol]
    return _spans_in(_concerned(project, analysis, found), place_of(found.home))


def _concerned(project: Project, analysis: Analysis, found: Occurrence) -> list[Analysis]:
    others = () if found.symbol.is_local else project.that_mention(found.span.text, analysis.path)
    return [analysis, *others]


def _spans_in(analyses: Sequence[Analysis], home: tuple[Path, int]) -> list[Span]:
    alike = (x for each in analyses for x in each.occurrences if x.home and x.home.start == home[1])
    spans = {place_of(x.span): x.span for x in alike if x.home and place_of(x.home) == home}
    return [spans[place] for place in sorted(spans)]


def renamable(analysis: Analysis, offset: int) -> Occurrence:
    found, rules = analysis.occurrence_at(offset), shipped("rules")
    if found is None or found.home is None:
        raise RewriteError("only a name that a rule file defines can be renamed")
    if place_of(found.home)[0].is_relative_to(rules) and not analysis.path.is_relative_to(rules):
        raise RewriteError(f"`{found.span.text}` is defined in a shipped file")
    return found


def renaming(project: Project, analysis: Analysis, offset: int, name: str) -> list[Span]:
    """The spans that take the new name. It is refused if the files would mean something else."""
    found = renamable(analysis, offset)
    assert found.home is not None
    words = name.split(".") if found.symbol.kind == "pipeline" else [name]
    if name == "_" or not all(map(_NAME.fullmatch, words)):
        raise RewriteError(f"`{name}` is not a name")
    before = _concerned(project, analysis, found)
    for fault in (fault for each in before for fault in each.files.faults):
        raise RewriteError(f"a use could be missed while there is an error at {fault.span}")
    spans, texts = _spans_in(before, place_of(found.home)), dict[Path, str]()
    for span in reversed(spans):
        text = texts.get(path := place_of(span)[0], span.source.text)
        texts[path] = text[: span.start] + name + text[span.end :]
    trial = project.with_texts(texts)
    for old, new in ((each, trial.analysis(each.path)) for each in before):
        errors = [[x for x in each.faults if x.severity == "error"] for each in (old, new)]
        if len(errors[1]) > len(errors[0]):
            raise RewriteError(f"with the name `{name}`: {errors[1][0].message}")
        if list(_bindings(old)) != list(_bindings(new)):
            raise RewriteError(f"`{name}` already means something else in {old.path.name}")
    return spans


def _bindings(analysis: Analysis) -> Iterator[int | None]:
    """For each name in the files, in order, the number of the name that defines it."""
    ordered = sorted(analysis.occurrences, key=lambda x: (x.span.source.name, x.span.start))
    numbers = {each.span: number for number, each in enumerate(ordered)}
    return (numbers.get(each.home) if each.home else None for each in ordered)
