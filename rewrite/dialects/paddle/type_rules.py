"""The result types of Paddle's common ops, so that most rules need no Paddle."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from attrs import evolve

from rewrite.dialects.paddle.variables import VarType, var_type
from rewrite.ir.graph import Op

_Shape: TypeAlias = tuple[int | None, ...]
#: Gives the type of `Out`, or of several ports. It raises where it cannot tell.
_Rule: TypeAlias = Callable[[Op], VarType | Mapping[str, VarType]]

#: For each op, its rule and the operand ports that the rule allows for.
_RULES: dict[str, tuple[_Rule, frozenset[str]]] = {}


def result_types(op: Op) -> Mapping[str, Sequence[VarType]] | None:
    """By port. None if there is no rule, or an operand such as `ShapeTensor` overrules it."""
    rule, allowed = _RULES.get(op.type, (None, frozenset()))
    if rule is None or any(op.input(p) for p in op.operand_ports or () if p not in allowed):
        return None
    try:
        found = rule(op)
    except (LookupError, TypeError, ValueError, ArithmeticError):
        return None
    types = {"Out": found} if isinstance(found, VarType) else dict(found)
    if op.output("XShape"):
        types["XShape"] = evolve(_type(op), shape=(0, *_shape(op)))
    return {port: [type] * len(op.output(port)) for port, type in types.items()}


def _rule(op_types: str, ports: str = "X") -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(op_types.split(), (rule, frozenset(ports.split()))))
        return rule

    return register


def _types(op: Op, port: str) -> list[VarType]:
    return [var_type(value.variable) for value in op.input(port) if value]


def _type(op: Op, port: str = "X") -> VarType:
    return _types(op, port)[0]


def _shape(op: Op, port: str = "X") -> _Shape:
    return _known(_type(op, port).shape)


def _known(shape: _Shape | None) -> _Shape:
    if shape is None:
        raise ValueError("the rank is not known")
    return shape


def _dims(sizes: Sequence[int]) -> _Shape:
    return tuple(None if size < 0 else size for size in sizes)


def _size(dims: Sequence[Any]) -> int | None:
    return None if None in dims else math.prod(dims)


def _broadcast(one: _Shape, other: _Shape, axis: int = -1) -> _Shape:
    short, long = sorted((one, other), key=len)
    start = len(long) - len(short) if axis < 0 else axis
    padded = (1,) * start + short + (1,) * (len(long) - len(short) - start)
    return tuple(
        b if a == 1 or (a is None and b != 1) else a for a, b in zip(long, padded, strict=True)
    )


# Ops that keep the shape


@_rule(
    "assign c_allreduce_max c_allreduce_min c_allreduce_prod c_allreduce_sum c_broadcast "
    "c_identity c_reduce_sum c_sync_calc_stream ceil clip cos erf exp floor gelu increment "
    "leaky_relu log log_softmax merge_selected_rows pow reciprocal relu rsqrt scale sigmoid sign "
    "silu sin softmax sqrt square tanh",
    "X ScaleTensor Min Max FactorTensor",
)
def _like_operand(op: Op) -> VarType:
    return _type(op)


@_rule("cast fill_any_like logical_not")
def _converted(op: Op) -> VarType:
    stated = "bool" if op.type == "logical_not" else op.attr("out_dtype") or op.attr("dtype")
    return evolve(_type(op), dtype=stated) if isinstance(stated, str) else _type(op)


@_rule("sum")
def _sum(op: Op) -> VarType:
    """Sparse rows stay sparse unless a dense tensor is added to them."""
    types = _types(op, "X")
    return next((type for type in types if type.kind == "tensor"), types[0])


@_rule(
    " ".join(f"elementwise_{n}" for n in "add sub mul div max min mod floordiv pow".split()), "X Y"
)
def _arithmetic(op: Op) -> VarType:
    axis = op.attr("axis")
    shape = _broadcast(_shape(op), _shape(op, "Y"), -1 if axis is None else axis)
    return evolve(_type(op), shape=shape)


@_rule(
    "equal not_equal less_than less_equal greater_than greater_equal "
    "logical_and logical_or logical_xor",
    "X Y",
)
def _comparison(op: Op) -> VarType:
    return evolve(_type(op), dtype="bool", shape=_broadcast(_shape(op), _shape(op, "Y")))


@_rule("where", "Condition X Y")
def _where(op: Op) -> VarType:
    return _type(op)


@_rule("write_to_array", "X I")
def _array(op: Op) -> VarType:
    return evolve(_type(op), kind="tensor_array")


# Ops that make a tensor


@_rule("assign_value fill_constant gaussian_random uniform_random", "ValueTensor")
def _filled(op: Op) -> VarType:
    return VarType(op.attr("dtype"), _dims(op.attr("shape")))


@_rule("fill_constant_batch_size_like", "Input")
def _filled_by_batch(op: Op) -> VarType:
    dims = list(_dims(op.attr("shape")))
    dims[op.attr("output_dim_idx")] = _shape(op, "Input")[op.attr("input_dim_idx")]
    return VarType(op.attr("dtype"), tuple(dims))


@_rule("recv_v2", "")
def _received(op: Op) -> VarType:
    return VarType(op.attr("dtype"), _dims(op.attr("out_shape")))


@_rule("range", "Start End Step")
def _range(op: Op) -> VarType:
    return VarType(_type(op, "Start").dtype, (None,))


@_rule("linspace logspace", "Start Stop Num Base")
def _spaced(op: Op) -> VarType:
    return VarType(op.attr("dtype"), (None,))


@_rule("lod_array_length max_sequence_len", "X RankTable")
def _length(op: Op) -> VarType:
    return VarType("i64", (1,))


@_rule("shape", "Input")
def _dims_of(op: Op) -> VarType:
    return VarType("i32", (len(_shape(op, "Input")),))


@_rule("lookup_table lookup_table_v2", "Ids W")
def _lookup(op: Op) -> VarType:
    ids, table = _shape(op, "Ids"), _type(op, "W")
    shape = (*(ids[:-1] if op.type == "lookup_table" else ids), _known(table.shape)[1])
    return VarType(table.dtype, shape, lod_level=_type(op, "Ids").lod_level)


# Ops that change the shape


def _reshaped(op: Op, dims: Sequence[int | None]) -> VarType:
    """Sequences stay only where the first dim does."""
    source = _type(op)
    keeps_rows = dims and _shape(op)[:1] == (dims[0],)
    return VarType(source.dtype, tuple(dims), lod_level=source.lod_level if keeps_rows else 0)


@_rule("reshape2", "X Shape")
def _reshape(op: Op) -> VarType:
    source, target = _shape(op), op.attr("shape")
    if op.input("Shape") and not target:
        return VarType(_type(op).dtype, (None,) * _shape(op, "Shape")[0])  # type: ignore[operator]
    dims = [source[at] if size == 0 else size for at, size in enumerate(target)]
    if target.count(-1) == 1 and not op.input("Shape"):
        whole = _size(source)
        dims[target.index(-1)] = None if whole is None else whole // -math.prod(dims)  # type: ignore[arg-type]
    return _reshaped(op, [None if dim == -1 else dim for dim in dims])


@_rule("unsqueeze2")
def _unsqueeze(op: Op) -> VarType:
    dims = list(_shape(op))
    for axis in op.attr("axes"):
        dims.insert(axis % (len(dims) + 1), 1)
    return _reshaped(op, dims)


@_rule("transpose2")
def _transpose(op: Op) -> VarType:
    return VarType(_type(op).dtype, tuple(_shape(op)[axis] for axis in op.attr("axis")))


@_rule("concat")
def _concat(op: Op) -> VarType:
    shapes = [_known(type.shape) for type in _types(op, "X")]
    axis, columns = op.attr("axis") % len(shapes[0]), list(zip(*shapes, strict=True))
    dims = [next((dim for dim in column if dim is not None), None) for column in columns]
    dims[axis] = None if None in columns[axis] else sum(columns[axis])
    return evolve(_type(op), shape=tuple(dims))


@_rule("matmul_v2", "X Y")
def _matmul(op: Op) -> VarType:
    left, right = _shape(op), _shape(op, "Y")
    rows = left[-1:] if op.attr("trans_x") else left[-2:-1]
    columns = right[-2:-1] if op.attr("trans_y") else right[-1:]
    shape = _broadcast(left[:-2], right[:-2]) + rows * (len(left) > 1) + columns * (len(right) > 1)
    return VarType(_type(op).dtype, shape)


def _reduced(op: Op, axes: Sequence[int], keep: bool) -> _Shape:
    shape = _shape(op)
    gone = {axis % max(len(shape), 1) for axis in axes} or range(len(shape))
    return tuple(1 if at in gone else dim for at, dim in enumerate(shape) if keep or at not in gone)


@_rule("reduce_max reduce_mean reduce_min reduce_prod reduce_sum")
def _reduction(op: Op) -> VarType:
    dtype, stated = _type(op).dtype, op.attr("out_dtype")
    if op.type == "reduce_sum":
        dtype = stated if isinstance(stated, str) else "i64" if dtype in ("bool", "i32") else dtype
    axes = () if op.attr("reduce_all") else op.attr("dim")
    return VarType(dtype, _reduced(op, axes, op.attr("keep_dim")))


@_rule("arg_max arg_min")
def _position(op: Op) -> VarType:
    dtype, axes = op.attr("dtype"), () if op.attr("flatten") else (op.attr("axis"),)
    return VarType(dtype if dtype == "i32" else "i64", _reduced(op, axes, op.attr("keepdims")))


@_rule("unique")
def _unique(op: Op) -> Mapping[str, VarType]:
    if op.attr("axis"):
        raise ValueError("only the flat form has a rule")
    places = dict.fromkeys(("Index", "Indices", "Counts"), VarType(op.attr("dtype"), (None,)))
    places["Index"] = VarType(op.attr("dtype"), (_size(_shape(op)),))
    return {"Out": VarType(_type(op).dtype, (None,)), **places}
