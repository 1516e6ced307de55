import pytest

import rewrite
from rewrite.api import program_of
from rewrite.testing.case import all_nodes
from rewrite.testing.tester import Options, try_rule
from tests.support.tester import loaded, outcome_of


def test_a_counterexample_is_the_smallest_graph():
    rules = loaded("planted/wrong/less_is_not_greater.rule")
    for seed in (1, 2):
        case = try_rule(program_of(rules), "less_is_not_greater", Options(seed)).fault.case
        assert [node.type for node in all_nodes(case.nodes)] == ["Less", "Not"]
        assert {leaf.shape for leaf in case.leaves} == {()}


def test_shrinking_keeps_the_rank_that_the_fault_needs():
    rules = loaded("planted/wrong/transpose_composed_backwards.rule")
    (leaf,) = try_rule(
        program_of(rules), "transpose_composed_backwards", Options(0)
    ).fault.case.leaves
    assert sorted(leaf.shape) == [1, 1, 2]


def test_a_group_shrinks_to_two_members():
    fault = try_rule(program_of(loaded("onnx_wrong.rule")), "share_leaky_relu", Options(3)).fault
    assert [node.type for node in fault.case.nodes] == ["LeakyRelu"] * 2


def test_a_seed_repeats_a_run():
    one, same, other = (outcome_of("rule r: Where(_, x, x) => x", seed=seed) for seed in (4, 4, 5))
    assert repr(one.fault.case) == repr(same.fault.case) != repr(other.fault.case)


def test_a_rule_that_never_fires_names_the_condition_in_its_way():
    rule = "rule r {\n match Neg(x)\n where x.rank > 1 and x.rank < 0\n replace x\n}"
    outcome = outcome_of(rule, examples=3, settings={"opset": 21})
    assert outcome.status == "unfired"
    assert "never fired" in outcome.cause.message
    assert outcome.cause.span.text == "x.rank < 0"


def test_a_rule_whose_every_firing_is_refused_says_why():
    outcome = outcome_of("rule r: Not(x) => Neg(x)", examples=5, settings={"opset": 21})
    assert outcome.status == "unfired"
    assert "does not take bool" in outcome.cause.message


def test_an_op_that_cannot_be_built_is_named():
    outcome = outcome_of("rule r: com.example.Mystery(x) => x", examples=2, settings={"opset": 21})
    assert outcome.status == "unfired"
    assert "cannot build" in outcome.cause.message
    assert "com.example.Mystery" in outcome.cause.message


def test_a_pass_names_the_option_that_it_could_not_build():
    outcome = outcome_of("rule r: (Neg(Neg(x)) | com.example.Mystery(x)) => x", examples=10)
    assert outcome.status == "passed"
    assert "com.example.Mystery" in outcome.gaps[0]


def test_a_missing_kernel_is_a_skip():
    rule = "rule r {\n match Abs(Abs(x))\n where x.dtype == i16\n replace Relu(Abs(x))\n}"
    outcome = outcome_of(rule, examples=8, settings={"opset": 21})
    assert outcome.status == "skipped"
    assert outcome.counts["skipped"] > 0
    assert "Relu" in outcome.cause.message


def test_a_rule_for_older_opsets_is_tried_in_one():
    rule = "rule r: Squeeze(Unsqueeze(x, axes=a), axes=a) => x"
    outcome = outcome_of(rule, examples=5)
    assert (outcome.status, outcome.settings) == ("passed", {"opset": 12})


def test_a_branch_for_an_older_opset_is_tested_in_that():
    rule = (
        "rule r {{\n match Neg(Neg(x))\n if opset >= 13 {{ replace x }} else {{ replace {} }}\n}}"
    )
    assert outcome_of(rule.format("x"), examples=5).also == [{"opset": 12}]
    outcome = outcome_of(rule.format("Abs(x)"), examples=5)
    assert (outcome.status, outcome.settings) == ("failed", {"opset": 12})


def test_the_opset_bears_on_the_verdict():
    """Before opset 13, Softmax works on all the axes from `axis` on."""
    rules = loaded("planted/right/softmax_moves_axis.rule")
    options = Options(settings={"opset": 11}, examples=100, shrink=False)
    assert try_rule(program_of(rules), "softmax_moves_axis", options).status == "failed"


def test_special_values_are_added_only_on_request():
    rule = "rule r: Not(Less(a, b)) => GreaterOrEqual(a, b)"
    assert outcome_of(rule, examples=20).status == "passed"
    assert outcome_of(rule, special_values=True).status == "failed"


def test_an_error_in_the_rule_is_a_fault():
    rule = "rule r {\n match Neg(Neg(x))\n where x.shape[0] > 0\n replace x\n}"
    fault = outcome_of(rule, examples=200).fault
    assert fault.after is None
    assert "<rules>:4" in fault.message


def test_a_division_of_integers_by_zero_is_a_result():
    rule = "rule r {\n match Abs(x)\n where x.dtype == i32\n replace Div(Abs(x), Sub(x, x))\n}"
    assert "does not run" in outcome_of(rule).fault.message


@pytest.mark.parametrize(
    "rule",
    [
        # Each is right but for what stands around the match.
        "match Neg(Neg(x) -> (t))\n redirect t to x\n replace x",
        "keep Relu(x) -> (y)\n where len(x.readers) > 1\n redirect y to x",
    ],
)
def test_neighbours_show_faults(rule):
    assert outcome_of(f"rule r {{\n {rule}\n}}", examples=300).status == "failed"


def test_a_rule_is_fired_once_though_it_would_never_settle():
    assert outcome_of("rule r: Neg(x) => Neg(Neg(Neg(x)))", examples=5).status == "passed"


def test_ops_with_sub_blocks_and_sequences_are_built():
    flipped = "rule r: Loop(n, go, Neg(Neg(x)), body=b) => x"
    assert outcome_of(flipped).status == "failed"
    parts = "SplitToSequence(x, axis=k, keepdims=1)"
    joined = f"rule r: ConcatFromSequence({parts}, axis=k, new_axis={{}}) => x"
    assert outcome_of(joined.format(0), examples=15).status == "passed"
    assert outcome_of(joined.format("_")).status == "failed"


def test_the_runtime_s_own_ops_are_built():
    rule = "rule r: com.microsoft.Gelu(x) => Gelu(x, approximate={})"
    assert outcome_of(rule.format('"none"'), examples=10).status == "passed"
    assert outcome_of(rule.format('"tanh"')).status == "failed"


EXAMPLE = "dialect onnx\ninput x: f32[7, 11]\n{}(x) -> (y)\noutput y\n"
RULE = """dialect onnx
rule r {{
  match   Abs(x)
  where   x.name == "x" and x.size == 77
  replace {}
  example "x.graph"
}}"""


@pytest.mark.parametrize(
    ("op", "new", "status"),
    [("Abs", "Max(x, Neg(x))", "passed"), ("Abs", "x", "failed"), ("Neg", "x", "unfired")],
)
def test_an_example_is_a_case(tmp_path, op, new, status):
    (tmp_path / "x.graph").write_text(EXAMPLE.format(op))
    (tmp_path / "r.rule").write_text(RULE.format(new))
    options = Options(examples=1, settings={"opset": 21}, shrink=False)
    outcome = try_rule(program_of(rewrite.load(tmp_path / "r.rule")), "r", options)
    assert outcome.status == status
    assert (status == "unfired") == ("does not fire on its example" in str(outcome.cause))
