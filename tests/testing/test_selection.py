import pytest

import rewrite
from rewrite.api import program_of
from rewrite.loading import shipped_pipelines
from rewrite.testing.selection import exemptions, rules_of
from tests.support.tester import outcome_of

RULES = """dialect paddle
note stage = 0

rule plain: relu(X: relu(X: x)) => relu(X: x)
rule helper: abs(X: abs(X: x)) => abs(X: x)
rule sends {
  keep   relu() -> (Out: y)
  insert send_v2(X: y, peer=1)
}
rule marks {
  keep relu() as op
  set  op.stage = 1
}
## Untested: it trades accuracy for speed.
rule rough: tanh(X: x) => x

pipeline local { once plain }
pipeline spread {
  once  plain, helper, marks
  split op by "only"
}
"""


def test_rules_that_mean_nothing_alone_are_told_apart():
    assert exemptions(program_of(rewrite.parse(RULES))) == {
        "helper": "it is a step of spread, which distributes a program",
        "sends": "send_v2 reaches outside the program",
        "marks": "it works with other rules through the note `stage`",
        "rough": "it trades accuracy for speed.",
    }


def test_a_pipeline_selects_its_rules():
    assert rules_of(program_of(rewrite.parse(RULES, pipeline="local"))) == ["plain"]
    assert rules_of(program_of(rewrite.parse(RULES))) == [
        "plain",
        "helper",
        "sends",
        "marks",
        "rough",
    ]


@pytest.mark.parametrize(
    "name", [n for n in shipped_pipelines() if n in ("ps.async", "infer.split")]
)
def test_no_rule_of_a_distributing_pipeline_passes_vacuously(name):
    rules = rewrite.load(name)
    assert set(rules_of(program_of(rules))) <= exemptions(program_of(rules)).keys()


def test_an_op_that_reaches_outside_is_never_run(tmp_path):
    target = tmp_path / "saved"
    rule = f'rule r {{\n keep relu(X: x)\n insert save(X: x, file_path="{target}")\n}}'
    outcome = outcome_of(rule, "paddle", examples=3)
    assert outcome.cause.message.endswith("save reaches outside the program")
    assert not target.exists()
