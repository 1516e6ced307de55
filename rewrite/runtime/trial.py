"""What `--verify` is asked to do, and what it finds."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from attrs import Factory, frozen

from rewrite.errors import RewriteError, did_you_mean
from rewrite.ir.graph import Graph, Variable


@frozen
class Interface:
    """A result's inputs and outputs, by the names that they had in the original."""

    inputs: Mapping[str, Variable]
    outputs: Mapping[str, Variable]

    @classmethod
    def of(cls, graph: Graph) -> Interface:
        inputs = [v for v in graph.root.variables.values() if v.is_input or v.persistable]
        sides = inputs, graph.root.outputs()
        return cls(*({v.first_name or v.name: v for v in side} for side in sides))


@frozen
class Trial:
    #: The user's data, by input. Other inputs get random data.
    feed: Mapping[str, Any] = Factory(dict)
    #: The sizes of dims that the program leaves open.
    dims: Mapping[str, int] = Factory(dict)
    #: How far results may be apart, relative to their size. With None, their dtype decides.
    tolerance: float | None = None
    #: What the pass was given.
    params: Mapping[str, Any] = Factory(dict)
    #: What the rules set of the inputs and outputs, if they did.
    interface: Interface | None = None

    def check_names(self, inputs: Collection[str], dims: Collection[str]) -> None:
        for flag, given, known, kind in [
            ("--feed", self.feed, inputs, "input"),
            ("--dim", self.dims, dims, "open dim"),
        ]:
            for name in (name for name in given if name not in known):
                hint = did_you_mean(name, known) or f"it has {', '.join(known) or 'none'}"
                raise RewriteError(f"{flag}: the program has no {kind} {name}", hint=hint)


@frozen
class Verdict:
    differences: Sequence[str]
    #: What was found, if there are no differences.
    agreement: str = "the results agree on random inputs"
    #: How the run fell short of the real thing.
    notes: Sequence[str] = ()
