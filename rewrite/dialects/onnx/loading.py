"""Why onnxruntime may refuse to load a result."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from importlib.util import find_spec

from onnx import GraphProto, ModelProto, ValueInfoProto, helper

from rewrite.dialects.onnx.control_flow import outputs_of
from rewrite.dialects.onnx.dtypes import declared_type, encode_type
from rewrite.dialects.onnx.inference import Inference, lone_node
from rewrite.dialects.onnx.schemas import Opsets, kind_name, port, split_type, standard_domains
from rewrite.dialects.onnx.session import CannotRun, Session
from rewrite.dialects.onnx.writer import least_ir_version
from rewrite.errors import did_you_mean
from rewrite.ir.graph import Graph, Op
from rewrite.ir.op_spec import Attr, OpSpec
from rewrite.ir.types import Dim, TensorType

_ALWAYS_LOADS = 12


def missing_kernels(graph: Graph, opsets: Opsets) -> Iterator[str]:
    """For a model whose opset was raised. Kernels for the newest forms of ops come late."""
    if find_spec("onnxruntime") is None:
        return
    opset = opsets.versions[""]
    if opset > _ALWAYS_LOADS and not _loads_opset(opset):
        yield f"the installed onnxruntime cannot load a model of opset {opset}"
        return
    samples: dict[tuple[str | None, ...], Op] = {}
    for op in graph:
        known = None if "." in op.type or op.blocks else opsets.spec(op.type)
        if known and op.type != "Constant":
            dtypes = [value.type.dtype for value in op.operands if value]
            if None not in dtypes:
                samples.setdefault((op.type, *dtypes), op)
    lacking = (
        op for op in samples.values() if "NOT_IMPLEMENTED" in _load_error(_alone(op, opsets), opset)
    )
    for op in lacking:
        yield f"onnxruntime has no CPU kernel for {op} in opset {opset}; try a lower `opset`"


@cache
def runtime_ops(domain: str) -> Mapping[str, OpSpec]:
    """Those of a domain that onnxruntime adds to the standard, such as com.microsoft."""
    if domain in standard_domains() or find_spec("onnxruntime") is None:
        return {}
    from rewrite.dialects.onnx.runner import schemas_in

    return {
        f"{domain}.{name}": OpSpec(
            [port(*formal) for formal in schema["inputs"]],
            [port(*formal) for formal in schema["outputs"]],
            {label: Attr(kind_name(kind), None, needed) for label, kind, needed in schema["attrs"]},
        )
        for name, schema in schemas_in(domain).items()
    }


def undefined_ops(graph: Graph, functions: Collection[str]) -> Iterator[str]:
    """Of the types that only the rules have brought into the model."""
    for op_type, ops in graph.by_type.items():
        domain = split_type(op_type)[0]
        if not ops or domain in standard_domains() or op_type in functions:
            continue
        if domain.startswith("com.microsoft") and find_spec("onnxruntime") is None:
            continue
        if all(op.native is None and op.changed for op in ops) and op_type not in runtime_ops(
            domain
        ):
            hint = did_you_mean(op_type, [*runtime_ops(domain), *functions])
            yield (
                f"the model has no function {op_type}, and onnxruntime no such op; "
                + (hint or "`extract` makes a function, and a custom op needs its library")
            )


def incomplete_interface(graph: Graph) -> Iterator[str]:
    root = graph.root
    if not root.outputs():
        yield "the model has no output left"
    for variable in (v for v in root.variables.values() if v.is_input or v.is_output):
        types = declared_type(variable), root.value_before(variable, None).type
        if all(each.shape is None and "(" not in (each.dtype or "") for each in types):
            yield f"the rank of {variable.name} is not known, as the format asks; `set` its `shape`"


def faulty_bodies(graph: Graph, inference: Inference, opset: int) -> Iterator[str]:
    """A runtime checks bodies that never run too, and knows more of their shapes than before."""
    causes: dict[Op, Op] = {}
    for op in graph if inference.misjudged else ():
        sources = (causes.get(value.producer) for value in op.reads() if value.producer)
        if cause := op if op in inference.misjudged else next(filter(None, sources), None):
            causes[op] = cause
    for op in (op for op in graph if op.blocks):
        if op.type == "If" and op in causes:  # It makes its results at their inferred sizes.
            yield f"onnxruntime may infer a wrong shape for {causes[op]}, and then fail in {op}"
        if any(map(inference.cannot_run, op.blocks)):
            yield f"a body of {op} does not fit its shapes, so onnxruntime may refuse the model"
        elif op.type == "If" and opset < 11:
            shapes = ([value.type.shape for value in outputs_of(body)] for body in op.blocks)
            if any(map(_conflict, *shapes)):
                yield f"the branches of {op} differ in shape, which needs `opset` 11 or later"


def _conflict(one: Sequence[Dim] | None, other: Sequence[Dim] | None) -> bool:
    if one is None or other is None:
        return False
    pairs = zip(one, other, strict=False)
    return len(one) != len(other) or any(type(a) is type(b) is int and a != b for a, b in pairs)


@cache
def _loads_opset(opset: int) -> bool:
    node = helper.make_node("Constant", [], ["y"], value_float=0.0)
    return not _load_error(
        GraphProto(name="probe", node=[node], output=[ValueInfoProto(name="y")]), opset
    )


def _alone(op: Op, opsets: Opsets) -> GraphProto:
    node = lone_node(op, opsets)
    graph = GraphProto(name="probe", node=[node])
    for name, value in zip(node.input, op.operands, strict=True):
        if value is not None:
            graph.input.add(name=name, type=encode_type(TensorType(value.type.dtype)))
    for name in filter(None, node.output):
        graph.output.add(name=name)
    return graph


def _load_error(graph: GraphProto, opset: int) -> str:
    imports = [helper.make_opsetid("", opset)]
    try:
        Session(ModelProto(ir_version=least_ir_version(opset), opset_import=imports, graph=graph))
    except CannotRun as error:
        return str(error)
    return ""
