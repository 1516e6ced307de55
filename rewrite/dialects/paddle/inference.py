"""The types of the variables that a new op makes.

The common ops have a rule in `type_rules`. For any other, Paddle is asked if it is installed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib.util import find_spec

from attrs import evolve

from rewrite.dialects.paddle import type_rules, wire
from rewrite.dialects.paddle.variables import VarType, declare, decode_type, encode_type, var_type
from rewrite.dialects.paddle.writer import encode_attributes
from rewrite.errors import RewriteError
from rewrite.ir.graph import Op, Variable

SCOPE_PORTS = {"conditional_block": "Scope", "while": "StepScopes"}

#: A result starts out with this rare dtype, so that it shows whether Paddle gave it one.
_UNSET = "i16"

_Types = Mapping[str, Sequence[VarType]]


def declare_results(op: Op, new: Sequence[Variable]) -> dict[Variable, str]:
    """Returns the variables whose type is only a guess, each with the reason.

    A shape that the rule stated stays. The op decides the kind and the dtype.
    """
    types, doubt = type_rules.result_types(op), ""
    if op.type in SCOPE_PORTS:
        types = {SCOPE_PORTS[op.type]: [VarType(kind="scopes")]}
    elif types is None:
        types, doubt = _from_paddle(op) if any(_is_open(op, each) for each in new) else ({}, "")
    guesses = {}
    for port in op.result_ports or ():
        found = types.get(port, ())
        for at, value in enumerate(op.output(port)):
            if value is None or value.variable not in new:
                continue
            variable = value.variable
            if at < len(found):
                declare(variable, _merged(found[at], variable))
            elif variable.type is None:
                declare(variable, VarType(_likely_dtype(op, port)))
            if not any(found) and doubt and value.type.shape is None:
                guesses[variable] = doubt
    return guesses


def _is_open(op: Op, variable: Variable) -> bool:
    """A stated type such as `f32[2]` leaves the kind open."""
    if variable.type is None:
        return True
    kinds = (var_type(value.variable).kind for value in op.operands if value)
    return variable.like is None and any(
        kind in ("selected_rows", "tensor_array") for kind in kinds
    )


def _merged(inferred: VarType, variable: Variable) -> VarType:
    stated = var_type(variable)
    if inferred.kind == "scopes" or variable.type is None:
        return inferred
    if stated.dtype == "token":
        return stated
    shape = inferred.shape if stated.shape is None else stated.shape
    return evolve(inferred, dtype=inferred.dtype or stated.dtype, shape=shape)


def _from_paddle(op: Op) -> tuple[_Types, str]:
    if op.blocks or any(value and value.type.shape is None for value in op.operands):
        return {}, "the types of its operands are not all known"
    if find_spec("paddle") is None:
        return {}, "that takes Paddle, which is not installed"
    try:
        types, doubt = _ask(_lone_op(op))
    except (TypeError, ValueError) as error:  # The op is about to be refused for this.
        return {}, str(error)
    if any(value and value.type.dtype == _UNSET for value in op.operands):
        return types, doubt
    return {
        port: [evolve(t, dtype=_likely_dtype(op, port)) if t.dtype == _UNSET else t for t in found]
        for port, found in types.items()
    }, doubt


def _likely_dtype(op: Op, port: str) -> str | None:
    """For Paddle's older ops, whose dtypes only its Python side sets."""
    stated = op.attr("out_dtype") or op.attr("dtype")
    if port.endswith(("Index", "Indices", "Length", "Num", "Count")):
        return "i64" if port.endswith(("Indices", "Length")) else "i32"
    dtypes = [value.type.dtype for value in op.operands if value and value.type.dtype]
    floats = [dtype for dtype in dtypes if "f" in dtype]
    return stated if isinstance(stated, str) else next(iter(floats + dtypes), None)


def _lone_op(op: Op) -> bytes:
    """A program of just the op, with names that make equal questions equal bytes."""
    block, message = wire.Block(index=0, parent=-1), wire.Op(type=op.type)
    sides = (
        (message.inputs, op.operand_ports, op.operands, "in"),
        (message.outputs, op.result_ports, op.results, "out"),
    )
    for ports, layout, values, stem in sides:
        for port, part in (layout or {}).items():
            names = [f"{stem}{at}" for at in range(part.start, part.stop)]
            ports.add(name=port, variables=names)
            for name, value in zip(names, values[part], strict=True):
                type = var_type(value.variable) if value and stem == "in" else VarType(_UNSET)
                declared = wire.Variable(name=name, type=wire.Type.FromString(encode_type(type)))
                block.variables.append(declared.SerializeToString())
    message.attrs.extend(encode_attributes(op, dict(op.attrs), []))
    block.ops.append(message.SerializeToString())
    return wire.Program(blocks=[block]).SerializeToString()  # type: ignore[no-any-return]


@lru_cache(maxsize=1 << 12)
def _ask(program: bytes) -> tuple[_Types, str]:
    from rewrite.runtime.sandbox import Crashed, sandbox

    try:
        answer = sandbox("rewrite.dialects.paddle.ask_paddle").call("inferred", program)
    except (Crashed, RewriteError) as error:
        answer = str(error)
    if isinstance(answer, str):
        return {}, f"Paddle says: {answer}"
    (block,) = wire.Program.FromString(answer).blocks
    types = {
        wire.Variable.FromString(raw).name: decode_type(wire.TypeOfVariable.FromString(raw).type)
        for raw in block.variables
    }
    ports = wire.Op.FromString(block.ops[0]).outputs
    return {port.name: [types[name] for name in port.variables] for port in ports}, ""
