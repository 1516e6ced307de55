"""ProgramDesc bytes to a graph."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from attrs import Factory, define
from google.protobuf.message import DecodeError

from rewrite.dialects.paddle import versions, wire
from rewrite.dialects.paddle.attributes import BlockIndexes, VariableNames, decode, twin_of
from rewrite.dialects.paddle.ops import DERIVED_PORTS, INSIDE, LISTENER, declaration
from rewrite.dialects.paddle.variables import Declared
from rewrite.errors import RewriteError
from rewrite.ir.build import Builder, blocks_in
from rewrite.ir.graph import Block, Graph, Ports, Variable, ports_of
from rewrite.limits import how_to_raise, limit

_REFERENCES = frozenset({BlockIndexes, VariableNames})
#: An op's type and attributes, and whether any of those names a block or a variable.
_Description: TypeAlias = tuple[str, dict[str, Any], bool]


@define
class Envelope:
    """What the writer needs of the file beyond the graph."""

    message: Any = Factory(wire.Program)
    #: Blocks that no op owns. They are written back as they came.
    strays: list[int] = Factory(list)
    #: Whether something that the graph does not show refers to blocks by their index.
    fixed_indexes: bool = False
    #: The variables that were unused already. They are kept, unlike those that a rewrite orphans.
    idle: set[str] = Factory(set)
    reads_attribute_variables: bool = False
    #: The version of each op type that the file states.
    versions: dict[str, int] = Factory(dict)


def read_program(data: bytes, name: str, graph: Graph, envelope: Envelope) -> None:
    try:
        envelope.message = wire.Program.FromString(data)
        if not envelope.message.blocks:
            raise ValueError("it has no block")
        envelope.versions = {op.type: op.version.number for op in envelope.message.versions.ops}
        _Reader(graph, envelope).read()
    except (DecodeError, ValueError) as error:
        raise _not_a_program(data, name, error) from None


def _not_a_program(data: bytes, name: str, error: Exception) -> RewriteError:
    if data.removeprefix(b"\xef\xbb\xbf").lstrip(b" \r\n\t")[:2] in (b'{"', b"{\n", b"{\r", b"{ "):
        if b'"pir"' not in data[:256]:
            return RewriteError(f"{name} is JSON, not a Paddle program")
        return RewriteError(
            f"{name} is a Paddle 3 program, and only those of Paddle 2.x can be read",
            hint="build and save the model with Paddle 2.6, which writes a .pdmodel",
        )
    if data[:4] == bytes(4) or data[:1] == b"\x80":
        hint = "give the .pdmodel or __model__ file that lies beside it"
        return RewriteError(f"{name} holds weights, not a program", hint=hint)
    if data.startswith(b"version https://git-lfs"):
        hint = "fetch it with `git lfs pull`"
        return RewriteError(f"{name} is a Git LFS pointer, not the program", hint=hint)
    if not data:
        return RewriteError(f"{name} is empty", hint="save the program again")
    if data[:1] == b"\x0a":
        cause = "it is truncated or damaged" if isinstance(error, DecodeError) else error
        return RewriteError(
            f"cannot read the program {name}: {cause}", hint="copy or save it again"
        )
    guess = "an ONNX model needs rules of `dialect onnx`" if data[:1] == b"\x08" else None
    return RewriteError(f"{name} is not a Paddle program", hint=guess)


@lru_cache(maxsize=1 << 12)
def _layout(
    type: str, side: int, found: tuple[tuple[str, int], ...]
) -> tuple[Ports, list[int] | None]:
    """The ports in the order that the op declares them, and where the file has each variable.

    None if the file has them in that order.
    """
    derived = DERIVED_PORTS.get(type, (None, None))[side]
    declared = declaration(type).names(("operands", "results")[side]) or ()
    if len(dict(found)) < len(found) or not all(isinstance(name, str) for name, _ in found):
        raise ValueError(f"the ports of a {type} op are malformed")
    order = [i for i, (name, _) in enumerate(found) if name != derived]
    order.sort(key=lambda i: (*declared, found[i][0]).index(found[i][0]))
    as_stored, every = ports_of(found), range(sum(count for _, count in found))
    places = [at for i in order for at in every[as_stored[found[i][0]]]]
    return ports_of(found[i] for i in order), None if places == list(every) else places


class _Reader:
    def __init__(self, graph: Graph, envelope: Envelope) -> None:
        self._graph, self._envelope = graph, envelope
        self._descs = envelope.message.blocks
        self._blocks: dict[int, Block] = {}
        self._descriptions: dict[tuple[Any, ...], _Description] = {}

    def read(self) -> None:
        root, envelope = Builder(self._graph.root), self._envelope
        self._graph.root.native = 0
        self._fill(root, 0, self._descs[0].ops[:], 0)
        for index, desc in enumerate(self._descs):
            if index not in self._blocks and desc.ops and self._serves_itself(desc.ops[0], index):
                self._add(root, desc.ops[0], 0, inside=index)
        envelope.strays = [index for index in range(len(self._descs)) if index not in self._blocks]
        envelope.fixed_indexes |= bool(envelope.strays)
        blocks = self._blocks.values()
        used = {variable for block in blocks for variable in block.last}
        envelope.idle = {n for b in blocks for n, v in b.variables.items() if v not in used}
        for block in filter(lambda block: block.served, blocks):
            for name, variable in block.variables.items():  # The two blocks share by name.
                variable.is_output = True
                self._graph.root.variables.get(name, variable).is_output = True

    @staticmethod
    def _serves_itself(raw: bytes, index: int) -> bool:
        op = wire.Op.FromString(raw)
        served = dict(map(decode, op.attrs)).get("optimize_blocks")
        return op.type == LISTENER and getattr(served, "indexes", ())[:1] == (index,)

    def _fill(self, builder: Builder, index: int, ops: Sequence[bytes], depth: int) -> Block:
        if depth > limit("nesting"):
            raise RewriteError("the program's blocks nest too deeply", hint=how_to_raise("nesting"))
        self._blocks[index] = builder.block
        parse = wire.Variable.FromString
        for raw in self._descs[index].variables[:]:
            message = parse(raw)
            name, persistable = message.name, message.persistable
            if type(name) is not str:
                raise ValueError("a variable's name is not text")
            variable = builder.declare(name, None, Declared(raw, name, persistable))
            variable.persistable, variable.is_input = persistable, message.is_data
        for raw in ops:
            self._add(builder, raw, depth)
        return builder.block

    def _add(self, builder: Builder, raw: bytes, depth: int, inside: int | None = None) -> None:
        message = wire.Op.FromString(raw)
        op_type, attrs, has_references = self._described(message)
        operands, operand_ports = self._side(builder.block, op_type, 0, message.inputs[:])
        results, result_ports = self._side(builder.block, op_type, 1, message.outputs[:])
        blocks: tuple[Block, ...] = ()
        if has_references:
            attrs = {n: self._follow(builder, v, depth, inside) for n, v in attrs.items()}
            attrs |= {} if inside is None else {INSIDE: True}
            blocks = blocks_in(attrs)
            for block in blocks if op_type.endswith("_grad") else ():
                # The op copies its operands' gradients out of the block by name.
                for operand in filter(None, operands):
                    if gradient := block.variables.get(f"{operand.name}@GRAD"):
                        gradient.is_output = True
        builder.add(op_type, operands, results, attrs, operand_ports, result_ports, raw, blocks)

    def _described(self, message: Any) -> _Description:
        """Ops that differ only in their variables share one description."""
        key = message.type, *message.attrs[:]
        found = self._descriptions.get(key)
        if found is None:
            op_type, attrs = key[0], dict(map(decode, key[1:]))
            if not op_type or type(op_type) is not str:
                raise ValueError("an op has no type")
            if attrs.get("str_value") and attrs.get("dtype") not in ("f32", "f16", "bf16"):
                attrs |= twin_of("str_value", attrs["str_value"])
            if versions.has_typed_lists(op_type, self._envelope.versions):
                attrs = versions.upgraded(attrs)
            has_references = not _REFERENCES.isdisjoint(map(type, attrs.values()))
            found = self._descriptions[key] = op_type, attrs, has_references
        return found

    def _side(
        self, block: Block, op_type: str, side: int, ports: Sequence[Any]
    ) -> tuple[list[Variable | None], Ports]:
        names: list[str] = []
        counts = []
        for port in ports:
            held = port.variables[:]
            names += held
            counts.append((port.name, len(held)))
        layout, order = _layout(op_type, side, tuple(counts))
        if order is not None:
            names = [names[at] for at in order]
        variables = list(map(block.variables.get, names))
        if None in variables or wire.ABSENT in names:
            variables = [
                None if name == wire.ABSENT else local or self._elsewhere(block, name)
                for name, local in zip(names, variables, strict=True)
            ]
        return variables, layout

    def _elsewhere(self, block: Block, name: str) -> Variable:
        if type(name) is not str:
            raise ValueError("a variable's name is not text")
        found, around = block.find(name), block
        while found is None and around.parent is not None:  # A gradient block sees its forward one.
            desc = self._descs[around.native]
            for index in (desc.forward if desc.HasField("forward") else -1, desc.parent):
                found = found or (self._blocks[index].find(name) if index in self._blocks else None)
            around = around.parent
        return found or Builder(self._graph.root).declare(name, None, Declared(b"", name, False))

    def _follow(self, builder: Builder, value: Any, depth: int, inside: int | None) -> Any:
        self._envelope.reads_attribute_variables |= isinstance(value, VariableNames)
        if not isinstance(value, BlockIndexes):
            return value
        if not all(0 <= index < len(self._descs) for index in value.indexes):
            raise ValueError("an op names a block that is not there, so it is truncated or damaged")
        if len(set(value.indexes) - self._blocks.keys()) < len(value.indexes):
            self._envelope.fixed_indexes = True  # Another op owns the block.
            return value
        blocks = tuple(
            self._fill(builder.sub_block(i), i, self._descs[i].ops[i == inside :], depth + 1)
            for i in value.indexes
        )
        return blocks if value.is_list else blocks[0]
