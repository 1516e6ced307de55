"""What `x.name` means, for each kind of `x`. Nothing else of a Python object can be reached."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias

from rewrite.errors import did_you_mean
from rewrite.eval.context import ANYTHING, STRUCTURE, Context
from rewrite.eval.data import NoValue, holds_unknown, kind_of
from rewrite.eval.faults import applied, fault
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Block, Edge, Graph, Op, Ports, Value, Variable, program_order
from rewrite.ir.types import DTYPES, TensorType, dtype_name
from rewrite.sema import rule_ir as r

Getter: TypeAlias = Callable[[Any, Context], Any]


def _size(type: TensorType) -> int | None:
    return None if holds_unknown(type.shape) else math.prod(type.shape)  # type: ignore[arg-type]


def _bytes(type: TensorType) -> int | None:
    size = _size(type)
    return size * DTYPES[type.dtype][1] if size is not None and type.dtype in DTYPES else None


def _by_port(values: list[Value | None], ports: Ports | None) -> dict[str, Any]:
    return {name: tuple(values[part]) for name, part in (ports or {}).items() if values[part]}


def visible(values: Iterable[Value]) -> tuple[Value, ...]:
    return tuple({value: None for value in values if not value.variable.is_resource})


def _ends(edges: Iterable[Edge]) -> tuple[Op, ...]:
    return tuple(sorted({op for op, _, _ in edges}, key=program_order))


def own_attrs(op: Op) -> dict[str, Any]:
    incidental = op.block.graph.dialect.incidental
    return {name: value for name, value in op.attrs.items() if name not in incidental}


def all_values(block: Block) -> list[Value]:
    found: list[Value] = []
    for variable, last in block.last.items():
        found += reversed([*block.values(variable)]) if last.previous else (last,)
    return found


def _inputs(block: Block) -> tuple[Value, ...]:
    return visible(value for value in all_values(block) if not value.producer and value.readers)


def _outputs(block: Block) -> tuple[Value, ...]:
    return visible(value for value in all_values(block) if value.exits)


def last_value(variable: Variable | None, block: Block) -> Value | None:
    return None if variable is None else block.value_before(variable, None)


def _variables(block: Block) -> tuple[Value, ...]:
    return tuple(block.value_before(variable, None) for variable in block.variables.values())


def _rank(type: TensorType) -> int | None:
    return None if type.shape is None else len(type.shape)


def _along(path: str) -> Getter:
    get = attrgetter(path)
    return lambda subject, _: get(subject)


#: The fields that are attributes of the records.
_PATHS: dict[type, dict[str, str]] = {
    Op: {name: name for name in ("type", "blocks", "block", "previous", "next")}
    | {"parent": "block.owner"},
    Value: {name: name for name in "type const missing producer previous next outer block".split()}
    | {name: f"variable.{name}" for name in ("name", "persistable", "is_input")}
    | {"dtype": "type.dtype", "shape": "type.shape", "is_output": "exits"},
}
_TYPE: dict[str, Getter] = {
    "dtype": lambda type, _: type.dtype,
    "shape": lambda type, _: type.shape,
    "rank": lambda type, _: _rank(type),
    "size": lambda type, _: _size(type),
    "bytes": lambda type, _: _bytes(type),
}
_VALUE: dict[str, Getter] = {
    **{label: _along(path) for label, path in _PATHS[Value].items()},
    "rank": lambda value, _: _rank(value.variable.type or value.type),
    "size": lambda value, _: _size(value.type),
    "bytes": lambda value, _: _bytes(value.type),
    "readers": lambda value, context: context.readers(value),
    "uses": lambda value, _: len(value.readers) + value.exits,
}
_OP: dict[str, Getter] = {
    **{label: _along(path) for label, path in _PATHS[Op].items()},
    "operands": lambda op, _: tuple(op.operands),
    "results": lambda op, _: tuple(op.results),
    "inputs": lambda op, _: _by_port(op.operands, op.operand_ports),
    "outputs": lambda op, _: _by_port(op.results, op.result_ports),
    "reads": lambda op, _: visible(op.reads()),
    "writes": lambda op, _: visible(op.writes()),
    "attrs": lambda op, _: own_attrs(op),
    "pure": lambda op, _: op.block.graph.dialect.is_pure(op),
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
    "dtype": lambda array, _: dtype_name(array.dtype),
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
_NOT_ATTRIBUTES = BUILT_IN | _BLOCK.keys() | EDGES.keys()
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


class Getters(dict[type, Getter]):
    """For one field in a rule, its getter for each kind of subject."""

    def __init__(self, field: r.Field) -> None:
        self._field = field

    def __missing__(self, kind: type) -> Getter:
        getter = self[kind] = self._getter(kind)
        return getter

    def _getter(self, kind: type) -> Getter:
        field, label = self._field, self._field.label
        if field.note is not None and kind in (Op, Value):
            note = field.note.name
            return lambda it, context: it.notes.get(note, context.notes[note])
        if label in _TABLES.get(kind, ()):
            get = _TABLES[kind][label]
            # These multiply dims, and a type that a rule wrote may have anything for a dim.
            return partial(applied, get, field) if label in ("size", "bytes") else get
        if kind is Op and label in EDGES:
            return lambda op, _: op.attrs[label] if label in op.attrs else _ends(EDGES[label](op))
        if kind is Op:
            return _op_name if label == "name" else lambda op, _: op.attr(label)

        def other(subject: Any, context: Context) -> Any:
            if kind is dict and label in subject:
                return subject[label]
            try:
                if kind is Value and (own := subject.block.graph.dialect.value_fields().get(label)):
                    return own(subject)
                return _other_field(subject, label, context)
            except TypeError as error:
                raise fault(error, field) from None

        return other


def plain_path(field: r.Field) -> tuple[type, str | None] | None:
    """The likely kind of subject, and the field as Python's attributes. None is an op's `attr`."""
    for kind, paths in _PATHS.items():
        if field.label in paths and field.note is None:
            return kind, paths[field.label]
    return (Op, None) if field.note is None and field.label not in _NOT_ATTRIBUTES else None


def is_at_hand(label: str) -> bool:
    """Whether it takes a short time to get."""
    return label not in _NOT_ATTRIBUTES or any(label in paths for paths in _PATHS.values())


def _other_field(subject: Any, label: str, context: Context) -> Any:
    if subject is None:
        raise NoValue
    if is_array(subject) and label in _ARRAY:
        return _ARRAY[label](subject, context)
    known = [*_TABLES.get(type(subject), ())]
    if type(subject) is Value:
        known += [*subject.block.graph.dialect.value_fields(), *context.notes]
    elif type(subject) is dict:
        known = list(map(str, subject))
    hint = did_you_mean(label, known)
    if type(subject) is tuple:
        hint = f"ask each item: `[x.{label} for x in ...]`"
    raise TypeError(f"{kind_of(subject)} has no field `{label}`" + (f"; {hint}" if hint else ""))
