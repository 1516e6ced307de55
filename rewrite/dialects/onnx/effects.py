"""Which ops may be dropped, merged or folded."""

from __future__ import annotations

from rewrite.dialects.onnx.schemas import Opsets
from rewrite.ir.graph import Op

_RANDOM = frozenset(
    "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike".split()
)
#: `Gradient` reads values by names in its attributes.
_TRAINING = "ai.onnx.preview.training."


def is_random(op: Op) -> bool:
    if op.type != "Dropout":
        return op.type in _RANDOM
    mode = op.operands[2] if len(op.operands) > 2 else None
    in_training = mode is not None and (mode.const is None or bool(mode.const.any()))
    return in_training or op.attr("is_test") == 0


def is_pure(op: Op, opsets: Opsets) -> bool:
    if opsets.spec(op.type) is None or is_random(op) or op.type.startswith(_TRAINING):
        return False
    return not op.blocks or all(is_pure(inner, opsets) for block in op.blocks for inner in block)
