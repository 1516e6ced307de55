"""Keeps Python's cycle collector out of bulk work.

A graph is many small objects that all stay alive, so to go through them meanwhile only costs.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY, _MOST_UNSEEN = 50_000, 1_000_000
#: How many objects were made old without the collector's counting them.
_unseen = 0


@contextmanager
def paused() -> Iterator[None]:
    global _unseen
    if not gc.isenabled():
        yield
        return
    if _unseen > _MOST_UNSEEN:  # Earlier graphs may be garbage by now.
        _unseen = 0
        gc.collect()
    gc.disable()
    try:
        yield
    finally:
        young = gc.get_count()[0]
        if young > _MANY and not gc.get_freeze_count():
            # This makes them old at no cost. The collector would go through them twice to do so.
            gc.freeze()
            gc.unfreeze()
            _unseen += young
        gc.enable()
