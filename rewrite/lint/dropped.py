"""Attributes of a consumed op that the rule neither looks at nor hands on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from rewrite.errors import Diagnostic
from rewrite.ir.op_spec import OpSpec
from rewrite.lint.checked_file import CheckedFile
from rewrite.sema import rule_ir as r
from rewrite.sema.checks import lone_names_in


class _Uses:
    """What a rule does with its names. It is found once, as a rule can have hundreds of ops."""

    def __init__(self, rule: r.Routine) -> None:
        self.new_types = {type for op in rule.find(r.NewOp) for type in op.head.types}
        self.idle = lone_names_in(rule)
        fields = list(rule.find(r.Field))
        self.fields = defaultdict[r.Symbol | None, list[str]](list)
        for field in fields:
            if isinstance(field.value, r.Ref):
                self.fields[field.value.symbol].append(field.label)
        tests = [*(field.value for field in fields), *rule.find(r.Where), *rule.find(r.Let)]
        self.tested = {name.symbol for node in tests for name in node.find(r.Name)}


def dropped_attributes(file: CheckedFile) -> Iterator[Diagnostic]:
    for rule in file.routines:
        if not any(rule.find(r.Replace)):
            continue
        uses = _Uses(rule)
        for old in (op for clause in rule.find(r.Match) for op in clause.find(r.OpPattern)):
            if not _is_seen_through(old, uses):
                yield from _dropped(old, uses, file)


def _dropped(old: r.OpPattern, uses: _Uses, file: CheckedFile) -> Iterator[Diagnostic]:
    new_types = uses.new_types
    named = {attribute.label for attribute in old.attrs if attribute.value not in uses.idle}
    named.update(uses.fields[_name_of(old)])
    for type in old.head.types:
        lost = _attributes(type, file) - named - _moot(old, file.spec(type))
        if file.dialect.has_ports and new_types:
            # Such ops carry many settings for other passes. Only those that fit the new op count.
            lost &= {name for new in new_types for name in _attributes(new, file)}
        if lost:
            listed, first = ", ".join(f"`{name}`" for name in sorted(lost)), min(lost)
            yield Diagnostic(
                f"the replacement drops the attribute{'s' * (len(lost) > 1)} {listed} of {type}",
                old.head.span,
                f"the rule fires whatever `{first}` is; ask for a value, bind it and hand it on, "
                f"or write `{first}=_?` if it does not matter",
                "warning",
            )


def _attributes(type: str, file: CheckedFile) -> set[str]:
    spec, dialect = file.spec(type), file.dialect
    if spec is None or "attrs" in spec.open:
        return set()
    major = {name for name, attr in spec.attrs.items() if not attr.minor}
    return major - {*dialect.inherited, *dialect.incidental}


def _moot(old: r.OpPattern, spec: OpSpec | None) -> set[str]:
    """The attributes that mean nothing with the operands that the pattern gives."""
    given = old.operands.positional
    if spec is None or not spec.names("operands") or not given:
        return set()
    if spec.operands[0].many and len(given) == 1 and isinstance(given[0], r.Bind | r.Same):
        return set(spec.attrs)  # One operand, of an op that is there to combine several.
    # Older versions of an op have an attribute where the later ones have an operand.
    ports = spec.operands[: None if isinstance(given[-1], r.Run) else len(given)]
    words = {word for port in ports for word in (port.name.lower(), port.name.rpartition("_")[2])}
    return words & set(spec.attrs)


def _name_of(op: r.OpPattern) -> r.Symbol | None:
    return next(op.name.find(r.Name)).symbol if isinstance(op.name, r.Bind | r.Same) else None


def _is_seen_through(op: r.OpPattern, uses: _Uses) -> bool:
    """Whether the rule may know the attributes in another way, or plainly has no use for them."""
    blank = [each.span.text in ("_", "...") for each in op.operands.positional]
    if op.rest or (any(blank) and not op.operands.ports):
        return True
    if (name := _name_of(op)) is not None:
        labels = uses.fields[name]
        count = len(name.uses) + len(name.definitions) - 1
        if count > len(labels) or {"attrs", "results", "outputs"} & set(labels):
            return True
    # A test of the result's type or contents tests what the attributes did.
    results = {name.symbol for name in op.results.find(r.Name)} if op.results else set()
    return not results.isdisjoint(uses.tested)
