"""Moves ops into a function, and puts a call of it in their place."""

from __future__ import annotations

from collections.abc import Iterable

from rewrite.ir.edit import Edit
from rewrite.ir.graph import Block, Op, Value, Variable, program_order
from rewrite.ir.place import Place
from rewrite.ir.project import Projection
from rewrite.ir.refusal import Refusal


def extract(edit: Edit, ops: Iterable[Op], name: str) -> Op:
    """The function takes what the ops read from outside, and gives what is read outside."""
    members = dict.fromkeys(sorted(ops, key=program_order))
    first, *_ = members
    outer, dialect = first.block, edit.graph.dialect
    for op in members:
        if op.block is not outer or not op.alive:
            raise Refusal("the ops of a function must come from one block")
        if op.blocks or dialect.effects(op) or (dialect.op_types() and not dialect.is_pure(op)):
            raise Refusal(f"{op} has effects or a sub-block, which a function would hide")
    reads = (value for op in members for value in op.reads())
    operands = list(dict.fromkeys(value for value in reads if value.producer not in members))
    writes = [value for op in members for value in op.writes()]
    results = [v for v in writes if v.exits or any(op not in members for op in v.readers)]
    if not results:
        raise Refusal("nothing reads what the function would give")
    own = [value.variable for value in (*operands, *writes)]
    if len(set(own)) < len(own):
        raise Refusal("the ops of a function cannot overwrite a variable")
    body, projection = Block(edit.graph, outer), Projection()
    for value in (*operands, *writes):
        variable = Variable(value.name, body, value.type, like=value.variable)
        variable.is_input, variable.is_output = value.producer not in members, value in results
        body.variables[value.name] = projection.variables[value.variable] = variable
    projection.copy_ops(members, body)
    body.listed_outputs = [projection.variables[value.variable] for value in results]
    op_type, attrs = dialect.call_of(name, body)
    edit.erasure.consumed |= members
    place = Place(outer, instead_of=results[0].producer, replaces=True)
    held: list[Value | None] = [*operands]
    return edit.create(op_type, held, results, attrs, None, None, place, take_over=True)
