"""Runs one part's graph: whole, or role by role for each micro-batch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import Tensor, fx, nn

from rewrite.dialects.torch import transfers


def role_of(node: fx.Node) -> Any:
    return node.meta.get("custom", {}).get("role")


class Function:
    """Some of a graph's nodes. It takes what they read by name, and gives what others read."""

    def __init__(self, nodes: Iterable[fx.Node], module: nn.Module) -> None:
        graph, copies, own = fx.Graph(), dict[fx.Node, fx.Node](), dict.fromkeys(nodes)
        given = dict.fromkeys(x for node in own for x in node.all_input_nodes if x not in own)
        for node in given:
            copies[node] = graph.placeholder(node.name)
        for node in own:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        made = [node for node in own if any(user not in own for user in node.users)]
        graph.output([copies[node] for node in made])
        self.reads, self._makes = [x.name for x in given], [x.name for x in made]
        self._run = fx.GraphModule(module, graph).forward

    def __call__(self, *scopes: Mapping[str, Any]) -> dict[str, Any]:
        values = [next(scope[name] for scope in scopes if name in scope) for name in self.reads]
        return dict(zip(self._makes, self._run(*values), strict=True))


class Jobs:
    def __init__(self, module: fx.GraphModule, jobs: Sequence[tuple[str, int]]) -> None:
        nodes = [node for node in module.graph.nodes if node.op not in ("placeholder", "output")]
        self._jobs = jobs or [("update", 0)]
        self._functions = {
            role: Function((x for x in nodes if not jobs or role_of(x) == role), module)
            for role in {role for role, _ in self._jobs}
        }
        self._loss = next((x.name for x in module.graph.output_node().all_input_nodes), None)
        #: The job after which a micro-batch's values can go.
        self._last = {batch: role for role, batch in self._jobs if role != "update"}

    def run(self, state: Mapping[str, Tensor], batches: Sequence[Mapping[str, Tensor]]) -> Any:
        """`setup` and `update` run once, and the others for each micro-batch."""
        shared, scopes = dict(state), [dict(batch) for batch in batches]
        for role, batch in self._jobs:
            scope = scopes[batch]
            (shared if role in ("setup", "update") else scope).update(
                self._functions[role](scope, shared)
            )
            if role == self._last.get(batch):
                shared |= {x: scope[x] for x in self._functions["update"].reads if x in scope}
                scope.clear()
        transfers.finish_sends()
        return shared.get(self._loss) if self._loss else None
