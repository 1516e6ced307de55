import pytest

from rewrite.dialects.onnx import Onnx
from tests.support.onnx_models import model

CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] rest = {-1}, int64[1] two = {2},
                float[8, 9] table = {0}, float[1, 6] stale, float[7] odd>"""


def type_of_last(body, tail=""):
    text = f"(float[b, s, 6] x, bool flag) => (y) {CONSTANTS} {{ {body} }} {tail}"
    graph = Onnx.read(model(text, imports=', "local" : 1'), {})
    return str(graph.root.last_op.results[0].type)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("y = Transpose(x)", "f32[6, s, b]"),
        (
            "d = Shape<end = 2>(x) t = Concat<axis = 0>(d, rest, two) y = Reshape(x, t)",
            "f32[b, s, 3, 2]",
        ),
        ("d = Shape(x) y = Expand(flag, d)", "bool[b, s, 6]"),
        ("d = Shape<start = 1>(x) y = ConstantOfShape(d)", "f32[s, 6]"),
        ("d = Shape<end = 1>(x) y = Slice(table, zero, d, one)", "f32[8, _]"),
        ("d = Shape<end = 1>(x) y = Slice(x, zero, d)", "f32[b, s, 6]"),
        ("d = Shape<end = 1>(x) e = Sub(d, one) y = ConstantOfShape(e)", "f32[_]"),
        ("stale = ReduceMax<keepdims = 0>(x, one) y = Relu(stale)", "f32[b, 6]"),
        ("odd = local.Unknown(x) y = Relu(odd)", "f32[...]"),
        ("a = local.Unknown(x) y = Add(a, x)", "f32[...]"),
        ("a = SequenceConstruct(x, x) y = SequenceAt(a, zero)", "f32[...]"),
        (
            "y = If(flag) <then_branch = p () => (u) { u = Relu(x) },"
            " else_branch = q () => (v) { v = ReduceMax(x, one) }>",
            "f32[b, _, 6]",
        ),
    ],
)
def test_types(body, wanted):
    assert type_of_last(body) == wanted


def test_types_pass_through_local_functions():
    function = '<domain: "local", opset_import: ["" : 18]> Turn (p) => (q) { q = Transpose(p) }'
    assert type_of_last("y = local.Turn(x)", function) == "f32[6, s, b]"


def test_dims_that_are_named_as_unknown_equal_nothing():
    graph = Onnx.read(model('(float["?", "?"] x) => (y) { y = Relu(x) }'), {})
    rows, columns = graph.root.last_op.results[0].type.shape
    assert rows != columns


def test_a_long_chain_needs_no_recursion():
    chain = " ".join(f"d{n + 1} = Add(d{n}, zero)" for n in range(3000))
    assert type_of_last(f"d0 = Shape(x) {chain} y = Reshape(x, d3000)") == "f32[b, s, 6]"
