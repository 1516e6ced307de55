"""The side of the sandbox on which onnxruntime is."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

# No public API lists the runtime's kernels, or the schemas of its own ops.
from onnxruntime.capi import _pybind_state as registry

from rewrite.dialects.onnx.session import CannotRun, Session

_LACKING = re.compile(
    r"NOT_IMPLEMENTED|Could not find an implementation|Failed to find kernel|not (yet )?implemented"
    r"|not (currently )?supported|unsupported|only supports?|No corresponding Numpy|Numpy_type",
    re.IGNORECASE,
)
_CODE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : ")
#: A place in the runtime's source, with the C++ signature that follows it.
_PLACE = re.compile(
    r"\S+\.(?:cc|h):\d+ (?:[^()]*?::[^()]*\([^()]*\)(?: const)?(?: \[with .*?\])? )?"
)


def run(model: bytes | str, inputs: Sequence[Mapping[str, Any]]) -> list[Any]:
    try:
        session = Session(model)
    except CannotRun as error:
        return [[*_failure(error), True]] * len(inputs)
    found: list[Any] = []
    for fed in inputs:
        try:
            results = zip(session.output_names, session.run(fed), strict=True)
            found.append(dict(pair for name, each in results for pair in _arrays(name, each)))
        except CannotRun as error:
            found.append(_failure(error))
    return found


def _arrays(name: str, result: Any) -> Iterator[tuple[str, Any]]:
    """A sequence is its length and its tensors, and a map is its keys and its values."""
    if isinstance(result, dict):
        yield f"{name}[keys]", np.array(list(map(str, result)), object)
        yield f"{name}[values]", np.array(list(result.values()), np.float32)
    elif isinstance(result, list):
        yield f"len({name})", np.array(len(result))
        for index, item in enumerate(result):
            yield from _arrays(f"{name}[{index}]", item)
    elif isinstance(result, np.ndarray):
        yield name, result


def _failure(error: Exception) -> list[Any]:
    message = " ".join(_PLACE.sub("", _CODE.sub("", str(error))).split()).removesuffix(" in .")
    return [message, "INVALID_GRAPH" not in str(error) and bool(_LACKING.search(str(error)))]


@cache
def _tables() -> tuple[list[Any], list[Any]]:
    kernels = [k for k in registry.get_all_opkernel_def() if k.provider == "CPUExecutionProvider"]
    return kernels, registry.get_all_operator_schema()


def facts(domain: str, name: str, version: int) -> dict[str, Any]:
    """The types that have kernels, and for an op of the runtime's own, its schema."""
    kernels = _tables()[0]
    types: dict[str, list[str]] = {}
    for kernel in kernels:
        if kernel.op_name == name and kernel.domain == domain:
            first, last = kernel.version_range
            for type_var, allowed in (
                kernel.type_constraints.items() if first <= version <= last else ()
            ):
                types.setdefault(type_var, []).extend(allowed)
    return {"kernels": types} | (schemas_in(domain).get(name, {}) if domain else {})


@cache
def schemas_in(domain: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for schema in (each for each in reversed(_tables()[1]) if each.domain == domain):
        found[schema.name] = {
            side: [[p.name, p.typeStr, sorted(p.types), int(p.option)] for p in formals]
            for side, formals in (("inputs", schema.inputs), ("outputs", schema.outputs))
        }
        attributes = sorted(schema.attributes.items())
        found[schema.name]["attrs"] = [[n, int(a.type), a.required] for n, a in attributes]
    return found
