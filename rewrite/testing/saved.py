"""A counterexample as a file: the graph as text, and its inputs."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve, frozen

from rewrite.errors import RewriteError, Span
from rewrite.io import output
from rewrite.io.files import read_source, source_of
from rewrite.io.graph_printer import Opaque, graph_text
from rewrite.io.graph_reader import read_graph
from rewrite.ir.dialect import Dialect
from rewrite.ir.graph import Graph
from rewrite.ir.types import DTYPES
from rewrite.runtime.arrays import dtype_of, numpy_dtype
from rewrite.runtime.objects import boxed, is_boxed, shown
from rewrite.testing.case import Case
from rewrite.testing.examples import Variation, case_of
from rewrite.testing.harness import harness_for, harness_of
from rewrite.testing.judge import Fault
from rewrite.testing.object_json import Codec
from rewrite.testing.objects import pool

_VERSION_KEY = "rewrite_counterexample"
#: The second is for those with values that are no tensors.
_VERSIONS = (1, 2)
_DRAWN = "drawn"


@frozen
class Saved:
    rule: str
    case: Case
    params: dict[str, Any]
    special_values: bool


def record(
    rule: str, fault: Fault, params: dict[str, Any], special_values: bool, seed: int = 0
) -> dict[str, Any]:
    """A value that is no tensor stands under `objects`, and the rest refers to it by number."""
    codec, objects = Codec(harness_of(fault.case).known()), list[Any]()

    def kept(value: Any) -> str:
        is_spelled = codec.can_spell(value)
        objects.append(codec.encoded(value) if is_spelled else {_DRAWN: shown(value), "seed": seed})
        return str(len(objects) - 1)

    found = {
        "rule": rule,
        "difference": fault.message,
        "params": params,
        "special_values": special_values,
        "before": graph_text(fault.case.graph(), whole=True, about=kept).splitlines(),
        "after": fault.after and graph_text(fault.after, about=shown).splitlines(),
        "inputs": {
            name: {"object": kept(array.item())} if is_boxed(array) else _listed(array)
            for name, array in fault.inputs.items()
        },
    }
    more = {
        name: each for name, each in (("objects", objects), ("extreme", fault.is_extreme)) if each
    }
    return {_VERSION_KEY: _VERSIONS[bool(objects)], **found, **more}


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
        if found[_VERSION_KEY] not in _VERSIONS:
            hint = (
                f"this release reads up to version {_VERSIONS[-1]}; a later one may have written it"
            )
            raise RewriteError(f"{path} is of version {found[_VERSION_KEY]}", hint=hint)
        graph = read_graph(source_of("\n".join(found["before"]), f"{path} (its graph)"), choose)
        objects = _objects(found.get("objects", ()), graph)
        inputs = {
            name: boxed(objects[each["object"]]) if "object" in each else _array(**each)
            for name, each in found["inputs"].items()
        }
        variation = Variation(inputs=inputs, change=partial(_restored, objects))
        is_extreme = bool(found.get("extreme"))
        case = evolve(case_of(graph, variation), given=[inputs], is_given_extreme=is_extreme)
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


def _objects(saved: Sequence[Any], graph: Graph) -> dict[str, Any]:
    """One that JSON cannot spell, such as a lambda, is looked for among those that the ops draw."""
    harness = harness_for(type(graph.dialect))(type(graph.dialect), graph.dialect.settings())
    codec, found = Codec(harness.known()), {}
    for number, data in enumerate(saved):
        if not isinstance(data, dict) or _DRAWN not in data:
            found[str(number)] = codec.decoded(data)
            continue
        specs = (harness.signature(op.type) for op in graph if harness.builds(op.type))
        places: list[Any] = [x for spec in specs for x in (*spec.operands, *spec.attrs.values())]
        drawn = (
            x for each in places if each.values is not None for x in pool(each.values, data["seed"])
        )
        alike = [each for each in drawn if shown(each) == data[_DRAWN]]
        if not alike:
            raise ValueError(f"the ops' strategies no longer give {data[_DRAWN]}")
        found[str(number)] = alike[0]
    return found


def _restored(objects: Mapping[str, Any], data: Any) -> Any:
    """An attribute or a constant, with the values in the place of their numbers."""
    if isinstance(data, np.ndarray):
        return boxed(_restored(objects, data.item())) if is_boxed(data) else data
    if isinstance(data, Opaque):
        return objects.get(data.about, data)
    return tuple(_restored(objects, each) for each in data) if type(data) is tuple else data


def _array(dtype: str, shape: list[int], data: list[Any]) -> Any:
    if dtype not in DTYPES:
        raise ValueError(f"{dtype} is no dtype")
    return np.array(data, numpy_dtype(dtype)).reshape(shape)
