"""Draws values that are no tensors from Hypothesis strategies, and shrinks them.

A case is a function of its choices, so a choice cannot call a strategy. It picks from a pool of the
strategy's examples instead, which has the simplest first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from random import Random
from typing import Any

import hypothesis
from hypothesis.errors import HypothesisException

from rewrite.errors import RewriteError
from rewrite.ir.graph import Value
from rewrite.ir.op_spec import OpSpec, port_at
from rewrite.runtime.objects import boxed, shown
from rewrite.testing.case import SAMPLES
from rewrite.testing.choices import Dice

_POOL, _MOST_TRIES = 150, 300
#: In this run, all the inputs of one strategy are equal.
_ALL_EQUAL = 3


def settings_for(examples: int, *phases: hypothesis.Phase) -> hypothesis.settings:
    return hypothesis.settings(
        max_examples=examples,
        phases=[hypothesis.Phase.generate, *phases],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        database=None,
        deadline=None,
        derandomize=False,
    )


def _apart(work: Callable[[], Any]) -> Any:
    """In a thread of its own, since Hypothesis refuses to run inside one of its tests."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


@lru_cache(maxsize=256)
def pool(strategy: Any, seed: int) -> Sequence[Any]:
    found: dict[str, Any] = {}

    @hypothesis.seed(seed)
    @settings_for(_POOL)
    @hypothesis.given(strategy)
    def collect(value: Any) -> None:
        found.setdefault(shown(value), value)

    try:
        _apart(collect)
    except Exception as error:  # A user's strategy may raise anything.
        hint = "annotate it with `Annotated[T, strategy]`, with a strategy that works alone"
        cause = str(error).partition("\n")[0]
        raise RewriteError(f"cannot draw from {strategy!r}: {cause}", hint=hint) from None
    return [found[text] for text in sorted(found, key=lambda text: (len(text), text))]


def strategy_for(value: Value, spec_of: Callable[[str], OpSpec | None]) -> Any:
    """That of a port which takes the value. None for a tensor."""
    for op in (op for op in value.readers if value in op.operands):
        spec = spec_of(op.type)
        port = port_at(spec.operands, op.operands.index(value)) if spec else None
        if port is not None and port.values is not None:
            return port.values
    return None


def picked(strategy: Any, seed: int, dice: Dice) -> Any:
    """Half of the time among the few simplest, so that two draws are often equal."""
    values = pool(strategy, seed)
    return dice.pick(values if dice.chance(0.5) else values[:8])


def sample(strategy: Any, seed: int, own: int, run: int) -> Any:
    if run >= SAMPLES:
        return None
    random = Random(f"{own if run != _ALL_EQUAL else own % 4} {run}")
    return boxed(random.choice(pool(strategy, seed)))


def simplest(strategy: Any, shows_fault: Callable[[Any], bool]) -> list[Any]:
    """Hypothesis's smallest value that still shows the fault, if it comes across one."""
    settings = settings_for(_MOST_TRIES, hypothesis.Phase.shrink)
    with suppress(HypothesisException):
        return [
            _apart(
                lambda: hypothesis.find(strategy, shows_fault, settings=settings, random=Random(0))
            )
        ]
    return []


def with_tuples(value: Any) -> Any:
    """As a graph holds lists."""
    return tuple(map(with_tuples, value)) if type(value) in (list, tuple) else value
