"""Paddle's tensors, scopes and random state, and a block that runs op by op."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import paddle
from paddle.base import core

_SUMMARY = re.compile(r"\w+Error: .*|\(\w+\) .*")
HAS_GPU: bool = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0


def summary_of(error: BaseException) -> str:
    """Paddle's message without its call stacks."""
    found = _SUMMARY.findall(str(error).rpartition("Error Message Summary")[2])
    message = re.sub(r" \(at \S+\)", "", found[0] if found else str(error).strip())
    culprit = re.search(r"\[operator < (\w+) > error\]", str(error))
    return message + (f" (in {culprit[1]})" if culprit else "")


def fail_quietly() -> None:
    """In a sandbox, where a crash is reported by its signal."""
    core.disable_signal_handler()


def run_block(program: bytes, fed: Mapping[str, Any], outputs: Sequence[str]) -> dict[str, Any]:
    """Op by op. Of the outputs, it gives those that hold something."""
    scope, place = Scope(), core.Place()
    place.set_place(scope.place)
    for name, array in fed.items():
        scope.set(name, array)
    core.Executor(place).run(core.ProgramDesc(program), scope.native, 0, False, True, list(outputs))
    return {name: array for name in outputs if (array := scope.get(name)) is not None}


def own_seed() -> int:
    """What `paddle.seed` was last given, or else a random one."""
    return int(core.default_cpu_generator().initial_seed())


def seed(number: int) -> None:
    (paddle.seed if HAS_GPU else core.default_cpu_generator().manual_seed)(number)


class Scope:
    def __init__(self, on_gpu: bool = False) -> None:
        self.native = core.Scope()
        device = int(os.environ.get("FLAGS_selected_gpus", "0").split(",")[0])  # noqa: SIM112
        self.place = core.CUDAPlace(device) if on_gpu else core.CPUPlace()

    def get(self, name: str) -> Any:
        """None if the variable holds nothing."""
        variable = self.native.find_var(name)
        is_filled = variable is not None and variable.get_tensor()._is_initialized()
        return np.array(variable.get_tensor()) if is_filled else None

    def set(self, name: str, array: Any) -> None:
        self.native.var(name).get_tensor().set(np.array(array, order="C"), self.place)


def tensor_of(array: Any, lengths: Sequence[Sequence[int]] = ()) -> Any:
    tensor = core.LoDTensor()
    tensor.set(np.array(array, order="C"), core.CPUPlace())
    if lengths:
        tensor.set_recursive_sequence_lengths(lengths)
    return tensor


def with_lengths(data: Any) -> tuple[Any, Sequence[Sequence[int]]]:
    """An array, `(array, lengths)` or a LoDTensor, as its elements and its sequences' lengths."""
    if isinstance(data, core.LoDTensor):
        return np.array(data), data.recursive_sequence_lengths()
    if isinstance(data, tuple) and len(data) == 2 and isinstance(data[0], np.ndarray):
        return data[0], [list(map(int, level)) for level in data[1]]
    return np.asarray(data), ()
