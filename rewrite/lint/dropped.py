"""Attributes of a consumed op that the rule neither looks at nor hands on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from rewrite.errors import Diagnostic
from rewrite.ir.compat import Schema
from rewrite.lint.checked_file import Subject
from rewrite.lint.ops import Mention, items_of
from rewrite.sema.checks import lone_names_in
from rewrite.syntax import tree as s


def dropped_attributes(subject: Subject) -> Iterator[Diagnostic]:
    for rule in subject.routines:
        if not any(rule.find(s.Replace)):
            continue
        mentions = list(subject.ops.mentions(rule))
        for mention in mentions:
            if isinstance(mention.clause, s.Match) and not _is_seen_through(mention, rule):
                yield from _dropped(mention, mentions, rule, subject)


def _dropped(
    old: Mention, mentions: list[Mention], rule: s.Routine, subject: Subject
) -> Iterator[Diagnostic]:
    new_types = {type for mention in mentions if mention.is_new for type in mention.types}
    idle = {name.span for name in lone_names_in(rule, subject.module)}
    named = {attribute.label for attribute in old.term.attrs if attribute.value.span not in idle}
    named |= _fields(old.term.name, rule)
    for type in old.types:
        lost = _attributes(type, subject) - named - _moot(old, subject.dialect.schema(type))
        if subject.dialect.has_ports and new_types:
            # Such ops carry many settings for other passes. Only those that fit the new op count.
            lost &= {name for new in new_types for name in _attributes(new, subject)}
        if lost:
            listed, first = ", ".join(f"`{name}`" for name in sorted(lost)), min(lost)
            yield Diagnostic(
                f"the replacement drops the attribute{'s' * (len(lost) > 1)} {listed} of {type}",
                old.term.head.span,
                f"the rule fires whatever `{first}` is; ask for a value, bind it and hand it on, "
                f"or write `{first}=_?` if it does not matter",
                "warning",
            )


def _attributes(type: str, subject: Subject) -> set[str]:
    schema, dialect = subject.dialect.schema(type), subject.dialect
    if schema is None or schema.attrs is None:
        return set()
    return set(schema.attrs) - {*schema.minor, *dialect.inherited, *dialect.incidental}


def _moot(old: Mention, schema: Schema | None) -> set[str]:
    """The attributes that mean nothing with the operands that the pattern gives."""
    given = old.term.operands.positional
    if schema is None or not schema.inputs or not schema.attrs or not given:
        return set()
    if schema.inputs[0] in schema.lists and len(given) == 1 and isinstance(given[0], s.Name):
        return set(schema.attrs)  # One operand, of an op that is there to combine several.
    # Older versions of an op have an attribute where the later ones have an operand.
    inputs = schema.inputs[: None if isinstance(given[-1], s.Star) else len(given)]
    words = {word for name in inputs for word in (name.lower(), name.rpartition("_")[2])}
    return words & set(schema.attrs)


def _fields(name: s.Name | None, rule: s.Routine) -> set[str]:
    return {field.label for field in rule.find(s.Field) if name and _is(field.value, name)}


def _is(expr: s.Expr, name: s.Name) -> bool:
    return isinstance(expr, s.Name) and expr.text == name.text


def _is_seen_through(mention: Mention, rule: s.Routine) -> bool:
    """Whether the rule may know the attributes in another way, or plainly has no use for them."""
    term = mention.term
    blank = [each.span.text in ("_", "...") for each in term.operands.positional]
    if term.rest or (any(blank) and not term.operands.ports):
        return True
    if term.name is not None:
        uses = Counter(name.text for name in rule.find(s.Name))[term.name.text] - 1
        as_base = sum(_is(field.value, term.name) for field in rule.find(s.Field))
        if uses > as_base or _fields(term.name, rule) & {"attrs", "results", "outputs"}:
            return True
    # A test of the result's type or contents tests what the attributes did.
    results = items_of(term.results) if term.results else []
    names = {name.text for result in results for name in result.find(s.Name)} - {"_"}
    tested = [
        *(field.value for field in rule.find(s.Field)),
        *rule.find(s.Where),
        *rule.find(s.Let),
    ]
    return any(name.text in names for node in tested for name in node.find(s.Name))
