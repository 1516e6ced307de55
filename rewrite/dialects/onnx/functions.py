"""The local functions that `extract` makes."""

from __future__ import annotations

from itertools import count

from onnx import FunctionProto, ModelProto

from rewrite.dialects.onnx import schemas
from rewrite.dialects.onnx.writer import Writer
from rewrite.ir.graph import Block
from rewrite.ir.refusal import Refusal

_DOMAIN = "local"


class Extracted:
    def __init__(self, shell: ModelProto, opsets: schemas.Opsets) -> None:
        self._opsets = opsets
        self._taken = {schemas.joined_type(f.domain, f.name) for f in shell.functions}
        #: By the type of the op that calls each. A model gets those that it does call.
        self.functions: dict[str, FunctionProto] = {}
        self._by_body: dict[tuple[str, bytes], str] = {}

    def add(self, name: str, body: Block) -> str:
        """Equal bodies share a function. Another body gets a number behind the name."""
        domain, stem = schemas.split_type(name if "." in name else f"{_DOMAIN}.{name}")
        if domain in schemas.standard_domains() or domain == "ai.onnx":
            raise Refusal(f"a function needs a domain of its own, as in {_DOMAIN}.{stem}")
        function = Writer(self._opsets).function(body)
        key = name, function.SerializeToString(deterministic=True)
        if key not in self._by_body:
            stems = (f"{stem}_{number}" if number else stem for number in count())
            function.name = next(x for x in stems if f"{domain}.{x}" not in self._taken)
            function.domain, op_type = domain, f"{domain}.{function.name}"
            self._taken.add(op_type)
            self._by_body[key], self.functions[op_type] = op_type, function
        return self._by_body[key]
