"""The Paddle programs that the benchmarks rewrite. Each is built in the default programs."""

from contextlib import nullcontext
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import static

WORDS, LENGTH, WIDTH, HEADS = 32, 6, 16, 4


def click_model(slots: int) -> Any:
    """A lookup in one table for each slot, and three dense layers. Returns the loss."""
    features = []
    for slot in range(slots):
        ids = static.data(f"slot{slot}", [-1, 1], "int64")
        rows = static.nn.sparse_embedding(ids, [1_000_001, 9], param_attr="table")
        features.append(paddle.reshape(rows, [-1, 9]))
    x = paddle.concat([*features, static.data("dense", [-1, 13])], axis=1)
    for _ in range(3):
        x = static.nn.fc(x, 400, activation="relu")
    return F.cross_entropy(static.nn.fc(x, 2), static.data("label", [-1, 1], "int64"))


class Transformer:
    def __init__(self, batch: int, has_devices: bool = False) -> None:
        self.batch, self.has_devices, self.stage = batch, has_devices, 0
        #: For `plan.complete`: the batch is split along the mesh's first dim, weights its second.
        self.annotations: dict[str, Any] = {}

    def annotated(self, x: Any, *dims: int) -> Any:
        self.annotations[x.name] = {"mesh": self.stage, "dims_mapping": list(dims)}
        return x

    def linear(self, x: Any, size: int, *dims: int) -> Any:
        weight = self.annotated(static.create_parameter([x.shape[-1], size], "float32"), *dims)
        return paddle.matmul(x, weight) + static.create_parameter([size], "float32", is_bias=True)

    def norm(self, x: Any) -> Any:
        scale, shift = (static.create_parameter([WIDTH], "float32") for _ in range(2))
        return F.layer_norm(x, [WIDTH], scale, shift)

    def layer(self, x: Any) -> Any:
        normed = self.norm(x)
        flat = (self.linear(normed, WIDTH, -1, 1) for _ in "qkv")
        q, k, v = (y.reshape([0, 0, HEADS, WIDTH // HEADS]).transpose([0, 2, 1, 3]) for y in flat)
        shares = F.softmax(paddle.scale(paddle.matmul(q, k, transpose_y=True), 0.5))
        mixed = paddle.matmul(shares, v).transpose([0, 2, 1, 3]).reshape([0, 0, WIDTH])
        x = x + self.linear(mixed, WIDTH, 1, -1)
        return x + self.linear(F.gelu(self.linear(self.norm(x), 4 * WIDTH, -1, 1)), WIDTH, 1, -1)

    def placed(self, stage: int) -> Any:
        self.stage = stage
        return static.device_guard(f"gpu:{stage}") if self.has_devices else nullcontext()

    def in_two_stages(self, layers: int) -> Any:
        with self.placed(0):
            ids = self.annotated(static.data("ids", [self.batch, LENGTH], "int64"), 0, -1)
            x = F.embedding(ids, static.create_parameter([WORDS, WIDTH], "float32"))
        for at in range(layers):
            with self.placed(2 * at // layers):
                x = self.layer(x)
        with self.placed(1):
            return self.linear(self.norm(x), WORDS, -1, -1)


def middle_stage(layers: int) -> None:
    """One stage of three in training, with its transfers and its gradient merge."""
    block, model, shape = (
        static.default_main_program().global_block(),
        Transformer(2),
        [2, 6, WIDTH],
    )

    def received(name: str, ring: int, role: int) -> Any:
        x = block.create_var(name=name, shape=shape, dtype="float32")
        attrs = {"ring_id": ring, "peer": 0, "op_role": role, "out_shape": shape, "dtype": x.dtype}
        block.append_op(type="recv_v2", outputs={"Out": x}, attrs=attrs)
        return x

    def send(x: Any, ring: int, role: int) -> None:
        attrs = {"ring_id": ring, "peer": 1, "op_role": role}
        block.append_op(type="send_v2", inputs={"X": x}, attrs=attrs)

    y = x = received("x", 12, 0)
    x.stop_gradient = False
    for _ in range(layers):
        y = model.layer(y)
    send(y, 13, 0)
    weights = block.all_parameters()
    x_grad, *grads = static.gradients([y], [x, *weights], [received("y_grad", 14, 1)])
    send(x_grad, 15, 1)
    totals = [static.create_global_var(w.shape, 0, "float32", persistable=True) for w in weights]
    for total, grad in zip(totals, grads, strict=True):
        ports = {"inputs": {"X": total, "Y": grad}, "outputs": {"Out": total}}
        block.append_op(type="elementwise_add", **ports, attrs={"op_role": 1})
    paddle.optimizer.SGD(0.1).apply_gradients(list(zip(weights, totals, strict=True)))
