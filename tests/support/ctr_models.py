"""Well-known click models, small, and written from `paddle.nn` layers as a user would."""

import paddle
import paddle.nn.functional as F
from paddle import nn, static

from tests.support.recommenders import RATE, ROWS, WIDTH


def table(width=WIDTH, **options):
    return nn.Embedding(ROWS, width, sparse=True, **options)


def mlp(x, *widths, **options):
    for width in widths:
        x = nn.Tanh()(nn.Linear(x.shape[-1], width, **options)(x))
    return x


def click_loss(logit, name="label"):
    return F.binary_cross_entropy_with_logits(logit, static.data(name, [-1, 1]))


def deepfm():
    """All fields in one matrix of int32, read by two tables."""
    fields, dense = static.data("fields", [-1, 5], "int32"), static.data("dense", [-1, 3])
    rows = table()(fields)
    first = table(1)(fields).sum(1)
    second = 0.5 * (rows.sum(1).square() - rows.square().sum(1)).sum(1, keepdim=True)
    deep = nn.Linear(8, 1)(mlp(paddle.concat([rows.flatten(1), dense], 1), 8))
    paddle.optimizer.SGD(RATE).minimize(click_loss(first + second + deep))


def din():
    """One table serves the target, as [B], and the padded history, flattened to [4B]."""
    items = table(padding_idx=0)
    target = items(static.data("target", [-1], "int64"))
    history = static.data("history", [-1, 4], "int64")
    seen = items(history.reshape([-1])).reshape([-1, 4, WIDTH])
    query = target.unsqueeze(1).tile([1, 4, 1])
    scores = nn.Linear(6, 1)(mlp(paddle.concat([seen, query, seen * query], 2), 6))
    interest = (F.softmax(scores, 1) * seen).sum(1)
    logit = nn.Linear(8, 1)(mlp(paddle.concat([interest, target], 1), 8))
    paddle.optimizer.SGD(RATE).minimize(click_loss(logit))


def dlrm():
    """Bags of ids as [B, 3, 2], a table for each field, and tables that learn faster."""
    bags = static.data("bags", [-1, 3, 2], "int64")
    fast = [table(weight_attr=paddle.ParamAttr(learning_rate=2.0)) for _ in range(2)]
    pooled = [fast[0](bags[:, 0]).sum(1), fast[1](bags[:, 1:]).mean([1, 2])]
    bottom = mlp(static.data("dense", [-1, 3]), WIDTH)
    stacked = paddle.stack([bottom, *pooled], 1)
    pairs = paddle.bmm(stacked, stacked.transpose([0, 2, 1])).flatten(1)
    logit = nn.Linear(8, 1)(mlp(paddle.concat([bottom, pairs], 1), 8))
    paddle.optimizer.SGD(RATE).minimize(click_loss(logit))


def mmoe():
    """Two tasks whose gates learn slowly, and ids whose inner dims are not known."""
    words = table()(static.data("words", [-1, -1, -1], "int64")).mean([1, 2])
    x = paddle.concat([words, table()(static.data("user", [-1, 1], "int64")).squeeze(1)], 1)
    experts = paddle.stack([mlp(x, 5) for _ in range(3)], 1)
    losses = []
    for task in ("click_label", "buy_label"):
        gate = F.softmax(nn.Linear(8, 3, weight_attr=paddle.ParamAttr(learning_rate=0.1))(x))
        mixed = (gate.unsqueeze(2) * experts).sum(1)
        losses.append(click_loss(nn.Linear(5, 1)(mixed), task))
    paddle.optimizer.SGD(RATE).minimize(paddle.add_n(losses))


def sequences():
    """Sequences of pairs, sequences of sequences, and negatives that all examples share."""
    words = table()
    pairs = words(static.data("pairs", [-1, 2], "int64", lod_level=1))
    nested = words(static.data("nested", [-1, 1], "int64", lod_level=2))
    pool = static.nn.sequence_pool
    x = pool(pairs, "sum").sum(1) + pool(pool(nested, "average"), "sum").sum(1)
    shared = words(static.data("negatives", [5], "int64"))
    logit = paddle.matmul(x, shared, transpose_y=True).mean(1, keepdim=True) + nn.Linear(4, 1)(x)
    paddle.optimizer.SGD(RATE).minimize(click_loss(logit))
