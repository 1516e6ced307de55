"""What could be typed at a place."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import frozen

from rewrite import registry
from rewrite.eval.prelude import prelude_for
from rewrite.io.files import shipped
from rewrite.ir.types import DTYPES
from rewrite.lsp.hover import labels_of
from rewrite.lsp.project import Analysis
from rewrite.plugins import functions_for
from rewrite.sema import rule_ir as r
from rewrite.sema.cursor import Cursor, cursor_at
from rewrite.sema.module import Module

#: The kinds of items that these clauses name. No expression names a rule or a pipeline.
_NAMED = {
    "once": ("rule",),
    "repeat": ("rule",),
    "run": ("pipeline",),
    "solve": ("flow",),
    "apply": ("rule", "pipeline"),
    "with": ("param",),
}
_IN_EXPRESSIONS = ("param", "let", "def", "query", "pattern", "action")


@frozen
class Offer:
    text: str
    #: Such as `keyword`, `op`, `label`, `local`, or the kind of an item.
    kind: str
    detail: str = ""


def offers(analysis: Analysis, offset: int) -> list[Offer]:
    """The likeliest come first. The editor narrows them to what has been typed."""
    cursor = cursor_at(analysis.source.text, offset)
    found = _offers(analysis, cursor) if cursor else ()
    return list({offer.text: offer for offer in reversed(list(found))}.values())[::-1]


def _offers(analysis: Analysis, cursor: Cursor) -> Iterator[Offer]:
    module = analysis.module
    if cursor.in_string:
        folders = [analysis.path.parent, shipped("rules") / "common"]
        folders += [shipped("rules") / module.dialect.name] if module else []
        files = (file for folder in folders for file in sorted(folder.glob("*.rule")))
        if cursor.clause in ("use", "once", "repeat"):
            yield from (Offer(file.name, "file") for file in files if file != analysis.path)
        return
    if cursor.clause == "dialect":
        yield from (Offer(name, "dialect") for name in (*registry.dialect_names(), "any"))
    elif module is not None and cursor.takes_name:
        yield from _names(module, cursor)
    if not cursor.owner:
        yield from (Offer(word, "keyword") for word in cursor.keywords)


def _names(module: Module, cursor: Cursor) -> Iterator[Offer]:
    dialect, owner = module.dialect, cursor.owner
    kinds = _NAMED.get(cursor.clause, _IN_EXPRESSIONS)
    items = [x for x in module.items() if x.span.source not in module.retired]
    named = [
        _offer(x, owner)
        for x in items
        if x.name.symbol.kind in kinds and x.name.text.startswith(owner)
    ]
    if cursor.clause in _NAMED:
        yield from named
        return
    ops = [*(dialect.op_types() or ()), *dialect.expected_ops(f"{owner}_")]
    named += [Offer(name.removeprefix(owner), "op") for name in ops if name.startswith(owner)]
    prelude = prelude_for(dialect, functions_for((), dialect))
    if owner:
        yield from named
        fields = [*sorted(prelude.fields), *dialect.value_fields(), *prelude.methods]
        yield from (_offer(note, "") for note in module.notes.values() if not named)
        yield from (Offer(name, "field") for name in fields if not named)
        return
    labels = labels_of(dialect, cursor.callees, cursor.in_results)
    yield from (Offer(label, "label", detail) for label, detail in labels.items())
    yield from (Offer(name, "local") for name in cursor.names)
    yield from named
    yield from (Offer(name, "function") for name in (*prelude.plug_ins, *prelude.built_ins))
    yield from (Offer(name, "constant") for name in (*dialect.settings(), *prelude.values, *DTYPES))


def _offer(item: r.Item, owner: str) -> Offer:
    return Offer(item.name.text.removeprefix(owner), item.name.symbol.kind, item.doc)
