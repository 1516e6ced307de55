"""A counterexample as a file: the graph as text, and its inputs."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve, frozen

from rewrite.errors import RewriteError, Span
from rewrite.io import output
from rewrite.io.files import read_source, source_of
from rewrite.io.graph_printer import graph_text
from rewrite.io.graph_reader import read_graph
from rewrite.ir.dialect import Dialect
from rewrite.ir.types import DTYPES
from rewrite.runtime.arrays import dtype_of, numpy_dtype
from rewrite.testing.case import Case
from rewrite.testing.examples import Variation, case_of
from rewrite.testing.judge import Fault

_VERSION_KEY, _VERSION = "rewrite_counterexample", 1


@frozen
class Saved:
    rule: str
    case: Case
    params: dict[str, Any]
    special_values: bool


def record(rule: str, fault: Fault, params: dict[str, Any], special_values: bool) -> dict[str, Any]:
    return {
        _VERSION_KEY: _VERSION,
        "rule": rule,
        "difference": fault.message,
        "params": params,
        "special_values": special_values,
        "before": graph_text(fault.case.graph(), whole=True).splitlines(),
        "after": fault.after and graph_text(fault.after).splitlines(),
        "inputs": {name: _listed(array) for name, array in fault.inputs.items()},
    }


def save(contents: dict[str, Any], folder: Path, stem: str) -> Path:
    path = folder / (re.sub(r"[^\w.-]", "_", f"{stem}.{contents['rule']}")[-200:] + ".json")
    output.write_files({path: (json.dumps(contents, indent=1) + "\n").encode()})
    return path


def _listed(array: Any) -> dict[str, Any]:
    """JSON has no NaN and no infinity, so those are strings."""
    items = array.reshape(-1).tolist()
    data = [str(x) if isinstance(x, float) and not np.isfinite(x) else x for x in items]
    return {"dtype": dtype_of(array), "shape": list(array.shape), "data": data}


def load(path: Path, dialect: type[Dialect]) -> Saved:
    text = read_source(path, "model_file_bytes").text
    hint = "give a file that `rewrite test` saved"

    def choose(name: str, span: Span) -> type[Dialect]:
        if name != dialect.name:
            raise RewriteError(f"{path} holds a graph of the {name} dialect, not of {dialect.name}")
        return dialect

    try:
        found = json.loads(text)
        if found[_VERSION_KEY] != _VERSION:
            hint = f"this release reads version {_VERSION}; a later one may have written the file"
            raise RewriteError(f"{path} is of version {found[_VERSION_KEY]}", hint=hint)
        graph = read_graph(source_of("\n".join(found["before"]), f"{path} (its graph)"), choose)
        inputs = {name: _array(**each) for name, each in found["inputs"].items()}
        case = evolve(case_of(graph, Variation(inputs=inputs)), given=[inputs])
        return Saved(str(found["rule"]), case, dict(found["params"]), bool(found["special_values"]))
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise RewriteError(f"{path} is not a saved test case: {cause}", hint=hint) from None


def _array(dtype: str, shape: list[int], data: list[Any]) -> Any:
    if dtype not in DTYPES:
        raise ValueError(f"{dtype} is no dtype")
    return np.array(data, numpy_dtype(dtype)).reshape(shape)
