"""Holds what the torch dialect declares of each aten op against what the op does when it runs.

    python -m tests.support.torch_sweep [SAMPLES [NAME...]]

It runs PyTorch's own OpInfo samples, and watches each aten call twice: as export would record it,
and as the kernels that it comes down to. A write, a view or a draw that is not declared is a fault.
"""

import sys
import warnings
from collections import Counter
from contextlib import suppress
from itertools import combinations, islice

import torch
from torch import fx
from torch._ops import OpOverload
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from rewrite.dialects.torch import Torch
from rewrite.dialects.torch.effects import RANDOM
from rewrite.dialects.torch.fakes import Fakes, share_memory
from rewrite.dialects.torch.layouts import is_strided
from rewrite.dialects.torch.reader import Reader, Source
from rewrite.errors import RewriteError
from rewrite.ir.build import Builder
from rewrite.ir.graph import Graph

FAKES = Fakes()


def declared(target, args, kwargs, made):
    """The op as the dialect reads it, and the real tensor behind each of its values."""
    nodes, real = fx.Graph(), {}

    def leaf(tensor):
        node = nodes.placeholder(f"x{len(real)}")
        node.meta["val"], real[node.name] = tensor, tensor
        return node

    call = nodes.call_function(target, *pytree.tree_map_only(torch.Tensor, leaf, (args, kwargs)))
    call.meta["val"] = made
    nodes.output(())
    graph = Graph(Torch(FAKES))
    Reader(Builder(graph.root), Source(nodes, None), FAKES).read({})
    return next(iter(graph))


def _snapshot(tensor):
    contents = tensor.detach().resolve_conj().resolve_neg().flatten().clone()
    return tensor.shape, tensor.stride(), tensor.storage_offset(), contents.view(torch.uint8)


def _is_unchanged(before, tensor):
    now = _snapshot(tensor)
    return before[:3] == now[:3] and torch.equal(before[3], now[3])


class Watch(TorchDispatchMode):
    def __init__(self, tally):
        super().__init__()
        self.tally, self.faults, self._seen = tally, set(), []

    def __torch_dispatch__(self, target, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if not isinstance(target, OpOverload) or not all(map(is_strided, tensors)):
            return target(*args, **kwargs)
        before, state = list(map(_snapshot, tensors)), torch.get_rng_state()
        as_given = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
        made = target(*args, **kwargs)
        is_drawn = not torch.equal(state, torch.get_rng_state())
        changed = [x for x, was in zip(tensors, before, strict=True) if not _is_unchanged(was, x)]
        self._seen.append((target, as_given, made, tensors, changed, is_drawn))
        return made

    def judge(self):
        while self._seen:
            target, as_given, made, *rest = self._seen.pop()
            with suppress(RewriteError):
                self._judge(declared(target, *as_given, made), *rest)

    def _judge(self, op, tensors, changed, is_drawn):
        self.tally[op.type] += 1
        dialect = op.block.graph.dialect
        memory, effects = dialect.memory(op), dialect.effects(op)
        written = [value.variable.native for value in (memory.writes if memory else ())]
        for tensor in changed:
            if not any(share_memory(tensor, x) for x in written):
                self.faults.add(f"{op.type} writes an operand")
        views = [(view, base.variable.native) for view, base in (memory.views if memory else ())]
        for result in filter(None, op.results):
            for tensor in tensors:
                is_declared = any(v is result and share_memory(base, tensor) for v, base in views)
                if share_memory(result.variable.native, tensor) and not is_declared:
                    self.faults.add(f"{op.type} returns a view")
        results = [
            v.variable.native for v in op.results if v and not any(v is view for view, _ in views)
        ]
        if any(share_memory(one, other) for one, other in combinations(results, 2)):
            self.faults.add(f"{op.type} returns views of one new tensor")
        if is_drawn and not (effects and RANDOM in effects.writes):
            self.faults.add(f"{op.type} draws random numbers")


def _twin(tensor):
    """With the same strides, where `clone` would close the gaps."""
    if not is_strided(tensor) or 0 in tensor.stride():
        return tensor.clone()
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)


def _calls(infos, samples):
    for info in infos:
        supported = info.supported_dtypes("cpu")
        for dtype in [
            each
            for each in (torch.float32, torch.int64, torch.complex64, torch.bool)
            if each in supported
        ][:2]:
            with suppress(Exception):
                for sample in islice(info.sample_inputs("cpu", dtype), samples):
                    for function in filter(None, (info.op, info.inplace_variant)):
                        yield function, sample
                        with suppress(Exception):
                            sample = sample.noncontiguous()
                            yield function, sample


def sweep(samples, names=(), tally=None):
    from torch.testing._internal import common_methods_invocations as tables

    infos = [
        *tables.op_db,
        *(
            x
            for n, db in vars(tables).items()
            if n.startswith("foreach_") and n.endswith("_db")
            for x in db
        ),
    ]
    watch = Watch(Counter() if tally is None else tally)
    with warnings.catch_warnings(action="ignore"):
        for function, sample in _calls([x for x in infos if not names or x.name in names], samples):
            # Without autograd, ops that are made of others reach the watch whole.
            for context in (torch.inference_mode, torch.no_grad):
                with suppress(Exception), context():
                    copies = pytree.tree_map_only(
                        torch.Tensor, _twin, (sample.input, sample.args, sample.kwargs)
                    )
                    with watch:
                        function(copies[0], *copies[1], **copies[2])
                watch.judge()
    return sorted(watch.faults)


if __name__ == "__main__":
    ran = Counter()
    found = sweep(int(sys.argv[1]) if sys.argv[1:] else 25, sys.argv[2:], ran)
    print(*found, f"{ran.total():,} calls of {len(ran):,} overloads; {len(found)} faults", sep="\n")
    sys.exit(bool(found))
