"""Tests one rule: generates cases, fires the rule on each, and judges what comes of it."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import hypothesis
from attrs import Factory, define, frozen

from rewrite.engine.log import Observer
from rewrite.engine.program import Program
from rewrite.errors import Diagnostic, RewriteError
from rewrite.ir.graph import Op
from rewrite.match.steps import Branch, Miss
from rewrite.testing.case import Case
from rewrite.testing.coverage import unreached
from rewrite.testing.generator import Attempt, Generator
from rewrite.testing.harness import Harness, harness_of
from rewrite.testing.judge import Fault, Judge, Verdict
from rewrite.testing.objects import settings_for
from rewrite.testing.rule_under_test import RuleUnderTest
from rewrite.testing.shrink import shrunk

DEFAULT_EXAMPLES = 500
#: With no number of examples given, a slow rule gets fewer.
_MOST_SECONDS = 11
#: A rule that has not fired after so many cases is not going to.
_PATIENCE = 60


@frozen
class Options:
    seed: int = 0
    examples: int | None = None
    special_values: bool = False
    #: For `Dialect.blank`.
    settings: Mapping[str, Any] = Factory(dict)
    params: Mapping[str, Any] = Factory(dict)
    shrink: bool = True


@define
class Outcome:
    rule: str
    #: `unfired` is a failure. `skipped` is not, but nothing was compared.
    status: Literal["passed", "failed", "unfired", "skipped"] = "passed"
    settings: Mapping[str, Any] = Factory(dict)
    #: Further settings that it passed under.
    also: list[Mapping[str, Any]] = Factory(list)
    #: How many cases got each kind of verdict, and why.
    counts: Counter[str] = Factory(Counter)
    reasons: dict[str, Counter[str]] = Factory(dict)
    fault: Fault | None = None
    #: Why the rule never fired, or was skipped.
    cause: Diagnostic | None = None
    #: The options of the pattern that a pass says nothing about.
    gaps: Sequence[str] = ()
    #: The alternatives, optional parts and branches that no compared case took.
    unreached: Sequence[Diagnostic] = ()


class _Enough(BaseException):
    """Ends a run of Hypothesis, which would take an Exception for a failure to look into."""


class _Furthest(Observer):
    """Remembers the last part of the rule that any match got to."""

    wants_misses = True

    def __init__(self) -> None:
        self.miss: Miss | None = None
        self.unchanged: str | None = None
        #: The branches that the present case has taken.
        self.branches: set[Branch] = set()

    def took(self, branches: Sequence[Branch]) -> None:
        self.branches.update(branches)

    def missed(self, rule: str, miss: Miss) -> None:
        if self.miss is None or miss.progress > self.miss.progress:
            self.miss = miss

    def changed_nothing(self, rule: str, matched: Sequence[Op], reason: str | None) -> None:
        self.unchanged = reason or "it matches, but changes nothing"


class Trial:
    """One rule, under one choice of the dialect's settings."""

    def __init__(self, tested: RuleUnderTest, harness: Harness) -> None:
        self._tested, self._judge = tested, Judge(harness, tested.palette.special)
        self.furthest = _Furthest()

    def __call__(self, case: Case) -> Verdict:
        graph = case.graph()
        self.furthest.branches.clear()
        try:
            log = self._tested.fire(graph, self.furthest)
        except RewriteError as error:
            first = error.diagnostics[0]
            if first.message.startswith("refused"):
                return Verdict("refused", first.message.partition(": ")[2])
            return self._judge.verdict(case, f"the rule fails at {first.span}: {first.message}")
        if any(event.kind == "fired" for event in log):
            return self._judge.verdict(case, graph)
        refusals = [event.reason for event in log if event.kind == "refused"]
        return Verdict("refused", refusals[0]) if refusals else Verdict("unfired")


def try_rule(
    rules: Program, name: str, options: Options, tick: Callable[[], object] = lambda: None
) -> Outcome:
    tested = RuleUnderTest(rules.module, name, options.params, options.special_values, options.seed)
    reached: set[Branch] = set()

    def session(settings: Mapping[str, Any], share: float) -> Outcome:
        harness = tested.harness_type(tested.dialect, settings)
        return _Session(tested, harness, options, share, tick).run(reached)

    usual, *fallbacks = tested.harness_type.variants(options.settings)
    outcome = session(usual, 1)
    if outcome.cause is not None and not tested.is_plain_condition(outcome.cause.span, usual):
        others = (session(settings, 0.5) for settings in fallbacks)
        outcome = next((o for o in others if o.status in ("passed", "failed")), outcome)
    for settings in () if options.settings else tested.other_branches(outcome.settings):
        if outcome.status == "passed":
            other = session(settings, 0.25)
            outcome.also += [settings] * (other.status == "passed")
            outcome = other if other.status == "failed" else outcome
    if outcome.status == "passed":
        outcome.unreached = unreached(tested.rule, reached)
    return outcome


def replay(rules: Program, name: str, case: Case, options: Options) -> Outcome:
    """A rule that no longer fires on its counterexample passes."""
    tested = RuleUnderTest(rules.module, name, options.params, options.special_values)
    verdict = Trial(tested, harness_of(case))(case)
    outcome = Outcome(name, settings=case.harness.settings, counts=Counter([verdict.kind]))
    if verdict.fault is not None:
        outcome.status, outcome.fault = "failed", verdict.fault
    elif verdict.kind in ("skipped", "invalid"):
        outcome.status, outcome.cause = "skipped", Diagnostic(verdict.reason)
    return outcome


def exempted(name: str, reason: str) -> Outcome:
    return Outcome(name, "skipped", cause=Diagnostic(reason))


class _Session:
    def __init__(
        self,
        tested: RuleUnderTest,
        harness: Harness,
        options: Options,
        share: float,
        tick: Callable[[], object],
    ) -> None:
        """It gets a `share` of the examples and of the time."""
        self._share = share
        self._tested, self._options, self._tick = tested, options, tick
        self._generator, self._trial = (
            Generator(tested, harness, options.seed),
            Trial(tested, harness),
        )
        self._outcome = Outcome(tested.rule.name.text, settings=harness.settings)
        self._start = time.monotonic()

    def run(self, reached: set[Branch]) -> Outcome:
        """It adds the branches of each case that it compares to `reached`."""
        outcome, self._reached = self._outcome, reached
        for example, case in self._generator.examples.cases.items():
            verdict = self._count(self._trial(case))
            if verdict.fault is not None:
                outcome.status, outcome.fault = "failed", verdict.fault
                return outcome
            if verdict.kind in ("unfired", "refused"):
                blocked = self._blocker()
                related = ((blocked.span, blocked.message),) if blocked.span else ()
                message = "the rule does not fire on its example"
                outcome.cause = Diagnostic(message, example.span, related=related)
                outcome.status = "unfired"
                return outcome
        self._generate()
        if outcome.fault is not None:
            outcome.status = "failed"
        elif not outcome.counts["same"]:
            outcome.status = "skipped" if outcome.counts["skipped"] else "unfired"
            outcome.cause = self._blocker()
        else:
            unbuilt = self._generator.never_built().items()
            named = (each for each in unbuilt if each[0] in ("", *self._tested.words))
            outcome.gaps = [_cannot_build(*each) for each in named]
        return outcome

    def _generate(self) -> None:
        examples = self._options.examples or DEFAULT_EXAMPLES

        @hypothesis.seed(self._options.seed)
        @settings_for(max(min(10, examples), int(examples * self._share)))
        @hypothesis.given(self._generator.tapes())
        def each(tape: bytes) -> None:
            self._try(self._generator.generate(tape))
            self._tick()
            if self._is_done():
                raise _Enough

        with suppress(_Enough):
            each()

    def _is_done(self) -> bool:
        counts = self._outcome.counts
        tried, waited = counts.total(), time.monotonic() - self._start
        if self._outcome.fault or (
            self._options.examples is None and waited > _MOST_SECONDS * self._share
        ):
            return True
        return not counts["same"] and tried >= _PATIENCE * self._share**2 * (
            1 + 2 * self._generator.ever_succeeded
        )

    def _try(self, attempt: Attempt) -> None:
        verdict = self._count(self._trial(attempt.case) if attempt.case else Verdict("unbuilt"))
        self._outcome.fault = verdict.fault
        if verdict.fault is not None and self._options.shrink:
            self._outcome.fault = shrunk(self._generator, self._trial, attempt, verdict.fault)

    def _count(self, verdict: Verdict) -> Verdict:
        self._outcome.counts[verdict.kind] += 1
        if verdict.kind == "same":
            self._reached |= self._trial.furthest.branches
        if verdict.reason:
            self._outcome.reasons.setdefault(verdict.kind, Counter())[verdict.reason] += 1
        return verdict

    def _blocker(self) -> Diagnostic:
        """Why no case was compared, from the cases that got furthest."""
        reasons, furthest, at = self._outcome.reasons, self._trial.furthest, self._tested.rule.name
        hint = 'give the rule a graph that it fires on: `example "FILE.graph"`'
        for kind, words in (
            ("skipped", "no case could be run"),
            ("invalid", "the tester cannot build a valid graph for it"),
            ("refused", "the rule never fired: each firing was refused"),
        ):
            if kind in reasons:
                message = f"{words}: {reasons[kind].most_common(1)[0][0]}"
                return Diagnostic(message, at.span, hint if kind == "invalid" else None)
        if furthest.unchanged:
            return Diagnostic(f"the rule never fired: {furthest.unchanged}", at.span)
        unbuilt = list(self._generator.never_built().items())
        if unbuilt or furthest.miss is None:
            others = (each for each, _ in self._generator.obstacles.most_common(1))
            op_type, reason = [*unbuilt, *others, ("", "no op matches")][0]
            return Diagnostic(_cannot_build(op_type, reason), at.span, hint)
        span = self._generator.hardest(furthest.miss.node.span)
        return Diagnostic(
            "the rule never fired: this held in no graph", span, f"mend it, or {hint}"
        )


def _cannot_build(op_type: str, reason: str) -> str:
    return f"the tester cannot build a valid graph for {op_type or 'it'}: {reason}"
