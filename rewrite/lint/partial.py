"""A `replace` that takes over the results of another op than its author thinks."""

from __future__ import annotations

from collections.abc import Iterator

from rewrite.errors import Diagnostic
from rewrite.lint.checked_file import CheckedFile
from rewrite.sema import rule_ir as r


def partial_replacements(file: CheckedFile) -> Iterator[Diagnostic]:
    for rule in file.routines:
        matches = [clause for clause in rule.clauses if isinstance(clause, r.Match)]
        replacements = list(rule.find(r.Replace))
        if not matches or any(map(_names_results, replacements)) or any(rule.find(r.Redirect)):
            continue
        erased = {name.symbol for clause in rule.find(r.Erase) for name in clause.find(r.Ref)}
        made = {
            name.symbol for op in _ops(matches[0]) if op.results for name in op.results.find(r.Bind)
        }
        for clause, op in ((each, op) for each in matches[1:] for op in _ops(each)):
            reads = {name.symbol for name in op.operands.find(r.Ref)}
            is_erased = op.name is not None and any(
                n.symbol in erased for n in op.name.find(r.Name)
            )
            if replacements and reads & made and not is_erased:
                yield Diagnostic(
                    "this replaces the results of the first `match`, so the op behind it stays",
                    replacements[0].span,
                    "name the results of that op, and take those over: `replace … -> (y, z)`",
                    "warning",
                    ((clause.span, "this op reads them, and nothing replaces its own"),),
                )


def _ops(clause: r.Match) -> list[r.OpPattern]:
    return [option for option in clause.pattern.options if isinstance(option, r.OpPattern)]


def _names_results(clause: r.Replace) -> bool:
    side = clause.subject.results if isinstance(clause.subject, r.NewOp) else clause.results
    return side is not None
