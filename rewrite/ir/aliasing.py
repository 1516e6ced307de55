"""Variables that share memory, and ops that write it in place.

An in-place write gives each variable of its storage a new value, as a hidden write. So patterns and
the order of ops treat it like any other overwrite. To keep that linear, a variable gets a value
only from the writes next to one of its reads, and from the last write if it outlives the block.

After an edit, these values say what each read is meant to see, and the ops say what it would see.
Where the two differ, the edit is refused.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from attrs import Factory, define

from rewrite.ir.dialect import Memory
from rewrite.ir.graph import Block, Op, Value, Variable
from rewrite.ir.journal import Journal
from rewrite.ir.order import position
from rewrite.ir.refusal import Refusal

_Storage = tuple[Variable, ...]


@define
class Changes:
    """What an edit did that may bear on memory."""

    #: Ops that are new or gone, or have other operands or attributes.
    ops: list[Op] = Factory(list)
    redirected: Sequence[tuple[Value, Value]] = ()
    #: Each output that has taken the place of another, with that one.
    outputs: Mapping[Variable, Variable] = Factory(dict)
    #: Ops whose writes the rule means to add or to take away.
    on_purpose: Collection[Op] = ()


def _memory(op: Op) -> Memory | None:
    return op.block.graph.dialect.memory(op)  # type: ignore[no-any-return]


def link_storages(block: Block) -> None:
    """For a block that was built with no regard to memory: the order of its ops decides."""
    journal, unchanged = Journal(block.graph), [op for op in block if not op.changed]
    memories = {op: memory for op in block if (memory := _memory(op))}
    members = [variable for variable in block.variables.values() if variable.buffer is not None]
    members += [v.variable for op, memory in memories.items() for v in memory.values(op)]
    for storage in _storages(dict.fromkeys(members), memories):
        _adopt(journal, storage, _writers(storage, memories), by_order=True)
    for op in unchanged:  # They read the variables that they did.
        op.changed = False


def add_writer(journal: Journal, op: Op, donors: Iterable[Op], overwrites: bool) -> bool:
    """Give a new op the writes of those that it replaces. If there are none, and it is one that
    `overwrites`, the readers behind it see what it writes. Returns whether that came to pass."""
    memory = _memory(op)
    if memory is None or not memory.writes:
        return False
    members = dict.fromkeys(each for value in memory.writes for each in _storage_so_far(value))
    taken = {
        value.variable: value
        for donor in sorted(donors, key=position)
        for value in donor.hidden_writes
        if value.variable in members and value.producer is donor and donor is not op
    }
    for value in taken.values():
        journal.set(value, "producer", op)
        journal.put_in(op, "hidden_writes", value)
    if taken or not overwrites:
        return False
    if op.block.parent is not None and any(variable.is_input for variable in members):
        raise Refusal(f"{op} would write to an input of its sub-block")
    for variable in members:
        if _first(variable).exists_before(op):
            old = op.block.value_before(variable, op)
            journal.put_in(op, "hidden_writes", journal.overwrite(op, old))
    return True


def _storage_so_far(value: Value) -> _Storage:
    """A view that the present edit has made is not yet in its storage."""
    variable, maker = value.variable, value.producer
    memory = _memory(maker) if maker and variable.storage is None else None
    bases = [base for view, base in memory.views if view is value] if memory else []
    return variable.storage or (variable, *(v for base in bases for v in _storage_so_far(base)))


def settle(journal: Journal, changes: Changes) -> None:
    """Work out the storages that an edit has touched, once the ops are in order."""
    seeds = _touched(changes)
    if not seeds:
        return
    members, memories = _closure(seeds)
    before = {variable: variable.storage or (variable,) for variable in members}
    forced = {v.variable for op in changes.on_purpose for v in (*op.reads(), *op.hidden_writes)}
    for variable in [each for each in members if not _is_defined(each)]:
        _drop_values(journal, variable)
        del members[variable]
    storages = _storages(members, memories)
    _check_sharing(storages, before, changes.outputs)
    for storage in storages:
        writers = _writers(storage, memories)
        _check_users(storage, before, memories, changes)
        _adopt(journal, storage, writers, by_order=not forced.isdisjoint(storage))


def _touched(changes: Changes) -> list[Variable]:
    found = [
        v for pair in changes.redirected if any(x.variable.storage for x in pair) for v in pair
    ]
    for op in changes.ops:
        found += [value for value in op.writes() if value.variable.storage]
        if op.alive:
            found += [value for value in op.operands if value and value.previous]
            found += memory.values(op) if (memory := _memory(op)) else ()
    return [value.variable for value in found]


def _closure(seeds: Iterable[Variable]) -> tuple[dict[Variable, None], dict[Op, Memory]]:
    """All variables that share memory with these, or did; and the ops that see to it."""
    members, memories, pending = dict[Variable, None](), dict[Op, Memory](), list(seeds)
    seen: set[Op] = set()
    storages: set[int] = set()
    while pending:
        if (variable := pending.pop()) in members:
            continue
        members[variable] = None
        if variable.storage and id(variable.storage) not in storages:
            storages.add(id(variable.storage))
            pending += variable.storage
        for value in variable.scope.values(variable):
            for op in (value.producer, *value.readers):
                if op is not None and op not in seen:
                    seen.add(op)
                    if memory := _memory(op):
                        memories[op] = memory
            for op in (value.producer, *value.readers):
                for pair in memories[op].views if op in memories else ():
                    if variable in (pair[0].variable, pair[1].variable):
                        pending += (each.variable for each in pair)
    return members, memories


def _first(variable: Variable) -> Value:
    return (
        [*variable.scope.values(variable)][-1]
        if variable in variable.scope.last
        else (variable.scope.entry(variable))
    )


def _is_given(variable: Variable) -> bool:
    return variable.is_input or variable.persistable or variable.contents is not None


def _is_defined(variable: Variable) -> bool:
    if _is_given(variable):
        return variable.scope.variables.get(variable.name) is variable
    values = variable.scope.values(variable)
    return any(v.missing or (v.producer and v not in v.producer.hidden_writes) for v in values)


def _drop_values(journal: Journal, variable: Variable) -> None:
    """Those that in-place writes gave to a variable whose op is gone."""
    for value in list(variable.scope.values(variable)):
        if value.producer is not None:
            if value.readers or value.exits:
                raise Refusal(f"{variable.name} is read after {value.producer} writes its memory")
            _retract(journal, value)
    journal.set(variable, "storage", None)


def _retract(journal: Journal, value: Value) -> None:
    assert value.producer is not None
    journal.remove(value.producer.hidden_writes, value)
    journal.retract(value)


def _storages(members: Collection[Variable], memories: Mapping[Op, Memory]) -> list[_Storage]:
    groups = {variable: [variable] for variable in members}
    buffers: dict[Hashable, Variable] = {}
    pairs = [(v, buffers.setdefault(v.buffer, v)) for v in members if v.buffer is not None]
    pairs += [(a.variable, b.variable) for memory in memories.values() for a, b in memory.views]
    for pair in pairs:
        if pair[0] in groups and pair[1] in groups:
            small, large = sorted((groups[each] for each in pair), key=len)
            if small is not large:
                large += small
                groups.update(dict.fromkeys(small, large))
    return [tuple(group) for group in {id(group): group for group in groups.values()}.values()]


def _users(storage: _Storage) -> dict[Op, None]:
    values = (value for variable in storage for value in variable.scope.values(variable))
    return {op: None for value in values for op in value.readers}


def _writers(storage: _Storage, memories: Mapping[Op, Memory]) -> list[Op]:
    members = set(storage)
    found = [
        op
        for op in _users(storage)
        if op in memories and any(value.variable in members for value in memories[op].writes)
    ]
    return sorted(found, key=position)


def _check_sharing(
    storages: Iterable[_Storage],
    before: Mapping[Variable, _Storage],
    outputs: Mapping[Variable, Variable],
) -> None:
    """The caller can tell which inputs, state and outputs share memory."""
    by_old: dict[Variable, tuple[Variable, _Storage]] = {}
    for storage in storages:
        seen = [(v, v) for v in storage if _is_given(v)]
        seen += [(v, outputs.get(v, v)) for v in storage if v.is_output]
        olds = [(variable, before.get(was, (was,))[0]) for variable, was in seen]
        for variable, old in olds:
            if old is not olds[0][1]:
                raise Refusal(f"{variable.name} would share memory with {olds[0][0].name}")
            other, its = by_old.setdefault(old, (variable, storage))
            if its is not storage:
                raise Refusal(f"{variable.name} would no longer share memory with {other.name}")


def _check_users(
    storage: _Storage,
    before: Mapping[Variable, _Storage],
    memories: Mapping[Op, Memory],
    changes: Changes,
) -> None:
    members = set(storage)
    moved = {new.variable: old for old, new in changes.redirected if new.variable in members}
    changed = set(changes.ops)
    for op in (op for op in _users(storage) if op in memories):
        memory = memories[op]
        operands = [v.variable for v in op.operands if v and v.variable in members]
        written = [value.variable for value in memory.writes if value.variable in members]
        if (
            memory.is_placed
            and op not in changes.on_purpose
            and _is_rearranged(storage, before, moved, changes)
        ):
            raise Refusal(f"{op} depends on just which tensor it is given")
        if written and any(variable.contents is not None for variable in storage):
            raise Refusal(f"{op} would write to a constant")
        is_new = len({before[variable][0] for variable in operands}) > 1 or (
            op in changed and (op.native is None or not moved.keys().isdisjoint(operands))
        )
        if written and len(operands) > 1 and is_new:
            raise Refusal(f"{op} would write to memory that it also reads")


def _is_rearranged(
    storage: _Storage,
    before: Mapping[Variable, _Storage],
    moved: Collection[Variable],
    changes: Changes,
) -> bool:
    """Whether a view has come, gone or changed."""
    if moved or set(before[storage[0]]) != set(storage):
        return True
    results = (value for op in changes.ops if op.alive for value in op.results if value)
    made = [value for value in results if value.variable in storage and value.producer]
    return any((memory := _memory(v.producer)) and memory.views for v in made if v.producer)


def _adopt(journal: Journal, storage: _Storage, writers: Sequence[Op], by_order: bool) -> None:
    places = [op.position for op in writers]
    is_alone = len(storage) == 1 and not writers
    for variable in storage:
        journal.set(variable, "storage", None if is_alone else storage)
        if writers or (variable in variable.scope.last and variable.scope.last[variable].previous):
            _chain(journal, variable, writers, places, by_order)


def _chain(
    journal: Journal,
    variable: Variable,
    writers: Sequence[Op],
    places: Sequence[int],
    by_order: bool,
) -> None:
    """Give the variable the values that its reads need, and see that each read has its own."""
    first = _first(variable)
    values = [*variable.scope.values(variable)][::-1]
    start = bisect_right(places, first.producer.position) if first.producer else 0
    needed = dict.fromkeys(writers[start : start + 1])
    reads: list[tuple[Op | None, Value]] = [(op, v) for v in values for op in v.readers]
    reads += [(None, values[-1])] * (variable.is_output or _is_given(variable))
    due: list[tuple[Op, Op | None]] = []
    for reader, value in reads:
        at = len(writers) if reader is None else bisect_left(places, reader.position)
        needed.update(dict.fromkeys(writers[max(at - 1, start) : at + 1]))
        actual, meant = (
            writers[at - 1] if at > start else None,
            value.producer if value.previous else None,
        )
        if actual is not meant and not value.missing:
            if not by_order:
                raise Refusal(_wrong_read(variable, reader, actual, meant))
            due += [(reader, actual)] if reader else []
    made: dict[Op | None, Value] = {None: first}
    for value in values[1:]:
        if value.producer in needed:
            made[value.producer] = value
        elif value.producer is not None:
            _retract(journal, value)
    earlier = first
    for writer in sorted(needed, key=position):
        if writer not in made:
            made[writer] = journal.splice(
                Value(variable, first.block, writer, earlier, earlier.next)
            )
            journal.put_in(writer, "hidden_writes", made[writer])
        earlier = made[writer]
    for op, source in due:
        for value in {v for v in op.reads() if v.variable is variable} - {made[source]}:
            journal.reread(op, value, made[source])


def _wrong_read(variable: Variable, reader: Op | None, actual: Op | None, meant: Op | None) -> str:
    who = "the caller" if reader is None else str(reader)
    if actual is not None and (meant is None or actual.position > meant.position):
        return f"{actual} would change the {variable.name} that {who} reads, as they share memory"
    return f"{meant} would no longer change the {variable.name} that {who} reads"
