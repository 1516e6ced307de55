"""Turns the expressions of one rule into trees, with each `let` and each dim filled in."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count, pairwise

from attrs import Factory, define

from rewrite.ir.types import DTYPES
from rewrite.lint.ops import OpFinder
from rewrite.lint.terms import CONST, GIVEN, HOLE, Tree, compare, const, joined, op
from rewrite.sema.terms import Term
from rewrite.syntax import tree as s

#: A tree that `let` has blown up beyond this is taken for a mere unknown.
_LARGEST = 500


@define
class Reader:
    ops: OpFinder
    #: Keeps this rule's holes apart from another's.
    owner: str
    names: dict[str, Tree] = Factory(dict)
    _serial: Iterator[int] = Factory(count)

    def hole(self, name: str) -> Tree:
        tree = Tree(HOLE, f"{name}#{self.owner}#{next(self._serial)}")
        if name != "_":
            self.names[name] = tree
        return tree

    def is_new(self, name: str) -> bool:
        return name not in self.names and name not in self.ops.module.params and name not in DTYPES

    def value(self, expr: s.Node) -> Tree:
        match expr:
            case s.Literal(value=value):
                return const(value)
            case s.Name(text=text):
                return self.names.get(text) or Tree(CONST if text in DTYPES else GIVEN, text)
            case s.Compare(operators=("is" | "is not",)) if not _is_none(expr.operands[1]):
                test = joined("and", self.type_test(*expr.operands, binds=False))
                return test if expr.operators == ("is",) else Tree("Not", None, (test,))
            case s.Compare(operands=operands, operators=operators):
                sides = pairwise(map(self.value, operands))
                relations = [{"is": "==", "is not": "!="}.get(each, each) for each in operators]
                links = zip(sides, relations, strict=True)
                return joined("and", [compare(a, relation, b) for (a, b), relation in links])
            case s.Logic(operands=operands, operators=operators):
                return joined(operators[0], list(map(self.value, operands)))
            case s.Comprehension():
                return self._comprehension(expr)
            case s.Call(base=s.Name(text=name), arguments=arguments):
                return Tree("Call", name, tuple(map(self.value, arguments)))
        return self.node(expr, list(map(self.value, expr.children())))

    def node(self, expr: s.Node, children: list[Tree]) -> Tree:
        if isinstance(expr, s.ListOf) and all(child.kind == CONST for child in children):
            return const(tuple(child.value for child in children))
        detail = getattr(expr, "label", None) or getattr(expr, "operators", None)
        if isinstance(expr, s.Slice):
            detail = expr.start is None, expr.stop is None
        tree = Tree(type(expr).__name__, detail, tuple(children))
        return tree if tree.size <= _LARGEST else self.unknown()

    def unknown(self) -> Tree:
        return Tree("unknown", self.hole("_").value)

    def _comprehension(self, expr: s.Comprehension) -> Tree:
        outer, parts = dict(self.names), []
        for step in expr.steps:
            parts.append(self.value(step.source if isinstance(step, s.Loop) else step))
            for target in step.targets if isinstance(step, s.Loop) else ():
                depth = sum(tree.kind == "item" for tree in self.names.values())
                self.names[target.text] = Tree("item", depth)
                parts.append(self.names[target.text])
        parts.append(self.value(expr.element))
        self.names = outer
        return self.node(expr, parts)

    def conjuncts(self, expr: s.Expr) -> Iterator[tuple[Tree, s.Expr]]:
        """What must all hold, each with the text that asks for it."""
        if isinstance(expr, s.Logic) and expr.operators[0] == "and":
            for operand in expr.operands:
                yield from self.conjuncts(operand)
        elif isinstance(expr, s.Compare) and expr.operators == ("is",):
            if _is_none(expr.operands[1]):
                yield self.value(expr), expr
            else:
                yield from ((test, expr) for test in self.type_test(*expr.operands, binds=True))
        else:
            yield self.value(expr), expr

    def type_test(self, subject: s.Expr, pattern: s.Expr, *, binds: bool) -> list[Tree]:
        """`x is f32[_, 3]` says that x.dtype == f32, x.rank == 2 and x.shape[1] == 3."""
        if isinstance(pattern, s.Choice):
            options = (self.type_test(subject, each, binds=False) for each in pattern.operands)
            return [joined("or", [joined("and", option) for option in options])]
        dtype, rank, shape = (
            Tree("Field", label, (self.value(subject),)) for label in ("dtype", "rank", "shape")
        )
        if not isinstance(pattern, s.Subscript):
            return self._equal(dtype, pattern, binds)
        dims, tests = pattern.arguments, self._equal(dtype, pattern.base, binds)
        runs = [i for i, dim in enumerate(dims) if isinstance(dim, s.Dots | s.Star)]
        if not runs or len(dims) > 1:
            tests.append(compare(rank, ">=" if runs else "==", const(len(dims) - len(runs))))
        for i, dim in enumerate(dims):
            if isinstance(dim, s.Star):
                tests += self._equal(Tree("dims", (i, len(dims)), (shape,)), dim.operand, binds)
            elif not isinstance(dim, s.Dots):
                index = const(i - len(dims) if runs and i > runs[0] else i)
                tests += self._equal(Tree("Subscript", None, (shape, index)), dim, binds)
        return tests

    def _equal(self, part: Tree, pattern: s.Expr, binds: bool) -> list[Tree]:
        if isinstance(pattern, s.Choice):
            options = (self._equal(part, each, False) for each in pattern.operands)
            return [joined("or", [joined("and", option) for option in options])]
        if not isinstance(pattern, s.Name) or not self.is_new(pattern.text):
            return [compare(part, "==", self.value(pattern))]
        if pattern.text == "_":
            return []
        if binds:
            self.names[pattern.text] = part
            return []
        return [self.unknown()]  # Under `or` or `not`, which use binds is not known.

    def new_value(self, expr: s.Expr) -> Tree:
        """The right side of a `replace`."""
        found = self.ops.new_op(expr)
        if found is None:
            return self.value(expr.base if isinstance(expr, s.Results) else expr)
        return self._new_op(found[0], found[1][0]) if found[1] else self.unknown()

    def _new_op(self, term: Term, type: str) -> Tree:
        arguments = [self.new_value(each) for each in term.operands.positional]
        arguments += [self.node(p, [self.new_value(p.value)]) for p in term.operands.ports]
        arguments += [self.value(attribute) for attribute in term.attrs]
        arguments += [Tree("Rest", None, (self.value(rest),)) for rest in term.rest]
        return op(type, arguments)


def _is_none(expr: s.Expr) -> bool:
    return isinstance(expr, s.Literal) and expr.value is None
