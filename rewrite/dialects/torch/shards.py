"""State of which a rank holds only a piece."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch


class Shard(NamedTuple):
    """Piece `number` of `pieces` equal ones. Zeros fill up what is left of the last ones."""

    #: With None, the tensor is flattened first.
    axis: int | None
    number: int
    pieces: int

    def shape_of(self, whole: Sequence[int]) -> list[int]:
        shape = [math.prod(whole)] if self.axis is None else list(whole)
        shape[self.axis or 0] = -(-shape[self.axis or 0] // self.pieces)
        return shape

    def cut(self, whole: torch.Tensor) -> torch.Tensor:
        piece, axis = whole.new_zeros(self.shape_of(whole.shape)), self.axis or 0
        rows = (whole.flatten() if self.axis is None else whole).detach().movedim(axis, 0)
        mine = rows[self.number * piece.shape[axis] :][: piece.shape[axis]]
        piece.movedim(axis, 0)[: len(mine)] = mine
        return piece

    def joined(self, pieces: Sequence[torch.Tensor], shape: Sequence[int]) -> torch.Tensor:
        size = math.prod(shape) if self.axis is None else shape[self.axis]
        return (
            torch.cat(list(pieces), self.axis or 0).narrow(self.axis or 0, 0, size).reshape(shape)
        )


def shard_of(held: object) -> Shard | None:
    """A fake tensor that stands for a piece says of which."""
    return getattr(held, "shard", None)
