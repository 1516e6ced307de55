"""The reads and writes that an op's ports do not show: its effects, and its sub-blocks'."""

from __future__ import annotations

from collections.abc import Collection

from attrs import Factory, define

from rewrite.ir.graph import Block, Op, Value, Variable
from rewrite.ir.journal import Journal
from rewrite.ir.refusal import Refusal


@define
class Hidden:
    reads: dict[Variable, None] = Factory(dict)
    writes: dict[Variable, None] = Factory(dict)
    #: Used by a served sub-block, so they are live out of their own block.
    escaping: dict[Variable, None] = Factory(dict)


def declared_by_dialect(op: Op) -> Hidden:
    graph, hidden = op.block.graph, Hidden()
    if effects := graph.dialect.effects(op):
        for names, into in ((effects.reads, hidden.reads), (effects.writes, hidden.writes)):
            into.update((graph.resource(n) if isinstance(n, str) else n, None) for n in names)
    return hidden


def hidden_uses(op: Op) -> Hidden:
    hidden = declared_by_dialect(op)
    for block in op.blocks:
        for variable in block.last:
            _add_use(hidden, op, block, variable)
    if hidden.writes:
        for result in filter(None, op.results):
            hidden.writes.pop(result.variable, None)
    return hidden


def _add_use(hidden: Hidden, op: Op, block: Block, variable: Variable) -> None:
    if variable.scope is block or not block.uses(variable):
        return
    if block.served or not op.block.sees(variable):
        hidden.escaping[variable] = None
        return
    # A write counts as a read too: if the block does not run, the old value stays.
    hidden.reads[variable] = None
    if block.writes(variable):
        hidden.writes[variable] = None


def attach(journal: Journal, op: Op, replaced: Collection[Op] = ()) -> None:
    """Give a placed op its hidden reads and writes.

    Where the ops that it replaces used the same variable, it takes their place in that chain.
    Otherwise its position decides.
    """
    hidden = hidden_uses(op)
    for variable in hidden.escaping:
        journal.set(variable, "is_output", True)
    if not hidden.reads and not hidden.writes:
        return
    known = {value.variable for value in op.hidden_writes}
    for donor in replaced:
        for value in donor.writes():
            if value.variable in hidden.writes and value.producer is donor:
                journal.set(value, "producer", op)
                journal.put_in(op, "hidden_writes", value)
                known.add(value.variable)
    for variable in hidden.writes:
        if variable not in known:
            _write(journal, op, variable)
    for value in _values_to_read(op, hidden.reads, replaced):
        journal.add_hidden_read(op, value)


def _values_to_read(op: Op, wanted: Collection[Variable], replaced: Collection[Op]) -> list[Value]:
    found = [
        value
        for source in (op, *replaced)
        for value in source.reads()
        if value.variable in wanted and value.producer is not op and value.producer not in replaced
    ]
    known = {value.variable for value in found}
    for value in op.writes():
        if value.variable in wanted and value.variable not in known:
            found.append(value.previous or op.block.entry(value.variable))
            known.add(value.variable)
    found += [op.block.value_before(variable, op) for variable in wanted if variable not in known]
    return [value for value in found if value.producer is not op]


def _write(journal: Journal, op: Op, variable: Variable) -> None:
    old = op.block.value_before(variable, op)
    journal.put_in(op, "hidden_writes", journal.overwrite(op, old))


def refresh(journal: Journal, op: Op) -> None:
    """Follow a change to the op's attributes or operands."""
    hidden = hidden_uses(op)
    for value in [v for v in op.hidden_writes if v.variable not in hidden.writes]:
        if value.variable.storage is None:  # Writes in place are `aliasing`'s affair.
            journal.remove(op.hidden_writes, value)
            journal.retract(value)
    for value in [v for v in op.hidden_reads if v.variable not in hidden.reads]:
        journal.drop_hidden_read(op, value)
    attach(journal, op)


def follow_sub_blocks(journal: Journal) -> None:
    """Make each owner depend on just what its sub-blocks now use, all the way out."""
    while journal.crossing:
        (block, variable), _ = journal.crossing.popitem()
        owner = block.owner
        if owner is None or not owner.alive:
            continue
        hidden = declared_by_dialect(owner)
        for sibling in owner.blocks:
            _add_use(hidden, owner, sibling, variable)
        if variable in hidden.escaping:
            journal.set(variable, "is_output", True)
            continue
        before = _captured(owner, variable)
        after = before.next if before.next and before.next.producer is owner else None
        if variable in hidden.reads:
            journal.add_hidden_read(owner, before)
        elif before in owner.hidden_reads:
            journal.drop_hidden_read(owner, before)
        if variable in hidden.writes and after is None:
            journal.put_in(owner, "hidden_writes", journal.overwrite(owner, before))
        elif variable not in hidden.writes and after is not None and after in owner.hidden_writes:
            journal.remove(owner.hidden_writes, after)
            journal.retract(after)


def _captured(owner: Op, variable: Variable) -> Value:
    value = owner.block.value_before(variable, owner)
    if value in owner.hidden_reads:
        return value
    # The order is not repaired yet, so the value that is read may stand elsewhere.
    return next((v for v in owner.hidden_reads if v.variable is variable), value)


def carry(journal: Journal, value: Value, block: Block) -> Value:
    """The value as the ops of `block` can read it."""
    if value.block is block:
        return value
    if (outer := value.outer) is not None:
        return carry(journal, outer, block)
    variable, owner = value.variable, block.owner
    if block.parent is None or owner is None or block.find(variable.name) is not variable:
        raise Refusal(f"{value.name} belongs to another block")
    outer = carry(journal, value, block.parent)
    held = _captured(owner, variable)
    if block.writes(variable) or (held in owner.hidden_reads and held is not outer):
        raise Refusal(f"inside {owner.type}, the variable {value.name} holds another value")
    if not block.served:
        journal.add_hidden_read(owner, outer)
    return block.entry(variable)
