"""Copies chosen ops, in their order, into another block: the means to split and to nest."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from rewrite.ir.aliasing import link_storages
from rewrite.ir.build import Builder, substituted
from rewrite.ir.graph import Block, Graph, Op, Value, Variable


class Projection:
    def __init__(self, wanted: Callable[[Op], bool] = lambda op: True) -> None:
        self._wanted = wanted
        self.blocks: dict[Block, Block] = {}
        self.variables: dict[Variable, Variable] = {}
        self.values: dict[Value, Value] = {}
        self.ops: dict[Op, Op] = {}

    def variable(self, original: Variable) -> Variable:
        """A variable of a copied block is copied; any other is shared."""
        twin = self.variables.get(original)
        if twin is None:
            scope = self.blocks.get(original.scope)
            twin = self.variables[original] = original.copy_to(scope) if scope else original
            if scope:  # A dialect may look it up by name as soon as its reader is added.
                scope.variables[twin.name], twin.storage = twin, None
        return twin

    def copy_block(self, original: Block, target: Block, ops: Iterable[Op] | None = None) -> Block:
        self.blocks[original] = target
        self.copy_ops(filter(self._wanted, original) if ops is None else ops, target)
        return target

    def copy_ops(self, ops: Iterable[Op], target: Block) -> None:
        builder = Builder(target)
        for op in ops:
            self._copy_op(op, builder)

    def declare(self, keep_unused: bool) -> None:
        """Fill in the copied blocks' declarations, once all ops are there."""
        for original, target in self.blocks.items():
            target.variables = {}  # Back into the original's order.
            for name, variable in original.variables.items():
                argument = original.parent and (variable.is_input or variable.is_output)
                if keep_unused or argument or variable in self.variables:
                    target.variables[name] = self.variable(variable)
            if original.listed_outputs is not None:
                kept = [v for v in original.listed_outputs if v in self.variables]
                target.listed_outputs = list(map(self.variable, kept))
            if target.graph.dialect.has_views:
                link_storages(target)

    def copy_sub_blocks(
        self, op: Op, parent: Block
    ) -> tuple[Mapping[str, Any], dict[Block, Block]]:
        """The op's attributes with copies for its sub-blocks, and the copy of each."""
        if not op.blocks:
            return op.attrs, {}
        blocks = {b: self.copy_block(b, Block(parent.graph, parent, b.native)) for b in op.blocks}
        return {name: substituted(value, blocks) for name, value in op.attrs.items()}, blocks

    def _copy_op(self, op: Op, builder: Builder) -> None:
        target = builder.block
        attrs, blocks = self.copy_sub_blocks(op, target)
        operands = [self._reach(value, target) if value else None for value in op.operands]
        for value in op.hidden_reads:
            if not value.variable.is_resource and self._still_read(value, blocks):
                self._reach(value, target)
        if op.hidden_reads and target.graph.dialect.attrs_hold_values:
            attrs = {name: substituted(data, self.values) for name, data in attrs.items()}
        results = [self.variable(value.variable) if value else None for value in op.results]
        twin = self.ops[op] = builder.add(
            op.type,
            operands,
            results,
            attrs,
            op.operand_ports,
            op.result_ports,
            op.native,
            tuple(blocks.values()),
        )
        twin.changed, twin.name, twin.origin = op.changed, op.name, op.origin
        if op.notes:
            twin.notes = dict(op.notes)
        for result, copy in zip(op.results, twin.results, strict=True):
            if result and copy:
                self._pair(result, copy)
        if op.hidden_writes:
            written = {value.variable: value for value in twin.hidden_writes}
            for value in op.hidden_writes:
                if copy := written.get(self.variables.get(value.variable, value.variable)):
                    self._pair(value, copy)
                elif value.previous in self.values and value.variable.storage:
                    self.values[value] = self.values[value.previous]  # Linked anew at the end.
        for earlier in filter(None, map(self.ops.get, op.follows)) if op.follows else ():
            twin.follows = twin.follows or {}
            earlier.precedes = earlier.precedes or {}
            twin.follows[earlier] = earlier.precedes[twin] = None

    def _still_read(self, value: Value, blocks: Mapping[Block, Block]) -> bool:
        """False if the only ops that used it have left the sub-block."""
        if not any(original.uses(value.variable) for original in blocks):
            return True
        twin = self.variables.get(value.variable)
        return twin is not None and any(copy.uses(twin) for copy in blocks.values())

    def _reach(self, value: Value, target: Block) -> Variable:
        """Make the value its variable's latest. It is `missing` if another part makes it."""
        if value in self.values:
            return self.values[value].variable
        while value not in self.values and value.previous and value.variable.storage:
            if value.producer not in self.ops:
                break
            value = value.previous
        twin = self.values.get(value)
        if twin is None:
            if value.producer is not None and value.block.graph.dialect.single_assignment:
                value.variable.type = value.type  # It cannot be inferred without its producer.
            variable = self.variable(value.variable)
            twin = Value(variable, target, previous=target.last.get(variable))
            left_behind = value.producer is not None and value.block in self.blocks
            twin.missing = value.missing or left_behind
            target.splice(twin)
            self._pair(value, twin)
        return twin.variable

    def _pair(self, value: Value, twin: Value) -> None:
        self.values[value] = twin
        if value.notes:
            twin.notes = dict(value.notes)


def _project(graph: Graph, projection: Projection, ops: Iterable[Op] | None = None) -> Graph:
    twin = Graph(graph.dialect, graph.root.native)
    twin.is_redeclared = graph.is_redeclared
    twin.names, twin.changed = dict(graph.names), graph.changed or ops is not None
    projection.copy_block(graph.root, twin.root, ops)
    projection.declare(keep_unused=ops is None)
    return twin


def copy(graph: Graph) -> Graph:
    return _project(graph, Projection())


def split(
    graph: Graph, homes: Mapping[Op, Collection[str]], names: Iterable[str] = ()
) -> dict[str, Graph]:
    """One graph for each part. `homes` lists all ops in order; a sub-block brings its owner."""
    members: dict[str, dict[Op, None]] = {name: {} for name in names}
    for op, parts in homes.items():
        for name in parts:
            held = members.setdefault(name, {})
            member: Op | None = op
            while member is not None and member not in held:
                held[member] = None
                member = member.block.owner
    projections = {name: Projection(held.__contains__) for name, held in members.items()}
    graphs = {
        name: _project(graph, projections[name], [op for op in held if op.block is graph.root])
        for name, held in members.items()
    }
    _mark_outputs(graph, list(projections.values()))
    return graphs


def _mark_outputs(graph: Graph, projections: list[Projection]) -> None:
    """A part puts out what it makes for another part, and the outputs that it makes last."""
    needed = {value for p in projections for value, twin in p.values.items() if twin.missing}
    for projection in projections:
        for variable, twin in projection.variables.items():
            if variable.is_output and variable.scope is graph.root:
                last = projection.values.get(graph.root.value_before(variable, None))
                twin.is_output = last is not None and not last.missing
        for value, made in projection.values.items():
            if value in needed and made.producer is not None:
                _hand_out(made.variable)


def _hand_out(variable: Variable) -> None:
    listed = variable.scope.listed_outputs
    if not variable.is_output:
        variable.is_output = True
        variable.scope.graph.handed_out.append(variable)
    if listed is not None and variable.scope.parent is None and variable not in listed:
        listed.append(variable)


def settle_outputs(parts: Collection[Graph]) -> None:
    """A part need not put out what rules have since sent in another way."""
    blocks = (block for part in parts for block in part.blocks())
    needed = {
        variable.name for block in blocks for variable in block.last if block.receives(variable)
    }
    for variable in (variable for part in parts for variable in part.handed_out):
        variable.is_output = variable.name in needed


def tidy(part: Graph) -> None:
    """Drop a finished part's unused variables, and give their names to those that wanted them."""
    blocks = part.blocks()
    used: dict[Variable, list[Block]] = {}
    for block in blocks:
        for variable in filter(block.uses, block.last):
            used.setdefault(variable, []).append(block)
    taken = {variable.name for variable in used}
    for block in blocks:
        kept = [
            variable
            for variable in block.variables.values()
            if variable in used
            or (block.parent and (variable.is_input or variable.is_output))
            or (variable.is_input and variable.is_output)  # The part hands it on.
        ]
        for variable in kept:
            wanted = variable.wanted_name
            if wanted is None or wanted in taken:
                continue
            values = [value for each in used.get(variable, ()) for value in each.values(variable)]
            # Another part, or an attribute, may know the variable by its present name.
            pinned = variable.is_output or any(
                value.missing
                or any(value in r.hidden_reads and not r.blocks for r in value.readers)
                for value in values
            )
            if not pinned:
                variable.name = wanted
                taken.add(wanted)
                for op in {op for value in values for op in (value.producer, *value.readers) if op}:
                    op.changed = True
        block.variables = {variable.name: variable for variable in kept}
