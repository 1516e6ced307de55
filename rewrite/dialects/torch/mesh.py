"""Which rank runs which part, and which ranks talk to each other.

The ranks form rows of equal width. Each row takes one share of the batch.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import frozen

from rewrite.dialects.torch.shards import Shard
from rewrite.errors import RewriteError

#: The group of a column. Any other name stands for a group of a row.
DATA = "data"


@frozen
class Part:
    """What a pipeline reports of one part."""

    name: str
    world_size: int
    width: int
    ranks: Sequence[int]
    #: The keys of its state, each with its shard, or with None if it is whole.
    state: Mapping[str, Shard | None]
    groups: Sequence[str]
    #: Each runs the ops of one role on one micro-batch. With none, the ops run in their order.
    jobs: Sequence[tuple[str, int]]
    #: Whether the ranks of a row must draw the same random numbers.
    same_draws: bool

    @classmethod
    def of(cls, name: str, meta: Mapping[str, Any]) -> Part:
        try:
            state = {key: shard and Shard(*shard) for key, shard in meta["state"].items()}
            jobs = [(role, int(batch)) for role, batch in meta.get("jobs", ())]
            sizes = int(meta["world_size"]), int(meta["width"]), list(meta["ranks"])
            return cls(name, *sizes, state, list(meta["groups"]), jobs, "same_draws" in meta)
        except (KeyError, TypeError, ValueError, AttributeError):
            hint = "apply torch.data, torch.tables, torch.zero, torch.tensor or torch.stages"
            message = f"the meta.json of {name} does not describe a part of a training step"
            raise RewriteError(message, hint=hint) from None

    @property
    def micro_batches(self) -> int:
        return max((batch for _, batch in self.jobs), default=0) + 1


@frozen
class Mesh:
    #: By rank.
    parts: Sequence[Part]

    @classmethod
    def of(cls, metas: Mapping[str, Mapping[str, Any]]) -> Mesh:
        parts = [Part.of(name, meta) for name, meta in metas.items()]
        by_rank = sorted(((r, part) for part in parts for r in part.ranks), key=lambda x: x[0])
        if any([rank for rank, _ in by_rank] != [*range(part.world_size)] for part in parts):
            message = f"{', '.join(metas)} are not the parts for {parts[0].world_size} ranks"
            raise RewriteError(message, hint="one is missing, or is left from another run")
        return cls([part for _, part in by_rank])

    @property
    def width(self) -> int:
        return self.parts[0].width

    @property
    def rows(self) -> int:
        return len(self.parts) // self.width

    def members(self, group: str, rank: int) -> tuple[int, ...]:
        if group == DATA:
            return tuple(range(rank % self.width, len(self.parts), self.width))
        first = rank - rank % self.width
        return tuple(range(first, first + self.width))

    def holders(self, key: str) -> list[int]:
        """The first rank that holds each piece, in the order of the pieces."""
        first: dict[int, int] = {}
        for rank, part in enumerate(self.parts):
            if key in part.state:
                first.setdefault(shard.number if (shard := part.state[key]) else 0, rank)
        return [rank for _, rank in sorted(first.items())]
