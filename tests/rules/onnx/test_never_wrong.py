"""Models on which an optimizer is easily wrong, unloadable or swollen."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import rewrite
from rewrite.dialects.onnx.session import Session
from tests.support.onnx_models import (
    assert_same_outputs,
    census,
    model,
    op_types,
    optimized,
    optimizer,
    random_feeds,
    rules,
)


def looping(state, step, tail="y = Identity(sizes)", head=""):
    return model(f"""(float[n, 2] x) => (float[?] y) <int64 turns = {{3}}, bool go = {{1}},
            int64[1] one = {{1}}, int64 first = {{0}} {head}> {{
        last, sizes = Loop(turns, go, x) <body = step (int64 i, bool c, float[{state}] acc)
                => (bool more, float[?, ?] next, float size) {{
            more = Identity(c) next = {step}
            dims = Shape(acc) width = Gather(dims, one) w = Squeeze(width) size = Cast<to = 1>(w)
        }}>
        {tail} }}""")


def test_loop_state_that_grows_is_not_what_the_body_declares():
    assert "Shape" in op_types(optimized(looping("?, 2", "Concat<axis = 1>(acc, x)")))


def test_loop_state_that_keeps_its_shape_is_known_without_a_declaration():
    assert "Shape" not in op_types(optimized(looping("?, ?", "Tanh(acc)")))


def test_a_stale_shape_is_not_folded():
    tail = "d = Shape(last) y = Cast<to = 1>(d)"
    optimized(looping("?, 2", "Concat<axis = 0>(acc, x)", tail, ", float[1, 2] last"))


def test_a_rule_can_still_read_what_is_declared():
    text = "(float[n] x) => (float[n] y) <float[7] t> { t = local.F(x) y = Neg(t) }"
    rule = "rule r { match Neg(t)\n where t.shape == none and t.declared is f32[7]\n replace t }"
    assert op_types(rules(rule).apply(model(text, imports=', "local" : 1')).program) == ["F"]


def test_a_computed_target_that_is_zero_copies_a_dim():
    before = model("""(float[b, 2, 3] x) => (float[?, ?, ?] y) <int64[1] three = {3},
            int64[1] rest = {-1}> {
        b = Shape<end = 1>(x) target = Concat<axis = 0>(three, b, rest) y = Reshape(x, target) }""")
    assert_same_outputs(before, optimized(before), [{"x": np.zeros((0, 2, 3), np.float32)}])


def test_each_overload_of_a_function_has_its_own_shape():
    before = model(
        """(float[2, 3] x) => (int64[2] y, int64[2] z) {
            t = l.F:turned(x) y = Shape(t) u = l.F(x) z = Shape(u) }
        <domain: "l", overload: "turned", opset_import: ["" : 18]> F (a) => (b) { b = Transpose(a) }
        <domain: "l", opset_import: ["" : 18]> F (a) => (b) { b = Relu(a) }""",
        imports=', "l" : 1',
    )
    assert "Shape" not in op_types(optimized(before))


@pytest.mark.parametrize("condition", ["Equal(dim, one)", "Less(peak, zero)"])
def test_a_branch_that_no_longer_fits_goes(condition):
    before = model(f"""(float[n, 12] x) => (float[?] y) <int64[1] one = {{1}}, float zero = {{0}},
            int64[2] rest = {{3, 4}}, int64[1] flat = {{-1}}> {{
        lead = Shape<end = 1>(x) target = Concat<axis = 0>(lead, rest) r = Reshape(x, target)
        dims = Shape(r) dim = Gather(dims, one) a = Abs(x) peak = ReduceMax<keepdims = 0>(a)
        single = {condition}
        t = If(single) <then_branch = p () => (float[] u) {{ u = Squeeze(r, one) }},
                        else_branch = q () => (float[] v) <float k = {{2}}> {{ v = Mul(r, k) }}>
        y = Reshape(t, flat) }}""")
    assert "If" not in op_types(optimized(before))


def test_an_inlined_branch_keeps_its_own_branches_and_drops_names_that_clash():
    before = model("""(float[2] x, bool c) => (float[2] y) <bool yes = {1}> {
        [same] a = Exp(x)
        y = If(yes) <then_branch = p () => (float[2] u) <float k = {2}> {
            [same] s = Sin(a)
            u = If(c) <then_branch = r () => (float[2] m) { m = Mul(s, k) },
                       else_branch = t () => (float[2] n) { n = Add(s, x) }>
        }, else_branch = q () => (float[2] v) { v = Neg(a) }> }""")
    assert census(optimized(before)) == dict.fromkeys(["Exp", "Sin", "If", "Mul", "Add"], 1)


def test_declarations_that_the_result_would_contradict_go():
    before = model("""(float[-1, 12] x) => (float[-1, -1, -1] y) <int64[2] rest = {3, 4},
            float[1, 4, 4] r> {
        n = Shape<end = 1>(x) target = Concat<axis = 0>(n, rest) r = Reshape(x, target)
        y = Relu(r) }""")
    after = optimizer().apply(before).program
    onnx.checker.check_model(after, full_check=True)
    assert_same_outputs(before, after, [{"x": np.ones((2, 12), np.float32)}])


def test_twins_that_identity_cannot_copy_both_stay():
    maps = "seq(map(int64, float))"
    twin = "ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1]>(x)"
    text = f"(float[1, 2] x) => ({maps} a, {maps} b) {{ a = {twin} b = {twin} }}"
    after = optimizer().apply(model(text, imports=', "ai.onnx.ml" : 1')).program
    assert op_types(after) == ["ZipMap"] * 2


@pytest.mark.parametrize("params", [{}, {"opset": 18}])
def test_the_weights_of_ir_3_are_constants_in_its_bodies_too(params):
    before = model(
        """(float[2] x, bool c, float[2] w) => (float[2] y) <float[2] w = {1, 2}> {
        n = Neg(w) t = Add(x, n)
        y = If(c) <then_branch = p (float[2] k) => (float[2] u) <float[2] k = {3, 4}> {
            u = Mul(t, k) }, else_branch = q () => (float[2] v) { v = Identity(t) }> }""",
        opset=8,
    )
    before.ir_version = 3
    assert rules().apply(before).program == before
    after = optimizer().apply(before, params).program
    onnx.checker.check_model(after, full_check=True)
    assert "Neg" not in op_types(after)
    feeds = [{"x": np.ones(2, np.float32), "c": np.array(c)} for c in (True, False)]
    assert_same_outputs(before, after, feeds)


def test_sizes_and_sparse_indices_stay_out_of_the_side_file(tmp_path):
    parts = ", ".join(f"p{i}" for i in range(200))
    text = f"""(float[2, 4] x) => (float[2, 1] y) {{ t = MatMul(x, w) u = Add(t, s)
        kept = Identity(sizes) {parts} = Split<axis = 1>(u, kept) y = Max({parts}) }}"""
    before = model(text, w=(4, 200), sizes=np.ones(200, np.int64))
    onnx.save(before, tmp_path / "in.onnx", save_as_external_data=True)
    before = onnx.load(tmp_path / "in.onnx", load_external_data=False)
    values, indices = np.ones(200, np.float32), np.c_[np.zeros(200), np.arange(200)].astype(int)
    tensors = numpy_helper.from_array(values, "s"), numpy_helper.from_array(indices)
    before.graph.sparse_initializer.append(helper.make_sparse_tensor(*tensors, [1, 200]))
    (tmp_path / "in.onnx").write_bytes(before.SerializeToString())
    optimizer().apply(tmp_path / "in.onnx").save(tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx")
    assert_same_outputs(tmp_path / "in.onnx", tmp_path / "out.onnx", [random_feeds(before, 0)])


def test_the_folding_budget_is_for_the_whole_model():
    body = " ".join(f"f{i} = ConstantOfShape(s{i}) y{i} = Max(x, f{i})" for i in range(30))
    outputs = ", ".join(f"float[{500 + i}] y{i}" for i in range(30))
    shapes = {f"s{i}": np.array([500 + i]) for i in range(30)}
    before = model(f"(float x) => ({outputs}) {{ {body} }}", **shapes)
    after = optimized(before)
    assert 0 < census(after)["ConstantOfShape"] < 30
    assert after.ByteSize() <= 5 * before.ByteSize()
    assert "ConstantOfShape" not in op_types(optimized(before, max_folded_bytes=1 << 20))


def test_a_tied_weight_is_stored_once():
    text = """(int64[2] ids, float[2, 8] x) => (float[2, 8] rows, float[2, 50] y) {
        rows = Gather(w, ids) t = Transpose(w) r = Relu(t) y = MatMul(x, r) }"""
    assert [each.name for each in optimized(model(text, w=(50, 8))).graph.initializer] == ["w"]


def test_each_quantization_pair_stays():
    pair = "q{0} = QuantizeLinear(w, k) d{0} = DequantizeLinear(q{0}, k) y{0} = MatMul(x, d{0})"
    outputs = "float[2, 2] y0, float[2, 2] y1"
    text = f"(float[2, 2] x) => ({outputs}) {{ {pair.format(0)} {pair.format(1)} }}"
    found = census(optimized(model(text, w=(2, 2), k=np.float32(0.1))))
    assert found["QuantizeLinear"] == found["DequantizeLinear"] == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_wholly_masked_row_keeps_its_result(dtype):
    kind, low = {np.float32: "float", np.float16: "float16"}[dtype], np.finfo(dtype).min
    inputs = f"{kind}[1, 2, 4, 2] q, {kind}[1, 2, 2, 3] kt, {kind}[1, 2, 3, 2] v, {kind}[4, 3] mask"
    body = "s = MatMul(q, kt) t = Add(s, mask) p = Softmax(t) y = MatMul(p, v)"
    before = model(f"({inputs}) => ({kind}[1, 2, 4, 2] y) {{ {body} }}", 23)
    after = optimizer().apply(before).program
    assert "Attention" in op_types(after)
    mask = np.array([[low] * 3, [-np.inf] * 3, [low, -np.inf, low], [0, low, 0]], dtype)
    feeds = {name: x / 3 for name, x in random_feeds(before, 0).items()} | {"mask": mask}
    wanted, got = (Session(each).run(feeds)[0] for each in (before, after))
    np.testing.assert_allclose(got, wanted, atol=1e-5 if dtype is np.float32 else 2e-2)


@pytest.mark.parametrize("scales", [[0.6, 0.6], [0.6, 1.7], [2.5, 1.5]])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_raising_a_resize_keeps_the_pixels_for_any_scales(scales, mode):
    body = f'y = Resize<mode = "{mode}">(x, s)'
    before = model(f"(float[1, 1, 5, 5] x, float[4] s) => (float[?, ?, ?, ?] y) {{ {body} }}", 10)
    feeds = random_feeds(before, 0) | {"s": np.float32([1, 1, *scales])}
    assert_same_outputs(before, rules().apply(before, {"opset": 23}).program, [feeds])


def test_raising_a_softmax_keeps_it_running_on_an_empty_input():
    before = model(
        "(float[b, 1, t, 1] x) => (float[?, ?, ?, ?] y) { y = Softmax<axis = 2>(x) }", 11
    )
    feeds = [{"x": np.ones(shape, np.float32)} for shape in ([2, 1, 0, 1], [0, 1, 2, 1])]
    assert_same_outputs(before, rules().apply(before, {"opset": 23}).program, feeds)
    with pytest.raises(rewrite.RewriteError, match=r"Softmax\(x\) -> \(y\) may get an empty input"):
        rules().apply(before, {"opset": 13})


def test_raising_reaches_into_bodies_and_past_what_they_capture():
    before = model(
        """(float[2, 3, 4] x, bool c) => (float[?, ?, ?] y) { s = Softmax(x)
        y = If(c) <then_branch = a () => (float[?, ?, ?] p) { p = ReduceMean<axes = [1]>(s) },
                   else_branch = b () => (float[?, ?, ?] q) { q = ReduceMax<axes = [1]>(s) }> }""",
        12,
    )
    optimized(before, opset=23)


def test_a_raised_op_without_a_kernel_is_named():
    before = model("(float[n] x) => (float[n] y) { y = RandomNormalLike(x) }", 15)
    (warning,) = rules().apply(before, {"opset": 23}).log
    assert "no CPU kernel for RandomNormalLike(x)" in warning.reason
    assert not rules().apply(before, {"opset": 21}).log


def test_a_loop_that_never_runs_keeps_the_shape_of_its_empty_result():
    before = model("""(float[2, 3] x, int64[2] dims, int64 n) => (float[?, ?, ?] y) {
        go = Constant<value = bool {1}>()
        y = Loop(n, go) <body = step (int64 i, bool c) => (bool more, float[2, 3] z) {
            more = Identity(c) z = Reshape(x, dims)
        }> }""")
    feeds = {"x": np.ones((2, 3), np.float32), "dims": np.array([2, 3]), "n": np.array(0)}
    assert Session(optimizer().apply(before).program).run(feeds)[0].shape == (0, 2, 3)


def test_group_normalization_is_raised_to_a_scale_for_each_channel():
    before = model(
        """(float[n, 4, 3] x) => (float[n, 4, 3] y) <float[2] s = {2, 3}, float[2] b = {5, 7}> {
        y = GroupNormalization<num_groups = 2>(x, s, b) }""",
        18,
    )
    after = optimizer().apply(before, {"opset": 21}).program
    assert_same_outputs(before, after, [random_feeds(before, 0)])


@pytest.mark.parametrize(
    "nodes",
    [
        """a = Conv(x, w) b = BatchNormalization(a, s, s, s, s)
           d = Conv(b, w) y = BatchNormalization(d, s, s, s, s)""",
        """y = If(c) <then_branch = a () => (float[?, ?, ?] p) {
                t = Transpose<perm = [1, 0, 2]>(w) p = Conv(x, t) },
            else_branch = b () => (float[?, ?, ?] q) { q = Conv(x, w) }>""",
    ],
)
def test_a_weight_is_not_copied_for_each_reader(nodes):
    before = model(f"(float[1, 32, 4] x, bool c) => (float[1, 32, 4] y) {{ {nodes} }}")
    for name, shape in (("w", (32, 32, 1)), ("s", (32,))):
        data = np.random.default_rng(0).uniform(0.5, 1, shape).astype(np.float32)
        before.graph.initializer.append(numpy_helper.from_array(data, name))
    assert optimizer().apply(before).program.ByteSize() < 1.2 * before.ByteSize()
