"""The op form, `op(a, Port: b, attr=v) -> (Port: c) as name`, taken apart."""

from __future__ import annotations

from attrs import frozen

from rewrite.errors import RewriteError, Span
from rewrite.syntax import tree as s


@frozen
class Side:
    """An op's operands, or its results."""

    positional: tuple[s.Expr, ...] = ()
    ports: tuple[s.Port, ...] = ()


@frozen
class Term:
    span: Span
    head: s.Expr
    operands: Side
    attrs: tuple[s.Attribute, ...]
    rest: tuple[s.Expr, ...]  # What follows each `**`.
    results: Side | None
    name: s.Name | None

    @property
    def types(self) -> dict[str, Span] | None:
        """The op types that a pattern's head allows; None for `_`."""
        options = self.head.operands if isinstance(self.head, s.Choice) else (self.head,)
        found = {}
        for option in options:
            text = spelled_name(option)
            if text is None:
                raise RewriteError("expected the name of an op", option.span)
            found[text] = option.span
        return None if "_" in found else found


def spelled_name(expr: s.Expr) -> str | None:
    """`Add`, `com.microsoft.Gelu` or `"any text"`."""
    match expr:
        case s.Name(text=text) | s.Literal(value=str(text)):
            return text
        case s.Field(value=base, label=label) if (prefix := spelled_name(base)) is not None:
            return f"{prefix}.{label}"
    return None


def peel(expr: s.Expr) -> tuple[s.Expr, Side | None, s.Name | None]:
    """Take `-> (...)` and `as name` off an expression."""
    results: Side | None = None
    name: s.Name | None = None
    while True:
        if isinstance(expr, s.Named) and name is None:
            name, expr = expr.name, expr.value
        elif isinstance(expr, s.Results) and results is None:
            for argument in expr.arguments:
                if isinstance(argument, s.Attribute | s.Rest):
                    raise RewriteError("attributes go before the `->`", argument.span)
            results, expr = _side(expr.arguments), expr.base
        else:
            return expr, results, name


def term_of(expr: s.Expr) -> Term | None:
    """None if the expression is not in the op form."""
    call, results, name = peel(expr)
    if isinstance(call, s.Not):  # An op named `not` parses as the operator.
        if not call.span.text.startswith("not("):
            return None
        head = s.Name(Span(call.span.source, call.span.start, call.span.start + 3), "not")
        operand, results, name = peel(call.operand)
        call = s.Call(call.span, head, (operand,))
    if not isinstance(call, s.Call):
        return None
    attrs = tuple(a for a in call.arguments if isinstance(a, s.Attribute))
    rest = tuple(a.operand for a in call.arguments if isinstance(a, s.Rest))
    return Term(expr.span, call.base, _side(call.arguments), attrs, rest, results, name)


def alternatives(pattern: s.Expr) -> list[s.Expr]:
    """The options of `(p | q) -> (y) as op`, each with the `->` and the `as` of the whole."""
    match pattern:
        case s.Choice(operands=options):
            return [each for option in options for each in alternatives(option)]
        case s.Named(value=inner, name=name):
            return [s.Named(pattern.span, option, name) for option in alternatives(inner)]
        case s.Results(base=inner, arguments=results):
            return [s.Results(pattern.span, option, results) for option in alternatives(inner)]
    return [pattern]


def _side(arguments: tuple[s.Expr, ...]) -> Side:
    labelled = s.Port | s.Attribute | s.Rest
    positional = tuple(a for a in arguments if not isinstance(a, labelled))
    return Side(positional, tuple(a for a in arguments if isinstance(a, s.Port)))
