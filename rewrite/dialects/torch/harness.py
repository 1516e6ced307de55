"""What the tester needs to build aten ops, and the views and writes that it puts around a match."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from attrs import evolve

from rewrite.dialects.torch.recipes import RECIPES, any_op
from rewrite.dialects.torch.schemas import any_signature
from rewrite.ir.op_spec import OpSpec
from rewrite.testing.case import Case, Node, Shape, Tensor
from rewrite.testing.choices import Dice
from rewrite.testing.harness import Harness, Invalid, Recipe
from rewrite.testing.site import node

_PORT_DTYPES = {"indices": "i64", "index": "i64", "mask": "bool", "condition": "bool"}


class _Recipes(dict[str, Recipe]):
    def get(self, op_type: str, default: Any = None) -> Recipe:
        return RECIPES.get(op_type.split(".")[1], any_op)


class TorchHarness(Harness):
    dtypes = ("f32", "f32", "f32", "f64", "i64")
    states_types = has_open_dims = False
    recipes = _Recipes()
    copy_op = "aten.clone.default"
    converting = ("aten.to.dtype", "aten._to_copy.default")
    any_ops = tuple(
        f"aten.{name}"
        for name in "add.Tensor mul.Tensor sin.default relu.default clone.default t.default "
        "zeros_like.default rand_like.default dropout.default add_.Tensor sum.dim_IntList "
        "view.default batch_norm.default".split()
    )

    def signature(self, op_type: str) -> OpSpec:
        known = any_signature(op_type)
        if known is None or not known.is_standard:
            raise Invalid(f"the tester builds aten ops, and {op_type} is none")
        ports = [
            evolve(port, dtypes=[_PORT_DTYPES[port.name]]) if port.name in _PORT_DTYPES else port
            for port in known.spec.operands
        ]
        return evolve(
            known.spec,
            operands=[evolve(p, type_var="T") if p.name == "attn_mask" else p for p in ports],
        )

    @classmethod
    def outside(cls, op_type: str) -> bool:
        return op_type.startswith(("_c10d_functional.", "c10d.", "rewrite."))

    def held(self, array: Any) -> Any:
        """Most constants of rank 0 in a program are Python's numbers."""
        return array.item() if array.ndim == 0 else array

    def result_types(self, earlier: Sequence[Node], node: Node) -> list[tuple[str, Shape]]:
        graph = self.case([*earlier, node], node.writes()).graph()
        for fault in graph.dialect.warnings(graph):
            raise Invalid(fault.rpartition("would fail: ")[2])
        types = [graph.root.value_before(each, None).type for each in graph.root.outputs()]
        if any(
            t.dtype in ("int", "float") or not all(type(d) is int for d in t.shape or ())
            for t in types
        ):
            return self.types_of([*earlier, node], node.writes())
        return [(type.dtype, type.shape) for type in types]  # type: ignore[misc]

    def surround(self, case: Case, dice: Dice) -> Case:
        around = _Around(case)
        changes = [
            (around.transpose, 0.15),
            (around.write, 0.3),
            (around.flatten, 0.1),
            (around.draw, 0.1),
        ]
        for change, share in changes:
            own = dice.about(change.__name__)
            if own.chance(share) and around.nodes:
                change(own)
        return evolve(case, nodes=tuple(around.nodes), outputs=tuple(around.outputs))


class _Around:
    def __init__(self, case: Case) -> None:
        self.nodes, self.outputs = list(case.nodes), list(case.outputs)
        self._count = 0

    def _new(self, stem: str, like: Tensor, shape: Shape | None = None) -> Tensor:
        self._count += 1
        return Tensor(f"{stem}.{self._count}", like.dtype, like.shape if shape is None else shape)

    def _tensors(self) -> list[Tensor]:
        found = (each for op in self.nodes for each in (*op.reads(), *op.writes()))
        return [
            each for each in dict.fromkeys(found) if each.role != "const" and each.dtype[0] == "f"
        ]

    def _insert(self, tensor: Tensor, dice: Dice, *new: Node) -> None:
        """Anywhere behind the op that makes the tensor."""
        made = (at + 1 for at, op in enumerate(self.nodes) if tensor in op.writes())
        at = dice.integer(next(made, 0), len(self.nodes))
        self.nodes[at:at] = new

    def transpose(self, dice: Dice) -> None:
        """An input becomes a view with other strides."""
        inputs = [each for each in self._tensors() if each.role == "input" and len(each.shape) > 1]
        if inputs and (old := dice.pick(inputs)) not in self.outputs:
            shape = (*old.shape[:-2], *old.shape[:-3:-1])
            sample = partial(_swapped, old)
            source, view = evolve(old, shape=shape, sample=sample), self._new("view", old)
            self.nodes = [
                evolve(
                    op, operands=tuple((port, view if x is old else x) for port, x in op.operands)
                )
                for op in self.nodes
            ]
            self.nodes.insert(0, node("aten.transpose.int", [source], [view], dim0=-1, dim1=-2))

    def write(self, dice: Dice) -> None:
        """To an operand or a result, or through a view of it."""
        if tensors := self._tensors():
            target = tensor = dice.pick(tensors)
            if dice.chance(0.5):
                target = self._new("view", tensor, (1, *tensor.shape))
                self._insert(
                    tensor, dice, node("aten.unsqueeze.default", [tensor], [target], dim=0)
                )
            self._insert(
                target, dice, node("aten.neg_.default", [target], [self._new("written", target)])
            )

    def flatten(self, dice: Dice) -> None:
        """`view` fails on some strides."""
        if self.outputs:
            tensor = self.outputs.pop(dice.integer(0, len(self.outputs) - 1))
            flat = self._new("flat", tensor, (math.prod(tensor.shape),))
            self.nodes.append(node("aten.view.default", [tensor], [flat], size=(-1,)))
            self.outputs.append(flat)

    def draw(self, dice: Dice) -> None:
        noise = self._new("noise", Tensor("", "f32", (2,)))
        self._insert(noise, dice, node("aten.rand.default", [], [noise], size=(2,)))
        self.outputs.append(noise)


def _swapped(tensor: Tensor, run: int) -> Any:
    data = tensor.sample(run) if tensor.sample else None
    return None if data is None else data.swapaxes(-1, -2).copy()
