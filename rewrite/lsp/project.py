"""The rule files as the editor has them, saved or not, and what `sema` makes of each."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import frozen

from rewrite.errors import Diagnostic, RewriteError, Source, Span
from rewrite.io.files import read_source, source_of
from rewrite.lint.checked_file import CheckedFile
from rewrite.lint.report import UNREADABLE, Finding, in_order, lints
from rewrite.loading import module_of
from rewrite.sema.loader import Files, Reader, read_files
from rewrite.sema.module import Module
from rewrite.sema.occurrences import Occurrence, occurrences

#: Past so many folders, the search for files that use a name stops.
_MOST_FOLDERS = 5000
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")


@frozen(slots=False)
class Analysis:
    path: Path
    files: Files
    #: None without a dialect.
    module: Module | None

    @property
    def source(self) -> Source:
        return self.files.source

    @property
    def faults(self) -> list[Diagnostic]:
        return [*self.files.faults, *(self.module.diagnostics if self.module else ())]

    def findings(self) -> list[Finding]:
        found = [Finding(UNREADABLE, fault) for fault in self.files.faults]
        if self.module is not None:
            found += [Finding("compile", fault) for fault in self.module.diagnostics]
            file = CheckedFile(self.module, self.path, is_whole=not self.files.faults)
            # Other files' rules count only where this file says how they run together.
            own = [item for item in self.module.items() if self.module.is_own(item)]
            file.narrow_to({*own, *(needed for item in own for needed in item.needs)})
            found += in_order(lints(file))
        return in_order(found)

    @cached_property
    def occurrences(self) -> list[Occurrence]:
        return occurrences(self.module, self.files) if self.module else []

    def occurrence_at(self, offset: int) -> Occurrence | None:
        own = (each for each in self.occurrences if each.span.source is self.source)
        return next((each for each in own if each.span.start <= offset <= each.span.end), None)


def place_of(span: Span) -> tuple[Path, int]:
    """The same in all the modules that read the file."""
    return Path(span.source.name).resolve(), span.start


class Project(Reader):
    def __init__(self) -> None:
        self.folders: list[Path] = []
        #: The text of the files that are open.
        self.texts: dict[Path, str] = {}
        self._sources: dict[tuple[Path, str], Source] = {}
        self._parsed: dict[Source, Any] = {}

    def source(self, path: Path, prefix: str) -> Source:
        path = path.resolve()
        new = source_of(self.texts[path], str(path)) if path in self.texts else read_source(path)
        old = self._sources.get((path, prefix))
        if old is not None and old.text == new.text:
            return old
        self._parsed.pop(old or new, None)
        self._sources[path, prefix] = new
        return new

    def parsed(self, source: Source) -> Any:
        if source not in self._parsed:
            self._parsed[source] = super().parsed(source)
        return self._parsed[source]

    def analysis(self, path: Path) -> Analysis:
        files = read_files(self.source(path, ""), path, self)
        try:
            return Analysis(path, files, module_of(files) if files.dialect else None)
        except RewriteError as error:  # An unknown dialect, or pack.
            files.faults += error.diagnostics
            return Analysis(path, files, None)

    def that_mention(self, word: str, beside: Path) -> Iterator[Analysis]:
        """Of the open files, those in the project's folders, and those beside this one."""
        paths = dict.fromkeys([*self.texts, *beside.parent.glob("*.rule"), *self._rule_files()])
        for path in dict.fromkeys(each.resolve() for each in paths):
            with suppress(RewriteError):
                if word in self.source(path, "").text:
                    yield self.analysis(path)

    def _rule_files(self) -> Iterator[Path]:
        for top in self.folders:
            for _, (folder, inner, names) in zip(range(_MOST_FOLDERS), os.walk(top), strict=False):
                inner[:] = [name for name in inner if name[0] != "." and name not in _NOT_SEARCHED]
                yield from (Path(folder, name) for name in names if name.endswith(".rule"))

    def with_texts(self, texts: dict[Path, str]) -> Project:
        other = Project()
        other.folders, other.texts = self.folders, self.texts | texts
        return other
