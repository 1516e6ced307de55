"""A checkpoint: an .npz file for each rank. Numpy has no bfloat16, so that is kept as int16."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from rewrite.errors import RewriteError
from rewrite.io.output import write_files
from rewrite.runtime.arrays import npz_of, read_arrays

_HEADER, _DRAWS, _FORMAT = "rewrite_format", "rewrite_draws", 1


def _path(folder: Path) -> Path:
    return folder / f"rank{dist.get_rank()}.npz"


def save(folder: Path, state: Mapping[str, Tensor], draws: Tensor, steps: int, device: Any) -> None:
    """No rank replaces its old file before all have written their new ones."""
    arrays = {
        key: (x.view(torch.int16) if x.dtype == torch.bfloat16 else x).numpy(force=True)
        for key, x in state.items()
    }
    header = np.array([_FORMAT, dist.get_world_size(), steps])
    draft = _path(folder).with_suffix(".new")
    try:
        with _together(device, f"write its checkpoint in {folder}"):
            write_files({draft: npz_of(arrays | {_HEADER: header, _DRAWS: draws.numpy()})})
        with _together(device, f"name its checkpoint in {folder}"):
            draft.replace(_path(folder))
    finally:
        if draft.is_file():
            draft.unlink()


def load(
    folder: Path, like: Mapping[str, Tensor], device: Any
) -> tuple[dict[str, Tensor], Tensor, int]:
    """The state, the random state and the number of steps."""
    with _together(device, f"read its checkpoint in {folder}"):
        state = {key: torch.from_numpy(x) for key, x in read_arrays(_path(folder)).items()}
        header, size = state.pop(_HEADER, torch.empty(0)).flatten().tolist(), dist.get_world_size()
        if header[:-1] != [_FORMAT, size] or _DRAWS not in state:
            message = f"{_path(folder)} is no checkpoint of format {_FORMAT} for {size} ranks"
            raise RewriteError(message, hint="to change the ranks, go through `full_state_dict`")
        draws = state.pop(_DRAWS)
        for key in (k for k in state.keys() & like.keys() if state[k].dtype == torch.int16):
            state[key] = state[key].view(like[key].dtype) if like[key].itemsize == 2 else state[key]
        check_fit(state, like)
    ends = torch.tensor([header[-1], -header[-1]], device=device)
    dist.all_reduce(ends, dist.ReduceOp.MAX)
    if ends.sum():
        raise RewriteError(f"{folder} mixes checkpoints of steps {-ends[1]} and {ends[0]}")
    return state, draws, header[-1]


def check_fit(state: Mapping[str, Tensor], like: Mapping[str, Tensor]) -> None:
    for key in sorted(state.keys() | like.keys()):
        types = [
            f"{x[key].dtype} {list(x[key].shape)}" if key in x else "absent" for x in (state, like)
        ]
        if types[0] != types[1]:
            message = f"{key} is {types[0]} in the given state, but {types[1]} on this rank"
            raise RewriteError(message, hint="it may be of another model, optimizer or pipeline")


@contextmanager
def _together(device: Any, task: str) -> Iterator[None]:
    """If one rank fails, all do, and none is left waiting."""
    failures = torch.ones((), device=device)
    try:
        yield
        failures.zero_()
    finally:
        dist.all_reduce(failures)
    if failures:
        raise RewriteError(f"another rank could not {task}")
