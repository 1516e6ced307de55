"""Every place at which a module's files define or use each name."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import frozen

from rewrite.errors import Span
from rewrite.sema import rule_ir as r
from rewrite.sema.loader import Files
from rewrite.sema.module import Module


@frozen
class Occurrence:
    #: Of the name itself, less any prefix.
    span: Span
    symbol: r.Symbol
    #: The first definition, by which the symbol is known in all modules. None if no file has one.
    home: Span | None


def occurrences(module: Module, files: Files) -> list[Occurrence]:
    items = [*module.items(), *module.tests.values(), *module.requirements]
    found: dict[Span, Occurrence] = {}
    for symbol, extra in _of_items(module, files):
        home = next(iter(symbol.definitions), None)
        for span in (*symbol.definitions, *symbol.uses, *extra):
            if name := _last_part(span, home.text if home else symbol.name):
                found.setdefault(name, Occurrence(name, symbol, home))
    # A pattern or an action has its own names. The copies in its uses are left out.
    for item in items:
        symbols = {name.symbol for name in item.find(r.Name) if name.symbol.is_local}
        for symbol in symbols:
            spans = (
                span for span in (*symbol.definitions, *symbol.uses) if _is_in(span, item.span)
            )
            own = sorted((x for x in spans if x.text == symbol.name), key=lambda x: x.start)
            home = next((span for span in own if span in symbol.definitions), None)
            found.update((x, Occurrence(x, symbol, home)) for x in own if home and x not in found)
    return list(found.values())


def _of_items(module: Module, files: Files) -> Iterator[tuple[r.Symbol, list[Span]]]:
    """With the uses that name an item from outside any expression."""
    labels = [each.span for test in module.tests.values() for each in test.params]
    left_out = [(name.span, use.user) for use in files.names.uses for name in use.left_out]
    for item in module.items():
        name = item.name.text
        extra = [span for span in labels if isinstance(item, r.Param) and span.text == name]
        extra += [x for x, user in left_out if files.names.full_name(x.text, user) == name]
        yield item.name.symbol, extra
    yield from ((symbol, []) for symbol in module.predefined.values())


def _last_part(span: Span, name: str) -> Span | None:
    is_named = span.text == name or span.text.endswith(f".{name}")
    return Span(span.source, span.end - len(name), span.end) if name and is_named else None


def _is_in(span: Span, whole: Span) -> bool:
    return span.source is whole.source and whole.start <= span.start < whole.end
