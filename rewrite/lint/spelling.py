"""Fields, op types and dtypes that are misspelt where the compiler cannot see it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from rewrite.errors import Diagnostic, did_you_mean
from rewrite.eval.fields import BUILT_IN, EDGES, OF_OPS
from rewrite.ir.types import DTYPE_OF_NUMPY, DTYPES
from rewrite.lint.checked_file import CheckedFile
from rewrite.sema import rule_ir as r

_OF_BOTH = {"type", "block", "previous", "next"}
_OTHER_SPELLINGS = DTYPE_OF_NUMPY | {"float": "f32", "double": "f64", "half": "f16"}


def misspellings(file: CheckedFile) -> Iterator[Diagnostic]:
    for rule in file.routines:
        yield from _fields(rule, file)
        for op in rule.find(r.OpForm):
            yield from _unexpected(op, file)
    for item in (
        *file.routines,
        *file.module.defs.values(),
        *file.module.lets.values(),
        *file.module.notes.values(),
    ):
        for comparison in item.find(r.Compare):
            yield from _compared(comparison, file)


def _unexpected(op: r.OpForm[Any], file: CheckedFile) -> Iterator[Diagnostic]:
    """Where a dialect takes any op, one that is nearly a declared one is likely a slip."""
    for op_type in op.head.types:
        if file.dialect.op_types() is None and file.spec(op_type) is None:
            named = [*file.module.patterns, *file.module.actions]
            prefixed = [name for name in named if name.endswith(f".{op_type}")]
            hint = f"did you mean `{prefixed[0]}`?" if prefixed else _near(op_type, named, False)
            if hint and op_type not in named and not op.head.span.text.startswith('"'):
                message = f"`{op_type}` is taken for an op"
                yield Diagnostic(
                    message, op.head.span, f'{hint} If not, write "{op_type}"', "warning"
                )
        expected = file.dialect.expected_ops(op_type)
        spec, others = expected.get(op_type), [each.rpartition(".")[2] for each in expected]
        if spec is None and expected:
            domain, _, name = op_type.rpartition(".")
            if (hint := _near(name, others, bool(domain))) or domain:
                message = f"no op `{op_type}` is " + ("known" if domain else "declared")
                yield Diagnostic(message, op.head.span, hint, "warning")
            spec = next(
                (expected[x] for x in expected if hint and f"`{x.rpartition('.')[2]}`" in hint),
                None,
            )
        for attribute in op.attrs if spec and len(op.head.types) == 1 else ():
            assert spec is not None
            hint = _near(attribute.label, spec.attrs, "attrs" not in spec.open)
            if attribute.label not in spec.attrs and (hint or "attrs" not in spec.open):
                message = f"{op_type} has no attribute `{attribute.label}`"
                yield Diagnostic(message, attribute.span, hint, "warning")


def _near(word: str, known: Iterable[str], is_closed: bool) -> str | None:
    """Where any name may stand, a slip is very near. Short ones, like `cx` and `cz`, never are."""
    if not is_closed:
        known = get_close_matches(word, list(known), cutoff=0.75) if len(word) > 3 else []
    return did_you_mean(word, known)


def _fields(rule: r.Routine, file: CheckedFile) -> Iterator[Diagnostic]:
    known = _known_fields(rule, file)
    for field in rule.find(r.Field):
        if not isinstance(field.value, r.Ref) or field.value.symbol not in known:
            continue
        what, labels = known[field.value.symbol]
        if field.label not in labels and field.note is None:
            hint = did_you_mean(field.label, [*labels, *file.module.notes])
            yield Diagnostic(f"{what} `{field.label}`", field.span, hint, "warning")


def _known_fields(rule: r.Routine, file: CheckedFile) -> dict[r.Symbol, tuple[str, set[str]]]:
    """For each name that surely holds a value or an op of a known type, the fields that it has."""
    known: dict[r.Symbol, tuple[str, set[str]]] = {}
    of_values = {*BUILT_IN, *file.dialect.value_fields()} - (OF_OPS - _OF_BOTH)
    for op in rule.find(r.OpForm):
        items = [*op.operands.items, *(op.results.items if op.results else ())]
        for item in items if isinstance(op, r.OpPattern) else ():
            name = item.value if isinstance(item, r.Same) else item
            if isinstance(name, r.Name) and name.symbol.is_local:
                known[name.symbol] = "a value has no field", of_values
        for name in op.name.find(r.Name) if op.name else ():
            attrs = [(spec := file.spec(type)) and spec.names("attrs") for type in op.head.types]
            labels = {label for each in attrs for label in each or ()}
            if not attrs or None in attrs:
                labels = {field.label for field in rule.find(r.Field)}
            labels |= OF_OPS | EDGES.keys() | known.get(name.symbol, ("", set()))[1]
            labels |= file.dialect.incidental
            labels |= {"name"} if file.dialect.names_ops else set()
            known[name.symbol] = f"{' or '.join(op.head.types)} has no attribute", labels
    binders = (node for node in rule.find(r.Node) if isinstance(node, r.Let | r.For))
    rebound = {name.symbol for binder in binders for name in binder.targets}
    return {symbol: fields for symbol, fields in known.items() if symbol not in rebound}


def _compared(comparison: r.Compare, file: CheckedFile) -> Iterator[Diagnostic]:
    """`op.type == "Rleu"` and `x.dtype in ["float32"]` are never true."""
    operands = comparison.left, comparison.right
    labels = {each.label for each in operands if isinstance(each, r.Field)}
    is_substring = isinstance(comparison.left, r.Literal) and "in" in comparison.relation
    dialect = file.dialect
    for operand in () if is_substring else operands:
        for each in operand.items if isinstance(operand, r.ListOf) else [operand]:
            if not isinstance(each, r.Literal) or not isinstance(text := each.value, str):
                continue
            if "type" in labels and not dialect.knows(text):
                hint = did_you_mean(text, dialect.op_types() or ())
                message = f"the {dialect.name} dialect has no op `{text}`"
                yield Diagnostic(message, each.span, hint, "warning")
            elif "type" in labels and text not in (overloads := dialect.overloads(text)):
                hint = f'write "{overloads[0]}", or test `op.type in` a `pattern` that names {text}'
                yield Diagnostic("an op's type names its overload", each.span, hint, "warning")
            elif "dtype" in labels and text not in DTYPES and text.lower() in _OTHER_SPELLINGS:
                hint = f"write `{_OTHER_SPELLINGS[text.lower()]}`"
                yield Diagnostic(f"no dtype is spelled `{text}`", each.span, hint, "warning")
