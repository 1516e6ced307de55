"""PaddlePaddle 2.x static programs. Paddle itself is imported only to run one."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rewrite.dialects.paddle.dialect import Paddle

if TYPE_CHECKING:
    from rewrite.dialects.paddle.jobs.launch import load_rank, serve

__all__ = ["Paddle", "load_rank", "serve"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.jobs.launch"), name)
