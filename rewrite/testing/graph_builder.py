"""A graph while it is generated, with the rule's names for its tensors."""

from __future__ import annotations

import re
from typing import Any

from rewrite.ir.graph import Op, Value
from rewrite.sema import rule_ir as r
from rewrite.testing.case import Assembly, Node, Tensor
from rewrite.testing.harness import Harness
from rewrite.testing.rule_under_test import RuleUnderTest
from rewrite.testing.steering import Steering
from rewrite.testing.substitution import names_in


class GraphBuilder:
    def __init__(self, tested: RuleUnderTest, harness: Harness) -> None:
        self.tested, self.harness = tested, harness
        self.nodes: list[Node] = []
        self.ops: dict[Node, Op] = {}
        #: By the names of the rule. Those of earlier matches end in a `'`.
        self.tensors: dict[str, Tensor] = {}
        self.assembly = Assembly(harness, typed=True)
        #: By the names of the rule: what to draw those from that are no tensors.
        self.strategies: dict[str, Any] = {}
        self.steering = Steering({}, {})
        self._names: set[str] = set()

    def new_name(self, wanted: str, otherwise: str = "t") -> str:
        """The rule's own name where it has one, so that a fault reads like the rule."""
        name = stem = re.sub(r"\W", "", otherwise if wanted.startswith("%") else wanted)
        taken, count = names_in(self.tested.rule) - {wanted}, 0
        while name in self._names or name in taken:
            count += 1
            name = f"{stem}_{count}"
        self._names.add(name)
        return name

    def append(self, node: Node) -> Op:
        self.nodes.append(node)
        self.ops[node] = self.assembly.add(node)
        return self.ops[node]

    def bind(self, name: str, tensor: Tensor) -> None:
        self.tensors[name] = tensor
        if not name.startswith("%"):
            self.steering.env[name] = self.assembly.value(tensor)

    def leave_out(self, pattern: r.Pattern) -> None:
        for name in names_in(pattern):
            self.steering.env.setdefault(name, None)

    def tensor_of(self, value: Value) -> Tensor:
        return next(tensor for tensor in self.tensors.values() if tensor.name == value.name)

    def contents(self, tensor: Tensor) -> Any:
        if tensor.role != "result":
            return tensor.data
        return self.harness.contents(self.nodes, [tensor])[0]
