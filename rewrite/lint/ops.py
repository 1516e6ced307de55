"""Finds the ops that a rule matches and makes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from attrs import frozen

from rewrite.engine.templates import new_op_term
from rewrite.errors import RewriteError
from rewrite.eval.builtins import Function
from rewrite.ir.dialect import Dialect
from rewrite.sema.module import Module
from rewrite.sema.scope import Globals, Needs, Scope
from rewrite.sema.terms import Side, Term, alternatives, spelled_name, term_of
from rewrite.syntax import tree as s


@frozen
class Mention:
    term: Term
    #: Empty if the type is open, or is computed.
    types: tuple[str, ...]
    clause: s.Clause

    @property
    def is_new(self) -> bool:
        return isinstance(self.clause, s.Placing)


class OpFinder:
    """What is malformed is passed over: the compiler reports it."""

    def __init__(self, module: Module, dialect: Dialect, functions: Mapping[str, Function]) -> None:
        self.module, self.dialect = module, dialect
        self._scope = Scope(Globals(module, dialect, functions), Needs())

    def mentions(self, routine: s.Routine) -> Iterator[Mention]:
        for clause in routine.find(s.Clause):
            if isinstance(clause, s.PatternClause):
                yield from self._below(clause.pattern, clause)
            elif isinstance(clause, s.Replace | s.Insert):
                yield from self._below(clause.subject, clause)

    def _below(self, expr: s.Expr, clause: s.Clause) -> Iterator[Mention]:
        is_new = isinstance(clause, s.Placing)
        for option in [expr] if is_new else alternatives(expr):
            found = self.new_op(option) if is_new else self.matched_op(option)
            if found is not None:
                yield Mention(*found, clause)
                inner = items_of(found[0].operands)
            elif isinstance(option, s.Star | s.Maybe) and not is_new:
                inner = [option.operand]
            else:
                inner = []
            for each in inner:
                yield from self._below(each, clause)

    def matched_op(self, expr: s.Expr) -> tuple[Term, tuple[str, ...]] | None:
        try:
            term = term_of(expr)
            return None if term is None else (term, tuple(term.types or ()))
        except RewriteError:
            return None

    def new_op(self, expr: s.Expr) -> tuple[Term, tuple[str, ...]] | None:
        try:
            term = new_op_term(expr, self._scope)
        except RewriteError:
            return None
        if term is None:
            return None
        name = spelled_name(term.head)
        # `a.b(...)` is an op of a domain, a method, or a computed type. Only a schema can tell.
        if isinstance(term.head, s.Field) and name not in (self.dialect.op_types() or ()):
            name = None
        return term, (name,) if name else ()


def items_of(side: Side) -> list[s.Expr]:
    """The operands or results, with the lists in ports taken apart."""
    held = [port.value for port in side.ports]
    listed = [item for v in held for item in (v.items if isinstance(v, s.ListOf) else [v])]
    return [*side.positional, *listed]
