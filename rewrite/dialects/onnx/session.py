"""Runs models in onnxruntime as they are written: no optimizer, one thread."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnx import ModelProto

from rewrite.errors import RewriteError


class CannotRun(Exception):
    """onnxruntime refuses the model, or fails on these inputs."""


class Session:
    def __init__(self, model: ModelProto | Path | str | bytes) -> None:
        try:
            import onnxruntime
        except ModuleNotFoundError:
            hint = "install oprewrite with its `onnx` extra, or: pip install onnxruntime"
            raise RewriteError("running an ONNX op needs `onnxruntime`", hint=hint) from None
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        options.log_severity_level = 4
        source = model.SerializeToString() if isinstance(model, ModelProto) else model
        try:
            self._session = onnxruntime.InferenceSession(
                source, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # Its errors share no base class.
            raise CannotRun(str(error).strip()) from None
        self.output_names: list[str] = [each.name for each in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        """The outputs, in order."""
        try:
            return list(self._session.run(None, dict(feeds)))
        except Exception as error:
            raise CannotRun(str(error).strip()) from None
