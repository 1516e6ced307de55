"""What the tester needs to build ops that are declared by Python functions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, get_args

from rewrite.dialects.plain.annotations import clash, fits, things_around
from rewrite.dialects.plain.drawn_specs import drawn_spec
from rewrite.dialects.plain.nodes import CONST
from rewrite.dialects.plain.specs import hints_of
from rewrite.ir.op_spec import OpSpec, port_at
from rewrite.runtime.objects import OBJECT, unboxed
from rewrite.testing import objects, shapes
from rewrite.testing.case import Node, Shape, Tensor
from rewrite.testing.choices import Dice
from rewrite.testing.harness import Harness, Invalid
from rewrite.testing.site import Site, node

_ABOUT_ARRAYS = frozenset({"shape", "rank", "size"})


def _anything(op: Site) -> None:
    """Nothing says what shapes a function wants, so they are tried: alike, chained, or any."""
    for at in (at for at in range(op.operand_count) if op.port(at).type_var == ""):
        op.operand(at, ())  # Its annotation says what it is.
    way = op.dice.pick(("alike", "alike", "product", "any"))
    if way == "product" and op.operand_count > 1 and op.operand(0):
        shapes.multiplied(op, 0, 1)
    for at in range(op.operand_count * (way == "any")):
        op.operand(at)
    op.broadcast()
    first = op.known(0)
    rank = len(first.shape) if first else 0
    for name in op.attributes_of_no_kind():
        guesses = op.axis(rank), op.number(), tuple(op.dice.shuffled(range(rank))), op.shape()
        op.attr(name, op.dice.pick(guesses))


class PlainHarness(Harness):
    dtypes = ("i64", "f64", "f64")
    #: A function may take any time over a large number, and runs in the tester's process.
    has_extremes = False

    def __init__(self, dialect: Any, settings: Mapping[str, Any]) -> None:
        super().__init__(dialect, settings)
        self._declared = dialect.declared
        self.any_ops = sorted(name for name in self._declared if name != CONST)
        self.recipes = dict.fromkeys(self._declared, _anything)

    def signature(self, op_type: str) -> OpSpec:
        if op_type not in self._declared:
            raise Invalid(f"nothing says how to run {op_type}: declare it, and use --plugin")
        return drawn_spec(self._declared[op_type])  # type: ignore[return-value]

    def result_types(self, earlier: Sequence[Node], node: Node) -> list[tuple[str, Shape]]:
        hints, ports = hints_of(self._declared[node.type].run), self.signature(node.type).operands
        for at, (_, tensor) in enumerate(node.operands):
            port = port_at(ports, at)
            if tensor and not self._fits(earlier, tensor, hints.get(port.name if port else "")):
                raise Invalid(f"its operand {at + 1} is not of the type that it takes")
        return super().result_types(earlier, node)

    def _fits(self, earlier: Sequence[Node], tensor: Tensor, hint: Any) -> bool:
        if hint is None:
            return True
        if tensor.role != "result":
            return (tensor.role == "const" and tensor.dtype == OBJECT) or fits(
                unboxed(tensor.data), hint
            )
        maker = next(each for each in earlier if tensor in each.writes())
        made = hints_of(self._declared[maker.type].run).get("return")
        if len(maker.results) > 1 and len(get_args(made)) == len(maker.results):
            made = get_args(made)[[each for _, each in maker.results].index(tensor)]
        return not clash(made, hint) and fits(unboxed(self.contents(earlier, [tensor])[0]), hint)

    def interloper(self, nodes: Sequence[Node], dice: Dice) -> str | None:
        effects = {name: each.effects for name, each in self._declared.items() if each.effects}
        own = (effects[each.type] for each in nodes if each.type in effects)
        touched = {resource for each in own for resource in (*each.reads, *each.writes)}
        others = [name for name, x in effects.items() if touched & {*x.reads, *x.writes}]
        return dice.pick(sorted(others)) if others and dice.chance(0.5) else None

    def known(self) -> Iterable[Any]:
        return [thing for each in self._declared.values() for thing in things_around(each.run)]

    def scalars_only(self, fields: Collection[str], dice: Dice) -> bool:
        return not dice.chance(0.5 if _ABOUT_ARRAYS.isdisjoint(fields) else 0.9)

    def held(self, array: Any) -> Any:
        return objects.with_tuples(unboxed(array))

    def constant_node(self, tensor: Tensor, contents: Any) -> Node:
        return node(CONST, [], [tensor], value=self.held(contents))
