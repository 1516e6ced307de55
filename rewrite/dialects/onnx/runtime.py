"""Runs models in onnxruntime, in a sandbox."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rewrite.dialects.onnx.dtypes import dtype_spelled
from rewrite.dialects.onnx.effects import is_random
from rewrite.errors import RewriteError
from rewrite.ir.graph import Graph, Op, Value
from rewrite.ir.types import TensorType
from rewrite.runtime.base import Arrays, Failure, Runtime
from rewrite.runtime.sandbox import sandbox

RUNNER = "rewrite.dialects.onnx.runner"


class OnnxRuntime(Runtime):
    name = "onnxruntime"

    def run(self, graph: Graph, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        try:
            model = graph.dialect.write(graph).SerializeToString()
        except RewriteError as error:
            return [Failure(error.diagnostics[0].message)] * len(inputs)
        return sandbox(RUNNER).run(model, inputs)

    def run_file(self, path: Path, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        """A user's model may keep its weights beside it, and take any time."""
        return sandbox(RUNNER, most_seconds=0).run(str(path.absolute()), inputs)

    def is_unseeded(self, op: Op) -> bool:
        return is_random(op) and op.attr("seed") is None

    def feed(self, input: Value, draw: Callable[[str, TensorType], Any]) -> Any:
        wrapper, _, inner = (input.type.dtype or "").partition("(")
        if not inner:
            return super().feed(input, draw)
        data = draw(input.name, TensorType(dtype_spelled(inner[:-1])))
        return [data] if wrapper == "seq" else data

    def has_default(self, input: Value) -> bool:
        return input.variable.native is not None
