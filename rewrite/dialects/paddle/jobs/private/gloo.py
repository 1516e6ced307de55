"""Joins a rank to Paddle's Gloo rings."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator
from http.server import HTTPServer
from typing import Any

from paddle.base import core

from rewrite.dialects.paddle.jobs.peers import Peers, address_of, free_ports


def join_gloo(peers: Peers, rings: Collection[int]) -> list[Any]:
    """Paddle 2.6 has one context for its reductions, and one for each ring's broadcasts."""
    host, seconds = address_of(peers.endpoints[0])[0], max(1, int(min(peers.timeout, 2e6)))
    if host.startswith("127.") or host == "localhost":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with contextlib.ExitStack() as stack:
        ports = None
        if peers.rank == 0:
            ports = [stack.enter_context(_meeting_place(host, seconds)), *free_ports(host, 1)]
        (ports, _), *_ = peers.gather("setting Gloo up", ports)
        strategy = core.GlooParallelStrategy()
        strategy.rank, strategy.rank_num = peers.rank, peers.size
        strategy.iface = os.environ.get("GLOO_SOCKET_IFNAME", "")
        strategy.ip_address, strategy.ip_port = host, ports[0]
        strategy.init_seconds = strategy.run_seconds = seconds
        context = core.GlooParallelContext(strategy)
        context.init()
        store = core.TCPStore(host, ports[1], peers.rank == 0, peers.size, timeout=seconds)
        for ring in map(str, sorted(rings)):
            core.CommContextManager.create_gloo_comm_context(store, ring, peers.rank, peers.size)
        peers.gather("setting Gloo up")
    return [context, store]


@contextlib.contextmanager
def _meeting_place(host: str, seconds: int) -> Iterator[int]:
    """The port at which the ranks leave their addresses. A thread would not do, since a rank holds
    Python's lock while it waits for the others."""
    # Importing this writes http.log into the present folder.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        from paddle.distributed.fleet.utils.http_server import KVHandler
    server: Any = HTTPServer((host, 0), KVHandler)
    server.kv, server.delete_kv = {}, {}
    server.kv_lock, server.delete_kv_lock = threading.Lock(), threading.Lock()
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(2 * seconds)
            server.serve_forever()
        finally:
            os._exit(0)
    server.server_close()
    try:
        yield server.server_port
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
