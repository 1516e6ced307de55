"""Draws the values that no op of a pattern makes: inputs and constants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen

from rewrite.ir.graph import Value
from rewrite.ir.types import DTYPES, Symbol, TensorType
from rewrite.runtime.arrays import is_float, numpy_dtype
from rewrite.runtime.objects import OBJECT, boxed
from rewrite.testing import objects
from rewrite.testing.case import SAMPLES, Shape, Tensor
from rewrite.testing.choices import Dice
from rewrite.testing.data import STYLES, Domain
from rewrite.testing.expansion import Slot
from rewrite.testing.graph_builder import GraphBuilder
from rewrite.testing.harness import Invalid
from rewrite.testing.steering import plain

MOST_ELEMENTS = 1 << 20
_DIMS = (1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 6)
_RANKS = (0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5)


@frozen
class Request:
    """A recipe's suggestion for an operand."""

    slot: Slot | None
    dtype: str
    shape: Shape
    domain: Domain = None
    contents: Any = None
    #: A strategy, for a value that is no tensor.
    values: Any = None


class Leaves:
    def __init__(self, builder: GraphBuilder, dice: Dice) -> None:
        self._builder, self._tested = builder, builder.tested
        self.numbers = self._tested.palette.numbers
        # What one case has throughout, so that its parts tend to fit together.
        self._dtype = dice.pick(builder.harness.dtypes)
        self._rank = dice.pick(_RANKS)
        self._one_dim = dice.pick((0,) * 10 + (2, 2, 3))
        self._constants = dice.pick((0, 0.15, 0.15, 0.15, 0.5, 1))
        self._dynamic = dice.pick((0,) * 7 + (0.5, 1)) * builder.harness.has_open_dims
        self._scalars = builder.harness.scalars_only(self._tested.conditions.fields, dice)
        rare = dice.about("rare")
        # A case has one long dim and one extreme constant at most.
        self._may_be_long = bool(self._tested.long_dims) and rare.chance(0.15)
        self._may_be_extreme = rare.chance(0.08)

    def dtype(self, allowed: Sequence[str], dice: Dice) -> str:
        allowed = allowed or self._builder.harness.dtypes
        other = dice.chance(0.1) or self._dtype not in allowed
        return dice.pick(allowed) if other else self._dtype

    def dim(self, dice: Dice) -> int:
        dim = dice.pick((*_DIMS, *self._tested.dims))
        if self._may_be_long and dice.about("long").chance(0.6):
            self._may_be_long = False
            return dice.about("size").pick(self._tested.long_dims)
        return self._one_dim or dim

    def shape(self, least: int, most: int, dice: Dice) -> Shape:
        if self._scalars and not least:
            return ()
        earlier = [t.shape for t in self._builder.tensors.values() if least <= len(t.shape) <= most]
        if earlier and dice.chance(0.4):
            return dice.pick(earlier)
        rank = dice.pick(_RANKS) if dice.chance(0.25) else self._rank
        rank = rank if least <= rank <= most else dice.integer(least, min(most, least + 2))
        shape = [self.dim(dice) for _ in range(rank)]
        if shape and self._tested.palette.special and dice.chance(0.06):
            shape[dice.integer(0, rank - 1)] = 0
        return tuple(shape)

    def draw(self, request: Request, dice: Dice) -> Tensor:
        if request.values is not None:
            return self._object(request, dice)
        steering, slot = self._builder.steering, request.slot or Slot("")
        name, dtype, contents = slot.name, request.dtype, request.contents
        if not isinstance(dtype, str) or dtype not in DTYPES or dtype == "token":
            raise Invalid(f"the tester makes no values of {dtype}")
        if (twin := self._twin(request, dice.about("twin"))) is not None:
            return twin
        shape = self._shape(name, () if self._scalars else request.shape, dice.about("shape"))
        style, seed = dice.pick(STYLES), dice.byte() + 256 * len(self._builder.tensors)
        sample = partial(self._tested.palette.sample, dtype, shape, request.domain, style, seed)
        if contents is not None and np.shape(contents) != shape:
            contents = plain(np.resize(contents, shape))
        asked = slot.literal is not None or name in steering.env or steering.wanted(name, "const")
        if asked:
            contents = plain(sample(0)) if contents is None else contents
            if slot.literal is not None:
                contents = steering.fit(slot.literal, contents, dice)
            contents = steering.steer(name, "const", steering.env.get(name, contents), dice)
        if isinstance(contents, Value):
            return self._builder.tensor_of(contents)
        wanted = asked or self._tested.conditions.is_read_as_constant(name)
        share = 1 if asked else 0.9 if wanted or contents is not None else self._constants
        is_constant = not dice.chance(1 - share) if share > 0.5 else dice.chance(share)
        fixed = None if contents is None else _array(contents, dtype)
        shape = shape if fixed is None else fixed.shape
        own = self._builder.new_name(name or "%", "c" if is_constant else "v")
        sampler = sample if fixed is None else lambda run: fixed
        if is_constant and fixed is None and self._may_be_extreme and dice.about("far").chance(0.5):
            self._may_be_extreme = False
            if (far := sample(SAMPLES)) is not None:
                return Tensor(own, dtype, shape, "const", lambda run: far, is_extreme=True)
        if is_constant:
            return Tensor(own, dtype, shape, "const", sampler)
        stays = self._builder.harness.has_state and dice.chance(self._tested.state_share)
        stated = None if fixed is not None else self._stated(dtype, shape, own, dice.about("dims"))
        return Tensor(own, dtype, shape, "state" if stays else "input", sampler, stated)

    def _object(self, request: Request, dice: Dice) -> Tensor:
        builder, slot, values = self._builder, request.slot or Slot(""), request.values
        steering, seed, name = builder.steering, self._tested.seed, slot.name
        alike = [each for each in builder.tensors.values() if each.values is values]
        if alike and slot.literal is None and dice.chance(0.08):
            return dice.pick(alike)
        asked = slot.literal is not None or name in steering.env or steering.wanted(name, "const")
        share = 1 if asked else 0.9 if self._tested.conditions.is_read_as_constant(name) else 0.1
        contents = objects.picked(values, seed, dice.about("value"))
        contents = contents if slot.literal is None else steering.fit(slot.literal, contents, dice)
        contents = steering.steer(name, "const", steering.env.get(name, contents), dice)
        if isinstance(contents, Value):
            return builder.tensor_of(contents)
        if contents is not None and (dice.chance(share) or asked):
            box = boxed(contents)
            return Tensor(builder.new_name(name or "%", "c"), OBJECT, (), "const", lambda run: box)
        sample = partial(objects.sample, values, seed, dice.byte() + 256 * len(builder.tensors))
        return Tensor(
            builder.new_name(name or "%", "v"), OBJECT, (), "input", sample, values=values
        )

    def _twin(self, request: Request, dice: Dice) -> Tensor | None:
        """A value that is there already, to be used twice."""
        if not dice.chance(0.08) or request.domain or (request.slot and request.slot.literal):
            return None
        alike = [
            tensor
            for tensor in self._builder.tensors.values()
            if (tensor.dtype, tensor.shape) == (request.dtype, request.shape)
        ]
        return dice.pick(alike) if alike else None

    def _shape(self, name: str, shape: Any, dice: Dice) -> Shape:
        steer = self._builder.steering.steer
        rank = steer(name, "rank", len(shape), dice)
        if type(rank) is int and 0 <= rank <= 8:
            shape = (*(self.dim(dice) for _ in range(rank - len(shape))), *shape)
            shape = shape[len(shape) - rank :]
        if steer(name, "size", None, dice) == 1:
            shape = (1,) * len(shape)
        shape = steer(name, "shape", shape, dice)
        if type(shape) is not tuple or any(type(dim) is not int or dim < 0 for dim in shape):
            raise Invalid(f"{shape} is no shape")
        if math.prod(shape) > MOST_ELEMENTS:
            raise Invalid(f"a tensor of shape {list(shape)} is too large to test with")
        return shape

    def _stated(self, dtype: str, shape: Shape, name: str, dice: Dice) -> TensorType | None:
        if not self._dynamic or not shape:
            return None
        dims = [
            dim
            if not dice.chance(self._dynamic / (1 + index))
            else dice.pick((None, Symbol(f"n{dim}"), Symbol(f"{name}_{index}")))
            for index, dim in enumerate(shape)
        ]
        return None if tuple(dims) == shape else TensorType(dtype, tuple(dims))


def _array(contents: Any, dtype: str) -> Any:
    try:
        with np.errstate(all="ignore"):
            exact = np.asarray(contents)
            array = exact.astype(numpy_dtype(dtype))
    except (TypeError, ValueError, OverflowError):
        raise Invalid(f"{contents} is no constant of {dtype}") from None
    if not is_float(dtype) and dtype != "string" and not np.array_equal(array, exact):
        raise Invalid(f"{dtype} cannot hold {contents}")
    return array
