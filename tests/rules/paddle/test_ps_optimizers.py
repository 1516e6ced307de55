"""What the server cannot reproduce is carried over, or named."""

import paddle
import pytest
from paddle import nn, optimizer, static

import rewrite
from tests.support.machines import assert_same_parameters, train_alone
from tests.support.paddle_programs import built
from tests.support.ps_server import train_with_server
from tests.support.recommenders import RATE, floats, ids, look_up, programs


def model(train, dense_rate=1.0, table_rate=1.0):
    table = nn.Embedding(
        6, 4, sparse=True, weight_attr=paddle.ParamAttr("emb", learning_rate=table_rate)
    )
    head = nn.Linear(4, 1, paddle.ParamAttr("w", learning_rate=dense_rate), "b")
    loss = (head(table(ids("1")).sum(1)) - floats("label", 1)).square().mean()
    train(loss, table.weight, head.weight, head.bias)


def alone(kind, rate=RATE):
    return lambda loss, *_: kind(rate).minimize(loss)


def apart(kind, rate):
    """The bias has an optimizer of its own."""

    def train(loss, *parameters):
        pairs = static.append_backward(loss, parameters)
        optimizer.SGD(RATE).apply_gradients([pair for pair in pairs if pair[0].name != "b"])
        kind(rate).apply_gradients([pair for pair in pairs if pair[0].name == "b"])

    return train


def applied(*arguments, **options):
    main, startup = programs(model, *arguments, **options)
    return main, startup, rewrite.load("ps.async").apply(main, startup=startup)


def warnings(result):
    return [event.reason for event in result.log if event.kind == "warning"]


def test_a_second_sgd_with_another_rate_is_carried_over():
    main, startup, result = applied(apart(optimizer.SGD, RATE / 4), dense_rate=3.0, table_rate=0.5)
    assert not warnings(result)
    assert_same_parameters(train_with_server(main, result, "async"), train_alone(main, startup))


@pytest.mark.parametrize(
    ("train", "options", "words"),
    [
        (apart(optimizer.Adam, RATE), {}, "b has another optimizer than w"),
        (alone(optimizer.Adam), {"dense_rate": 0.1}, "w has a learning rate of its own"),
    ],
)
def test_what_would_train_otherwise_is_refused(train, options, words):
    with pytest.raises(rewrite.RewriteError, match=words):
        applied(train, **options)


def with_average(loss, *_):
    optimizer.SGD(RATE).minimize(loss)
    static.ExponentialMovingAverage(0.5).update()


@pytest.mark.parametrize(
    ("train", "options", "words"),
    [
        (alone(optimizer.Adam), {"table_rate": 0.1}, "emb has a learning rate of its own"),
        (alone(optimizer.Momentum), {}, "trained by momentum, but Paddle's server has only"),
        (alone(optimizer.Adagrad), {}, "emb is trained by adagrad"),
        (with_average, {}, "goes with the optimizer"),
    ],
)
def test_what_the_server_must_be_told_draws_a_warning(train, options, words):
    assert any(words in each for each in warnings(applied(train, **options)[2]))


def test_a_live_programs_scheduler_is_noticed():
    main, _ = built(lambda: model(alone(optimizer.SGD, optimizer.lr.StepDecay(RATE, 2))))
    result = rewrite.load("ps.async").apply(main)
    assert warnings(result) == [
        "the server keeps the first learning rate; it does not follow the scheduler"
    ]
    assert result.program.global_block().has_var("learning_rate_0")


def test_the_batch_can_be_named():
    def body():
        rows = look_up(ids("many")).reshape([-1, 12]).sum(1, keepdim=True)
        optimizer.SGD(RATE).minimize((rows * floats("weight", 1)).mean())

    main, startup = programs(body)
    for name, counted in ((None, ["weight"]), ("many", [])):
        graph = rewrite.load("ps.async").apply(main, {"batch_input": name}, startup=startup).graph
        sizes = [op for op in graph if op.type == "fill_constant_batch_size_like"]
        assert [op.operands[0].name for op in sizes] == counted
    with pytest.raises(rewrite.RewriteError, match="the program reads no wieght"):
        rewrite.load("ps.async").apply(main, {"batch_input": "wieght"})


def test_a_doubtful_batch_input_draws_a_warning():
    def body():
        loss = (look_up(ids("1")).sum(1) * floats("label", 1)).mean()
        optimizer.SGD(RATE).minimize(loss + look_up(ids("many")).mean())

    main, startup = programs(body)
    (warning,) = warnings(rewrite.load("ps.async").apply(main, startup=startup))
    assert "first dim of label" in warning
    named = rewrite.load("ps.async").apply(main, {"batch_input": "label"}, startup=startup)
    assert not warnings(named)


def test_ids_that_are_cut_to_one_row_and_broadcast():
    def body():
        given = ids("1")
        other = nn.Embedding(6, 4, sparse=True, weight_attr="other")
        rows = (look_up(given) + other(given[:1])).sum(1)
        optimizer.SGD(RATE).minimize((rows * floats("label", 1)).mean())

    main, startup = programs(body)
    result = rewrite.load("ps.async").apply(main, startup=startup)
    assert_same_parameters(train_with_server(main, result, "async"), train_alone(main, startup))
