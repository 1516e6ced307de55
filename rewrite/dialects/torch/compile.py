"""Rules inside `torch.compile`: as a backend of their own, or as a pass of Inductor."""

from __future__ import annotations

import hashlib
import inspect
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch import fx

# PyTorch's manual has custom backends and passes import these.
from torch._dynamo.backends.common import aot_autograd
from torch._inductor.custom_graph_pass import CustomGraphPass

from rewrite.api import Result, Rules, load, program_of
from rewrite.dialects.torch.dialect import Torch
from rewrite.dialects.torch.reader import Source
from rewrite.dialects.torch.schemas import signature
from rewrite.dialects.torch.writer import Writer
from rewrite.errors import RewriteError
from rewrite.sema import rule_ir as r


class _Compiling:
    def __init__(
        self, rules: Rules | str | os.PathLike[str], params: Mapping[str, Any] | None = None
    ) -> None:
        self._rules = rules if isinstance(rules, Rules) else load(rules)
        program = program_of(self._rules)
        if not issubclass(program.dialect, Torch):
            raise RewriteError(f"these rules are for {program.dialect.name}, and not for torch")
        self._params = program.check_params(params or {})
        #: What the rules made of each graph that was compiled, with its log.
        self.results: list[Result] = []

    def _rewritten(self, graph: fx.Graph, module: Any) -> Writer | None:
        try:
            read = Torch.read_graph(Source(graph, module), {})
        except RewriteError as error:
            warnings.warn(f"rewrite leaves a graph as it is: {error}", stacklevel=2)
            return None
        read.dialect.keeps_output_strides = True
        result = self._rules.apply(read, self._params)
        self.results.append(result)
        if not result.graph.changed:
            return None
        writer = Writer(result.graph.root, read.dialect.fakes)
        if result.parts or not (writer.keeps_inputs and writer.keeps_outputs):
            raise RewriteError("under torch.compile, rules must keep a graph's inputs and outputs")
        writer.write()
        return writer


class Backend(_Compiling):
    """`torch.compile(model, backend=Backend(rules))` rewrites forward and backward graphs."""

    def __call__(self, module: fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        return aot_autograd(fw_compiler=self._compile)(module, examples)  # type: ignore[no-any-return]

    def _compile(self, module: fx.GraphModule, examples: Sequence[Any]) -> Any:
        writer = self._rewritten(module.graph, module)
        return make_boxed_func((writer.module(lambda held: held) if writer else module).forward)


class InductorPass(_Compiling, CustomGraphPass):  # type: ignore[misc]
    """For `torch._inductor.config.post_grad_custom_post_pass`."""

    def __call__(self, graph: fx.Graph) -> None:
        writer = self._rewritten(graph, graph.owning_module)
        if writer is None:
            return
        for name, held in writer.attributes.items():
            setattr(graph.owning_module, name, held)
        for node in reversed(graph.nodes):
            if node.op != "placeholder":
                graph.erase_node(node)
        twins = dict(
            zip(*(g.find_nodes(op="placeholder") for g in (writer.graph, graph)), strict=True)
        )
        graph.output(graph.graph_copy(writer.graph, twins)).meta = writer.graph.output_node().meta
        _share_storages(graph, writer)

    def uuid(self) -> bytes:
        """Inductor's cache key, which so covers all that bears on the result."""
        program = program_of(self._rules)
        module, digest = program.module, hashlib.sha256()
        sources = dict.fromkeys([module.source, *(item.span.source for item in module.items())])
        symbols = (ref.symbol for item in program.needs for ref in item.find(r.Ref))
        functions = dict.fromkeys(each.function for each in symbols if each.kind == "plug-in")
        settings = version("oprewrite"), program.entry_name, sorted(self._params.items())
        for text in (repr(settings), *(x.text for x in sources), *map(_text_of, functions)):
            digest.update(hashlib.sha256(text.encode()).digest())
        return digest.digest()

    def __deepcopy__(self, memo: Any) -> InductorPass:
        return self  # Inductor copies its settings, and `results` must stay the caller's.


def _text_of(function: Any) -> str:
    try:
        return inspect.getsource(inspect.unwrap(function))
    except (OSError, TypeError):
        return os.urandom(16).hex()  # What cannot be told apart must not be cached.


def _share_storages(graph: fx.Graph, writer: Writer) -> None:
    """Inductor tells views from the storages of the fake tensors, and reuses memory by them."""
    taken: set[Any] = set()
    for node in graph.nodes:
        held, known = node.meta.get("val"), signature(str(node.target))
        if node.op == "call_function" and known and any(x.aliases for x in known.returns):
            if not any(each.is_written for each in known.arguments):
                args, kwargs = fx.map_arg((node.args, node.kwargs), lambda n: n.meta["val"])
                with writer.fakes.running(writer.block):
                    node.meta["val"] = node.target(*args, **kwargs)
        elif node.op == "call_function" and known and isinstance(held, torch.Tensor):
            node.meta["val"] = writer.fakes.copy_of(held) if id(held) in taken else held
            taken.add(id(held))
        elif node.op == "call_function" and node.target.__name__ == "getitem":
            node.meta["val"] = node.args[0].meta["val"][node.args[1]]
