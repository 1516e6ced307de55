"""Compiles a pattern to steps. Each step finds its subject in the environment, under a key."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from itertools import permutations
from operator import attrgetter
from typing import Any

from rewrite.errors import RewriteError
from rewrite.eval.context import CONTEXT, STRUCTURE, Env, Evaluate
from rewrite.eval.data import equal, imported
from rewrite.eval.expressions import compile_value
from rewrite.eval.fields import own_attrs
from rewrite.ir.equality import is_array, same
from rewrite.ir.graph import Op, Value
from rewrite.ir.types import DTYPES, shortest_f32
from rewrite.match.sequences import is_run, share_out
from rewrite.match.steps import Link, Step, chain, either, merge, only_if, store, traced
from rewrite.sema.op_names import check_names
from rewrite.sema.scope import Scope, new_slot
from rewrite.sema.terms import Side, Term, alternatives, term_of
from rewrite.syntax import tree as s

#: Compiles a pattern for the subject under a key: `value` for operands, `data` for attributes.
_Element = Callable[["PatternCompiler", s.Expr, Hashable], None]
_MOST_PERMUTED = 4


class PatternCompiler:
    def __init__(self, scope: Scope, consumes: bool, floating: set[str]) -> None:
        self.scope, self.links = scope, list[Link]()
        self._consumes = consumes
        #: Names that can stand at several places in one op. Each place is a match of its own.
        self._floating = floating

    def branch(self) -> PatternCompiler:
        return PatternCompiler(self.scope.branch(), self._consumes, self._floating)

    def choose(self, branches: Sequence[PatternCompiler]) -> None:
        self.links.append(either(merge(self.scope, [(b.scope, b.links) for b in branches])))

    def _emit(self, link: Link, node: s.Node, subject: Hashable) -> None:
        self.links.append(traced(link, node, subject, self.scope))

    # Ops

    def op(self, term: Term, at: Hashable) -> None:
        types = term.types
        check_names(term, types or {}, self.scope)
        operands, fixed = new_slot(), term.operands.positional
        given = len(fixed) + len(term.operands.ports)
        shuffled = given if not any(map(is_run, fixed)) and 2 < given <= _MOST_PERMUTED else 2
        symmetric = all(isinstance(item, s.Dots) for item in fixed) and not term.operands.ports
        floats = len(fixed) == 3 and isinstance(fixed[0], s.Dots) and isinstance(fixed[2], s.Dots)
        orders = 0 if symmetric or floats else shuffled
        self._emit(_enter(at, operands, types, self._consumes, orders), term.head, at)
        if term.name is not None:
            self.data(term.name, at)
        self._side(term, term.operands, at, operands, "operand_ports")
        for attribute in term.attrs:
            self._attribute(attribute, at)
        for rest in term.rest:
            named, key = {attribute.label for attribute in term.attrs}, new_slot()
            self.links.append(store(key, partial(_other_attrs, at, named)))
            self.data(rest, key)
        if term.results is not None:
            results = new_slot()
            self.links.append(store(results, lambda env: env[at].results))
            self._side(term, term.results, at, results, "result_ports")

    def _side(self, term: Term, side: Side, at: Hashable, values: Hashable, layout: str) -> None:
        by_port = side.ports or (self.scope.globals.dialect.has_ports and side is term.operands)
        if side.positional or not by_port:
            self._sequence(side.positional, values, PatternCompiler.value, term.head)
        for port in side.ports:
            held, pattern = new_slot(), port.value
            self.links.append(store(held, _port(at, values, layout, port.label)))
            if isinstance(pattern, s.Name) and pattern.text not in self.scope.lists:
                self._whole_port(port, pattern, at, held)
            elif isinstance(pattern, s.Name):
                self.data(pattern, held)
            else:
                items = pattern.items if isinstance(pattern, s.ListOf) else (pattern,)
                self._sequence(items, held, PatternCompiler.value, port)

    def _whole_port(self, port: s.Port, name: s.Name, at: Hashable, held: Hashable) -> None:
        """A lone name takes the port's one value, or a list if the port is made for several."""
        self._emit(only_if(lambda env: any(env[held])), port, held)
        if self.scope.has(name.text):
            wanted = compile_value(name, self.scope)
            holds = only_if(lambda env: _is_whole(env[held], wanted(env)))
            self._emit(holds, port, held)
        elif name.text != "_":

            @cache
            def is_list(op_type: str) -> bool:
                schema = self.scope.globals.dialect.schema(op_type)
                return schema is not None and port.label in schema.lists

            def contents(env: Env) -> Any:
                values = env[held]
                return values if len(values) > 1 or is_list(env[at].type) else values[0]

            self.links.append(store(self.scope.bind(name.text), contents))

    def _attribute(self, attribute: s.Attribute, at: Hashable) -> None:
        label, key = attribute.label, new_slot()
        self.scope.needs.topics.add(label)
        self.links.append(store(key, lambda env: env[at].attr(label)))

        def respell(env: Env, wanted: Any) -> Any:
            return env[at].block.graph.dialect.attribute(env[at].type, label, wanted)

        self.data(attribute.value, key, respell, attribute)

    # Operands and results

    def value(self, pattern: s.Expr, at: Hashable) -> None:
        options = alternatives(pattern)
        if len(options) > 1:
            self._options(options, at, PatternCompiler.value)
        elif (term := term_of(options[0])) is not None:
            producer = new_slot()
            self._emit(_to_producer(at, producer, term), pattern, at)
            self.op(term, producer)
        elif isinstance(pattern, s.Named | s.Results):
            raise RewriteError("`as` and `->` follow an op", pattern.span)
        elif isinstance(pattern, s.Maybe):
            self._maybe(pattern, at, PatternCompiler.value)
        elif isinstance(pattern, s.Name) and not self.scope.has(pattern.text):
            self._bind(pattern, at, pattern)
        elif isinstance(pattern, s.ListOf) and self._has_holes(pattern):
            contents = new_slot()
            self.links.append(store(contents, lambda env: _as_list(env[at] and env[at].const)))
            self.data(pattern, contents)
        else:
            wanted = compile_value(pattern, self.scope)
            absent = isinstance(pattern, s.Literal) and pattern.value is None
            holds = only_if(lambda env: not env[at] if absent else _is(env[at], wanted(env)))
            self._emit(holds, pattern, at)

    # Attributes

    def data(
        self,
        pattern: s.Expr,
        at: Hashable,
        respell: Callable[[Env, Any], Any] = lambda env, wanted: wanted,
        whole: s.Node | None = None,
    ) -> None:
        element = partial(PatternCompiler.data, respell=respell, whole=whole)
        if isinstance(pattern, s.Choice):
            self._options(pattern.operands, at, element)
        elif isinstance(pattern, s.Maybe):
            self._maybe(pattern, at, element)
        elif isinstance(pattern, s.Name) and self._is_hole(pattern):
            self._bind(pattern, at, whole or pattern)
        elif isinstance(pattern, s.ListOf) and self._has_holes(pattern):
            self._emit(only_if(lambda env: type(env[at]) is tuple), whole or pattern, at)
            self._sequence(pattern.items, at, PatternCompiler.data, whole or pattern)
        else:
            wanted = compile_value(pattern, self.scope)
            holds = only_if(lambda env: _agree(env[at], wanted(env), partial(respell, env)))
            self._emit(holds, whole or pattern, at)

    def _is_hole(self, name: s.Name) -> bool:
        return not self.scope.has(name.text) and name.text not in DTYPES

    def _has_holes(self, pattern: s.Expr) -> bool:
        if isinstance(pattern, s.ListOf):
            return any(map(self._has_holes, pattern.items))
        if isinstance(pattern, s.Star):
            return self._has_holes(pattern.operand)
        if isinstance(pattern, s.Name):
            return self._is_hole(pattern)
        return isinstance(pattern, s.Dots | s.Choice | s.Maybe)

    # Shared by both

    def _bind(self, name: s.Name, at: Hashable, node: s.Node) -> None:
        key = new_slot() if name.text == "_" else self.scope.bind(name.text)

        def link(following: Step) -> Step:
            def step(env: Env) -> bool:
                found = env[key] = env[at]
                return found is not None and following(env)

            return step

        self._emit(link, node, at)

    def _options(self, options: Sequence[s.Expr], at: Hashable, element: _Element) -> None:
        branches = [self.branch() for _ in options]
        for branch, option in zip(branches, options, strict=True):
            element(branch, option, at)
        self.choose(branches)

    def _maybe(self, pattern: s.Maybe, at: Hashable, element: _Element) -> None:
        inner, present, absent = pattern.operand, self.branch(), self.branch()
        present.links.append(only_if(lambda env: env[at] is not None))
        element(present, inner, at)
        absent.links.append(only_if(lambda env: env[at] is None))
        if isinstance(inner, s.Name) and self.scope.has(inner.text):
            earlier = compile_value(inner, self.scope)
            absent.links.append(only_if(lambda env: earlier(env) is None))
        self.choose([present, absent])

    def _sequence(
        self, items: Sequence[s.Expr], source: Hashable, element: _Element, whole: s.Node
    ) -> None:
        match items:
            case [s.Dots()]:
                return
            case [s.Dots(), s.Name(text=name), s.Dots()] if name in self.scope.keys:
                key = self.scope.keys[name]
                self._emit(only_if(lambda env: env[key] in env[source]), whole, source)
                return
        before, keys = set(self.scope.keys), [new_slot() for _ in items]
        self._emit(share_out(source, items, keys), whole, source)
        for item, key in zip(items, keys, strict=True):
            if isinstance(item, s.Star):
                self._run(item.operand, key, element)
            elif not isinstance(item, s.Dots):
                element(self, item, key)
        if sum(map(is_run, items)) > 1:
            self._floating |= self.scope.keys.keys() - before

    def _run(self, pattern: s.Expr, at: Hashable, element: _Element) -> None:
        """Match each element in its first way. The names inside become lists."""
        if isinstance(pattern, s.Name):
            self.data(pattern, at)
            self.scope.lists.add(pattern.text)
            return
        inner, each = self.branch(), new_slot()
        lists = {n.text for n in pattern.find(s.Name)} & self.scope.lists & self.scope.keys.keys()
        for name in lists:
            del inner.scope.keys[name]
        known = set(inner.scope.keys)
        element(inner, pattern, each)
        names, matches = (
            [name for name in inner.scope.keys if name not in known],
            chain(inner.links),
        )
        for name in names:
            self.scope.lists.add(self.scope.bind(name))

        def link(following: Step) -> Step:
            def step(env: Env) -> bool:
                search, rows = env[CONTEXT], []
                consumed, kept = len(search.consumed), len(search.kept)
                earlier = {name: env[name] for name in lists}
                for item in env[at]:
                    env[each] = item
                    if not matches(env):
                        break
                    rows.append([env[name] for name in names])
                else:
                    env.update((n, tuple(row[i] for row in rows)) for i, n in enumerate(names))
                    if all(same(env[n], earlier[n]) for n in names if n in lists) and following(
                        env
                    ):
                        return True
                env.update(earlier)
                del search.consumed[consumed:], search.kept[kept:]
                return False

            return step

        self.scope.needs.topics.add(STRUCTURE)
        self._emit(link, pattern, at)


def _enter(at: Hashable, operands: Hashable, types: Any, consumes: bool, shuffled: int) -> Link:
    """Note the op as matched, and offer its operands: in each order, if it is commutative."""

    def link(following: Step) -> Step:
        def step(env: Env) -> bool:
            op = env[at]
            if types is not None and op.type not in types:
                return False
            search = env[CONTEXT]
            trail = search.consumed if consumes else search.kept
            trail.append(op)
            values = env[operands] = op.operands
            if following(env):
                return True
            if shuffled and len(values) == shuffled and search.graph.dialect.is_commutative(op):
                for env[operands] in list(dict.fromkeys(permutations(values)))[1:]:
                    if following(env):
                        return True
            trail.pop()
            return False

        return step

    return link


def _to_producer(at: Hashable, producer: Hashable, term: Term) -> Link:
    types, any_result = term.types, term.results is not None

    def link(following: Step) -> Step:
        def step(env: Env) -> bool:
            value = env[at]
            op = env[producer] = value and value.producer
            if op is None or (types is not None and op.type not in types):
                return False
            if len(op.results) != 1 or op.results[0] is not value:
                results = op.results if any_result else op.block.graph.dialect.main_results(op)
                if value not in results or (not any_result and len(results) > 1):
                    return False
            return following(env)

        return step

    return link


def _port(at: Hashable, values: Hashable, layout: str, name: str) -> Evaluate:
    ports_of_op = attrgetter(layout)

    def held(env: Env) -> tuple[Any, ...]:
        ports = ports_of_op(env[at])
        return tuple(env[values][ports[name]]) if ports and name in ports else ()

    return held


def _other_attrs(at: Hashable, named: set[str], env: Env) -> dict[str, Any]:
    return {name: value for name, value in own_attrs(env[at]).items() if name not in named}


def _as_list(contents: Any) -> Any:
    return imported(contents.tolist()) if is_array(contents) else contents


def _is(value: Value | None, wanted: Any) -> bool:
    """The same value, or a constant with the wanted contents."""
    if value is None or wanted is None or type(wanted) in (Value, Op):
        return value is wanted and value is not None
    return equal(value.const, wanted) is True


def _is_whole(values: tuple[Value | None, ...], wanted: Any) -> bool:
    return (
        values == wanted if type(wanted) is tuple else len(values) == 1 and _is(values[0], wanted)
    )


def _agree(found: Any, wanted: Any, respell: Callable[[Any], Any]) -> bool:
    if found is None or wanted is None:
        return found is wanted
    if equal(found, wanted) is True or same(found, wanted := respell(wanted)):
        return True
    # Most formats hold a float attribute in 32 bits.
    return type(found) is float and type(wanted) is float and found == shortest_f32(wanted)
