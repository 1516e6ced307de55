"""Trains or runs a result beside its input, and says what that shows."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from rewrite.dialects.paddle.jobs import tables
from rewrite.dialects.paddle.jobs.saved import read_job, read_part
from rewrite.dialects.paddle.jobs.shares import rows_of
from rewrite.dialects.paddle.verify import batches, runs
from rewrite.dialects.paddle.verify.differences import Comparison
from rewrite.dialects.paddle.verify.reference import Reference, again, first_reference
from rewrite.dialects.paddle.verify.subject import Subject, cannot
from rewrite.errors import RewriteError
from rewrite.runtime.trial import Trial, Verdict

_BOOST, _MOST_BOOST = 30, 27_000
#: A rank waits this long for another, and longer in step with the time that the input takes.
_LEAST_SECONDS = 10


def verify(before: Path, after: Path, trial: Trial) -> Verdict:
    subject = Subject(read_part(before), read_job(after), trial)
    subject.check()
    for other in subject.other_chances():
        return Verdict([other])
    verdict, beams = _verdict(subject), trial.params.get("beam_size", 1)
    if verdict.differences and beams > 1 and not trial.feed and "batch" not in trial.dims:
        # A decoder that does not make its beams itself is fed a row for each.
        dims = {**trial.dims, "batch": subject.rows * beams}
        return _verdict(evolve(subject, trial=evolve(trial, dims=dims)))
    if subject.clipped and not verdict.differences:
        with suppress(RewriteError):  # The input may need its clipping to stay finite.
            if found := _verdict(evolve(subject, is_unclipped=True)).differences:
                return Verdict([*found, "this shows only while the gradients are not clipped"])
    return verdict


def _verdict(subject: Subject) -> Verdict:
    subject.prepare_result()
    with tempfile.TemporaryDirectory(prefix="rewrite-") as name:
        scratch = Path(name).resolve()
        comparison = _telling(subject, scratch)
        run = runs.run(_order(subject, comparison.reference, scratch), scratch)
        if found := comparison.first(run):
            return Verdict([found, *_causes(comparison, run, scratch)])
        return Verdict([], _agreement(comparison), list(_notes(comparison, run)))


def _telling(subject: Subject, scratch: Path) -> Comparison:
    """One in which the parameters change by enough for a wrong gradient to show."""
    best = last = Comparison(subject, first_reference(subject, scratch))
    while 2 * len(best.untold()) > len(subject.trained) and last.reference.boost < _MOST_BOOST:
        bolder = again(subject, scratch, last.reference, last.reference.is_by_shares, _BOOST)
        if bolder is last.reference:
            break
        last = Comparison(subject, bolder)
        best = min(best, last, key=lambda each: len(each.untold()))
    if subject.trained and not set(best.compared) & set(subject.trained) - set(best.untold()):
        hint = "give data on which it learns with --feed FILE.npz, or a lower --tolerance"
        raise cannot("no parameter of the input changes by more than rounding", hint)
    return best


def _order(subject: Subject, reference: Reference, scratch: Path) -> runs.Order:
    inputs, count = subject.input.inputs, subject.merge_steps
    calls = (
        [
            {n: rows_of(inputs[n], *data, at, count) for n, data in feed.items()}
            for at in range(count)
        ]
        for feed in reference.feeds
    )
    rate = None
    if subject.has_server:
        rate = subject.parts[0].meta["server"]["learning_rate"]
        if rate is None:
            hint = "the server follows no schedule; build the model with a constant rate"
            raise cannot("no startup program sets the learning rate that the server needs", hint)
    return evolve(
        reference.order,
        folder=str(subject.job.folder.resolve()),
        size=len(subject.parts),
        feeds=[[runs.saved(batches.to_arrays(feed), scratch) for feed in step] for step in calls],
        timeout=round(_LEAST_SECONDS + 2 * len(subject.parts) * reference.nudged.seconds),
        server_rate=rate and rate * reference.boost,
        tables=subject.table_rows,
    )


def _causes(comparison: Comparison, run: runs.Run, scratch: Path) -> Iterator[str]:
    """Of a difference that need not be the pass's fault."""
    subject, reference = comparison.subject, comparison.reference
    if run.failure:
        return
    if subject.chance:
        hint = "verify the model with an input in that op's place"
        raise cannot(f"the runs differ, but {subject.chance[0]} draws random numbers", hint)
    if subject.shares > 1 and not reference.is_by_shares:
        by_shares = again(subject, scratch, reference, True, 1)
        if by_shares is not reference and not Comparison(subject, by_shares).first(run):
            yield (
                f"the result takes the mean over {subject.shares} shares of the batch, but the "
                "input's loss is not a mean over its examples"
            )


def _agreement(comparison: Comparison) -> str:
    subject, steps = comparison.subject, len(comparison.reference.feeds)
    ranks, data = len(subject.parts), "the fed" if subject.trial.feed else "random"
    where = f"{ranks} {'trainer' if subject.has_server else 'rank'}{'s' * (ranks > 1)}"
    where += " and Paddle's server" * subject.has_server
    if not subject.trained:
        return f"on {where}, the results agree on {data} inputs"
    count = len(set(subject.trained) & set(comparison.compared))
    what = f"the loss and {count} parameter{'s' * (count > 1)}"
    return f"on {where}, {what} agree over {steps} step{'s' * (steps > 1)} on {data} data"


def _notes(comparison: Comparison, run: runs.Run) -> Iterator[str]:
    subject, reference = comparison.subject, comparison.reference
    stood_in, on_gloo = run.transfers()
    if on_gloo:
        yield f"ran on Gloo: {', '.join(on_gloo)}"
    if stood_in:
        yield f"stood in for, as Paddle cannot run them on these CPUs: {', '.join(stood_in)}"
    first = subject.parts[0]
    broadcasts = any(op.type == "c_broadcast" for op in first.transfers)
    if first.data_share(0, run.size)[1] > 1 and not (broadcasts or subject.has_server):
        yield "nothing broadcasts the initial weights, so all ranks need the same seed"
    if reference.is_by_shares:
        why = "normalises over its batch" if subject.normalises_batch else "has a fixed batch size"
        yield f"the input {why}, so it took the mean of {subject.shares} shares' gradients too"
    if any(op.attr("dropout_prob") and not op.attr("is_test") for op in subject.input.ops):
        yield "dropout was turned off"
    if subject.is_widened:
        yield "half precision ran as f32, for which CPUs have kernels"
    others = sorted({op.type for op in subject.updates} - {"sgd"})
    if subject.has_server and others:
        yield f"sgd took the place of {others[0]}, since the server's Adam differs from run to run"
    if subject.has_server and subject.clipped and tables.is_synchronous(first):
        yield "with several trainers, each clips its own gradients before they are averaged"
    if subject.counts:
        yield f"the server keeps the counts of {' and '.join(subject.counts)} in its own way"
    if reference.boost > 1:
        yield f"the learning rate was {reference.boost:g} times higher, to make the changes show"
    left_out = {*subject.statistics, *subject.trained} - set(comparison.compared)
    if left_out:
        yield f"not compared: {_some(sorted(left_out))}"
    if untold := comparison.untold():
        yield f"changed too little to show a wrong gradient: {_some(untold)}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
