"""Checks parts that run one after another, each on inputs that earlier ones put out by name."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from rewrite.ir.graph import Graph, Value


def hand_over_faults(parts: Mapping[str, Graph], fed: Collection[str]) -> list[str]:
    """One sentence for each fault."""
    makers: dict[str, tuple[str, Value]] = {}
    for name, graph in parts.items():
        lasts = (graph.root.value_before(each, None) for each in graph.root.outputs())
        makers |= {value.name: (name, value) for value in lasts if value.producer is not None}
    inner = {
        v.name: name for name, graph in parts.items() for op in graph.root for v in op.writes()
    }
    faults, awaited = list[str](), {name: set[str]() for name in parts}
    for name, graph in parts.items():
        reads = (value for op in graph.root for value in op.reads() if value.producer is None)
        for value in dict.fromkeys(reads):
            variable, (maker, made) = value.variable, makers.get(value.name, (name, value))
            if variable.is_resource or variable.persistable or value.name in fed:
                continue
            if maker != name:
                awaited[name].add(maker)
                if _disagree(made, value):
                    faults.append(f"{name} takes {value.name} with another type than {maker} gives")
            elif inner.get(value.name, name) != name:
                faults.append(
                    f"{name} reads {value.name}, which {inner[value.name]} does not put out"
                )
            elif not variable.is_input and variable.contents is variable.native is None:
                faults.append(f"{name} reads {value.name}, which no part puts out")
    try:
        TopologicalSorter(awaited).prepare()
    except CycleError as error:
        faults.append("these parts wait for each other: " + " -> ".join(error.args[1]))
    return faults


def _disagree(one: Value, other: Value) -> bool:
    if None not in (one.type.dtype, other.type.dtype) and one.type.dtype != other.type.dtype:
        return True
    if one.type.shape is None or other.type.shape is None:
        return False
    pairs = zip(one.type.shape, other.type.shape, strict=False)
    differs = any(type(a) is type(b) is int and a != b for a, b in pairs)
    return differs or len(one.type.shape) != len(other.type.shape)
