"""Fields, op types and dtypes that are misspelt where the compiler cannot see it."""

from __future__ import annotations

from collections.abc import Iterator

from rewrite.errors import Diagnostic, did_you_mean
from rewrite.eval.fields import BUILT_IN, OF_OPS
from rewrite.ir.types import DTYPE_OF_NUMPY, DTYPES
from rewrite.lint.checked_file import Subject
from rewrite.lint.ops import Mention, items_of
from rewrite.syntax import tree as s

_OF_BOTH = {"type", "block", "previous", "next"}
_OTHER_SPELLINGS = DTYPE_OF_NUMPY | {"float": "f32", "double": "f64", "half": "f16"}


def misspellings(subject: Subject) -> Iterator[Diagnostic]:
    for rule in subject.routines:
        yield from _fields(rule, subject)
    for item in (*subject.routines, *subject.module.defs.values()):
        for comparison in item.find(s.Compare):
            yield from _compared(comparison, subject)


def _fields(rule: s.Routine, subject: Subject) -> Iterator[Diagnostic]:
    known, methods = _known_fields(rule, subject), {call.base for call in rule.find(s.Call)}
    for field in rule.find(s.Field):
        if field in methods or not isinstance(field.value, s.Name) or field.value.text not in known:
            continue
        what, labels = known[field.value.text]
        if field.label not in labels | subject.module.notes.keys():
            hint = did_you_mean(field.label, [*labels, *subject.module.notes])
            yield Diagnostic(f"{what} `{field.label}`", field.span, hint, "warning")


def _known_fields(rule: s.Routine, subject: Subject) -> dict[str, tuple[str, set[str]]]:
    """For each name that surely holds a value or an op of a known type, the fields that it has."""
    known: dict[str, tuple[str, set[str]]] = {}
    of_values = {*BUILT_IN, *subject.dialect.value_fields()} - (OF_OPS - _OF_BOTH)
    for mention in subject.ops.mentions(rule):
        term = mention.term
        for item in () if mention.is_new else _operands_and_results(mention):
            if isinstance(item, s.Name) and item.text not in subject.module.params:
                known[item.text] = "a value has no field", of_values
        if term.name is not None:
            schemas = [subject.dialect.schema(type) for type in mention.types]
            if not schemas or not all(schema and schema.attrs is not None for schema in schemas):
                known[term.name.text] = "", {field.label for field in rule.find(s.Field)}
                continue
            attrs = {name for schema in schemas if schema for name in schema.attrs or ()}
            earlier = known.get(term.name.text, ("", set()))[1]
            what = f"{' or '.join(mention.types)} has no attribute"
            known[term.name.text] = what, attrs | OF_OPS | earlier
    binders = (node for node in rule.find(s.Node) if isinstance(node, s.Let | s.For | s.Loop))
    rebound = {name.text for binder in binders for name in binder.targets}
    return {name: fields for name, fields in known.items() if name not in rebound}


def _operands_and_results(mention: Mention) -> list[s.Expr]:
    term = mention.term
    return [*items_of(term.operands), *(items_of(term.results) if term.results else ())]


def _compared(comparison: s.Compare, subject: Subject) -> Iterator[Diagnostic]:
    """`op.type == "Rleu"` and `x.dtype in ["float32"]` are never true."""
    labels = {each.label for each in comparison.operands if isinstance(each, s.Field)}
    is_substring = isinstance(comparison.operands[0], s.Literal) and "in" in comparison.operators[0]
    dialect = subject.dialect
    for operand in () if is_substring else comparison.operands:
        for each in operand.items if isinstance(operand, s.ListOf) else [operand]:
            if not isinstance(each, s.Literal) or not isinstance(text := each.value, str):
                continue
            if "type" in labels and not dialect.knows(text):
                hint = did_you_mean(text, dialect.op_types() or ())
                message = f"the {dialect.name} dialect has no op `{text}`"
                yield Diagnostic(message, each.span, hint, "warning")
            elif "dtype" in labels and text not in DTYPES and text.lower() in _OTHER_SPELLINGS:
                hint = f"write `{_OTHER_SPELLINGS[text.lower()]}`"
                yield Diagnostic(f"no dtype is spelled `{text}`", each.span, hint, "warning")
