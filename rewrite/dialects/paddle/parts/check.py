"""Checks that the parts of a split Paddle program fit together, whoever made them."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from rewrite.dialects.paddle.parts.deadlock import DeadlockCheck
from rewrite.dialects.paddle.parts.messages import deliveries
from rewrite.dialects.paddle.parts.reads import unmet_reads
from rewrite.dialects.paddle.parts.rings import declared_rings, implied_rings, ops_on_rings
from rewrite.ir.graph import Graph

_PIECES = re.compile(r"([0-9]+)")


def transfer_faults(
    parts: Mapping[str, Graph],
    startups: Mapping[str, Graph | None],
    given: Collection[str] = (),
    columns: int | None = None,
) -> list[str]:
    """One sentence for each fault.

    `given` names what is fed to the parts besides their declared inputs. `columns` is the number
    of parts in a stage; it matters only where no startup program sets the rings up.
    """
    parts = {name: parts[name] for name in sorted(parts, key=_by_number)}
    faults: list[str] = []
    mains = {name: ops_on_rings(graph) for name, graph in parts.items()}
    set_ups = {name: ops_on_rings(startups.get(name)) for name in parts}
    both = {name: set_ups[name] + mains[name] for name in parts}
    rings = declared_rings(both, faults) or implied_rings(both, columns)
    if not faults:
        faults += [f"in startup: {fault}" for fault in DeadlockCheck(set_ups, rings).faults()]
        faults += DeadlockCheck(mains, rings).faults()
    arrivals = deliveries(parts, faults)
    faults += unmet_reads(parts, startups, arrivals, frozenset(given))
    return list(dict.fromkeys(faults))


def _by_number(name: str) -> list[tuple[int, str]]:
    """Puts rank2 ahead of rank10."""
    return [(len(piece), piece) if piece.isdigit() else (0, piece) for piece in _PIECES.split(name)]
