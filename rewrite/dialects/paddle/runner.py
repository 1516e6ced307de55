"""The side of the sandbox on which Paddle is."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from paddle.base import core

_LACKING = re.compile(
    r"kernel.*(is not registered|not found)|Unimplemented|not have (a )?kernel", re.I
)
_SUMMARY = re.compile(r"\w+Error: .*|\(\w+\) .*")

core.disable_signal_handler()


def run(program: bytes, inputs: Sequence[Mapping[str, Any]], outputs: Sequence[str]) -> list[Any]:
    found: list[Any] = []
    for fed in inputs:
        try:
            found.append(_run_once(program, fed, outputs))
        except Exception as error:  # Its errors share no base class.
            summary = _SUMMARY.findall(str(error).rpartition("Error Message Summary")[2])
            message = re.sub(r" \(at \S+\)", "", summary[0] if summary else str(error).strip())
            found.append([message, bool(_LACKING.search(message))])
    return found


def _run_once(program: bytes, fed: Mapping[str, Any], outputs: Sequence[str]) -> dict[str, Any]:
    scope, place = core.Scope(), core.Place()
    place.set_place(core.CPUPlace())
    core.default_cpu_generator().manual_seed(1)
    for name, array in fed.items():
        scope.var(name).get_tensor().set(array, core.CPUPlace())
    core.Executor(place).run(core.ProgramDesc(program), scope, 0, False, True, list(outputs))
    tensors = {name: scope.find_var(name).get_tensor() for name in outputs}
    # A result may hold nothing, and no public call tells that without raising.
    return {name: np.array(tensor) for name, tensor in tensors.items() if tensor._is_initialized()}
