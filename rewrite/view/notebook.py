"""How rules and results show at a prompt and in Jupyter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

from rewrite.engine.log import Event
from rewrite.engine.program import Program
from rewrite.ir.unit import Unit
from rewrite.view.catalog import descriptions
from rewrite.view.summary import firings, programs_of
from rewrite.view.words import counted, listed, one_line

#: A notebook keeps its outputs, so a larger program is only summarised.
_MOST_DRAWN = 5000


def rules_text(program: Program) -> str:
    name = program.entry_name or program.module.source.name
    count = counted(len(program.module.rules), "rule")
    return one_line(f"<Rules {name}: dialect {program.dialect.name}, {count}>")


def result_text(unit: Unit, log: Sequence[Event]) -> str:
    return one_line(f"<Result: {_outcome(unit, log)}>")


def _outcome(unit: Unit, log: Sequence[Event]) -> str:
    sizes = [f"{name} has {counted(len(graph), 'op')}" for name, graph in programs_of(unit).items()]
    refused = sum(event.kind == "refused" for event in log)
    counts = counted(sum(firings(log).values()), "firing") + f", {refused} refused" * bool(refused)
    return f"{counts}; {listed(sizes)}"


def rules_html(program: Program) -> str:
    pieces = []
    for each in descriptions(program):
        params = [
            (param["name"], param["type"], param["default"] or "required", param["purpose"])
            for param in each["params"]
        ]
        name, dialect, purpose = (_text(each[key]) for key in ("name", "dialect", "purpose"))
        pieces += [
            f"<p><b>{name}</b> ({dialect}) {purpose}</p>",
            _table(("Parameter", "Type", "Default", ""), params),
            _table(("Rule", ""), [(rule["name"], rule["purpose"]) for rule in each["rules"]]),
        ]
    return "".join(pieces)


def result_html(unit: Unit, log: Sequence[Event]) -> str:
    fired = [(rule, f"{count:,}") for rule, count in firings(log).items()]
    text = f"<p>{_text(_outcome(unit, log))}</p>{_table(('Rule', 'Firings'), fired)}"
    programs = programs_of(unit)
    if sum(map(len, programs.values())) > _MOST_DRAWN:
        return f"{text}<p>To see a program of this size, use <code>rewrite apply --html</code>.</p>"
    from rewrite.view.page import result_page

    page = result_page(programs, {op for event in log for op in event.made})
    frame = 'sandbox="allow-scripts" title="The result" style="width:100%;height:560px;border:0"'
    return f'{text}<iframe {frame} srcdoc="{escape(page)}"></iframe>'


def _table(heads: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        inner = (f'<{tag} style="text-align:left">{_text(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(inner)}</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return f"<table>{row('th', heads)}{body}</table>" if rows else ""


def _text(text: str) -> str:
    return escape(one_line(text))
