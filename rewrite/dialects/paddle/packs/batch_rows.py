"""Which tensors of a Paddle program are known to have one row for each row of its inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rewrite.ir.graph import Op, Value, Variable

_ROW_BY_ROW = frozenset(
    "abs assign batch_norm c_allreduce_max c_allreduce_sum c_concat c_embedding c_identity c_split "
    "cast clip conv2d cos cumsum depthwise_conv2d dropout elementwise_add elementwise_div "
    "elementwise_max elementwise_min elementwise_mul elementwise_pow elementwise_sub equal erf exp "
    "feed fill_any_like gelu greater_equal greater_than layer_norm leaky_relu less_equal less_than "
    "log log_softmax logical_and logical_not logical_or lookup_table lookup_table_v2 "
    "mp_allreduce_sum not_equal one_hot_v2 pool2d pow read_from_array relu rsqrt scale sigmoid "
    "silu sin softmax sqrt square sum swish tanh where write_to_array".split()
)


def _spares_rows(attribute: str) -> Callable[[Op, Sequence[Any]], bool]:
    def test(op: Op, shape: Sequence[Any]) -> bool:
        axes = op.attr(attribute)
        axes = (axes,) if isinstance(axes, int) else axes
        return isinstance(axes, tuple) and bool(axes) and not {0, -len(shape)} & set(axes)

    return test


def _reshapes_rows(op: Op, shape: Sequence[Any]) -> bool:
    first, *rest = op.attr("shape") or [None]
    known = None not in shape[1:] and min(rest, default=1) > 0
    same_size = known and math.prod(rest) == math.prod(shape[1:])
    return len(op.operands) == 1 and (first == 0 or (first == -1 and same_size))


#: Each test gets the op and the shape of its first operand.
_DEPENDS: dict[str, Callable[[Op, Sequence[Any]], bool]] = {
    "reshape2": _reshapes_rows,
    "transpose2": lambda op, _: op.attr("axis")[:1] == (0,),
    "matmul_v2": lambda op, shape: len(shape) > 2 or (len(shape) == 2 and not op.attr("trans_x")),
    "mul": lambda op, _: True,
    **dict.fromkeys(["arg_max", "concat", "split", "top_k_v2"], _spares_rows("axis")),
    **dict.fromkeys(["slice", "squeeze2", "unsqueeze2"], _spares_rows("axes")),
    **dict.fromkeys(["reduce_max", "reduce_mean", "reduce_sum"], _spares_rows("dim")),
}


def unknown_rows(ops: Iterable[Op]) -> list[str]:
    """The names of the variables whose first dim is open and may not be the batch size.

    It goes by variables, not values, so that it holds on every turn of a loop.
    """
    doubtful: list[Variable] = []
    feeds: dict[Variable, list[Variable]] = {}
    for op in ops:
        results = [value.variable for value in op.results if value and _is_open(value)]
        if not results:
            continue
        sources = [value.variable for value in op.operands if value and _is_open(value)]
        if not (sources or op.type == "feed") or not _keeps_rows(op):
            doubtful += results
        for source in sources:
            feeds.setdefault(source, []).extend(results)
    for variable in doubtful:  # Grows as it is read.
        doubtful += feeds.pop(variable, ())
    return list(dict.fromkeys(variable.name for variable in doubtful))


def _is_open(value: Value) -> bool:
    shape = value.type.shape
    return shape is None or shape[:1] == (None,)


def _keeps_rows(op: Op) -> bool:
    if op.type in _ROW_BY_ROW:
        return True
    first = op.operands[0] if op.operands else None
    if op.type not in _DEPENDS or first is None or first.type.shape is None:
        return False
    return _is_open(first) and _DEPENDS[op.type](op, first.type.shape)
