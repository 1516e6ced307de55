"""Ops that are written with operands, results or attributes that they cannot have or do without."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf
from typing import Any

from rewrite.errors import Diagnostic
from rewrite.ir.op_spec import ALL_OPEN, OpSpec
from rewrite.lint.checked_file import CheckedFile
from rewrite.sema import rule_ir as r


def wrong_counts(file: CheckedFile) -> Iterator[Diagnostic]:
    if file.dialect.has_ports:  # There a port that is left out is no fault.
        return
    for rule in file.routines:
        single = _single(rule)
        for op in rule.find(r.OpForm):
            expected = {type: file.dialect.expected_ops(type).get(type) for type in op.head.types}
            specs = {type: spec or file.spec(type) for type, spec in expected.items()}
            faults = [spec and _fault(op, type, spec, single) for type, spec in specs.items()]
            if faults and all(faults):
                doubt = (
                    "this op cannot be made" if isinstance(op, r.NewOp) else "this can never match"
                )
                severity: Any = "warning" if any(expected.values()) else "error"
                message, hint = faults[0] or ("", None)
                yield Diagnostic(f"{doubt}: {message}", op.head.span, hint, severity)


def _fault(op: r.OpForm[Any], type: str, spec: OpSpec, single: set[r.Node]) -> Any:
    """A message and a hint, or None."""
    is_new = isinstance(op, r.NewOp)
    sides = [("operand", op.operands, spec.operands), ("result", op.results, spec.results)]
    for noun, side, ports in sides:
        if side is None or side.ports or f"{noun}s" in spec.open:
            continue
        fewest = sum(not port.optional for port in ports) if noun == "operand" else 0
        most = inf if any(port.many for port in ports) else len(ports)
        least_given, most_given = _count(side.positional, single if is_new else None)
        if least_given > most or most_given < fewest:
            number, bound = (most, "at most ") if least_given > most else (fewest, "at least ")
            wanted = f"{bound * (fewest != most)}{number} {noun}{'s' * (number != 1)}"
            hint = f"its {noun}s are {', '.join(port.name for port in ports)}" if ports else None
            if most_given < fewest and not is_new:
                hint = f"{hint}; `_` stands for any one, and `...` for the rest"
            return f"{type} has {wanted}, not {len(side.positional)}", hint
    missing = spec.required - {attribute.label for attribute in op.attrs}
    if missing and is_new and not op.rest and spec.open != ALL_OPEN:
        return f"{type} needs the attribute `{min(missing)}`", f"add `{min(missing)}=...`"
    return None


def _count(items: Sequence[r.Node], single: set[r.Node] | None) -> tuple[int, float]:
    """The fewest and the most operands that the items can stand for."""
    if single is None:
        runs = [item for item in items if isinstance(item, r.Run)]
        sure = len(items) - len(runs) - sum(isinstance(item, r.Optional) for item in items)
        return sure, inf if runs else len(items)
    sure = sum(item in single for item in items)
    return sure, sure if sure == len(items) else inf


def _single(rule: r.Routine) -> set[r.Node]:
    """What is just one operand of a new op. A name may hold a list, or none."""
    kinds = r.Run | r.Star | r.Optional | r.MayBeNone | r.Alternatives | r.If
    unsure: list[r.Node] = [node for node in rule.find(r.Node) if isinstance(node, kinds)]
    unsure += [name for clause in rule.find(r.Let) for name in clause.targets]
    if any(isinstance(clause, r.Group | r.For) for clause in rule.find(r.Clause)):
        unsure = [rule]
    varying = {name.symbol for node in unsure for name in node.find(r.Name)}
    return {
        *(op for op in rule.find(r.NewOp) if op.head.types),
        *(name for name in rule.find(r.Name) if name.symbol not in varying),
        *rule.find(r.Wildcard),
        *(literal for literal in rule.find(r.Literal) if literal.value is not None),
    }
