import math

import numpy as np
import pytest

from rewrite.dialects.plain import Plain
from rewrite.testing import Failure, Harness, Invalid, Port, Signature
from tests.support.tester import outcome_of


class Maths(Plain):
    pass


Maths.op("add", commutative=True)(lambda a, b: a + b)
Maths.op("sub")(lambda a, b: a - b)
Maths.op("minus", commutative=True)(lambda a, b: a - b)
Maths.op("div")(lambda a, b: a / b)
Maths.op("neg")(lambda a: -a)
Maths.op("root")(lambda a: math.sqrt(a))
Maths.op("larger")(lambda a, b: max(a, b))
Maths.op("total")(lambda *terms: sum(terms))
Maths.op("scale")(lambda a, *, by=1.0, plus=0.0: a * by + plus)
Maths.op("matmul")(np.matmul)
Maths.op("flip")(lambda a: a.T)
Maths.op("show", writes=["screen"])(lambda a: print(a) or a)


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ("add(x, neg(y)) => sub(x, y)", "passed"),
        ("add(x, neg(y)) => sub(y, x)", "failed"),
        ("sub(x, x) => 0", "passed"),
        ("minus(x, 0) => x", "failed"),
        ("neg(neg(x)) => div(x, div(x, x))", "failed"),
        ("add(x, 0) => larger(x, x)", "passed"),
        ("root(larger(x, 0)) => root(x)", "failed"),
        ("total(total(*xs), y) => total(*xs, y)", "passed"),
        ("scale(scale(x, by=a), by=b) => scale(x, by=a * b)", "failed"),
        ("flip(flip(x)) => x", "passed"),
        ("matmul(a, b) => matmul(b, a)", "failed"),
        ("show(x) => x", "failed"),
    ],
)
def test_the_user_s_functions_decide(rule, status):
    outcome = outcome_of(f"rule r: {rule}", "plain", Maths, examples=50)
    assert outcome.status == status, outcome.cause or outcome.fault


def test_an_undeclared_op_is_named():
    outcome = outcome_of("rule r: mystery(x) => x", "plain", Maths, examples=2)
    assert outcome.status == "unfired"
    assert "nothing says how to run mystery" in outcome.cause.message


class BitsHarness(Harness):
    dtypes = ("u8",)

    def signature(self, op_type):
        if op_type not in ("invert", "identity"):
            raise Invalid(f"there is no {op_type}")
        return Signature([Port()])

    def run(self, graph, inputs):
        return [self._once(graph, dict(fed)) for fed in inputs]

    def _once(self, graph, held):
        held |= {n: v.contents for n, v in graph.root.variables.items() if v.contents is not None}
        for op in graph:
            if op.type not in ("invert", "identity"):
                return Failure(f"no kernel for {op.type}", unsupported=True)
            operand = held[op.operands[0].name]
            held[op.results[0].name] = ~operand if op.type == "invert" else operand
        return {variable.name: held[variable.name] for variable in graph.root.outputs()}


class Bits(Plain):
    harness = BitsHarness


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ("invert(invert(x)) => x", "passed"),
        ("invert(invert(x)) => invert(x)", "failed"),
        ("invert(x) => exotic(x)", "skipped"),
    ],
)
def test_a_dialect_brings_its_own_harness(rule, status):
    assert outcome_of(f"rule r: {rule}", "plain", Bits, examples=20).status == status
