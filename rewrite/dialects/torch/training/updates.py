"""The updates of `torch.optim`, written so that the step count and the rate stay tensors.

Tracing `optimizer.step()` would freeze both into the graph. Each update here is pointwise, and
writes its weight just once, at the end, so rules can shard it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer

from rewrite.errors import RewriteError

_OPTIONS = {
    SGD: ("momentum", "dampening", "nesterov"),
    Adam: ("betas", "eps", "amsgrad", "decoupled_weight_decay"),
    AdamW: ("betas", "eps", "amsgrad", "decoupled_weight_decay"),
}
_SHARED = ("lr", "weight_decay", "maximize")


def options_of(optimizer: Optimizer) -> list[dict[str, Any]]:
    """Of each group, as plain numbers. The options that only choose a kernel are left out."""
    kind = type(optimizer)
    if kind not in _OPTIONS:
        hint = "torch.optim.SGD, Adam and AdamW can, but no subclass of them"
        raise RewriteError(f"the optimizer {kind.__name__} cannot be captured", hint=hint)
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise RewriteError("the optimizer's step hooks cannot be captured", hint="remove them")
    if any(group.get("differentiable") for group in optimizer.param_groups):
        raise RewriteError("the option `differentiable` cannot be captured")
    names = (*_SHARED, *_OPTIONS[kind])
    return [{name: plain(group[name]) for name in names} for group in optimizer.param_groups]


def plain(option: Any) -> Any:
    if isinstance(option, tuple | list):
        return [float(each) for each in option]
    return option if isinstance(option, bool) else float(option)


def slots_of(
    weight: Tensor, options: Mapping[str, Any], held: Mapping[str, Any]
) -> dict[str, Tensor]:
    """The optimizer's state for a weight. What it `held` already is carried on."""
    if "betas" in options:
        names = ["exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * options["amsgrad"]]
    else:
        names = ["momentum_buffer"] * bool(options["momentum"])
    slots = {
        name: torch.zeros_like(weight) if held.get(name) is None else held[name].detach().clone()
        for name in names
    }
    if "betas" in options or (names and options["dampening"]):
        steps = float(held.get("step", held.get("momentum_buffer") is not None))
        slots["step"] = torch.tensor(steps, dtype=torch.float64, device=weight.device)
    return slots


def update(
    weight: Tensor,
    grad: Tensor,
    rate: Tensor,
    slots: Mapping[str, Tensor],
    options: Mapping[str, Any],
) -> None:
    decay, is_decoupled = options["weight_decay"], options.get("decoupled_weight_decay")
    grad = -grad if options["maximize"] else grad
    if decay and not is_decoupled:
        grad = grad.add(weight, alpha=decay)
    direction = (_adam if "betas" in options else _sgd)(grad, slots, options)
    if decay and is_decoupled:
        direction.add_(weight, alpha=decay)
    weight.addcmul_(direction, rate, value=-1)


def _sgd(grad: Tensor, slots: Mapping[str, Tensor], options: Mapping[str, Any]) -> Tensor:
    if not slots:
        return grad
    velocity = slots["momentum_buffer"].mul_(options["momentum"])
    if "step" in slots:  # The first gradient is not dampened.
        velocity = velocity.addcmul_(grad, 1 - options["dampening"] * slots["step"].sign())
        slots["step"].add_(1)
    else:
        velocity = velocity.add_(grad)
    return grad.add(velocity, alpha=options["momentum"]) if options["nesterov"] else velocity


def _adam(grad: Tensor, slots: Mapping[str, Tensor], options: Mapping[str, Any]) -> Tensor:
    (first, second), step = options["betas"], slots["step"].add_(1)
    mean = slots["exp_avg"].lerp_(grad, 1 - first)
    square = slots["exp_avg_sq"].mul_(second).addcmul_(grad, grad, value=1 - second)
    if options["amsgrad"]:
        square = slots["max_exp_avg_sq"].clamp_min_(square)
    # Both bias corrections go into the divisor, which saves a pass over the weight.
    bias = 1 - first**step
    divisor = square.sqrt().mul_(bias * (1 - second**step).rsqrt()).add_(bias, alpha=options["eps"])
    return mean / divisor
