"""Paddle's own inference. It runs in a sandbox, as a malformed op can crash it."""

from __future__ import annotations

from paddle.base import core


def inferred(program: bytes) -> bytes | str:
    """The program with the results of its one op declared, or Paddle's reason not to."""
    desc = core.ProgramDesc(program)
    block = desc.block(0)
    try:
        op = block.op(0)
        op.check_attrs()
        op.infer_var_type(block)
        op.infer_shape(block)
    except Exception as error:  # Its errors share no base class.
        return str(error).strip().partition("\n")[0].partition(" (at ")[0]
    return desc.serialize_to_string()  # type: ignore[no-any-return]
