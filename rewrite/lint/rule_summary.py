"""What a rule does, as far as one term and its conditions can say it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from attrs import Factory, define, frozen

from rewrite.eval.builtins import CONTEXTUAL, PURE
from rewrite.ir.dialect import Dialect
from rewrite.lint.symbolic import Reader
from rewrite.lint.terms import HOLE, Term, const, is_run, op
from rewrite.sema import rule_ir as r

_Option = TypeVar("_Option")
_MOST_WAYS = 32


@frozen(eq=False, slots=False)
class Summary:
    """One way through the alternatives of a rule's pattern."""

    rule: r.Routine
    pattern: Term
    #: All that the rule matches meets these. Each comes with the text that asks for it.
    conditions: tuple[tuple[Term, r.Expr], ...]
    #: What takes the place of the pattern's root, if a lone `replace` says so.
    result: Term | None
    #: Whether the rule fires on all that meets the pattern and the conditions.
    is_exact: bool
    #: Whether it consumes ops below the root and makes new ones, so that a reader can block it.
    can_be_blocked: bool

    @cached_property
    def op_types(self) -> set[str | None]:
        """Those that every match has."""
        return {term.value for term in self.pattern.sure_ops()} - {None}

    @property
    def facts(self) -> list[Term]:
        return [term for term, _ in self.conditions]


def summaries_of(rule: r.Routine, dialect: Dialect) -> list[Summary]:
    """Empty if the rule has no pattern, or too many alternatives."""
    found: list[Summary] = []
    choices: list[int] = []
    for _ in range(_MOST_WAYS):
        summariser = _Summariser(Reader(dialect, rule.name.text), choices)
        summary = summariser.summary(rule)
        if summary is None:
            break
        found.append(summary)
        # The next way, as an odometer turns.
        while choices and choices[-1] == summariser.widths[len(choices) - 1] - 1:
            choices.pop()
        if not choices:
            return found
        choices[-1] += 1
    return []


@define
class _Summariser:
    reader: Reader
    #: The option to take at each `|`, and how many each had.
    choices: list[int]
    widths: list[int] = Factory(list)
    is_exact: bool = True
    pattern: Term | None = None
    conditions: list[tuple[Term, r.Expr]] = Factory(list)
    consumed: int = 0
    #: The ops of later clauses, by the hole that each makes.
    grafts: dict[str, Term] = Factory(dict)

    def summary(self, rule: r.Routine) -> Summary | None:
        rest = [clause for clause in rule.clauses if not isinstance(clause, r.Example)]
        first = next((clause for clause in rest if isinstance(clause, r.PatternClause)), None)
        while rest and isinstance(rest[0], r.PatternClause | r.Where | r.Let | r.Require | r.Warn):
            self._clause(rest.pop(0))
        if self.pattern is None:
            return None
        result = None
        if isinstance(first, r.Match) and len(rest) == 1 and isinstance(rest[0], r.Replace):
            result = self.reader.value(rest[0].subject)
            self._computes(result, rest[0].subject)
            self.is_exact &= not rest[0].places
        pattern, conditions = self.pattern, self.conditions
        for name, graft in self.grafts.items():
            pattern, result = pattern.filled({name: graft}), result and result.filled({name: graft})
            conditions = [(term.filled({name: graft}), expr) for term, expr in conditions]
        makes_ops = result is None or bool(result.op_types()) or result.kind != HOLE
        is_exact, is_deep = self.is_exact and result is not None, self.consumed > 1
        return Summary(rule, pattern, tuple(conditions), result, is_exact, makes_ops and is_deep)

    def _clause(self, clause: r.Clause) -> None:
        reader = self.reader
        match clause:
            case r.Match() | r.Keep():
                self._pattern(clause)
            case r.Where(condition=condition):
                self.conditions += reader.conditions(condition)
            case r.Let(targets=targets, value=value):
                term = reader.value(value)
                self._computes(term, value)
                for i, name in enumerate(targets):
                    part = Term("Subscript", None, (term, const(i)))
                    reader.names[name.key] = term if len(targets) == 1 else part
            case r.Unless() | r.Require() | r.If() | r.For():
                self.is_exact = False

    def _computes(self, term: Term, expr: r.Expr) -> None:
        """To compute with `none` fails the match, so what may be `none` is a condition too."""
        for part in term.walk():
            is_foreign = part.kind == "Call" and part.value not in PURE.keys() | CONTEXTUAL.keys()
            if part.kind == "unknown" or is_foreign or part.kind == "Field":
                self.conditions.append((Term("computes", None, (part,)), expr))

    def _pattern(self, clause: r.PatternClause) -> None:
        option = self._choose(clause.pattern.options)
        assert isinstance(option, r.OpPattern)
        made = option.results.items if option.results else []
        known = [self.reader.names.get(each.value.key) for each in made if isinstance(each, r.Same)]
        term = self._operand(option, isinstance(clause, r.Match))
        if self.pattern is None:
            self.pattern = term
        elif len(made) == 1 and known and known[0] and known[0].kind == HOLE:
            self.is_exact &= known[0].value not in self.grafts
            self.grafts[known[0].value] = term
        else:
            self.is_exact = False

    def _choose(self, options: Sequence[_Option]) -> _Option:
        if len(options) > 1:
            if len(self.choices) == len(self.widths):
                self.choices.append(0)
            self.widths.append(len(options))
        return options[self.choices[len(self.widths) - 1] if len(options) > 1 else 0]

    def _operand(self, node: r.Node, consumes: bool) -> Term:
        reader = self.reader
        match node:
            case r.Alternatives(patterns=options):
                return self._operand(self._choose(options), consumes)
            case r.OpPattern(head=r.Head(types=types)):
                return self._op(node, self._choose(types) if types else None, consumes)
            case r.Bind() | r.Wildcard():
                return reader.hole(node.key if isinstance(node, r.Bind) else "_")
            case r.Constant(value=value):
                return reader.value(value)
            case r.Each(collected=collected):
                self.is_exact = False  # Each member has its own way through the alternatives.
                reader.names |= {symbol.key: reader.unknown() for symbol in collected}
                return Term("Star", None, (reader.hole("_"),))
            case r.Argument(parameter=parameter, pattern=inner):
                reader.names[parameter.key] = self._operand(inner, consumes)
                return reader.names[parameter.key]
            case r.Recursion(binds=binds):
                self.is_exact = False
                reader.names |= {bind.key: reader.unknown() for bind in binds}
                return reader.hole("_")
            case r.Run(pattern=None):
                return Term("Dots")
            case r.ListPattern(items=[only]) if only.span == node.span:  # A port's one value.
                return self._operand(only, consumes)
        return reader.node(node, [self._operand(each, consumes) for each in node.children()])

    def _op(self, pattern: r.OpPattern, type: str | None, consumes: bool) -> Term:
        names = self.reader.names
        self.consumed += consumes
        arguments = [self._operand(each, consumes) for each in pattern.operands.children()]
        self.is_exact &= sum(map(is_run, arguments)) < 2
        arguments += [Term("Dots")] * pattern.operands.by_port
        arguments += [self._operand(attribute, consumes) for attribute in pattern.attrs]
        arguments += [Term("Rest", None, (self._operand(x, consumes),)) for x in pattern.rest]
        term = op(type, arguments)
        results = pattern.results.items if pattern.results else []
        is_named = all(isinstance(each, r.Bind | r.Same | r.Wildcard) for each in results)
        self.is_exact &= len(results) < 2 and is_named
        for i, name in enumerate(name for each in results for name in each.find(r.Bind)):
            names.setdefault(name.key, term if len(results) == 1 else Term("result", i, (term,)))
        if isinstance(pattern.name, r.Bind):
            names.setdefault(pattern.name.key, Term("producer", None, (term,)))
        for clause in pattern.guard:
            self._clause(clause)
        return term
