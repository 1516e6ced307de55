"""Graphs of the user's own ops: a networkx graph, or `.graph` text."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import count, islice
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from attrs import Factory, evolve, frozen

from rewrite.dialects.plain.nodes import (
    CONST,
    copy_of,
    from_networkx,
    is_networkx,
    to_networkx,
    unordered_nodes,
)
from rewrite.dialects.plain.specs import as_annotated, hints_of, spec_of_function
from rewrite.errors import RewriteError
from rewrite.eval.builtins import reads_graph
from rewrite.io.files import read_source
from rewrite.ir.dialect import Contents, Dialect, Effects
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Block, Graph, Op, Value
from rewrite.ir.hand_over import hand_over_faults
from rewrite.ir.op_spec import OpSpec, port_at
from rewrite.ir.types import DTYPE_OF_NUMPY, UNKNOWN_TYPE, TensorType
from rewrite.ir.unit import Unit

__all__ = ["Plain"]

_MOST_ITEMS = 1_000_000
_Function = TypeVar("_Function", bound=Callable[..., Any])


@frozen
class Declared:
    run: Callable[..., Any]
    commutative: bool = False
    effects: Effects | None = None
    spec: OpSpec = Factory(lambda self: spec_of_function(self.run), takes_self=True)

    @property
    def is_annotated(self) -> bool:
        return bool(getattr(self.run, "__annotations__", None))


class Plain(Dialect):
    """Any op may stand in a graph. Declare those that commute, have effects, or are to be run."""

    name = "plain"
    suffix = ".graph"
    copy_op = "identity"
    libraries = ("networkx",)
    runtime = f"{__name__}.runtime:PlainRuntime"
    harness = f"{__name__}.harness:PlainHarness"
    #: A subclass has these and its own, so that two sets of ops need not meet.
    declared: ClassVar[ChainMap[str, Declared]] = ChainMap(
        {
            CONST: Declared(lambda *, value: value),
            copy_op: Declared(lambda x: x),
        }
    )

    def __init__(self, source: Any = None) -> None:
        self._source = source

    def __init_subclass__(cls) -> None:
        cls.declared = cls.declared.new_child()

    @classmethod
    def op(
        cls,
        name: str | None = None,
        *,
        commutative: bool = False,
        reads: Sequence[str] = (),
        writes: Sequence[str] = (),
    ) -> Callable[[_Function], _Function]:
        """Declare an op by the function that runs it. Keyword-only parameters are attributes.

        `reads` and `writes` name the resources that it touches. Such ops keep their order.
        """
        if callable(name):
            raise TypeError("write `@Plain.op()`, with the brackets")
        touched = [(side,) if isinstance(side, str) else side for side in (reads, writes)]

        def declare(run: _Function) -> _Function:
            effects = Effects(*touched) if reads or writes else None
            cls.declared[name or run.__name__] = Declared(run, commutative, effects)
            return run

        return declare

    @classmethod
    def recognises(cls, source: Any) -> bool:
        return is_networkx(source)  # Text says for itself which dialect it is in.

    @classmethod
    def read(cls, source: Any, options: Mapping[str, Any]) -> Graph:
        if isinstance(source, Path):
            from rewrite.io.graph_reader import read_graph

            return read_graph(read_source(source, "model_file_bytes"), lambda name, span: cls)
        if not is_networkx(source):
            hint = "give a networkx.DiGraph or MultiDiGraph, or the path of a .graph file"
            raise RewriteError(f"a {type(source).__name__} is not a directed graph", hint=hint)
        source = copy_of(source)  # The caller may go on to change theirs.
        return from_networkx(source, Graph(cls(source)))

    def write(self, graph: Graph) -> Any:
        return to_networkx(graph.root, self._source)

    def files(self, graph: Graph, path: Path) -> Mapping[Path, Contents]:
        from rewrite.io.graph_printer import graph_text

        return {path: graph_text(graph, whole=True).encode()}

    def op_spec(self, op_type: str) -> OpSpec | None:
        declared = self.declared.get(op_type)
        return declared.spec if declared else None

    def expected_ops(self, op_type: str) -> Mapping[str, OpSpec]:
        own = {
            name: each for name, each in self.declared.items() if name not in (CONST, self.copy_op)
        }
        return {name: evolve(each.spec, open=("attrs", "results")) for name, each in own.items()}

    @classmethod
    def part_faults(
        cls, parts: Mapping[str, Unit], fed: Sequence[str], columns: int | None
    ) -> list[str]:
        return hand_over_faults({name: part.graph for name, part in parts.items()}, fed)

    def is_commutative(self, op: Op) -> bool:
        return op.type in self.declared and self.declared[op.type].commutative

    def is_pure(self, op: Op) -> bool:
        return op.type in self.declared and not self.effects(op) and not op.blocks

    def effects(self, op: Op) -> Effects | None:
        declared = self.declared.get(op.type)
        return declared.effects if declared else None

    def verify_op(self, op: Op) -> str | None:
        if self._source is not None and "op" in op.attrs:
            return "in a networkx graph, the attribute `op` holds the op's type"
        return None

    def warnings(self, graph: Graph) -> Iterator[str]:
        for name in unordered_nodes(self._source) if self._source is not None else ():
            declared = self.declared.get(self._source.nodes[name].get("op"))
            if not (declared and declared.commutative):
                yield (
                    f"networkx does not keep the order of the edges into {name!r}, as some are "
                    "parallel, so those were taken together; give each edge an `index`"
                )

    def type_of(self, value: Value) -> TensorType:
        contents = self.constant(value)
        if is_array(contents):
            return TensorType(DTYPE_OF_NUMPY.get(contents.dtype.name), contents.shape)
        return UNKNOWN_TYPE

    def constant(self, value: Value) -> Any:
        op = value.producer
        if op is None:
            return value.variable.contents
        return op.attrs.get("value") if op.type == CONST and not op.operands else None

    def constant_op(self, contents: Any) -> tuple[str, Mapping[str, Any]]:
        return CONST, {"value": contents}

    def call_of(self, name: str, body: Block) -> tuple[str, Mapping[str, Any]]:
        return name, {"body": body}

    def functions(self) -> Mapping[str, Callable[..., Any]]:
        return {"evaluate": reads_graph(lambda op: self._evaluate(op))}

    def _evaluate(self, op: Op) -> Any:
        """The result of a pure op whose operands are constants; otherwise none."""
        operands = [value and value.const for value in op.operands]
        if not self.is_pure(op) or any(each is None for each in operands):
            return None
        try:
            return self._call(op, operands)
        except (ArithmeticError, ValueError):
            return None  # Such as a division by zero, which is left for the run to meet.

    def run(
        self, graph: Graph, inputs: Mapping[str, Any], *, copies: bool = False
    ) -> dict[str, Any]:
        """The outputs and the state, by name, worked out with the declared functions.

        With `copies`, an op that has no effects cannot change a value that others read."""
        root = graph.root
        held = {v: v.contents for v in root.variables.values() if v.contents is not None}
        held |= {root.variables[name]: x for name, x in inputs.items() if name in root.variables}
        for op in root:
            for value in filter(None, op.operands):
                if value.variable not in held:
                    raise RewriteError(f"no value is given for {value.name}")
            found = self._call(
                op, [value and held[value.variable] for value in op.operands], copies
            )
            results = found if len(op.results) > 1 else [found]
            held |= {
                v.variable: _settled(x) for v, x in zip(op.results, results, strict=False) if v
            }
        kept = [*root.outputs(), *(v for v in root.variables.values() if v.persistable)]
        return {variable.name: held[variable] for variable in kept if variable in held}

    def _call(self, op: Op, operands: Sequence[Any], copies: bool = False) -> Any:
        declared = self.declared.get(op.type)
        if declared is None:
            hint = f"declare it with `@Plain.op()` above a function named {op.type}"
            raise RewriteError(f"nothing says how to run {op.type}", hint=hint)
        attrs = {name: op.attrs[name] for name in declared.spec.attrs if name in op.attrs}
        if declared.is_annotated:
            hints, ports = hints_of(declared.run), declared.spec.operands
            names = (port.name if (port := port_at(ports, at)) else "" for at in count())
            operands = [
                as_annotated(x, hints.get(name)) for x, name in zip(operands, names, strict=False)
            ]
            attrs = {name: as_annotated(x, hints.get(name)) for name, x in attrs.items()}
        if copies and not declared.effects:
            operands, attrs = deepcopy((operands, attrs))
        return declared.run(*operands, **attrs)


def _settled(result: Any) -> Any:
    """A lazy result as a list, since several ops may read it."""
    return list(islice(result, _MOST_ITEMS)) if isinstance(result, Iterator) else result
