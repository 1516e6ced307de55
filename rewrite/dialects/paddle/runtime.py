"""Runs a program in Paddle's executor, in a sandbox."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rewrite.ir.graph import Graph
from rewrite.runtime.base import Arrays, Failure, Runtime
from rewrite.runtime.sandbox import sandbox
from rewrite.runtime.trial import Trial, Verdict


class PaddleRuntime(Runtime):
    name = "Paddle"
    verifies_each_firing = False

    def run(self, graph: Graph, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        root = graph.root
        state = [v for v in root.variables.values() if v.persistable and root.writes(v)]
        names = [variable.name for variable in (*root.outputs(), *state)]
        program = graph.dialect.write(graph)
        return sandbox("rewrite.dialects.paddle.runner").run(program, inputs, names)

    def verify(self, before: Path, after: Path, parts: Sequence[Path], trial: Trial) -> Verdict:
        """A program needs its startup and valid ids, and its parts run together."""
        from rewrite.dialects.paddle.verify.check import verify

        return verify(before, after, trial)
