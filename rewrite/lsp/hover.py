"""What a name is, in Markdown: an op's schema, or an item's head and description."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence

from rewrite.eval.data import spelled
from rewrite.ir.dialect import Dialect, spec_of
from rewrite.ir.op_spec import Attr, OpSpec, Port
from rewrite.lsp.project import Analysis
from rewrite.sema import rule_ir as r
from rewrite.sema.cursor import cursor_at

_LOCALS = {"value": "a value", "op": "an op", "data": "data", "dim": "a dim"}
_MOST_LINES = 12


def hover(analysis: Analysis, offset: int) -> str | None:
    found = analysis.occurrence_at(offset)
    if found and found.symbol.kind != "unknown":
        return described(found.symbol)
    cursor, module = cursor_at(analysis.source.text, offset), analysis.module
    if cursor is None or module is None or not cursor.word:
        return None
    if cursor.mark and cursor.callees:
        labels = labels_of(module.dialect, cursor.callees, cursor.in_results)
        return _code(labels.get(cursor.word + cursor.mark, "")) or None
    name = cursor.owner + cursor.word
    items = {each.name.text: each for each in module.items()}
    if name in items:  # The item that it stands in does not parse.
        return described(items[name].name.symbol)
    spec = spec_for(module.dialect, name)
    return _code(schema_text(name, spec)) if spec else None


def spec_for(dialect: Dialect, op_type: str) -> OpSpec | None:
    spec = dialect.latest_spec(op_type) or spec_of(dialect, op_type)
    return spec or dialect.expected_ops(op_type).get(op_type)


def described(symbol: r.Symbol) -> str:
    if symbol.item is not None:
        lines = symbol.item.span.text.splitlines()
        is_block = isinstance(symbol.item, r.Routine | r.Flow)
        shown = [lines[0].removesuffix("{")] if is_block and len(lines) > 1 else lines
        shown = [*shown[:_MOST_LINES], "  ..."] if shown[_MOST_LINES:] else shown
        return "\n\n".join(filter(None, [_code("\n".join(shown)), _as_text(symbol.item.doc)]))
    if symbol.is_local:
        return f"`{symbol.name}`: {_LOCALS[symbol.kind]}"
    about = inspect.getdoc(symbol.function) if inspect.isfunction(symbol.function) else None
    return f"`{symbol.name}`: {symbol.kind}" + (f"\n\n{_as_text(about)}" if about else "")


def schema_text(name: str, spec: OpSpec) -> str:
    results = _ports_text(spec.results)
    attrs = [f"  {_attr_text(label, attr)}" for label, attr in spec.attrs.items() if not attr.minor]
    return "\n".join([f"{name}({_ports_text(spec.operands)}) -> ({results})", *attrs])


def labels_of(dialect: Dialect, op_types: Sequence[str], in_results: bool) -> dict[str, str]:
    """Each `Port:` and `attribute=` that may stand there, with its description."""
    found: dict[str, str] = {}
    for spec in filter(None, (spec_for(dialect, name) for name in op_types)):
        ports = spec.results if in_results else spec.operands
        found |= {f"{x.name}:": _ports_text([x]) for x in ports if dialect.has_ports}
        found |= {f"{n}=": _attr_text(n, x) for n, x in spec.attrs.items() if not in_results}
    return found


def _ports_text(ports: Sequence[Port]) -> str:
    return ", ".join(
        "*" * x.many + (x.name or "_") + "?" * x.optional
        for x in ports
        if not x.on_request or x.name
    )


def _attr_text(name: str, attr: Attr) -> str:
    default = "" if attr.default is None else f" = {spelled(attr.default)}"
    return f"{name}: {attr.kind or 'any'}{default}{' (required)' * attr.required}"


def _code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return text and f"{fence}rewrite\n{text}\n{fence}"


def _as_text(words: str) -> str:
    """A description may have code in backticks, and no links, images or tags."""
    return re.sub(r"(`[^`]*`)|([\[\]<>*_\\])", lambda found: found[1] or f"\\{found[2]}", words)
