"""The order in which one pipeline stage works through its micro-batches."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest

from attrs import frozen

from rewrite.errors import RewriteError, did_you_mean

__all__ = ["SCHEDULES", "Job", "job_list", "kept_alive"]

SCHEDULES = ("FThenB", "1F1B", "Eager1F1B", "ZBH1")

FORWARD, BACKWARD, OPTIMIZER = "forward", "backward", "optimizer"
#: The two halves of a backward job in ZBH1.
INPUT_HALF, WEIGHT_HALF = "backward_input", "backward_weight"


@frozen
class Job:
    """One run of the program named `type`."""

    type: str
    micro_batch: int

    def __str__(self) -> str:
        return f"{self.type} {self.micro_batch}"

    @property
    def phase(self) -> str:
        """The type, but a chunk counts as the program that it was cut from."""
        return self.type.partition("_chunk")[0]


def job_list(
    schedule: str,
    micro_batches: int,
    stage: int,
    stages: int,
    *,
    backward_chunks: int = 1,
    forward_chunks: int = 1,
) -> list[Job]:
    """The jobs of one training step: some forwards, a steady phase, the last backwards, the update.

    With more than one chunk, the steady phase alternates the chunks of a backward and a forward.
    """
    ahead = warm_up(schedule, micro_batches, stage, stages)
    chunked = backward_chunks > 1 or forward_chunks > 1
    if chunked and schedule == "ZBH1":
        raise RewriteError("ZBH1 cannot be cut into chunks", hint="use 1F1B or Eager1F1B")
    jobs = [Job(FORWARD, batch) for batch in range(ahead)]
    for batch in range(micro_batches):
        steady = batch + ahead < micro_batches
        if steady and chunked:
            backwards = _chunks(BACKWARD, backward_chunks, batch)
            forwards = _chunks(FORWARD, forward_chunks, batch + ahead)
            jobs += [job for pair in zip_longest(backwards, forwards) for job in pair if job]
            continue
        if schedule == "ZBH1":
            # Stage s defers s weight-gradient jobs, and so holds as many micro-batches as stage 0.
            jobs.append(Job(INPUT_HALF, batch))
            jobs += [Job(WEIGHT_HALF, batch - stage)] * (batch >= stage)
        else:
            jobs.append(Job(BACKWARD, batch))
        jobs += [Job(FORWARD, batch + ahead)] * steady
    if schedule == "ZBH1":
        jobs += [Job(WEIGHT_HALF, batch) for batch in range(micro_batches - stage, micro_batches)]
    return [*jobs, Job(OPTIMIZER, 0)]


def _chunks(phase: str, count: int, batch: int) -> list[Job]:
    return [Job(f"{phase}_chunk{number}", batch) for number in range(count)]


def warm_up(schedule: str, micro_batches: int, stage: int, stages: int) -> int:
    """How many forwards the stage runs before its first backward."""
    if schedule not in SCHEDULES:
        hint = did_you_mean(schedule, SCHEDULES) or "the schedules are " + ", ".join(SCHEDULES)
        raise RewriteError(f"there is no schedule `{schedule}`", hint=hint)
    if not 0 <= stage < stages:
        message = f"a pipeline of {stages} stages has no stage {stage}"
        raise RewriteError(message, hint="stages count from 0")
    if micro_batches < 1:
        raise RewriteError(f"a step needs at least one micro-batch, not {micro_batches}")
    if schedule == "FThenB":
        return micro_batches
    eager = schedule == "Eager1F1B"
    ahead = 2 * (stages - stage) - 1 if eager else stages - stage
    least = ahead if eager else stages
    if micro_batches < least:
        raise RewriteError(
            f"too few micro-batches: {schedule} on stage {stage} of {stages} needs at least "
            f"{least}, and has {micro_batches}",
            hint="use more micro-batches, or FThenB, which takes any number",
        )
    return ahead


def kept_alive(jobs: Sequence[Job], needs: Mapping[str, Collection[str]]) -> dict[str, list[str]]:
    """For each type of job, what it needs that a later job of its micro-batch needs too."""
    by_batch: dict[int, list[str]] = {}
    for job in jobs:
        by_batch.setdefault(job.micro_batch, []).append(job.type)
    kept: dict[str, set[str]] = {job_type: set() for job_type in needs}
    for types in set(map(tuple, by_batch.values())):
        later: set[str] = set()
        for job_type in reversed(types):
            kept[job_type] |= later.intersection(needs[job_type])
            later.update(needs[job_type])
    return {job_type: sorted(names) for job_type, names in kept.items()}
