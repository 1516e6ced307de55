"""A graph to ProgramDesc bytes. What no rule changed goes out as it came in."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

from rewrite.dialects.paddle import attributes, variables, versions, wire
from rewrite.dialects.paddle.attributes import BlockIndexes
from rewrite.dialects.paddle.ops import DERIVED_PORTS, INSIDE, LISTENER, declaration
from rewrite.dialects.paddle.reader import Envelope
from rewrite.ir.graph import Block, Graph, Op, Ports, Value, Variable


def write_program(graph: Graph, envelope: Envelope) -> bytes:
    return _Writer(graph, envelope).write()


def encode_attributes(op: Op, attrs: dict[str, Any], was: Iterable[bytes]) -> list[bytes]:
    """Raises TypeError or ValueError for a value that the attribute cannot hold."""
    kinds, old = declaration(op.type).kinds, {attributes.decode(raw)[0]: raw for raw in was}
    encoded = dict(_default_attributes(op.type)) if op.native is None else {}
    for name, value in attrs.items():
        raw = old.get(name)
        if raw is None or attributes.decode(raw)[1] != value:
            kind = kinds.get(name) or (raw and attributes.kind_of(raw))
            raw = attributes.encode(name, value, kind or None)
        encoded[name] = raw
    return list(encoded.values())


@cache
def _default_attributes(op_type: str) -> dict[str, bytes]:
    """Paddle spells its defaults out, and its Python side counts on finding them."""
    declared = declaration(op_type)
    return {
        name: attributes.encode(name, value, declared.kinds[name])
        for name, value in declared.defaults.items()
        if name not in declared.extra and declared.kinds[name] != "blocks"
    }


class _Writer:
    def __init__(self, graph: Graph, envelope: Envelope) -> None:
        self._graph, self._envelope = graph, envelope
        self._descs = envelope.message.blocks
        root, *others = blocks = graph.blocks()
        new = [block for block in others if block.native is None]
        old = sorted((b for b in others if b.native is not None), key=lambda block: block.native)
        self._index = {block: index for index, block in enumerate([root, *new, *old])}
        if envelope.fixed_indexes:
            self._index = {root: 0} | {block: block.native for block in old}
            self._index |= {block: index for index, block in enumerate(new, len(self._descs))}
        self._moved = {block.native: index for block, index in self._index.items()}
        self._used = {v for block in blocks for v in filter(block.uses, block.last)}

    def write(self) -> bytes:
        envelope = self._envelope
        descs = {index: self._descs[index] for index in envelope.strays}
        descs |= {index: self._block(block) for block, index in self._index.items()}
        program = wire.Program()
        program.CopyFrom(envelope.message)
        del program.blocks[:]
        for index in range(max(descs) + 1):
            program.blocks.append(descs.get(index) or wire.Block(index=index, parent=0))
        return program.SerializeToString()  # type: ignore[no-any-return]

    def _block(self, block: Block) -> Any:
        desc = wire.Block(parent=self._index[block.parent] if block.parent else -1)
        if block.native is not None:
            parent = desc.parent
            desc.CopyFrom(self._descs[block.native])
            del desc.variables[:], desc.ops[:]
            if block.parent is not None and not block.parent.served:
                parent = self._moved.get(desc.parent, parent)
            desc.parent = parent
            if desc.HasField("forward"):
                desc.forward = self._moved.get(desc.forward, -1)
        desc.index = self._index[block]
        desc.variables.extend(filter(None, map(variables.encode, self._declared(block))))
        owner = block.owner
        if owner is not None and owner.attrs.get(INSIDE) and block is owner.blocks[0]:
            desc.ops.append(self._encode(owner))
        desc.ops.extend(
            self._encode(op) if op.changed or op.blocks or op.native is None else op.native
            for op in block
            if not (op.blocks and op.attrs.get(INSIDE))
        )
        return desc

    def _declared(self, block: Block) -> list[Variable]:
        declared = list(block.variables.values())
        if not self._graph.changed:
            return declared
        # A served block runs in a scope of its own, so it declares all but the persistables.
        if block.served and block.native is None:
            shared = (v for v in block.last if v.scope is not block and block.uses(v))
            return declared + [v for v in shared if not v.persistable and not v.is_resource]
        served = (
            [b for b in self._index if b.served and b.native is None] if not block.parent else []
        )
        moved = {v for b in served for v in b.last if not v.persistable and not block.uses(v)}
        idle = self._envelope.idle
        return [
            variable
            for variable in declared
            if variable not in moved
            and (
                variable in self._used
                or variable.persistable
                or variable.is_input
                or variable.name in idle
            )
        ]

    def _encode(self, op: Op) -> bytes:
        message = wire.Op(type=op.type) if op.native is None else wire.Op.FromString(op.native)
        spec, derived = declaration(op.type), DERIVED_PORTS.get(op.type)
        sides = (
            (message.inputs, op.operands, op.operand_ports, spec.names("operands")),
            (message.outputs, op.results, op.result_ports, spec.names("results")),
        )
        for side, (ports, values, layout, declared) in enumerate(sides):
            names = {port.name: list(port.variables) for port in ports}
            if op.native is None:
                names = {name: [] for name in declared or ()}
            names |= _names_by_port(values, layout)
            if derived and (self._graph.changed or op.native is None):
                names[derived[side]] = _captured(op, side, names.get(derived[side], []))
            elif side == 0 and op.blocks and op.type.endswith("_grad"):
                listed = {name for held in names.values() for name in held}
                if added := [name for name in _newly_captured(op) if name not in listed]:
                    # The executor frees what no port lists, and the op does not look at this one.
                    names["Out"] = [*names.get("Out", ()), *added]
            del ports[:]
            for name, held in names.items():
                ports.add(name=name, variables=held)
        attrs = {name: self._indexed(value) for name, value in op.attrs.items()}
        if op.type == LISTENER:
            attrs.pop(INSIDE, None)
            attrs |= self._routes(op)
        encoded = encode_attributes(op, attrs, list(message.attrs))
        if versions.has_typed_lists(op.type, self._envelope.versions):
            encoded = versions.downgraded(encoded, op.attr("dtype"))
        del message.attrs[:]
        message.attrs.extend(encoded)
        return message.SerializeToString()  # type: ignore[no-any-return]

    def _indexed(self, value: Any) -> Any:
        if isinstance(value, Block):
            return BlockIndexes((self._index[value],), is_list=False)
        if isinstance(value, tuple) and value and isinstance(value[0], Block):
            return BlockIndexes(tuple(self._index[block] for block in value), is_list=True)
        return value

    def _routes(self, listener: Op) -> dict[str, Any]:
        """In a new listener, `message:k` names its k-th block; in an old one, the file's."""
        if not self._graph.changed:
            return {}
        index = {
            str(k if block.native is None else block.native): self._index[block]
            for k, block in enumerate(listener.blocks, 1)
        }
        routes = (route.rpartition(":") for route in listener.attrs.get("message_to_block_id", ()))
        fixed = tuple(f"{name}{colon}{index.get(k, k)}" for name, colon, k in routes)
        return {"message_to_block_id": fixed}


def _names_by_port(values: list[Value | None], layout: Ports | None) -> dict[str, list[str]]:
    names = [value.variable.name if value else wire.ABSENT for value in values]
    return {port: names[part] for port, part in (layout or {}).items()}


def _captured(op: Op, side: int, listed: list[str]) -> list[str]:
    """What the sub-block reads, or writes, of the variables around it; in the old order first."""
    values = (op.hidden_reads, op.hidden_writes)[side]
    used = {value.name: value.variable for value in values if not value.variable.is_resource}
    needed = list(used)
    if side == 0:
        needed = [name for name, v in used.items() if any(_reads(b, v) for b in op.blocks)]
        # A while fails on an input that holds nothing yet. Only its gradient op needs the others.
        if op.type == "while" and not op.block.graph.by_type.get("while_grad"):
            used = {name: used[name] for name in needed}
    return list(dict.fromkeys([name for name in listed if name in used] + needed))


def _newly_captured(op: Op) -> list[str]:
    changed = [inner for inner in op.walk() if inner.changed and inner is not op]
    read = {value.variable for inner in changed for value in inner.operands if value}
    return [value.name for value in op.hidden_reads if value.variable in read]


def _reads(block: Block, variable: Variable) -> bool:
    """Whether an op may see what the variable held when the block began."""
    for value in reversed(list(block.values(variable))):
        if value.producer is not None and not value.producer.blocks:
            return False
        for op in value.readers:
            if not op.blocks or value in op.operands or any(_reads(b, variable) for b in op.blocks):
                return True
    return False
