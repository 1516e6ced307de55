"""Pieces of recipes that the ops of several dialects have in common."""

from __future__ import annotations

import math

from rewrite.testing.case import Shape
from rewrite.testing.choices import Dice
from rewrite.testing.site import Site


def with_dim(shape: Shape, axis: int, dim: int) -> Shape:
    dims = list(shape)
    dims[axis] = dim
    return tuple(dims)


def divisors(number: int) -> list[int]:
    return [each for each in range(1, min(number, 64) + 1) if number % each == 0] or [1]


def regrouped(shape: Shape, dice: Dice) -> Shape:
    """A shape of the same size."""
    dims = list(shape)
    for _ in range(dice.pick((0, 1, 1, 1, 2, 2, 3))):
        way, at = dice.integer(0, 4), dice.integer(0, len(dims) - 1)
        if way == 0 and len(dims) > 1:
            dims[at : at + 2] = [math.prod(dims[at : at + 2])]
        elif way == 1 and dims and len(dims) < 6:
            part = dice.pick(divisors(dims[at]))
            dims[at : at + 1] = [dims[at] // part, part]
        elif way == 2:
            dims = dice.shuffled(dims)
        elif way == 3 and 1 in dims:
            dims.remove(1)
        elif len(dims) < 6:
            dims.insert(dice.integer(0, len(dims)), 1)
    return tuple(dims)


def target_shape(shape: Shape, dice: Dice, copies: bool = True) -> Shape:
    """For a reshape: a 0 copies a dim, and a -1 takes what is left."""
    dims, share = list(regrouped(shape, dice)), dice.pick((0, 0, 0.5, 1)) * copies
    for at, (dim, was) in enumerate(zip(dims, shape, strict=False)):
        dims[at] = 0 if dim == was and dice.chance(share) else dim
    if dims and dice.chance(0.35):
        dims[dice.integer(0, len(dims) - 1)] = -1
    return tuple(dims)


def parts(size: int, count: int, dice: Dice) -> Shape:
    """Sizes that add up, each at least 1 where that can be."""
    sizes = [min(1, size // count)] * count
    for _ in range(size - sum(sizes)):
        sizes[dice.integer(0, count - 1)] += 1
    return tuple(sizes)


def bounds(dim: int, step: int, dice: Dice, far: int) -> tuple[int, int]:
    """A slice's start and end: from either end, and at times out of range."""
    low = dice.pick((0, dice.integer(0, dim - 1)))
    high = dice.pick((dim, dice.integer(low + 1, dim)))
    start, end = (low, high) if step > 0 else (high - 1, low - 1)
    if dice.chance(0.25):
        start -= dim
    if end == dim:
        end = dice.pick((dim, far, far, dim + 1))
    elif end == -1:
        end = dice.pick((-dim - 1, -far))
    elif dice.chance(0.3):
        end -= dim
    return start, end


def transposed(op: Site, order: str) -> None:
    rank = len(op.asked(order) or ())
    rank = len(op.operand(0, op.shape(rank, rank) if rank else op.shape(1)))
    if len(op.attr(order, tuple(op.dice.shuffled(range(rank)))) or range(rank)) != rank:
        raise ValueError("the order is for another rank")


def concatenated(op: Site, name: str = "axis") -> None:
    places = sorted(range(op.operand_count), key=lambda at: not op.known(at))
    shape = op.operand(places[0], op.shape(1))
    axis = op.attr(name, op.axis(len(shape))) or 0
    for at in places[1:]:
        op.operand(at, with_dim(shape, axis, op.dim()) if op.dice.chance(0.5) else shape)


def multiplied(
    op: Site, a: int | str, b: int | str, flip_a: bool = False, flip_b: bool = False, most: int = 4
) -> Shape:
    """The operands of a matrix product. Returns the last two dims of the result."""

    def flipped(shape: Shape, flip: bool) -> Shape:
        return (*shape[:-2], shape[-1], shape[-2]) if flip and len(shape) > 1 else shape

    def other(batch: Shape, dims: Shape, inner: int) -> Shape:
        if most == 2:
            return dims
        return (inner,) if op.dice.chance(0.1) else (*op.beside(batch), *dims)

    least = 2 if most == 2 else 1
    if op.known(b) and not op.known(a):
        right = flipped(op.operand(b), flip_b)
        inner = right[-2:][0]
        left = op.operand(a, flipped(other(right[:-2], (op.dim(), inner), inner), flip_a))
        return flipped(left, flip_a)[-2:-1] + right[1:][-1:]
    left = flipped(op.operand(a, op.shape(least, most)), flip_a)
    right = op.operand(b, flipped(other(left[:-2], (left[-1], op.dim()), left[-1]), flip_b))
    return left[-2:-1] + flipped(right, flip_b)[1:][-1:]


def image(op: Site, at: int | str = 0, least: int = 3, most: int = 5) -> Shape:
    """A batch, channels, and room for a window to move."""
    rank = min(most, max(least, op.dice.pick((3, 3, 4, 4, 4, 4, 4, 5))))
    sizes = [op.dice.integer(2, 7 if rank < 5 else 4) for _ in range(rank - 2)]
    return op.operand(at, (op.dice.integer(1, 2), op.dice.pick((1, 2, 2, 3, 4, 4)), *sizes))


def each_of(op: Site, count: int, *options: int) -> Shape:
    """So many numbers, often all alike."""
    if op.dice.chance(0.6):
        return tuple(op.dice.pick(options) for _ in range(count))
    return (op.dice.pick(options),) * count
