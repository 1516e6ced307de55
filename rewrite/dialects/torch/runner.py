"""The side of the sandbox on which programs run. A run shows all that a caller could see of it."""

from __future__ import annotations

import copy
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch._dynamo  # Fake tensors load it. Done here, each fork of the sandbox has it.
from torch.utils import _pytree as pytree

from rewrite.api import parse_graph
from rewrite.dialects.torch import exported
from rewrite.dialects.torch.attributes import tensor_of
from rewrite.dialects.torch.dialect import Torch
from rewrite.dialects.torch.layouts import is_strided
from rewrite.errors import RewriteError, first_line
from rewrite.runtime import compare
from rewrite.runtime.arrays import as_dtype, dtype_of
from rewrite.runtime.trial import Trial

SHARING, RANDOM = "(which tensors share memory)", "(the random state)"


def observe(
    module: Any, given: Any, names: Sequence[str], outputs: Sequence[str] = ()
) -> dict[str, Any]:
    """`given` is the args and the kwargs. Both it and the module's state are left as they were."""
    args, kwargs = copy.deepcopy(given)
    state = module.state_dict()
    with torch.random.fork_rng(), torch.no_grad():
        before = {name: each.clone() for name, each in state.items()}
        try:
            torch.manual_seed(0)
            made = pytree.tree_leaves(module(*args, **kwargs))
            labels = outputs or [f"output {at}" for at in range(len(made))]
            fed = zip(names, pytree.tree_leaves((args, kwargs)), strict=False)
            seen = dict(zip(labels, made, strict=False))
            seen |= {f"{name} afterwards": each for name, each in (*fed, *sorted(state.items()))}
            places = [x.untyped_storage() for x in seen.values() if is_strided(x) and x.numel()]
            found = {name: _array(each) for name, each in seen.items() if each is not None}
            found[SHARING] = np.array([places.index(place) for place in places], np.int64)
            return found | {RANDOM: np.array(zlib.crc32(torch.get_rng_state().numpy()))}
        finally:
            for name, each in before.items():
                if not torch.equal(state[name], each):
                    state[name].copy_(each)


def _array(held: Any) -> Any:
    if not isinstance(held, torch.Tensor):
        return np.array(held)
    held = held.to_dense()
    has_no_array = held.is_floating_point() and held.dtype not in (
        torch.half,
        torch.float,
        torch.double,
    )
    return (held.float() if has_no_array else held).numpy(force=True).copy()


def run(text: str, inputs: Sequence[Mapping[str, Any]]) -> list[Any]:
    graph, found = parse_graph(text, dialect=Torch), list[Any]()
    try:
        module = graph.dialect.write(graph)
    except RewriteError as error:
        return [[error.diagnostics[0].message, False, True]] * len(inputs)
    names = [name for name, each in graph.root.variables.items() if each.is_input]
    outputs = [each.name for each in graph.root.outputs()]
    for fed in inputs:
        try:
            args = tuple(tensor_of(np.array(fed[name])) for name in names)
            found.append(observe(module, (args, {}), names, outputs))
        except Exception as error:  # Kernels raise many kinds.
            found.append([first_line(error), isinstance(error, NotImplementedError)])
    return found


def verify(
    paths: Sequence[str], feed: Mapping[str, Any], dims: Mapping[str, int], tolerance: float | None
) -> tuple[list[str], int]:
    """The differences, and on how many sets of inputs the original ran. Or why it never did."""
    try:
        before, after = (exported.load(Path(path)) for path in paths)
        return _verify(before, after, Trial(feed, dims, tolerance))
    except RewriteError as error:
        return [
            ": ".join(filter(None, [error.diagnostics[0].message, error.diagnostics[0].hint]))
        ], -1


def _verify(before: Any, after: Any, trial: Trial) -> tuple[list[str], int]:
    modules, count = (before.module(), after.module()), 0
    names = [node.name for node in _user_inputs(before)]
    dtypes = {x.dtype for node in before.graph.nodes if is_strided(x := node.meta.get("val"))}
    allowed = trial.tolerance
    if allowed is None and torch.bfloat16 in dtypes:
        allowed = compare.tolerance(["bf16"])
    for given in _inputs(before, trial):
        try:
            wanted = observe(modules[0], given, names)
        except Exception as error:
            if not count:
                raise RewriteError(
                    f"the input does not run: {first_line(error)}; give data with --feed FILE.npz"
                ) from None
            continue
        count += 1
        try:
            got = observe(modules[1], given, names)
        except Exception as error:
            return [
                f"the result fails on inputs that the original accepts: {first_line(error)}"
            ], count
        if list(got) != list(wanted):
            return [f"only one of the two has {min(got.keys() ^ wanted.keys())}"], count
        found = {
            name: compare.of_outputs(wanted[name], got[name], True, allowed) for name in wanted
        }
        if lines := [f"{name}: {each.message}" for name, each in found.items() if each]:
            return lines, count
    return [], count


def _user_inputs(program: Any) -> list[Any]:
    specs = zip(
        program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True
    )
    return [node for node, spec in specs if spec.kind.name == "USER_INPUT"]


def _inputs(program: Any, trial: Trial) -> Iterator[Any]:
    """The program's examples; then other floats; then other sizes too."""
    nodes, tree = _user_inputs(program), program.call_spec.in_spec
    shapes = {node.name: getattr(node.meta.get("val"), "shape", ()) for node in nodes}
    sizes = {
        str(dim): int(dim.node.hint or 3)
        for shape in shapes.values()
        for dim in shape
        if isinstance(dim, torch.SymInt) and dim.node.expr.is_symbol
    }
    trial.check_names(list(shapes), list(sizes))
    fixed = dict(trial.dims)
    for name, array in trial.feed.items():
        fixed |= {
            str(dim): n
            for dim, n in zip(shapes[name], array.shape, strict=False)
            if str(dim) in sizes
        }
    random = torch.Generator().manual_seed(0)
    for number in range(3):
        now = {name: size + (number == 2) for name, size in sizes.items()} | fixed
        examples = pytree.tree_leaves(copy.deepcopy(program.example_inputs or ()))
        leaves = []
        for node, example in zip(nodes, examples or [None] * len(nodes), strict=True):
            held = node.meta.get("val")
            if node.name in trial.feed:
                wanted = dtype_of(_array(torch.empty(0, dtype=held.dtype)))
                example = torch.tensor(as_dtype(trial.feed[node.name], wanted, node.name)).to(
                    held.dtype
                )
            elif is_strided(held):
                shape = [_size(dim, now) for dim in held.shape]
                is_new = example is None
                example = (
                    torch.ones(shape, dtype=held.dtype) if is_new else _resized(example, shape)
                )
                if example.is_floating_point() and (number or is_new) and 0 not in example.stride():
                    example.detach().copy_(torch.randn(shape, generator=random))
            leaves.append(example)
        yield pytree.tree_unflatten(leaves, tree)


def _size(dim: Any, sizes: Mapping[str, int]) -> int:
    if isinstance(dim, int):
        return dim
    expression = dim.node.expr
    return int(expression.subs({each: sizes.get(str(each), 3) for each in expression.free_symbols}))


def _resized(example: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """By repeating it, so that indices and masks stay valid."""
    for axis, size in enumerate(shape):
        if size != example.shape[axis]:
            example = example.index_select(axis, torch.arange(size) % max(example.shape[axis], 1))
    return example
