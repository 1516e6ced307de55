"""Turns the expressions of one rule into terms, with each `let` and each dim filled in."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from attrs import Factory, define

from rewrite.ir.dialect import Dialect
from rewrite.lint.terms import CONST, COUNT, GIVEN, HOLE, Term, compare, const, joined, op
from rewrite.sema import rule_ir as r

_KINDS: dict[type, str] = {
    r.Several: "ListOf",
    r.ListPattern: "ListOf",
    r.MayBeNone: "Maybe",
    r.Optional: "Maybe",
    r.Run: "Star",
}
#: A term that `let` has blown up beyond this is taken for a mere unknown.
_LARGEST = 500


@define
class Reader:
    dialect: Dialect
    #: Keeps this rule's holes apart from another's.
    owner: str
    names: dict[str, Term] = Factory(dict)
    _serial: Iterator[int] = Factory(count)

    def hole(self, name: str) -> Term:
        term = Term(HOLE, f"{name}#{self.owner}#{next(self._serial)}")
        if name != "_":
            self.names[name] = term
        return term

    def value(self, expr: r.Node) -> Term:
        match expr:
            case r.Literal(value=value):
                return const(value)
            case r.Ref(symbol=symbol):
                is_count = (
                    symbol.kind == "setting" and type(self.dialect.settings()[symbol.name]) is int
                )
                return self.names.get(symbol.key) or Term(COUNT if is_count else GIVEN, symbol.name)
            case r.TypeTest():
                return joined("and", self._type_test(expr, binds=False))
            case r.Compare():
                return compare(self.value(expr.left), expr.relation, self.value(expr.right))
            case r.Logic(operands=operands):
                return joined(
                    "or" if isinstance(expr, r.Or) else "and", list(map(self.value, operands))
                )
            case r.Comprehension():
                return self._comprehension(expr)
            case r.Call(function=function):
                return Term("Call", function.text, tuple(map(self.value, expr.children()[1:])))
            case r.NewOp():
                return self._new_op(expr) if expr.head.types else self.unknown()
            case r.Invalid() | r.Replaced():
                return self.unknown()
        return self.node(expr, list(map(self.value, expr.children())))

    def node(self, expr: r.Node, children: list[Term]) -> Term:
        kind = _KINDS.get(type(expr), type(expr).__name__)
        if kind == "ListOf" and all(child.kind == CONST for child in children):
            return const(tuple(child.value for child in children))
        detail = getattr(expr, "label", None) or getattr(expr, "operators", None)
        if isinstance(expr, r.Slice):
            detail = expr.start is None, expr.stop is None
        term = Term(kind, detail, tuple(children))
        return term if term.size <= _LARGEST else self.unknown()

    def unknown(self) -> Term:
        return Term("unknown", self.hole("_").value)

    def _comprehension(self, expr: r.Comprehension) -> Term:
        outer, parts = dict(self.names), []
        for loop in expr.loops:
            parts.append(self.value(loop.source))
            for target in loop.targets:
                depth = sum(term.kind == "item" for term in self.names.values())
                self.names[target.key] = Term("item", depth)
                parts.append(self.names[target.key])
            parts += map(self.value, loop.filters)
        parts.append(self.value(expr.element))
        self.names = outer
        return self.node(expr, parts)

    def conditions(self, condition: r.Expr) -> Iterator[tuple[Term, r.Expr]]:
        """What must all hold, each with the conjunct that asks for it."""
        for part in condition.conjuncts:
            terms = (
                self._type_test(part, binds=True)
                if isinstance(part, r.TypeTest)
                else [self.value(part)]
            )
            yield from ((term, part) for term in terms)

    def _type_test(self, test: r.TypeTest, binds: bool) -> list[Term]:
        subject, lone = self.value(test.subject), len(test.options) == 1
        options = [self._has_type(subject, each, binds and lone) for each in test.options]
        return options[0] if lone else [joined("or", [joined("and", each) for each in options])]

    def _has_type(self, subject: Term, pattern: r.TypePattern, binds: bool) -> list[Term]:
        """`x is f32[_, 3]` says that x.dtype == f32, x.rank == 2 and x.shape[1] == 3."""
        dtype, rank, shape = (
            Term("Field", label, (subject,)) for label in ("dtype", "rank", "shape")
        )
        dims, tests = pattern.dims, self._equal(dtype, pattern.dtype, binds)
        runs = sum(isinstance(dim, r.Run) for dim in dims or ())
        if dims is not None and (not runs or len(dims) > 1):
            tests.append(compare(rank, ">=" if runs else "==", const(len(dims) - runs)))
        for where, dim in r.places_of(dims or ()):
            part = Term(
                "Subscript", None, (shape, const(where if type(where) is int else str(where)))
            )
            tests += self._equal(part, dim, binds)
        return tests

    def _equal(self, part: Term, pattern: r.Pattern, binds: bool) -> list[Term]:
        match pattern:
            case r.Alternatives(patterns=options):
                return [joined("or", [joined("and", self._equal(part, x, False)) for x in options])]
            case r.Constant(value=value):
                return [compare(part, "==", self.value(value))]
            case r.Bind(key=key) if key in self.names:
                return [compare(part, "==", self.names[key])]
            case r.Bind(key=key) if binds:
                self.names[key] = part
            case r.Bind():
                return [self.unknown()]  # Under `or` or `not`, which use binds is not known.
        return []

    def _new_op(self, new: r.NewOp) -> Term:
        arguments = [self.value(each) for each in (*new.operands.children(), *new.attrs)]
        return op(
            new.head.types[0], arguments + [Term("Rest", None, (self.value(x),)) for x in new.rest]
        )
