"""Runs every check on a rule file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from attrs import frozen

from rewrite.errors import Diagnostic, RewriteError, Span
from rewrite.io.files import read_source
from rewrite.lint.arity import wrong_counts
from rewrite.lint.checked_file import CheckedFile
from rewrite.lint.contradiction import contradictions
from rewrite.lint.dropped import dropped_attributes
from rewrite.lint.loops import loops
from rewrite.lint.overlap import overlaps
from rewrite.lint.partial import partial_replacements
from rewrite.lint.settings import bad_settings
from rewrite.lint.shadow import shadowed_rules
from rewrite.lint.spelling import misspellings
from rewrite.lint.unused import unused
from rewrite.loading import module_of
from rewrite.sema.loader import read_files
from rewrite.sema.resolve import source_order

CHECKS: dict[str, Callable[[CheckedFile], Iterable[Diagnostic]]] = {
    "spelling": misspellings,
    "arity": wrong_counts,
    "setting": bad_settings,
    "unused": unused,
    "dropped-attribute": dropped_attributes,
    "half-replaced": partial_replacements,
    "contradiction": contradictions,
    "shadowed": shadowed_rules,
    "overlap": overlaps,
    "loop": loops,
}
#: The check of a finding that kept some of the rules from being read at all.
UNREADABLE = "unreadable"


@frozen
class Finding:
    check: str
    diagnostic: Diagnostic


def findings_in(path: Path, entry: str | None) -> list[Finding]:
    """In source order. With an entry, rules that it never fires are only compiled."""
    return in_order(_findings(path, entry))


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    found: list[Finding] = []
    try:
        found.extend(findings)
    except RewriteError as error:
        found += [Finding(UNREADABLE, fault) for fault in error.diagnostics]
    # Several checks, or one by several ways, can come to the same thing.
    unique = {(f.diagnostic.span, f.diagnostic.message): f for f in found}
    return sorted(unique.values(), key=lambda finding: source_order(finding.diagnostic))


def _findings(path: Path, entry: str | None) -> Iterator[Finding]:
    files = read_files(read_source(path), path)
    yield from (Finding(UNREADABLE, fault) for fault in files.faults)
    if files.dialect is None:
        return
    module = module_of(files)
    yield from (Finding("compile", fault) for fault in module.diagnostics)
    file = CheckedFile(module, path, is_whole=not files.faults)
    is_sound = file.is_whole and all(f.severity == "warning" for f in module.diagnostics)
    if entry is not None and is_sound:
        file.narrow_to(module.needs(module.entry(entry)))
    yield from lints(file)


def lints(file: CheckedFile) -> Iterator[Finding]:
    for name, check in CHECKS.items():
        try:
            yield from (Finding(name, diagnostic) for diagnostic in check(file))
        except RecursionError:
            message = f"a rule is too large for the check `{name}`"
            yield Finding(name, Diagnostic(message, Span(file.module.source, 0, 0), "split it up"))
