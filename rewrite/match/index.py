"""Which rules can match at an op, told from its type and its operands' producers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, TypeVar

from attrs import frozen

from rewrite.ir.graph import Op
from rewrite.sema import rule_ir as r

_Rule = TypeVar("_Rule")


@frozen
class Outline:
    """The top two levels of one alternative of a rule's first pattern."""

    types: frozenset[str] | None
    #: For each operand that must come from an op, the types that this op may have.
    producers: tuple[frozenset[str], ...]

    def admits(self, type: str, producers: Sequence[str]) -> bool:
        return (self.types is None or type in self.types) and not any(
            wanted.isdisjoint(producers) for wanted in self.producers
        )


def outlines(pattern: r.Pattern) -> tuple[Outline, ...]:
    found = []
    for op in (option for option in pattern.options if isinstance(option, r.OpPattern)):
        wanted = (
            _types(operand) for operand in op.operands.items if isinstance(operand, r.Pattern)
        )
        found.append(Outline(_types(op), tuple(filter(None, wanted))))
    return tuple(found)


def _types(pattern: r.Pattern) -> frozenset[str] | None:
    types = [each.head.types if isinstance(each, r.OpPattern) else () for each in pattern.options]
    return frozenset(name for each in types for name in each) if all(types) else None


def root_types(shapes: Sequence[Outline]) -> list[str] | None:
    if any(shape.types is None for shape in shapes):
        return None
    return sorted({type for shape in shapes for type in shape.types or ()})


class Index(Generic[_Rule]):
    """All rules share one test: each distinct neighbourhood is tried against them once."""

    def __init__(self, rules: Sequence[tuple[_Rule, Sequence[Outline]]]) -> None:
        self._outlines = dict(rules)
        #: The rules for an op's type, and whether any of them asks what makes its operands.
        self._by_type: dict[str, tuple[list[_Rule], bool]] = {}
        self._known: dict[tuple[str, ...], list[_Rule]] = {}
        self.types = root_types([shape for _, shapes in rules for shape in shapes])

    def candidates(self, op: Op) -> list[_Rule]:
        rules, looks_below = self._by_type.get(op.type) or self._sort_out(op.type)
        if not looks_below:
            return rules
        key: tuple[str, ...] = (
            op.type,
            *[v.producer.type for v in op.operands if v and v.producer],
        )
        found = self._known.get(key)
        if found is None:
            found = self._known[key] = [
                rule
                for rule in rules
                if any(shape.admits(op.type, key[1:]) for shape in self._outlines[rule])
            ]
        return found

    def of_type(self, op: Op) -> list[_Rule]:
        """Whatever makes its operands."""
        return (self._by_type.get(op.type) or self._sort_out(op.type))[0]

    def _sort_out(self, type: str) -> tuple[list[_Rule], bool]:
        fitting = [
            (rule, shape)
            for rule, shapes in self._outlines.items()
            for shape in shapes
            if shape.types is None or type in shape.types
        ]
        rules = list(dict.fromkeys(rule for rule, _ in fitting))
        self._by_type[type] = rules, any(shape.producers for _, shape in fitting)
        return self._by_type[type]
