"""Compiles an expression to Python.

The usual case of an operation, such as `==` on two strings, is written out in place. Any other goes
to a function, which also gets the node to blame for a fault.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from rewrite.errors import RewriteError
from rewrite.eval import comprehensions, logic, operators
from rewrite.eval.calls import Callee, memoised, outside_callee
from rewrite.eval.context import CONTEXT, Context, Env, Evaluate
from rewrite.eval.data import NoValue, OrderedSet, is_unknown, leaves, spelled
from rewrite.eval.defs import CompiledDef, is_literal
from rewrite.eval.faults import applied, listed
from rewrite.eval.fields import PROGRAM, Getters, plain_path
from rewrite.eval.source import Source
from rewrite.eval.type_tests import type_test
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Op
from rewrite.ir.types import TensorType
from rewrite.sema import rule_ir as r

#: Python's parser allows only so many brackets. What lies deeper goes into another function.
_DEEPEST = 12


def compile_value(expr: r.Expr) -> Evaluate:
    """The whole expression of a clause. The dims that its `is` tests bind start out unbound."""
    return _compile(expr, is_whole=True)


def compile_expr(expr: r.Expr) -> Evaluate:
    return _compile(expr, is_whole=False)


def _compile(expr: r.Expr, is_whole: bool) -> Evaluate:
    if isinstance(expr, r.Ref) and expr.symbol.is_local:
        return itemgetter(expr.key)
    if isinstance(expr, r.Literal):
        return lambda env: expr.value

    def write(source: Writer) -> None:
        source.line("cx = env[CONTEXT]")
        source.line(f"return {source.whole(expr) if is_whole else source.value(expr)}")

    return Writer.function("env", write)


def callee_of(symbol: r.Symbol, call: r.Call | None = None) -> Callee:
    if symbol.kind == "def":
        return memoised(_compiled_def(symbol.item), call)
    return outside_callee(symbol, call)


def _compiled_def(item: r.Def) -> CompiledDef:
    def write(source: Writer) -> None:
        source.line("env = {}")
        source.line(f"return {source.whole(item.value)}")

    symbol = item.name.symbol
    if symbol.function is None:
        body = Writer.function("cx", write, [each.key for each in item.parameters])
        symbol.function = CompiledDef(item, _compiled_def, body)
    return symbol.function  # type: ignore[no-any-return]


class Writer(Source):
    _depth = 0

    def whole(self, expr: r.Expr) -> str:
        """The value of a clause's expression, to go into the next line."""
        self.unbind_dims(expr)
        return self.value(expr)

    def unbind_dims(self, expr: r.Expr) -> None:
        for key in r.dims_in(expr):
            self.line(f"env[{self.constant(key)}] = None")

    def condition(self, expr: r.Expr) -> str:
        if isinstance(expr, r.Logic) and self._depth < _DEEPEST:
            word = " or " if isinstance(expr, r.Or) else " and "
            if word == " and " or not r.dims_in(expr):
                self._depth += 1
                text = word.join(map(self.condition, expr.operands))
                self._depth -= 1
                return f"({text})"
        text = self.value(expr)
        return text if logic.is_never_array(expr) else logic.is_true(*self.held(text))

    def value(self, expr: r.Expr) -> str:
        if self._depth >= _DEEPEST and not isinstance(expr, r.Ref | r.Literal):
            return self.helper(lambda source: source.line(f"return {source.value(expr)}"))
        self._depth += 1
        text = self._value(expr)
        self._depth -= 1
        return text

    def _value(self, expr: r.Expr) -> str:
        match expr:
            case r.Ref():
                return self._name(expr.symbol)
            case r.Literal():
                return self.constant(expr.value)
            case r.Field():
                return self._field(expr, self.value(expr.value))
            case r.Call():
                return self._call(expr)
            case r.Compare():
                return self._compare(expr)
            case r.Or():
                return logic.disjunction(self, expr)
            case r.And():
                return logic.conjunction(self, expr)
            case r.DictOf():
                return self.admitted(self._applied(dict, expr, self._list(expr.items)), expr)
            case r.ListOf(items=items):
                is_plain = isinstance(expr, r.Pair) or all(isinstance(x, r.Literal) for x in items)
                return self._list(items) if is_plain else self.admitted(self._list(items), expr)
            case r.SetOf():
                return self._applied(OrderedSet.fromkeys, expr, self.value(expr.operand))
            case r.Comprehension():
                return comprehensions.collected(self, expr)
            case r.Not(operand=r.Field(label="readers") as field):
                return f"(not {self._reader_count(field)})"
            case r.Not():
                return logic.negation(self, expr.operand)
            case r.Arithmetic():
                return self._arithmetic(expr)
            case r.TypeTest():
                return type_test(self, expr)
            case r.TypeOf():
                return self.call(TensorType, self.value(expr.dtype), self._or_none(expr.dims))
            case r.Ternary():
                then, otherwise = self.value(expr.then), self.value(expr.otherwise)
                return f"({then} if {self.condition(expr.condition)} else {otherwise})"
            case r.Subscript():
                base, index = self.value(expr.base), self.value(expr.index)
                return self.call(operators.item_of, base, index, self.constant(expr), "cx")
            case r.FString():
                return f"cx.made(''.join({self._list(expr.pieces)}))"
            case r.Formatted():
                data, spec = self.value(expr.value), self._or_none(expr.spec)
                return self._applied(_formatted, expr, data, spec, str(expr.is_quoted), "cx")
            case r.Replaced():
                return self.call(_replaced, self.constant(expr.implied), "env")
            case r.Slice():
                return self._slice(expr)
        raise TypeError(f"{expr} has no value by itself")

    def _or_none(self, expr: r.Expr | None) -> str:
        return "None" if expr is None else self.value(expr)

    def _applied(self, function: Callee, blamed: r.Node, *arguments: str) -> str:
        return self.call(applied, self.constant(function), self.constant(blamed), *arguments)

    def _name(self, symbol: r.Symbol) -> str:
        if symbol.is_local:
            return self.locals.get(symbol.key) or f"env[{self.constant(symbol.key)}]"
        name = self.constant(symbol.name)
        match symbol.kind:
            case "param":
                return f"cx.params[{name}]"
            case "query":
                return f"cx.queries[{name}]"
            case "let":
                unknown = self.call(_file_let, self.constant(symbol.item), "cx")
                return f"(cx.lets[{name}] if {name} in cx.lets else {unknown})"
            case "setting":
                return f"cx.graph.dialect.settings()[{name}]"
            case "program" if symbol.name in PROGRAM:
                return self.call(PROGRAM[symbol.name], "cx.graph", "cx")
            case "program":
                return self.call(getattr, "cx", name)
        return self.call(partial, self.constant(callee_of(symbol)), "cx")  # The `key` of another.

    def _list(self, items: Sequence[r.Expr]) -> str:
        """With `*xs` spliced in."""
        literals = [item.value for item in items if isinstance(item, r.Literal)]
        if len(literals) == len(items):
            return self.constant(tuple(literals))
        parts = [
            "*" + self.call(listed, self.value(item.operand), self.constant(item))
            if isinstance(item, r.Star)
            else self.value(item)
            for item in items
        ]
        text = f"({', '.join(parts)},)"
        return self.call(_spliced, text, "cx") if r.Star in map(type, items) else text

    def _field(self, expr: r.Field, subject: str) -> str:
        first, again = self.held(subject)
        getters = self.constant(Getters(expr))
        plain = plain_path(expr)
        if plain is None:
            return f"{getters}[type({first})]({again}, cx)"
        kind, path = plain
        path = path or f"attr({self.constant(expr.label)})"
        otherwise = f"{getters}[type({again})]({again}, cx)"
        return f"({again}.{path} if type({first}) is {kind.__name__} else {otherwise})"

    def _reader_count(self, expr: r.Field) -> str:
        """`len(x.readers)` need not put them in order, which matters when there are 50,000."""
        first, again = self.held(self.value(expr.value))
        otherwise = self._applied(len, expr, self._field(expr, again))
        return f"(len({again}.readers) if type({first}) is Value else {otherwise})"

    def _call(self, call: r.Call) -> str:
        symbol, given = call.function.symbol, call.arguments
        is_simple = not call.options and r.Star not in map(type, given)
        if is_simple and symbol.kind != "def":
            match symbol.name, given:
                case "all" | "any", [r.Comprehension() as loop]:
                    return comprehensions.quantified(self, call, loop)
                case "len", [r.Field(label="readers") as field]:
                    return self._reader_count(field)
                case "bool", [operand] if symbol.kind == "built-in":
                    return f"bool({self.condition(operand)})"
        arguments = [*map(self.value, given)] if is_simple else ["*" + self._list(given)]
        if is_simple and symbol.kind == "def":
            definition = _compiled_def(symbol.item)
            if definition.is_quick and definition.parameters == len(given):
                return self.call(definition.body, "cx", *arguments)
        if options := [f"{self.constant(x.label)}: {self.value(x.value)}" for x in call.options]:
            arguments.append(f"**{{{', '.join(options)}}}")
        return self.call(callee_of(symbol, call), "cx", *arguments)

    def _arithmetic(self, expr: r.Arithmetic) -> str:
        total, steps = self.value(expr.operands[0]), []
        for symbol, operand in zip(expr.operators, expr.operands[1:], strict=True):
            (one, left), (other, right) = self.held(total), self.held(self.value(operand))
            named = self.constant(symbol), self.constant(expr), "cx"
            if symbol in ("+", "-", "&", "|"):
                slow = self.call(operators.computed, left, right, *named)
                step = (
                    f"({left} {symbol} {right} if type({one}) is type({other}) is int else {slow})"
                )
            else:
                step = self.call(operators.computed, one, other, *named)
            first, total = self.held(step)
            steps.append(first)
        # Side by side and not nested, as a sum may be long.
        return step if len(steps) == 1 else f"({', '.join(steps)})[-1]"

    def _compare(self, expr: r.Compare) -> str:
        relation, negated = expr.relation, "not " * (expr.relation in ("!=", "not in"))
        if r.is_none(expr.left) and relation in ("in", "not in"):
            members = self.value(expr.right), self.constant(expr.right)
            return f"({negated}{self.call(_has_unknown, *members)})"
        if (r.is_none(expr.left) or r.is_none(expr.right)) and relation in ("==", "!="):
            first, it = self.held(self.value(expr.right if r.is_none(expr.left) else expr.left))
            return f"({negated}({first} is None or {it} is UNKNOWN or type({it}) is Symbol))"
        (one, left), (other, right) = (self.held(self.value(x)) for x in (expr.left, expr.right))
        compare = operators.comparison(expr)
        if relation not in ("in", "not in"):
            kinds = self.constant(operators.compared_by_python(relation))
            quick = f"{left} {relation} {right} if type({one}) is type({other}) in {kinds}"
        elif members_alike := _members_alike(expr.right):
            kind, held = map(self.constant, members_alike)
            quick = f"{left} {relation} {held} if type({one}) is {kind}"
            right = other  # The test has not evaluated the list.
        else:
            return self.call(compare, one, other, "cx")
        return f"({quick} else {self.call(compare, left, right, 'cx')})"

    def _slice(self, expr: r.Slice) -> str:
        bounds = expr.start, expr.stop, expr.step
        if all(x is None or (isinstance(x, r.Literal) and type(x.value) is int) for x in bounds):
            return self.constant(slice(*(getattr(x, "value", None) for x in bounds)))
        known = ("None" if x is None else self.call(_known, self.value(x)) for x in bounds)
        return self.call(slice, *known)


def _members_alike(expr: r.Expr) -> tuple[type, frozenset[Any]] | None:
    """Of a written list of only strings, or only whole numbers."""
    if not isinstance(expr, r.ListOf) or not is_literal(expr):
        return None
    members = [item.value for item in expr.items if isinstance(item, r.Literal)]
    kinds = set(map(type, members))
    return (kinds.pop(), frozenset(members)) if kinds in ({str}, {int}) else None


def _has_unknown(data: Any, node: r.Node) -> bool:
    return any(map(is_unknown, listed(data, node)))


def _known(data: Any) -> Any:
    if is_unknown(data):
        raise NoValue
    return data


def _spliced(items: tuple[Any, ...], context: Context) -> tuple[Any, ...]:
    context.spend(len(items) >> 4)
    return items


def _file_let(item: r.FileLet, context: Context) -> Any:
    name, present = item.name.text, (context.graph, context.block)
    context.graph, context.block = context.main, context.main.root
    try:
        context.lets[name] = _compiled_def(item).body(context)
    except NoValue:
        raise RewriteError(f"`{name}` computes with none", item.name.span) from None
    finally:
        context.graph, context.block = present
    context.retain(context.lets[name])
    return context.lets[name]


def _formatted(data: Any, spec: str | None, is_quoted: bool, context: Context) -> str:
    context.go_through(data)
    if not spec:
        return spelled(data, is_quoted)
    if is_unknown(data):
        raise NoValue
    context.spend(sum(int(digits[:18]) for digits in re.findall(r"\d+", spec)))
    data = data.item() if is_array(data) and data.ndim == 0 else data
    is_number = type(data) in (int, float) and not is_quoted
    return format(data if is_number else spelled(data, is_quoted), spec)


def _replaced(named: Sequence[r.Symbol], env: Env) -> Any:
    values = replaced_values(named, env)
    return values[0] if len(values) == 1 else tuple(values)


def replaced_values(named: Sequence[r.Symbol], env: Env) -> list[Any]:
    """The results that the first `match` names, or else all of its op's."""
    if named:
        return [leaf for symbol in named for leaf in leaves(env[symbol.key])]
    head, dialect = env.get(r.HEAD), env[CONTEXT].graph.dialect
    if type(head) is Op:
        return list(dialect.main_results(head))
    return [value for op in leaves(head) if op for value in dialect.main_results(op)]
