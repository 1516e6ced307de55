"""A training step on two ranks over Gloo, beside PyTorch's own way to distribute it.

    torch_steps.py data|stages

It prints the median wall seconds of a step as JSON. The two take turns in the same processes.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed import pipelining

import rewrite
from rewrite.dialects.torch import capture_step, load_rank

WIDTH, LENGTH, ROWS, MICRO_BATCHES, STEPS = 256, 64, 8, 4, 30


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        sizes = WIDTH, 4, 4 * WIDTH, 0.0
        layers = (nn.TransformerEncoderLayer(*sizes, batch_first=True) for _ in range(4))
        self.layers = nn.Sequential(*layers)

    def forward(self, x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return F.mse_loss(self.layers(x), target)


def adamw(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), 1e-4)


def peer_of(kind: str, rank: int) -> Callable[..., Any]:
    model: Any = Transformer()
    if kind == "data":
        model = nn.parallel.DistributedDataParallel(model)
    else:
        model = model.layers[2 * rank :][:2]
        stage = pipelining.PipelineStage(model, rank, 2, torch.device("cpu"))
        schedule = pipelining.Schedule1F1B(stage, MICRO_BATCHES, loss_fn=F.mse_loss)
    optimizer = adamw(model)

    def step(x: torch.Tensor, target: torch.Tensor) -> Any:
        optimizer.zero_grad()
        losses: list[torch.Tensor] = []
        if kind == "data":
            losses.append(model(x, target))
            losses[0].backward()
        elif rank == 0:
            schedule.step(x)
        else:
            schedule.step(target=target, losses=losses)
        optimizer.step()
        return sum(losses) / len(losses) if losses else None

    return step


def work(rank: int, kind: str, folder: Path) -> None:
    torch.set_num_threads(1)
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group("gloo", None, timedelta(seconds=300), 2, rank, store)
    sides = {"total_s": load_rank(folder / "out"), "peer_s": peer_of(kind, rank)}
    times, losses = {name: list[float]() for name in sides}, {}
    torch.manual_seed(rank if kind == "data" else 0)
    for _ in range(STEPS):
        batch = torch.randn(2, ROWS, LENGTH, WIDTH)
        for name, step in sides.items():
            dist.barrier()
            start = time.perf_counter()
            losses[name] = step(*batch)
            dist.barrier()
            times[name].append(time.perf_counter() - start)
    if rank == 1:
        is_right = torch.allclose(*losses.values(), rtol=1e-4)
        print(
            json.dumps({name: median(each[5:]) for name, each in times.items()} | {"ok": is_right})
        )
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    kind, model = sys.argv[1], Transformer()
    params = {"cuts": ["layers.2"], "micro_batches": MICRO_BATCHES} if kind == "stages" else {}
    example = torch.randn(2, ROWS // (MICRO_BATCHES if params else 1), LENGTH, WIDTH).unbind()
    with tempfile.TemporaryDirectory() as place:
        rules, step = rewrite.load(f"torch.{kind}"), capture_step(model, adamw(model), example)
        rules.apply(step, {"world_size": 2, **params}).save(Path(place, "out"))
        torch.multiprocessing.spawn(work, (kind, Path(place)), 2)
