"""PyTorch: an ExportedProgram, a .pt2 file or a GraphModule of aten ops."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rewrite.dialects.torch.dialect import Torch

if TYPE_CHECKING:
    from rewrite.dialects.torch.compile import Backend, InductorPass
    from rewrite.dialects.torch.training.capture import capture_step
    from rewrite.dialects.torch.training.rank import Rank, load_rank

__all__ = ["Backend", "InductorPass", "Rank", "Torch", "capture_step", "load_rank"]
#: These load much of PyTorch that a plain rewrite does without.
_MODULES = {
    "Backend": "compile",
    "InductorPass": "compile",
    "capture_step": "training.capture",
    "load_rank": "training.rank",
    "Rank": "training.rank",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
