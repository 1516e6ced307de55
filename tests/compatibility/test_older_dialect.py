"""A dialect that overrides only the hooks of release 0.1."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, find, settings

import rewrite
from rewrite.dialects.onnx import Onnx
from rewrite.ir.dialect import Dialect, Schema
from rewrite.testing import Failure, Harness, Port, Signature, assert_equivalent, cases

KERNELS = {"neg": np.negative, "abs": np.abs, "move": np.copy}


class Tester(Harness):
    __test__ = False

    def signature(self, op_type):
        return Signature([Port("x", kin="U")], [Port("y", kin="U")])

    def run(self, graph, inputs):
        found = []
        for fed in inputs:
            held = {n: v.contents for n, v in graph.root.variables.items()} | fed
            for op in graph:
                held[op.results[0].name] = KERNELS[op.type](held[op.operands[0].name])
            found.append({v.name: held[v.name] for v in graph.root.outputs()} or Failure("empty"))
        return found


class Older(Dialect):
    name, suffix, copy_op, harness = "older", ".old", "move", Tester

    @classmethod
    def read(cls, source, options):
        raise NotImplementedError

    def write(self, graph):
        return graph

    def files(self, graph, path):
        return {path: " ".join(op.type for op in graph).encode()}

    def schema(self, op_type):
        return Schema(("x",), ("y",), ["fast"], fewest_inputs=1)

    def differences(self, before, after):
        return [f"{before.read_text()} became {after.read_text()}"]

    def objection(self, op):
        return "it is too fast" if op.attrs.get("fast") else None


def parsed(rule):
    return rewrite.parse(f"dialect older\nrule r: {rule}", dialect=Older)


def test_its_schema_is_checked_against():
    (warning,) = parsed("neg(x, fats=1) => x").warnings
    assert warning.hint == "did you mean `fast`?"


def test_its_harness_builds_and_runs_cases():
    right, wrong = parsed("neg(neg(x)) => x"), parsed("neg(neg(x)) => abs(x)")

    def is_caught(case):
        assert_equivalent(case, right.apply(case.program))
        try:
            assert_equivalent(case, wrong.apply(case.program))
        except AssertionError:
            return True

    assert "neg" in repr(find(cases(wrong), is_caught, settings=settings(phases=[Phase.generate])))


@pytest.fixture
def program(tmp_path):
    (tmp_path / "in.graph").write_text("neg(x) -> (y)")
    return tmp_path / "in.graph"


def test_its_objection_refuses_a_firing(program):
    assert parsed("neg(x) => abs(x, fast=1)").apply(program).log[0].reason == "it is too fast"


def test_its_differences_are_those_of_verify(program, monkeypatch, capsys):
    from rewrite.cli import main

    monkeypatch.setattr("rewrite.loading.dialect_named", lambda name, span: Older)
    monkeypatch.chdir(program.parent)
    Path("r.rule").write_text("dialect older\nrule r: neg(x) => abs(x)")
    assert main(["apply", "r.rule", "in.graph", "-o", "out.old", "--verify"]) == 1
    assert "neg became abs" in capsys.readouterr().err


def test_a_subclass_of_a_shipped_dialect_can_build_on_its_schema():
    class Wider(Onnx):
        def schema(self, op_type):
            own = super().schema(op_type)
            return Schema(own.inputs, own.outputs, [*own.attrs, "mine"])

    text = "dialect onnx\nrule r: Relu(x, mine=1) => x"
    assert rewrite.parse(text).warnings
    assert not rewrite.parse(text, dialect=Wider).warnings
