"""Runs every check on a rule file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from attrs import frozen

from rewrite.engine.program import Program
from rewrite.errors import Diagnostic, RewriteError, Span
from rewrite.io.files import read_source
from rewrite.lint.arity import wrong_counts
from rewrite.lint.checked_file import Subject
from rewrite.lint.contradiction import contradictions
from rewrite.lint.dropped import dropped_attributes
from rewrite.lint.loops import loops
from rewrite.lint.overlap import overlaps
from rewrite.lint.settings import bad_settings
from rewrite.lint.shadow import shadowed_rules
from rewrite.lint.spelling import misspellings
from rewrite.lint.unused import unused
from rewrite.plugins import functions_for
from rewrite.registry import dialect_named
from rewrite.sema.module import Module, read_module

CHECKS: dict[str, Callable[[Subject], Iterable[Diagnostic]]] = {
    "spelling": misspellings,
    "arity": wrong_counts,
    "setting": bad_settings,
    "unused": unused,
    "dropped-attribute": dropped_attributes,
    "contradiction": contradictions,
    "shadowed": shadowed_rules,
    "overlap": overlaps,
    "loop": loops,
}
#: The check of a finding that kept some of the rules from being read at all.
UNREADABLE = "unreadable"
_DEFINED = re.compile(r"^\s*(?:param|note|def|query|rule|pipeline)\s+([\w.@]+)", re.M)


@frozen
class Finding:
    check: str
    diagnostic: Diagnostic


def findings_in(path: Path, entry: str | None) -> list[Finding]:
    """In source order. With an entry, rules that it never fires are only compiled."""
    found: list[Finding] = []
    try:
        found.extend(_findings(path, entry))
    except RewriteError as error:
        found += [Finding(UNREADABLE, fault) for fault in error.diagnostics]
    # Several checks, or one by several ways, can come to the same thing.
    unique = {(f.diagnostic.span, f.diagnostic.message): f for f in found}
    return sorted(unique.values(), key=_source_order)


def _findings(path: Path, entry: str | None) -> Iterator[Finding]:
    module, faults = read_module(read_source(path), path)
    yield from (Finding(UNREADABLE, fault) for fault in faults)
    if module.dialect is None:
        return
    dialect = dialect_named(module.dialect.text, module.dialect.span)()
    functions = functions_for(module, dialect)
    subject = Subject(module, path, dialect, functions, is_whole=not faults)
    try:
        program = Program(module, dialect, functions, traced=False)
    except RewriteError as error:
        lost = _lost_names(module)
        faults = [fault for fault in error.diagnostics if not _is_about(fault, lost)]
        yield from (Finding("compile", fault) for fault in faults)
    else:
        yield from (Finding("compile", warning) for warning in program.warnings)
        if entry is not None and subject.is_whole:
            subject.narrow_to(program.needs(program.entry(entry)))
    for name, check in CHECKS.items():
        try:
            yield from (Finding(name, diagnostic) for diagnostic in check(subject))
        except RecursionError:
            message = f"a rule is too large for the check `{name}`"
            yield Finding(name, Diagnostic(message, Span(module.source, 0, 0), "split it up"))


def _lost_names(module: Module) -> set[str]:
    """Those of the items that did not parse. That they are unknown is no further fault."""
    written = {name for source in module.folders for name in _DEFINED.findall(source.text)}
    return written - {item.name.text for item in module.items()}


def _is_about(fault: Diagnostic, names: set[str]) -> bool:
    return fault.span is not None and fault.span.text.rpartition(".")[2] in {
        name.rpartition(".")[2] for name in names
    }


def _source_order(finding: Finding) -> tuple[str, int]:
    span = finding.diagnostic.span
    return (span.source.name, span.start) if span else ("", 0)
