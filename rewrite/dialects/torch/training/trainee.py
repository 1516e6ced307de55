"""In a sandbox, for `--verify`: trains the ranks, and beside them the step as it was captured.

Both run in float64, as Adam blows up the rounding of a gradient that is near 0. Each random op gets
the same seed, so that it draws the same numbers on whichever rank it runs.
"""

from __future__ import annotations

import os
import socket
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from attrs import evolve
from torch import Tensor, fx

from rewrite.dialects.torch import exported
from rewrite.dialects.torch.exported import state_of
from rewrite.dialects.torch.mesh import Mesh
from rewrite.dialects.torch.step_info import StepInfo, input_name
from rewrite.dialects.torch.training.jobs import role_of
from rewrite.dialects.torch.training.rank import Rank, mesh_in
from rewrite.errors import first_line
from rewrite.runtime.arrays import npz_of, read_arrays
from rewrite.runtime.forks import run_together

STEPS, LOSS, REFERENCE = 3, "the loss", "reference"


def widened(data: Any) -> Any:
    if isinstance(data, torch.dtype):
        return torch.float64 if data.is_floating_point else data
    if isinstance(data, torch.device):
        return torch.device("cpu")
    return data.detach().to("cpu", widened(data.dtype)) if isinstance(data, Tensor) else data


def _prepared(path: Path) -> Any:
    program = exported.load(path)
    for held in (program.state_dict, program.constants):
        held.update({key: widened(x) for key, x in held.items()})
    for node in list(program.graph.nodes):
        node.args, node.kwargs = fx.node.map_aggregate((node.args, node.kwargs), widened)
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            with program.graph.inserting_before(node):
                program.graph.call_function(_reseed).meta = dict(node.meta)
    return program


def _reseed() -> None:
    torch.default_generator.manual_seed(0)


def _pieces(batch: list[Tensor], count: int) -> list[list[Tensor]]:
    return [[x.tensor_split(count)[at] if x.ndim else x for x in batch] for at in range(count)]


def _train_rank(number: int, mesh: Mesh, folder: Path, seconds: float) -> None:
    size, timeout = len(mesh.parts), timedelta(seconds=seconds)
    store = dist.FileStore("store", size)
    dist.init_process_group("gloo", store=store, rank=number, world_size=size, timeout=timeout)
    program = _prepared(folder / mesh.parts[number].name / "main.pt2")
    info = StepInfo.of(program)
    assert info is not None
    types = [
        ("f64" if dtype.startswith(("f", "bf")) else dtype, shape) for dtype, shape in info.batch
    ]
    evolve(info, batch=types).store(program)
    rank = Rank(program, mesh, torch.device("cpu"))
    losses = [rank(*_pieces(batch, mesh.rows)[rank.data_rank]) for batch in _batches()]
    dist.barrier()
    dist.destroy_process_group()
    known = [loss for loss in losses if loss is not None]
    _record(f"rank{number}", rank.state_dict() | ({LOSS: torch.stack(known)} if known else {}))


class _Reference(fx.Interpreter):  # type: ignore[misc]
    """Runs the forward and backward ops on each piece of a batch, and the update on their mean."""

    def __init__(self, program: Any, mesh: Mesh) -> None:
        super().__init__(program.graph_module, graph=program.graph, garbage_collect_values=False)
        self._keys, held = state_of(program)
        self._mesh = mesh
        nodes = [node for node in self.graph.nodes if node.op not in ("placeholder", "output")]
        self._updates = [node for node in nodes if role_of(node) == "update"]
        self._passes = [node for node in nodes if role_of(node) != "update"]
        read = {x for node in self._updates for x in node.all_input_nodes}
        self._averaged = [node for node in self._passes if node in read]
        weights = set(program.graph_signature.parameters)
        own = [key for key in held if key not in weights and not key.startswith("optim.")]
        #: Each row of ranks has buffers of its own.
        self.rows = [held | {key: held[key].clone() for key in own} for _ in range(mesh.rows)]

    def step(self, batch: list[Tensor]) -> list[Tensor]:
        """The loss of each row."""
        count, means, losses = self._mesh.parts[0].micro_batches, {}, []  # type: ignore[var-annotated]
        loss = self.graph.output_node().all_input_nodes[0]
        while role_of(loss) == "update":  # One alias, or from PyTorch 2.14 on, two.
            loss = loss.all_input_nodes[0]
        for state, share in zip(self.rows, _pieces(batch, len(self.rows)), strict=True):
            for piece in _pieces(share, count):
                given = {name: state[key] for name, key in self._keys.items()}
                given |= {input_name(at): x.clone() for at, x in enumerate(piece)}
                self.env = {x: given[x.name] for x in self.graph.find_nodes(op="placeholder")}
                self._run(self._passes)
                losses.append(self.env[loss].clone())
                for node in self._averaged:
                    means[node] = means.get(node, 0) + self.env[node] / (count * len(self.rows))
        self.env |= means
        self._run(self._updates)
        return list(torch.stack(losses).unflatten(0, (-1, count)).mean(1))

    def _run(self, nodes: list[fx.Node]) -> None:
        for node in nodes:
            self.env[node] = self.run_node(node)


def _train_alone(program: Any, mesh: Mesh) -> None:
    reference = _Reference(program, mesh)
    losses = zip(*map(reference.step, _batches()), strict=True)
    for at, (row, each) in enumerate(zip(reference.rows, losses, strict=True)):
        _record(f"{REFERENCE}{at}", row | {LOSS: torch.stack(each)})


def _record(name: str, state: dict[str, Tensor]) -> None:
    Path(f"{name}.npz").write_bytes(npz_of({key: x.numpy() for key, x in state.items()}))


def _batches() -> list[list[Tensor]]:
    arrays = read_arrays(Path("batches.npz")).items()
    return [[torch.from_numpy(x) for k, x in arrays if k.startswith(f"{n}/")] for n in range(STEPS)]


def run(original: str, folder: str, scratch: str, seconds: float) -> str | None:
    """Why the job failed, if it did. `scratch` has the batches, and gets each process's state."""
    os.chdir(scratch)
    os.environ["GLOO_SOCKET_IFNAME"] = next(n for _, n in socket.if_nameindex() if n[:2] == "lo")
    mesh = mesh_in(Path(folder))
    # It is loaded before the forks, which then need not import the loader again.
    roles = {REFERENCE: partial(_train_alone, _prepared(Path(original)), mesh)}
    for number in range(len(mesh.parts)):
        roles[f"rank{number}"] = partial(_train_rank, number, mesh, Path(folder), seconds)
    with torch.no_grad():
        return run_together(roles, 2 * seconds, first_line)
