"""One self-contained HTML page that draws programs. It loads nothing, and its policy says so."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from rewrite import registry
from rewrite.errors import RewriteError, printable
from rewrite.io import output
from rewrite.ir.graph import Graph, Op
from rewrite.ir.unit import Unit
from rewrite.sema import rule_ir as r
from rewrite.sema.module import Module, reach
from rewrite.view.changes import between_moments
from rewrite.view.comparison import Comparison, tally_text
from rewrite.view.history import History
from rewrite.view.scenes import Scenes, transfer_ends
from rewrite.view.snapshot import snapshot
from rewrite.view.summary import programs_of
from rewrite.view.words import counted, listed, one_line

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("fold.js", "draw.js", "viewport.js", "page.js")


def check_path(page: Path, *others: Path) -> None:
    """Before any work: the page must not take the place of a program."""
    suffix = page.suffix.lower()
    known = () if suffix == ".html" else registry.dialects()
    taken = [".rule", *(each for d in known for each in (d.suffix, *d.other_suffixes))]
    if suffix in taken or os.path.realpath(page) in map(os.path.realpath, others):
        hint = "give the page a name of its own, such as changes.html"
        raise RewriteError(f"--html {page} names a program or its rules", hint=hint)


def write(path: Path, text: str) -> None:
    output.write_files({path: text.encode()})


def diff_page(title: str, comparisons: Sequence[Comparison]) -> str:
    scenes = Scenes()
    for each in comparisons:
        notes = [tally_text(each.difference), *each.remarks]
        scenes.add_difference(("Programs", each.name), notes, each.difference, each.homes)
    return page_text(title, scenes)


def run_page(
    title: str, history: History, unit: Unit, module: Module, faults: Sequence[str] = ()
) -> str:
    """`faults` are what `--verify` found."""
    scenes = Scenes()
    ends = {name: history.first_and_last(graph) for name, graph in programs_of(unit).items()}
    if unit.parts:
        for heading, suffix in (("parts", ""), ("startup parts", "/startup")):
            parts = {name: ends[name + suffix][1] for name in unit.parts if name + suffix in ends}
            transfers = transfer_ends(history.transfers.found(), parts)
            note = f"{counted(len(parts), 'part')}, {counted(len(transfers), 'transfer')}"
            if parts:
                scenes.add_programs(("Result", heading), [note, *faults], parts, {}, transfers)
    else:
        for name, (first, last) in ends.items():
            difference = between_moments(first, last)
            scenes.add_difference(("Result", name), [tally_text(difference), *faults], difference)
    for step in history.steps:
        difference = between_moments(step.before, step.after)
        notes = [f"{counted(sum(step.fired.values()), 'firing')}: {tally_text(difference)}"]
        fired = list(filter(None, map({**module.notes, **module.rules}.get, step.fired)))
        notes += filter(None, (item.doc for item in fired))
        names = f"Steps in {step.program}", listed(list(step.fired), most=3)
        scenes.add_difference(names, notes, difference, rules=_texts(fired))
    return page_text(title, scenes)


def _texts(fired: Sequence[r.Item]) -> list[dict[str, str]]:
    """With the patterns and actions that they use. A file's folder is no part of a page."""
    used = [item for item in reach(*fired) if isinstance(item, r.NamedPattern | r.NamedAction)]
    spans = [item.span for item in (*fired, *sorted(used, key=lambda item: item.name.text))]
    return [
        {"place": f"{Path(span.source.name).name}:{span.line}", "text": printable(span.text)}
        for span in spans
    ]


def result_page(programs: Mapping[str, Graph], made: Collection[Op]) -> str:
    """Where the input is no longer at hand: the programs side by side, with the new ops marked."""
    scenes, nodes = Scenes(), {name: snapshot(graph) for name, graph in programs.items()}
    marks = {node: "added" for some in nodes.values() for node in some if node.origin in made}
    scenes.add_programs(("Result", "Result"), [f"{counted(len(marks), 'op')} made"], nodes, marks)
    return page_text("Result", scenes)


def page_text(title: str, scenes: Scenes) -> str:
    style, licence, layout = map(_asset, ("page.css", "dagre.LICENSE", "dagre.min.js"))
    layout = layout.partition("//# sourceMappingURL")[0]
    scripts = [f"/* dagre\n{licence}*/\n{layout}", *map(_asset, _SCRIPTS)]
    # With no `<` in it, no name from a model can end the element that holds the data.
    data = json.dumps(scenes.data(), separators=(",", ":")).replace("<", "\\u003c")
    allowed = " ".join(map(_fingerprint, scripts))
    return _asset("page.html").format(
        title=html.escape(one_line(title)),
        policy=f"default-src 'none'; style-src {_fingerprint(style)}; script-src {allowed}",
        style=style,
        data=data,
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")


def _fingerprint(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
