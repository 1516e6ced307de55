"""Makes a case that shows a fault as small as it can.

Hypothesis could only shrink the bytes of the first instance, which repairs have long overruled. So
this lowers the choices that the case was in fact made of, and then simplifies its data.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import numpy as np
from attrs import evolve

from rewrite.runtime.arrays import dtype_of, is_float
from rewrite.runtime.objects import boxed, shown
from rewrite.testing import objects
from rewrite.testing.case import Body, Case, Tensor, all_nodes
from rewrite.testing.choices import Choices
from rewrite.testing.generator import Attempt, Generator
from rewrite.testing.harness import harness_of
from rewrite.testing.judge import Fault, Verdict
from rewrite.testing.object_json import Codec

_MOST_RUNS = 150
_MOST_DRAFTS = 1500
_RESTARTS = 150


def _size(case: Case) -> tuple[Any, ...]:
    nodes = list(all_nodes(case.nodes))
    attrs = [shown(x) for node in nodes for x in node.attrs.values() if type(x) is not Body]
    return (
        len(nodes) + len(case.outputs),
        sum(math.prod(leaf.shape) + len(leaf.shape) for leaf in case.leaves),
        sum(len(node.attrs) + len(node.operands) for node in nodes)
        + sum((leaf.dtype != case.harness.dtypes[0]) + bool(leaf.stated) for leaf in case.leaves)
        + sum(leaf.role != "input" for leaf in case.leaves),
        sum(math.prod(tensor.shape) for node in nodes for tensor in node.writes()),
        sum(map(len, attrs)),
        attrs,
    )


def shrunk(
    generator: Generator, trial: Callable[[Case], Verdict], attempt: Attempt, fault: Fault
) -> Fault:
    shrinker = _Shrinker(generator, trial, attempt.choices, fault)
    shrinker.lower()
    shrinker.restart()
    shrinker.lower()
    return _with_plain_inputs(_pruned(shrinker.fault, trial), trial)


class _Shrinker:
    def __init__(
        self, generator: Generator, trial: Callable[[Case], Verdict], choices: Choices, fault: Fault
    ) -> None:
        self._generator, self._trial = generator, trial
        self._choices, self.fault = choices, fault
        self._runs = self._drafts = 0

    def lower(self) -> None:
        self._runs = self._drafts = 0
        before = None
        while before != (before := _size(self.fault.case)):
            topics = {topic[:end] for topic, _ in self._choices for end in _ends(topic)}
            for topic in sorted(topics, key=lambda topic: (topic.count("/"), topic)):
                self._offer({k: v for k, v in self._choices.items() if not k[0].startswith(topic)})
            for key in list(self._choices):
                for share in (0, 0.3, 0.6, 0.85):
                    was = self._choices.get(key)
                    if not was or self._offer({**self._choices, key: int(was * share)}):
                        break

    def restart(self) -> None:
        """Choices hang together, as a rank does with a permutation. So many are changed at once."""
        self._runs, random = 0, Random(0)
        for _ in range(_RESTARTS):
            share, ceiling = random.uniform(0.1, 0.6), random.choice((64, 128, 256))
            choices = {
                key: random.randrange(ceiling) if random.random() < share else value
                for key, value in self._choices.items()
            }
            self._consider(self._generator.repair(self._generator.replay(choices), random, 3))

    def _offer(self, choices: Choices) -> bool:
        if self._drafts >= _MOST_DRAFTS or sum(choices.values()) == sum(self._choices.values()):
            return False
        self._drafts += 1
        return self._consider(self._generator.replay(choices))

    def _consider(self, attempt: Attempt) -> bool:
        if attempt.case is None or self._runs >= _MOST_RUNS:
            return False
        if _size(attempt.case) >= _size(self.fault.case):
            return False
        self._runs += 1
        fault = self._trial(attempt.case).fault
        if fault is not None:
            self._choices, self.fault = attempt.choices, fault
        return fault is not None


def _ends(topic: str) -> Iterator[int]:
    return (at for at, letter in enumerate(f"{topic}/") if letter == "/" and at)


def _pruned(fault: Fault, trial: Callable[[Case], Verdict]) -> Fault:
    """Less each output that the fault can do without, and the ops that only led to it."""
    for output in fault.case.outputs:
        outputs = [other for other in fault.case.outputs if other is not output]
        nodes, needed = [], {tensor.name for tensor in outputs}
        for node in reversed(fault.case.nodes):
            if not needed.isdisjoint(tensor.name for tensor in node.writes()):
                nodes.append(node)
                needed.update(tensor.name for tensor in node.reads())
        if nodes:
            fault = trial(fault.case.harness.case(nodes[::-1], outputs)).fault or fault
    return fault


def _with_plain_inputs(fault: Fault, trial: Callable[[Case], Verdict]) -> Fault:
    def with_input(name: str, array: Any) -> Fault | None:
        given = [{**fault.inputs, name: array}]
        return trial(evolve(fault.case, given=given, is_given_extreme=fault.is_extreme)).fault

    def simpler_objects(leaf: Tensor) -> Iterator[Any]:
        codec = Codec(harness_of(fault.case).known())

        def shows_fault(value: Any) -> bool:
            return codec.can_spell(value) and with_input(leaf.name, boxed(value)) is not None

        return map(boxed, objects.simplest(leaf.values, shows_fault))

    for leaf in (each for each in fault.case.leaves if each.name in fault.inputs):
        options = (
            _simpler(fault.inputs[leaf.name]) if leaf.values is None else simpler_objects(leaf)
        )
        fault = next(filter(None, (with_input(leaf.name, each) for each in options)), fault)
    return fault


def _simpler(array: Any) -> Iterator[Any]:
    """Integers may be indices or shapes, which the graph counts on, so only floats are changed."""
    if is_float(dtype_of(array)):
        yield np.arange(1, array.size + 1).reshape(array.shape).astype(array.dtype)
        yield from (
            np.asarray(np.round(array, digits))
            for digits in (0, 1)
            if abs(array).max(initial=0) < 1e3
        )
