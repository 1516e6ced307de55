"""Turns random bytes into a case for a rule.

The bytes make a first instance of the rule's pattern. If that meets a dead end, the choices that
led there are drawn again, and kept when it then gets further. So a condition that holds for one
instance in a million is met a piece at a time.
"""

from __future__ import annotations

from collections import Counter
from functools import cached_property, partial
from random import Random

from attrs import frozen
from hypothesis import strategies as st

from rewrite.errors import Span
from rewrite.testing.case import Case
from rewrite.testing.choices import Choices, Dice, Recorder
from rewrite.testing.examples import Examples
from rewrite.testing.harness import Harness, Invalid
from rewrite.testing.instantiation import Instance, Unmet
from rewrite.testing.neighbours import Neighbours
from rewrite.testing.rule_under_test import RuleUnderTest

_TAPE_BYTES = 256
#: The choices that rule out a near miss and an example.
_EXACT = {("/kind", 1): 0, ("/kind", 2): 0}
_REPAIRS = 30
#: For a rule whose conditions are hard to meet, a few long searches give places to start from.
_STARTS, _LONG_SEARCHES, _LONG_REPAIRS, _WALK = 3, 10, 300, 14


@frozen
class Attempt:
    choices: Choices
    #: None at a dead end.
    case: Case | None
    progress: int = 0
    topic: str = ""
    #: It is neither a near miss nor made from an example.
    exact: bool = False


class Generator:
    def __init__(self, tested: RuleUnderTest, harness: Harness, seed: int | None = None) -> None:
        """With a seed, it learns from case to case. Without, the bytes alone decide the case."""
        self._tested, self._harness, self._seed = tested, harness, seed or 0
        self._learns, self._failures = seed is not None, 0
        #: Instances that met all the conditions, and variations on them that still do.
        self._solved: list[Attempt] = []
        self._walked: list[Attempt] = []
        self.examples = Examples(tested, harness)
        #: How often each op could not be built, by its type and the reason.
        self.obstacles: Counter[tuple[str, str]] = Counter()
        self._built: set[str] = set()
        #: Whether any instance met all the conditions.
        self.ever_succeeded = False
        self._unmet: dict[Span, int] = {}

    def tapes(self) -> st.SearchStrategy[bytes]:
        return st.binary(min_size=_TAPE_BYTES, max_size=_TAPE_BYTES)

    def hardest(self, clause: Span) -> Span:
        """The part of the clause at which the instances that got furthest failed."""
        inside = [span for span in self._unmet if clause.start <= span.start < clause.end]
        return max(inside, key=self._unmet.__getitem__, default=clause)

    def never_built(self) -> dict[str, str]:
        """The ops at which instances failed and never succeeded, each with the commonest reason."""
        found: dict[str, str] = {}
        for (op_type, reason), _ in self.obstacles.most_common():
            if op_type not in self._built:
                found.setdefault(op_type, reason)
        return found

    def generate(self, tape: bytes) -> Attempt:
        random, rest = Random(tape[-8:]), iter(tape)
        first = self._attempt(Recorder({}, partial(next, rest, 0)))
        # Where repairs seldom succeed, the time is better spent near what is known to work.
        hard = self._failures > 2 * len(self._solved) and random.random() < 0.8
        found = self.repair(first, random, 2 if hard else _REPAIRS)
        if self._learns and not hard and found.case is None:
            self._failures += 1
        elif self._learns and found.exact:
            self._solved.append(found)
        if found.case is None and (starts := self._solved or self._starts):
            found = random.choice([*starts, *self._walked[-20:]])
            for _ in range(_WALK):
                step = self._varied(found, random)
                found = step if step.case else found
            self._walked += [found] * self._learns
        if found.case is None:  # The engine can at least say which clause is in the way.
            return self._attempt(Recorder(found.choices, partial(random.randrange, 256)), False)
        return found

    def replay(self, choices: Choices) -> Attempt:
        return self._attempt(Recorder(choices))

    def repair(self, attempt: Attempt, random: Random, budget: int) -> Attempt:
        for _ in range(budget):
            if attempt.case is not None:
                break
            other = self._varied(attempt, random)
            if other.case or other.progress >= attempt.progress or random.random() < 0.05:
                attempt = other
        return attempt

    @cached_property
    def _starts(self) -> list[Attempt]:
        random, found = Random(self._seed), []
        for search in range(_LONG_SEARCHES):
            first = self._attempt(Recorder(_EXACT, partial(random.randrange, 256)))
            found += [last] if (last := self.repair(first, random, _LONG_REPAIRS)).case else []
            if len(found) == _STARTS or (search >= _LONG_SEARCHES // 2 and not found):
                break
        return found

    def _varied(self, attempt: Attempt, random: Random) -> Attempt:
        # Were these drawn again, every hard rule would get the easy way out: a near miss.
        keys = [key for key in attempt.choices if key[0] != "/kind"]
        blamed = [key for key in keys if key[0].startswith(attempt.topic)] or keys
        way = random.random()
        if way < 0.3 and attempt.topic:
            again = blamed
        elif way < 0.55:
            again = random.choices(blamed, k=2)
        elif way < 0.7:
            topic = random.choice(keys)[0]
            again = [key for key in keys if key[0].startswith(topic)]
        elif way < 0.92:
            again = random.choices(keys, k=1 + len(keys) // 16)
        else:
            again = keys
        kept = dict(attempt.choices)
        for key in again:
            kept.pop(key, None)
        return self._attempt(Recorder(kept, partial(random.randrange, 256)))

    def _attempt(self, recorder: Recorder, checked: bool = True) -> Attempt:
        dice = Dice(recorder)
        kind = dice.about("kind")
        near, from_example = kind.chance(0.08), kind.chance(0.25)
        if from_example and self.examples.cases:
            return Attempt(recorder.used, self.examples.mutated(dice.about("example")))
        instance = Instance(self._tested, self._harness, dice, near, checked)
        try:
            instance.build()
        except (Invalid, Unmet) as error:
            if isinstance(error, Invalid):
                self.obstacles[instance.op_type, str(error)] += 1
            elif error.span is not None:
                self._unmet[error.span] = max(instance.progress, self._unmet.get(error.span, 0))
            return Attempt(recorder.used, None, instance.progress, instance.topic)
        finally:
            self._built.update(node.type for node in instance.nodes)
        self.ever_succeeded |= checked and not near
        dialect = instance.assembly.graph.dialect
        commutative = [node for node, op in instance.ops.items() if dialect.is_commutative(op)]
        outputs = self._harness.outputs(instance.nodes)
        outputs = [tensor for tensor in outputs if tensor not in instance.unwanted] or outputs
        neighbours = Neighbours(self._harness, instance.nodes, outputs)
        idle = 0.04 if self._tested.replaces else 0.4
        case = neighbours.around(dice.about("around"), commutative, idle)
        case = self._harness.surround(case, dice.about("surround"))
        return Attempt(recorder.used, case, exact=checked and not near)
