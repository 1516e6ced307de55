"""One process of a distributed training step."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, fx

from rewrite.dialects.torch import exported, transfers
from rewrite.dialects.torch.attributes import TORCH_DTYPES
from rewrite.dialects.torch.mesh import Mesh
from rewrite.dialects.torch.step_info import StepInfo, input_name, rate_key
from rewrite.dialects.torch.training import checkpoints
from rewrite.dialects.torch.training.draws import Draws
from rewrite.dialects.torch.training.jobs import Jobs
from rewrite.dialects.torch.training.updates import plain
from rewrite.errors import RewriteError
from rewrite.io.programs import read_meta


def load_rank(folder: str | os.PathLike[str], device: torch.device | str | None = None) -> Rank:
    """This process's part of a saved result. All ranks call it, after `init_process_group`.

    The device is by default the CPU, and under NCCL the current GPU.
    """
    mesh = mesh_in(Path(folder))
    if not dist.is_initialized():
        hint = "start the script with torchrun, and call torch.distributed.init_process_group first"
        raise RewriteError("there is no process group", hint=hint)
    if (found := dist.get_world_size()) != (wanted := len(mesh.parts)):
        hint = f"start {wanted} processes, or apply the pipeline with world_size={found}"
        raise RewriteError(f"{folder} is for {wanted} ranks, but there are {found}", hint=hint)
    if device is None:
        device = torch.cuda.current_device() if dist.get_backend() == "nccl" else "cpu"
    program = exported.load(Path(folder, mesh.parts[dist.get_rank()].name, "main.pt2"))
    return Rank(program, mesh, torch.device(device))


def mesh_in(folder: Path) -> Mesh:
    metas = {each.parent.name: read_meta(each.parent) for each in sorted(folder.glob("*/main.pt2"))}
    if not metas:
        hint = "give the folder that a pipeline such as torch.data was saved to"
        raise RewriteError(f"{folder} holds no parts", hint=hint)
    return Mesh.of(metas)


class Rank:
    """Call it with this rank's share of a batch, for one step. Make one with `load_rank`."""

    def __init__(self, program: Any, mesh: Mesh, device: torch.device) -> None:
        if (info := StepInfo.of(program)) is None:
            raise RewriteError("this part is not of a training step", hint="use capture_step")
        self.rank, self.world_size, self.device = dist.get_rank(), len(mesh.parts), device
        #: Which share of the batch this rank takes, and of how many.
        self.data_rank, self.data_size = self.rank // mesh.width, mesh.rows
        #: How many it has taken, those before a checkpoint included.
        self.steps = 0
        self._info, self._mesh, self._part = info, mesh, mesh.parts[self.rank]
        keys, held = exported.state_of(program)
        self._inputs = {x: held[key].detach().to(device, copy=True) for x, key in keys.items()}
        self._state = {key: self._inputs[x] for x, key in keys.items() if key in info.shapes}
        _bind(program.graph, _join_groups(mesh, self.rank), device)
        self._jobs = Jobs(program.graph_module, self._part.jobs)
        self._draws = Draws(device, self.data_rank if self._part.same_draws else self.rank)
        #: It takes no step itself. Give it to a scheduler, or set the `lr` of its groups.
        self.optimizer = _Rates(info, self._state)

    def __call__(self, *share: Tensor) -> Tensor | None:
        """The share's mean loss, or None on a stage that lacks it."""
        batches = self._micro_batches(share)
        self.optimizer.step()
        with torch.no_grad(), self._draws.in_use():
            loss: Tensor | None = self._jobs.run(self._inputs, batches)
        self.steps += 1
        return loss

    def _micro_batches(self, share: tuple[Tensor, ...]) -> list[dict[str, Tensor]]:
        count, types = self._part.micro_batches, self._info.batch
        if len(share) != len(types) or not all(isinstance(x, Tensor) for x in share):
            raise RewriteError(f"a step takes {len(types)} tensors, as in rank(*share)")
        batches: list[dict[str, Tensor]] = [{} for _ in range(count)]
        for at, (x, (dtype, shape)) in enumerate(zip(share, types, strict=True)):
            wanted = [shape[0] * count, *shape[1:]] if shape else []
            if list(x.shape) != wanted or x.dtype != TORCH_DTYPES[dtype]:
                each = f", for {count} micro-batches of {list(shape)}" * (count > 1)
                raise RewriteError(
                    f"tensor {at} of the share is {x.dtype} {list(x.shape)}, "
                    f"but the step takes {TORCH_DTYPES[dtype]} {wanted}{each}",
                    hint="shapes are fixed when the step is captured; drop a last, smaller batch",
                )
            x = x.detach().to(self.device).contiguous()
            for batch, piece in zip(
                batches, x.tensor_split(count) if shape else [x] * count, strict=True
            ):
                batch[input_name(at)] = piece
        return batches

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters, buffers and optimizer state that this rank holds. They are no copies."""
        return dict(self._state)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Takes what `state_dict` gave on this rank."""
        checkpoints.check_fit(state, self._state)
        for key, tensor in self._state.items():
            tensor.copy_(state[key].detach())
        self.optimizer.read_rates()

    def full_state_dict(self) -> dict[str, Tensor]:
        """The whole model's, on the CPU, for its `load_state_dict`. All ranks call it."""
        keys = dict.fromkeys(self._info.names.values())
        whole = {key: self._gathered(key) for key in keys}
        return {name: whole[key] for name, key in self._info.names.items()}

    def _gathered(self, key: str) -> Tensor:
        holders, shape = self._mesh.holders(key), self._info.shapes[key]
        if not holders:
            raise RewriteError(f"no rank holds {key}")
        shard, pieces = self._mesh.parts[holders[0]].state[key], []
        for holder in holders:
            if holder == self.rank:
                piece = self._state[key].clone(memory_format=torch.contiguous_format)
            else:
                size, dtype = shard.shape_of(shape) if shard else shape, self._info.dtypes[key]
                piece = torch.empty(size, dtype=TORCH_DTYPES[dtype], device=self.device)
            dist.broadcast(piece, holder)
            pieces.append(piece.cpu())
        return shard.joined(pieces, shape) if shard else pieces[0]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a checkpoint. All ranks call it."""
        self.optimizer.write_rates()
        checkpoints.save(Path(folder), self._state, self._draws.state, self.steps, self.device)

    def load(self, folder: str | os.PathLike[str]) -> None:
        """Resume from what `save` wrote. All ranks call it."""
        state, draws, steps = checkpoints.load(Path(folder), self._state, self.device)
        self.load_state_dict(state)
        self._draws.resume(draws)
        self.steps = steps


class _Rates(torch.optim.Optimizer):  # type: ignore[misc]
    """Hands the learning rates of its groups to the step's state."""

    def __init__(self, info: StepInfo, state: Mapping[str, Tensor]) -> None:
        self._captured = info.groups
        self._rates = [state.get(rate_key(at)) for at in range(len(info.groups))]
        super().__init__([{"params": [], **group} for group in info.groups], dict(info.groups[0]))

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group, captured in zip(self.param_groups, self._captured, strict=True):
            for name in captured.keys() - {"lr"}:
                if plain(group[name]) != captured[name]:
                    hint = "only `lr` can change; give a cyclic scheduler cycle_momentum=False"
                    raise RewriteError(f"`{name}` was fixed when the step was captured", hint=hint)
        self.write_rates()

    def write_rates(self) -> None:
        for group, rate in zip(self.param_groups, self._rates, strict=True):
            if rate is not None:
                rate.fill_(float(group["lr"]))

    def read_rates(self) -> None:
        for group, rate in zip(self.param_groups, self._rates, strict=True):
            group["lr"] = group["lr"] if rate is None else rate.item()


def _join_groups(mesh: Mesh, rank: int) -> dict[str, str]:
    """For each group that the parts name, PyTorch's name of the one that this rank is in."""
    names = {}
    for name in sorted({name for part in mesh.parts for name in part.groups}):
        every = sorted({mesh.members(name, each) for each in range(len(mesh.parts))})
        group, _ = dist.new_subgroups_by_enumeration([list(members) for members in every])
        names[name], transfers.GROUPS[group.group_name] = group.group_name, group
    return names


def _bind(graph: fx.Graph, groups: Mapping[str, str], device: torch.device) -> None:
    """Fills in this process's groups and device."""
    for node in graph.nodes:
        if device.type != "cpu" and "_for_cpu" in str(node.target):
            hint = f"capture the step with the model on {device.type}"
            raise RewriteError(f"{node.target} does not run on {device}", hint=hint)
        talks = str(node.target).startswith(("_c10d_functional.", "rewrite."))

        def bound(data: Any, talks: bool = talks) -> Any:
            if isinstance(data, torch.device):
                return device
            return groups.get(data, data) if talks and isinstance(data, str) else data

        node.args, node.kwargs = fx.node.map_aggregate((node.args, node.kwargs), bound)
