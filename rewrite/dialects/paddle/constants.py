"""The contents of the two ops that make constants. Imported on first use, as it needs numpy."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rewrite.ir.equality import is_array
from rewrite.ir.graph import Op, Value
from rewrite.ir.refusal import Refusal
from rewrite.ir.types import DTYPE_OF_NUMPY, DTYPES

#: The dtypes that `assign_value` makes, as the names of its attributes spell them.
_VALUES = {"bool": "bool", "i32": "int32", "i64": "int64", "f32": "fp32", "f64": "fp64"}
#: `fill_constant` reads its text as a 64-bit float.
MOST_FILLED = 2**53

#: The ports whose dtype does not follow the op's data, by their names. The first that fits counts.
_PORT_DTYPES = [
    (r"Cond|[Cc]ondition|FoundInfinite|SkipUpdate|StopUpdate", "bool"),
    (r"(Scale|Beta[12]|Epsilon|Momentum|Factor)Tensor|LearningRate", "f32"),
    (r"(\w*_)?([Ii]ndex|[Ii]ndices|[Ii]ds?)|IndexTensor|SegmentIds|I|\w*Length|Offset", "i64"),
    (
        r"\w*Shape(Tensor(List)?)?|Ax[ei]s(Tensor(List)?)?|\w*Size(Tensor(List)?)|Out_?[Ss]ize|K|"
        r"Num|Seed|Paddings|RoisNum|(Expand|Repeat)Times|(depth|expand_\w+|repeat_times)_tensor|"
        r"(Starts|Ends|Steps|Strides|Sections|Shifts|Offsets|Repeats|MaxLen)Tensor(List)?|Offsets",
        "i32",
    ),
]
#: In the other losses, a label is a number like the prediction.
_CLASS_LABELS = frozenset(
    "accuracy auc bpr_loss c_softmax_with_cross_entropy cross_entropy cross_entropy2 "
    "hierarchical_sigmoid margin_cross_entropy nce nll_loss softmax_with_cross_entropy".split()
)


def contents(op: Op) -> Any:
    dtype, shape = op.attr("dtype"), op.attr("shape")
    if any(op.operands) or dtype not in (*_VALUES, "f16") or type(shape) is not tuple:
        return None
    try:
        if op.type == "assign_value":
            items = op.attr(f"{_VALUES[dtype]}_values") or op.attr("values")
            return np.array(items, DTYPES[dtype][0]).reshape(shape)
        text = op.attr("str_value")
        number = np.float64(text) if text else np.float32(op.attr("value"))
        with np.errstate(invalid="raise", over="ignore"):
            filling = np.array(number).astype(DTYPES[dtype][0])
        return np.broadcast_to(filling, shape)  # A view, so a large table costs nothing.
    except (ValueError, TypeError, KeyError, AttributeError, ArithmeticError):
        return None


def operand(data: Any, op_type: str, port: str, ports: Mapping[str, Sequence[Any]]) -> Any:
    """Plain numbers take the dtype that the port needs, or else that of the op's other data."""
    if is_array(data):
        return _checked(np.asarray(data))
    dtype = _dtype_of_port(op_type, port)
    if port == "Label" and np.asarray(data).dtype.kind == "f":  # A soft label.
        dtype = None
    peers = (
        value.type.dtype
        for name, held in ports.items()
        if name == port or (dtype is None and _dtype_of_port(op_type, name) is None)
        for value in held
        if isinstance(value, Value)
    )
    if op_type == "range" and any(type(held[0]) is float for held in ports.values() if held):
        return converted(data, next(peers, "f32"))
    return converted(data, next((each for each in peers if each in DTYPES), dtype))


def _dtype_of_port(op_type: str, port: str) -> str | None:
    if (port == "Label" and op_type in _CLASS_LABELS) or (op_type, port) == ("one_hot_v2", "X"):
        return "i64"
    if (op_type, port) == ("masked_select", "Mask"):
        return "bool"
    if port == "Scale" and "interp" in op_type:
        return "f32"
    return next((dtype for names, dtype in _PORT_DTYPES if re.fullmatch(names, port)), None)


def converted(data: Any, dtype: str | None) -> Any:
    """Refuses data that the dtype would change, beyond rounding a float."""
    given = np.asarray(data)
    if is_array(data):
        return _checked(given)
    if given.dtype.kind not in "biuf":
        raise Refusal(f"no dtype holds {data!r:.60}")
    if dtype not in DTYPES or dtype in ("token", "string"):
        dtype = {"b": "bool", "f": "f32"}.get(given.dtype.kind, "i64")
    if dtype == "bf16":
        raise Refusal("a rule cannot write a constant of bf16; cast one")
    with np.errstate(all="ignore"):
        array = given.astype(DTYPES[dtype][0])
    rounded = array.dtype.kind in "fc" and np.array_equal(np.isfinite(array), np.isfinite(given))
    # In a list with floats, numpy has rounded a large integer already.
    if not rounded and array.tolist() != np.array(data, object).tolist():
        raise Refusal(
            f"{dtype} cannot hold {given.tolist() if given.size < 9 else 'these numbers'}"
        )
    return _checked(array)


def _checked(array: Any) -> Any:
    dtype = DTYPE_OF_NUMPY.get(array.dtype.name)
    if dtype not in _VALUES and not (array.size == 1 and dtype in ("f16", "i16", "u8")):
        raise TypeError(f"Paddle has no such constants of {array.dtype}")
    return array


def maker(array: Any) -> tuple[str, dict[str, Any]]:
    dtype = DTYPE_OF_NUMPY[array.dtype.name]
    attrs = {"dtype": dtype, "shape": array.shape}
    if array.size == 1 and dtype != "bool" and (dtype != "i64" or abs(array.item()) <= MOST_FILLED):
        return "fill_constant", attrs | {
            "value": float(array.item()),
            "str_value": str(array.item()),
        }
    return "assign_value", attrs | {f"{_VALUES[dtype]}_values": tuple(array.reshape(-1).tolist())}
