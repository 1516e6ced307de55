"""lark's parse tree to the syntax tree."""

from __future__ import annotations

import json
from typing import Any

from lark import Token, Transformer, Tree
from lark.tree import Meta

from rewrite.errors import RewriteError, Source, Span
from rewrite.syntax import tree as s

#: Nodes whose fields are the rule's children, one for one.
_DIRECT: dict[str, type[s.Node]] = {
    "dialect": s.DialectItem,
    "use_pack": s.UsePack,
    "param": s.Param,
    "note": s.Note,
    "query": s.Query,
    "rule": s.Rule,
    "pipeline": s.Pipeline,
    "match": s.Match,
    "keep": s.Keep,
    "unless": s.Unless,
    "where": s.Where,
    "let": s.Let,
    "require": s.Require,
    "warn": s.Warn,
    "for_": s.For,
    "set": s.Set,
    "redirect": s.Redirect,
    "fresh": s.Fresh,
    "inline": s.Inline,
    "once": s.Once,
    "repeat": s.Repeat,
    "run": s.Run,
    "on": s.On,
    "split": s.Split,
    "save": s.Save,
    "ternary": s.Ternary,
    "negate": s.Not,
    "named": s.Named,
    "optional": s.Maybe,
    "ellipsis": s.Dots,
    "rest": s.Rest,
    "star": s.Star,
    "slice": s.Slice,
    "pair": s.Pair,
    "loop": s.Loop,
}
#: Nodes with a first child and then a run of others.
_HEADED: dict[str, Any] = {
    "replace": s.Replace,
    "insert": s.Insert,
    "move": s.Move,
    "call": s.Call,
    "results": s.Results,
    "subscript": s.Subscript,
    "comprehension": s.Comprehension,
}
_RUNS: dict[str, Any] = {"erase": s.Erase, "list": s.ListOf, "dict": s.DictOf}
_JOINED = {"either": (s.Logic, "or"), "both": (s.Logic, "and"), "choice": (s.Choice, "|")}
_CONSTANTS = {"true": True, "false": False, "none": None}


class ToSyntax(Transformer[Token, list[s.Item | s.Require]]):
    def __init__(self, source: Source, offset: int) -> None:
        super().__init__()
        self.source, self.offset = source, offset

    def span(self, at: Token | Meta) -> Span:
        start, end = getattr(at, "start_pos", 0), getattr(at, "end_pos", 0)
        return Span(self.source, self.offset + start, self.offset + end)

    def NAME(self, token: Token) -> s.Name:
        return s.Name(self.span(token), str(token))

    def STRING(self, token: Token) -> s.Literal:
        try:
            text = json.loads(token, strict=False)
            text.encode()
        except ValueError:
            hint = 'a backslash is written \\\\; the other escapes are \\" \\n \\t and \\uXXXX'
            raise RewriteError("unknown escape in this string", self.span(token), hint) from None
        return s.Literal(self.span(token), text)

    def NUMBER(self, token: Token) -> s.Literal:
        if len(token) > 400:
            raise RewriteError("this number is too long", self.span(token))
        return s.Literal(self.span(token), int(token) if token.isdigit() else float(token))

    def __default__(self, data: str, children: list[Any], meta: Meta) -> Any:
        span = self.span(meta)
        if data in _DIRECT:
            return _DIRECT[data](span, *children)
        if data in _HEADED:
            return _HEADED[data](span, children[0], tuple(children[1:]))
        if data in _RUNS:
            return _RUNS[data](span, tuple(children))
        if data in _JOINED:
            kind, operator = _JOINED[data]
            return kind(span, tuple(children), (operator,) * (len(children) - 1))
        if data in _CONSTANTS:
            return s.Literal(span, _CONSTANTS[data])
        return self._irregular(data, span, children) if data != "start" else children

    def _irregular(self, data: str, span: Span, children: list[Any]) -> Any:
        match data, children:
            case ("name" | "number" | "string" | "filter", [only]):
                return only
            case ("names" | "block", _):
                return tuple(children)
            case ("rules", _):
                return tuple(
                    s.FileName(each.span, each.value) if isinstance(each, s.Literal) else each
                    for each in children
                )
            case ("set_of", _):
                return s.SetOf(span, s.ListOf(span, tuple(children)))
            case ("set_from", [comprehension]):
                return s.SetOf(span, comprehension)
            case ("compare", [item, "in" | "not in" as symbol, s.SetOf(operand=members)]):
                return s.Compare(span, (item, members), (symbol,))  # The tester reads lists.
            case ("dotted", _):
                return s.Name(span, ".".join(name.text for name in children))
            case ("relation", _):
                return " ".join(children)
            case ("compare" | "meet" | "sum" | "product" | "power", _):
                chain = s.Compare if data == "compare" else s.Arithmetic
                return chain(span, tuple(children[::2]), tuple(map(str, children[1::2])))
            case ("minus", [s.Literal(value=number)]) if type(number) in (int, float):
                return s.Literal(span, -number)
            case ("minus", [operand]):
                return s.Minus(span, operand)
            case ("field", [base, name]):
                return s.Field(span, base, name.text)
            case ("port" | "attribute", [label, value]):
                text = label.text if isinstance(label, s.Name) else label.value
                return (s.Port if data == "port" else s.Attribute)(span, value, text)
            case ("place", [word, anchor]):
                side = (str(anchor), None) if word == "at" else (str(word), anchor)
                return s.Placement(span, *side)
            case ("group", [keys]):
                return s.Group(span, keys or ())
            case ("example", [path]):
                return s.Example(span, path.value)
            case ("report", [name, value]):
                return s.Report(span, name.text, value)
            case ("if_", [condition, then, otherwise]):
                other = (otherwise,) if isinstance(otherwise, s.If) else otherwise or ()
                return s.If(span, condition, then, other)
            case ("use", [path]):
                return s.UseFile(span, s.Name(path.span, path.value))
            case ("define", [name, parameters, value]):
                return s.Def(span, name, parameters or (), value)
            case ("short_rule", [name, old, new]):
                return s.Rule(span, name, (s.Match(old.span, old), s.Replace(new.span, new, ())))
        return Tree(data, children)
