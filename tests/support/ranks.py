"""Runs the ranks of a split inference program, as threads of the test."""

import zlib
from collections import defaultdict

import numpy as np
from paddle.base.proto import framework_pb2 as pb

from tests.support.workers import side_by_side, whole


def desc_of(program):
    return pb.ProgramDesc.FromString(program.desc.serialize_to_string())


def attrs_of(op):
    fields = {pb.INT: "i", pb.INTS: "ints", pb.BOOLEAN: "b", pb.STRING: "s", pb.LONG: "l"}
    return {a.name: getattr(a, fields[a.type]) for a in op.attrs if a.type in fields}


def run_ranks(programs, feeds, fetch, ring_stages=None):
    """Runs (main, startup) pairs once for each feed. Gives each one's state and last results."""
    rings = {int(ring): pair for ring, pair in (ring_stages or {}).items()}

    def work(rank):
        found = [rank(feed, list(fetch)) for feed in feeds][-1]
        return defaultdict(lambda: None, rank.state_dict() | found)

    parts = [whole(*pair) for pair in programs]
    return side_by_side(parts, [{1: range(len(parts))} | rings] * len(parts), work)


def run_parts(result, feeds, fetch):
    parts = [result.part(f"rank{stage}") for stage in range(len(result.parts))]
    programs = [(part.program, part.startup) for part in parts]
    return run_ranks(programs, feeds, fetch, result.meta["ring_stages"])


def noise(name, *shape):
    return np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape).astype("float32")
