"""Text to a graph. grammar/graph.lark describes the form."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from attrs import Factory, frozen
from lark import Lark, Token, Tree, UnexpectedInput

from rewrite.errors import RewriteError, Source, Span
from rewrite.io.grammars import cached_parser
from rewrite.io.graph_printer import VERSION, Opaque
from rewrite.ir.build import Builder, blocks_in
from rewrite.ir.dialect import Dialect
from rewrite.ir.graph import Block, Graph, Ports, Value, Variable, ports_of
from rewrite.ir.refusal import Refusal
from rewrite.ir.types import DTYPES, UNKNOWN_TYPE, Symbol, TensorType
from rewrite.limits import how_to_raise, limit

_WORDS = {"true": True, "false": False, "none": None}
_EXAMPLE = "an op is written `add(x, y, axis=1) -> (z)`"


@cache
def _parser() -> Lark:
    return cached_parser("graph.lark")


@frozen
class Defaults:
    """For what a text leaves unsaid."""

    settings: Mapping[str, Any] = Factory(dict)
    variables: Mapping[str, Variable] = Factory(dict)
    outputs: Sequence[str] | None = None


def read_graph(
    source: Source, choose: Callable[[str, Span], type[Dialect]], defaults: Defaults | None = None
) -> Graph:
    """`choose` gets the name of the dialect that the text states."""
    if not source.text.strip() and defaults is None:
        raise RewriteError(f"{source.name} is empty", hint=_EXAMPLE)
    try:
        version, dialect, *settings, body = _parser().parse(source.text).children
    except UnexpectedInput as error:
        raise _syntax_error(error, source) from None
    return _Reader(source, defaults or Defaults()).read(version, dialect, settings, body, choose)


def _syntax_error(error: Any, source: Source) -> RewriteError:
    if getattr(getattr(error, "token", None), "type", None) == "$END":
        end = len(source.text.rstrip())
        hint = "a bracket is left open, or the file is truncated"
        return RewriteError("the text ends too soon", Span(source, end, end), hint)
    at = error.pos_in_stream
    found = str(getattr(error, "token", source.text[at]))
    curly = found in tuple("\u201c\u201d\u2018\u2019")
    hint = 'this is a curly quote; type a straight "' if curly else _EXAMPLE
    return RewriteError(f"unexpected `{found[:40]}`", Span(source, at, at + len(found)), hint)


class _Reader:
    def __init__(self, source: Source, defaults: Defaults) -> None:
        self._source, self._defaults, self._deepest = source, defaults, limit("nesting")
        #: The outputs of finished sub-blocks. A later sub-block may read them by name.
        self._escaped: dict[str, Variable] = {}
        #: Of the op whose attributes are being read.
        self._present: Builder | None = None

    def read(
        self,
        version: Any,
        stated: Any,
        settings: list[Any],
        body: Any,
        choose: Callable[[str, Span], type[Dialect]],
    ) -> Graph:
        if version and version.children[0] != str(VERSION):
            hint = f"this release reads format {VERSION}; a later one may have written the file"
            raise self._error(f"unknown format {version.children[0]}", version, hint)
        name = self._text(stated.children[0]) if stated else "plain"
        kind = choose(name, self._span(stated or body))
        given = {self._text(s.children[0]): self._data(s.children[1], None, 0) for s in settings}
        try:
            graph = Graph(kind.blank({**self._defaults.settings, **given}))
        except (TypeError, ValueError) as error:
            raise self._error(f"these settings do not fit: {error}", settings[0]) from None
        self._root = Builder(graph.root)
        self._body(self._root, body, 0)
        graph.dialect.complete(graph)
        return graph

    def _body(self, builder: Builder, body: Any, depth: int) -> Block:
        block, (*statements, outputs) = builder.block, body.children
        for statement in statements:
            if statement.data == "op":
                self._op(builder, statement, depth)
            else:
                self._declaration(builder, statement, depth)
        if outputs is not None:
            listed = [block.find(self._text(name)) for name in outputs.children]
            if None in listed:
                name = outputs.children[listed.index(None)]
                raise self._error(f"nothing makes the output {self._text(name)}", name)
            block.listed_outputs = list(filter(None, listed))
        elif block.parent is None and self._defaults.outputs is not None:
            found = (block.find(name) or self._by_default(name) for name in self._defaults.outputs)
            block.listed_outputs = list(filter(None, found))
        elif block.parent is None:
            made = (v for op in block for v in op.results if v and not v.readers and not v.next)
            block.listed_outputs = [v.variable for v in made if not v.variable.persistable]
        for variable in block.listed_outputs or ():
            if variable.scope is block:
                variable.is_output, self._escaped[variable.name] = True, variable
        return block

    def _declaration(self, builder: Builder, statement: Any, depth: int) -> None:
        *word, name, detail = statement.children
        if self._text(name) in builder.block.variables:
            raise self._error(f"{self._text(name)} is declared twice, or after its use", name)
        variable = builder.declare(self._text(name))
        if word:
            variable.type = self._type(detail) if detail else UNKNOWN_TYPE
            kind = word[0].children[0]
            variable.is_input, variable.persistable = kind == "input", kind == "state"
        else:
            data, dialect = self._data(detail, None, depth), builder.block.graph.dialect
            try:
                untyped = Value(Variable("", builder.block, UNKNOWN_TYPE), builder.block)
                variable.contents = dialect.literal(data, None, 0, [untyped])
            except (TypeError, ValueError, Refusal) as error:
                raise self._error(str(error), name, "give its type, as in `i64[](18)`") from None

    def _op(self, builder: Builder, statement: Any, depth: int) -> None:
        head, left, right = statement.children
        op_type, dialect = self._text(head.children[0]), builder.block.graph.dialect
        operands, operand_ports = self._side(left.children, builder, self._operand)
        attrs = {}
        for label, data in (each.children for each in left.children if _is(each, "attribute")):
            self._present = builder
            name, value = self._text(label), self._data(data, builder, depth)
            try:
                as_it_is = isinstance(value, Opaque) or blocks_in({name: value})
                attrs[name] = value if as_it_is else dialect.attribute(op_type, name, value)
            except (TypeError, ValueError) as error:
                raise self._error(str(error), label) from None
        self._present = None
        named = right.children if right else []
        for each in named:
            if _is(each, "attribute"):
                raise self._error("attributes go before the `->`", each)
        results, result_ports = self._side(named, builder, self._result)
        attrs = {name: value for name, value in attrs.items() if value is not None}
        blocks = blocks_in(attrs)
        builder.add(op_type, operands, results, attrs, operand_ports, result_ports, None, blocks)

    def _side(
        self, items: list[Any], builder: Builder, find: Callable[[Token, Builder], Variable]
    ) -> tuple[list[Variable | None], Ports | None]:
        names = [item for item in items if isinstance(item, Token)]
        ports = [item.children for item in items if _is(item, "port")]
        has_ports = builder.block.graph.dialect.has_ports
        if names and (ports or has_ports):
            raise self._error("this needs the name of its port, as in `X: x`", names[0])
        counts = {self._text(port[0]): len(port) - 1 for port in ports}
        if len(counts) < len(ports):
            raise self._error("a port is given twice", ports[-1][0])
        names += [name for port in ports for name in port[1:]]
        variables = [None if name == "_" else find(name, builder) for name in names]
        return variables, ports_of(counts.items()) if ports or has_ports else None

    def _operand(self, token: Token, builder: Builder) -> Variable:
        name = self._text(token)
        found = builder.block.find(name) or self._escaped.get(name) or self._by_default(name)
        if found is None:
            found = self._root.declare(name, UNKNOWN_TYPE)
            found.is_input = True
        return found

    def _result(self, token: Token, builder: Builder) -> Variable:
        name, block = self._text(token), builder.block
        found = block.find(name)
        if found is not None and block.graph.dialect.single_assignment:
            given = found.is_input or found.persistable or found.contents is not None
            if given or found.scope is not block or found in block.last:
                hint = f"in the {block.graph.dialect.name} dialect each name is written once"
                raise self._error(f"{name} has a value already, or is read above", token, hint)
        return found or self._by_default(name, builder) or builder.declare(name)

    def _by_default(self, name: str, writer: Builder | None = None) -> Variable | None:
        model = self._defaults.variables.get(name)
        if model is None or (writer is not None and writer is not self._root):
            return None
        variable = self._root.declare(name, model.type)
        variable.is_input, variable.persistable = model.is_input and not writer, model.persistable
        if writer is None and model.contents is not None:
            variable.contents = model.scope.entry(model).const
        return variable

    def _data(self, node: Any, builder: Builder | None, depth: int) -> Any:
        if isinstance(node, Token):
            return self._text(node) if node.type == "STRING" else self._number(node)
        if depth > self._deepest:
            raise self._error("brackets nest too deeply", node, how_to_raise("nesting"))
        first = node.children[0] if node.children else None
        match node.data:
            case "word":
                return _WORDS[first] if first in _WORDS else float(str(first))
            case "opaque":
                return Opaque(self._text(node.children[0]))
            case "block" if builder is not None:
                return self._body(builder.sub_block(), first, depth + 1)
            case "block":
                raise self._error("a block is an op's attribute, or in a list of blocks", node)
            case "value" if self._present is None:
                raise self._error("only an op's attribute can hold a value", node)
            case "value" if self._present:
                block = self._present.block
                if not block.graph.dialect.attrs_hold_values:
                    message = (
                        f"in the {block.graph.dialect.name} dialect, no attribute holds a value"
                    )
                    raise self._error(message, node)
                return block.value_before(self._operand(node.children[0], self._present), None)
            case "array":
                return self._array(node, depth)
        of_blocks = node.data == "list" and all(_is(each, "block") for each in node.children)
        items = [self._data(x, builder if of_blocks else None, depth + 1) for x in node.children]
        try:
            pairs = zip(items[::2], items[1::2], strict=False)
            return tuple(items) if node.data == "list" else dict(pairs)
        except TypeError:
            raise self._error("a key is a number, a string or a list of them", node) from None

    def _array(self, node: Any, depth: int) -> Any:
        import numpy as np

        type = self._type(node.children[0])
        items = [self._data(item, None, depth + 1) for item in node.children[1:]]
        try:
            dtype = np.dtype(DTYPES[type.dtype][0] if type.dtype in DTYPES else type.dtype or "")
            if dtype.kind in "SUV" and dtype.name.startswith(("bytes", "str", "void")):
                raise TypeError(f"there are no arrays of {type.dtype}")
            items = [complex(*item) for item in items] if dtype.kind == "c" else items
            with np.errstate(all="ignore"):
                return np.array(items, dtype).reshape(type.shape)
        except (TypeError, ValueError, OverflowError, SyntaxError) as error:
            raise self._error(f"this is no array of {type}: {error}", node) from None

    def _type(self, node: Any) -> TensorType:
        dtype, *dims = node.children
        shape = None if dims == ["..."] else tuple(map(self._dim, dims))
        return TensorType(None if dtype == "_" else self._text(dtype), shape)

    def _dim(self, token: Token) -> int | Symbol | None:
        if token.type != "NUMBER":
            return None if token == "_" else Symbol(self._text(token))
        if not token.isdigit() or len(token) > 18:
            raise self._error("a dim is a size, a name or `_`", token)
        return int(token)

    def _number(self, token: Token) -> float:
        if len(token) > 400:
            raise self._error("this number is too long", token)
        return int(token) if token.lstrip("-").isdigit() else float(token)

    def _text(self, token: Token) -> str:
        try:
            return json.loads(token, strict=False) if token.type == "STRING" else str(token)
        except ValueError:
            raise self._error("unknown escape in this string", token) from None

    def _span(self, node: Any) -> Span:
        while isinstance(node, Tree):
            node = next((child for child in node.children if child is not None), None)
        token = Token("", "") if node is None else node
        return Span(self._source, token.start_pos or 0, token.end_pos or 0)

    def _error(self, message: str, node: Any, hint: str | None = None) -> RewriteError:
        return RewriteError(message, self._span(node), hint)


def _is(node: object, kind: str) -> bool:
    return isinstance(node, Tree) and node.data == kind
