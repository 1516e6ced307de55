"""Runs a graph with the Python functions that declare its ops."""

from __future__ import annotations

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from rewrite.ir.graph import Graph
from rewrite.runtime.base import Arrays, Failure, Runtime

#: What Python says when a function that is made for numbers meets an array.
_NO_ARRAYS = ("truth value of an array", "can be converted to Python scalars", "__round__")


def as_number(array: Any) -> Any:
    return array if array.ndim else array.item()


class PlainRuntime(Runtime):
    compares_types = False

    def run(self, graph: Graph, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        if unknown := [op.type for op in graph if op.type not in graph.dialect.declared]:
            return [Failure(f"nothing says how to run {unknown[0]}", True, True)] * len(inputs)
        return [_run_once(graph, fed) for fed in inputs]


def _run_once(graph: Graph, fed: Arrays) -> Arrays | Failure:
    try:
        with np.errstate(all="ignore"), redirect_stdout(io.StringIO()) as printed:
            found = graph.dialect.run(graph, {n: as_number(x.copy()) for n, x in fed.items()})
        arrays = {name: np.asarray(result) for name, result in found.items()}
    except Exception as error:  # The user's functions may raise anything.
        message = f"{type(error).__name__}: {error}"
        return Failure(message, any(words in message for words in _NO_ARRAYS))
    if any(array.dtype.kind not in "biufc" for array in arrays.values()):
        return Failure("a result is neither a number nor an array of numbers")
    return arrays | {"(what it prints)": np.array(printed.getvalue(), object)}
