"""Checks the op, port and attribute names of an op form against the dialect's specs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from rewrite.errors import RewriteError, Span, did_you_mean
from rewrite.ir.dialect import spec_of
from rewrite.ir.op_spec import OpSpec
from rewrite.sema.op_form import Form, of_kinds, positional
from rewrite.sema.scope import Scope
from rewrite.syntax.tree import Tree

_NOUNS = {"operands": "input", "results": "output", "attrs": "attribute"}


def with_overloads(form: Form, types: Mapping[str, Span], scope: Scope) -> dict[str, Span]:
    """A name stands for those of its overloads that the form's operands and attributes suit."""
    dialect, found = scope.prelude.dialect, {}
    for name, span in types.items():
        options = dialect.overloads(name)
        if len(options) > 1:
            options = [each for each in options if _suits(form, spec_of(dialect, each))] or options
        found.update(dict.fromkeys(options, span))
    return found


def _suits(form: Form, spec: OpSpec | None) -> bool:
    if spec is None:
        return True
    named = of_kinds(form.arguments, "attribute")
    if any(
        a.children[0].value not in spec.attrs and a.children[1].kind != "optional" for a in named
    ):
        return False
    given = positional(form.arguments)
    fixed = sum(each.kind not in ("star", "ellipsis", "optional") for each in given)
    least = sum(not port.optional for port in spec.operands)
    is_open = any(each.kind in ("star", "ellipsis") for each in given)
    too_few = len(given) < least and not is_open and not of_kinds(form.arguments, "port")
    return not too_few and (bool(spec.lists) or fixed <= len(spec.operands))


def check_names(form: Form, types: Mapping[str, Span], scope: Scope) -> None:
    dialect = scope.prelude.dialect
    for name, span in types.items():
        if not dialect.knows(name):
            hint = did_you_mean(name, dialect.op_types() or ())
            scope.error(f"the {dialect.name} dialect has no op `{name}`", span, hint)
    results = form.results.children if form.results else ()
    for side, arguments in (("operands", form.arguments), ("results", results)):
        ports = of_kinds(arguments, "port")
        if dialect.has_ports or dialect.has_views or dialect.op_types() is None:
            _check(ports, side, types, scope)
            continue
        for port in ports:
            hint = f"give operands in order; an attribute is written `{port.children[0].value}=...`"
            scope.error(f"{dialect.name} ops have no named ports", port.span, hint)
    _check(of_kinds(form.arguments, "attribute"), "attrs", types, scope)


def refuse_left_out(head: Tree, scope: Scope) -> None:
    """Or a call of a pattern or action that a `without` has taken away would pass for an op."""
    if head.kind == "name" and scope.names.is_left_out(head, "pattern", "action"):
        hint = f"a `without` leaves it out; define a `{head.value}` in its place"
        raise RewriteError(f"unknown pattern or action `{head.value}`", head.span, hint)


def _check(labelled: Sequence[Tree], side: str, types: Collection[str], scope: Scope) -> None:
    """An unknown name is only a warning: programs do carry attributes that no spec lists."""
    dialect = scope.prelude.dialect
    specs = [
        spec_of(dialect, each) for name in types if labelled for each in dialect.overloads(name)
    ]
    allowed = [spec.names(side) if spec else None for spec in specs]
    known, seen = {name for names in allowed for name in names or ()}, set()
    known |= dialect.incidental if side == "attrs" else set()
    for each in labelled:
        label = each.children[0].value
        if label in seen:
            scope.error(f"`{label}` is given twice", each.span)
        seen.add(label)
        if allowed and None not in allowed and label not in known:
            message = f"{' or '.join(types)} has no {_NOUNS[side]} `{label}`"
            scope.error(message, each.span, did_you_mean(label, known), "warning")
