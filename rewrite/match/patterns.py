"""Compiles a pattern to steps. Each step finds its subject in the environment, under a key."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import permutations
from typing import Any

from rewrite.eval.context import CONTEXT, Env
from rewrite.eval.data import equal, imported
from rewrite.eval.fields import own_attrs
from rewrite.ir.dialect import spec_of
from rewrite.ir.equality import is_array, same
from rewrite.ir.graph import Op, Value
from rewrite.ir.types import shortest_f32
from rewrite.match.recursion import recursion
from rewrite.match.sequences import share_out
from rewrite.match.steps import (
    Link,
    Step,
    chain,
    code,
    either,
    joined,
    marking,
    new_slot,
    only_if,
    store,
    traced,
    unsetting,
)
from rewrite.sema import rule_ir as r

#: Compiles a pattern for the subject under a key: `value` for operands, `data` for attributes.
_Element = Callable[["PatternCompiler", r.Pattern, Hashable], None]


class PatternCompiler:
    def __init__(
        self, consumes: bool, tracing: bool, guard: Callable[[Sequence[r.Clause]], list[Link]]
    ) -> None:
        self.links = list[Link]()
        self._consumes, self._tracing, self._guard = consumes, tracing, guard

    def emit(self, link: Link, node: r.Node, subject: Hashable) -> None:
        self.links.append(traced(link, node, subject) if self._tracing else link)

    def _marks(self, node: r.Node, way: str | Callable[[Env], str] = "") -> list[Link]:
        return [marking(node, way)] if self._tracing else []

    def options(self, pattern: r.Pattern, at: Hashable, element: _Element) -> None:
        unset = pattern.unset if isinstance(pattern, r.Alternatives) else ()
        options = (
            [*self._marks(each), *self._apart(each, at, element)] for each in pattern.options
        )
        self.links.append(either([joined([*unsetting(unset), *links]) for links in options]))

    def _apart(self, pattern: r.Pattern, at: Hashable, element: _Element) -> list[Link]:
        branch = PatternCompiler(self._consumes, self._tracing, self._guard)
        element(branch, pattern, at)
        return branch.links

    # Ops

    def op(self, op: r.OpPattern, at: Hashable) -> None:
        operands, types = new_slot(), frozenset(op.head.types) or None
        self.emit(_enter(at, operands, types, self._consumes, op.permuted), op.head, at)
        self.links += self._marks(op.head, lambda env: env[at].type)
        if op.name is not None:
            self.data(op.name, at)
        self._side(op, op.operands, at, operands, "operand_ports")
        for attribute in op.attrs:
            self._attribute(attribute, at)
        for rest in op.rest:
            named, key = {attribute.label for attribute in op.attrs}, new_slot()
            self.links.append(store(key, "{}(env[{}], {})", _other_attrs, at, named))
            self.data(rest, key)
        if op.results is not None:
            results = new_slot()
            self.links.append(store(results, "env[{}].results", at))
            self._side(op, op.results, at, results, "result_ports")
        self.links += self._guard(op.guard)

    def _side(
        self, op: r.OpPattern, side: r.Side[r.Pattern], at: Hashable, values: Hashable, layout: str
    ) -> None:
        if not side.by_port:
            self._sequence(side.positional, values, PatternCompiler.value, op.head)
        for port in side.ports:
            held = new_slot()
            self.links.append(_port(at, values, layout, port.label, held))
            if isinstance(port.value, r.ListPattern):
                self._sequence(port.value.items, held, PatternCompiler.value, port)
            else:
                self._whole_port(port, at, held)

    def _whole_port(self, port: r.Port[r.Pattern], at: Hashable, held: Hashable) -> None:
        """A lone name takes the port's one value, or a list if the port is made for several."""
        self.emit(only_if("any(env[{}])", held), port, held)
        if isinstance(port.value, r.Same):
            self.emit(only_if("{}(env[{}], {})", _is_whole, held, port.value.value), port, held)
        elif isinstance(port.value, r.Bind):
            is_list: dict[str, bool] = {}

            def contents(env: Env) -> Any:
                values, op = env[held], env[at]
                if op.type not in is_list:
                    spec = spec_of(op.block.graph.dialect, op.type)
                    is_list[op.type] = spec is not None and port.label in spec.lists
                return values if len(values) > 1 or is_list[op.type] else values[0]

            self.links.append(store(port.value.key, "{}(env)", contents))

    def _attribute(self, attribute: r.Attribute[r.Pattern], at: Hashable) -> None:
        label, key = attribute.label, new_slot()
        self.links.append(store(key, "env[{}].attr({})", at, label))
        if isinstance(attribute.value, r.Optional):  # With a default, it never seems to be absent.
            self.links += self._marks(
                attribute.value, lambda env: "present" if label in env[at].attrs else "absent"
            )

        def respell(env: Env, wanted: Any) -> Any:
            return env[at].block.graph.dialect.attribute(env[at].type, label, wanted)

        self.data(attribute.value, key, respell, attribute)

    # Operands and results

    def value(self, pattern: r.Pattern, at: Hashable) -> None:
        match pattern:
            case r.OpPattern():
                producer = new_slot()
                self.emit(_to_producer(at, producer, pattern), pattern, at)
                self.op(pattern, producer)
            case r.ListPattern():
                contents = new_slot()
                self.links.append(store(contents, "{}(env[{}])", _contents_as_list, at))
                self.data(pattern, contents)
            case r.Constant(value=value) if r.is_none(value):
                self.emit(only_if("not env[{}]", at), pattern, at)
            case r.Constant(value=value):
                self.emit(only_if("{}(env[{}], {})", _is, at, value), pattern, at)
            case _:
                self._either_kind(pattern, at, PatternCompiler.value, pattern)

    # Attributes

    def data(
        self,
        pattern: r.Pattern,
        at: Hashable,
        respell: Callable[[Env, Any], Any] = lambda env, wanted: wanted,
        whole: r.Node | None = None,
    ) -> None:
        node = whole or pattern
        match pattern:
            case r.ListPattern(items=items):
                self.emit(only_if("type(env[{}]) is tuple", at), node, at)
                self._sequence(items, at, PatternCompiler.data, node)
            case r.Constant(value=value):
                holds = only_if("{}(env[{}], {}, {}, env)", _agree, at, value, respell)
                self.emit(holds, node, at)
            case _:
                element = partial(PatternCompiler.data, respell=respell, whole=whole)
                self._either_kind(pattern, at, element, node)

    # Shared by both

    def _either_kind(
        self, pattern: r.Pattern, at: Hashable, element: _Element, node: r.Node
    ) -> None:
        match pattern:
            case r.Alternatives():
                self.options(pattern, at, element)
            case r.Argument():
                element(self, pattern.parameter, at)
                element(self, pattern.pattern, at)
            case r.Recursion():
                self.links.append(recursion(pattern, lambda x: joined(self._apart(x, at, element))))
            case r.Optional(pattern=inner):
                present = [
                    only_if("env[{}] is not None", at),
                    *self._marks(pattern, "present"),
                    *self._apart(inner, at, element),
                ]
                absent = [only_if("env[{}] is None", at), *unsetting(pattern.unset)]
                absent += self._marks(pattern, "absent")
                if isinstance(inner, r.Same):
                    absent.append(only_if("{} is None", inner.value))
                self.links.append(either([joined(present), joined(absent)]))
            case _:
                bound = [store(pattern.key, "env[{}]", at)] if isinstance(pattern, r.Bind) else []
                self.emit(joined([*bound, only_if("env[{}] is not None", at)]), node, at)

    def _sequence(
        self, items: Sequence[r.Pattern], source: Hashable, element: _Element, whole: r.Node
    ) -> None:
        match items:
            case [r.Run(pattern=None)]:
                return
            case [r.Run(pattern=None), r.Same(value=name), r.Run(pattern=None)] if (
                name.symbol.is_local
            ):
                self.emit(only_if("{} in env[{}]", name, source), whole, source)
                return
        keys = [new_slot() for _ in items]
        self.emit(share_out(source, items, keys), whole, source)
        for item, slot in zip(items, keys, strict=True):
            if isinstance(item, r.Each):
                self._each(item, slot, element)
            elif not isinstance(item, r.Run):
                element(self, item, slot)
            elif isinstance(item.pattern, r.Argument):
                assert isinstance(item.pattern.pattern, r.ListPattern)
                self.data(item.pattern.parameter, slot)
                self._sequence(item.pattern.pattern.items, slot, element, whole)
            elif item.pattern is not None:
                self.data(item.pattern, slot)

    def _each(self, run: r.Each, at: Hashable, element: _Element) -> None:
        """Match each element in its first way."""
        each = new_slot()
        matches = chain(self._apart(run.pattern, each, element))
        names, repeated = (
            [symbol.key for symbol in some] for some in (run.collected, run.repeated)
        )

        def link(following: Step) -> Step:
            def step(env: Env) -> bool:
                search, rows = env[CONTEXT], []
                consumed, kept = len(search.consumed), len(search.kept)
                earlier = {name: env[name] for name in repeated}
                for item in env[at]:
                    env[each] = item
                    if not matches(env):
                        break
                    rows.append([env[name] for name in names])
                else:
                    env.update((n, tuple(row[i] for row in rows)) for i, n in enumerate(names))
                    if all(same(env[n], was) for n, was in earlier.items()) and following(env):
                        return True
                env.update(earlier)
                del search.consumed[consumed:], search.kept[kept:]
                return False

            return step

        self.emit(link, run.pattern, at)


def _enter(at: Hashable, operands: Hashable, types: Any, consumes: bool, permuted: int) -> Link:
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
            if permuted and len(values) == permuted and search.graph.dialect.is_commutative(op):
                for env[operands] in list(dict.fromkeys(permutations(values)))[1:]:
                    if following(env):
                        return True
            trail.pop()
            return False

        return step

    return link


def _to_producer(at: Hashable, producer: Hashable, pattern: r.OpPattern) -> Link:
    types, any_result = frozenset(pattern.head.types), pattern.results is not None
    return joined(
        [
            code("value = env[{}]", at),
            code("op = env[{}] = value and value.producer", producer),
            only_if("op and op.type in {}", types) if types else only_if("op"),
            only_if("op.results == [value] or {}(op, value, {})", _stands_for, any_result),
        ]
    )


def _stands_for(op: Op, value: Value, any_result: bool) -> bool:
    """Whether an op with several results can stand in a pattern for this one."""
    results = op.results if any_result else op.block.graph.dialect.main_results(op)
    return value in results and (any_result or len(results) == 1)


def _port(at: Hashable, values: Hashable, layout: str, name: str, held: Hashable) -> Link:
    return joined(
        [
            code(f"part = (ports := env[{{}}].{layout}) and ports.get({{}})", at, name),
            store(held, "tuple(env[{}][part]) if part else ()", values),
        ]
    )


def _other_attrs(op: Op, named: set[str]) -> dict[str, Any]:
    return {name: value for name, value in own_attrs(op).items() if name not in named}


def _contents_as_list(value: Value | None) -> Any:
    contents: Any = value and value.const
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


def _agree(found: Any, wanted: Any, respell: Callable[[Env, Any], Any], env: Env) -> bool:
    if found is None or wanted is None:
        return found is wanted
    if equal(found, wanted) is True or same(found, wanted := respell(env, wanted)):
        return True
    # Most formats hold a float attribute in 32 bits.
    return type(found) is float and type(wanted) is float and found == shortest_f32(wanted)
