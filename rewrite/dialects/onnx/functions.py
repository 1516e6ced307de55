"""A model's local functions: those that it came with, and those that `extract` makes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

from rewrite.dialects.onnx import schemas
from rewrite.dialects.onnx.attributes import graphs_of
from rewrite.dialects.onnx.writer import Writer
from rewrite.ir.graph import Block, Graph, Op
from rewrite.ir.refusal import Refusal

_DOMAIN = "local"
#: The type of the op that calls a function, and the overload.
Key = tuple[str, str]


def key_of_call(op: Op) -> Key:
    return op.type, op.native.overload if op.native is not None else ""


def nodes_in(owner: FunctionProto | GraphProto) -> Iterator[NodeProto]:
    for node in owner.node:
        yield node
        for graph in (graph for each in node.attribute for graph in graphs_of(each)):
            yield from nodes_in(graph)


class LocalFunctions:
    def __init__(self, shell: ModelProto, opsets: schemas.Opsets) -> None:
        self._opsets = opsets
        self.by_key: dict[Key, FunctionProto] = {
            (schemas.joined_type(f.domain, f.name), f.overload): f for f in shell.functions
        }
        self.op_types = {op_type for op_type, _ in self.by_key}
        #: These go when no call is left. The others are written back in any case.
        self.optional: set[Key] = set()
        self._by_body: dict[tuple[str, bytes], str] = {}

    def callees(self, function: FunctionProto) -> list[Key]:
        keys = ((schemas.joined_type(n.domain, n.op_type), n.overload) for n in nodes_in(function))
        return [key for key in dict.fromkeys(keys) if key in self.by_key]

    def reached_from(self, keys: Iterable[Key]) -> set[Key]:
        found, pending = set[Key](), list(keys)
        while pending:
            if (key := pending.pop()) not in found and key in self.by_key:
                found.add(key)
                pending += self.callees(self.by_key[key])
        return found

    def needed_by(self, graph: Graph) -> list[FunctionProto]:
        if not self.optional:
            return list(self.by_key.values())
        calls = [key_of_call(op) for type in self.op_types for op in graph.by_type.get(type, ())]
        needed = self.reached_from([*calls, *(self.by_key.keys() - self.optional)])
        return [function for key, function in self.by_key.items() if key in needed]

    def replace(self, key: Key, function: FunctionProto) -> None:
        self.by_key[key] = function
        self._by_body = {body: name for body, name in self._by_body.items() if name != key[0]}

    def add(self, name: str, body: Block) -> str:
        """Equal bodies share a function. Another body gets a number behind the name."""
        domain, stem = schemas.split_type(name if "." in name else f"{_DOMAIN}.{name}")
        if domain in schemas.standard_domains() or domain == "ai.onnx":
            raise Refusal(f"a function needs a domain of its own, as in {_DOMAIN}.{stem}")
        function = Writer(self._opsets).function(body)
        key = name, function.SerializeToString(deterministic=True)
        if key not in self._by_body:
            stems = (f"{stem}_{number}" if number else stem for number in count())
            function.name = next(x for x in stems if f"{domain}.{x}" not in self.op_types)
            function.domain, op_type = domain, f"{domain}.{function.name}"
            self.op_types.add(op_type)
            self.optional.add((op_type, ""))
            self._by_body[key], self.by_key[op_type, ""] = op_type, function
        return self._by_body[key]
