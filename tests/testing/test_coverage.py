"""A pass says which parts of the rule no case went through."""

import rewrite
from rewrite.api import program_of
from rewrite.testing.report import outcome_text
from rewrite.testing.tester import Options, try_rule


def outcome(clauses):
    rules = rewrite.parse(f"dialect onnx\nrule r {{\n{clauses}\n}}")
    found = try_rule(program_of(rules), "r", Options(examples=80))
    assert found.status == "passed", outcome_text(found)
    return found


def unreached(clauses):
    return [each.message for each in outcome(clauses).unreached]


def test_an_alternative_that_a_condition_rules_out():
    clauses = """match Abs(Neg(x) as inner | Relu(Abs(x) | Neg(x)) as inner)
    where inner.type == "Neg"
    replace Abs(x)"""
    assert unreached(clauses) == ["the alternative `Relu(Abs(x) | Neg(x)) as inner`"]
    assert "no case had the alternative `Relu(" in outcome_text(outcome(clauses))


def test_an_op_of_several():
    clauses = 'match Abs((Neg | Abs | Sin)(x) as op)\nwhere op.type != "Sin"\nreplace Abs(x)'
    assert unreached(clauses) == ["the op Sin"]


def test_optional_parts():
    clauses = "match Gemm(Identity(a), b, c?, alpha=k?, **rest)\nwhere not c\n"
    assert unreached(clauses + "replace Gemm(a, b, alpha=k, **rest)") == ["`c?` present"]


def test_branches():
    clauses = """match Neg(Neg(x))
    if x.rank > 20 { replace Abs(x) } else if x.rank > 1 { replace x } else { replace x }"""
    assert unreached(clauses) == ["`x.rank > 20` true"]


def test_a_branch_on_the_opset_is_reached_in_another():
    assert (
        unreached("match Neg(Neg(x))\nif opset < 13 { replace x } else { replace Identity(x) }")
        == []
    )
