"""ONNX models. Ops, attributes, defaults and shapes come from the `onnx` package."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from onnx import ModelProto

from rewrite.dialects.onnx import attributes, constants, effects, function_bodies, loading, schemas
from rewrite.dialects.onnx.dtypes import declared_type
from rewrite.dialects.onnx.folding import Folder
from rewrite.dialects.onnx.functions import LocalFunctions, key_of_call
from rewrite.dialects.onnx.inference import Inference
from rewrite.dialects.onnx.reader import Reader, imports_of, load_model
from rewrite.dialects.onnx.shapes import nonempty_shapes
from rewrite.dialects.onnx.verifier import verify_op
from rewrite.dialects.onnx.weights import Weights
from rewrite.dialects.onnx.writer import Writer, empty_model
from rewrite.errors import RewriteError
from rewrite.eval.builtins import reads_graph
from rewrite.ir.dialect import Contents, Dialect
from rewrite.ir.graph import NOTHING, Block, Graph, Op, Value, Variable
from rewrite.ir.hand_over import hand_over_faults
from rewrite.ir.op_spec import OpSpec
from rewrite.ir.refusal import Refusal
from rewrite.ir.types import TensorType
from rewrite.ir.unit import Unit

#: Of a program that states none.
DEFAULT_OPSET = 23

_COMMUTATIVE = frozenset(
    "Add And BitwiseAnd BitwiseOr BitwiseXor Equal Max Mean Min Mul Or Sum Xor".split()
)


class Onnx(Dialect):
    name = "onnx"
    suffix = ".onnx"
    single_assignment = True
    infers_types = True
    names_ops = True
    copy_op = "Identity"
    options: ClassVar[Mapping[str, str]] = {"opset": "int"}
    libraries = ("onnx",)
    runtime = "rewrite.dialects.onnx.runtime:OnnxRuntime"
    harness = "rewrite.dialects.onnx.recipes.harness:OnnxHarness"

    def __init__(self, model: ModelProto | None = None, weights: Weights | None = None) -> None:
        self._opsets = schemas.Opsets({"": DEFAULT_OPSET} | (imports_of(model) if model else {}))
        #: All of the model but its main graph's contents.
        self._shell = model or empty_model(self._opsets)
        self._weights = weights or Weights(None)
        self._constants = constants.Constants(self._weights)
        self._local = LocalFunctions(self._shell, self._opsets)
        self._inference = Inference(self._opsets, self._constants, self._local.by_key)
        self._is_raised = self._is_function = False
        self._settings: dict[str, Any] = {"opset": self._opsets.versions[""]}
        if others := {name: version for name, version in self._opsets.versions.items() if name}:
            self._settings["imports"] = others
        self._functions: dict[str, Callable[..., Any]] = {
            "cannot_run": reads_graph(lambda block: self._inference.cannot_run(block)),
            "evaluate": Folder(self._opsets).evaluate,
            "is_call": self._is_call,
            "model_bytes": self._weights.stored_bytes,
            "nonempty_shapes": reads_graph(lambda values: nonempty_shapes(values)),
        }
        self._fields: dict[str, Callable[[Value], Any]] = {
            "is_const": self._constants.has,
            "elements": self._elements,
        }
        self._fields["declared"] = lambda value: declared_type(value.variable)

    @classmethod
    def read(cls, source: Any, options: Mapping[str, Any]) -> Graph:
        weights = Weights(source if isinstance(source, Path) else None)
        model, name = load_model(source, weights)
        earlier = imports_of(model).get("")
        if options.get("opset") is not None:
            from rewrite.dialects.onnx.upgrade import raise_opset

            raise_opset(model, options["opset"], name, weights, lambda old: cls.read(old, {}))
        dialect = cls(model, weights)
        dialect._is_raised = earlier not in (None, imports_of(model).get(""))
        graph = Graph(dialect)
        Reader(name, dialect._opsets, weights).model(model, graph)
        return graph

    @classmethod
    def blank(cls, settings: Mapping[str, Any]) -> Onnx:
        others = settings.get("imports", {})
        if not isinstance(others, Mapping):
            raise RewriteError('`imports` gives each domain\'s version: {"com.example": 1}')
        versions = {"": settings.get("opset", DEFAULT_OPSET), **others}
        for domain, version in versions.items():
            if not isinstance(domain, str) or type(version) is not int or not 0 < version < 2**16:
                raise RewriteError(f"an opset is a positive whole number, not {version!r}")
        return cls(empty_model(schemas.Opsets(versions)))

    def write(self, graph: Graph) -> ModelProto:
        model = Writer(self._opsets).model(graph, self._shell, self._local.needed_by)
        self._weights.embed(model)
        return model

    def files(self, graph: Graph, path: Path) -> Mapping[Path, Contents]:
        writer = Writer(self._opsets, self._weights.stashed)
        model = writer.model(graph, self._shell, self._local.needed_by)
        return self._weights.files(model, path, writer.weight)

    @classmethod
    def programs_in(cls, folder: Path) -> tuple[Path, Path | None]:
        models = list(folder.glob("*.onnx"))
        return (models[0], None) if len(models) == 1 else super().programs_in(folder)

    @classmethod
    def part_faults(
        cls, parts: Mapping[str, Unit], fed: Sequence[str], columns: int | None
    ) -> list[str]:
        return hand_over_faults({name: part.graph for name, part in parts.items()}, fed)

    def settings(self) -> Mapping[str, Any]:
        return self._settings

    # Ops

    def latest_spec(self, op_type: str) -> OpSpec | None:
        versions = schemas.history().get(op_type)
        return schemas.spec_in(op_type, versions[-1].since_version) if versions else None

    def op_name(self, op: Op) -> str:
        return str(getattr(op.native, "name", "")) if op.name is None else op.name

    def cannot_rename(self, variable: Variable) -> str | None:
        header, name = variable.scope.native, variable.name
        for annotation in header.shell.quantization_annotation if header else ():
            others = (entry.value for entry in annotation.quant_parameter_tensor_names)
            if name in (annotation.tensor_name, *others):
                return f"the model's quantization annotations refer to {name}"
        return (
            "the model's training info refers to its names" if self._shell.training_info else None
        )

    def op_types(self) -> Collection[str]:
        return schemas.history().keys()

    def knows(self, op_type: str) -> bool:
        domain = schemas.split_type(op_type)[0]
        return op_type in schemas.history() or domain not in schemas.standard_domains()

    def op_spec(self, op_type: str) -> OpSpec | None:
        return schemas.spec_in_any_opset(op_type)

    def expected_ops(self, op_type: str) -> Mapping[str, OpSpec]:
        return loading.runtime_ops(schemas.split_type(op_type)[0])

    def loop_carried(self, body: Block) -> Sequence[tuple[Variable, Variable]] | None:
        owner, inputs = body.owner, [each for each in body.variables.values() if each.is_input]
        if owner is None or owner.type not in ("Loop", "Scan"):
            return None
        scanned = int(owner.attr("num_scan_inputs") or 0)
        carried = inputs[1:] if owner.type == "Loop" else inputs[: len(inputs) - scanned]
        return list(zip(body.outputs(), carried, strict=False))

    def call_of(self, name: str, body: Block) -> tuple[str, Mapping[str, Any]]:
        if self._is_function:
            raise Refusal("ops cannot be extracted from inside a function")
        return self._local.add(name, body), {}

    def body_of(self, call: Op) -> Block:
        function = self._local.by_key.get(key := key_of_call(call))
        if function is None or self._is_function:
            raise Refusal(f"{call} is not a call of a local function from the main graph")
        self._local.optional |= self._local.reached_from([key])
        reader = Reader(f"the function {call.type}", self._opsets, self._weights)
        return function_bodies.body_of(call, function, self._opsets, reader)

    def function_bodies(self, graph: Graph) -> Generator[tuple[str, Graph], None, None]:
        def read(model: ModelProto) -> Graph:
            dialect = Onnx(model, self._weights)
            dialect._is_function = True
            body = Graph(dialect)
            Reader(f"the function {model.graph.name}", dialect._opsets, self._weights).model(
                model, body
            )
            return body

        return function_bodies.function_graphs(graph, self._local, read)

    def default(self, op: Op, name: str) -> Any:
        known = self._opsets.spec(op.type)
        return known.defaults.get(name) if known else None

    def attribute(self, op_type: str, name: str, value: Any) -> Any:
        known = self._opsets.spec(op_type)
        return attributes.spell(op_type, name, value, known.kinds.get(name) if known else None)

    def is_commutative(self, op: Op) -> bool:
        # Before opset 7, `broadcast` stretched only the second operand.
        return op.type in _COMMUTATIVE and not (op.attrs and op.attrs.get("broadcast"))

    def is_pure(self, op: Op) -> bool:
        return effects.is_pure(op, self._opsets)

    def main_results(self, op: Op) -> Sequence[Value | None]:
        """Optional results that nothing reads, such as Dropout's mask, do not count."""
        results = op.results
        if len(results) > 1 and (known := self._opsets.spec(op.type)):
            spare = zip(known.results[1:], results[1:], strict=False)
            if len(results) <= len(known.results) and all(
                formal.optional and not (value and (value.readers or value.exits))
                for formal, value in spare
            ):
                return results[:1]
        return results

    def verify_op(self, op: Op) -> str | None:
        as_read = op.attrs is NOTHING or isinstance(op.attrs, attributes.StoredAttributes)
        if (as_read and op.native is not None) or op.type in self._local.op_types:
            return None  # The model's own op, which at most reads other values now.
        return verify_op(op, self._opsets)

    def warnings(self, graph: Graph) -> Iterable[str]:
        if graph.changed:
            yield from loading.undefined_ops(graph, self._local.op_types)
        if graph.is_redeclared:
            yield from loading.incomplete_interface(graph)
        if self._is_raised:
            yield from loading.missing_kernels(graph, self._opsets)
        if graph.changed and graph.blocks_made > 1:
            yield from loading.faulty_bodies(graph, self._inference, self._settings["opset"])

    # Values

    def type_of(self, value: Value) -> TensorType:
        return self._inference.type_of(value)

    def update_types(self, changed: Iterable[Op | Value]) -> bool:
        return self._inference.update(changed)

    def stated_type(self, value: Value) -> TensorType:
        """A model is not valid unless its outputs have a rank."""
        dims = declared_type(value.variable).shape
        if value.type.shape is not None or dims is None or not value.exits:
            return value.type
        return TensorType(value.type.dtype, (None,) * len(dims))

    def constant(self, value: Value) -> Any:
        return self._constants.of(value)

    def stored(self, value: Value) -> Any:
        return self._constants.stored(value)

    def stored_bytes(self, graph: Graph) -> int:
        return self._weights.stored_bytes()

    def literal(self, data: Any, op_type: str | None, index: int, beside: Sequence[Any]) -> Any:
        if op_type is None:
            return constants.stand_in(data, beside[0])
        return constants.operand(data, self._opsets.spec(op_type), index, beside)

    def value_fields(self) -> Mapping[str, Callable[[Value], Any]]:
        return self._fields

    def functions(self) -> Mapping[str, Callable[..., Any]]:
        return self._functions

    def _is_call(self, op: Op) -> bool:
        if not isinstance(op, Op):
            raise TypeError("`is_call` takes an op")
        return key_of_call(op) in self._local.by_key

    def _elements(self, value: Value) -> tuple[Any, ...] | None:
        found = self._inference.elements(value)
        return None if found is None else tuple(found.flat)
