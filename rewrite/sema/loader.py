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
from rewrite.sema.namespaces import Namespaces, Use
from rewrite.syntax.parser import Parsed, parse_file
from rewrite.syntax.tokens import code_in, scan
from rewrite.syntax.tree import Tree

#: `dialect any` serves the dialect of the file that uses it. By itself, it serves this one.
_ANY, _FOR_ANY = "any", "plain"
_RETIRED = "retired"


@define
class Files:
    source: Source
    #: The dialect's name, and where a file gives it.
    dialect: tuple[str, Span] | None = None
    #: The text of each of these spans is a name.
    packs: list[Span] = Factory(list)
    names: Namespaces = Factory(Namespaces)
    requirements: list[Tree] = Factory(list)
    #: Those of the file itself.
    tests: list[Tree] = Factory(list)
    #: The folder of each file, for the paths that it names.
    folders: dict[Source, Path] = Factory(dict)
    faults: list[Diagnostic] = Factory(list)
    #: The names of the items that did not parse.
    lost: set[str] = Factory(set)


class Reader:
    """Reads the files that others use. An editor has its own, for text that is not saved yet."""

    def source(self, path: Path, prefix: str) -> Source:
        """Each prefix needs a `Source` of its own."""
        return read_source(path)

    def parsed(self, source: Source) -> Parsed:
        return parse_file(source)


def read_files(source: Source, path: Path | None, reader: Reader | None = None) -> Files:
    files = Files(source)
    loader = _Loader(files, path.parent if path else Path(), reader or Reader())
    loader.add_file(source, path, "")
    loader.add_retired()
    files.faults += files.names.settle()
    loader.name_rules_of_files()
    if files.dialect is None and not files.faults:
        *others, last = (f"`dialect {name}`" for name in registry.dialect_names())
        hint = f"begin the file with {', '.join(others)} or {last}"
        files.faults.append(Diagnostic("no dialect is named", Span(source, 0, 0), hint))
    return files


@define
class _Loader:
    files: Files
    home: Path
    reader: Reader
    #: A file is read once for each prefix that it is used under.
    seen: dict[tuple[Path, str], Source] = Factory(dict)
    reading: list[Path] = Factory(list)
    #: For a file that only uses others, those others.
    forwards: dict[Source, list[Source]] = Factory(dict)

    def add_file(self, source: Source, path: Path | None, prefix: str) -> None:
        files, parsed, whole = self.files, self.reader.parsed(source), (path or Path()).resolve()
        files.faults += parsed.faults
        files.lost |= parsed.lost
        files.folders[source] = path.parent if path else Path()
        files.names.prefixes[source], self.seen[whole, prefix] = prefix, source
        if whole.is_relative_to(shipped("rules")):
            files.names.shipped.add(source)
        self.reading.append(whole)
        only_uses = all(item.kind in ("dialect", "use") for item in parsed.items)
        # The dialect says where used files are looked for, wherever in the file it stands.
        for item in sorted(parsed.items, key=lambda item: item.kind != "dialect"):
            try:
                self._add(item)
                if item.kind == "use" and only_uses:
                    self.forwards.setdefault(source, []).append(files.names.uses[-1].used)
            except RewriteError as error:
                files.faults += error.diagnostics
        self.reading.pop()

    def add_retired(self) -> None:
        """Items that a shipped file no longer needs stay within reach of the files that use it."""
        names, rules = self.files.names, shipped("rules")
        if self.files.source in names.shipped and self.home.resolve().parent != rules / _RETIRED:
            return
        done: set[Source] = set()
        while pending := [(key, s) for key, s in self.seen.items() if s in names.shipped - done]:
            for (path, prefix), source in pending:
                done.add(source)
                if path.is_relative_to(rules / _RETIRED):
                    names.retired.add(source)
                elif _is_file(retired := rules / _RETIRED / path.relative_to(rules)):
                    names.uses.append(Use(source, self._read(retired, prefix)))

    def _add(self, item: Tree) -> None:
        files, name = self.files, item.children[0]
        if item.kind == "dialect":
            self._name_dialect(name)
        elif item.kind == "use":
            self._use(*item.children)
        elif item.kind == "use_pack":
            files.packs.append(name.span)
        elif item.kind == "require":
            files.requirements.append(item)
        elif item.kind != "test":
            files.names.definitions.append(item)
        elif item.span.source is files.source:
            files.tests.append(item)

    def _name_dialect(self, name: Tree) -> None:
        files = self.files
        if files.dialect is None:
            files.dialect = _FOR_ANY if name.value == _ANY else name.value, name.span
        elif name.value not in (_ANY, files.dialect[0]):
            hint = "a file that names no dialect's ops can begin with `dialect any`"
            related = ((files.dialect[1], "first here"),)
            message = "one rule file cannot serve two dialects"
            raise RewriteError([Diagnostic(message, name.span, hint, related=related)])

    def _use(self, name: Tree, alias: Tree | None, left_out: Tree | None) -> None:
        names, user, path = self.files.names, name.span.source, self._find(name)
        if alias and path.resolve() in self.reading:
            raise RewriteError(f"{name.value} would be a part of itself", alias.span)
        used = self._read(path, names.prefixes[user] + (f"{alias.value}." if alias else ""))
        names.uses.append(Use(user, used, left_out.children if left_out else (), name.span))

    def _read(self, path: Path, prefix: str) -> Source:
        if (path.resolve(), prefix) not in self.seen:
            self.add_file(self.reader.source(path, prefix), path, prefix)
        return self.seen[path.resolve(), prefix]

    def name_rules_of_files(self) -> None:
        """In `once` and `repeat`, a file's name stands for all its rules."""
        pipelines = (item for item in self.files.names.items.values() if item.kind == "pipeline")
        for rules in (tree for each in pipelines for tree in each.walk() if tree.kind == "rules"):
            rules.value = rules.value or rules.children  # As written, should it be read again.
            try:
                rules.children = [name for each in rules.value for name in self._rules_of(each)]
            except RewriteError as error:
                self.files.faults += error.diagnostics
                rules.children = []

    def _rules_of(self, name: Tree) -> list[Tree]:
        if name.kind == "name":
            return [name]
        names, path = self.files.names, self._find(name).resolve()
        prefix = names.prefixes[name.span.source]
        used = [s for (p, under), s in self.seen.items() if p == path and under.startswith(prefix)]
        if not used:
            raise RewriteError(f"{name.value} is not in use", name.span, f'add: use "{name.value}"')
        source = self.seen.get((path, prefix), used[0])
        rules = names.rules_of(self.forwards.get(source, [source]))
        return [
            Tree("name", [], rule.removeprefix(prefix), name.span)
            for rule in rules
            if ("rule", rule) in names.items
        ]

    def _find(self, name: Tree) -> Path:
        if not name.value.endswith(".rule") or "\0" in name.value:
            raise RewriteError("only a .rule file can be used", name.span)
        rules, beside = shipped("rules"), self.files.folders[name.span.source]
        folders = [beside, rules / "common"]
        if self.files.dialect is not None:
            folders.insert(1, rules / self.files.dialect[0])
        if beside.resolve() == rules / "common":
            folders.append(self.home)  # A dialect that is not shipped has its vocabulary there.
        elif beside.resolve().parent == rules / _RETIRED:
            del folders[0]  # Its neighbours there come with the files that they were part of.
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
