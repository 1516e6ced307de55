"""What the rules of `sharding.plan` compute in Python."""

from __future__ import annotations

from rewrite.parallel.segments import cut_segments
from rewrite.parallel.shards import assign_shards, loads

FUNCTIONS = {"assign_shards": assign_shards, "cut_segments": cut_segments, "loads": loads}
