"""Small PyTorch programs from functions, and a comparison of all that a caller can see of a run."""

import copy
import operator
from functools import cache

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

import rewrite
from rewrite.dialects.torch.runner import observe


class Of(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def matrices(count=3, seed=0):
    random = torch.Generator().manual_seed(seed)
    return tuple(torch.randn(4, 4, generator=random) for _ in range(count))


def exported(model, inputs, **options):
    model = model if isinstance(model, torch.nn.Module) else Of(model)
    return torch.export.export(model, copy.deepcopy(inputs), **options)


def traced(function, inputs):
    """Much quicker than an export, and with the same ops."""
    return make_fx(function, tracing_mode="fake", pre_dispatch=True)(*copy.deepcopy(inputs))


@cache
def rules(text=""):
    return rewrite.parse(f"dialect torch\n{text}")


def runnable(program):
    return program.module() if isinstance(program, torch.export.ExportedProgram) else program


def op_types(program):
    targets = (node.target for node in program.graph.nodes if node.op == "call_function")
    return [each.__name__.partition(".")[0] for each in targets if each is not operator.getitem]


def differences(before, after, inputs, tolerance=1e-5):
    names = [f"input {at}" for at, _ in enumerate(pytree.tree_leaves(inputs))]
    old, new = (observe(runnable(each), (inputs, {}), names) for each in (before, after))
    return [
        name
        for name in old | new
        if name not in old.keys() & new.keys()
        or (old[name].dtype, old[name].shape) != (new[name].dtype, new[name].shape)
        or not np.allclose(old[name], new[name], tolerance * (name[0] != "("), tolerance, True)
    ]
