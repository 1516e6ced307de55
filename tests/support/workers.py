"""Trains the ranks of a pipeline, or of a sharded program, as threads of the test."""

import ctypes
import zlib
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import numpy as np
import paddle
from paddle.base import core

from rewrite.dialects.paddle import Paddle
from rewrite.dialects.paddle.jobs.peers import Peers, free_ports
from rewrite.dialects.paddle.jobs.rank import Rank
from rewrite.dialects.paddle.jobs.saved import Part

paddle.enable_static()

HOST, PATIENCE, STEPS = "127.0.0.1", 20, 2
_FEED = core.VarDesc.VarType.FEED_MINIBATCH


@contextmanager
def programs():
    pair = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(*pair), paddle.utils.unique_name.guard():
        yield pair


def noise(name, *shape):
    return np.random.default_rng(zlib.crc32(name.encode())).normal(0, 0.5, shape).astype("float32")


def attribute(name, *shape, **options):
    return paddle.ParamAttr(name, paddle.nn.initializer.Assign(noise(name, *shape)), **options)


def weight(name, *shape, **options):
    attr = attribute(name, *shape, **options)
    return paddle.static.create_parameter(list(shape), "float32", attr=attr)


def with_feeds(main):
    main = main.clone()
    block = main.global_block()
    source = block.create_var(name="feed", type=_FEED, persistable=True)
    for column, var in enumerate(
        [var for var in block.vars.values() if var.desc.need_check_feed()]
    ):
        block._prepend_op(
            type="feed", inputs={"X": source}, outputs={"Out": var}, attrs={"col": column}
        )
    return main


def _graph(program):
    return Paddle.read(program.desc.serialize_to_string(), {})


def whole(main, startup):
    """A program that runs as one job."""
    return Part("whole", {"main": _graph(main)}, _graph(startup), {})


def scheduled(result, startup):
    """A result of `pipeline.schedule`."""
    programs = {name: _graph(program) for name, program in result.parts.items()}
    job_meta = {name: result.part(name).meta for name in programs}
    return Part("stage", programs, _graph(startup), result.meta, job_meta)


def _make_room_for_callables():
    """Paddle's list of them must not move in memory while another thread's op looks into it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(print))  # Paddle lets go after Python has ended.
    while core._append_python_callable_object_and_return_id(print) < 2**17:
        pass


def side_by_side(parts, rings, work):
    """What `work(rank)` gives on each. `rings` has, for each rank, the ranks of its rings."""
    _make_room_for_callables()
    endpoints = [f"{HOST}:{port}" for port in free_ports(HOST, len(parts))]

    def run(number):
        own = rings[number] if rings else {}
        with Rank(parts[number], Peers(number, endpoints, PATIENCE), own, gloo=False) as rank:
            found = work(rank)
            assert not rank.unreceived()
            return found

    flag = "FLAGS_new_executor_sequential_run"  # Or one thread would unset it for another.
    before = paddle.get_flags(flag)
    paddle.set_flags({flag: True})
    try:
        with ThreadPoolExecutor(len(parts)) as threads:
            jobs = [threads.submit(run, number) for number in range(len(parts))]
            for job in as_completed(jobs):  # The first to fail is the cause.
                job.result()
        return [job.result() for job in jobs]
    finally:
        paddle.set_flags(before)


def train(parts, feeds, rings=None):
    """Trains each rank on its feed, and returns what each then holds."""

    def work(rank):
        for _ in range(STEPS):
            rank(feeds[rank.rank], fetch=[])
        return rank.state_dict()

    return side_by_side(parts, rings, work)
