"""Finds this process's role in a job, from arguments or from Paddle's launcher."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from rewrite.dialects.paddle.jobs import tables
from rewrite.dialects.paddle.jobs.peers import Peers, address_of
from rewrite.dialects.paddle.jobs.saved import read_job
from rewrite.errors import RewriteError

if TYPE_CHECKING:
    from rewrite.dialects.paddle.jobs.rank import Rank

_SECONDS = 60
_LAUNCHER = "or start it with `python -m paddle.distributed.launch`"


def load_rank(
    folder: str | os.PathLike[str],
    *,
    rank: int | None = None,
    endpoints: Sequence[str] | str | None = None,
    servers: Sequence[str] | str | None = None,
    timeout: float = _SECONDS,
    stale: bool = False,
) -> Rank:
    """This process's part of the job in a folder, started up and connected. Call it with a feed.

    `endpoints` has a host:port for each rank, and `servers` one for each parameter server.
    No wait for another process is longer than `timeout` seconds. With `stale`, a trainer of
    `ps.async` begins a step before the server has its last gradients.
    """
    job = read_job(Path(folder))
    listed = _listed(endpoints, "PADDLE_TRAINER_ENDPOINTS")
    size = len(job.ranks) if job.is_split else len(listed) or _number("PADDLE_TRAINERS_NUM") or 1
    rank = _number("PADDLE_TRAINER_ID") if rank is None else rank
    if rank is None and size > 1:
        raise RewriteError(f"which of the {size} ranks is this?", hint=f"give `rank`, {_LAUNCHER}")
    if not 0 <= (rank := rank or 0) < size:
        raise RewriteError(f"there is no rank {rank} in a job of {size}")
    part = job.part(rank)
    listed = listed or part.meta.get("endpoints", [])
    if len(listed) != size and (listed or size > 1):
        message = f"the job in {folder} has {size} ranks, but there are {len(listed)} endpoints"
        raise RewriteError(message, hint=f"give `endpoints`, {_LAUNCHER} for {size} processes")
    if size == 1 and part.transfers and not job.is_split:
        message = f"the program in {folder} talks to other ranks"
        raise RewriteError(message, hint=f"give `endpoints`, {_LAUNCHER}")
    rings, hosts = job.rings(rank, size, part), _servers(servers) if part.has_server else []

    _require_paddle()
    from rewrite.dialects.paddle.jobs.rank import Rank
    from rewrite.dialects.paddle.jobs.trainer import Trainer

    with ExitStack() as on_failure:
        on_failure.callback((peers := Peers(rank, listed, timeout)).close)
        made = Trainer(part, peers, hosts, stale) if hosts else Rank(part, peers, rings)
        on_failure.pop_all()
    return made


def serve(
    folder: str | os.PathLike[str],
    *,
    servers: Sequence[str] | str | None = None,
    index: int | None = None,
    trainers: int | None = None,
    learning_rate: float | None = None,
    timeout: float = _SECONDS,
) -> None:
    """Be a parameter server of the job in a folder, until its trainers are done.

    `servers` has a host:port for each server, and `index` says which this is. It is an error if
    no trainer is connected for `timeout` seconds.
    """
    part = read_job(Path(folder)).part(0)
    if not part.has_server:
        raise RewriteError(f"the job in {folder} has no server", hint="`load_rank` runs its ranks")
    tables.check_optimizers(tables.tables_of(part))
    hosts = _servers(servers)
    index = _own_index(hosts) if index is None else index
    if not 0 <= index < len(hosts):
        raise RewriteError(f"there is no server {index} among {len(hosts)}")
    rate = part.meta["server"]["learning_rate"] if learning_rate is None else learning_rate
    if rate is None:
        message = "the startup program does not set the learning rate, and the server needs one"
        raise RewriteError(message, hint="give `learning_rate`")
    count = trainers or _number("PADDLE_TRAINERS_NUM") or 1

    _require_paddle()
    from rewrite.dialects.paddle.jobs.server import run_server

    run_server(part, index, hosts, count, rate, timeout)


def _require_paddle() -> None:
    if find_spec("paddle") is None:
        raise RewriteError("a job needs Paddle 2.6", hint="pip install paddlepaddle==2.6.2")


def _listed(given: Sequence[str] | str | None, variable: str) -> list[str]:
    given = os.environ.get(variable, "") if given is None else given
    pieces = given.split(",") if isinstance(given, str) else given
    return ["{}:{}".format(*address_of(each)) for each in pieces if each.strip()]


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    if text and not text.isdecimal():
        raise RewriteError(f"{variable} must be a whole number, not {text!r}")
    return int(text) if text else None


def _servers(given: Sequence[str] | str | None) -> list[str]:
    """Paddle's server takes no host names."""
    found = []
    for host, port in map(address_of, _listed(given, "PADDLE_PSERVERS_IP_PORT_LIST")):
        with suppress(OSError):
            host = socket.gethostbyname(host)
        found.append(f"{host}:{port}")
    if not found:
        raise RewriteError("where are the servers?", hint=f"give `servers`, {_LAUNCHER}")
    return found


def _own_index(servers: Sequence[str]) -> int:
    """The launcher's POD_IP is the node's, also where the servers are listed as 127.0.0.1."""
    port, host = _number("PADDLE_PORT"), os.environ.get("POD_IP")
    found = [at for at, each in enumerate(servers) if port in (None, address_of(each)[1])]
    found = [at for at in found if address_of(servers[at])[0] == host] or found
    if len(found) != 1:
        message = f"which of the servers {', '.join(servers)} is this?"
        raise RewriteError(message, hint=f"give `index`, {_LAUNCHER}")
    return found[0]
