"""A rank's own random state, so that nothing else in its process puts it out of step."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist


class Draws:
    """Ranks with one `stream` draw the same numbers. The seed comes from rank 0's generator."""

    def __init__(self, device: torch.device, stream: int) -> None:
        seed = torch.randint(1 << 62, ()).to(device)
        dist.broadcast(seed, 0)
        self.state = torch.Generator(device).manual_seed(int(seed) + stream).get_state()
        if device.type == "cuda":
            number = torch.cuda.current_device() if device.index is None else device.index
            self._generator = torch.cuda.default_generators[number]
        else:
            self._generator = torch.default_generator

    @contextmanager
    def in_use(self) -> Iterator[None]:
        outer = self._generator.get_state()
        self._generator.set_state(self.state)
        try:
            yield
        finally:
            self.state = self._generator.get_state()
            self._generator.set_state(outer)

    def resume(self, state: torch.Tensor) -> None:
        """One that was saved on another kind of device does not fit, and the draws start anew."""
        if state.shape == self.state.shape:
            self.state = state
