"""Compiles the op form on the right side of a rule to code that makes the op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from attrs import define

from rewrite.engine.run import FEW, Run
from rewrite.errors import RewriteError
from rewrite.eval.context import CONTEXT, Env, Evaluate
from rewrite.eval.data import NoValue, holds_unknown, items_of, kind_of, leaves
from rewrite.eval.expressions import compile_value
from rewrite.eval.faults import FAULTS, fault, guarded
from rewrite.ir.edit import Edit
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Op, Ports, Value, ports_of
from rewrite.ir.place import Place
from rewrite.sema import rule_ir as r


@define
class Site:
    """What all the ops of one clause share."""

    run: Run
    edit: Edit
    place: Place
    inherited: dict[str, Any]


Slots = list[Any]  # Values; None for one left out; data that is to become a constant.
_Gather = Callable[[Env, Site], Slots]


class Template:
    def __init__(self, op: r.NewOp) -> None:
        self._op, head = op, op.head
        self._type = compile_value(head.computed or r.Literal(head.span, head.types[0]))
        self._operands = _Ports(op.operands, _operand)
        self._rest = [_attributes(rest) for rest in op.rest]
        self._attrs = [(attribute, _optional(attribute.value)) for attribute in op.attrs]
        self._stated = {attribute.label for attribute in op.attrs}
        self.results = None if op.results is None else Results(op.results)
        self._name = op.name.key if isinstance(op.name, r.Bind) else None

    def make(
        self, env: Env, site: Site, results: Slots, ports: Ports | None, take_over: bool
    ) -> Op:
        edit, type = site.edit, self._type(env)
        dialect = edit.graph.dialect
        run: Run = env[CONTEXT]
        run.count("new_ops", self._op)
        if not isinstance(type, str):
            raise RewriteError(f"an op's type is a string, not {kind_of(type)}", self._op.head.span)
        operands, operand_ports = self._operands.gather(env, site)
        while operand_ports is None and operands and operands[-1] is None:
            operands.pop()
        if len(operands) + len(results) > FEW:
            run.build(4 * (len(operands) + len(results)))
        for index, operand in enumerate(operands):
            if operand is not None and not isinstance(operand, Value):
                if dialect.has_ports and operand_ports is None:
                    operand_ports = edit.name_ports(type, "operands", len(operands))
                head = self._op.head
                operands[index] = constant(
                    operand, type, index, operands, site, head, operand_ports
                )
        attrs = dict(site.inherited)
        for rest in self._rest:
            attrs.update(rest(env))
        for attribute, evaluate in self._attrs:
            value = evaluate(env)
            if value is None:
                attrs.pop(attribute.label, None)
            else:
                label = attribute.label
                attrs[label] = value = attribute_value(dialect, type, attribute, value)
                for name, implied in dialect.implied_attributes(type, label, value).items():
                    if name not in self._stated:
                        attrs[name] = implied
        for value in attrs.values():
            run.retain(value)
        if self.results is not None or not take_over:
            block = site.place.block
            results = [edit.fresh(block, r) if isinstance(r, str) else r for r in results]
        op = edit.create(
            type, operands, results, attrs, operand_ports, ports, site.place, take_over
        )
        if self.results is not None:
            self.results.rebind(env, dict(zip(results, op.results, strict=True)), results)
        if self._name is not None:
            env[self._name] = op
        return op


def constant(
    data: Any,
    op_type: str | None,
    index: int,
    beside: Slots,
    site: Site,
    node: r.Node,
    ports: Ports | None = None,
) -> Value:
    if holds_unknown(data):
        raise NoValue
    if isinstance(data, Op):
        hint = "`as` names the op; name its result with `-> (y)`"
        raise RewriteError("expected a value, not an op", node.span, hint)
    try:
        if not is_array(data) and any(isinstance(x, Op | Value | dict) for x in leaves(data)):
            raise TypeError(f"an operand is a value or numbers, not {kind_of(data)}")
        dialect = site.edit.graph.dialect
        if op_type is not None and ports is not None:
            contents = dialect.port_literal(data, op_type, index, beside, ports)
        else:
            contents = dialect.literal(data, op_type, index, beside)
    except FAULTS as error:
        raise fault(error, node) from None
    site.run.retain(contents)
    return site.edit.constant(contents, site.place, site.inherited, None if op_type else beside[0])


def attribute_value(
    dialect: Any, op_type: str, where: r.Attribute[r.Expr] | r.Field, value: Any
) -> Any:
    if holds_unknown(value):
        raise NoValue
    try:
        return dialect.attribute(op_type, where.label, _plain(value, dialect))
    except FAULTS as error:
        raise fault(error, where) from None


def _plain(data: Any, dialect: Any) -> Any:
    if type(data) is tuple:
        return tuple(_plain(item, dialect) for item in data)
    if isinstance(data, Op) or (isinstance(data, Value) and not dialect.attrs_hold_values):
        raise TypeError(f"an attribute cannot hold {kind_of(data)}; use `.name` or `.const`")
    return data.item() if is_array(data) and type(data).__name__ != "ndarray" else data


def _attributes(expr: r.Expr) -> Evaluate:
    evaluate = compile_value(expr)
    return guarded(
        lambda given: _as_attrs(*given),
        expr,
        lambda env: (evaluate(env), env[CONTEXT].graph.dialect),
    )


def _as_attrs(data: Any, dialect: Any) -> dict[str, Any]:
    if data is None:
        return {}
    if type(data) is not dict or not all(type(name) is str for name in data):
        raise TypeError(f"`**` takes attributes by name, not {kind_of(data)}")
    return {name: _plain(value, dialect) for name, value in data.items() if value is not None}


def _optional(expr: r.Expr) -> Evaluate:
    """A name or a literal that is none omits the operand or attribute. A computed none fails."""
    evaluate = compile_value(expr.operand if isinstance(expr, r.MayBeNone) else expr)
    if isinstance(expr, r.Ref | r.Literal | r.Ternary | r.MayBeNone):
        return evaluate

    def present(env: Env) -> Any:
        found = evaluate(env)
        if found is None:
            raise NoValue
        return found

    return present


class _Ports:
    """Lays one side of an op out flat. `*` of a dict gives several ports at once."""

    def __init__(self, side: r.Side[r.Node], compile_item: Callable[[Any], _Gather]) -> None:
        self._positional = [compile_item(item) for item in side.positional]
        self._named = []
        for port in side.ports:
            items = port.value.items if isinstance(port.value, r.Several) else [port.value]
            self._named.append((port.label, [compile_item(item) for item in items]))

    def gather(self, env: Env, site: Site) -> tuple[Slots, Ports | None]:
        flat: Slots = []
        for gather in self._positional:
            flat += gather(env, site)
        if not self._named and not (flat and type(flat[0]) is dict):
            return flat, None
        ports: dict[str, Slots] = {}
        for given in flat:
            if type(given) is not dict:
                raise RewriteError("a new op takes its operands in order or by port, not both")
            ports |= {name: list(leaves(values)) for name, values in given.items()}
        for name, gathers in self._named:
            ports[name] = [slot for gather in gathers for slot in gather(env, site)]
        ports = {name: held for name, held in ports.items() if any(x is not None for x in held)}
        flat = [slot for held in ports.values() for slot in held]
        return flat, ports_of((name, len(held)) for name, held in ports.items())


def _spread(data: Any) -> Slots:
    """A list of values is several operands. Any other list is one constant."""
    if type(data) is tuple and any(type(leaf) is Value for leaf in leaves(data)):
        return list(leaves(data))
    return [data]


def _starred(item: r.Star) -> _Gather:
    def members(data: Any) -> Slots:
        if type(data) is dict:
            return [data]
        return [slot for member in items_of(data) for slot in _spread(member)]

    evaluate = guarded(members, item, compile_value(item.operand))
    return lambda env, site: evaluate(env)


def _operand(item: r.Expr) -> _Gather:
    if isinstance(item, r.Star):
        return _starred(item)
    if not isinstance(item, r.NewOp):
        evaluate = _optional(item)

        def operands(env: Env, site: Site) -> Slots:
            data = evaluate(env)
            if type(data) is Value:
                return [data]
            # In a dialect with ports, an empty list is an empty port.
            return [] if _is_empty(data) and site.edit.graph.dialect.has_ports else _spread(data)

        return operands
    head, inner = item.head, Template(item)
    written = head.types[0] if head.types else head.span.text
    stem = written.rpartition(".")[2].lower()
    stem = stem if head.types or stem.isidentifier() else "op"

    def nested(env: Env, site: Site) -> Slots:
        results, ports = inner.results.gather(env) if inner.results else ([stem + "_out"], None)
        return inner.make(env, site, results, ports, take_over=False).results[:1]

    return nested


def _is_empty(data: Any) -> bool:
    return type(data) is tuple and all(leaf is None for leaf in leaves(data))


class Results:
    """What follows `->`. A new name asks for a new variable, and is given as a string."""

    def __init__(self, side: r.Side[r.Node]) -> None:
        self._bound: list[str] = []
        self._new: list[str | None] = []
        self._ports = _Ports(side, self._item)

    def _item(self, item: r.Expr | r.Pattern) -> _Gather:
        if not isinstance(item, r.Expr):
            self._new.append(item.key if isinstance(item, r.Bind) else None)
            word = item.text if isinstance(item, r.Bind) else "unused"
            return lambda env, site: [word]
        name = item.operand if isinstance(item, r.Star) else item
        if isinstance(name, r.Ref) and name.symbol.is_local:
            self._bound.append(name.key)
        evaluate = compile_value(name)

        def values(env: Env, site: Site) -> Slots:
            data = evaluate(env)
            if isinstance(item, r.Star) and type(data) is dict:
                return [data]
            found = list(leaves(data))
            for each in found:
                if each is not None and type(each) is not Value:
                    raise RewriteError(f"a result is a value, not {kind_of(each)}", item.span)
            return found

        return values

    def gather(self, env: Env) -> tuple[Slots, Ports | None]:
        slots, ports = self._ports.gather(env, None)  # type: ignore[arg-type]
        env[self] = [index for index, slot in enumerate(slots) if isinstance(slot, str)]
        return slots, ports

    def rebind(self, env: Env, became: dict[Any, Any], results: Sequence[Value | None]) -> None:
        """After the clause, each name among the results stands for what the new op wrote."""
        for key in self._bound:
            env[key] = _replaced(env[key], became)
        for name, index in zip(self._new, env[self], strict=True):
            env[name] = results[index]


def _replaced(data: Any, became: dict[Any, Any]) -> Any:
    if type(data) is tuple:
        return tuple(_replaced(item, became) for item in data)
    return became.get(data, data) if type(data) is Value else data


def site_of(env: Env, place: Place) -> Site:
    run: Run = env[CONTEXT]
    assert run.edit is not None
    names, inherited = run.graph.dialect.inherited, {}
    if names and (matched := run.consumed or run.kept):
        inherited = {name: matched[0].attrs[name] for name in names if name in matched[0].attrs}
    return Site(run, run.edit, place, inherited)
