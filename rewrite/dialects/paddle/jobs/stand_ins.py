"""The ops that talk, for a build of Paddle that has no kernel for them. They go over `Peers`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from attrs import Factory, define

from rewrite.dialects.paddle.jobs.peers import Peers
from rewrite.errors import RewriteError
from rewrite.ir.graph import Op
from rewrite.runtime.arrays import dtype_of

#: Takes the op's operands, and gives its one result or None.
StandIn: TypeAlias = Callable[..., Any]
#: On a CPU there are no streams to wait for, and the rings are set up already.
IDLE = frozenset(
    "c_gen_nccl_id c_comm_init c_sync_calc_stream c_sync_comm_stream c_wait_comm "
    "c_wait_compute".split()
)
_GLOO = frozenset({"c_allreduce_sum", "c_reduce_sum", "c_allgather", "c_broadcast"})
_GLOO_DTYPES = ("f32", "f64", "i32", "i64")
_REDUCE: dict[str, Any] = {"sum": np.sum, "max": np.max, "min": np.min, "prod": np.prod}
_COLLECTIVES = _GLOO | {"c_concat", *(f"c_allreduce_{how}" for how in _REDUCE)}


@define
class StandIns:
    peers: Peers
    rings: Mapping[int, Sequence[int]]
    #: Whether a send on the computing stream waits for its receive, as a large one does with NCCL.
    sends_wait: bool
    uses_gloo: bool
    #: The types of the ops that were stood in for, and of those that Gloo runs.
    used: set[str] = Factory(set)
    on_gloo: set[str] = Factory(set)

    def suits_gloo(self, op: Op) -> bool:
        """Paddle's Gloo has one ring, of all the ranks."""
        if op.type not in _GLOO or self.peers.size == 1 or not self.uses_gloo:
            return False
        is_whole = list(self._members(op)) == list(range(self.peers.size))
        return is_whole and all(value.type.dtype in _GLOO_DTYPES for value in op.operands if value)

    def __call__(self, op: Op) -> StandIn | None:
        if self.suits_gloo(op):
            self.on_gloo.add(op.type)
            return None
        own: dict[str, StandIn] = {
            "send_v2": self._send,
            "recv_v2": self._receive,
            "c_identity": _same,
            "c_split": _split,
        }
        function = self._collective if op.type in _COLLECTIVES else own.get(op.type)
        if function is None:
            return None
        self.used.add(op.type)
        return partial(function, op)

    def _members(self, op: Op) -> Sequence[int]:
        members = self.rings.get(op.attr("ring_id"), ())
        if self.peers.rank not in members:
            raise RewriteError(
                f"rank {self.peers.rank} is not on ring {op.attr('ring_id')}, which {op} uses"
            )
        return members

    def _peer(self, op: Op) -> tuple[int, str]:
        members, place = self._members(op), op.attr("peer")
        if not 0 <= place < len(members) or members[place] == self.peers.rank:
            raise RewriteError(f"{op} has the peer {place} on a ring of the ranks {list(members)}")
        return members[place], f"ring {op.attr('ring_id')}"

    def _send(self, op: Op, array: Any) -> None:
        (peer, channel), waits = self._peer(op), self.sends_wait and op.attr("use_calc_stream")
        self.peers.send(peer, channel, [bool(op.attr("dynamic_shape")), bool(waits)], [array])
        if waits:
            self.peers.receive(peer, f"receipts on {channel}", str(op))

    def _receive(self, op: Op) -> Any:
        """As with NCCL, the receiver must know the dtype, and the shape unless that is sent."""
        peer, channel = self._peer(op)
        (has_shape, is_waiting), (array,) = self.peers.receive(peer, channel, str(op))
        if is_waiting:
            self.peers.send(peer, f"receipts on {channel}")
        shape = array.shape if has_shape else tuple(op.attr("out_shape"))
        if has_shape != bool(op.attr("dynamic_shape")):
            raise RewriteError(f"only one end of {op} has dynamic_shape")
        if (dtype_of(array), array.shape) != (op.attr("dtype"), shape):
            found = f"{dtype_of(array)}{list(array.shape)}"
            raise RewriteError(f"{op} expects {op.attr('dtype')}{list(shape)}, and gets {found}")
        return array

    def _collective(self, op: Op, array: Any) -> Any:
        members, channel = self._members(op), f"ring {op.attr('ring_id')}"
        root = op.attr("root" if op.type == "c_broadcast" else "root_id")
        label = [op.type, root, list(array.shape)]
        found = self.peers.gather(str(op), label, [array], members, channel)
        for member, (other, _) in zip(members, found, strict=True):
            if other != label:
                raise RewriteError(f"{op} meets a {other[0]} of shape {other[2]} on rank {member}")
        arrays = [each for _, (each,) in found]
        if op.type == "c_broadcast":
            return arrays[root]
        if op.type in ("c_allgather", "c_concat"):
            return np.concatenate(arrays, 0 if op.type == "c_allgather" else -1)
        if op.type == "c_reduce_sum" and members[root] != self.peers.rank:
            return array
        return _REDUCE[op.type.rpartition("_")[2]](arrays, axis=0).astype(array.dtype)


def _same(op: Op, array: Any) -> Any:
    return array


def _split(op: Op, array: Any) -> Any:
    return np.split(array, op.attr("nranks"), -1)[op.attr("rank")]
