"""Ops that are written with operands, results or attributes that they cannot have or do without."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf

from rewrite.errors import Diagnostic, Span
from rewrite.ir.compat import Schema
from rewrite.lint.checked_file import Subject
from rewrite.lint.ops import Mention
from rewrite.syntax import tree as s


def wrong_counts(subject: Subject) -> Iterator[Diagnostic]:
    if subject.dialect.has_ports:  # There a port that is left out is no fault.
        return
    for rule in subject.routines:
        mentions = list(subject.ops.mentions(rule))
        single = _single(rule, mentions)
        for mention in mentions:
            schemas = [subject.dialect.schema(type) for type in mention.types]
            faults = [
                schema and _fault(mention, type, schema, single if mention.is_new else None)
                for type, schema in zip(mention.types, schemas, strict=True)
            ]
            if faults and all(faults):
                doubt = "this op cannot be made" if mention.is_new else "this can never match"
                message, hint = faults[0] or ("", None)
                yield Diagnostic(f"{doubt}: {message}", mention.term.head.span, hint)


def _fault(
    mention: Mention, type: str, schema: Schema, single: set[Span] | None
) -> tuple[str, str | None] | None:
    term = mention.term
    sides = [("operand", term.operands, schema.inputs, schema.fewest_inputs)]
    sides += [("result", term.results, schema.outputs, 0)] if term.results else []
    for noun, side, names, fewest in sides:
        if names is None or side.ports:
            continue
        most = inf if any(name in schema.lists for name in names) else len(names)
        least_given, most_given = _count(side.positional, single)
        if least_given > most or most_given < fewest:
            number, bound = (most, "at most ") if least_given > most else (fewest, "at least ")
            wanted = f"{bound * (fewest != most)}{number} {noun}{'s' * (number != 1)}"
            hint = f"its {noun}s are {', '.join(names)}" if names else None
            if most_given < fewest and not mention.is_new:
                hint = f"{hint}; `_` stands for any one, and `...` for the rest"
            return f"{type} has {wanted}, not {len(side.positional)}", hint
    missing = set(schema.required) - {attribute.label for attribute in term.attrs}
    if missing and mention.is_new and not term.rest:
        return f"{type} needs the attribute `{min(missing)}`", f"add `{min(missing)}=...`"
    return None


def _count(items: Sequence[s.Expr], single: set[Span] | None) -> tuple[int, float]:
    """The fewest and the most operands that the items can stand for."""
    if single is None:
        runs = [item for item in items if isinstance(item, s.Star | s.Dots)]
        sure = len(items) - len(runs) - sum(isinstance(item, s.Maybe) for item in items)
        return sure, inf if runs else len(items)
    sure = sum(item.span in single for item in items)
    return sure, sure if sure == len(items) else inf


def _single(rule: s.Routine, mentions: list[Mention]) -> set[Span]:
    """What is just one operand of a new op. A name may hold a list, or none."""
    unsure: list[s.Node]
    unsure = [n for n in rule.find(s.Node) if isinstance(n, s.Star | s.Maybe | s.Choice | s.If)]
    unsure += [name for clause in rule.find(s.Let) for name in clause.targets]
    if any(isinstance(clause, s.Group | s.For) for clause in rule.find(s.Clause)):
        unsure = [rule]
    varying = {name.text for node in unsure for name in node.find(s.Name)}
    return {
        *(mention.term.span for mention in mentions if mention.types),
        *(name.span for name in rule.find(s.Name) if name.text not in varying),
        *(literal.span for literal in rule.find(s.Literal) if literal.value is not None),
    }
