"""Every standard op that onnxruntime has a kernel for can be built and run."""

from onnxruntime.capi import _pybind_state as registry

import rewrite
from rewrite.api import program_of
from rewrite.dialects.onnx.schemas import history
from rewrite.testing.tester import Options, try_rule

RULE = "rule on_{0} {{\n keep {0}(...)\n insert Constant(value_int=1) -> (_unread)\n}}\n"


def test_each_op_is_built():
    kernels = {kernel.op_name for kernel in registry.get_all_opkernel_def() if not kernel.domain}
    ops = sorted(op for op in kernels & history().keys() if not history()[op][-1].deprecated)
    rules = rewrite.parse("dialect onnx\n" + "".join(map(RULE.format, ops)))
    outcomes = [
        try_rule(program_of(rules), f"on_{op}", Options(examples=3, shrink=False)) for op in ops
    ]
    assert len(ops) > 170
    assert {o.rule: str(o.cause or o.fault) for o in outcomes if o.status != "passed"} == {}
