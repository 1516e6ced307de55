"""Forward pass, backward pass and update as one ExportedProgram."""

from __future__ import annotations

import operator
import re
import traceback
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx

from rewrite.dialects.torch import exported, packs
from rewrite.dialects.torch.attributes import DTYPE_NAMES
from rewrite.dialects.torch.dialect import Torch
from rewrite.dialects.torch.reader import Source
from rewrite.dialects.torch.step_info import StepInfo, input_name, rate_key
from rewrite.dialects.torch.training import updates
from rewrite.dialects.torch.training.labels import Labels
from rewrite.dialects.torch.writer import Writer
from rewrite.errors import RewriteError, first_line

aten = torch.ops.aten


def capture_step(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    batch: Sequence[Tensor],
    *,
    max_grad_norm: float | None = None,
) -> torch.export.ExportedProgram:
    """One training step on batches of just this shape. `model(*batch)` gives the mean loss.

    The program has a copy of the state, updates it in place, and returns `(loss,)`.
    `max_grad_norm` clips as `clip_grad_norm_` does, over the optimizer's parameters.
    """
    batch = [batch] if isinstance(batch, Tensor) else batch
    if not isinstance(batch, list | tuple) or not all(isinstance(x, Tensor) for x in batch):
        hint = "wrap the model in a module whose `forward` takes just those"
        raise RewriteError("a batch is a tuple of tensors", hint=hint)
    if max_grad_norm is not None and not max_grad_norm > 0:
        raise RewriteError(f"max_grad_norm must be above 0, not {max_grad_norm}")
    batch = [x.detach().clone(memory_format=torch.contiguous_format) for x in batch]
    step = _Step(model, optimizer, max_grad_norm)
    try:
        with torch.enable_grad():
            run = lambda tensors, batch: step.run(tensors, batch)  # noqa: E731 - it takes no method
            trace = make_fx(run, tracing_mode="fake", _allow_non_fake_inputs=True)
            traced = trace([x.detach() for x in step.state.values()], batch)
    except RewriteError:
        raise
    except Exception as error:  # It comes from the user's model.
        raise _untraceable(error) from error
    program = _packaged(traced, step.state)
    program.example_inputs = (tuple(batch), {})
    types = [(DTYPE_NAMES[x.dtype], list(x.shape)) for x in batch]
    shapes = {key: list(x.shape) for key, x in step.state.items()}
    dtypes = {key: DTYPE_NAMES[x.dtype] for key, x in step.state.items()}
    StepInfo(types, shapes, dtypes, step.names, step.groups).store(program)
    return program


class _Step:
    def __init__(self, model: nn.Module, optimizer: Any, max_norm: float | None) -> None:
        self._model, self._max_norm = model, max_norm
        self.groups = updates.options_of(optimizer)
        self._own = dict(chain(model.named_parameters(), model.named_buffers()))
        keys = {x: key for key, x in self._own.items()}
        self.names = {k: keys[x] for k, x in model.state_dict(keep_vars=True).items() if x in keys}
        self.state = {key: _copy(key, x) for key, x in self._own.items()}
        _check_overlap(self._own)
        #: For each weight that is trained, its group and the keys of its slots.
        self._trained: dict[str, tuple[int, dict[str, str]]] = {}
        for at, group in enumerate(optimizer.param_groups):
            for weight in (each for each in group["params"] if each.requires_grad):
                if weight not in keys:
                    raise RewriteError("the optimizer has a parameter that the model does not")
                key = keys[weight]
                slots = updates.slots_of(weight, self.groups[at], optimizer.state.get(weight, {}))
                self._trained[key] = at, {slot: f"optim.{key}.{slot}" for slot in slots}
                self.state |= {f"optim.{key}.{slot}": x for slot, x in slots.items()}
                self.state[rate_key(at)] = weight.new_tensor(
                    float(group["lr"]), dtype=torch.float64
                )

    def run(self, tensors: list[Tensor], batch: list[Tensor]) -> Tensor:
        now = dict(zip(self.state, tensors, strict=True))
        self._tracer = get_proxy_mode().tracer
        labels = Labels(self._tracer.graph)
        weights = [now[key].requires_grad_() for key in self._trained]
        loss = self._forward(now, batch, labels)
        last = labels.now
        labels.turn_to(**last | {"role": "backward"})
        found = torch.autograd.grad(loss, weights, allow_unused=True)
        with torch.no_grad():
            labels.turn_to(**last | {"role": "update"})
            loss = aten.alias(loss.detach())
            grads = {k: g for k, g in zip(self._trained, found, strict=True) if g is not None}
            grads = self._marked(grads, labels)
            factor = None if self._max_norm is None else _clipping(grads, self._max_norm, labels)
            for key, grad in grads.items():
                labels.turn_to(role="update", param=key)
                group, keys = self._trained[key]
                slots = {slot: now[each] for slot, each in keys.items()}
                grad = grad if factor is None else grad * factor.to(grad.dtype)
                updates.update(now[key], grad, now[rate_key(group)], slots, self.groups[group])
        labels.turn_to()
        return loss

    def _forward(self, now: dict[str, Tensor], batch: list[Tensor], labels: Labels) -> Tensor:
        own = {key: now[key] for key in self._own}
        with labels.following(self._model):
            loss = torch.func.functional_call(self._model, own, tuple(batch))
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            message = "the model must return its mean loss: one number that has a gradient"
            raise RewriteError(message, hint="wrap it in a module that computes the loss")
        for key in (key for key in own if own[key] is not now[key]):
            hint = "change it in place, as with `copy_`"
            raise RewriteError(f"the model assigns a new tensor to {key}", hint=hint)
        return loss

    def _marked(self, grads: dict[str, Tensor], labels: Labels) -> dict[str, Tensor]:
        """An `alias` marks each gradient where it is finished. They come back in that order."""
        marks, graph = {}, self._tracer.graph
        for key, grad in grads.items():
            if grad.is_sparse:
                hint = "leave out `sparse=True`; torch.tables shards dense tables"
                raise RewriteError(f"the gradient of {key} is sparse", hint=hint)
            labels.turn_to(role="update", param=key, grad_of=key)
            grads[key] = aten.alias(grad)
            marks[key] = next(iter(reversed(graph.nodes)))
        labels.turn_to()
        places = {node: at for at, node in enumerate(graph.nodes)}
        return {key: grads[key] for key in sorted(marks, key=lambda k: places[marks[k].args[0]])}


def _clipping(grads: dict[str, Tensor], max_norm: float, labels: Labels) -> Tensor:
    """The squares are added up one by one, so that a stage hands on a single number."""
    squares, total = {}, None
    for key, grad in grads.items():
        labels.turn_to(role="update", param=key)
        square = grad.to(torch.promote_types(grad.dtype, torch.float32)).square()
        labels.turn_to(role="update", param=key, norm_of=key)
        squares[key] = square.sum()
    for key, square in squares.items():
        labels.turn_to(role="update", param=key)
        total = square if total is None else total + square
    assert total is not None
    return (max_norm / (total.sqrt() + 1e-6)).clamp(max=1)


def _copy(key: str, tensor: Tensor) -> Tensor:
    if type(tensor) not in (Tensor, nn.Parameter) or tensor.is_meta or tensor.is_complex():
        raise RewriteError(f"{key} is not a plain tensor of real numbers, so it cannot be captured")
    if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
        raise RewriteError(f"the gradient hooks of {key} cannot be captured", hint="remove them")
    copy = tensor.detach().clone()
    return nn.Parameter(copy, requires_grad=False) if isinstance(tensor, nn.Parameter) else copy


def _check_overlap(tensors: dict[str, Tensor]) -> None:
    starts: dict[int, str] = {}
    for key, tensor in tensors.items():
        if tensor.numel() and (other := starts.setdefault(tensor.data_ptr(), key)) != key:
            hint = "to tie weights, give both modules the same Parameter"
            raise RewriteError(f"{key} shares its memory with {other}", hint=hint)


def _untraceable(error: Exception) -> RewriteError:
    libraries = Path(torch.__file__).parent, Path(__file__).parent
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not any(map(Path(f.filename).is_relative_to, libraries))]
    place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
    hint = "the model must run on this batch, and no `if` or loop may depend on a tensor's contents"
    return RewriteError(f"the step cannot be traced{place}: {first_line(error)}", hint=hint)


def _packaged(traced: fx.GraphModule, state: dict[str, Tensor]) -> Any:
    graph, source = traced.graph, Source(traced.graph, traced)
    graph.set_codegen(fx.graph.CodeGen())
    _tidy(graph)
    leaves = graph.find_nodes(op="placeholder")
    for at, node in enumerate(leaves[len(state) :]):
        node.name = node.target = input_name(at)
    for at, (node, key) in enumerate(zip(leaves, state, strict=False)):
        node.name, node.target = f"s{at}_{re.sub('[^0-9a-zA-Z]', '_', key)}", key
        source.state[node.name] = state[key]
        if not node.users:  # A part keeps only the state that some op reads.
            with graph.inserting_before(graph.output_node()):
                keeper = graph.call_function(aten.alias.default, (node,))
            keeper.meta = {"val": node.meta["val"], "custom": {"role": "update", "seq": 0}}
    read = Torch.read_graph(source, {})
    for op in read:
        if op.attr("role") == "backward" and packs.draws_random(op):
            message = (
                f"the backward pass of {op.attr('module') or 'the model'} draws random numbers"
            )
            raise RewriteError(message, hint="dropout cannot stand under `checkpoint`")
    writer = Writer(read.root, read.dialect.fakes, lifts=True)
    return exported.package(read.root, writer, None, lambda held: held)


def _tidy(graph: fx.Graph) -> None:
    """The step runs without autograd, so a `detach` does nothing."""
    for node in graph.find_nodes(op="call_function", target=aten.detach.default):
        node.replace_all_uses_with(node.args[0])
        graph.erase_node(node)
    for node in reversed(graph.nodes):  # Autograd makes views that it never uses.
        is_view = getattr(node.target, "is_view", False) and node.meta["custom"]["role"] != "update"
        if not node.users and (is_view or node.target is operator.getitem):
            graph.erase_node(node)
    for node in graph.find_nodes(op="call_function", target=aten.alias.default):
        if "grad_of" in node.meta["custom"]:
            node.args[0].append(node)
