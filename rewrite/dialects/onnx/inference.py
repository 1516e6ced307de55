"""Works out a value's type when a rule asks, from just the ops that lead to it.

A shape is proven from the model's inputs and constants. What the model declares of any other value
gives only the dtype, since a declared shape goes stale when someone makes an input dynamic.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from heapq import heappop, heappush
from itertools import chain, repeat
from typing import Any

import numpy as np
from onnx import FunctionProto, NodeProto, TensorProto, TypeProto, helper, shape_inference

from rewrite.dialects.onnx.attributes import StoredAttributes
from rewrite.dialects.onnx.constants import Constants, maker_of
from rewrite.dialects.onnx.control_flow import Bodies, outputs_of
from rewrite.dialects.onnx.dims import is_opaque
from rewrite.dialects.onnx.disputes import DISPUTES, undisputed
from rewrite.dialects.onnx.dtypes import (
    declared_type,
    decode_type,
    encode_type,
    stored_type,
)
from rewrite.dialects.onnx.elements import FOLLOWED_OPS, elements_of, is_followed, with_symbols
from rewrite.dialects.onnx.functions import Key, key_of_call
from rewrite.dialects.onnx.schemas import Opsets, VersionedSpec, spec_in, split_type
from rewrite.dialects.onnx.shapes import (
    LIKE_FIRST_OPERAND,
    SHAPED_HERE,
    STRICT_OPS,
    symbolic_shape,
)
from rewrite.dialects.onnx.weights import encode_tensor
from rewrite.dialects.onnx.writer import fill_attributes
from rewrite.ir.equality import key_of
from rewrite.ir.graph import Block, Op, Value, Variable
from rewrite.ir.op_spec import port_at
from rewrite.ir.types import UNKNOWN_TYPE, Symbol, TensorType
from rewrite.runtime.arrays import dtype_of

_INDEXES = ("i64", "i32")
#: Their results' shapes depend on the contents of operands that are not short lists of integers.
_SIZED_BY_FLOATS = frozenset({"Resize", "Upsample", "Range", "OneHot"})
#: In a function, where the `onnx` package infers on its own, its word is not enough for these.
_DOUBTED = frozenset({*DISPUTES, "Attention", "If", "Loop", "Scan"})


def lone_node(op: Op, opsets: Opsets) -> NodeProto:
    """The op with its operands named `in0`, `in1`, ... and its results `out0`, ..."""
    domain, name = split_type(op.type)
    inputs = [f"in{at}" if value else "" for at, value in enumerate(op.operands)]
    outputs = [f"out{at}" if value else "" for at, value in enumerate(op.results)]
    node = NodeProto(op_type=name, domain=domain, input=inputs, output=outputs)
    fill_attributes(node, op, opsets)
    return node


def lone_call(op: Op, function: FunctionProto, opsets: Opsets) -> NodeProto:
    """With the function's default attributes spelled out, as the `onnx` package overlooks them."""
    node = lone_node(op, opsets)
    node.overload = function.overload
    node.attribute.extend(each for each in function.attribute_proto if each.name not in op.attrs)
    return node


class Inference:
    def __init__(
        self, opsets: Opsets, constants: Constants, functions: Mapping[Key, FunctionProto]
    ) -> None:
        self._opsets, self._constants = opsets, constants
        self._functions = functions
        #: The ops for which the package, and so a runtime too, infers a size that may be wrong.
        self.misjudged: set[Op] = set()
        self._bodies = Bodies(self._forget)
        #: The ops that the `onnx` package finds to be wrong for their operands.
        self._rejected: set[Op] = set()
        self._imports = [helper.make_opsetid(*each) for each in opsets.versions.items()]
        self._elements: dict[Variable, Any] = {}
        self._answers: dict[Any, tuple[list[TensorType], bool]] = {}

    def type_of(self, value: Value) -> TensorType:
        if value.producer is None and value.variable.scope is value.block:
            return self._given_type(value.variable)
        pending = [value]
        while pending:
            each = pending.pop()
            if each.variable.type is not None:
                continue
            op = each.producer or maker_of(each)
            if op is None:
                each.variable.type = self._given_type(each.variable)
            elif needed := [v for v in _sources(op) if v and v.variable.type is None]:
                pending += (each, *needed)
            else:
                self._infer(op)
        return value.variable.type or UNKNOWN_TYPE

    def _given_type(self, variable: Variable) -> TensorType:
        stored = variable.native
        if variable.contents is not None and not variable.is_input:
            return TensorType(dtype_of(variable.contents), variable.contents.shape)
        if variable.is_input and variable.scope.parent is not None:
            self._bodies.settle(variable.scope)
            return variable.type or UNKNOWN_TYPE
        if stored is None or variable.is_input:
            return with_symbols(declared_type(variable))
        values = stored if isinstance(stored, TensorProto) else stored.values
        return stored_type(values.data_type, tuple(stored.dims[:]))

    def update(self, changed: Iterable[Op | Value]) -> bool:
        """Infers again what follows from these ops and values. Returns whether a type changed."""
        pending: list[tuple[int, int, Op]] = []
        queued: set[Op] = set()

        def queue(ops: Iterable[Op]) -> None:
            for op in map(_outermost, ops):
                if op.alive and op not in queued:
                    queued.add(op)
                    heappush(pending, (op.position, len(queued), op))

        is_redeclared = differs = False
        for each in changed:
            if isinstance(each, Op):
                queue([each])
            else:
                is_redeclared |= each.producer is None
                self._elements.pop(each.variable, None)
                queue([*each.readers, *filter(None, [each.producer])])
        while pending:
            for value in self._inferred_again(heappop(pending)[2], is_redeclared):
                differs = True
                queue(value.readers)
        return differs or is_redeclared

    def _inferred_again(self, op: Op, is_redeclared: bool) -> list[Value]:
        """Returns the results of which something else is now known."""
        for block in op.blocks:
            self._bodies.forget(block)
        old = [(v, v.variable.type, self._elements.pop(v.variable, None)) for v in op.results if v]
        if not any(type for _, type, _ in old):
            return []
        for source in _sources(op):
            if source and source.variable.type is None:
                self.type_of(source)
        for value, type in zip(op.results, self._result_types(op), strict=False):
            if value is not None and (type is not value.variable.type or _is_vague(type)):
                earlier = value.variable.type or TensorType(declared_type(value.variable).dtype)
                if is_redeclared:
                    earlier = TensorType(earlier.dtype)
                value.variable.type = _updated(earlier, type)
        return [
            value
            for value, type, held in old
            if op.type == "Constant"
            or (type is not value.variable.type and type != value.type)
            or (held is not None and held.tolist() != self.elements(value).tolist())
        ]

    def _forget(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            self._elements.pop(variable, None)

    def cannot_run(self, block: Block) -> bool:
        """Whether an op of the block is sure to fail on the shapes that it gets."""
        if not isinstance(block, Block):
            raise TypeError("`cannot_run` takes a block")
        checked = [op for op in block if op.type in STRICT_OPS]
        for op in checked:
            for value in filter(None, op.operands):
                self.type_of(value)
            self._result_types(op)
        return not self._rejected.isdisjoint(checked)

    def elements(self, value: Value) -> Any:
        """A short integer tensor as an array of ints, symbols and Nones; None for any other."""
        if not is_followed(value.type):
            return None
        known, pending = self._elements, [value]
        while pending:
            each = pending[-1]
            op = maker_of(each)
            if each.variable in known:
                pending.pop()
            elif op is None or op.type not in FOLLOWED_OPS:
                contents = self._constants.of(each)
                known[each.variable] = (
                    _unknown(each) if contents is None else contents.astype(object)
                )
            elif needed := [
                v for v in op.operands if v and v.variable not in known and is_followed(v.type)
            ]:
                pending += needed
            else:
                operands = [known.get(v.variable) if v else None for v in op.operands]
                found = elements_of(op, operands, each.type)
                fits = found is not None and found.shape == each.type.shape
                known[each.variable] = found if fits else _unknown(each)
        return known[value.variable]

    def _infer(self, op: Op) -> None:
        for result, type in zip(op.results, self._result_types(op), strict=False):
            if result is not None and result.variable.type is None:
                if type.dtype is None:
                    type = TensorType(declared_type(result.variable).dtype, type.shape)
                result.variable.type = with_symbols(type)

    def _result_types(self, op: Op) -> Sequence[TensorType]:
        if op.blocks:
            return [*self._bodies.result_types(op), *[UNKNOWN_TYPE] * len(op.results)]
        if op.type in LIKE_FIRST_OPERAND and op.operands and op.operands[0]:
            return [op.operands[0].type, *[UNKNOWN_TYPE] * len(op.results)]
        if op.type == "Constant" and len(op.results) == 1 and op.results[0]:
            stored = op.native.attribute if isinstance(op.attrs, StoredAttributes) else ()
            if stored and stored[0].HasField("t"):  # Its contents may lie in a side file.
                return [stored_type(stored[0].t.data_type, tuple(stored[0].t.dims))]
            contents = self._constants.of(op.results[0])
            if contents is not None:
                return [TensorType(dtype_of(contents), contents.shape)]
        types = [value.variable.type if value else None for value in op.operands]
        data: dict[int, Any] = {}
        for at, type in enumerate(types):
            if type and (type.dtype in _INDEXES or op.type in _SIZED_BY_FLOATS):
                contents = self._sizes_in(op.operands[at], op)
                data |= {} if contents is None else {at: contents}
        attrs = key_of(op.attrs) if op.attrs else None
        key: Any = op.type, attrs, *types, key_of(data) if data else None, *map(bool, op.results)
        if self._functions:
            key = key, key_of_call(op)
        answer = self._answers.get(key)
        if answer is None:
            answer = self._answers[key] = self._ask_onnx(op, types, data)
        (self._rejected.add if answer[1] else self._rejected.discard)(op)
        found = undisputed(op, answer[0])
        if found is not answer[0] and op.type != "Slice" and _sizes(found) < _sizes(answer[0]):
            self.misjudged.add(op)
        if op.type in SHAPED_HERE and len(found) == 1 and _is_vague(found[0]):
            return [self._sharpened(op, found[0])]
        return found

    def _sizes_in(self, value: Any, op: Op) -> Any:
        """The operand's contents, if they are known and may bear on a shape."""
        type = value.variable.type or UNKNOWN_TYPE
        if type.dtype in _INDEXES and is_followed(type):
            items = self.elements(value)
            if all(isinstance(item, int) for item in items.flat):
                return items.astype(np.int64 if type.dtype == "i64" else np.int32)
        elif op.type in _SIZED_BY_FLOATS and type.shape is not None and len(type.shape) < 2:
            return self._constants.of(value)
        return None

    def _sharpened(self, op: Op, type: TensorType) -> TensorType:
        """The `onnx` package does not compute with unknown dims."""
        dims = symbolic_shape(op, self.elements)
        if dims is None:
            return type
        if type.shape is not None and len(type.shape) == len(dims):
            pairs = zip(type.shape, dims, strict=True)
            dims = [old if new is None else new for old, new in pairs]
        return TensorType(type.dtype, tuple(dims))

    def _ask_onnx(
        self, op: Op, types: Sequence[TensorType | None], data: Mapping[int, Any]
    ) -> tuple[list[TensorType], bool]:
        """The results' types, and whether the op was rejected."""
        known, function = self._shape_rule(op), self._functions.get(key_of_call(op))
        is_rejected = False
        protos: list[TypeProto | None] = [None] * len(op.results)
        names: dict[Symbol, str] = {}
        given = [
            encode_type(type or UNKNOWN_TYPE, lambda dim: names.setdefault(dim, f"d{len(names)}"))
            for type in types
        ]
        try:
            if any(type is not None and type.dtype is None for type in types):
                pass
            elif known is not None:
                node = lone_node(op, self._opsets)
                found = shape_inference.infer_node_outputs(
                    known.schema,
                    node,
                    {name: proto for name, proto in zip(node.input, given, strict=True) if name},
                    {f"in{at}": encode_tensor(contents) for at, contents in data.items()},
                    opset_imports=self._imports,
                )
                protos = [found.get(name) for name in node.output]
            elif function is not None and len(given) <= len(function.input):
                given += [TypeProto()] * (len(function.input) - len(given))
                attrs = lone_call(op, function, self._opsets).attribute
                inferred = shape_inference.infer_function_output_types(function, given, attrs[:])
                protos[: len(inferred)] = inferred
                if any(node.op_type in _DOUBTED or node.domain for node in function.node):
                    for proto in (each for each in inferred if each.HasField("tensor_type")):
                        proto.tensor_type.ClearField("shape")
        except shape_inference.InferenceError as error:
            is_rejected = "[ShapeInferenceError]" in str(error)
        except Exception:  # Its C++ raises many kinds. An op that it rejects has unknown shapes.
            pass
        symbols = {name: symbol for symbol, name in names.items()}
        decoded = [decode_type(proto, symbols.get) if proto else UNKNOWN_TYPE for proto in protos]
        return [
            type if type.dtype else TensorType(self._constrained_dtype(op, at))
            for at, type in enumerate(decoded)
        ], is_rejected

    def _shape_rule(self, op: Op) -> VersionedSpec | None:
        """Runtimes take a negative axis in any opset, but schemas misread it before opset 11."""
        known, axes = self._opsets.spec(op.type), op.attr("axes")
        if known is None or "." in op.type or self._opsets.version(op.type) >= 11:
            return known
        listed = axes if isinstance(axes, tuple) else [op.attr("axis")]
        if not any(type(axis) is int and axis < 0 for axis in listed):
            return known
        later = spec_in(op.type, 11)
        return later if later is not None and later.kinds == known.kinds else None

    def _constrained_dtype(self, op: Op, index: int) -> str | None:
        known = self._opsets.spec(op.type)
        formal = port_at(known.results, index) if known else None
        if known is None or formal is None:
            return None
        if len(formal.dtypes) == 1:
            return next(iter(formal.dtypes))
        if op.type == "Cast" and op.attr("to") in formal.dtypes:
            return str(op.attr("to"))
        for at, value in enumerate(op.operands):
            peer = port_at(known.operands, at)
            tied = peer and peer.type_var and peer.type_var == formal.type_var
            if tied and value and value.type.dtype is not None:
                return value.type.dtype
        return None


def _unknown(value: Value) -> Any:
    return np.full(value.type.shape, None, object)


def _updated(old: TensorType, new: TensorType) -> TensorType:
    """The result of an op that nothing is known of keeps the type of what it replaces."""
    if new.dtype and not _is_vague(new):
        return new
    dtype = new.dtype or old.dtype
    if new.shape is None:
        return TensorType(dtype, old.shape)
    pairs = zip(new.shape, chain(old.shape or (), repeat(None)), strict=False)
    dims = (was if dim is None and is_opaque(was) else dim for dim, was in pairs)
    return with_symbols(TensorType(dtype, tuple(dims)))


def _outermost(op: Op) -> Op:
    while op.block.owner is not None:
        op = op.block.owner
    return op


def _is_vague(type: TensorType) -> bool:
    return type.shape is None or None in type.shape


def _sizes(types: Sequence[TensorType]) -> int:
    return sum(type(dim) is int for each in types for dim in each.shape or ())


def _sources(op: Op) -> Sequence[Value | None]:
    """A branch's outputs are typed first, to keep the stack shallow. A loop types its own."""
    if op.type == "If":
        return [value for block in op.blocks for value in outputs_of(block)]
    if not op.hidden_reads:
        return op.operands
    return [*op.operands, *(value for value in op.hidden_reads if not value.variable.is_resource)]
