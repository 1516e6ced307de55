"""Tests rules on graphs that are generated from them.

@given(cases(rules, "gemm"))
def test_gemm(case):
    assert_equivalent(case, rules.apply(case.program))
"""

from rewrite.ir.compat import Port
from rewrite.ir.op_spec import Attr
from rewrite.ir.op_spec import OpSpec as Signature
from rewrite.runtime.base import Failure
from rewrite.testing.case import Case
from rewrite.testing.harness import Harness, Invalid
from rewrite.testing.site import Site
from rewrite.testing.strategies import arrays, assert_equivalent, cases

__all__ = [
    "Attr",
    "Case",
    "Failure",
    "Harness",
    "Invalid",
    "Port",
    "Signature",
    "Site",
    "arrays",
    "assert_equivalent",
    "cases",
]
