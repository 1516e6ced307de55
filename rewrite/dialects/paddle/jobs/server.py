"""Paddle's parameter server. It runs as a child, since it neither returns nor heeds signals."""

from __future__ import annotations

import ctypes
import multiprocessing
import signal
import socket
import tempfile
import time
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from rewrite.dialects.paddle.jobs import tables
from rewrite.dialects.paddle.jobs.peers import address_of
from rewrite.dialects.paddle.jobs.private.service import Server, initial_value
from rewrite.dialects.paddle.jobs.saved import Part
from rewrite.errors import RewriteError

_PR_SET_PDEATHSIG = 1
_ESTABLISHED = "01"


def run_server(
    part: Part, index: int, servers: Sequence[str], trainers: int, rate: float, timeout: float
) -> None:
    host, port = address_of(servers[index])
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise RewriteError(f"cannot listen at {servers[index]}: {error.strerror}") from None
    fields = tables.description(part, index, len(servers), trainers, rate)
    forks = multiprocessing.get_context("fork")
    ready, its_end = forks.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="rewrite-") as scratch:
        arguments = part, fields, index, servers, trainers, tables.for_shell(Path(scratch)), its_end
        child = forks.Process(target=_serve, args=arguments)
        child.start()
        try:
            its_end.close()
            ready.poll(None)
            seen = time.monotonic()
            while child.is_alive():
                seen = time.monotonic() if _has_clients(port) else seen
                if time.monotonic() - seen > timeout:
                    message = f"no trainer has been at {servers[index]} for {timeout:g} s"
                    raise RewriteError(message, hint="start one, or raise `timeout`")
                child.join(0.1)
        finally:
            child.kill()
            child.join()
    if child.exitcode:
        raise RewriteError(f"the server at {servers[index]} failed with status {child.exitcode}")


def _serve(
    part: Part,
    fields: Mapping[str, Any],
    index: int,
    servers: Sequence[str],
    trainers: int,
    scratch: str,
    ready: Connection,
) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    server = Server(fields, servers, index, trainers)
    for table in tables.tables_of(part):
        initialiser = table.parameters[0].get("initialiser")
        if initialiser and table.size <= tables.MOST_NUMBERS:
            rows = initial_value(initialiser["type"], initialiser["attrs"], table.shape)
            rows[:, : 2 * table.has_counts] = 0
            tables.write_rows(table, rows, Path(scratch), len(servers))
            server.load(table.id, scratch)
    ready.close()
    server.run()


def _has_clients(port: int) -> bool:
    """The server does not tell. Like it, this needs Linux."""
    sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return any(each[1].endswith(f":{port:04X}") and each[3] == _ESTABLISHED for each in sockets)
