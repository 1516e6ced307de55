"""Says in a sentence why a piece of a rule did not hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rewrite.eval.context import Env
from rewrite.io.graph_printer import name_text
from rewrite.ir.graph import Op, Value
from rewrite.match.steps import Miss
from rewrite.sema import rule_ir as r
from rewrite.view.blame import NO_VALUE, Finding, Probe, described, quoted
from rewrite.view.snapshot import source_kind
from rewrite.view.words import counted, listed

_SOURCES = {
    "input": "an input",
    "state": "a stored variable",
    "const": "a constant",
    "var": "written by no op",
}


def finding_for(miss: Miss) -> Finding:
    """Call it at once: it looks at the graph."""
    node, probe = miss.node, Probe(miss.env)
    if isinstance(node, r.Where):
        return probe.condition(node.condition)
    if isinstance(node, r.Unless):
        found = listed([str(op) for op in dict.fromkeys(miss.subject or ())])
        return Finding(node.pattern, f"what must not be there is there: {found}")
    if isinstance(node, r.PatternClause):
        return _no_candidate(node, miss.env)
    if isinstance(node, r.Clause):
        return _no_value(node, probe)
    values = {} if isinstance(node, r.Head | r.OpPattern) else probe.values(node)
    return Finding(node, _mismatch(node, miss.subject), values)


def _no_candidate(clause: r.PatternClause, env: Env) -> Finding:
    own = {bind.symbol for bind in clause.find(r.Bind)}
    names = (ref for ref in clause.find(r.Ref) if ref.symbol.is_local and ref.symbol not in own)
    values = {name.text: described(env[name.key]) for name in names if name.key in env}
    return Finding(clause.pattern, "no other op could be this one", values)


def _no_value(clause: r.Clause, probe: Probe) -> Finding:
    if isinstance(clause, r.Let | r.If):
        expr = clause.value if isinstance(clause, r.Let) else clause.condition
        return Finding(expr, f"`{quoted(expr)}` computes with none", probe.values(expr))
    # An action holds ops, which cannot be worked out. Of the rest, the innermost is to blame.
    for expr in reversed(list(clause.find(r.Expr))):
        if not isinstance(expr, r.Ref | r.Literal):
            found = probe.evaluate(expr)
            if found is None or found is NO_VALUE:
                reason = "is none" if found is None else "computes with none"
                return Finding(expr, f"`{quoted(expr)}` {reason}", probe.values(expr))
    return Finding(clause, "this clause computes with none", probe.values(clause))


def _mismatch(node: r.Node, met: Any) -> str:
    if isinstance(node, r.Attribute):
        found = "is not set" if met is None else f"is {described(met)}"
        return f"the attribute {node.label} {found}"
    if isinstance(node, r.Port):
        held = listed([name_text(value.name) for value in met or () if value])
        return f"the port {node.label} " + (f"holds {held}" if held else "is empty")
    if isinstance(node, r.Head):
        return f"the op here is {met}" if isinstance(met, Op) else _wrong_count(met)
    if isinstance(met, Value):
        return (
            _wrong_producer(node, met) if isinstance(node, r.OpPattern) else _wrong_value(node, met)
        )
    if met is None:
        return "nothing stands here"
    return f"what stands here is {described(met)}"


def _wrong_count(values: Sequence[Value | None]) -> str:
    names = listed([name_text(value.name) if value else "_" for value in values])
    return f"the pattern does not fit the {counted(len(values), 'value')} that the op has" + (
        f": {names}" if values else ""
    )


def _wrong_value(node: r.Node, value: Value) -> str:
    if isinstance(node, r.Same):
        return f"what stands here is {described(value)}, and `{node.value.text}` is something else"
    contents = value.const
    if contents is None:
        return f"what stands here is {described(value)}, which is not a constant"
    return f"the constant {name_text(value.name)} is {described(contents)}"


def _wrong_producer(pattern: r.OpPattern, value: Value) -> str:
    name, op, types = name_text(value.name), value.producer, pattern.head.types
    if op is None:
        if value.missing or value.outer is not None:
            return f"{name} comes from {'another part' if value.missing else 'an outer block'}"
        return f"{name} is {_SOURCES[source_kind(value)]}"
    if types and op.type not in types:
        return f"{name} comes from {op}"
    return f"{name} is not the only result of {op}; name the results with `->`"
