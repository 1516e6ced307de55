"""Gives each traced node a `meta["custom"]` that says what it is for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import fx, nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree


class Labels(TorchFunctionMode):  # type: ignore[misc]
    """Each call in the forward pass gets a `seq`. Its backward ops take that, and its `module`."""

    def __init__(self, graph: fx.Graph) -> None:
        super().__init__()
        self._graph, self._modules, self._numbers = graph, [""], count()
        self._seen: set[Any] = set()
        self.now: dict[str, Any] = {"role": "forward", "module": "", "seq": 0}

    def turn_to(self, **label: Any) -> None:
        """The nodes so far keep the label that they were traced under."""
        for node in reversed(self._graph.nodes):
            if node.op == "placeholder" or "role" in node.meta.get("custom", ()):
                break
            node.meta["custom"] = dict(self.now)
        self.now = label

    @contextmanager
    def following(self, model: nn.Module) -> Iterator[None]:
        with ExitStack() as stack:
            for name, module in model.named_modules():
                enter = partial(self._enter, name)
                stack.enter_context(module.register_forward_pre_hook(enter, prepend=True))
                stack.enter_context(module.register_forward_hook(self._leave, always_call=True))
            with self:
                yield

    def _enter(self, name: str, module: nn.Module, arguments: Any) -> None:
        self._modules.append(name)

    def _leave(self, module: nn.Module, arguments: Any, results: Any) -> None:
        self._modules.pop()
        self._claim(results)  # An autograd.Function gets its node only when it has returned.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.turn_to(role="forward", module=self._modules[-1], seq=next(self._numbers))
        results = func(*args, **kwargs or {})
        self._claim(results)
        return results

    def _claim(self, results: Any) -> None:
        """The autograd nodes that are new belong to the present call."""
        label = self.now | {"role": "backward"}
        pending = [x.grad_fn for x in pytree.tree_leaves(results) if isinstance(x, torch.Tensor)]
        while pending:
            node = pending.pop()
            if node is not None and node not in self._seen:
                self._seen.add(node)
                node.register_prehook(lambda _: self.turn_to(**label))
                pending += [earlier for earlier, _ in node.next_functions]
