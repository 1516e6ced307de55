"""Ordered messages between the processes of a job. A message is JSON and arrays, never code."""

from __future__ import annotations

import io
import json
import queue
import socket
import struct
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO

import numpy as np

from rewrite.errors import RewriteError

_SIZES = struct.Struct("!QQ")
_GONE = object()
_HELLO = struct.Struct("!8sII")
_MAGIC = b"rewrite1"


def address_of(endpoint: str) -> tuple[str, int]:
    host, _, port = endpoint.strip().rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise RewriteError(f"{endpoint!r} is not an endpoint", hint="write host:port")
    return host, int(port)


def free_ports(host: str, count: int) -> list[int]:
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server((host, 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def connect(endpoint: str, who: str, deadline: float, timeout: float) -> socket.socket:
    while True:
        try:
            return socket.create_connection(
                address_of(endpoint), max(deadline - time.monotonic(), 0.1)
            )
        except OSError as error:
            if time.monotonic() > deadline:
                message = f"{who} at {endpoint} did not answer within {timeout:g} s: {error}"
                raise RewriteError(message, hint="start it, or raise `timeout`") from None
            time.sleep(0.05)


class Peers:
    """No wait is longer than `timeout` seconds, and none goes on once the other side has ended."""

    def __init__(self, rank: int, endpoints: Sequence[str], timeout: float) -> None:
        self.rank, self.size, self.timeout = rank, max(len(endpoints), 1), timeout
        self.endpoints = endpoints
        self._links: dict[int, socket.socket] = {}
        self._inboxes: dict[tuple[int, str], queue.SimpleQueue[Any]] = {}
        self._gone: set[int] = set()
        self._lock = threading.Lock()
        try:
            if self.size > 1:
                self._meet(time.monotonic() + timeout)
        except BaseException:
            self.close()
            raise
        for other, link in self._links.items():
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.settimeout(None)
            threading.Thread(
                target=self._pump, args=(other, link.makefile("rb")), daemon=True
            ).start()

    def _meet(self, deadline: float) -> None:
        own = self.endpoints[self.rank]
        try:
            listener = socket.create_server(address_of(own), backlog=self.size)
        except OSError as error:
            raise RewriteError(
                f"rank {self.rank} cannot listen at {own}: {error.strerror}"
            ) from None
        with listener:
            for other in range(self.rank):
                link = connect(self.endpoints[other], f"rank {other}", deadline, self.timeout)
                link.sendall(_HELLO.pack(_MAGIC, self.rank, self.size))
                self._links[other] = link
            while missing := [r for r in range(self.rank + 1, self.size) if r not in self._links]:
                if (left := deadline - time.monotonic()) <= 0:
                    message = f"rank {missing[0]} did not join within {self.timeout:g} s"
                    raise RewriteError(message, hint="start it, or raise `timeout`")
                listener.settimeout(left)
                with suppress(OSError, struct.error):  # Such as a probe of the port.
                    link = listener.accept()[0]
                    link.settimeout(left)
                    magic, other, size = _HELLO.unpack(link.recv(_HELLO.size, socket.MSG_WAITALL))
                    if magic == _MAGIC and size == self.size and other in missing:
                        self._links[other] = link

    def _inbox(self, source: int, channel: str) -> queue.SimpleQueue[Any]:
        with self._lock:
            if (source, channel) not in self._inboxes:
                inbox = self._inboxes[source, channel] = queue.SimpleQueue()
                if source in self._gone:
                    inbox.put(_GONE)
            return self._inboxes[source, channel]

    def _pump(self, source: int, stream: BinaryIO) -> None:
        with suppress(OSError, ValueError, EOFError, struct.error), stream:
            while True:
                head, body = map(stream.read, _SIZES.unpack(stream.read(_SIZES.size)))
                channel, data, count = json.loads(head)
                held = io.BytesIO(body)
                self._inbox(source, channel).put((data, [np.load(held) for _ in range(count)]))
        with self._lock:
            self._gone.add(source)
            for inbox in (x for (sender, _), x in self._inboxes.items() if sender == source):
                inbox.put(_GONE)

    def send(self, to: int, channel: str, data: Any = None, arrays: Sequence[Any] = ()) -> None:
        head, body = json.dumps([channel, data, len(arrays)]).encode(), io.BytesIO()
        for array in arrays:
            np.save(body, array, allow_pickle=False)
        try:
            self._links[to].sendall(_SIZES.pack(len(head), body.tell()) + head + body.getvalue())
        except OSError:
            raise RewriteError(f"rank {to} has ended") from None

    def receive(self, source: int, channel: str, what: str) -> tuple[Any, list[Any]]:
        inbox = self._inbox(source, channel)
        try:
            found = inbox.get(timeout=self.timeout)
        except queue.Empty:
            raise RewriteError(f"{what} waited {self.timeout:g} s for rank {source}") from None
        if found is _GONE:
            inbox.put(_GONE)
            raise RewriteError(f"{what} waits for rank {source}, which has ended")
        return found  # type: ignore[no-any-return]

    def gather(
        self,
        what: str,
        data: Any = None,
        arrays: Sequence[Any] = (),
        ring: Sequence[int] = (),
        channel: str = "all",
    ) -> list[tuple[Any, list[Any]]]:
        """Each member's message, in the ring's order. By default the ring is all ranks."""
        members = ring or range(self.size)
        for other in (each for each in members if each != self.rank):
            self.send(other, channel, data, arrays)
        own = data, list(arrays)
        return [own if r == self.rank else self.receive(r, channel, what) for r in members]

    def await_all(self) -> None:
        """Until each of the others has called this or has ended. They may work for any time."""
        for other in self._links:
            with suppress(RewriteError):
                self.send(other, "done")
        for other in self._links:
            self._inbox(other, "done").get()

    def unread(self) -> list[tuple[int, str]]:
        """The sender and channel of what has come and was never asked for."""
        with self._lock:
            waiting = self._inboxes.items()
            return [
                key for key, x in waiting if x.qsize() > (key[0] in self._gone) and key[1] != "all"
            ]

    def close(self) -> None:
        for link in self._links.values():
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
            link.close()
