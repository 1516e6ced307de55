"""The machines that a plan is for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from attrs import asdict, fields, frozen

from rewrite.errors import RewriteError, did_you_mean

#: Round peak figures: fp32 TFLOP/s, then GB/s to memory, and one way to a GPU of the same machine.
GPUS = {
    "P100": (10, 700, 80),
    "V100": (15, 900, 150),
    "T4": (8, 300, 16),
    "A10": (30, 600, 32),
    "A30": (10, 900, 32),
    "A100": (19, 1500, 300),
    "H100": (60, 3000, 450),
}
FALLBACK_GPU = "V100"
_SPEEDS = ("tflops", "memory_gb_per_s", "link_gb_per_s")
_REQUIRED = ("gpu_model", "gpu_memory_gb", "machines", "gpus_per_machine")
_MOST_GPUS = 1 << 20


@frozen
class Cluster:
    """Rank r is GPU `r % gpus_per_machine` of machine `r // gpus_per_machine`."""

    gpu_model: str
    gpu_memory_gb: float
    machines: int
    gpus_per_machine: int
    tflops: float
    memory_gb_per_s: float
    link_gb_per_s: float
    network_gb_per_s: float = 12.5

    @property
    def gpus(self) -> int:
        return self.machines * self.gpus_per_machine

    @property
    def memory_bytes(self) -> int:
        return int(self.gpu_memory_gb * (1 << 30))

    def differences(self, was: Cluster) -> list[str]:
        """Speeds that differ only because the GPU model does are not listed."""
        now = asdict(self)
        implied = _SPEEDS if self.gpu_model != was.gpu_model else ()
        return [
            f"{name} was {old} and is {now[name]}"
            for name, old in asdict(was).items()
            if old != now[name] and name not in implied
        ]


def read_cluster(given: object, what: str = "the cluster") -> Cluster:
    example = '{"gpu_model": "V100", "gpu_memory_gb": 32, "machines": 1, "gpus_per_machine": 4}'
    if not isinstance(given, Mapping):
        raise RewriteError(f"{what} is not a dict", hint=f"write one like {example}")
    known = [field.name for field in fields(Cluster)]
    for name, value in given.items():
        if name not in known:
            hint = did_you_mean(str(name), known) or "the keys are " + ", ".join(known)
            raise RewriteError(f"{what} has an unknown key `{name}`", hint=hint)
        if wanted := _unmet(name, value):
            raise RewriteError(f"{name} of {what} must be {wanted}, not {value!r}")
    if lacking := [name for name in _REQUIRED if name not in given]:
        raise RewriteError(f"{what} lacks {', '.join(lacking)}", hint=f"write one like {example}")
    speeds = GPUS.get(given["gpu_model"], GPUS[FALLBACK_GPU])
    settings: dict[str, Any] = {**dict(zip(_SPEEDS, speeds, strict=True)), **given}
    cluster = Cluster(**settings)
    if cluster.gpus > _MOST_GPUS:
        raise RewriteError(f"{what} has {cluster.gpus:,} GPUs; the most is {_MOST_GPUS:,}")
    return cluster


def _unmet(name: str, value: Any) -> str | None:
    if name == "gpu_model":
        return None if isinstance(value, str) else "a name"
    if name in ("machines", "gpus_per_machine"):
        return None if type(value) is int and value > 0 else "a whole number above 0"
    fine = type(value) in (int, float) and 0 < value < math.ldexp(1, 60)
    return None if fine else "a number above 0"


def guessed_speeds(given: Mapping[str, Any]) -> list[str]:
    """The speeds that neither the user nor the table of GPUs gives."""
    return [] if given["gpu_model"] in GPUS else [name for name in _SPEEDS if name not in given]
