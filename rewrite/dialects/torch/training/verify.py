"""`--verify` for a distributed step: the ranks must end with the state of one process."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from math import inf
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rewrite.dialects.torch import exported, parts
from rewrite.dialects.torch.mesh import Mesh
from rewrite.dialects.torch.step_info import StepInfo, input_name
from rewrite.dialects.torch.training import trainee
from rewrite.dialects.torch.training.trainee import LOSS, REFERENCE, STEPS, widened
from rewrite.errors import RewriteError
from rewrite.io.programs import read_parts
from rewrite.limits import how_to_raise, limit
from rewrite.runtime.arrays import as_dtype, npz_of, read_arrays
from rewrite.runtime.sandbox import Crashed, sandbox
from rewrite.runtime.trial import Trial, Verdict

#: Of the largest change in a tensor of the same kind.
_TOLERANCE = 1e-6
_FEED_HINT = "give a whole batch that it takes with --feed FILE.npz, as batch_0, batch_1 and so on"


def verify(original: Path, folder: Path, trial: Trial) -> Verdict:
    units, program = read_parts(folder), exported.load(original)
    if (info := StepInfo.of(program)) is None:
        raise RewriteError("cannot verify: the result is split, and is no training step")
    mesh = Mesh.of({name: unit.meta for name, unit in units.items()})
    if found := parts.faults(units):  # A read before its wait goes wrong only now and then.
        return Verdict(found)
    if len(mesh.parts) > limit("verified_ranks"):
        message = f"cannot verify: it would start {len(mesh.parts)} processes"
        raise RewriteError(message, hint=how_to_raise("verified_ranks"))
    start = {key: widened(x) for key, x in program.state_dict.items() if key in info.shapes}
    with tempfile.TemporaryDirectory(prefix="rewrite-") as place:
        scratch, pieces = Path(place), mesh.rows * mesh.parts[0].micro_batches
        batches = _batches(program.example_inputs[0], pieces, trial)
        (scratch / "batches.npz").write_bytes(npz_of(batches))
        try:
            paths = [str(path.absolute()) for path in (original, folder, scratch)]
            failure = sandbox(trainee.__name__, 0).call("run", *paths, limit("verify_seconds"))
        except Crashed as crash:
            raise RewriteError(f"cannot verify: {crash}") from None
        if failure and failure.startswith(REFERENCE):
            raise RewriteError(f"cannot verify: the step fails in the {failure}", hint=_FEED_HINT)
        tolerance = _TOLERANCE if trial.tolerance is None else trial.tolerance
        found = [failure] if failure else _differences(mesh, scratch, start, tolerance)
    agreement = f"{len(mesh.parts)} ranks on Gloo train like one process, over {STEPS} steps"
    notes = ["both ran in float64 on the CPU, with one seed for every random op"]
    notes += [f"the one process took the batch in the same {pieces} pieces"] * (pieces > 1)
    more = [f"and {len(found) - 5} more"] * (len(found) > 5)
    return Verdict(found[:5] + more, agreement, notes)


def _batches(examples: tuple[Tensor, ...], pieces: int, trial: Trial) -> dict[str, Any]:
    trial.check_names([input_name(at) for at in range(len(examples))], ())
    generator, batches = torch.Generator().manual_seed(0), {}
    for step in range(STEPS):
        for at, example in enumerate(map(widened, examples)):
            copies = [_varied(example, generator) for _ in range(pieces)]
            array, name = (torch.cat(copies) if example.ndim else example).numpy(), input_name(at)
            if name in trial.feed:
                if (shape := trial.feed[name].shape) != array.shape:
                    raise RewriteError(f"--feed: {name} is {list(shape)}, not {list(array.shape)}")
                array = as_dtype(trial.feed[name], array.dtype.name, name)
            batches[f"{step}/{name}"] = array
    return batches


def _varied(example: Tensor, generator: torch.Generator) -> Tensor:
    """Numbers only shrink, so ids and probabilities stay valid. Masks and offsets are kept."""
    factors = torch.rand(example.shape, generator=generator, dtype=torch.float64)
    if example.dtype == torch.bool or bool(((example == 0) | (example == 1)).all()):
        return example
    if example.is_floating_point():
        return example * (1 + factors) / 2
    if example.ndim == 1 and example[0] == 0 and bool((example.diff() >= 0).all()):
        return example
    return example.where((factors > 0.5) | (example < 0), (example * 2 * factors).to(example.dtype))


def _read(path: Path) -> dict[str, Tensor]:
    return {key: torch.from_numpy(x) for key, x in read_arrays(path).items()}


def _largest(x: Tensor) -> float:
    return float(x.double().abs().nan_to_num(inf).max()) if x.numel() else 0.0


def _kind(key: str) -> str:
    return key.rpartition(".")[2] if key.startswith("optim.") else LOSS * (key == LOSS)


def _differences(
    mesh: Mesh, scratch: Path, start: Mapping[str, Tensor], tolerance: float
) -> list[str]:
    """The largest first, since the others mostly follow from it."""
    held, found = set[str](), list[tuple[float, str]]()
    for rank, part in enumerate(mesh.parts):
        wanted, scales = _read(scratch / f"{REFERENCE}{rank // mesh.width}.npz"), dict[str, float]()
        if not wanted[LOSS].isfinite().all():
            raise RewriteError("cannot verify: the step's loss is not finite", hint=_FEED_HINT)
        for key in (k for k in (*start, LOSS) if wanted[k].is_floating_point()):
            change = _largest((wanted[key] - start.get(key, 0)).nan_to_num(0, 0, 0))
            scales[_kind(key)] = max(scales.get(_kind(key), 0), change)
        for key, got in _read(scratch / f"rank{rank}.npz").items():
            held.add(key)
            right = shard.cut(wanted[key]) if (shard := part.state.get(key)) else wanted[key]
            if got.shape != right.shape:
                found.append((inf, f"rank {rank}: {key} has the shape {list(got.shape)}"))
                continue
            error = _largest((got.double() - right.double()).where(got != right, 0))
            if error > tolerance * (scale := scales.get(_kind(key), 0)):
                line = f"rank {rank}: {key} is off by {error:.3g} after {STEPS} steps"
                found.append((error / scale if scale else inf, line))
    found += [(inf, f"no rank has {key}") for key in (*start, LOSS) if key not in held]
    return [line for _, line in sorted(found, key=lambda each: -each[0])]
