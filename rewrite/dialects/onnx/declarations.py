"""Keeps what a model declares from contradicting what a runtime will infer of the result."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache

from onnx import GraphProto, TypeProto, ValueInfoProto

from rewrite.dialects.onnx.attributes import graphs_in
from rewrite.dialects.onnx.dtypes import decode_type, encode_type
from rewrite.ir.types import Symbol, TensorType

#: Before this IR version, every initializer had to be an input too.
FREE_INITIALIZERS = 4


@lru_cache(maxsize=1024)  # A model has many values and few types.
def is_reconciled(declared: bytes, proven: TensorType) -> bool:
    return decode_type(TypeProto.FromString(declared)) == proven


def reconcile(info: ValueInfoProto, proven: TensorType, is_interface: bool) -> None:
    """Drop each dim that is negative or false. Inside the model, also a size that may vary."""
    tensor = info.type.tensor_type
    dims = tensor.shape.dim
    if proven.shape is not None and tensor.HasField("shape") and len(dims) != len(proven.shape):
        del dims[:]
        for _ in proven.shape:
            dims.add()
    for dim, known in zip(dims, proven.shape or [None] * len(dims), strict=False):
        if dim.HasField("dim_value"):
            varies = isinstance(known, Symbol) and not is_interface
            if dim.dim_value < 0 or varies or (isinstance(known, int) and known != dim.dim_value):
                dim.ClearField("dim_value")


def redeclare(info: ValueInfoProto, proven: TensorType) -> None:
    """For an output, once an input has another shape: what is not proven may be stale."""
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        return
    if proven.shape is not None:
        tensor.shape.CopyFrom(encode_type(proven).tensor_type.shape)
        return
    for dim in tensor.shape.dim:
        dim.Clear()


def unlist_initializers(graph: GraphProto, inputs: Collection[str] = ()) -> None:
    """For a model that leaves IR 3. Its weights would turn into inputs, in its bodies too."""
    for each in graphs_in(graph):
        stored = {tensor.name for tensor in each.initializer}.difference(inputs)
        kept = [info for info in each.input if info.name not in stored]
        del each.input[:]
        each.input.extend(kept)
