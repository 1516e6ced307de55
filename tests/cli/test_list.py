"""`rewrite list`"""
# ruff: noqa: F811

import json

from rewrite.loading import shipped_pipelines
from tests.support.seeing import cli  # noqa: F401

RULES = """dialect plain
## How much to scale by.
param factor: float = 2.0
param label: str
param unused: int = 0
## Scales.
rule scale: f(x) => g(x, by=factor, label=label)
rule drop: g(x) => x
## The first purpose,
## on two lines.
pipeline one { run inner }
pipeline inner { once scale }
## The second purpose.
pipeline two { once drop }
"""


def test_every_shipped_pipeline_is_listed_with_a_purpose(cli):
    listed = json.loads(cli("list", "--json").out)["pipelines"]
    assert {each["name"] for each in listed} == set(shipped_pipelines())
    assert all(each["purpose"] for each in listed)
    assert "A parameter-server trainer" in cli("list").out.partition("dialect paddle")[2]


def test_a_pipeline_has_only_the_parameters_and_rules_that_it_needs(cli):
    assert cli("list", "r.rule:one", r_rule=RULES).out == (
        "one (dialect plain)\n"
        "  The first purpose, on two lines.\n\n"
        "parameters\n"
        "  factor: float = 2.0\n"
        "      How much to scale by.\n"
        "  label: str (required)\n\n"
        "rules\n"
        "  scale  Scales.\n\n"
        "defined in r.rule\n"
    )


def test_a_file_with_several_pipelines_gives_them_all(cli):
    found = json.loads(cli("list", "r.rule", "--json", r_rule=RULES).out)["pipelines"]
    assert [each["name"] for each in found] == ["one", "inner", "two"]
    assert found[2]["params"] == []


def test_a_file_with_no_pipeline_has_the_options_of_its_dialect(cli):
    said = cli("list", "r.rule", r_rule="dialect onnx\nrule a: Neg(Neg(x)) => x").out
    assert "Repeats its rules" in said
    assert "opset: int" in said


def test_a_misspelt_name_draws_a_suggestion(cli):
    assert "did you mean `ps.async`?" in cli("list", "ps.asynk", status=2).err
