"""One process's part of a job, set up and connected."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from rewrite.dialects.paddle import effects
from rewrite.dialects.paddle.jobs.peers import Peers
from rewrite.dialects.paddle.jobs.private import scopes
from rewrite.dialects.paddle.jobs.private.executor import Executor
from rewrite.dialects.paddle.jobs.private.gloo import join_gloo
from rewrite.dialects.paddle.jobs.saved import Part
from rewrite.dialects.paddle.jobs.shares import joined, rows_of, shard_of
from rewrite.dialects.paddle.jobs.stand_ins import IDLE, StandIn, StandIns
from rewrite.dialects.paddle.variables import var_type
from rewrite.dialects.paddle.weights import arrays_beside
from rewrite.errors import RewriteError, did_you_mean
from rewrite.io.output import write_files
from rewrite.ir.graph import Graph, Op
from rewrite.runtime.arrays import as_dtype, npz_of, numpy_dtype, read_arrays

#: The name under which a checkpoint holds the version of its format, and the number of ranks.
_HEADER, _FORMAT = "rewrite_format", 1


class Rank:
    """Call it with a feed to run one step. `load_rank` makes one."""

    def __init__(
        self, part: Part, peers: Peers, rings: Mapping[int, Sequence[int]], gloo: bool = True
    ) -> None:
        """Ranks that are threads of one process cannot use Gloo."""
        self._part, self._peers = part, peers
        self.rank, self.world_size = peers.rank, peers.size
        #: Which share of the batch this rank takes, of how many.
        self.data_rank, self.data_size = part.data_share(peers.rank, peers.size)
        self._splits: Mapping[str, Any] = part.meta.get("splits", {})
        self._stand_ins = StandIns(peers, rings, "jobs" not in part.meta, gloo)
        self._on_gpu = scopes.HAS_GPU and any(op.type == "c_comm_init" for op in part.startup or ())
        self._scope = scopes.Scope(self._on_gpu)
        self._executors: dict[tuple[str, ...], Executor] = {}
        self._dropped: Collection[str] = () if self._on_gpu else IDLE
        self._gloo = [] if self._on_gpu else self._join_gloo()
        self._start()
        for name, array in arrays_beside(part.file).items() if part.file else ():
            self._scope.set(name, array)

    def _start(self) -> None:
        """Ranks that start the same variables, or hold the same shards, draw the same numbers."""
        part, startup = self._part, self._part.startup
        drawn = [x.name for op in startup or () if effects.draws_random(op) for x in op.writes()]
        found = [data for data, _ in self._peers.gather("startup", [scopes.own_seed(), drawn])]
        seed, are_copies = found[0][0], all(theirs == drawn for _, theirs in found)
        shares_seed = self.world_size > 1 and (are_copies or part.meta.get("same_seed"))
        if shares_seed:
            scopes.seed(seed)
        if startup is not None:
            self._executor({"startup": startup}, [("startup", 0)]).run()
        if (
            shares_seed
        ):  # The stages' startups drew unequally, and shares of a batch need their own.
            scopes.seed((seed + 1 + self.data_rank) % 2**63)

    def _join_gloo(self) -> list[Any]:
        ops = [*self._part.ops, *(self._part.startup or ())]
        own = sorted({op.attr("ring_id") for op in ops if self._stand_ins.suits_gloo(op)})
        rings = {ring for theirs, _ in self._peers.gather("setting up", own) for ring in theirs}
        return join_gloo(self._peers, rings) if rings else []

    def _executor(
        self, programs: Mapping[str, Graph], jobs: Sequence[tuple[str, int]], **options: Any
    ) -> Executor:
        options |= {} if self._on_gpu else {"stand_in": self._stand_in}
        meta = self._part.job_meta
        return Executor(self._scope, programs, jobs, meta, dropped=self._dropped, **options)

    def _stand_in(self, op: Op) -> StandIn | None:
        return self._stand_ins(op)

    @property
    def stood_in(self) -> list[str]:
        """The types of the ops that this process carries, since Paddle has no kernel for them."""
        ops = (*self._part.ops, *(self._part.startup or ()))
        idle = {op.type for op in ops if op.type in self._dropped}
        return sorted(self._stand_ins.used | idle)

    @property
    def on_gloo(self) -> list[str]:
        return sorted(self._stand_ins.on_gloo)

    def unreceived(self) -> list[tuple[int, str]]:
        """The sender and ring of what was sent here and never received. All ranks must call it."""
        self._peers.gather("the end of the run")
        return self._peers.unread()

    def __call__(self, feed: Mapping[str, Any], fetch: Sequence[str] | None = None) -> Any:
        """One step on this rank's share of a batch, which is cut into the micro-batches.

        Gives the mean loss, or None on a stage that lacks it. With `fetch`, or if the program does
        not train, it gives a dict of those variables, or of its outputs, that this rank makes.
        """
        part = self._part
        wanted = fetch if fetch is not None else [part.loss] if part.loss else part.outputs
        names = tuple(name for name in wanted if name in part.written)
        for name in (name for name in wanted if name not in names and self.world_size == 1):
            raise RewriteError(f"no op computes {name}", hint=did_you_mean(name, part.written))
        if names not in self._executors:
            programs, fed = self._programs(), list(part.inputs)
            self._executors[names] = self._executor(programs, part.jobs, fed=fed, fetch=names)
        found = self._step(self._executors[names], self._micro_batches(feed))
        if fetch is None and not part.outputs:
            return float(np.mean(found[part.loss], dtype=np.float64)) if part.loss else None
        return {name: joined(arrays) for name, arrays in found.items()}

    def _programs(self) -> Mapping[str, Graph]:
        return self._part.programs

    def _step(self, executor: Executor, batches: list[dict[str, Any]]) -> dict[str, Any]:
        if self._gloo:  # Gloo has time limits of its own, and does not say who is missing.
            self._peers.gather("a step")
        return executor.run(batches)

    def _micro_batches(self, feed: Mapping[str, Any]) -> list[dict[str, Any]]:
        count = self._part.micro_batches
        batches: list[dict[str, Any]] = [{} for _ in range(count)]
        self._check_rows(feed, count, "micro-batches")
        for name, value in self._part.inputs.items():
            if name not in feed:
                hint = did_you_mean(name, map(str, feed)) and "a name in the feed is nearly that"
                raise RewriteError(f"the feed has no {name}", hint=hint)
            (array, lengths), declared = scopes.with_lengths(feed[name]), var_type(value.variable)
            array = as_dtype(array, declared.dtype or "f32", name)
            if bool(lengths) != bool(declared.lod_level):
                hint = "feed sequences as (array, [lengths])"
                raise RewriteError(
                    f"{name} has {declared.lod_level} levels of sequences", hint=hint
                )
            for number, batch in enumerate(batches):
                batch[name] = rows_of(value, array, lengths, number, count)
                _check_shape(name, batch[name][0].shape, declared.shape, count)
        return batches

    def _check_rows(self, feed: Mapping[str, Any], count: int, what: str) -> None:
        """If no input is cut, all the pieces would be the same examples."""
        inputs = self._part.inputs.items()
        rows = {n: scopes.with_lengths(feed[n])[0].shape[:1] for n, _ in inputs if n in feed}
        fixed = [
            n for n, x in inputs if rows.get(n) == (var_type(x.variable).shape or ())[:1] != ()
        ]
        if count > 1 and fixed and len(fixed) == len(rows):
            (name, *_), (size,) = fixed, rows[fixed[0]]
            message = f"{name} is declared with {size} rows, so {count} {what} take {count * size}"
            raise RewriteError(f"{message}, not {size}")

    def share(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """This rank's share of a whole batch."""
        found = {}
        self._check_rows(batch, self.data_size, "shares")
        for name in (name for name in self._part.inputs if name in batch):
            data, value = scopes.with_lengths(batch[name]), self._part.inputs[name]
            array, lengths = rows_of(value, *data, self.data_rank, self.data_size)
            array = shard_of(array, self._splits.get(name, ()), name)
            found[name] = (array, lengths) if lengths else array
        return found

    def state_dict(self) -> dict[str, Any]:
        """The parameters and other state that this rank holds, as numpy arrays."""
        found = {name: self._scope.get(name) for name in self._part.state}
        return {name: array for name, array in found.items() if array is not None}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes what this rank holds of the state, each tensor whole or as this rank's shard."""
        arrays = {}
        for name in (name for name in self._part.state if name in state):
            declared, array = var_type(self._part.state[name]), np.asarray(state[name])
            if array.shape != declared.shape and name in self._splits:
                array = shard_of(array, self._splits[name], name)
            held = self._scope.get(name)
            if held is not None and array.shape != held.shape:
                raise RewriteError(
                    f"{name} has the shape {list(held.shape)}, not {list(array.shape)}"
                )
            arrays[name] = array.astype(numpy_dtype(declared.dtype or "f32"))
        for name, array in arrays.items():
            self._scope.set(name, array)

    def full_state_dict(self) -> dict[str, Any]:
        """The whole model's state, under its original names. All ranks must call it."""
        own = self.state_dict()
        places = {name: self._splits.get(name, []) for name in own}
        whole: dict[str, Any] = {}
        for theirs, arrays in reversed(
            self._peers.gather("full_state_dict", places, [*own.values()])
        ):
            for (name, splits), array in zip(theirs.items(), arrays, strict=True):
                counts = {axis: count for axis, _, count in splits}
                shape = [size * counts.get(axis, 1) for axis, size in enumerate(array.shape)]
                shard_of(whole.setdefault(name, np.zeros(shape, array.dtype)), splits, name)[
                    ...
                ] = array
        return dict(sorted(whole.items()))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write this rank's state into the folder, whole or not at all."""
        state = self.state_dict() | {_HEADER: np.array([_FORMAT, self.world_size])}
        write_files({Path(folder, f"rank{self.rank}.npz"): npz_of(state)})

    def load(self, folder: str | os.PathLike[str]) -> None:
        """Resume from what `save` wrote."""
        self.load_state_dict(self._checkpoint(folder))

    def _checkpoint(self, folder: str | os.PathLike[str]) -> dict[str, Any]:
        path = Path(folder, f"rank{self.rank}.npz")
        state = read_arrays(path)
        if list(state.get(_HEADER, ())) != [_FORMAT, self.world_size]:
            message = f"{path} is no checkpoint of format {_FORMAT} for {self.world_size} ranks"
            raise RewriteError(message, hint="to change the ranks, go through `full_state_dict`")
        for name in (name for name in self.state_dict() if name not in state):
            raise RewriteError(f"{path} has no {name}", hint="it may be of another model")
        return state

    def close(self) -> None:
        self._peers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _check_shape(name: str, shape: Sequence[int], declared: Any, micro_batches: int) -> None:
    """The first dim is left to the ops, most of which take any number of rows."""
    pairs = zip(shape[1:], (declared or shape)[1:], strict=False)
    if len(shape) != len(declared or shape) or any(b not in (a, None) for a, b in pairs):
        wanted = [-1 if dim is None else dim for dim in declared]
        each = " in each micro-batch" * (micro_batches > 1)
        raise RewriteError(f"{name} has the shape {wanted}, but it is fed {list(shape)}{each}")
