"""Says in a sentence why a piece of a rule did not hold."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from rewrite.io.graph_printer import name_text
from rewrite.ir.graph import Op, Value
from rewrite.match.steps import Miss
from rewrite.sema.terms import Term, alternatives, term_of
from rewrite.syntax import tree as s
from rewrite.view.blame import NO_VALUE, Finding, Probe, described, quoted
from rewrite.view.snapshot import source_kind
from rewrite.view.words import counted, listed

_SOURCES = {
    "input": "an input",
    "state": "a stored variable",
    "const": "a constant",
    "var": "written by no op",
}


def finding_for(miss: Miss, rule: s.Rule) -> Finding:
    """Call it at once: it looks at the graph."""
    node, bindings = miss.node, dict(miss.bindings)
    if isinstance(node, s.Where | s.Let | s.If | s.Fresh):
        # What the clause itself would bind may be left over from another way to match.
        earlier = {
            name.text
            for clause in rule.clauses
            for name in clause.find(s.Name)
            if name.span.start < node.span.start
        }
        bindings = {name: data for name, data in bindings.items() if name in earlier}
    probe = Probe(miss.scope.globals, miss.context, bindings)
    if isinstance(node, s.Where):
        return probe.condition(node.condition)
    if isinstance(node, s.Unless):
        found = listed([str(op) for op in dict.fromkeys(miss.subject or ())])
        return Finding(node.pattern, f"what must not be there is there: {found}")
    if isinstance(node, s.PatternClause):
        return _no_candidate(node, bindings)
    if isinstance(node, s.Clause):
        return _no_value(node, probe)
    reason = _mismatch(node, miss.subject, rule)
    wanted = node.value if isinstance(node, s.Port | s.Attribute) else node
    is_op = any(term.head is node for term in _terms(rule)) or (
        isinstance(wanted, s.Expr) and term_of(wanted) is not None and wanted is node
    )
    return Finding(node, reason, {} if is_op else probe.values(wanted))


def _no_candidate(clause: s.PatternClause, bindings: dict[str, Any]) -> Finding:
    names = dict.fromkeys(name.text for name in clause.find(s.Name) if name.text in bindings)
    values = {name: described(bindings[name]) for name in names}
    return Finding(clause.pattern, "no other op could be this one", values)


def _no_value(clause: s.Clause, probe: Probe) -> Finding:
    if isinstance(clause, s.Let | s.If):
        expr = clause.value if isinstance(clause, s.Let) else clause.condition
        return Finding(expr, f"`{quoted(expr)}` computes with none", probe.values(expr))
    # An action holds ops, which cannot be worked out. Of the rest, the innermost is to blame.
    for expr in reversed(list(clause.find(s.Expr))):
        if not isinstance(expr, s.Name | s.Literal):
            found = probe.evaluate(expr)
            if found is None or found is NO_VALUE:
                reason = "is none" if found is None else "computes with none"
                return Finding(expr, f"`{quoted(expr)}` {reason}", probe.values(expr))
    return Finding(clause, "this clause computes with none", probe.values(clause))


@lru_cache(maxsize=64)
def _terms(rule: s.Rule) -> list[Term]:
    calls = (call for clause in rule.find(s.PatternClause) for call in clause.pattern.find(s.Expr))
    return list(filter(None, map(term_of, calls)))


def _mismatch(node: s.Node, met: Any, rule: s.Rule) -> str:
    if isinstance(node, s.Attribute):
        found = "is not set" if met is None else f"is {described(met)}"
        return f"the attribute {node.label} {found}"
    if isinstance(node, s.Port):
        held = listed([name_text(value.name) for value in met or () if value])
        return f"the port {node.label} " + (f"holds {held}" if held else "is empty")
    heads = [term for term in _terms(rule) if term.head is node]
    if heads and isinstance(met, Op):
        return f"the op here is {met}"
    if heads:
        return _wrong_count(met)
    if isinstance(met, Value):
        terms = alternatives(node) if isinstance(node, s.Expr) else []
        term = term_of(terms[0]) if terms else None
        return _wrong_value(node, met) if term is None else _wrong_producer(term, met)
    if met is None:
        return "nothing stands here"
    return f"what stands here is {described(met)}"


def _wrong_count(values: Sequence[Value | None]) -> str:
    names = listed([name_text(value.name) if value else "_" for value in values])
    return f"the pattern does not fit the {counted(len(values), 'value')} that the op has" + (
        f": {names}" if values else ""
    )


def _wrong_value(node: s.Node, value: Value) -> str:
    if isinstance(node, s.Name):
        return f"what stands here is {described(value)}, and `{node.text}` is something else"
    contents = value.const
    if contents is None:
        return f"what stands here is {described(value)}, which is not a constant"
    return f"the constant {name_text(value.name)} is {described(contents)}"


def _wrong_producer(term: Term, value: Value) -> str:
    name, op, types = name_text(value.name), value.producer, term.types
    if op is None:
        if value.missing or value.outer is not None:
            return f"{name} comes from {'another part' if value.missing else 'an outer block'}"
        return f"{name} is {_SOURCES[source_kind(value)]}"
    if types is not None and op.type not in types:
        return f"{name} comes from {op}"
    return f"{name} is not the only result of {op}; name the results with `->`"
