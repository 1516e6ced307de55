"""Puts copies of a sub-block's ops in the place of the op that owns it."""

from __future__ import annotations

from collections.abc import Sequence

from rewrite.ir.edit import Edit
from rewrite.ir.graph import Block, Op, Value, Variable
from rewrite.ir.place import Place
from rewrite.ir.project import Projection
from rewrite.ir.refusal import Refusal


def inline(edit: Edit, block: Block, arguments: Sequence[Value]) -> list[Value]:
    """Returns what stands for the block's outputs. The edit must consume the owner."""
    owner = block.owner
    if owner is None or owner not in edit.erasure.consumed:
        raise Refusal("only a sub-block of an op that the rule consumes can be inlined")
    inputs = [variable for variable in block.variables.values() if variable.is_input]
    if len(inputs) != len(arguments):
        raise Refusal(f"the sub-block takes {len(inputs)} values, not {len(arguments)}")
    for variable in block.last:
        if (variable.scope is not block or variable.is_input) and block.writes(variable):
            raise Refusal(f"the sub-block overwrites {variable.name}, which is not its own")
    copier = _Copier(edit, block, owner, dict(zip(inputs, arguments, strict=True)))
    for op in block:
        copier.copy(op)
    return [copier.value(variable) for variable in block.outputs()]


class _Copier:
    def __init__(self, edit: Edit, block: Block, owner: Op, held: dict[Variable, Value]) -> None:
        self._edit, self._block, self._owner = edit, block, owner
        #: What each of the block's own variables holds by now, as a value of the outer block.
        self._held = held
        self._place = Place(owner.block, instead_of=owner, replaces=True)

    def value(self, variable: Variable) -> Value:
        outer = self._owner.block
        if variable.scope is not self._block:
            return outer.value_before(variable, self._owner)
        if variable not in self._held:  # No op writes it, so it is a constant.
            twin = self._edit.journal.declare(outer, variable.name)
            twin.type, twin.native, twin.contents = (
                variable.type,
                variable.native,
                variable.contents,
            )
            self._held[variable] = self._edit.journal.splice(Value(twin, outer))
        return self._held[variable]

    def copy(self, op: Op) -> None:
        edit, outer = self._edit, self._owner.block
        operands = [self.value(value.variable) if value else None for value in op.operands]
        results = [
            (self._held.get(value.variable) or edit.fresh(outer, value.name, value))
            if value
            else None
            for value in op.results
        ]
        projection = Projection()
        for value in op.hidden_reads:
            if value.variable.scope is self._block:
                projection.variables[value.variable] = self.value(value.variable).variable
        attrs = projection.copy_sub_blocks(op, outer)[0]
        projection.declare(keep_unused=True)
        for inner in projection.ops.values():
            inner.changed = True  # What it reads from around it has new names.
        ports = op.operand_ports, op.result_ports
        twin = edit.create(op.type, operands, results, attrs, *ports, self._place, take_over=False)
        twin.native, twin.name, twin.origin = op.native, op.name, op.origin
        written = zip(op.results, twin.results, strict=True)
        self._held.update((old.variable, new) for old, new in written if old and new)
