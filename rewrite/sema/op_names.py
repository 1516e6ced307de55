"""Checks the op, port and attribute names of a term against the dialect's schema."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from rewrite.errors import Diagnostic, Span, did_you_mean
from rewrite.sema.scope import Scope
from rewrite.sema.terms import Term
from rewrite.syntax import tree as s


def check_names(term: Term, types: Mapping[str, Span], scope: Scope) -> None:
    dialect = scope.globals.dialect
    for name, span in types.items():
        if not dialect.knows(name):
            hint = did_you_mean(name, dialect.op_types() or ())
            scope.error(f"the {dialect.name} dialect has no op `{name}`", span, hint)
    ports = term.operands.ports, term.results.ports if term.results else ()
    if not dialect.has_ports and dialect.op_types() is not None:
        for port in (*ports[0], *ports[1]):
            hint = f"give operands in order; an attribute is written `{port.label}=...`"
            scope.error(f"{dialect.name} ops have no named ports", port.span, hint)
        return _check(term.attrs, "attribute", "attrs", types, scope)
    _check(ports[0], "input", "inputs", types, scope)
    _check(ports[1], "output", "outputs", types, scope)
    return _check(term.attrs, "attribute", "attrs", types, scope)


def _check(
    labels: Sequence[s.Labelled], kind: str, side: str, types: Collection[str], scope: Scope
) -> None:
    """Only a warning: programs do carry attributes that no schema lists."""
    seen: set[str] = set()
    for each in labels:
        if each.label in seen:
            scope.error(f"`{each.label}` is given twice", each.span)
        seen.add(each.label)
    allowed = [getattr(scope.globals.dialect.schema(name), side, None) for name in types if labels]
    if not allowed or None in allowed:
        return
    known = {name for names in allowed for name in names or ()}
    for each in labels:
        if each.label not in known:
            message = f"{' or '.join(types)} has no {kind} `{each.label}`"
            warning = Diagnostic(message, each.span, did_you_mean(each.label, known), "warning")
            if warning not in scope.globals.diagnostics:
                scope.globals.diagnostics.append(warning)
