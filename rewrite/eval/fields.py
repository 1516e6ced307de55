"""What `x.name` means, for each kind of `x`. Nothing else of a Python object can be reached."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from rewrite.errors import did_you_mean
from rewrite.eval.context import ANYTHING, STRUCTURE, Context
from rewrite.eval.data import NoValue, holds_unknown, kind_of
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Block, Edge, Graph, Op, Ports, Value, Variable, program_order
from rewrite.ir.types import DTYPE_OF_NUMPY, DTYPES, TensorType

Getter: TypeAlias = Callable[[Any, Context], Any]


def _size(type: TensorType) -> int | None:
    return None if holds_unknown(type.shape) else math.prod(type.shape)  # type: ignore[arg-type]


def _bytes(type: TensorType) -> int | None:
    size = _size(type)
    return size * DTYPES[type.dtype][1] if size is not None and type.dtype in DTYPES else None


def _by_port(values: list[Value | None], ports: Ports | None) -> dict[str, Any]:
    return {name: tuple(values[part]) for name, part in (ports or {}).items() if values[part]}


def visible(values: Iterable[Value]) -> tuple[Value, ...]:
    return tuple(value for value in dict.fromkeys(values) if not value.variable.is_resource)


def _ends(edges: Iterable[Edge]) -> tuple[Op, ...]:
    return tuple(sorted({op for op, _, _ in edges}, key=program_order))


def own_attrs(op: Op) -> dict[str, Any]:
    incidental = op.block.graph.dialect.incidental
    return {name: value for name, value in op.attrs.items() if name not in incidental}


def all_values(block: Block) -> list[Value]:
    return [value for variable in block.last for value in reversed(list(block.values(variable)))]


def _inputs(block: Block) -> tuple[Value, ...]:
    return visible(value for value in all_values(block) if not value.producer and value.readers)


def _outputs(block: Block) -> tuple[Value, ...]:
    return visible(value for value in all_values(block) if value.exits)


def last_value(variable: Variable | None, block: Block) -> Value | None:
    return None if variable is None else block.value_before(variable, None)


def _variables(block: Block) -> tuple[Value, ...]:
    return tuple(block.value_before(variable, None) for variable in block.variables.values())


_TYPE: dict[str, Getter] = {
    "dtype": lambda type, _: type.dtype,
    "shape": lambda type, _: type.shape,
    "rank": lambda type, _: None if type.shape is None else len(type.shape),
    "size": lambda type, _: _size(type),
    "bytes": lambda type, _: _bytes(type),
}
_VALUE: dict[str, Getter] = {
    "name": lambda value, _: value.variable.name,
    "type": lambda value, _: value.type,
    "dtype": lambda value, _: value.type.dtype,
    "shape": lambda value, _: value.type.shape,
    "rank": lambda value, context: _TYPE["rank"](value.type, context),
    "size": lambda value, _: _size(value.type),
    "bytes": lambda value, _: _bytes(value.type),
    "const": lambda value, _: value.const,
    "persistable": lambda value, _: value.variable.persistable,
    "is_input": lambda value, _: value.variable.is_input,
    "is_output": lambda value, _: value.exits,
    "missing": lambda value, _: value.missing,
    "producer": lambda value, _: value.producer,
    "readers": lambda value, context: context.readers(value),
    "uses": lambda value, _: len(value.readers) + value.exits,
    "previous": lambda value, _: value.previous,
    "next": lambda value, _: value.next,
    "outer": lambda value, _: value.outer,
    "block": lambda value, _: value.block,
}
_OP: dict[str, Getter] = {
    "type": lambda op, _: op.type,
    "operands": lambda op, _: tuple(op.operands),
    "results": lambda op, _: tuple(op.results),
    "inputs": lambda op, _: _by_port(op.operands, op.operand_ports),
    "outputs": lambda op, _: _by_port(op.results, op.result_ports),
    "reads": lambda op, _: visible(op.reads()),
    "writes": lambda op, _: visible(op.writes()),
    "attrs": lambda op, _: own_attrs(op),
    "pure": lambda op, _: op.block.graph.dialect.is_pure(op),
    "parent": lambda op, _: op.block.owner,
    "blocks": lambda op, _: op.blocks,
    "block": lambda op, _: op.block,
    "previous": lambda op, _: op.previous,
    "next": lambda op, _: op.next,
}
_BLOCK: dict[str, Getter] = {
    "ops": lambda block, _: tuple(block),
    "parent": lambda block, _: block.owner,
    "inputs": lambda block, _: _inputs(block),
    "outputs": lambda block, _: _outputs(block),
    "variables": lambda block, _: _variables(block),
}
PROGRAM: dict[str, Getter] = {
    "ops": lambda graph, context: context.ops(graph),
    "inputs": lambda graph, _: _inputs(graph.root),
    "outputs": lambda graph, _: _outputs(graph.root),
    "variables": lambda graph, _: _variables(graph.root),
}
_ARRAY: dict[str, Getter] = {
    "dtype": lambda array, _: DTYPE_OF_NUMPY.get(array.dtype.name, array.dtype.name),
    "shape": lambda array, _: array.shape,
    "rank": lambda array, _: array.ndim,
    "size": lambda array, _: array.size,
    "bytes": lambda array, _: array.nbytes,
}
_TABLES: dict[type, dict[str, Getter]] = {
    Value: _VALUE,
    Op: _OP,
    Block: _BLOCK,
    Graph: PROGRAM,
    TensorType: _TYPE,
}
#: Names that a note or a `set` cannot take.
BUILT_IN = _VALUE.keys() | _OP.keys()
OF_OPS = frozenset(_OP)
#: A note or an attribute of the same name comes first.
EDGES: dict[str, Callable[[Op], Iterable[Edge]]] = {
    "predecessors": Op.edges_in,
    "successors": Op.edges_out,
}
TYPE_TOPICS = ("type", *_TYPE, "elements")
_STEADY = {"name", "persistable", "is_input", *TYPE_TOPICS}


def topic_of(label: str) -> str:
    """What must change for the field to change."""
    if label in ("attrs", "pure", "const", "is_output", "uses", *EDGES):
        return ANYTHING
    structural = any(label in table for table in _TABLES.values()) and label not in _STEADY
    return STRUCTURE if structural else label


def has_own_name(op: Op) -> bool:
    """An attribute called `name` comes first."""
    return op.block.graph.dialect.names_ops and "name" not in op.attrs


def _op_name(op: Op, _: Context) -> Any:
    return op.block.graph.dialect.op_name(op) if has_own_name(op) else op.attr("name")


def field_getters(label: str, note: str | None) -> dict[type, Getter]:
    """By the kind of subject. `other_field` serves the kinds that are not there."""
    by_kind = {kind: table[label] for kind, table in _TABLES.items() if label in table}
    if note is not None:
        by_kind[Op] = by_kind[Value] = lambda it, context: it.notes.get(note, context.notes[note])
    elif label == "name":
        by_kind[Op] = _op_name
    elif label in EDGES:
        by_kind[Op] = lambda op, _: (
            op.attrs[label] if label in op.attrs else _ends(EDGES[label](op))
        )
    by_kind.setdefault(Op, lambda op, _: op.attr(label))
    return by_kind


def other_field(subject: Any, label: str, context: Context) -> Any:
    if type(subject) is dict and label in subject:
        return subject[label]
    if subject is None:
        raise NoValue
    if is_array(subject) and label in _ARRAY:
        return _ARRAY[label](subject, context)
    known = [*_TABLES.get(type(subject), ())]
    if type(subject) is Value:
        extra = subject.block.graph.dialect.value_fields()
        if label in extra:
            return extra[label](subject)
        known += [*extra, *context.notes]
    elif type(subject) is dict:
        known = list(map(str, subject))
    hint = did_you_mean(label, known)
    if type(subject) is tuple:
        hint = f"ask each item: `[x.{label} for x in ...]`"
    raise TypeError(f"{kind_of(subject)} has no field `{label}`" + (f"; {hint}" if hint else ""))
