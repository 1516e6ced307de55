"""A rule file together with all that it uses."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from attrs import Factory, define

from rewrite.errors import Diagnostic, RewriteError, Source, Span, did_you_mean
from rewrite.io.files import read_source, shipped
from rewrite.syntax import tree as s
from rewrite.syntax.parser import parse_file

_Item = TypeVar("_Item", bound=s.Item)


@define
class Module:
    source: Source
    dialect: s.Name | None = None
    params: dict[str, s.Param] = Factory(dict)
    notes: dict[str, s.Note] = Factory(dict)
    defs: dict[str, s.Def] = Factory(dict)
    queries: dict[str, s.Query] = Factory(dict)
    rules: dict[str, s.Rule] = Factory(dict)
    pipelines: dict[str, s.Pipeline] = Factory(dict)
    packs: list[s.Name] = Factory(list)
    requirements: list[s.Require] = Factory(list)
    #: The folder of each file, for the paths that it names.
    folders: dict[Source, Path] = Factory(dict)

    def items(self) -> list[s.Item]:
        tables = self.params, self.notes, self.defs, self.queries, self.rules, self.pipelines
        return [item for table in tables for item in table.values()]


def load_module(source: Source, path: Path | None = None) -> Module:
    module, faults = read_module(source, path)
    if faults:
        raise RewriteError(faults)
    return module


def read_module(source: Source, path: Path | None = None) -> tuple[Module, list[Diagnostic]]:
    """The items that could be read, and what was wrong with the others."""
    loader = _Loader(Module(source), {path.resolve(): source} if path else {})
    loader.add_file(source, path.parent if path else Path())
    loader.name_rules_of_files()
    if loader.module.dialect is None and not loader.faults:
        hint = "begin the file with `dialect onnx`, `dialect paddle` or `dialect plain`"
        loader.faults.append(Diagnostic("no dialect is named", Span(source, 0, 0), hint))
    return loader.module, loader.faults


@define
class _Loader:
    module: Module
    seen: dict[Path, Source]
    faults: list[Diagnostic] = Factory(list)

    def add_file(self, source: Source, folder: Path) -> None:
        items, faults = parse_file(source)
        self.faults += faults
        self.module.folders[source] = folder
        for item in items:
            try:
                self._add(item, folder)
            except RewriteError as error:
                self.faults += error.diagnostics

    def _add(self, item: s.Item | s.Require, folder: Path) -> None:
        module = self.module
        match item:
            case s.DialectItem(name=name):
                if module.dialect is not None and module.dialect.text != name.text:
                    _clash("one rule file cannot serve two dialects", name, module.dialect)
                module.dialect = module.dialect or name
            case s.UseFile(name=name):
                self._use(name, folder)
            case s.UsePack(name=name):
                module.packs.append(name)
            case s.Require():
                module.requirements.append(item)
            case s.Param() if _repeats(item, module.params.get(item.name.text)):
                pass
            case s.Param():
                _enter(item, module.params, module.queries)
            case s.Query():
                _enter(item, module.queries, module.params)
            case s.Note():
                _enter(item, module.notes)
            case s.Def():
                _enter(item, module.defs)
            case s.Rule():
                _enter(item, module.rules)
            case s.Pipeline():
                _enter(item, module.pipelines)

    def name_rules_of_files(self) -> None:
        for step in (step for each in self.module.pipelines.values() for step in each.find(s.Fire)):
            try:
                step.rules = tuple(name for given in step.rules for name in self._rules_of(given))
            except RewriteError as error:
                self.faults += error.diagnostics
                step.rules = ()

    def _rules_of(self, name: s.Name) -> list[s.Name]:
        if not isinstance(name, s.FileName):
            return [name]
        path = self._find(name, self.module.folders[name.span.source]).resolve()
        if path not in self.seen:
            raise RewriteError(f"{name.text} is not in use", name.span, f'add: use "{name.text}"')
        rules = self.module.rules.values()
        return [s.Name(name.span, r.name.text) for r in rules if r.span.source is self.seen[path]]

    def _use(self, name: s.Name, folder: Path) -> None:
        path = self._find(name, folder)
        if path.resolve() not in self.seen:
            source = self.seen[path.resolve()] = read_source(path)
            self.add_file(source, path.parent)

    def _find(self, name: s.Name, folder: Path) -> Path:
        if not name.text.endswith(".rule") or "\0" in name.text:
            raise RewriteError("only a .rule file can be used", name.span)
        folders = [folder]
        if self.module.dialect is not None:
            folders.append(shipped("rules") / self.module.dialect.text)
        path = next((f / name.text for f in folders if _is_file(f / name.text)), None)
        if path is None:
            known = [file.name for f in folders for file in f.glob("*.rule")]
            hint = did_you_mean(name.text, known) or "the path starts at this file's folder"
            raise RewriteError(f"cannot find {name.text}", name.span, hint)
        return path


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _repeats(param: s.Param, earlier: s.Param | None) -> bool:
    """Two files may each declare a parameter that they share, if they spell it alike."""
    if earlier is None or earlier.span.source is param.span.source:
        return False
    one, other = (
        [part and part.span.text for part in (each.type, each.default)] for each in (param, earlier)
    )
    return one == other


def _enter(
    item: _Item, table: dict[str, _Item], *rivals: dict[str, s.Param] | dict[str, s.Query]
) -> None:
    for other in (table, *rivals):
        if item.name.text in other:
            _clash(f"`{item.name.text}` is defined twice", item.name, other[item.name.text].name)
    table[item.name.text] = item


def _clash(message: str, here: s.Name, first: s.Name) -> None:
    raise RewriteError([Diagnostic(message, here.span, related=((first.span, "first here"),))])
