"""A rank whose parameters a server keeps."""

from __future__ import annotations

import atexit
import os
import select
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rewrite.dialects.paddle.jobs import tables
from rewrite.dialects.paddle.jobs.peers import Peers, connect
from rewrite.dialects.paddle.jobs.private.executor import Executor
from rewrite.dialects.paddle.jobs.private.service import Client
from rewrite.dialects.paddle.jobs.rank import Rank
from rewrite.dialects.paddle.jobs.saved import Part, with_rules
from rewrite.dialects.paddle.jobs.stand_ins import StandIn
from rewrite.errors import RewriteError
from rewrite.ir.graph import Graph, Op

_SERVERS_FOLDER = "servers"


class Trainer(Rank):
    """With several, all must call `save`, `load`, `load_state_dict` and `close`."""

    def __init__(self, part: Part, peers: Peers, servers: Sequence[str], stale: bool) -> None:
        self._stale = stale
        self._tables = tables.tables_of(part)
        self._sparse = [table for table in self._tables if table.kind == "sparse"]
        self._dense = [table for table in self._tables if table.kind != "sparse"]
        self._is_synchronous, self._batch_size = tables.is_synchronous(part), 1
        super().__init__(part, peers, {})
        deadline = time.monotonic() + peers.timeout
        # These carry nothing. They tell each side that the other is still there.
        self._links = {connect(at, "the server", deadline, peers.timeout): at for at in servers}
        fields = tables.description(part, 0, len(servers), peers.size, 0)
        self._client = Client(fields, servers, peers.rank, peers.timeout)
        if self._is_synchronous:
            self._client.allow_barriers(tables.barrier_id(part), peers.size)
        self._is_open = True
        atexit.register(self.close)
        self._share_dense()

    def _share_dense(self) -> None:
        """All start from the first trainer's numbers."""
        self._peers.gather("setting the parameters")
        for table in self._dense if self.rank == 0 else ():
            self._client.set_dense(self._scope, table.id, table.names)
        self._peers.gather("setting the parameters")
        self._pull_dense()
        self._peers.gather("setting the parameters")

    def _pull_dense(self) -> None:
        self._check_servers()
        for table in self._dense:
            self._client.pull_dense(self._scope, table.id, table.names)
        self._check_servers()

    def _flush(self) -> None:
        self._check_servers()
        self._client.flush()

    def _settle(self, what: str) -> None:
        """Until the servers have all that any trainer has pushed."""
        if self._stale:
            self._flush()
        self._peers.gather(what)

    def _check_servers(self) -> None:
        for link in select.select(list(self._links), [], [], 0)[0]:
            self._is_open = False
            raise RewriteError(f"the server at {self._links[link]} has ended")

    def _watched(self, call: Callable[[], Any]) -> Any:
        """After a pull that fails, Paddle's client sleeps for minutes and then goes on."""
        result: Future[Any] = Future()

        def work() -> None:
            try:
                result.set_result(call())
            except BaseException as error:
                result.set_exception(error)

        self._check_servers()
        threading.Thread(target=work, daemon=True).start()
        deadline = time.monotonic() + self._peers.timeout
        while not wait([result], 0.1).done:
            self._check_servers()
            if time.monotonic() > deadline:
                self._is_open = False
                message = f"a step with the server did not end within {self._peers.timeout:g} s"
                raise RewriteError(message, hint="see that it is there, or raise `timeout`")
        return result.result()

    def _programs(self) -> Mapping[str, Graph]:
        return {"main": with_rules(self._part.programs["main"], "weigh_pushes")}

    def _stand_in(self, op: Op) -> StandIn | None:
        is_weight = op.type == "py_func" and op.attr("op_namescope") == "push_weight"
        return partial(self._push_weight, op) if is_weight else super()._stand_in(op)

    def _push_weight(self, op: Op) -> Any:
        """A push multiplies gradients by the batch size, and the server adds the trainers' up."""
        if self._is_synchronous:
            self._peers.gather("a step")  # No row may change until all have pulled it.
        examples = self._batch_size * (self.world_size if self._is_synchronous else 1)
        weight = np.full(op.results[0].type.shape, 1 / examples, "float32")  # type: ignore[union-attr, arg-type]
        weight[: 2 * self._sparse[0].has_counts] = 1
        return weight

    def _step(self, executor: Executor, batches: list[dict[str, Any]]) -> dict[str, Any]:
        (feed,) = batches
        array, lengths = feed.get(self._part.meta["server"]["batch_input"]) or [*feed.values()][-1]
        self._batch_size = len(lengths[0] if lengths else np.atleast_1d(array))
        found = self._watched(partial(executor.run, batches))
        if self._is_synchronous or not self._stale:
            self._flush()
        if self._is_synchronous:
            self._peers.gather("a step")  # The server's own barrier would wait for ever.
            self._client.barrier()
        self._pull_dense()
        return found  # type: ignore[no-any-return]

    def rows(self, name: str, ids: Sequence[int]) -> Any:
        """These rows of a sparse table, as the server has them now."""
        for table in (each for each in self._sparse if each.names == [name]):
            return self._watched(partial(self._client.pull_rows, table.id, table.shape[1], ids))
        raise RewriteError(f"the server has no sparse table {name}")

    def full_state_dict(self) -> dict[str, Any]:
        """The whole model, under its original names. All trainers must call it."""
        for table in (each for each in self._sparse if each.size > tables.MOST_NUMBERS):
            message = f"{table.names[0]} has more than {tables.MOST_NUMBERS} numbers"
            raise RewriteError(message, hint="take `state_dict()`, and `rows(name, ids)`")
        self._settle("full_state_dict")
        self._pull_dense()
        whole = {t.names[0]: self.rows(t.names[0], range(t.shape[0])) for t in self._sparse}
        self._peers.gather("full_state_dict")
        return dict(sorted((self.state_dict() | whole).items()))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Of a sparse table it may give just the first rows. Its servers must be on this host."""
        given = [
            (t, np.asarray(state[t.names[0]], "f")) for t in self._sparse if t.names[0] in state
        ]
        for table, rows in given:
            if rows.shape[1:] != tuple(table.shape[1:]) or len(rows) > table.shape[0]:
                shapes = f"{list(table.shape)}, not {list(rows.shape)}"
                raise RewriteError(f"{table.names[0]} has the shape {shapes}")
        super().load_state_dict(state)
        self._settle("load_state_dict")
        for table, rows in given if self.rank == 0 else ():
            with tempfile.TemporaryDirectory(prefix="rewrite-") as scratch:
                tables.write_rows(table, rows, Path(scratch), len(self._links))
                self._client.load(table.id, tables.for_shell(Path(scratch)))
            if not np.allclose(self.rows(table.names[0], range(len(rows))), rows):
                hint = "set TMPDIR to a folder that all the hosts share"
                raise RewriteError(f"the servers did not take {table.names[0]}", hint=hint)
        self._share_dense()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """The servers write into the folder too, so all the hosts must share it."""
        final = Path(folder, _SERVERS_FOLDER)
        tables.for_shell(final)
        self._settle("save")
        self._pull_dense()
        super().save(folder)
        if self.rank == 0:
            with tempfile.TemporaryDirectory(prefix=".rewrite-", dir=folder) as scratch:
                new = Path(scratch, "new")
                self._client.save(tables.for_shell(new))
                self._check_saved(new)
                with suppress(FileNotFoundError):
                    final.rename(Path(scratch, "old"))
                new.rename(final)
        self._peers.gather("save")

    def load(self, folder: str | os.PathLike[str]) -> None:
        self._check_saved(saved := Path(folder, _SERVERS_FOLDER))
        state = self._checkpoint(folder)
        self._settle("load")
        for table in self._tables if self.rank == 0 else ():
            self._client.load(table.id, tables.for_shell(saved))
        self.load_state_dict(state)

    def _check_saved(self, folder: Path) -> None:
        self._check_servers()
        for table in self._tables:
            files = folder.glob(f"{table.id:03d}/part-*")
            if len({file.name.split("-")[1] for file in files}) != len(self._links):
                message = f"{folder} lacks table {table.id} as {len(self._links)} servers save it"
                raise RewriteError(message, hint="all the hosts must share this folder")

    def close(self) -> None:
        """Once all the trainers have called it, the servers end."""
        atexit.unregister(self.close)
        with suppress(RewriteError):
            self._check_servers()
            if self._is_open:
                self._is_open = False
                self._client.flush()
                self._peers.await_all()
                self._client.stop(servers_too=self.rank == 0)
        for link in self._links:
            link.close()
        super().close()
