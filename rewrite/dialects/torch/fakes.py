"""Runs single ops on fake tensors, which have a layout but no contents."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from attrs import frozen

# PyTorch's manual describes fake tensors under these names.
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils import _pytree as pytree

from rewrite.dialects.torch import arguments
from rewrite.dialects.torch.attributes import TORCH_DTYPES, tensor_of
from rewrite.dialects.torch.layouts import is_strided, layout_of
from rewrite.dialects.torch.schemas import FUNCTIONS, signature
from rewrite.errors import first_line
from rewrite.ir.build import substituted, values_in
from rewrite.ir.equality import key_of
from rewrite.ir.graph import Block, Op, Value
from rewrite.ir.refusal import Refusal
from rewrite.ir.types import Symbol, TensorType

#: The size that stands for the first open dim of a program that is read from text.
_FIRST_HINT = 101


@frozen
class Outcome:
    #: Flat, with None for a result that the op does not give.
    results: Sequence[Any]
    #: Each result that shares memory with an operand, and that operand, by their places.
    views: Sequence[tuple[int, int]]


class Fakes:
    def __init__(self, mode: FakeTensorMode | None = None) -> None:
        if mode is not None:
            self.mode = mode
        self._outcomes: dict[Hashable, Outcome | str] = {}
        self._hints: dict[Symbol, int] = {}

    @cached_property
    def mode(self) -> FakeTensorMode:
        from torch.fx.experimental.symbolic_shapes import ShapeEnv  # It loads sympy.

        return FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)

    def held(self, value: Value) -> Any:
        """A fake tensor, a number or a symbolic one. None if nothing is known."""
        variable = value.variable
        if variable.native is not None:
            return variable.native
        if isinstance(variable.contents, np.ndarray):
            dtype = tensor_of(np.empty(0, variable.contents.dtype)).dtype
            with self.mode:
                return torch.empty(variable.contents.shape, dtype=dtype)
        if variable.contents is None and variable.type is not None:
            return self.of_type(variable.type)
        return variable.contents

    def of_type(self, type: TensorType) -> Any:
        """A contiguous tensor. Dims with one name get one symbol."""
        if type.dtype not in TORCH_DTYPES or type.shape is None:
            return None
        dtype = TORCH_DTYPES[type.dtype]
        if all(isinstance(dim, int) for dim in type.shape):
            with self.mode:
                return torch.empty(type.shape, dtype=dtype)
        from torch.fx.experimental.symbolic_shapes import DimDynamic, StatelessSymbolicContext

        kinds = [DimDynamic.STATIC if isinstance(d, int) else DimDynamic.DUCK for d in type.shape]
        sizes = [
            dim
            if isinstance(dim, int)
            else self._hints.setdefault(dim or Symbol(object()), _FIRST_HINT + len(self._hints))
            for dim in type.shape
        ]
        example = torch.empty((), dtype=dtype).expand(sizes)
        context = StatelessSymbolicContext(dynamic_sizes=kinds)
        shape = self.mode.from_tensor(example, symbolic_context=context).shape
        with self.mode:
            return torch.empty(shape, dtype=dtype)

    def copy_of(self, held: Any, device: Any = None) -> Any:
        """With memory of its own. An op may change a fake tensor, which is the caller's."""
        if not is_strided(held):
            return held
        with self.mode:
            return torch.empty_strided(
                held.shape, held.stride(), dtype=held.dtype, device=device or held.device
            )

    def run(self, op: Op) -> Outcome:
        """Raises `Refusal` if the op would fail."""
        sizes = {value: self.held(value) for value in values_in(op.attrs)} if op.attrs else {}
        given = sizes | {value: self.held(value) for value in op.operands if value}
        key: Hashable = (
            op.type,
            id(op.operand_ports),
            _autocast(op.block),
            *[value and layout_of(given[value]) for value in op.operands],
            (op.attrs and _attributes_key(op, sizes)) or None,
        )
        found = self._outcomes.get(key)
        if found is None:
            found = self._outcomes[key] = self._outcome(op, given)
        if isinstance(found, str):
            raise Refusal(f"{op} would fail: {found}")
        return found

    def _outcome(self, op: Op, given: dict[Value, Any]) -> Outcome | str:
        if any(held is None for held in given.values()):
            return "the type of an operand is not known"
        known, device = signature(op.type), device_of(op)
        try:
            with self.running(op.block):
                given = {
                    value: self.copy_of(held, device if value.variable.native is None else None)
                    for value, held in given.items()
                }
                if known is not None:
                    args, kwargs = arguments.put_together(op, known, given.__getitem__)
                    made = known.target(*args, **kwargs)
                elif op.type in FUNCTIONS:
                    made = FUNCTIONS[op.type](*(value and given[value] for value in op.operands))
                else:
                    return "it cannot be run on fake tensors"
        except Exception as error:  # Kernels and their stand-ins raise many kinds.
            return first_line(error)
        results = [] if known and not known.returns else pytree.tree_leaves(made)
        views = [
            (at, index)
            for at, result in enumerate(results)
            for index, value in enumerate(op.operands)
            if value and share_memory(result, given[value])
        ]
        return Outcome(results, views)

    @contextmanager
    def running(self, block: Block) -> Iterator[None]:
        with ExitStack() as stack:
            enter, logger = stack.enter_context, logging.getLogger(FakeTensorMode.__module__)
            stack.callback(setattr, logger, "disabled", logger.disabled)
            logger.disabled = True  # It logs a traceback for each op that fails.
            enter(warnings.catch_warnings(action="ignore"))
            enter(torch.inference_mode(False))  # There, ops that are made of others stay whole.
            enter(torch.no_grad())
            if (sizes := self.mode.shape_env) is not None:
                enter(sizes.suppress_guards())
                enter(sizes.ignore_fresh_unbacked_symbols())
                enter(enable_python_dispatcher())
            for settings in _autocast(block):
                enter(torch.autocast(*settings))
            enter(self.mode)
            yield


def share_memory(one: Any, other: Any) -> bool:
    return (
        is_strided(one) and is_strided(other) and one.untyped_storage() is other.untyped_storage()
    )


def device_of(op: Op) -> Any:
    """Where a constant that the op reads belongs."""
    held = (value.variable.native for value in op.operands if value)
    return next((each.device for each in held if isinstance(each, torch.Tensor)), None)


def _attributes_key(op: Op, sizes: dict[Value, Any]) -> tuple[Any, ...]:
    """1 and 1.0 give results of other dtypes, so their types count."""
    layouts = {value: layout_of(held) for value, held in sizes.items()}
    labels = op.block.graph.dialect.incidental
    return tuple(
        (name, type(data), key_of(substituted(data, layouts)))
        for name, data in op.attrs.items()
        if name not in labels
    )


def _autocast(block: Block) -> tuple[tuple[Any, ...], ...]:
    """The settings of each `autocast` around the block, the outermost first."""
    owner = block.owner
    if owner is None:
        return ()
    is_autocast = owner.type == "higher_order.wrap_with_autocast"
    return *_autocast(owner.block), *([tuple(owner.native.args[:3])] if is_autocast else [])
