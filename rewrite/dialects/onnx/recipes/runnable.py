"""Narrows each op's spec to what onnxruntime can run. The runtime also describes its own ops."""

from __future__ import annotations

from functools import cache

from attrs import evolve

from rewrite.dialects.onnx import schemas
from rewrite.dialects.onnx.dtypes import dtype_spelled
from rewrite.dialects.onnx.runtime import RUNNER
from rewrite.ir.op_spec import Attr, OpSpec, Port
from rewrite.runtime.sandbox import sandbox

#: Those that onnxruntime can be fed with. f32 has kernels for every op, so it is the commonest.
DTYPES = (
    *["f32"] * 13,
    *"i64 i64 i64 i32 i32 i32 f64 f64 f16 f16 bool bool u8 u8 i8 i16 u16 u32 u64".split(),
)
#: These choose a precision or a rare dtype, and take a recipe to get right.
_NOT_DRAWN = frozenset(
    "block_size dtype output_datatype output_dtype precision saturate softmax_precision stash_type "
    "consumed_inputs spatial".split()
)


@cache
def runnable_spec(op_type: str, opset: int) -> OpSpec | None:
    domain, name = schemas.split_type(op_type)
    version = 1 if domain else opset
    known, facts = (
        schemas.spec_in(op_type, version),
        sandbox(RUNNER).call("facts", domain, name, version),
    )
    if known is not None and not known.schema.deprecated:
        sides = [known.operands, known.results]
        attrs = {
            name: evolve(attr, kind="") if name in _NOT_DRAWN else attr
            for name, attr in sorted(known.attrs.items())
        }
    elif known is None and "inputs" in facts:
        sides = [[schemas.port(*each) for each in facts[side]] for side in ("inputs", "outputs")]
        attrs = {n: Attr(schemas.kind_name(kind), None, must) for n, kind, must in facts["attrs"]}
    else:
        return None
    operands, results = ([_with_kernels(p, facts["kernels"]) for p in side] for side in sides)
    return OpSpec(operands, results, attrs)


def _with_kernels(port: Port, kernels: dict[str, list[str]]) -> Port:
    allowed = [dtype for dtype in DTYPES if dtype in port.dtypes]
    has_kernel = set(map(dtype_spelled, kernels.get(port.type_var, ())))
    if "f32" in has_kernel:
        has_kernel.add("f16")  # The runtime casts around such an op.
    dtypes = [dtype for dtype in allowed if dtype in has_kernel] or allowed
    return evolve(
        port, dtypes=dtypes or sorted(each for each in port.dtypes if "(" not in each)[:1]
    )
