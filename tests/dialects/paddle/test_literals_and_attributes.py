import numpy as np
import paddle
import pytest
from paddle import static
from paddle.base.proto import framework_pb2 as pb

from tests.support.machines import desc_of
from tests.support.paddle_programs import built, once, run


@pytest.mark.parametrize(
    ("dtype", "new", "wanted"),
    [
        ("int64", "elementwise_max(X: x, Y: 9223372036854775807)", [2**63 - 1] * 2),
        ("int64", "elementwise_add(X: x, Y: 9007199254740993)", [2**53 + 2, 2**53 + 3]),
        (
            "int64",
            "elementwise_add(X: x, Y: fill_constant(shape=[1], dtype=i64, value=16777217))",
            [2**24 + 2, 2**24 + 3],
        ),
        ("float64", "elementwise_mul(X: x, Y: 0.1)", [0.1, 0.2]),
        (
            "float64",
            "elementwise_mul(X: x, Y: fill_constant(shape=[1], dtype=f64, value=0.1))",
            [0.1, 0.2],
        ),
        ("float32", "gather(X: x, Index: [1, 0])", [2, 1]),
        ("float32", "gather(x, [1, 0])", [2, 1]),
        ("float32", "reshape2(X: x, Shape: [2]) -> (Out: y, XShape: _)", [1, 2]),
        ("float32", "where(Condition: [true, false], X: [7, 7], Y: x)", [7, 2]),
        ("int64", "scale(X: x, ScaleTensor: 3)", [3, 6]),
        ("float32", "masked_select(X: x, Mask: [false, true]) -> (Y: y)", [2]),
        ("float32", "gather_nd(X: x, Index: [[1], [0]])", [2, 1]),
        ("float32", "range(Start: 0, End: 1, Step: 0.5)", [0, 0.5]),
    ],
)
def test_a_literal_keeps_its_value_and_suits_its_port(dtype, new, wanted):
    main, y = built(lambda: static.data("x", [2], dtype).abs())
    after = once(main, f"rule r: abs(X: x) -> (Out: y) => {new}").program
    assert run(after, {"x": np.array([1, 2], dtype)}, y).tolist() == wanted


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ("elementwise_add(X: x, Y: 3000000000)", "i32 cannot hold 3000000000"),
        ("elementwise_add(X: x, Y: 3e9)", "i32 cannot hold 3000000000.0"),
        ("elementwise_mul(X: x, Y: 0.5)", "i32 cannot hold 0.5"),
        ("gather(X: x, Index: [0.5])", "i64 cannot hold [0.5]"),
        ("fill_constant(dtype=i64, value=9007199254740993)", "would round"),
        ("fill_constant(dtype=i32, value=3000000000)", "i32 cannot hold 3000000000"),
        ("gather(X: x, Index: [9007199254740993, 1.0])", "i64 cannot hold"),
        ("scale(X: x, bias=16777217)", "would round `bias`"),
        ("cast(X: x, out_dtype=i32)", "needs `in_dtype`"),
    ],
)
def test_a_literal_that_would_change_is_refused(new, reason):
    main, _ = built(lambda: static.data("x", [2], "int32").abs())
    assert reason in once(main, f"rule r: abs(X: x) => {new}").log[0].reason


@pytest.mark.parametrize(
    "rule",
    [
        "rule r { keep fill_constant() as op\n set op.value = 5.5 }",
        'rule r { keep fill_constant() as op\n set op.str_value = "5.5" }',
        "rule r: fill_constant(value=_, **rest) => fill_constant(value=5.5, **rest)",
    ],
)
def test_a_constant_can_be_changed(rule):
    main, y = built(lambda: paddle.full([1], 2.0))
    result = once(main, rule)
    (op,) = result.graph
    assert (op.attr("value"), op.results[0].const.tolist()) == (5.5, [5.5])
    assert run(result.program, {}, y).tolist() == [5.5]


def test_an_attribute_that_an_operand_overrules_cannot_be_set():
    main, _ = built(lambda: paddle.scale(static.data("x", [2]), static.data("k", [1])))
    (event,) = once(main, "rule r { keep scale(...) as op\n set op.scale = 3.0 }").log
    assert "takes `scale` from its operand ScaleTensor" in event.reason


def test_an_extra_attribute_has_the_type_that_paddle_declares():
    main, _ = built(lambda: paddle.nn.Embedding(9, 2)(static.data("x", [2], "int64")).abs())
    rule = """rule r {
      keep   lookup_table_v2(...) -> (Out: y) as op
      set    op.height_sections = [4, 5]
      insert matmul(X: y, Y: y, transpose_Y=true, Scale_x=2) -> (Out: _)
    }"""
    ops = desc_of(once(main.desc.serialize_to_string(), rule).program).blocks[0].ops
    types = {attr.name: attr.type for op in ops for attr in op.attrs}
    assert (types["height_sections"], types["Scale_x"]) == (pb.LONGS, pb.FLOAT)


def saved_by_paddle_2_4():
    main, y = built(lambda: static.setitem(static.data("x", [3]), slice(0, 2), 5.0).abs())
    return main.desc.serialize_to_string(legacy_format=True), y


@pytest.mark.parametrize(
    ("rule", "wanted"),
    [
        ("rule r { keep set_value(values=[5.0]) as op\n set op.values = [7.0] }", [7, 7, 3]),
        (
            "rule r: set_value(Input: x, **all) => set_value(Input: scale(X: x, scale=2), **all)",
            [5, 5, 6],
        ),
        (
            "rule r: abs(X: x) => set_value(Input: x, axes=[0], starts=[0], ends=[1], steps=[1], "
            "shape=[1], values=[9])",
            [9, 5, 3],
        ),
    ],
)
def test_an_op_is_written_in_the_version_that_the_file_states(rule, wanted):
    old, y = saved_by_paddle_2_4()
    new = once(old, rule).program
    assert desc_of(new).op_version_map == desc_of(old).op_version_map
    feed = {"x": np.float32([1, 2, 3])}
    assert run(static.Program.parse_from_string(new), feed, y).tolist() == wanted


def test_an_op_whose_stated_version_is_too_new_is_refused():
    desc = desc_of(saved_by_paddle_2_4()[0])
    desc.op_version_map.pair.add(op_name="assign_value").op_version.version = 1
    (event,) = once(
        desc.SerializeToString(), "rule r: abs(X: x) => elementwise_add(x, [1, 2, 3])"
    ).log
    assert "version 1 of assign_value" in event.reason


def test_a_rule_reads_the_number_that_fill_constant_uses():
    main, y = built(lambda: paddle.full([1], 123456789, "int64"))
    after = once(main, "rule r { keep fill_constant() as op\n set op.value = op.value + 1 }")
    assert run(after.program, {}, y).tolist() == [123456790]
