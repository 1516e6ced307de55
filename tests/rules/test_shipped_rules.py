"""Every shipped rule is tested from its own text, unless it means nothing alone."""

import re
from functools import cache

import pytest

import rewrite
from rewrite.api import program_of
from rewrite.io.files import shipped
from rewrite.loading import shipped_pipelines
from rewrite.testing.report import outcome_text
from rewrite.testing.selection import exemptions, rules_of
from rewrite.testing.tester import Options, try_rule

ONNX_RULES = [
    (path, name)
    for path in sorted((shipped("rules") / "onnx").glob("*.rule"))
    if path.name != "split.rule"
    for name in re.findall(r"^rule (\w+)", path.read_text(), re.M)
]
loaded = cache(rewrite.load)


def assert_passes(rules, name):
    outcome = try_rule(program_of(rules), name, Options(seed=0, examples=20))
    assert outcome.status == "passed", outcome_text(outcome)


@pytest.mark.parametrize(("path", "name"), ONNX_RULES, ids=[name for _, name in ONNX_RULES])
def test_an_onnx_rule_keeps_the_results(path, name):
    assert_passes(loaded(path), name)


@pytest.mark.parametrize("pipeline", [p for p in shipped_pipelines() if p != "onnx.optimize"])
def test_each_other_rule_passes_or_is_part_of_a_distribution(pipeline):
    rules = rewrite.load(pipeline)
    exempt = exemptions(program_of(rules))
    assert rules_of(program_of(rules))
    for name in set(rules_of(program_of(rules))) - exempt.keys():
        assert_passes(rules, name)
