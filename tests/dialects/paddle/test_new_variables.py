"""A variable that a rule makes is declared as Paddle's own builder would declare it."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn, static

import rewrite
from rewrite.dialects.paddle import inference, type_rules
from rewrite.dialects.paddle.ops import declaration
from rewrite.dialects.paddle.variables import var_type
from tests.support.paddle_programs import built, first, once, run
from tests.support.recommenders import Lookup, Model, Stage, Table, build

UNARY = "ceil cos erf exp floor log reciprocal rsqrt sign sin sqrt square tanh assign abs isnan"
ACTIVATIONS = "gelu leaky_relu log_softmax relu sigmoid silu softmax hardswish"
BINARY = (
    "add subtract multiply divide maximum minimum pow equal not_equal less_than less_equal "
    "greater_than greater_equal logical_and logical_or logical_xor"
)


def many_ops(batch):
    x, row = static.data("x", [batch, 3, 4]), static.data("row", [3, 1])
    image, ids = static.data("image", [batch, 2, 6, 6]), static.data("ids", [batch, 2], "int64")
    words, small = static.data("words", [-1, 1], "int64", 1), static.data("n", [batch, 2], "int32")
    index, vector = static.data("index", [2], "int64"), static.data("vector", [4])
    [getattr(paddle, name)(x) for name in UNARY.split()]
    [getattr(F, name)(x) for name in ACTIVATIONS.split()]
    [getattr(paddle, name)(*pair) for name in BINARY.split() for pair in [(x, row), (row, x)]]
    for reduce in (paddle.sum, paddle.mean, paddle.max, paddle.min, paddle.prod):
        reduce(x), reduce(x, [0, -1]), reduce(x, 1, keepdim=True)
    small.sum(1), (x > 0).sum(), ids % ids, ids // ids, paddle.logical_not(x > 0)
    x.argmax(1), x.argmin(-1, keepdim=True, dtype="int32"), x.argmax(), paddle.shape(x)
    x.cast("float64"), paddle.full_like(x, 1, "int32"), paddle.scale(x, 2.0), x.clip(0, 1), x**2
    paddle.where(x > 0, x, x), paddle.add_n([x, x]), paddle.increment(paddle.full([1], 0))
    paddle.rand([2, 3]), paddle.randn([2]), paddle.assign(np.arange(6).reshape(2, 3))
    x.reshape([0, -1]), x.reshape([-1, 2]), x.reshape([0, 2, -1, 2]), x.reshape(paddle.shape(x))
    x.unsqueeze([0, -1]), x.transpose([2, 0, 1]), x.flatten(1), row.squeeze(1)
    paddle.concat([x, x], 0), paddle.concat([x, x], -1), paddle.stack([x, x], 1), x.split(2, 2)
    x @ vector, vector @ vector, paddle.matmul(x, x, True), paddle.matmul(x, x, False, True)
    x[:, 1], x[:, :, 1:3], x.gather(index, 1), x.tile([1, 2, 1]), x.topk(2), x.argsort()
    paddle.unique(ids, True, True, True), F.one_hot(ids, 5), paddle.nonzero(x), x.cumsum(1)
    nn.Conv2D(2, 3, 3)(image), F.max_pool2d(image, 2), nn.LayerNorm(4)(x), F.dropout(x)
    rows = static.nn.sparse_embedding(words, [9, 4])
    static.nn.sequence_pool(paddle.tanh(rows * 2).cast("float64"), "sum")
    static.nn.sequence_pad(rows, paddle.zeros([1])), static.nn.sequence_enumerate(words, 2)
    F.sequence_mask(index, 3, "int32"), static.accuracy(row, static.data("y", [3, 1], "int64"))
    array = paddle.tensor.array_write(x, paddle.zeros([1], "int64"))
    paddle.tensor.array_read(array, paddle.zeros([1], "int64")), paddle.tensor.array_length(array)
    clip = nn.ClipGradByGlobalNorm(1.0)
    table = nn.Embedding(9, 4, sparse=True)
    loss = nn.Linear(4, 2)(table(ids) + table(ids)).mean()
    paddle.optimizer.SGD(0.1, grad_clip=clip).minimize(loss)


def with_new_results(op):
    """A rule that adds a twin of the op."""
    ports = {port: op.output(port) for port in op.result_ports}
    results = ", ".join(
        f'"{port}": [{", ".join(["_"] * len(values))}]' for port, values in ports.items() if values
    )
    anchor = next(filter(None, op.results)).name
    return f"""rule r {{
      let op = value("{anchor}").producer
      insert op.type(*op.inputs, **op.attrs) -> ({results}) after op
    }}"""


@pytest.mark.parametrize("batch", [-1, 5])
def test_a_sweep_over_ops(batch):
    program = built(lambda: many_ops(batch))[0].desc.serialize_to_string()
    graph = rewrite.parse("dialect paddle").apply(program).graph
    faults, by_rule = [], set()
    for op in graph:
        if any(value.previous or value.next for value in op.results if value):
            continue
        (event,) = once(graph, with_new_results(op)).log
        (twin,) = event.made
        by_rule |= {op.type} if type_rules.result_types(op) else set()
        for port in op.result_ports.keys() - declaration(op.type).by_products:
            for old, new in zip(op.output(port), twin.output(port), strict=True):
                if old and var_type(old.variable) != var_type(new.variable):
                    faults.append(
                        f"{op} {port}: {var_type(new.variable)}, not {var_type(old.variable)}"
                    )
    assert not faults, "\n".join(faults)
    assert len(by_rule) > 55


@pytest.fixture
def no_paddle(monkeypatch):
    monkeypatch.setattr(inference, "find_spec", lambda name: None)


def test_the_shipped_passes_need_no_paddle_for_their_types(no_paddle):
    odd = Lookup(Table("a", 2, rate=0.5), layout="flattened", dtype="int32")
    lookups = odd, Lookup(Table("b", 2, tied=True)), Lookup(Table("c", clipped=True), layout="cube")
    main, startup = build(Model((Stage(lookups),), clip="norm"))
    log = rewrite.load("ps.async").apply(main, startup=startup).log
    assert not [event.reason for event in log if "cannot be worked out" in event.reason]


def test_a_type_that_cannot_be_worked_out_draws_a_warning(no_paddle):
    main, _ = built(lambda: static.data("x", [4]).abs())
    *_, warning = once(main, "rule r: abs(X: x) => relu(X: cumsum(X: x))").log
    assert "cumsum gives cumsum_out" in warning.reason and "not installed" in warning.reason


def test_the_op_decides_the_kind_of_a_variable_whose_shape_is_stated():
    def body():
        table = nn.Embedding(10, 4, sparse=True)
        paddle.optimizer.SGD(0.1).minimize(table(static.data("ids", [3], "int64")).mean())

    rule = """rule r {
      keep     sgd(Grad: g) as update
      fresh    half like f32[10, 4]
      insert   scale(X: g, scale=0.5) -> (Out: half) before update
      redirect g to half in update
    }"""
    after = once(built(body)[0], rule).program
    assert after.global_block().var("half").type == paddle.base.core.VarDesc.VarType.SELECTED_ROWS


@pytest.mark.parametrize(("declaration", "name"), [("fresh scope like token", "scope"), ("", "_")])
def test_a_new_branch_runs(declaration, name):
    main, y = built(lambda: static.data("x", [2]).square() + 1)
    rule = f"""rule r {{
      keep   square(...) as op
      {declaration}
      insert conditional_block(Cond: [true], is_scalar_condition=true,
               sub_block=block([op])) -> (Scope: {name})
    }}"""
    after = once(main, rule).program
    assert first(after, "conditional_block")
    assert run(after, {"x": np.float32([2, 3])}, y).tolist() == [5, 10]


def test_a_branch_needs_a_variable_for_its_scopes():
    main, _ = built(lambda: static.data("x", [2]).square())
    rule = """rule r {
      keep   square(...) as op
      insert conditional_block(Cond: [true], sub_block=block([op]))
    }"""
    assert "write `-> (Scope: _)`" in once(main, rule).log[0].reason


@pytest.mark.parametrize(("kept", "kind"), [("true", "fired"), ("false", "refused")])
def test_an_op_may_read_and_write_new_state(kept, kind):
    rule = f"""rule r {{
      fresh  n like f32[1] named "steps"
      set    n.persistable = {kept}
      insert increment(X: n, step=1.0) -> (Out: n)
    }}"""
    (event,) = once(built(lambda: None)[0], rule).log
    assert (event.kind, event.reason) == (kind, "nothing writes steps" * (kind == "refused"))
