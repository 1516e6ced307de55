"""A graph as text. grammar/graph.lark describes the form."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from attrs import frozen

from rewrite.ir.equality import is_array, same
from rewrite.ir.graph import Block, Graph, Op, Ports, Value, Variable
from rewrite.ir.types import UNKNOWN_TYPE, Symbol, TensorType, dtype_name

VERSION = 1
_BARE = re.compile(r"[^\W\d][\w.@/]*")
_MOST_SHOWN = 16


@frozen
class Opaque:
    """Stands for an attribute that the text does not spell out."""

    about: str


_About: TypeAlias = Callable[[Any], str]
_SPELLED = (type(None), bool, int, float, str, tuple, Block, Opaque)


def graph_text(graph: Graph, whole: bool = False, about: _About | None = None) -> str:
    """Unless `whole`, what is long or says little is left out: weights, defaults, inner types.

    `about` describes data that the text could not give back with its very type."""
    dialect, printer = graph.dialect, _Printer(whole, about=about)
    lines = [f"format {VERSION}", f"dialect {name_text(dialect.name)}"]
    lines += [f"setting {name_text(n)} = {printer.data(v)}" for n, v in dialect.settings().items()]
    return "\n".join([*lines, "", *printer.block(graph.root)]) + "\n"


def op_text(op: Op) -> str:
    """One line. A sub-block shows as `{...}`."""
    return _Printer(whole=False, nested=False).op(op)


def name_text(name: str) -> str:
    return name if _BARE.fullmatch(name) and name != "_" else _quoted(name)


def _quoted(text: str) -> str:
    quoted = json.dumps(text, ensure_ascii=False)
    return quoted if quoted.isprintable() else json.dumps(text)


def type_text(type: TensorType) -> str:
    dims = ["..."] if type.shape is None else map(_dim_text, type.shape)
    return f"{name_text(type.dtype) if type.dtype else '_'}[{', '.join(dims)}]"


def _dim_text(dim: object) -> str:
    if isinstance(dim, Symbol):
        return name_text(dim.name) if isinstance(dim.name, str) else "_"
    return "_" if dim is None else str(dim)


class _Printer:
    def __init__(self, whole: bool, nested: bool = True, about: _About | None = None) -> None:
        self._whole, self._nested, self._about = whole, nested, about

    def block(self, block: Block) -> Iterator[str]:
        for variable in block.variables.values():
            if line := self._declaration(variable):
                yield line
        for op in block:
            yield from self.op(op).split("\n")
        yield f"output {', '.join(name_text(each.name) for each in block.outputs())}".rstrip()

    def _declaration(self, variable: Variable) -> str | None:
        block, name = variable.scope, name_text(variable.name)
        first = [Value(variable, block), *block.values(variable)][-1]
        used = block.uses(variable) or variable.is_output
        word = "input" if variable.is_input else "state" if variable.persistable else "var"
        if word != "input" and first.producer is None and used:
            # The size is asked first, so that weights which are not shown are not loaded.
            if self._whole or _is_small(first.type):
                if (contents := first.const) is not None:
                    return f"const {name} = {self.data(contents)}"
            elif variable.contents is not None or block.graph.dialect.single_assignment:
                word = "state"
        plainly_here = first.producer is not None and first not in first.producer.hidden_writes
        plainly_here &= not (block.parent and block.parent.find(variable.name))
        if word == "var" and (not used or (plainly_here and not self._whole)):
            return None
        type = block.graph.dialect.stated_type(first)
        if type == UNKNOWN_TYPE:
            return None if word == "var" and plainly_here else f"{word} {name}"
        return f"{word} {name}: {type_text(type)}"

    def op(self, op: Op) -> str:
        dialect, arguments = op.block.graph.dialect, _side(op.operands, _operand_ports(op))
        for name, value in op.attrs.items():
            idle = name in dialect.incidental or same(value, dialect.default(op, name))
            if self._whole or not idle:
                arguments.append(f"{name_text(name)}={self.data(value)}")
        results = _side(op.results, op.result_ports)
        arrow = f" -> ({', '.join(results)})" if results else ""
        return f"{name_text(op.type)}({', '.join(arguments)}){arrow}"

    def data(self, data: Any) -> str:
        if self._about and type(data) not in _SPELLED and not is_array(data):
            data = Opaque(self._about(data))
        if data is None or isinstance(data, bool):
            return str(data).lower()
        if isinstance(data, str):
            return _quoted(data)
        if is_array(data):
            return self._array(data)
        if isinstance(data, int | float):
            return repr(data)
        if isinstance(data, tuple | list):
            return f"[{', '.join(map(self.data, data))}]"
        if isinstance(data, Mapping):
            pairs = (f"{self.data(key)}: {self.data(item)}" for key, item in data.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(data, Value):
            return f"%{name_text(data.name)}"
        if isinstance(data, Block):
            inner = "".join(f"  {line}\n" for line in self.block(data)) if self._nested else None
            return "block {...}" if inner is None else f"block {{\n{inner}}}"
        return f"opaque({_quoted(data.about if isinstance(data, Opaque) else type(data).__name__)})"

    def _array(self, array: Any) -> str:
        type = TensorType(dtype_name(array.dtype), array.shape)
        if array.size > _MOST_SHOWN and not self._whole:
            return self.data(Opaque(type_text(type)))
        flat = array.reshape(-1)
        if array.dtype.kind == "f":  # numpy knows the shortest digits for each width.
            items = [str(item) for item in flat]
        else:
            items = [self.data(_plain(item)) for item in flat.tolist()]
        return f"{type_text(type)}({', '.join(items)})"


def _operand_ports(op: Op) -> Ports | None:
    """A dialect that works them out needs them said only where a list stands beside others."""
    dialect = op.block.graph.dialect
    spec = dialect.op_spec(op.type) if dialect.has_views else None
    is_plain = spec is not None and (not spec.lists or len(spec.operands) == 1)
    return None if is_plain else op.operand_ports


def _is_small(type: TensorType) -> bool:
    return math.prod(dim for dim in type.shape or () if isinstance(dim, int)) <= _MOST_SHOWN


def _plain(item: Any) -> Any:
    if isinstance(item, complex):
        return item.real, item.imag
    return item.decode("utf-8", "surrogateescape") if isinstance(item, bytes) else item


def _side(values: list[Value | None], ports: Ports | None) -> list[str]:
    names = [name_text(value.name) if value else "_" for value in values]
    if ports is None:
        return names
    held = {name_text(port): names[part] for port, part in ports.items() if names[part]}
    return [f"{p}: {v[0]}" if len(v) == 1 else f"{p}: [{', '.join(v)}]" for p, v in held.items()]
