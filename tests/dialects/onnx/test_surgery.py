"""Names, the interface and local functions, as rules change them."""

import numpy as np
import onnx
import pytest

import rewrite
from rewrite.dialects.onnx.session import Session
from tests.support.onnx_models import assert_same_outputs, checked, model, op_types, rules

X = np.float32([[1, -2, 3], [-4, 5, 6]])


def chain(dims="2, 3"):
    body = "[first] t = Mul(x, w) [second] u = Neg(t) [third] y = Relu(u)"
    return model(f"(float[{dims}] x, float[1] spare) => (float[{dims}] y) {{ {body} }}", w=(3,))


def changed(before, clauses):
    result = rules(f"pipeline p {{ once r }}\nrule r {{\n{clauses}\n}}").apply(before)
    assert [event.reason for event in result.log if event.kind != "fired"] == []
    onnx.checker.check_model(result.program, full_check=True)
    return result.program


def refusal(before, clauses):
    result = rules(f"rule r {{\n{clauses}\n}}").apply(before)
    assert result.program.graph == before.graph
    (event,) = result.log
    return event.reason


def names(infos):
    return [each.name for each in infos]


def dims(info):
    return [d.dim_param or d.dim_value or None for d in info.type.tensor_type.shape.dim]


def run(made, **feeds):
    return Session(made).run(feeds)


def test_a_node_is_picked_and_renamed_by_name():
    after = changed(chain(), 'keep _(...) as op\nwhere op.name == "second"\nset op.name = "minus"')
    assert names(after.graph.node) == ["first", "minus", "third"]
    assert not after.graph.node[1].attribute


def test_an_attribute_called_name_comes_first():
    before = model(
        '(float[2] x) => (float[2] y) { [n] y = my.Op<name = "a">(x) }', 18, ', "my" : 1'
    )
    after = changed(before, 'keep _(...) as op\nwhere op.name == "a"\nset op.name = "b"')
    assert (after.graph.node[0].name, after.graph.node[0].attribute[0].s) == ("n", b"b")


def test_new_nodes_inherit_from_what_they_replace():
    before = chain()
    before.graph.node[2].doc_string = "the head"
    before.graph.node[2].metadata_props.add(key="scope", value="model.head")
    text = "rule a: Relu(x) => Max(Abs(Abs(x)), x)\nrule b: Max(a, b) => Min(a, b)"
    nodes = rules(text).apply(before).program.graph.node[2:]
    assert names(nodes) == ["third/Abs", "third/Abs_1", "third"]
    assert {(n.doc_string, n.metadata_props[0].value) for n in nodes} == {
        ("the head", "model.head")
    }


def test_inputs_and_outputs_are_renamed_in_their_order():
    before = chain()
    before.graph.input[0].doc_string = "pixels"
    swap = 'let a, b = [value("x"), value("y")]\nset a.name = "z"\nset b.name = "x"'
    after = changed(before, swap)
    assert (names(after.graph.input), names(after.graph.output)) == (["z", "spare"], ["x"])
    assert after.graph.input[0].doc_string == "pixels"
    assert np.array_equal(run(after, z=X, spare=X[0, :1])[0], run(before, x=X, spare=X[0, :1])[0])


def test_a_branch_reads_a_renamed_value():
    branch = "b () => (float[2] o) { o = Add(x, w) }"
    text = f"(bool c, float[2] x) => (float[2] y) {{ y = If<then_branch = {branch}, "
    before = model(text + f"else_branch = {branch}>(c) }}", w=(2,))
    after = changed(before, 'set value("x").name = "z"\nset value("w").name = "bias"')
    assert names(after.graph.initializer) == ["bias"]
    on = np.array(True)
    assert np.array_equal(run(after, c=on, z=X[0, :2])[0], run(before, c=on, x=X[0, :2])[0])


def test_outputs_are_exposed_and_dropped():
    after = changed(
        chain("n, 3"), 'set value("t").is_output = true\nset value("y").is_output = false'
    )
    assert (names(after.graph.output), dims(after.graph.output[0])) == (["t"], ["n", 3])


def test_an_input_is_added_and_another_dropped():
    after = changed(
        chain(),
        """match Relu(u)
        fresh gain like f32[1] named "gain"
        set gain.is_input = true
        replace Mul(u, gain)
        erase value("spare")""",
    )
    assert names(after.graph.input) == ["x", "gain"]
    assert not run(after, x=X, gain=np.float32([0]))[0].any()


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("2, 3", '["batch", 3]', ["batch", 3]),
        ("n, 3", "[5, 3]", [5, 3]),
        ("2, 3", "[none, 3]", [None, 3]),
    ],
)
def test_the_outputs_follow_an_input_s_new_shape(old, new, shown):
    before = onnx.shape_inference.infer_shapes(chain(old))
    after = changed(before, f'set value("x").shape = {new}')
    assert dims(after.graph.input[0]) == dims(after.graph.output[0]) == shown
    assert run(after, x=np.ones((5, 3), "f"), spare=X[0, :1])[0].shape == (5, 3)


def test_a_dim_that_was_made_dynamic_is_not_folded():
    before = model("(float[2, 3] x) => (int64[2] y) { t = Neg(x) y = Shape(t) }")
    text = """use "optimize.rule"
    rule free { where value("t").shape == [2, 3]\n set value("x").shape = ["n", 3] }
    pipeline p { once free\n run simplify }"""
    after = rewrite.parse("dialect onnx\n" + text, pipeline="p").apply(before).program
    assert run(after, x=np.ones((5, 3), "f"))[0].tolist() == [5, 3]


def test_a_declared_output_shape_proves_nothing():
    text = """rule r { set value("y").shape = [7, 3] }
    pipeline p { once r\n report rows = 1 if value("y").shape[0] == 7 else 0 }"""
    result = rules(text).apply(chain("n, 3"))
    assert (dims(result.program.graph.output[0]), result.meta["rows"]) == ([7, 3], 0)


def test_an_initializer_gets_the_chosen_name():
    after = changed(
        chain(),
        """match Relu(u)
        fresh floor like f32 named "head.floor"
        set floor.const = [0, 1, 2]
        replace Max(u, floor)""",
    )
    assert names(after.graph.initializer) == ["w", "head.floor"]
    assert run(after, x=np.abs(X), spare=X[0, :1])[0].tolist() == [[0, 1, 2]] * 2


def test_an_input_is_frozen_and_a_weight_becomes_an_input():
    after = changed(
        chain(),
        """set value("x").const = full([2, 3], -1.0)
        set value("x").is_input = false
        set value("w").is_input = true""",
    )
    assert names(after.graph.input) == ["spare", "w"]
    assert run(after, spare=X[0, :1], w=np.float32([1, 2, 3]))[0].tolist() == [[1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("clauses", "reason"),
    [
        ('set value("x").name = "t"', "that name is taken"),
        ('set value("x").is_input = false', "has no contents"),
        ('set value("x").const = [1, 2]', "cannot hold f32[2]"),
        ('set value("t").const = 1', "is made elsewhere"),
        ('set value("x").shape = [-1, 3]', "is not negative"),
        ('set value("w").shape = [4]', "cannot be declared as f32[4]"),
        ('set value("y").shape = [2, 3, 1]', "cannot be declared"),
        ("fresh z like f32[1]\nset z.is_output = true", "nothing writes z"),
        ("match Neg(_) as op\ninline op", "not a call of a local function"),
    ],
)
def test_what_would_break_the_model_is_refused(clauses, reason):
    assert reason in refusal(chain(), clauses)


FUNCTIONS = """
<domain: "my", opset_import: ["" : 18]>
Leak <slope: float = 0.25> (x, top) => (y, sign) {
  [twice] a = Neg(x)  b = Neg(a)
  c = LeakyRelu<alpha: float = @slope>(b)
  y = Clip(c, , top)
  sign = Sign(x)
}
<domain: "my", opset_import: ["" : 18, "my" : 1]>
Outer (x) => (y) { t, s = my.Leak<slope = 0.5>(x)  y = Relu(t) }
<domain: "my", opset_import: ["" : 18]>
Unused (x) => (y) { a = Neg(x)  y = Neg(a) }
"""


def calling():
    body = "[one] a, s = my.Leak(x, top) b = my.Outer(a) c = Sub(a, b) y = Add(c, s)"
    text = f"(float[n, 3] x) => (float[n, 3] y) {{ {body} }}" + FUNCTIONS
    return model(text, imports=', "my" : 1', top=np.float32(2))


def test_functions_are_inlined_with_their_attributes_and_then_dropped():
    text = "rule r {\n match _(...) as call\n where is_call(call)\n inline call\n}"
    after = checked(calling(), rules(text).apply(calling()))
    assert names(after.functions) == ["Unused"]
    assert after.graph.node[0].name == "one/twice"
    slopes = [node.attribute[0].f for node in after.graph.node if node.op_type == "LeakyRelu"]
    assert slopes == [0.25, 0.5]


def test_a_function_that_is_still_called_stays():
    text = "rule r {\n match my.Leak(_, _) -> (_, _) as call\n inline call\n}"
    after = checked(calling(), rules(text).apply(calling()))
    assert names(after.functions) == ["Leak", "Outer", "Unused"]


def test_extracted_ops_can_be_inlined_again():
    text = """rule out { match Relu(Neg(_) as a) as b\n extract [a, b] into "Head" }
    rule back { match local.Head(_) as call\n inline call }
    pipeline p { once out, back }"""
    after = checked(chain(), rules(text).apply(chain()))
    assert (op_types(after), names(after.functions)) == (["Mul", "Neg", "Relu"], [])


def test_rules_fire_inside_functions_but_not_on_what_varies_by_call():
    text = """rule twice: Neg(Neg(x)) => x
    rule relu: Relu(x) => Max(x, 0)
    rule unsound: (LeakyRelu | Clip)(x, ...) => x
    pipeline p { on functions { repeat twice, relu, unsound } }"""
    result = rules(text).apply(calling())
    after = checked(calling(), result)
    assert [[node.op_type for node in f.node] for f in after.functions] == [
        ["LeakyRelu", "Clip", "Sign"],
        ["Constant", "Leak", "Max"],
        ["Neg", "Neg"],
    ]
    assert {event.program for event in result.log} == {"function my.Leak", "function my.Outer"}


def test_a_function_knows_only_the_dims_that_all_its_calls_share():
    function = """<domain: "my", opset_import: ["" : 18]>
    Dims (x) => (y) { a = Shape<end = 1>(x) b = Shape<start = 1>(x) y = Add(a, b) }"""
    text = "(float[2, 3] x, float[4, 3] z) => (int64[1] y, int64[1] v) "
    before = model(text + "{ y = my.Dims(x) v = my.Dims(z) }" + function, imports=', "my" : 1')
    text = 'dialect onnx\nuse "optimize.rule"\npipeline p { on functions { run simplify } }'
    after = checked(before, rewrite.parse(text, pipeline="p").apply(before))
    assert [node.op_type for node in after.functions[0].node] == ["Constant", "Shape", "Add"]


def test_an_op_of_another_opset_is_not_inlined():
    function = """<domain: "my", opset_import: ["" : 11]>
    F (x) => (y) { y = Softmax(x) }"""
    text = "(float[2, 3, 4] x) => (float[2, 3, 4] y) { y = my.F(x) }" + function
    before = model(text, imports=', "my" : 1')
    assert "another op in" in refusal(before, "match my.F(_) as call\ninline call")


def test_an_old_model_keeps_its_weights_constant_when_one_becomes_an_input():
    text = "(float[3] x, float[3] v, float[3] w) => (float[3] y) { t = Mul(x, v) y = Add(t, w) }"
    before = model(text, 8, v=(3,), w=(3,))
    before.ir_version = 3
    after = changed(before, 'set value("w").is_input = true')
    assert (after.ir_version, names(after.graph.input)) == (4, ["x", "w"])
    assert_same_outputs(before, after, [{"x": X[0]}])
