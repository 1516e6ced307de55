"""Narrows `explain` to one op, which is known by the name of a result, or by its node's name."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rewrite.errors import RewriteError, did_you_mean
from rewrite.eval.context import CONTEXT
from rewrite.ir.graph import Graph, Op, Value
from rewrite.match.steps import Miss


def names_of(op: Op) -> list[str]:
    own = op.block.graph.dialect.op_name(op)
    return [*(value.name for value in op.results if value), *([own] if own else [])]


class Focus:
    def __init__(self, name: str) -> None:
        self.name = name
        #: The ops that have had the name, each as it was first seen.
        self.ops: dict[Op, str] = {}
        self._others: set[str] = set()
        self._readers: list[str] = []

    def look_at(self, ops: Graph | Iterable[Op]) -> None:
        for op in ops:
            self._others.update(names := names_of(op))
            if self.name in names:
                self.ops.setdefault(op, str(op))
            elif any(value and value.name == self.name for value in op.operands):
                self._readers += names[:1]

    def is_among(self, ops: Iterable[Any]) -> bool:
        return any(op in self.ops for op in ops if type(op) is Op)

    def is_met_by(self, miss: Miss) -> bool:
        """As the root, as an op matched so far, or as the one that did not fit."""
        search, met = miss.env[CONTEXT], miss.subject
        culprit = met.producer if type(met) is Value else met
        return self.is_among([miss.root, culprit, *search.consumed, *search.kept])

    def check(self) -> None:
        if not self.ops:
            hint = did_you_mean(self.name, self._others) or "`rewrite show` prints the names"
            if self._readers:
                hint = f"it is an input; name an op that reads it, as with --at {self._readers[0]}"
            raise RewriteError(f"no op is named {self.name}, or has such a result", hint=hint)
