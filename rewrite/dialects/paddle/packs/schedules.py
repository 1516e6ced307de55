"""What the rules of `pipeline.schedule` compute in Python."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from rewrite.dialects.paddle.shape_only import SHAPE_ONLY_PORTS
from rewrite.eval.builtins import reads_graph
from rewrite.ir.graph import Graph, Op, Value
from rewrite.parallel.chunks import chunk_numbers
from rewrite.parallel.jobs import Job, job_list, kept_alive, warm_up


@reads_graph
def buffers_needed(program: Graph) -> set[str]:
    """The temporaries whose contents the program reads or writes."""
    variables = {value.variable for op in program for value in _buffers(op) if value}
    return {variable.name for variable in variables if not variable.persistable}


def _buffers(op: Op) -> Iterator[Value | None]:
    if op.type in ("c_sync_comm_stream", "nop"):  # They name variables only to be ordered.
        return
    unread = SHAPE_ONLY_PORTS.get(op.type)
    if unread is None:
        yield from op.operands
    else:
        for port in (op.operand_ports or {}).keys() - unread:
            yield from op.input(port)
    if op.type not in ("conditional_block", "while"):  # Their scopes are never freed.
        yield from op.results


def _kept_alive(
    jobs: Sequence[Mapping[str, Any]], needs: Mapping[str, Collection[str]]
) -> dict[str, list[str]]:
    return kept_alive([Job(**job) for job in jobs], needs)


FUNCTIONS = {
    "buffers_needed": buffers_needed,
    "chunk_numbers": chunk_numbers,
    "job_list": job_list,
    "kept_alive": _kept_alive,
    "warm_up": warm_up,
}
