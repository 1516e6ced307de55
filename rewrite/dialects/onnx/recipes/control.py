"""Recipes for the ops that have sub-blocks, and for those on sequences."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from attrs import evolve

from rewrite.dialects.onnx.recipes.runnable import DTYPES
from rewrite.runtime.arrays import numpy_dtype
from rewrite.testing import shapes
from rewrite.testing.case import Body, Node, Tensor
from rewrite.testing.choices import Dice
from rewrite.testing.harness import Recipe, recipe_in
from rewrite.testing.site import Site, node

RECIPES: dict[str, Recipe] = {"SequenceConstruct": shapes.concatenated}
recipe = partial(recipe_in, RECIPES)


def _step(op: Site, source: Tensor) -> tuple[Node, Tensor]:
    """An op whose result is of its operand's type."""
    result = op.inner(source.dtype, source.shape)
    if source.dtype in ("f32", "f64", "i32", "i64") and op.dice.chance(0.7):
        other = op.outer(source.dtype, source.shape)
        return node(op.dice.pick(("Add", "Sub", "Max")), [source, other], [result]), result
    return node("Identity", [source], [result]), result


def _body(op: Site, sources: Sequence[Tensor], inputs: Sequence[Tensor] = ()) -> Body:
    nodes, results = zip(*(_step(op, source) for source in sources), strict=True)
    return Body(nodes, results, tuple(inputs))


def _like(op: Site, at: int, skipped: int = 0) -> Tensor:
    shape = op.operand(at)
    return op.inner(op.dtype(at), shape[skipped:])


@recipe("If")
def _if(op: Site) -> None:
    op.operand(0, ())
    types = [(op.any_dtype(), op.shape()) for _ in range(op.result_count)]
    for name in ("then_branch", "else_branch"):
        op.body(name, _body(op, [op.outer(*type) for type in types]))


@recipe("Loop")
def _loop(op: Site) -> None:
    if not op.has(0):
        raise ValueError("a loop with no trip count may not end")
    op.constant(0, op.dice.pick((1, 2, 3, 0)))
    op.constant(1, not op.dice.chance(0.2))
    turn, going = op.inner("i64", ()), op.inner("bool", ())
    carried = [_like(op, at) for at in range(2, op.operand_count)]
    scanned = [turn] * (op.result_count - len(carried))
    op.body("body", _body(op, [going, *carried, *scanned], [turn, going, *carried]))


@recipe("Scan")
def _scan(op: Site) -> None:
    op.attr("num_scan_inputs", 1)
    last = op.operand_count - 1
    op.operand(last, op.shape(1))
    carried, row = [_like(op, at) for at in range(last)], _like(op, last, skipped=1)
    scanned = [row] * (op.result_count - len(carried))
    op.body("body", _body(op, [*carried, *scanned], [*carried, row]))
    op.attr("scan_input_directions", (1,))
    for name in ("scan_input_axes", "scan_output_axes", "scan_output_directions"):
        op.attr(name, None)


@recipe("SequenceAt SequenceErase SequenceInsert SequenceLength ConcatFromSequence SequenceMap")
def _on_sequence(op: Site) -> None:
    shape, count = op.shape(1, 3), op.dice.integer(1, 3)
    if not op.known(0):
        items = [op.outer("f32", shape) for _ in range(count)]
        op.made_by(0, node("SequenceConstruct", items, [op.inner("seq(tensor(float))", ())]))
    if op.type == "SequenceMap":
        item = op.inner("f32", shape)
        op.body("body", _body(op, [item] * op.result_count, [item]))
        for at in range(1, op.operand_count):
            op.drop(at)
    if op.type == "SequenceInsert":
        op.operand(1, shape)
    op.constant(1 + (op.type == "SequenceInsert"), op.dice.integer(-count, count - 1))
    op.attr("axis", op.axis(len(shape)))
    op.flag("new_axis")


@recipe("SplitToSequence")
def _split_to_sequence(op: Site) -> None:
    shape = op.operand(0, op.shape(1))
    size = shape[op.attr("axis", op.axis(len(shape)))]
    parts = shapes.parts(size, op.dice.integer(1, min(size, 3)), op.dice)
    op.constant(1, op.dice.pick((parts, 1, 2)))


def branch_around(body: Body, dice: Dice) -> tuple[Node, Sequence[Tensor]] | None:
    """An `If` that always takes the branch that holds the body. The other gives zeros."""
    if not body.outputs or any(tensor.dtype not in DTYPES for tensor in body.outputs):
        return None

    def renamed(suffix: str) -> tuple[Tensor, ...]:
        return tuple(evolve(tensor, name=f"{tensor.name}_{suffix}") for tensor in body.outputs)

    zeros, results, taken = renamed("else"), renamed("out"), not dice.chance(0.5)
    makers = (
        node("Constant", [], [t], value=np.zeros(t.shape, numpy_dtype(t.dtype))) for t in zeros
    )
    branches = body, Body(tuple(makers), zeros)
    then, otherwise = branches if taken else reversed(branches)
    condition = Tensor(f"{results[0].name}_if", "bool", (), "input", lambda run: np.array(taken))
    return node("If", [condition], results, then_branch=then, else_branch=otherwise), results
