"""Parses a rule file and all that it uses, and gathers their items by name."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from attrs import Factory, define, frozen

from rewrite import registry
from rewrite.errors import Diagnostic, RewriteError, Source, Span, did_you_mean
from rewrite.io.files import read_source, shipped
from rewrite.syntax.parser import parse_file
from rewrite.syntax.tokens import code_in, scan
from rewrite.syntax.tree import Tree

_KINDS = {"define": "def", "short_rule": "rule"}
#: These two are both read by a bare name.
_RIVALS = {"param": "query", "query": "param"}


@define
class Files:
    source: Source
    #: The text of each of these spans is a name.
    dialect: Span | None = None
    packs: list[Span] = Factory(list)
    #: By kind and name.
    items: dict[tuple[str, str], Tree] = Factory(dict)
    requirements: list[Tree] = Factory(list)
    #: The folder of each file, for the paths that it names.
    folders: dict[Source, Path] = Factory(dict)
    faults: list[Diagnostic] = Factory(list)
    #: The names of the items that did not parse.
    lost: set[str] = Factory(set)


def read_files(source: Source, path: Path | None) -> Files:
    loader = _Loader(Files(source), {path.resolve(): source} if path else {})
    loader.add_file(source, path.parent if path else Path())
    loader.name_rules_of_files()
    if loader.files.dialect is None and not loader.files.faults:
        *others, last = (f"`dialect {name}`" for name in registry.dialect_names())
        hint = f"begin the file with {', '.join(others)} or {last}"
        loader.files.faults.append(Diagnostic("no dialect is named", Span(source, 0, 0), hint))
    return loader.files


@define
class _Loader:
    files: Files
    seen: dict[Path, Source]
    #: For a file that only uses others, those others.
    forwards: dict[Source, list[Source]] = Factory(dict)

    def add_file(self, source: Source, folder: Path) -> None:
        parsed = parse_file(source)
        self.files.faults += parsed.faults
        self.files.lost |= parsed.lost
        self.files.folders[source] = folder
        only_uses = all(item.kind in ("dialect", "use") for item in parsed.items)
        for item in parsed.items:
            try:
                self._add(item, folder)
                if item.kind == "use" and only_uses:
                    used = self.seen[self._find(item.children[0], folder).resolve()]
                    self.forwards.setdefault(source, []).append(used)
            except RewriteError as error:
                self.files.faults += error.diagnostics

    def _add(self, item: Tree, folder: Path) -> None:
        files, name, kind = self.files, item.children[0], _KINDS.get(item.kind, item.kind)
        if kind == "dialect":
            if files.dialect is not None and files.dialect.text != name.value:
                raise _clash("one rule file cannot serve two dialects", name.span, files.dialect)
            files.dialect = files.dialect or name.span
        elif kind == "use":
            path = self._find(name, folder)
            if path.resolve() not in self.seen:
                source = self.seen[path.resolve()] = read_source(path)
                self.add_file(source, path.parent)
        elif kind == "use_pack":
            files.packs.append(name.span)
        elif kind == "require":
            files.requirements.append(item)
        else:
            key, rival = (kind, name.value), (_RIVALS.get(kind, kind), name.value)
            earlier = files.items.get(key) or files.items.get(rival)
            if earlier is not None and not _repeats(item, earlier):
                raise _clash(
                    f"`{name.value}` is defined twice", name.span, earlier.children[0].span
                )
            files.items.setdefault(key, item)

    def name_rules_of_files(self) -> None:
        """In `once` and `repeat`, a file's name stands for all its rules."""
        pipelines = (item for item in self.files.items.values() if item.kind == "pipeline")
        for rules in (tree for each in pipelines for tree in each.walk() if tree.kind == "rules"):
            try:
                rules.children = [name for each in rules.children for name in self._rules_of(each)]
            except RewriteError as error:
                self.files.faults += error.diagnostics
                rules.children = []

    def _rules_of(self, name: Tree) -> list[Tree]:
        if name.kind == "name":
            return [name]
        source = self.seen.get(self._find(name, self.files.folders[name.span.source]).resolve())
        if source is None:
            raise RewriteError(f"{name.value} is not in use", name.span, f'add: use "{name.value}"')
        sources = self.forwards.get(source, [source])
        found = (key for key, item in self.files.items.items() if item.span.source in sources)
        return [Tree("name", [], rule, name.span) for kind, rule in found if kind == "rule"]

    def _find(self, name: Tree, folder: Path) -> Path:
        if not name.value.endswith(".rule") or "\0" in name.value:
            raise RewriteError("only a .rule file can be used", name.span)
        folders = [folder]
        if self.files.dialect is not None:
            folders.append(shipped("rules") / self.files.dialect.text)
        path: Path | None = next(
            (f / name.value for f in folders if _is_file(f / name.value)), None
        )
        if path is None:
            known = [file.name for f in folders for file in f.glob("*.rule")]
            hint = did_you_mean(name.value, known) or "the path starts at this file's folder"
            raise RewriteError(f"cannot find {name.value}", name.span, hint)
        return path


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _repeats(item: Tree, earlier: Tree) -> bool:
    """Two files may each declare a parameter that they share, if they spell it alike."""
    one, other = ([part and part.span.text for part in each.children] for each in (item, earlier))
    apart = item.span.source is not earlier.span.source
    return item.kind == earlier.kind == "param" and apart and one == other


def _clash(message: str, here: Span, first: Span) -> RewriteError:
    return RewriteError([Diagnostic(message, here, related=((first, "first here"),))])


def doc_of(item: Tree) -> str:
    """The `##` lines just above."""
    text, lines = item.span.source.text, list[str]()
    end = text.rfind("\n", 0, item.span.start)
    while end >= 0 and (line := text[text.rfind("\n", 0, end) + 1 : end]).lstrip().startswith("##"):
        lines.append(line.strip().removeprefix("##").strip())
        end -= len(line) + 1
    return " ".join(reversed(lines))


def pipeline_docs(source: Source) -> Iterator[tuple[str, str]]:
    """Each pipeline's name and description. This needs no dialect."""
    for item in parse_file(source).items:
        if item.kind == "pipeline":
            yield item.children[0].value, doc_of(item)


@frozen
class Outline:
    """What can be told of a file from its tokens, even if it does not parse."""

    uses: frozenset[str]
    has_pipeline: bool
    words: frozenset[str]


@lru_cache(maxsize=256)  # Checking a folder asks for each file many times.
def outline_of(text: str) -> Outline:
    code = code_in(scan(text))
    heads = [(first.text, second.text) for first, second in pairwise(code) if first.begins_line]
    uses = frozenset(name.strip('"') for keyword, name in heads if keyword == "use")
    has_pipeline = any(keyword == "pipeline" for keyword, _ in heads)
    return Outline(uses, has_pipeline, frozenset(token.text for token in code))
