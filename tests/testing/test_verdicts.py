"""Wrong rules get a counterexample, and right ones pass."""

import pytest

from rewrite.api import program_of
from rewrite.testing.tester import Options, try_rule
from tests.support.tester import DATA, loaded, rule_names


def planted(kind):
    return [f"planted/{kind}/{path.name}" for path in sorted(DATA.glob(f"planted/{kind}/*.rule"))]


def written(kind):
    files = (
        f"onnx_{kind}.rule",
        f"paddle_{kind}.rule",
        f"extreme_{kind}.rule",
        f"extreme_{kind}.rule",
    )
    return [(file, name) for file in files for name in rule_names(file)]


def assert_caught(file, name, seed):
    outcome = try_rule(program_of(loaded(file)), name, Options(seed, examples=500, shrink=False))
    assert outcome.status == "failed"
    assert outcome.fault.after is not None, outcome.fault.message


def assert_passed(file, name, seed, examples):
    outcome = try_rule(program_of(loaded(file)), name, Options(seed, examples))
    assert outcome.status == "passed", outcome.cause or outcome.fault.message
    assert outcome.counts["same"] >= examples // 3


@pytest.mark.parametrize("file", planted("wrong"))
def test_a_planted_fault_is_found_under_five_seeds(file):
    for seed in range(5):
        assert_caught(file, *rule_names(file), seed)


@pytest.mark.parametrize("file", planted("right"))
def test_a_planted_right_rule_passes_under_five_seeds(file):
    for seed in range(5):
        assert_passed(file, *rule_names(file), seed, examples=20)


@pytest.mark.parametrize(("file", "name"), written("wrong"))
def test_a_wrong_rule_is_caught(file, name):
    assert_caught(file, name, seed=0)


@pytest.mark.parametrize(("file", "name"), written("right"))
def test_a_right_rule_passes(file, name):
    assert_passed(file, name, seed=0, examples=20)
