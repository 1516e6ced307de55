"""Every shipped rule is tested from its own text, unless it means nothing alone."""

from functools import cache

import pytest

import rewrite
from rewrite.api import program_of
from rewrite.loading import shipped_pipelines
from rewrite.testing.report import outcome_text
from rewrite.testing.selection import exemptions, rules_of
from rewrite.testing.tester import Options, try_rule

loaded = cache(rewrite.load)
ONNX_RULES = rules_of(program_of(loaded("onnx.optimize")))


def assert_passes(rules, name):
    outcome = try_rule(program_of(rules), name, Options(seed=0, examples=20))
    assert outcome.status == "passed", outcome_text(outcome)


@pytest.mark.parametrize("name", ONNX_RULES)
def test_an_onnx_rule_keeps_the_results(name):
    assert_passes(loaded("onnx.optimize"), name)


@pytest.mark.parametrize("pipeline", [p for p in shipped_pipelines() if p != "onnx.optimize"])
def test_each_other_rule_passes_or_is_part_of_a_distribution(pipeline):
    rules = rewrite.load(pipeline)
    exempt = exemptions(program_of(rules))
    assert rules_of(program_of(rules))
    for name in set(rules_of(program_of(rules))) - exempt.keys():
        assert_passes(rules, name)
