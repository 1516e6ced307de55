"""Which operands an op writes, and which of them its results are views of.

tests/support/torch_sweep.py holds all of this against what the ops do when they run.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

import torch

from rewrite.dialects.torch.fakes import Fakes, share_memory
from rewrite.dialects.torch.schemas import FUNCTIONS, Signature, signature
from rewrite.ir.dialect import Memory
from rewrite.ir.graph import Block, Op, Value
from rewrite.ir.refusal import Refusal

#: Their schemas omit that they update the running statistics, if this attribute is true.
_UPDATE_STATISTICS = {
    "aten.batch_norm": "training",
    "aten.native_batch_norm": "training",
    "aten._batch_norm_impl_index": "training",
    "aten.cudnn_batch_norm": "training",
    "aten.miopen_batch_norm": "training",
    "aten.instance_norm": "use_input_stats",
    "aten.batch_norm_update_stats": "",
    "aten.batch_norm_gather_stats": "",
    "aten.batch_norm_gather_stats_with_counts": "",
}
#: And these, that their results are views of their first operand.
_UNSTATED_VIEWS = frozenset(
    f"aten.{name}" for name in "_unsafe_view unsafe_split unsafe_split_with_sizes lift".split()
)
#: They see where a tensor lies in its storage, or what lies beside it.
_PLACED = frozenset(
    f"{space}.{name}"
    for space in ("aten", "prims")
    for name in "as_strided as_strided_copy as_strided_scatter _reshape_alias is_set_to stride "
    "storage_offset sym_storage_offset sym_stride is_contiguous sym_is_contiguous view_as_complex "
    "_sparse_coo_tensor_with_dims_and_tensors".split()
)
#: Of the ops with no schema, these change no operand and return none.
_FUNCTIONAL = frozenset(
    f"higher_order.{name}"
    for name in "auto_functionalized auto_functionalized_v2 flex_attention flex_attention_backward "
    "out_dtype run_and_save_rng_state run_with_rng_state triton_kernel_wrapper_functional "
    "with_effects".split()
)
#: The check of its inputs that `ExportedProgram.module()` begins with.
GUARDS = "export.guards"
#: A collective's result is not there before this, which so counts as writing it.
WAIT = "_c10d_functional.wait_tensor.default"


def family(op_type: str) -> str:
    return op_type.rpartition(".")[0]


@cache
def _only_reads(known: Signature) -> bool:
    op_type = str(known.target)
    tables = _UPDATE_STATISTICS, _UNSTATED_VIEWS, _PLACED
    return not (
        any(each.aliases for each in known.tensors)
        or (known.is_composite and known.tensors and any(x.is_tensor for x in known.returns))
        or any(family(op_type) in table for table in tables)
        or op_type == WAIT
    )


def memory_of(op: Op, fakes: Fakes) -> Memory | None:
    known = signature(op.type)
    if known is None:
        return _of_unknown(op, fakes)
    if _only_reads(known):
        return None
    is_placed = family(op.type) in _PLACED or op.type == "aten.view.dtype"
    views = _views(op, known, fakes)
    if torch.Tag.inplace_view in known.target.tags:  # `set_` takes another tensor's memory.
        views, is_placed = _all_pairs(op), True
    writes = written(op, known)
    return Memory(views, writes, is_placed) if views or writes or is_placed else None


def written(op: Op, known: Signature) -> list[Value]:
    names = [each.name for each in known.tensors if each.is_written]
    flag = _UPDATE_STATISTICS.get(family(op.type))
    if flag is not None and (not flag or op.attr(flag)):
        names += ["running_mean", "running_var"]
    if op.type == WAIT:
        names.append("tensor")
    return [value for name in names for value in op.input(name) if value and is_tensor(value)]


def is_tensor(value: Value) -> bool:
    contents, held = value.variable.contents, value.variable.native
    return isinstance(held, torch.Tensor) or (
        held is None and not isinstance(contents, int | float)
    )


def _all_pairs(op: Op) -> list[tuple[Value, Value]]:
    results, operands = (
        [v for v in side if v and is_tensor(v)] for side in (op.results, op.operands)
    )
    return [(result, operand) for result in results for operand in operands]


def _views(op: Op, known: Signature, fakes: Fakes) -> Sequence[tuple[Value, Value]]:
    # A dropout that drops nothing returns its operand, though on a fake tensor it makes a copy.
    is_idle = op.type == "aten.dropout.default" and (
        not (op.attr("train") and op.attr("p"))
        or 0 in ((op.operands[0] and op.operands[0].type.shape) or ())
    )
    if op.type == WAIT or is_idle or family(op.type) in _UNSTATED_VIEWS:
        return [pair for pair in _all_pairs(op) if pair[1] is op.operands[0]]
    if known.is_composite and not any(each.is_written for each in known.tensors):
        try:  # `reshape` is a view or a copy, as the strides allow.
            outcome = fakes.run(op)
        except Refusal:
            return _all_pairs(op)
        pairs = [
            (op.results[at], op.operands[of]) for at, of in outcome.views if at < len(op.results)
        ]
        others = zip(op.results[1:], outcome.results[1:], strict=False)
        pairs += [
            (v, op.results[0]) for v, made in others if share_memory(made, outcome.results[0])
        ]
        return [(view, base) for view, base in pairs if view and base]
    results = [op.results] if len(known.returns) == 1 else [[each] for each in op.results]
    return [
        (view, base)
        for formal, views in zip(known.returns, results, strict=False)
        for tensor in known.tensors
        if formal.aliases & tensor.aliases or ("*" in formal.aliases and tensor.aliases)
        for view in views
        for base in op.input(tensor.name)
        if view and base
    ]


def _of_unknown(op: Op, fakes: Fakes) -> Memory | None:
    if op.type in FUNCTIONS or op.type in _FUNCTIONAL or op.type == GUARDS:
        return None
    if not op.blocks:
        return Memory(_all_pairs(op), [v for v in op.operands if v and is_tensor(v)], True)
    views, writes = dict[tuple[Value, Value], None](), dict[Value, None]()
    for block in op.blocks:
        for inner in block:
            for value in memory.writes if (memory := memory_of(inner, fakes)) else ():
                writes.update(dict.fromkeys(_operands_behind(value, fakes)))
        outputs = [block.value_before(each, None) for each in block.outputs()]
        for at, output in enumerate(outputs):
            results = op.results[at : at + 1] if len(outputs) == len(op.results) else op.results
            bases = list(_operands_behind(output, fakes))
            views.update(((v, base), None) for v in results if v and is_tensor(v) for base in bases)
    return Memory(list(views), list(writes)) if views or writes else None


def _operands_behind(value: Value, fakes: Fakes) -> Iterator[Value]:
    """Those of the block's owner whose memory the value lies in."""
    pending = [value]
    while pending:
        value = pending.pop()
        while value.previous is not None:
            value = value.previous
        if value.producer is None:
            yield from filter(is_tensor, _operands_for(value, value.block))
        elif memory := memory_of(value.producer, fakes):
            pending += [base for view, base in memory.views if view is value]


def _operands_for(value: Value, block: Block) -> list[Value]:
    """A body takes its owner's last operands. Where that is not sure, any may be meant."""
    assert block.owner is not None
    inputs = [variable for variable in block.variables.values() if variable.is_input]
    operands = [each for each in block.owner.operands if each]
    if value.variable not in inputs:
        return []
    if len(operands) - len(inputs) not in (0, block.owner.type == "higher_order.cond"):
        return operands
    return [operands[inputs.index(value.variable) - len(inputs)]]
