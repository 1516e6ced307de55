"""Ops whose values are no tensors are tested by their annotations."""

from __future__ import annotations

import enum
import json
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, NamedTuple, NewType, TypeVar

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rewrite
from rewrite.api import program_of
from rewrite.dialects.plain import Plain
from rewrite.testing import assert_equivalent, cases, saved
from rewrite.testing.object_json import Codec
from rewrite.testing.report import outcome_text
from rewrite.testing.tester import Options, replay, try_rule


class Typed(Plain):
    pass


class Way(enum.Enum):
    UP = 1
    DOWN = 2


class Point(NamedTuple):
    x: float
    y: float


@dataclass
class Bag:
    """Its order does not count."""

    items: list[int]

    def __eq__(self, other):
        return sorted(self.items) == sorted(other.items)


class Tree:
    def __init__(self, label: str, children: list):
        self.label, self.children = label, children


TREES = st.recursive(
    st.builds(Tree, st.sampled_from("ab"), st.just([])),
    lambda inner: st.builds(Tree, st.sampled_from("ab"), st.lists(inner, max_size=3)),
)
Key = Annotated[str, st.sampled_from("kl")]
Test = Annotated[object, st.sampled_from([lambda n: n > 2, lambda n: n % 2 == 0])]
Metres, Seconds = NewType("Metres", str), NewType("Seconds", str)
Anything = TypeVar("Anything")
MEMORY = {"k": 0, "l": 0}
op = Typed.op()


@op
def order(xs: list[int], *, way: Way) -> list[int]:
    xs.sort(reverse=way is Way.DOWN)  # In place, which must not spoil the next run.
    return xs


@op
def flip(xs: list[int]) -> list[int]:
    return xs[::-1]


@op
def only(xs: list[int], *, test: Test):
    return (x for x in xs if test(x))


@op
def double(xs: list[int]) -> list[int]:
    return [2 * x for x in xs]


@op
def bag(xs: list[int]) -> Bag:
    return Bag(xs)


@op
def halves(xs: list[int]) -> tuple[list[int], list[int]]:
    return xs[: len(xs) // 2], xs[len(xs) // 2 :]


@op
def join(a: list[int], b: list[int]) -> list[int]:
    return a + b


@op
def mirror(tree: Annotated[Tree, TREES]) -> Tree:
    return Tree(tree.label, [mirror(each) for each in reversed(tree.children)])


@op
def scale(point: Point, *, by: float) -> Point:
    return Point(point.x * by / 3, point.y * by / 3)


@op
def invert(ratio: Fraction) -> Fraction:
    return 1 / ratio


@op
def shout(text: str) -> str:
    return text.upper()


@op
def length(text: str) -> int:
    return len(text)


@op
def echo(value: Anything) -> Anything:
    return value


@op
def metres(text: str) -> Metres:
    return Metres(text)


@op
def pause(time: Seconds) -> str:
    return time


@Typed.op(writes=["memory"])
def store(value: int, *, key: Key) -> None:
    MEMORY[key] = value


@Typed.op(reads=["memory"])
def load(*, key: Key) -> int:
    return MEMORY[key]


def rules(text):
    return rewrite.parse(f"dialect plain\nrule r {{\n{text}\n}}", dialect=Typed)


def outcome(text):
    return try_rule(program_of(rules(text)), "r", Options(seed=1, examples=120))


RIGHT = [
    "match order(flip(xs), way=w)\n replace order(xs, way=w)",
    "match only(flip(xs), test=t)\n replace flip(only(xs, test=t))",
    "match bag(flip(xs))\n replace bag(xs)",
    "match halves(xs) -> (a, b)\n match join(a, b) -> (c)\n replace xs -> (c)",
    "match mirror(mirror(t))\n replace t",
    "match scale(scale(p, by=a), by=b)\n replace scale(p, by=a * b / 3)",
    "match invert(invert(x))\n replace x",
    "match flip(echo(xs))\n replace flip(xs)",
    "match join(xs, [])\n replace xs",
    "match flip(xs)\n where len(xs.const) < 2\n replace xs",
    (
        "keep store(v, key=k) as s\n match load(key=k) as l\n"
        ' where s < l and not any(o.type == "store" and s < o < l for o in ops)\n replace v'
    ),
]
WRONG = [
    "match order(order(xs, way=a), way=b)\n replace order(xs, way=a)",
    "match only(double(xs), test=t)\n replace double(only(xs, test=t))",
    "match bag(double(xs))\n replace bag(xs)",
    "match halves(xs) -> (a, b)\n match join(b, a) -> (c)\n replace xs -> (c)",
    "match mirror(t)\n replace t",
    "match scale(scale(p, by=a), by=b)\n replace scale(p, by=a * b)",
    "match invert(x)\n replace x",
    "match flip(xs)\n where len(xs.const) < 3\n replace xs",
    'match store(v, key=k) -> (done)\n replace store(v, key="k") -> (done)',
    "keep store(v, key=k) as s\n match load(key=k) as l\n where s < l\n replace v",
]


@pytest.mark.parametrize("text", RIGHT)
def test_a_sound_rule_passes(text):
    found = outcome(text)
    assert found.status == "passed", outcome_text(found)
    assert MEMORY == {"k": 0, "l": 0}


@pytest.mark.parametrize("text", WRONG)
def test_a_fault_is_found_saved_and_replayed(text, tmp_path):
    found = outcome(text)
    assert found.status == "failed", outcome_text(found)
    assert found.fault.after is not None
    path = saved.save(saved.record("r", found.fault, {}, False, 1), tmp_path, "rules")
    again = replay(program_of(rules(text)), "r", saved.load(path, Typed).case, Options())
    assert (
        outcome_text(again).partition("inputs:")[2] == outcome_text(found).partition("inputs:")[2]
    )
    assert again.status == "failed"


def test_values_are_shrunk_and_shown():
    text = outcome_text(outcome("match flip(xs)\n replace xs"))
    assert "xs = [0, 1]" in text
    assert 'way=opaque("<Way.' in outcome_text(outcome(WRONG[0]))


@pytest.mark.parametrize("pattern", ["flip(length(x))", "pause(metres(x))"])
def test_ops_whose_types_do_not_fit_are_not_built(pattern):
    found = outcome(f"match {pattern}\n replace x")
    assert "is not of the type that it takes" in found.cause.message


def test_any_op_is_one_that_fits():
    found = outcome("match length(_(x) as inner)\n replace length(echo(inner.type(x)))")
    assert found.status == "passed", outcome_text(found)


@settings(max_examples=10)
@given(st.data())
def test_the_strategy_serves_a_users_own_test(data):
    sound = rules(RIGHT[0])
    case = data.draw(cases(sound))
    assert_equivalent(case, sound.apply(case.graph()))


@given(
    st.recursive(
        st.one_of(
            st.none(),
            st.integers(),
            st.floats(allow_nan=False),
            st.text(),
            st.binary(),
            st.dates(),
            st.fractions(),
            st.sampled_from(Way),
            st.builds(Point, st.just(1.0), st.just(2.0)),
        ),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers(), inner),
    )
)
def test_values_come_back_from_json_as_they_were(value):
    codec = Codec([Way, Point])
    assert repr(codec.decoded(json.loads(json.dumps(codec.encoded(value))))) == repr(value)


def test_a_saved_file_can_name_only_the_ops_own_classes():
    with pytest.raises(ValueError, match="have no Popen"):
        Codec([Way]).decoded({"class": "Popen", "fields": {"dict": []}})
