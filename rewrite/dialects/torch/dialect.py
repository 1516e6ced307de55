"""PyTorch programs of aten ops, with their views, in-place writes and random state."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from attrs import frozen
from torch import fx

from rewrite.dialects.torch import arguments, effects, layouts, packs, parts, schemas
from rewrite.dialects.torch.attributes import TORCH_DTYPES
from rewrite.dialects.torch.fakes import Fakes
from rewrite.dialects.torch.memory import memory_of
from rewrite.dialects.torch.reader import HOW_TO_EXPORT, LABELS, Reader, Source, link_all
from rewrite.dialects.torch.relayout import Relayout, declare_results
from rewrite.dialects.torch.shards import Shard, shard_of
from rewrite.dialects.torch.writer import Writer
from rewrite.errors import RewriteError
from rewrite.ir.build import Builder
from rewrite.ir.dialect import Call, Contents, Dialect, Effects, Memory
from rewrite.ir.edit import Edit
from rewrite.ir.graph import Graph, Op, Value, Variable
from rewrite.ir.op_spec import OpSpec, Port
from rewrite.ir.refusal import Refusal
from rewrite.ir.types import DTYPES, TensorType
from rewrite.ir.unit import Unit
from rewrite.runtime.arrays import dtype_of, numpy_dtype

_COMMUTATIVE = frozenset(
    f"aten.{name}"
    for name in "add.Tensor mul.Tensor eq.Tensor ne.Tensor maximum.default minimum.default "
    "logical_and.default logical_or.default logical_xor.default bitwise_and.Tensor "
    "bitwise_or.Tensor bitwise_xor.Tensor __and__.Tensor __or__.Tensor".split()
) | {"operator.add", "operator.mul"}
_OF_NUMBERS = OpSpec([Port("numbers", many=True)])


@frozen
class _Filled:
    """A number in the place of a tensor. An op makes it, so that each run has its own."""

    number: Any
    like: torch.Tensor


class Torch(Dialect):
    name = "torch"
    suffix = ".pt2"
    libraries = ("torch",)
    single_assignment = has_views = attrs_hold_values = names_ops = True
    copy_op = "aten.alias.default"
    inherited = ("role", "module", "seq", "param")
    incidental = frozenset(LABELS)
    runtime = "rewrite.dialects.torch.runtime:TorchRuntime"
    harness = "rewrite.dialects.torch.harness:TorchHarness"
    packs: ClassVar[Mapping[str, Any]] = {"plan": packs.PLAN, "schedules": packs.SCHEDULES}

    def __init__(self, fakes: Fakes | None = None) -> None:
        self.fakes = fakes or Fakes()
        #: The ExportedProgram that was read, if it was one.
        self.program: Any = None
        #: A compiler has laid out what follows the graph by the strides that the outputs have now.
        self.keeps_output_strides = False
        #: The state is the caller's, so a result gets copies.
        self._is_borrowed = True
        self._updated: Collection[str] = ()
        self._constants: Collection[str] = ()
        self._faults: list[str] = []
        #: For each variable of the state, its names in the `state_dict`.
        self._keys: dict[str, list[str]] = {}

    # Reading and writing

    @classmethod
    def read(cls, source: Any, options: Mapping[str, Any]) -> Graph:
        if isinstance(source, fx.GraphModule):
            return cls.read_graph(Source(source.graph, source), {})
        from rewrite.dialects.torch import exported  # It takes a second to load.

        program = exported.load(source) if isinstance(source, Path) else source
        if not isinstance(program, torch.export.ExportedProgram):
            message = f"a {type(source).__name__} is no ExportedProgram or GraphModule"
            raise RewriteError(message, hint=HOW_TO_EXPORT)
        graph = cls.read_graph(*exported.source_of(program))
        dialect = graph.dialect
        dialect.program, dialect._is_borrowed = program, program is source
        dialect._updated = exported.updated_state(program)
        dialect._constants = set(program.graph_signature.inputs_to_lifted_tensor_constants)
        dialect._keys = exported.keys_of(program)
        return graph

    @classmethod
    def read_graph(cls, source: Source, examples: Mapping[str, Any]) -> Graph:
        held = (node.meta.get("val") for node in source.graph.nodes)
        modes = (each.fake_mode for each in held if hasattr(each, "fake_mode"))
        graph = Graph(cls(Fakes(next(modes, None))))
        Reader(Builder(graph.root), source, graph.dialect.fakes).read(examples)
        link_all(graph.root)
        return graph

    def complete(self, graph: Graph) -> None:
        for variable in graph.root.variables.values():
            if variable.contents is not None:
                variable.type = None
            elif variable.is_input or variable.persistable:
                variable.native = self.fakes.held(graph.root.entry(variable))
                variable.type = None if variable.native is not None else variable.type
        for op in graph:
            try:
                call = self.resolve(Call(op.type, op.operands, op.operand_ports, op.attrs))
                op.type, op.operands, op.operand_ports = call.type, list(call.operands), call.ports
                declare_results(op, self.fakes)
            except Refusal as refusal:
                self._faults.append(refusal.reason)
        link_all(graph.root)

    def write(self, graph: Graph) -> Any:
        copied = partial(copy.deepcopy, memo={}) if self._is_borrowed else _as_it_is
        if self.program is not None:
            return self._exported(graph, copied)
        if any(shard_of(variable.native) for variable in graph.root.variables.values()):
            raise RewriteError("a GraphModule's state cannot be sharded", hint=HOW_TO_EXPORT)
        writer = Writer(graph.root, self.fakes)
        writer.write()
        return writer.module(copied)

    def files(self, graph: Graph, path: Path) -> Mapping[Path, Contents]:
        from rewrite.dialects.torch import exported

        return {path: exported.saved(self._exported(graph, _as_it_is))}

    def _exported(self, graph: Graph, copied: Callable[[Any], Any]) -> Any:
        from rewrite.dialects.torch import exported

        writer = Writer(graph.root, self.fakes, lifts=True)
        return exported.package(graph.root, writer, self.program, copied)

    def warnings(self, graph: Graph) -> Iterable[str]:
        return self._faults[:1]

    @classmethod
    def part_faults(
        cls, units: Mapping[str, Unit], fed: Sequence[str], columns: int | None
    ) -> list[str]:
        return parts.faults(units)

    # Ops

    def op_types(self) -> Collection[str]:
        return schemas.op_names()

    def knows(self, op_type: str) -> bool:
        """An op of another library may be registered only later."""
        space = op_type.partition(".")[0]
        is_foreign = "." in op_type and space not in (*schemas.STANDARD, "operator", "torch")
        return is_foreign or self.op_spec(op_type) is not None

    def overloads(self, op_type: str) -> Sequence[str]:
        found = schemas.overloads(op_type)
        is_unknown = op_type.count(".") == 1 and op_type in found and self.op_spec(op_type) is None
        is_call = op_type.partition(".")[0] in (
            "higher_order",
            "python",
            "export",
            *schemas.STANDARD,
        )
        return (op_type, f"{op_type}.default") if is_unknown and not is_call else found

    def op_spec(self, op_type: str) -> OpSpec | None:
        known = schemas.any_signature(op_type)
        return known.spec if known else _OF_NUMBERS if op_type in schemas.FUNCTIONS else None

    def op_name(self, op: Op) -> str:
        return op.name or getattr(op.native, "name", "")

    def resolve(self, call: Call) -> Call:
        return arguments.resolve(call, LABELS)

    def is_commutative(self, op: Op) -> bool:
        return op.type in _COMMUTATIVE and op.attrs.get("alpha", 1) == 1

    def is_pure(self, op: Op) -> bool:
        return effects.is_pure(op)

    def effects(self, op: Op) -> Effects | None:
        return effects.effects_of(op)

    def memory(self, op: Op) -> Memory | None:
        return memory_of(op, self.fakes)

    def main_results(self, op: Op) -> Sequence[Value | None]:
        """What `native_layer_norm` keeps for the backward pass counts only if it is read."""
        known = schemas.signature(op.type)
        if known is None or len(known.returns) < 2:
            return op.results
        is_read = any(value and (value.readers or value.exits) for value in op.results[1:])
        return op.results if is_read else op.results[:1]

    def verify_op(self, op: Op) -> str | None:
        known = schemas.signature(op.type)
        strange = op.attrs.keys() - known.spec.attrs.keys() - self.incidental if known else ()
        return f"{op.type} has no attribute `{min(strange)}`" if strange else None

    def declare_results(self, op: Op, new: Sequence[Variable]) -> None:
        declare_results(op, self.fakes)

    def check_layouts(self, edit: Edit) -> Iterable[Op]:
        return Relayout(edit, self.fakes, self.keeps_output_strides).check()

    # Values

    def type_of(self, value: Value) -> TensorType:
        return layouts.type_of(self.fakes.held(value))

    def redeclared(self, variable: Variable) -> Any:
        raise RewriteError("a shape in a torch program cannot be set", hint="export it again")

    def constant(self, value: Value) -> Any:
        """A parameter is none, since training or loading may change it."""
        variable = value.variable
        return self._frozen(value) if variable.name in self._constants else variable.contents

    def _frozen(self, value: Value) -> Any:
        variable, source = value.variable, value.block.native
        if not variable.persistable or source is None:
            return variable.contents
        tensor = source.state.get(variable.name)
        is_written = _is_written(value) or variable.name in self._updated
        if (
            is_written
            or not layouts.is_strided(tensor)
            or type(tensor) not in (torch.Tensor, torch.nn.Parameter)
        ):
            return None
        has_array = layouts.type_of(tensor).dtype in DTYPES.keys() - {"bf16"} and not tensor.is_meta
        return tensor.numpy(force=True) if has_array else None

    def stored_bytes(self, graph: Graph) -> int:
        state = graph.root.native.state.values() if graph.root.native else ()
        return sum(each.nbytes for each in state if layouts.is_strided(each))

    def literal(self, data: Any, op_type: str | None, index: int, beside: Sequence[Any]) -> Any:
        """A number stays one. A list takes the dtype of the floats beside it."""
        peers = [self.fakes.held(each) for each in beside if type(each) is Value]
        tensors = [each for each in peers if isinstance(each, torch.Tensor)]
        if isinstance(data, np.generic):
            data = data.item()
        if type(data) in layouts.NUMBERS:
            return _Filled(data, tensors[0]) if tensors and op_type is None else data
        array = np.asarray(data)
        if dtype_of(array) not in TORCH_DTYPES:
            raise TypeError("a tensor holds numbers")
        if isinstance(data, np.ndarray) and op_type is not None:
            return array
        like = [
            x
            for x in tensors
            if op_type is None or (x.is_floating_point() and array.dtype.kind == "f")
        ]
        dtype = layouts.type_of(like[0]).dtype if like else None
        return array.astype(numpy_dtype(dtype)) if dtype else array

    def constant_op(self, contents: Any) -> tuple[str, Mapping[str, Any]] | None:
        if not isinstance(contents, _Filled):
            return None
        type = layouts.type_of(contents.like)
        if not all(isinstance(dim, int) for dim in type.shape or ()):
            raise Refusal("a number cannot stand for a tensor with open dims; use aten.full_like")
        place = {"dtype": type.dtype, "device": str(contents.like.device)}
        return "aten.full.default", {"size": type.shape, "fill_value": contents.number, **place}

    def value_fields(self) -> Mapping[str, Callable[[Value], Any]]:
        def of_tensor(field: Callable[[torch.Tensor], Any]) -> Callable[[Value], Any]:
            return lambda x: field(held) if layouts.is_strided(held := self.fakes.held(x)) else None

        return {
            "is_const": lambda value: self.constant(value) is not None,
            "is_tensor": lambda value: isinstance(self.fakes.held(value), torch.Tensor),
            "is_written": _is_written,
            "is_parameter": lambda value: isinstance(_stored(value), torch.nn.Parameter),
            "frozen": self._frozen,
            "key": lambda value: next(iter(self._keys_of(value)), None),
            "aliases": self._keys_of,
            "shard": lambda value: (shard := shard_of(value.variable.native)) and tuple(shard),
            "device": of_tensor(lambda tensor: str(tensor.device)),
            "strides": of_tensor(layouts.strides_of),
        }

    def _keys_of(self, value: Value) -> tuple[str, ...]:
        return tuple(self._keys.get(value.name, [value.name])) * value.variable.persistable

    def value_setters(self) -> Mapping[str, Callable[[Any, Value, Any], None]]:
        return {"shard": self._set_shard}

    def _set_shard(self, edit: Edit, value: Value, data: Any) -> None:
        variable, shard = edit.own(value).variable, Shard(*data)
        whole = self.fakes.held(value)
        if shard == shard_of(whole):
            return
        if not variable.persistable or variable.buffer is not None or shard_of(whole):
            raise Refusal(f"only whole state with its own memory is sharded, and not {value.name}")
        if shard.axis not in (None, *range(whole.ndim)) or not 0 <= shard.number < shard.pieces:
            raise ValueError(f"{value.name} has no shard {list(data)}; give [axis, number, pieces]")
        with self.fakes.mode:
            piece = whole.new_empty(shard.shape_of(whole.shape))
        piece.shard = shard
        edit.journal.set(variable, "native", piece)
        edit.journal.set(variable, "type", None)
        edit.altered[value] = None

    def functions(self) -> Mapping[str, Callable[..., Any]]:
        return packs.FUNCTIONS


def _stored(value: Value) -> Any:
    source = value.block.native
    return source and source.state.get(value.name)


def _is_written(value: Value) -> bool:
    """Whether any op changes its memory in place, through it or through a view."""
    storage = value.variable.storage or ()
    return any(each.scope.value_before(each, None).previous for each in storage)


def _as_it_is(held: Any) -> Any:
    return held
