"""What Paddle's ops touch that their ports do not show."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from rewrite.dialects.paddle.ops import declaration, table
from rewrite.ir.dialect import Effects
from rewrite.ir.graph import Op, Variable

#: Beside the ops that have a seed or a `use_random`, these are all that draw random numbers.
_RANDOM = frozenset(
    "bernoulli bernoulli_p binomial dirichlet exponential graph_khop_sampler "
    "graph_sample_neighbors gumbel_softmax memory_efficient_attention mine_hard_examples "
    "multinomial poisson retinanet_target_assign rrelu shuffle_batch weighted_sample_neighbors "
    "flash_attn flash_attn_unpadded fused_bias_dropout_residual_layer_norm".split()
)
#: Their seed does not make two copies draw alike: it is state, or only a start.
_NEVER_REPEAT = frozenset({"cudnn_lstm", "rnn", "shuffle_batch"})
_OUTSIDE = frozenset(
    "alloc_float_status check_memory_continue check_numerics clear_float_status "
    "create_double_buffer_reader create_py_reader dequeue fetch_barrier get_float_status load "
    "load_combine print pull_box_extended_sparse pull_box_sparse pull_sparse pull_sparse_v2 "
    "push_box_extended_sparse push_box_sparse push_sparse push_sparse_v2 py_func read read_file "
    "run_program save save_combine send_and_recv".split()
)
_SETS_UP = frozenset({"c_comm_init", "c_comm_init_all", "c_gen_nccl_id"})
#: They change a part of their result and keep the rest, or read it to send it.
_READ_RESULTS = frozenset({"distributed_push_sparse", "write_to_array"})
#: No hidden dependence, yet they are there for more than their results.
NEEDED = frozenset(
    "c_sync_calc_stream coalesce_tensor data depend fake_init feed fetch fetch_v2 "
    "heter_listen_and_serv nop share_buffer share_data shadow_output".split()
)

_Finder = Callable[[Op], Effects]


def _table(op: Op) -> str:
    return f"table {op.attr('table_id')}"


def _results(op: Op) -> list[Variable]:
    return [value.variable for value in op.results if value]


def _operands(op: Op) -> list[Variable]:
    return [value.variable for value in op.operands if value]


def _message(op: Op) -> Effects:
    sent, received = (
        list(filter(None, map(op.block.find, op.attr(names) or ())))
        for names in ("send_var_name", "recv_var_name")
    )
    return Effects(sent, ["the outside", *received])


def _ring(op: Op) -> Effects:
    ring = op.attr("ring_id")
    rings = [f"ring {ring}"] if isinstance(ring, int) and ring >= 0 else []
    return Effects(writes=rings + ["communicators"] * (op.type in _SETS_UP))


_SPECIAL: dict[str, _Finder] = {
    "distributed_lookup_table": lambda op: Effects(reads=[_table(op)]),
    "distributed_push_sparse": lambda op: Effects(_results(op), [_table(op)]),
    "pull_gpups_sparse": lambda op: Effects(reads=["GPU tables"]),
    "push_gpups_sparse": lambda op: Effects(writes=["GPU tables"]),
    "send": lambda op: Effects(["barrier"], [_table(op)]),
    "send_barrier": lambda op: Effects(writes=["barrier"]),
    "send_and_recv": _message,
    # These find a gradient by adding @GRAD to an operand's name, so that name must stay.
    "conditional_block_grad": lambda op: Effects(reads=_operands(op)),
    "while_grad": lambda op: Effects(reads=_operands(op)),
}


@cache
def finder(op_type: str) -> _Finder | None:
    """None for the many ops that have no effects."""
    if op_type in _SPECIAL:
        return _SPECIAL[op_type]
    if op_type in _READ_RESULTS:
        return lambda op: Effects(reads=_results(op))
    if op_type in _OUTSIDE or op_type not in table():
        return lambda op: Effects(writes=["the outside"])
    spec = declaration(op_type)
    if "ring_id" in (spec.names("attrs") or ()):
        return _ring
    if is_random(op_type):
        return lambda op: Effects(writes=["random state"])
    if spec.names("results") == () and op_type not in NEEDED:  # Then it is there for an effect.
        return lambda op: Effects(writes=["the outside"])
    return None


@cache
def is_random(op_type: str) -> bool:
    attrs = declaration(op_type).names("attrs") or ()
    return op_type in _RANDOM or "seed" in attrs or "use_random" in attrs


def draws_random(op: Op) -> bool:
    """Whether two copies of the op, in two processes, would give different results."""
    if not isinstance(op, Op):
        raise TypeError("`draws_random` takes an op")
    if not is_random(op.type) or op.attr("is_test") or op.attr("use_random") is False:
        return False
    seeded = op.attr("seed") and op.attr("fix_seed") is not False
    return not seeded or op.type in _NEVER_REPEAT
