"""Runs a program in Paddle's executor, in a sandbox."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rewrite.errors import RewriteError
from rewrite.ir.graph import Graph
from rewrite.runtime.base import Arrays, Failure, Runtime
from rewrite.runtime.sandbox import sandbox


class PaddleRuntime(Runtime):
    name = "Paddle"

    def run(self, graph: Graph, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        root = graph.root
        state = [v for v in root.variables.values() if v.persistable and root.writes(v)]
        names = [variable.name for variable in (*root.outputs(), *state)]
        program = graph.dialect.write(graph)
        return sandbox("rewrite.dialects.paddle.runner").run(program, inputs, names)

    def differences(self, before: Path, after: Path) -> list[str]:
        """A program needs its startup and valid ids, and may wait for peers."""
        raise RewriteError("the paddle dialect cannot verify a result by running it")
