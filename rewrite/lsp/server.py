"""The protocol's side of the language server, on pygls."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from rewrite import gc_pause
from rewrite.errors import Diagnostic, RewriteError, Span
from rewrite.lint.report import Finding
from rewrite.lsp import navigation
from rewrite.lsp.completion import offers
from rewrite.lsp.fixes import mend_for
from rewrite.lsp.hover import hover
from rewrite.lsp.project import Analysis, Project, place_of
from rewrite.plugins import run_plugin
from rewrite.syntax.formatter import formatted

_Item, _Symbol = lsp.CompletionItemKind, lsp.SymbolKind
_OFFER_KINDS = {"keyword": _Item.Keyword, "op": _Item.Class, "label": _Item.Property}
_OFFER_KINDS |= {"local": _Item.Variable, "field": _Item.Field, "file": _Item.File}
_OFFER_KINDS |= dict.fromkeys(("param", "let", "constant", "dialect"), _Item.Constant)
_SYMBOL_KINDS = {"pipeline": _Symbol.Module, "rule": _Symbol.Method, "test": _Symbol.Event}
_SYMBOL_KINDS |= dict.fromkeys(("param", "let"), _Symbol.Constant)
_SYMBOL_KINDS |= dict.fromkeys(("note", "flow"), _Symbol.Field)
#: Edits that come within this many seconds are checked once. The files that use one wait longer.
_OWN_DELAY, _OTHERS_DELAY = 0.005, 0.4


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("rewrite", version("oprewrite"))
        self.project = Project()
        self._uris: dict[Path, str] = {}
        self._analyses: dict[Path, Analysis] = {}
        self._findings: dict[Path, list[Finding]] = {}
        self._waiting: dict[Path, asyncio.TimerHandle] = {}
        self._plugins: set[Path] = set()

    def path_of(self, uri: str) -> Path:
        """A buffer that was never saved stands in the project's folder."""
        folder = next(iter(self.project.folders), Path())
        return Path(to_fs_path(uri) or folder / uri.replace("/", "_")).resolve()

    def analysis(self, uri: str) -> Analysis:
        path = self.path_of(uri)
        if path not in self._analyses:
            with gc_pause.paused():
                self._analyses[path] = self.project.analysis(path)
        return self._analyses[path]

    def findings(self, uri: str) -> list[Finding]:
        if (path := self.path_of(uri)) not in self._findings:
            with gc_pause.paused():
                self._findings[path] = self.analysis(uri).findings()
        return self._findings[path]

    # Positions. Sources have only \n for a line's end, and no byte-order mark.

    def at(self, params: Any) -> tuple[Analysis, int]:
        analysis = self.analysis(params.text_document.uri)
        return analysis, self.offset(analysis, params.position)

    def offset(self, analysis: Analysis, position: lsp.Position) -> int:
        lines = analysis.source.text.split("\n")[: position.line + 1]
        above, line = lines[:-1], lines[-1]
        units, column = self._mark(analysis.path, position.line), 0
        while column < len(line) and units < position.character:
            units += self.workspace.position_codec.client_num_units(line[column])
            column += 1
        return int(sum(map(len, above)) + len(above) + column)

    def range(self, span: Span) -> lsp.Range:
        def position(offset: int) -> lsp.Position:
            line, text = Span(span.source, offset, offset).line - 1, span.source.text
            before = text[text.rfind("\n", 0, offset) + 1 : offset]
            units = self.workspace.position_codec.client_num_units(before)
            return lsp.Position(line, units + self._mark(Path(span.source.name), line))

        return lsp.Range(position(span.start), position(span.end))

    def _mark(self, path: Path, line: int) -> int:
        has_mark = not line and self.project.texts.get(path, "").startswith("\ufeff")
        return int(self.workspace.position_codec.client_num_units("\ufeff")) * has_mark

    def location(self, span: Span) -> lsp.Location:
        path = place_of(span)[0]
        return lsp.Location(self._uris.get(path) or path.as_uri(), self.range(span))

    # Diagnostics

    def changed(self, uri: str, is_open: bool = True) -> None:
        path = self.path_of(uri)
        if is_open:
            self.project.texts[path] = self.workspace.get_text_document(uri).source
            self._uris[path] = uri
        else:
            self.project.texts.pop(path, None)
            self._uris.pop(path, None)
            self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))
        self.check_all(path)

    def check_all(self, first: Path | None = None) -> None:
        self._analyses.clear()
        self._findings.clear()
        for handle in self._waiting.values():
            handle.cancel()
        later = asyncio.get_running_loop().call_later
        self._waiting = {
            path: later(_OWN_DELAY if first in (path, None) else _OTHERS_DELAY, self._publish, uri)
            for path, uri in self._uris.items()
        }

    def _publish(self, uri: str) -> None:
        found = [each for _, each in self.diagnostics(uri)]
        number = self.workspace.get_text_document(uri).version
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, found, number))

    def diagnostics(self, uri: str) -> Iterator[tuple[Diagnostic, lsp.Diagnostic]]:
        """An error in a file that this one uses is shown at the top."""
        source = self.analysis(uri).source
        for finding in self.findings(uri):
            fault = finding.diagnostic
            span, related, message = fault.span, list(fault.related), fault.message
            if span is not None and span.source is not source:
                own = [each for each, _ in related if each.source is source]
                if fault.severity == "warning" and not own:
                    continue
                related.insert(0, (span, "here"))
                message = f"{Path(span.source.name).name}:{span.line}: {message}"
                span = own[0] if own else None
            yield (
                fault,
                lsp.Diagnostic(
                    self.range(span or Span(source, 0, 0)),
                    "\n".join(filter(None, [message, fault.hint])),
                    lsp.DiagnosticSeverity(1 if fault.severity == "error" else 2),
                    code=finding.check,
                    source="rewrite",
                    related_information=[
                        lsp.DiagnosticRelatedInformation(self.location(each), remark)
                        for each, remark in related
                    ],
                ),
            )

    def configure(self, settings: Any) -> None:
        """Only the editor's settings name plug-ins, so opening a project runs none of its code."""
        names = settings.get("plugins") if isinstance(settings, dict) else None
        folder = next(iter(self.project.folders), Path())
        for name in names if isinstance(names, list) else [names] * bool(names):
            if (path := (folder / str(name)).resolve()) in self._plugins:
                continue
            try:
                run_plugin(path)
                self._plugins.add(path)
            except (RewriteError, SystemExit) as error:
                self.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Error, str(error)))


_HANDLERS: list[tuple[str, Any, Callable[..., Any]]] = []


def _on(method: str, options: Any = None) -> Callable[[Callable[..., Any]], None]:
    return lambda handler: _HANDLERS.append((method, options, handler))


@_on(lsp.INITIALIZE)
def _initialize(server: Server, params: lsp.InitializeParams) -> None:
    uris = [each.uri for each in params.workspace_folders or ()] or [params.root_uri or ""]
    server.project.folders = [Path(path) for path in map(to_fs_path, uris) if path]
    server.configure(params.initialization_options)


@_on(lsp.WORKSPACE_DID_CHANGE_CONFIGURATION)
def _configured(server: Server, params: lsp.DidChangeConfigurationParams) -> None:
    server.configure(params.settings.get("rewrite") if isinstance(params.settings, dict) else None)
    server.check_all()


@_on(lsp.TEXT_DOCUMENT_DID_OPEN)
def _opened(server: Server, params: lsp.DidOpenTextDocumentParams) -> None:
    server.changed(params.text_document.uri)


@_on(lsp.TEXT_DOCUMENT_DID_CHANGE)
def _edited(server: Server, params: lsp.DidChangeTextDocumentParams) -> None:
    server.changed(params.text_document.uri)


@_on(lsp.TEXT_DOCUMENT_DID_CLOSE)
def _closed(server: Server, params: lsp.DidCloseTextDocumentParams) -> None:
    server.changed(params.text_document.uri, is_open=False)


@_on(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _files_changed(server: Server, params: lsp.DidChangeWatchedFilesParams) -> None:
    server.check_all()


@_on(lsp.TEXT_DOCUMENT_CODE_ACTION, lsp.CodeActionOptions([lsp.CodeActionKind.QuickFix]))
def _quick_fixes(server: Server, params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    uri, actions = params.text_document.uri, []
    for fault, shown in server.diagnostics(uri):
        mend = mend_for(fault)
        is_there = shown.range.start <= params.range.end and params.range.start <= shown.range.end
        if mend and is_there and mend[0].source is server.analysis(uri).source:
            edit = lsp.WorkspaceEdit({uri: [lsp.TextEdit(server.range(mend[0]), mend[1])]})
            kind, title = lsp.CodeActionKind.QuickFix, f"Change to `{mend[1]}`"
            actions.append(lsp.CodeAction(title, kind, [shown], is_preferred=True, edit=edit))
    return actions


@_on(lsp.TEXT_DOCUMENT_HOVER)
def _hover(server: Server, params: lsp.HoverParams) -> lsp.Hover | None:
    text = hover(*server.at(params))
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, text)) if text else None


@_on(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=[".", "(", '"']))
def _complete(server: Server, params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    return [
        lsp.CompletionItem(
            offer.text.rstrip(":="),
            kind=_OFFER_KINDS.get(offer.kind, _Item.Function),
            detail=offer.detail or offer.kind,
            insert_text=offer.text + " " * offer.text.endswith(":"),
            sort_text=f"{number:05}",
        )
        for number, offer in enumerate(offers(*server.at(params)))
    ]


@_on(lsp.TEXT_DOCUMENT_DEFINITION)
def _definition(server: Server, params: lsp.DefinitionParams) -> lsp.Location | None:
    span = navigation.definition(*server.at(params))
    return server.location(span) if span else None


@_on(lsp.TEXT_DOCUMENT_REFERENCES)
def _references(server: Server, params: lsp.ReferenceParams) -> list[lsp.Location]:
    analysis, offset = server.at(params)
    if (found := analysis.occurrence_at(offset)) is None:
        return []
    left_out = None if params.context.include_declaration else found.home and place_of(found.home)
    spans = navigation.references(server.project, analysis, found)
    return [server.location(span) for span in spans if place_of(span) != left_out]


@_on(lsp.TEXT_DOCUMENT_PREPARE_RENAME)
def _prepare_rename(server: Server, params: lsp.PrepareRenameParams) -> lsp.Range:
    return server.range(navigation.renamable(*server.at(params)).span)


@_on(lsp.TEXT_DOCUMENT_RENAME)
def _rename(server: Server, params: lsp.RenameParams) -> lsp.WorkspaceEdit:
    changes: dict[str, list[lsp.TextEdit]] = {}
    for span in navigation.renaming(server.project, *server.at(params), params.new_name):
        place = server.location(span)
        changes.setdefault(place.uri, []).append(lsp.TextEdit(place.range, params.new_name))
    return lsp.WorkspaceEdit(changes)


@_on(lsp.TEXT_DOCUMENT_FORMATTING)
def _format(server: Server, params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit]:
    analysis = server.analysis(params.text_document.uri)
    source = analysis.source
    if server.project.parsed(source).faults or (text := formatted(source)) == source.text:
        return []
    line_end = "\r\n" if "\r\n" in server.project.texts.get(analysis.path, "") else "\n"
    whole = server.range(Span(source, 0, len(source.text)))
    return [lsp.TextEdit(whole, text.replace("\n", line_end))]


@_on(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def _outline(server: Server, params: lsp.DocumentSymbolParams) -> list[lsp.DocumentSymbol]:
    module = server.analysis(params.text_document.uri).module
    items = filter(module.is_own, [*module.items(), *module.tests.values()]) if module else ()
    return [
        lsp.DocumentSymbol(
            item.name.span.text,
            _SYMBOL_KINDS.get(item.name.symbol.kind, _Symbol.Function),
            server.range(item.span),
            server.range(item.name.span),
            detail=item.name.symbol.kind,
        )
        for item in sorted(items, key=lambda item: item.span.start)
    ]


def serve(requests: BinaryIO, answers: BinaryIO) -> None:
    server = Server()

    def answering(handler: Callable[..., Any]) -> Callable[[Any], Any]:
        def answer(params: Any) -> Any:
            try:
                return handler(server, params)
            except RewriteError as error:
                failed = lsp.LSPErrorCodes.RequestFailed
                raise JsonRpcException(error.diagnostics[0].message, failed) from None

        return answer

    for method, options, handler in _HANDLERS:
        server.feature(method, options)(answering(handler))
    server.start_io(requests, answers)
