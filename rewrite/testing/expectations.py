"""Runs a rule file's `test` items, and fills in what they expect."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from attrs import evolve, frozen

from rewrite.engine.log import Observer
from rewrite.engine.program import Program
from rewrite.errors import Diagnostic, RewriteError, Source, did_you_mean
from rewrite.eval.context import CONTEXT, Context
from rewrite.eval.expressions import compile_value
from rewrite.io.graph_printer import graph_text
from rewrite.io.graph_reader import Defaults
from rewrite.io.programs import read_text, read_unit
from rewrite.ir.graph import Graph
from rewrite.sema import rule_ir as r
from rewrite.sema.module import Module
from rewrite.view.comparison import compare, comparison_lines
from rewrite.view.summary import programs_of

_QUOTES = '"""'


@frozen
class Verdict:
    test: r.Test
    #: Empty if it passes.
    faults: Sequence[Diagnostic]
    #: For `--update`: the text that each program's `expect` should have, where it differs.
    results: Mapping[str, str]

    def __str__(self) -> str:
        head = f"test {self.test.name.text}: {'FAILED' if self.faults else 'passed'}"
        return "\n".join([head, *(textwrap.indent(str(fault), "  ") for fault in self.faults)])


def tests_of(program: Program) -> list[r.Test]:
    """Of a named pipeline or rule, those that apply it or a part of it."""
    tests = list(program.module.tests.values())
    if program.entry_name is None:
        return tests
    parts = {program.entry, *program.needs}
    return [test for test in tests if test.entry and test.entry.symbol.item in parts]


def run_test(module: Module, test: r.Test, params: Mapping[str, Any]) -> Verdict:
    """A test that cannot be run at all raises its error."""
    entry = test.entry.symbol.item if test.entry else module.entry(None)
    if isinstance(entry, r.Rule):
        entry = module.firing(r.Once if test.is_once else r.Repeat, [entry])
    program = Program(module, entry)
    before = _given(test, program)
    context = Context(before["main"], {})
    own = {each.label: compile_value(each.value)({CONTEXT: context}) for each in test.params}
    try:
        given = program.check_params({**params, **own})
    except RewriteError as error:
        raise RewriteError([evolve(x, span=test.name.span) for x in error.diagnostics]) from None
    try:
        unit, log = program.apply(before["main"], given, before.get("startup"), Observer())
    except RewriteError as error:
        message = "; ".join(each.message for each in error.diagnostics)
        if test.refusal is not None and test.refusal.value in message:
            return Verdict(test, [], {})
        if test.refusal is not None:
            fault = Diagnostic("it is refused in other words", test.refusal.span)
        else:
            fault = Diagnostic("it is refused", test.name.span)
        return Verdict(test, [fault, *error.diagnostics], {})
    refusals = [str(event) for event in log if event.kind == "refused"]
    warnings = [event.reason for event in log if event.kind == "warning"]
    faults = [*_unsaid([test.refusal] if test.refusal else [], refusals, "refusal")]
    faults += _unsaid(test.warnings, warnings, "warning")
    after, results = programs_of(unit), {}
    for name, expected, place in _expected(test, program, before, after):
        if lines := _differences(expected, after[name]):
            lines[0] += " (- expected, + found)"
            hint = "; ".join(refusals[:3]) or "if the result is right: rewrite test --update"
            faults.append(Diagnostic("\n".join(lines), place.span, hint))
            results[name] = _as_text(name, program, before, after)
    if not (test.expected or test.is_unchanged or test.refusal or test.warnings):
        hint = "add an `expect`, or have `rewrite test --update` write it"
        faults.append(Diagnostic("this test expects nothing", test.name.span, hint))
        results = {name: _as_text(name, program, before, after) for name in after}
    return Verdict(test, faults, results)


def _unsaid(wanted: Sequence[r.Literal], said: Sequence[str], what: str) -> Iterator[Diagnostic]:
    for words in wanted:
        if not any(words.value in text for text in said):
            hint = f"it says: {said[0]}" if said else f"there is no {what} at all"
            yield Diagnostic(f"no {what} has these words", words.span, hint)


def _given(test: r.Test, program: Program) -> dict[str, Graph]:
    found: dict[str, Graph] = {}
    for text in test.given:
        if text.path is None:
            found[text.program or "main"] = read_text(_source_of(text), program.dialect)
        else:
            graphs = _read_file(text, program)
            found = {"startup": graphs["main"]} | found if text.program else graphs | found
    return found


def _read_file(text: r.GraphText, program: Program) -> dict[str, Graph]:
    assert text.path is not None
    if not text.path.exists():
        hint = f"the path starts at the rule file's folder; a program's text goes in {_QUOTES}"
        raise RewriteError(f"there is no file or folder {text.path}", text.span, hint)
    return programs_of(read_unit(text.path, None, program.dialect, {}))


def _source_of(text: r.GraphText) -> Source:
    """The rule file with all else blanked out, so that an error has its true line and column."""
    span, whole = text.span, text.span.source.text
    blank = re.sub(r"[^\n]", " ", whole[: span.start + len(_QUOTES)])
    return Source(span.source.name, blank + span.text[len(_QUOTES) : -len(_QUOTES)])


def _expected(
    test: r.Test, program: Program, before: Mapping[str, Graph], after: Mapping[str, Graph]
) -> Iterator[tuple[str, Graph, r.Node]]:
    for name in before if test.is_unchanged else ():
        if name not in after:
            raise RewriteError("the program is split, so it has changed", test.name.span)
        yield name, before[name], test.name
    for text in test.expected:
        name = text.program or "main"
        if name not in after:
            hint = did_you_mean(name, after) or f'write `expect part "{next(iter(after))}"`'
            raise RewriteError(f"the result has no program {name}", text.span, hint)
        if text.path is not None:
            yield name, _read_file(text, program)["main"], text
        else:
            yield name, _read(_source_of(text), name, program, before, after), text


def _read(
    source: Source,
    name: str,
    program: Program,
    before: Mapping[str, Graph],
    after: Mapping[str, Graph],
) -> Graph:
    """The text need not repeat declarations. It must spell out each new constant."""
    result = after[name]
    origin = before.get("startup" if name.endswith("startup") else "main", result)
    variables = {n: v for n, v in result.root.variables.items() if v.contents is None}
    variables |= origin.root.variables if name in before else {}
    variables |= {n: v for n, v in origin.root.variables.items() if v.contents is not None}
    outputs = [v.name for v in before.get(name, result).root.outputs()]
    defaults = Defaults(result.dialect.settings(), variables, outputs)
    graph = read_text(source, program.dialect, defaults)
    for word, variable in result.root.variables.items():
        is_idle = (variable.is_input or variable.persistable) and not result.root.uses(variable)
        if is_idle and word not in graph.root.variables:
            graph.root.variables[word] = variable.copy_to(graph.root)
    return graph


def _differences(expected: Graph, found: Graph) -> list[str]:
    comparisons = compare({"main": expected}, {"main": found})
    if not any(each.differs for each in comparisons):
        return []
    _, *lines = comparison_lines(comparisons, colour=False)
    return ["the result is not as expected", *(f"  {line}" for line in lines if line)]


def _as_text(
    name: str, program: Program, before: Mapping[str, Graph], after: Mapping[str, Graph]
) -> str:
    """As short as will read back to the same program."""
    lines = graph_text(after[name]).splitlines()
    unsaid = ("format ", "dialect ", "setting ", "input ", "state ", "var ", "output")
    known = {line for graph in before.values() for line in graph_text(graph).splitlines()}
    short = [
        line
        for line in lines
        if line and not (line.startswith(unsaid) and "->" not in line and "(" not in line)
        if not (line.startswith("const ") and line in known)
    ]
    for text in ("\n".join(short), "\n".join(lines[2:])):
        try:
            read = _read(Source("", text), name, program, before, after)
        except RewriteError:
            continue
        if not _differences(read, after[name]):
            return text.strip("\n")
    return graph_text(after[name], whole=True).strip("\n")


def updated(source: Source, verdicts: Sequence[Verdict]) -> str:
    """The rule file with the results in place. Files, and `expect unchanged`, are left alone."""
    edits: list[tuple[int, int, str]] = []
    for verdict in verdicts:
        test, results = verdict.test, verdict.results
        for each in test.expected:
            result = results.get(each.program or "main")
            if result is not None and each.path is None:
                edits.append((each.span.start, each.span.end, _quoted(result)))
        if results and not test.expected and not test.is_unchanged:
            end = test.span.end - 1
            start = len(source.text[: test.blank.start if test.blank else end].rstrip())
            clauses = (
                f"\n  expect {_label(name)}{_quoted(text)}" for name, text in results.items()
            )
            rest = source.text[test.blank.end : end].rstrip() if test.blank else ""
            edits.append((start, end, "".join(clauses) + rest + "\n"))
    text = source.text
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _label(program: str) -> str:
    return {"main": "", "startup": "startup "}.get(program, f'part "{program}" ')


def _quoted(text: str) -> str:
    if _QUOTES in text:
        raise RewriteError(f"the result holds {_QUOTES}, so it cannot stand in a rule file")
    return f"{_QUOTES}\n{textwrap.indent(text, '    ')}\n  {_QUOTES}"
