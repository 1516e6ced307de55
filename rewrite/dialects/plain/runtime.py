"""Runs a graph with the Python functions that declare its ops."""

from __future__ import annotations

import copy
import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout, suppress
from typing import Any

import numpy as np

from rewrite.dialects.plain.drawn_specs import drawn_spec
from rewrite.dialects.plain.state import on_copies
from rewrite.ir.graph import Graph, Value
from rewrite.ir.types import TensorType
from rewrite.runtime.base import Arrays, Failure, Runtime
from rewrite.runtime.objects import as_array, boxed, unboxed
from rewrite.testing import objects
from rewrite.testing.objects import strategy_for

#: What Python says when a function that is made for numbers meets an array.
_NO_ARRAYS = ("truth value of an array", "can be converted to Python scalars", "__round__")


class PlainRuntime(Runtime):
    compares_types = False

    def run(self, graph: Graph, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        if unknown := [op.type for op in graph if op.type not in graph.dialect.declared]:
            return [Failure(f"nothing says how to run {unknown[0]}", True, True)] * len(inputs)
        return [_run_once(graph, fed) for fed in inputs]

    def feed(self, input: Value, draw: Callable[[str, TensorType], Any]) -> Any:
        values = strategy_for(
            input, lambda op_type: drawn_spec(input.block.graph.dialect.declared.get(op_type))
        )
        if values is None:
            return super().feed(input, draw)
        choice = int(abs(draw(input.name, TensorType("f64", ()))) * 1e6)
        return objects.sample(values, 0, choice, 0)


def _run_once(graph: Graph, fed: Arrays) -> Arrays | Failure:
    declared = graph.dialect.declared.values()
    try:
        with (
            np.errstate(all="ignore"),
            redirect_stdout(io.StringIO()) as printed,
            on_copies(each.run for each in declared if each.effects) as state,
        ):
            given = {name: copy.deepcopy(unboxed(array)) for name, array in fed.items()}
            found = graph.dialect.run(graph, given, copies=True)
            arrays = {name: _as_result(result, declared) for name, result in found.items()}
            arrays |= {f"(the state {name})": boxed(each) for name, each in state().items()}
    except Exception as error:  # The user's functions may raise anything.
        message = f"{type(error).__name__}: {error}"
        return Failure(message, any(words in message for words in _NO_ARRAYS))
    return arrays | {"(what it prints)": np.array(printed.getvalue(), object)}


def _as_result(result: Any, declared: Iterable[Any]) -> Any:
    """Among ops with no annotations, a list of numbers counts as an array."""
    if isinstance(result, list | tuple) and not any(each.is_annotated for each in declared):
        with suppress(ValueError):
            if (array := np.asarray(result)).dtype.kind in "biufc":
                return array
    return as_array(result)
