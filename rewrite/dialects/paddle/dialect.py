"""What the engine needs to know of Paddle's programs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from rewrite.dialects.paddle import attributes, effects, inference, variables, weights
from rewrite.dialects.paddle.ops import LISTENER, declaration, table
from rewrite.dialects.paddle.reader import Envelope, read_program
from rewrite.dialects.paddle.verifier import verify_op
from rewrite.dialects.paddle.writer import write_program
from rewrite.errors import RewriteError
from rewrite.eval.builtins import reads_graph
from rewrite.io.files import read_bytes
from rewrite.ir.dialect import Contents, Dialect, Effects
from rewrite.ir.graph import Block, Graph, Op, Ports, Value, Variable
from rewrite.ir.op_spec import OpSpec
from rewrite.ir.types import TensorType
from rewrite.ir.unit import Unit

_COMMUTATIVE = frozenset(
    "elementwise_add elementwise_mul elementwise_max elementwise_min equal not_equal "
    "logical_and logical_or logical_xor".split()
)
_HAVE_STR_VALUE = frozenset({"fill_constant", "fill_constant_batch_size_like"})
#: What a live Program holds in Python only.
_LIVE_SETTINGS = ("random_seed", "lr_scheduler")


class Paddle(Dialect):
    name = "paddle"
    suffix = ".pdmodel"
    has_ports = True
    copy_op = "assign"
    inherited: ClassVar[tuple[str, ...]] = ("op_role", "op_device")
    incidental = frozenset({"op_callstack", "op_namescope"})
    other_suffixes = (".pdiparams",)
    libraries = ("paddle",)
    runtime = f"{__package__}.runtime:PaddleRuntime"
    harness = f"{__package__}.harness:PaddleHarness"
    packs: ClassVar[Mapping[str, str]] = {
        name: f"{__package__}.packs.{name}:FUNCTIONS"
        for name in ("plan", "schedules", "shards", "transfers")
    }

    def __init__(self, source: Any = None) -> None:
        self._source = source
        self._envelope = Envelope()
        #: The variables that lie inside each result of a `coalesce_tensor`.
        self._members: dict[Variable, list[Variable]] = {}
        #: By name, the new variables whose type is a guess, and why.
        self._guesses: dict[str, str] = {}
        self._functions: dict[str, Callable[..., Any]] = {
            "draws_random": reads_graph(lambda op: effects.draws_random(op)),
            "has_lr_scheduler": lambda: getattr(source, "lr_scheduler", None) is not None,
        }

    @classmethod
    def recognises(cls, source: Any) -> bool:
        if isinstance(source, Path) and source.suffix.lower() == ".json" and source.is_file():
            with source.open("rb") as opened:  # Paddle 3 saves JSON, and `read` says so.
                return b'"pir"' in opened.read(256)
        return super().recognises(source) or (
            isinstance(source, Path) and source.name == "__model__"
        )

    @classmethod
    def read(cls, source: Any, options: Mapping[str, Any]) -> Graph:
        if isinstance(source, Path):
            data, name = read_bytes(source), str(source)
        elif isinstance(source, bytes):
            data, name = source, "this data"
        elif hasattr(source, "desc") and hasattr(source, "parse_from_string"):
            data, name = source.desc.serialize_to_string(), "this Program"
        else:
            hint = "give a path, a paddle.static.Program, or its bytes"
            raise RewriteError(f"a {type(source).__name__} is not a Paddle program", hint=hint)
        dialect = cls(source)
        graph = Graph(dialect)
        read_program(data, name, graph, dialect._envelope)
        return graph

    def write(self, graph: Graph) -> Any:
        data, source = write_program(graph, self._envelope), self._source
        if source is None or isinstance(source, Path | bytes):
            return data
        program = type(source).parse_from_string(data)
        program._copy_param_info_from(source)  # No public call turns variables into Parameters.
        for name in _LIVE_SETTINGS:
            if hasattr(source, name):
                setattr(program, name, getattr(source, name))
        return program

    def files(self, graph: Graph, path: Path) -> Mapping[Path, Contents]:
        beside = weights.files(self._source, self._envelope, graph, path)
        return {**beside, path: write_program(graph, self._envelope)}

    @classmethod
    def programs_in(cls, folder: Path) -> tuple[Path, Path | None]:
        models = [f for n in ("__model__", "*.pdmodel") for f in folder.glob(n)]
        models = models or [f for f in folder.glob("model") if f.is_file()]
        # Paddle 3's, so that reading it can say what it is.
        models = models or [f for f in folder.glob("*.json") if cls.recognises(f)]
        if len(models) == 1 and models[0].name != "startup.pdmodel":
            return models[0], None
        return super().programs_in(folder)

    @classmethod
    def part_faults(
        cls, parts: Mapping[str, Unit], fed: Sequence[str], columns: int | None
    ) -> list[str]:
        from rewrite.dialects.paddle.parts.check import transfer_faults

        if {"forward", "backward"} <= parts.keys():
            hint = "the check needs a program for each rank"
            raise RewriteError("the folder holds the jobs of one rank", hint=hint)
        startups = {name: part.startup for name, part in parts.items()}
        return transfer_faults({n: part.graph for n, part in parts.items()}, startups, fed, columns)

    def op_types(self) -> Collection[str]:
        return table().keys()

    def op_spec(self, op_type: str) -> OpSpec:
        return declaration(op_type)

    def attribute(self, op_type: str, name: str, value: Any) -> Any:
        if hasattr(value, "tolist"):
            value = tuple(value.reshape(-1).tolist()) if value.ndim else value.item()
        return attributes.spell(name, value)

    def implied_attributes(self, op_type: str, name: str, value: Any) -> Mapping[str, Any]:
        return attributes.twin_of(name, value) if op_type in _HAVE_STR_VALUE else {}

    def is_commutative(self, op: Op) -> bool:
        # With an axis, only the second operand is the one that is aligned.
        return op.type in _COMMUTATIVE and op.attr("axis") in (None, -1)

    def is_pure(self, op: Op) -> bool:
        hidden = op.hidden_reads or op.hidden_writes or op.blocks
        return not hidden and effects.finder(op.type) is None and op.type not in effects.NEEDED

    def effects(self, op: Op) -> Effects | None:
        find = effects.finder(op.type)
        found = None if find is None else find(op)
        if op.type == "coalesce_tensor":
            for fused in filter(None, op.output("FusedOutput")):
                self._members[fused.variable] = [v.variable for v in op.output("Output") if v]
        elif self._members or self._envelope.reads_attribute_variables:
            return self._with_aliases(op, found or Effects())
        return found

    def _with_aliases(self, op: Op, own: Effects) -> Effects | None:
        reads, writes = (
            [member for value in side if value for member in self._members.get(value.variable, ())]
            for side in (op.operands, op.results)
        )
        for value in op.attrs.values():
            if isinstance(value, attributes.VariableNames):
                reads += filter(None, map(op.block.find, value.names))
        found = Effects([*own.reads, *reads], [*own.writes, *writes])
        return found if found.reads or found.writes else None

    def serves(self, op: Op) -> bool:
        return op.type == LISTENER

    def main_results(self, op: Op) -> Sequence[Value | None]:
        minor, ports = declaration(op.type).by_products, op.result_ports or {}
        return [v for name, part in ports.items() if name not in minor for v in op.results[part]]

    def verify_op(self, op: Op) -> str | None:
        return verify_op(op, self._envelope.versions)

    def declare_results(self, op: Op, new: Sequence[Variable]) -> None:
        for variable in new:  # A firing that was taken back may have had the name.
            self._guesses.pop(variable.name, None)
        guesses = inference.declare_results(op, new)
        self._guesses.update((variable.name, why) for variable, why in guesses.items())

    def warnings(self, graph: Graph) -> Iterator[str]:
        for op in graph if self._guesses else ():
            for value in op.results:
                if value and value.readers and value.name in self._guesses:
                    yield (
                        f"the type that {op.type} gives {value.name} cannot be worked out "
                        f"({self._guesses[value.name]}), so it is declared with no dims; "
                        "state it with `fresh NAME like TYPE`"
                    )

    def type_of(self, value: Value) -> TensorType:
        return variables.type_of(value)

    def constant(self, value: Value) -> Any:
        op = value.producer
        if op is None or op.type not in ("fill_constant", "assign_value"):
            return None
        from rewrite.dialects.paddle import constants

        return constants.contents(op)

    def literal(self, data: Any, op_type: str | None, index: int, beside: Sequence[Any]) -> Any:
        from rewrite.dialects.paddle import constants

        return constants.converted(data, beside[0].type.dtype)

    def port_literal(
        self, data: Any, op_type: str, index: int, beside: Sequence[Any], ports: Ports
    ) -> Any:
        from rewrite.dialects.paddle import constants

        port = next(name for name, part in ports.items() if part.start <= index < part.stop)
        return constants.operand(data, op_type, port, {n: beside[p] for n, p in ports.items()})

    def constant_op(self, contents: Any) -> tuple[str, Mapping[str, Any]]:
        from rewrite.dialects.paddle import constants

        return constants.maker(contents)

    def value_fields(self) -> Mapping[str, Callable[[Value], Any]]:
        return variables.FIELDS

    def redeclared(self, variable: Variable) -> Any:
        return variables.with_present_shape(variable)

    def only_orders(self, op: Op) -> bool:
        in_place = ("c_sync_", "c_wait_", "c_broadcast", "nop", "depend")
        return op.type.startswith(in_place) or "push_" in op.type

    def loop_carried(self, body: Block) -> Sequence[tuple[Variable, Variable]] | None:
        loops = ("while", "while_grad", "recurrent", "recurrent_grad")
        return () if body.owner is not None and body.owner.type in loops else None

    def functions(self) -> Mapping[str, Callable[..., Any]]:
        return self._functions
