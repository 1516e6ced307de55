"""Runs programs in PyTorch, in a sandbox."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rewrite.errors import RewriteError
from rewrite.io.graph_printer import graph_text
from rewrite.io.programs import read_meta
from rewrite.ir.graph import Graph
from rewrite.runtime.base import Arrays, Failure, Runtime
from rewrite.runtime.sandbox import Crashed, sandbox
from rewrite.runtime.trial import Trial, Verdict

RUNNER = "rewrite.dialects.torch.runner"


class TorchRuntime(Runtime):
    name = "PyTorch"

    def run(self, graph: Graph, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        return sandbox(RUNNER).run(graph_text(graph, whole=True), inputs)

    def verify(self, before: Path, after: Path, parts: Sequence[Path], trial: Trial) -> Verdict:
        if len(parts) > 1 or "ranks" in read_meta(parts[0]):
            from rewrite.dialects.torch.training.verify import verify

            return verify(self._program_at(before), after, trial)
        paths = [str(self._program_at(path).absolute()) for path in (before, *parts)]
        try:
            lines, count = sandbox(RUNNER, 0).call(
                "verify", paths, trial.feed, trial.dims, trial.tolerance
            )
        except Crashed as crash:
            raise RewriteError(f"cannot verify: {crash}") from None
        if count < 0:
            raise RewriteError(f"cannot verify: {lines[0]}")
        what = "the outputs, the inputs, the state, their sharing and the random state"
        return Verdict(lines, f"{what} agree on {count} sets of inputs")
