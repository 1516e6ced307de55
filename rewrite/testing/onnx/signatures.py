"""What each op takes, from the `onnx` package or, for its own ops, from onnxruntime."""

from __future__ import annotations

from functools import cache
from typing import Any

from onnx import AttributeProto

from rewrite.dialects.onnx import schemas
from rewrite.dialects.onnx.dtypes import dtype_spelled
from rewrite.sandbox import sandbox
from rewrite.testing.harness import Attr, Port, Signature

#: Those that onnxruntime can be fed with. f32 has kernels for every op, so it is the commonest.
DTYPES = (
    *["f32"] * 13,
    *"i64 i64 i64 i32 i32 i32 f64 f64 f16 f16 bool bool u8 u8 i8 i16 u16 u32 u64".split(),
)
_KINDS = {AttributeProto.INT: "int", AttributeProto.FLOAT: "float", AttributeProto.INTS: "ints"}
#: These choose a precision or a rare dtype, and take a recipe to get right.
_NOT_DRAWN = frozenset(
    "block_size dtype output_datatype output_dtype precision saturate softmax_precision stash_type "
    "consumed_inputs spatial".split()
)


@cache
def _facts(op_type: str, opset: int) -> dict[str, Any]:
    domain, name = schemas.split_type(op_type)
    return sandbox("rewrite.testing.onnx.runner").call("facts", domain, name, opset)  # type: ignore[no-any-return]


@cache
def signature(op_type: str, opset: int) -> Signature | None:
    version = 1 if schemas.split_type(op_type)[0] else opset
    known, facts = schemas.signature(op_type, version), _facts(op_type, version)
    if known is None and "inputs" in facts:
        inputs, outputs = (
            [_port(_parameter(*each), facts["kernels"]) for each in facts[side]]
            for side in ("inputs", "outputs")
        )
        attrs = {n: Attr(_KINDS.get(kind, ""), None, must) for n, kind, must in facts["attrs"]}
        return Signature(inputs, outputs, attrs)
    if known is None or known.schema.deprecated:
        return None
    attrs = {
        name: Attr(
            "" if name in _NOT_DRAWN else _KINDS.get(kind, ""),  # type: ignore[call-overload]
            known.defaults.get(name),
            name in known.required,
        )
        for name, kind in sorted(known.kinds.items())
    }
    inputs, outputs = (
        [_port(each, facts["kernels"]) for each in side] for side in (known.inputs, known.outputs)
    )
    return Signature(inputs, outputs, attrs)


def _parameter(name: str, kin: str, types: list[str], option: str) -> schemas.Parameter:
    dtypes = frozenset(map(dtype_spelled, types))
    return schemas.Parameter(name, kin, dtypes, option == "Optional", option == "Variadic")


def _port(formal: schemas.Parameter, kernels: dict[str, list[str]]) -> Port:
    allowed = [dtype for dtype in DTYPES if dtype in formal.dtypes]
    has_kernel = set(map(dtype_spelled, kernels.get(formal.variable or "", ())))
    if "f32" in has_kernel:
        has_kernel.add("f16")  # The runtime casts around such an op.
    dtypes = [dtype for dtype in allowed if dtype in has_kernel] or allowed
    dtypes = dtypes or sorted(dtype for dtype in formal.dtypes if "(" not in dtype)[:1]
    return Port(formal.name, formal.optional, formal.variadic, tuple(dtypes), formal.variable or "")
