"""Training programs as users build them, for passes that are checked by `--verify`."""

import warnings
from contextlib import nullcontext

import paddle
from paddle import nn, optimizer, static
from paddle.nn import functional as F

paddle.enable_static()

WORDS, WIDTH, LENGTH, CLASSES = 11, 8, 4, 3


def on(stage):
    return static.device_guard(f"gpu:{stage}")


def weight(name, *shape):
    return static.create_parameter(list(shape), "float32", name=name)


def dense(h, name, width):
    return paddle.matmul(h, weight(f"{name}.w", h.shape[-1], width)) + weight(f"{name}.b", width)


def tagger(stages=3):
    """Tied embeddings, a value that skips a stage, dropout, global-norm clipping and AdamW."""
    with on(0):
        words, table = static.data("words", [-1, LENGTH], "int64"), weight("table", WORDS, WIDTH)
        first = F.embedding(words, table)
        h = F.gelu(dense(first, "in", 2 * WIDTH))
    with on(stages // 2):
        h = F.dropout(nn.LayerNorm(WIDTH)(dense(h, "mix", WIDTH)), 0.2)
    with on(stages - 1):
        logits = paddle.matmul(h + first, table, transpose_y=True)
        loss = F.softmax_with_cross_entropy(logits, static.data("tags", [-1, LENGTH, 1], "int64"))
        loss = paddle.mean(loss)
    optimizer.AdamW(0.01, grad_clip=nn.ClipGradByGlobalNorm(0.2)).minimize(loss)


def pictures():
    """A fixed batch size, batch norm, a frozen weight, momentum and weight decay."""
    with on(0):
        h = nn.Conv2D(2, 4, 3, padding=1, bias_attr=False)(static.data("image", [4, 2, 6, 6]))
        h = F.max_pool2d(F.relu(nn.BatchNorm2D(4)(h)), 2)
    with on(1):
        frozen = static.create_parameter([36], "float32", attr=paddle.ParamAttr(trainable=False))
        logits = dense(paddle.reshape(h, [4, 36]) * frozen, "head", CLASSES)
        loss = F.softmax_with_cross_entropy(logits, static.data("class", [4, 1], "int64"))
        loss = paddle.mean(loss)
    optimizer.Momentum(optimizer.lr.StepDecay(0.05, 2), 0.9, weight_decay=0.01).minimize(loss)


def regression(reduce=paddle.mean, finish=None, staged=True):
    h = static.data("x", [-1, WIDTH])
    for stage in range(2):
        with on(stage) if staged else nullcontext():
            h = paddle.tanh(dense(h, f"fc{stage}", WIDTH))
    with on(1) if staged else nullcontext():
        loss = reduce(paddle.square(h - static.data("y", [-1, WIDTH])))
    (finish or optimizer.SGD(0.1)).minimize(loss)


def averaged():
    """Paddle gives the forward role to the counters of these, and to the logged norm."""
    regression(finish=paddle.incubate.LookAhead(optimizer.SGD(0.1), k=2))
    static.ExponentialMovingAverage(0.9).update()
    paddle.sum(paddle.square(static.default_main_program().global_block().var("fc1.w@GRAD")))


def clicks(rows=50, finish=None):
    """Two slots in one table, a sequence with padding in another, and an integer label."""

    def embedding(ids, name, **options):
        attr = paddle.ParamAttr(name)
        return static.nn.sparse_embedding(ids, [rows, 5], param_attr=attr, **options)

    slots = [embedding(static.data(name, [-1, 1], "int64"), "items") for name in ("seen", "shown")]
    query = embedding(static.data("query", [-1, 1], "int64", lod_level=1), "words", padding_idx=0)
    h = paddle.concat([slots[0] * slots[1], static.nn.sequence_pool(query, "sum")], axis=1)
    logits = dense(paddle.tanh(dense(h, "fc", WIDTH)), "head", CLASSES)
    loss = F.softmax_with_cross_entropy(logits, static.data("action", [-1, 1], "int64"))
    (finish or optimizer.SGD(0.3)).minimize(paddle.mean(loss))


def saved(model, folder, *arguments, **options):
    programs = {"main": static.Program(), "startup": static.Program()}
    quietly = warnings.catch_warnings(action="ignore")
    with quietly, static.program_guard(*programs.values()), paddle.utils.unique_name.guard():
        model(*arguments, **options)
    folder.mkdir(parents=True, exist_ok=True)
    for name, program in programs.items():
        (folder / f"{name}.pdmodel").write_bytes(program.desc.serialize_to_string())
    return folder
