"""Has ops read one value in place of another, even those that know it only by its name."""

from __future__ import annotations

from typing import Any, Protocol

from rewrite.ir import hidden
from rewrite.ir.build import substituted
from rewrite.ir.erasure import Erasure
from rewrite.ir.graph import Block, Graph, Op, Value, Variable, program_order
from rewrite.ir.journal import Journal
from rewrite.ir.place import Place
from rewrite.ir.refusal import Refusal


class Edit(Protocol):
    """What this needs of `edit.Edit`, which calls it."""

    graph: Graph
    journal: Journal
    erasure: Erasure
    created: Any
    altered: Any
    redirected: list[tuple[Value, Value]]
    new_outputs: dict[Variable, Variable]

    def fresh(self, block: Block, name: str) -> Value: ...

    def copy(self, source: Value, target: Value, place: Place) -> Op: ...


def redirect(edit: Edit, old: Value, new: Value, chosen: list[Op] | None) -> None:
    journal = edit.journal
    new = hidden.carry(journal, new, old.block)
    if new is old:
        return
    if chosen is None:
        readers = [op for op in old.readers if op not in edit.created]
    else:
        readers = [op for op in dict.fromkeys(chosen) if op in old.readers]
    by_name, dialect = [], edit.graph.dialect
    edit.redirected.append((old, new))
    for op in sorted(readers, key=program_order):
        if new.variable is old.variable or old not in op.hidden_reads:
            journal.reread(op, old, new)
        elif dialect.attrs_hold_values:
            attrs = {name: substituted(data, {old: new}) for name, data in op.attrs.items()}
            journal.set(op, "attrs", attrs)
            journal.set(op, "changed", True)
            journal.reread(op, old, new)
        elif _can_redirect_inside(op, old.variable, new.variable):
            _redirect_inside(edit, op, old, new)
        else:
            by_name.append(op)
            continue
        edit.altered[op] = None
        if op.hidden_reads or op.hidden_writes:
            hidden.refresh(journal, op)
    if chosen is not None:
        if by_name:
            raise Refusal(f"{by_name[0]} reads {old.name} by its name")
    elif new is old.previous:
        edit.erasure.spare.add(old)
    elif dialect.has_views:
        if old.exits and old.variable.is_output:
            _hand_on_output(edit, old, new)
        elif new.producer in edit.created and new.next is None:
            _hand_on_writes(edit, old, new)
    elif dialect.single_assignment and not by_name:
        if old.exits:
            _hand_on_name(edit, old, new)
    elif by_name or old.exits:
        place = Place(old.block, behind=old.producer, edge=None if old.producer else "start")
        (kept,) = edit.copy(new, old, place).writes()
        for op in by_name:
            if op in old.readers:
                journal.reread(op, old, kept)


def _hand_on_writes(edit: Edit, old: Value, new: Value) -> None:
    """Who read the old variable after a write in place now reads the new one after that write."""
    journal, later = edit.journal, old.next
    while later is not None and later.producer is not None and not later.exits:
        new = journal.splice(Value(new.variable, new.block, later.producer, new))
        journal.put_in(later.producer, "hidden_writes", new)
        for op in list(later.readers):
            journal.reread(op, later, new)
            edit.altered[op] = None
        later = later.next


def _can_redirect_inside(op: Op, old: Variable, new: Variable) -> bool:
    return old not in hidden.declared_by_dialect(op).reads and not any(
        block.writes(old) or block.writes(new) or block.find(new.name) is not new
        for block in op.blocks
    )


def _redirect_inside(edit: Edit, op: Op, old: Value, new: Value) -> None:
    for block in op.blocks:
        if block.uses(old.variable):
            entry = block.entry(old.variable)
            redirect(edit, entry, new, list(entry.readers))
    edit.journal.reread(op, old, new)


def _hand_on_name(edit: Edit, old: Value, new: Value) -> None:
    """Give an output's name to the value that replaces it, or else to a copy of that."""
    journal, block, output = edit.journal, old.block, old.variable
    if old.producer is None:
        return  # An input or a constant that is put out as it is.
    spare = journal.declare(block, output.name)
    spare.type = output.type
    _rename(journal, old, spare)
    inner = new.producer is not None and not new.exits
    if inner and not any(new in reader.hidden_reads for reader in new.readers):
        _rename(journal, new, output)
        edit.altered[new] = None
    else:
        edit.copy(new, journal.splice(Value(output, block)), Place(block, behind=old.producer))


def _hand_on_output(edit: Edit, old: Value, new: Value) -> None:
    """The same where a variable can have further values: the two variables swap their names."""
    journal, block, output = edit.journal, old.block, old.variable
    if old.producer is None:
        return
    if new.producer is None or new.exits or new.next or new.variable.is_output:
        (new,) = edit.copy(
            new, edit.fresh(block, output.name), Place(block, behind=old.producer)
        ).writes()
    else:
        edit.altered[new] = None
    heir = new.variable
    for op in (op for each in (heir, output) for v in block.values(each) for op in v.readers):
        journal.set(op, "changed", True)
    edit.new_outputs[heir] = edit.new_outputs.pop(output, output)
    for variable, name, is_output in ((heir, output.name, True), (output, heir.name, False)):
        journal.set(variable, "name", name)
        journal.set(variable, "is_output", is_output)
        journal.put(block.variables, name, variable)
    listed = [heir if each is output else each for each in block.listed_outputs or ()]
    journal.set(block, "listed_outputs", listed)


def _rename(journal: Journal, value: Value, variable: Variable) -> None:
    journal.unsplice(value)
    journal.set(value, "variable", variable)
    journal.splice(value)
    for op in filter(None, (value.producer, *value.readers)):
        journal.set(op, "changed", True)
