"""What a captured training step holds beside its graph. A .pt2 file keeps it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import asdict, frozen

from rewrite.errors import RewriteError

_KEY, _FORMAT = "rewrite_step", 1


@frozen
class StepInfo:
    #: The dtype and the shape of each tensor of the batch.
    batch: Sequence[tuple[str, Sequence[int]]]
    #: Of each tensor of the state, before any is sharded.
    shapes: Mapping[str, Sequence[int]]
    dtypes: Mapping[str, str]
    #: For each name in the model's `state_dict`, the state's. Tied weights share one.
    names: Mapping[str, str]
    #: The options of each of the optimizer's parameter groups.
    groups: Sequence[Mapping[str, Any]]

    def store(self, program: Any) -> None:
        program.graph_module.meta["custom"] = {_KEY: {"format": _FORMAT, **asdict(self)}}

    @classmethod
    def of(cls, program: Any) -> StepInfo | None:
        stored = dict(program.graph_module.meta.get("custom", {}).get(_KEY, {}))
        if stored and stored.pop("format") != _FORMAT:
            raise RewriteError(f"this step is not of format {_FORMAT}", hint="upgrade rewrite")
        return cls(**stored) if stored else None


def input_name(number: int) -> str:
    return f"batch_{number}"


def rate_key(group: int) -> str:
    return f"optim.lr.{group}"
