import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import parser

import rewrite
from tests.support.toy import applied, ops_text

RULE = """rule r { match Mul(x, Sigmoid(x) as gate) as product
  extract [gate, product] into "SiLU" }"""
MODEL = """<ir_version: 7, opset_import: ["": 13]> g (float[3] x) => (float[3] y) {
  s = Sigmoid(x)  a = Mul(x, s)  t = Sigmoid(a)  b = Mul(a, t)  u = Sigmoid(b)  y = Mul(u, b) }"""


def run(model):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {"x": np.array([-1, 0.5, 2], "f")})[0]


def test_equal_matches_share_an_onnx_function():
    model = parser.parse_model(MODEL)
    result = rewrite.parse(f"dialect onnx\n{RULE}").apply(model)
    onnx.checker.check_model(result.program, full_check=True)
    assert [node.op_type for node in result.program.graph.node] == ["SiLU", "SiLU", "SiLU_1"]
    assert len(result.program.functions) == 2 and "warning" not in {e.kind for e in result.log}
    np.testing.assert_allclose(run(result.program), run(model), rtol=1e-6)


def test_a_call_of_a_function_that_is_not_there_draws_a_warning():
    rules = "dialect onnx\nrule r: Mul(x, Sigmoid(x)) => %s(x)"
    for op, warns in [("local.SiLU", True), ("com.microsoft.QuickGelu", False)]:
        log = rewrite.parse(rules % op).apply(parser.parse_model(MODEL)).log
        assert any(f"has no function {op}" in event.reason for event in log) == warns


def test_inline_undoes_extract():
    rules = """rule out { match neg(inc(_) as a) as b\n extract [a, b] into "both" }
    rule back { match both(x, body=body)\n inline body with x }
    pipeline p { once out\n report seen = [op.type for op in ops]\n once back }"""
    result = applied(rules, "inc(a) -> (t) neg(t) -> (y) add(t, y) -> (z)")
    assert result.meta["seen"] == ["both", "inc", "neg", "add"]
    assert [op.type for op in result.graph] == ["inc", "neg", "add"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("inc(a) -> (t) get(t) -> (u) add(t, u) -> (y)", "cycle"),
        ("inc(a) -> (t) add(t, b) -> (t)", "cannot overwrite"),
    ],
)
def test_what_cannot_be_a_function_is_refused(text, words):
    result = applied('rule r { keep add(inc(_) as a, _) as b\n extract [a, b] into "f" }', text)
    assert "f(" not in ops_text(result.graph)
    assert [e.kind for e in result.log] == ["refused"]
    assert result.log[0].cycle if words == "cycle" else words in result.log[0].reason
