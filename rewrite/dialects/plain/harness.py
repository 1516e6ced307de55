"""What the tester needs to build ops that are declared by Python functions."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from rewrite.dialects.plain.nodes import CONST
from rewrite.dialects.plain.runtime import as_number
from rewrite.ir.op_spec import OpSpec
from rewrite.testing import shapes
from rewrite.testing.case import Node, Tensor
from rewrite.testing.choices import Dice
from rewrite.testing.harness import Harness, Invalid
from rewrite.testing.site import Site, node

_ABOUT_ARRAYS = frozenset({"shape", "rank", "size"})


def _anything(op: Site) -> None:
    """Nothing says what shapes a function wants, so they are tried: alike, chained, or any."""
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

    def __init__(self, dialect: Any, settings: Mapping[str, Any]) -> None:
        super().__init__(dialect, settings)
        self._declared = dialect.declared
        self.any_ops = sorted(name for name in self._declared if name != CONST)
        self.recipes = dict.fromkeys(self._declared, _anything)

    def signature(self, op_type: str) -> OpSpec:
        if op_type not in self._declared:
            raise Invalid(f"nothing says how to run {op_type}: declare it, and use --plugin")
        return super().signature(op_type)

    def scalars_only(self, fields: Collection[str], dice: Dice) -> bool:
        return not dice.chance(0.5 if _ABOUT_ARRAYS.isdisjoint(fields) else 0.9)

    def held(self, array: Any) -> Any:
        return as_number(array)

    def constant_node(self, tensor: Tensor, contents: Any) -> Node:
        return node(CONST, [], [tensor], value=self.held(contents))
