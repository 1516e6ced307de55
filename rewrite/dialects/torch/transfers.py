"""The ops `rewrite.send` and `rewrite.receive`, and `rewrite.hop`, which stands for both.

PyTorch's own `_c10d_functional.isend` never frees what it sends.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

SEND, RECEIVE = "rewrite.send.default", "rewrite.receive.default"
#: The process groups that `load_rank` has made, by their `group_name`.
GROUPS: dict[str, Any] = {}
#: Each send that may be under way, with the tensor that it keeps alive.
_pending: list[tuple[Any, torch.Tensor]] = []


def _send(x: torch.Tensor, peer: int, group_name: str) -> None:
    """It does not wait, so two stages can send to each other at once."""
    x = x.contiguous()
    _pending.append((dist.isend(x, group=GROUPS[group_name], group_dst=peer), x))


def _empty(size: Sequence[int], peer: int, group_name: str, **kind: Any) -> torch.Tensor:
    return torch.empty(size, **kind)


def _receive(size: Sequence[int], peer: int, group_name: str, **kind: Any) -> torch.Tensor:
    x = torch.empty(size, **kind)
    dist.recv(x, group=GROUPS[group_name], group_src=peer)
    return x


def finish_sends() -> None:
    while _pending:
        _pending.pop()[0].wait()


def _nothing(*arguments: Any) -> None:
    return None


def _define(name: str, schema: str, kernel: Any, fake: Any) -> None:
    torch.library.define(f"rewrite::{name}", schema)
    torch.library.impl(f"rewrite::{name}", "default", kernel)
    torch.library.register_fake(f"rewrite::{name}", fake)


_define("hop", "(Tensor x) -> ()", _nothing, _nothing)
_define("send", "(Tensor x, int peer, str group_name) -> ()", _send, _nothing)
_define(
    "receive",
    "(int[] size, int peer, str group_name, *, ScalarType dtype, Device device) -> Tensor",
    _receive,
    _empty,
)
