"""What a rule does, as far as one tree and its conditions can say it."""

from __future__ import annotations

from functools import cached_property
from typing import TypeVar

from attrs import Factory, define, frozen

from rewrite.eval.builtins import CONTEXTUAL, PURE
from rewrite.lint.ops import OpFinder, items_of
from rewrite.lint.symbolic import Reader
from rewrite.lint.terms import HOLE, Tree, const, is_run, op
from rewrite.sema.terms import Term, alternatives
from rewrite.syntax import tree as s

_Option = TypeVar("_Option")
_MOST_WAYS = 32


@frozen(eq=False, slots=False)
class Sketch:
    """One way through the alternatives of a rule's pattern."""

    rule: s.Routine
    pattern: Tree
    #: All that the rule matches meets these. Each comes with the text that asks for it.
    conditions: tuple[tuple[Tree, s.Expr], ...]
    #: What takes the place of the pattern's root, if a lone `replace` says so.
    result: Tree | None
    #: Whether the rule fires on all that meets the pattern and the conditions.
    is_exact: bool
    #: Whether it consumes ops below the root and makes new ones, so that a reader can block it.
    can_be_blocked: bool

    @cached_property
    def op_types(self) -> set[str | None]:
        """Those that every match has."""
        return {tree.value for tree in self.pattern.sure_ops()} - {None}

    @property
    def facts(self) -> list[Tree]:
        return [tree for tree, _ in self.conditions]


def sketches_of(rule: s.Routine, ops: OpFinder) -> list[Sketch]:
    """Empty if the rule has no pattern, or too many alternatives."""
    found: list[Sketch] = []
    choices: list[int] = []
    for _ in range(_MOST_WAYS):
        sketcher = _Sketcher(Reader(ops, rule.name.text), choices)
        sketch = sketcher.sketch(rule)
        if sketch is None:
            break
        found.append(sketch)
        # The next way, as an odometer turns.
        while choices and choices[-1] == sketcher.widths[len(choices) - 1] - 1:
            choices.pop()
        if not choices:
            return found
        choices[-1] += 1
    return []


@define
class _Sketcher:
    reader: Reader
    #: The option to take at each `|`, and how many each had.
    choices: list[int]
    widths: list[int] = Factory(list)
    is_exact: bool = True
    pattern: Tree | None = None
    conditions: list[tuple[Tree, s.Expr]] = Factory(list)
    consumed: int = 0
    #: The ops of later clauses, by the hole that each makes.
    grafts: dict[str, Tree] = Factory(dict)

    def sketch(self, rule: s.Routine) -> Sketch | None:
        rest = [clause for clause in rule.clauses if not isinstance(clause, s.Example)]
        first = next((clause for clause in rest if isinstance(clause, s.PatternClause)), None)
        while rest and isinstance(rest[0], s.PatternClause | s.Where | s.Let | s.Require | s.Warn):
            self._clause(rest.pop(0))
        if self.pattern is None:
            return None
        result = None
        if isinstance(first, s.Match) and len(rest) == 1 and isinstance(rest[0], s.Replace):
            result = self.reader.new_value(rest[0].subject)
            self._computes(result, rest[0].subject)
            self.is_exact &= not rest[0].places
        pattern, conditions = self.pattern, self.conditions
        for name, graft in self.grafts.items():
            pattern, result = pattern.filled({name: graft}), result and result.filled({name: graft})
            conditions = [(tree.filled({name: graft}), expr) for tree, expr in conditions]
        makes_ops = result is None or bool(result.op_types()) or result.kind != HOLE
        is_exact, is_deep = self.is_exact and result is not None, self.consumed > 1
        return Sketch(rule, pattern, tuple(conditions), result, is_exact, makes_ops and is_deep)

    def _clause(self, clause: s.Clause) -> None:
        reader = self.reader
        match clause:
            case s.Match() | s.Keep():
                self._pattern(clause)
            case s.Where(condition=condition):
                self.conditions += reader.conjuncts(condition)
            case s.Let(targets=targets, value=value):
                tree = reader.value(value)
                self._computes(tree, value)
                for i, name in enumerate(targets):
                    part = Tree("Subscript", None, (tree, const(i)))
                    reader.names[name.text] = tree if len(targets) == 1 else part
            case s.Unless() | s.Require():
                self.is_exact = False

    def _computes(self, tree: Tree, expr: s.Expr) -> None:
        """To compute with `none` fails the match, so what may be `none` is a condition too."""
        for part in tree.walk():
            is_foreign = part.kind == "Call" and part.value not in PURE.keys() | CONTEXTUAL.keys()
            if part.kind == "unknown" or is_foreign or part.kind == "Field":
                self.conditions.append((Tree("computes", None, (part,)), expr))

    def _pattern(self, clause: s.PatternClause) -> None:
        option = self._choose(alternatives(clause.pattern))
        found = self.reader.ops.matched_op(option)
        made = [] if found is None or found[0].results is None else items_of(found[0].results)
        known = [self.reader.names.get(each.text) for each in made if isinstance(each, s.Name)]
        tree = self._operand(option, isinstance(clause, s.Match))
        if found is not None and self.pattern is None:
            self.pattern = tree
        elif len(made) == 1 and known and known[0] and known[0].kind == HOLE:
            self.is_exact &= known[0].value not in self.grafts
            self.grafts[known[0].value] = tree
        else:
            self.is_exact = False

    def _choose(self, options: list[_Option]) -> _Option:
        if len(options) > 1:
            if len(self.choices) == len(self.widths):
                self.choices.append(0)
            self.widths.append(len(options))
        return options[self.choices[len(self.widths) - 1] if len(options) > 1 else 0]

    def _operand(self, expr: s.Expr, consumes: bool) -> Tree:
        expr, reader = self._choose(alternatives(expr)), self.reader
        if (found := reader.ops.matched_op(expr)) is not None:
            return self._op(found[0], self._choose(list(found[1])) if found[1] else None, consumes)
        if isinstance(expr, s.Name) and reader.is_new(expr.text):
            return reader.hole(expr.text)
        if isinstance(expr, s.Star) and not isinstance(expr.operand, s.Name):
            self.is_exact = False  # Each member has its own way through the alternatives.
            for name in expr.find(s.Name):
                reader.names.setdefault(name.text, reader.unknown())
            return Tree("Star", None, (reader.hole("_"),))
        if isinstance(expr, s.ListOf | s.Star | s.Maybe | s.Port | s.Attribute):
            parts = (each for each in expr.children() if isinstance(each, s.Expr))
            return reader.node(expr, [self._operand(each, consumes) for each in parts])
        return reader.value(expr)

    def _op(self, term: Term, type: str | None, consumes: bool) -> Tree:
        reader, side = self.reader, term.operands
        if consumes:
            self.consumed += 1
        arguments = [self._operand(e, consumes) for e in (*side.positional, *side.ports)]
        self.is_exact &= sum(map(is_run, arguments)) < 2
        if reader.ops.dialect.has_ports and not side.positional:
            arguments.append(Tree("Dots"))
        arguments += [self._operand(attribute, consumes) for attribute in term.attrs]
        arguments += [Tree("Rest", None, (self._operand(rest, consumes),)) for rest in term.rest]
        tree = op(type, arguments)
        results = items_of(term.results) if term.results else []
        self.is_exact &= len(results) < 2 and all(isinstance(each, s.Name) for each in results)
        for i, name in enumerate(name for each in results for name in each.find(s.Name)):
            if reader.is_new(name.text) and name.text != "_":
                reader.names[name.text] = tree if len(results) == 1 else Tree("result", i, (tree,))
        if term.name is not None:
            reader.names.setdefault(term.name.text, Tree("producer", None, (tree,)))
        return tree
