"""Takes ops and variables out of a graph, unless a read would lose its value."""

from __future__ import annotations

from rewrite.ir.graph import Op, Value, Variable, program_order
from rewrite.ir.journal import Journal
from rewrite.ir.refusal import Refusal


class Erasure:
    def __init__(self, journal: Journal, consumed: dict[Op, None]) -> None:
        self._journal = journal
        #: Their results must be unread, or taken over.
        self.consumed = consumed
        #: Their readers see the variable's previous value.
        self.dropped: dict[Op, None] = {}
        self.variables: dict[Variable, None] = {}
        #: For a consumed op, the new op that inherits its `before` and `after` edges.
        self.heirs: dict[Op, Op] = {}
        #: Live-out writes that may go: a served block or an earlier write provides the value.
        self.written_later: set[Variable] = set()
        self.spare: set[Value] = set()
        #: What went, sub-blocks' ops included.
        self.gone: list[Op] = []
        self.dropped_variables = False
        #: Why a consumed op stays, if one does.
        self.staying: str | None = None

    def carry_out(self, consumed_may_stay: bool) -> list[Op]:
        journal = self._journal
        doomed = self._doomed(consumed_may_stay)
        for op in doomed:
            journal.drop_reads(op)
        for op in doomed:
            for value in op.writes() if op.hidden_writes else op.results:
                if value and value.producer is op and value.alive:
                    if op in self.dropped:
                        self._need_earlier_value(op, value)
                    journal.retract(value)
            if op.follows or op.precedes:
                self._hand_on_order(op)
            journal.unlink(op)
            self._bury(op)
        for variable in self.variables:
            self._drop_variable(variable)
        return doomed

    def _doomed(self, consumed_may_stay: bool) -> list[Op]:
        going = self.consumed | self.dropped
        if not going:
            return []
        ordered = sorted(going, key=program_order)
        blocked: dict[Op, str] = {}
        for op in reversed(ordered):  # Readers first: an op that stays keeps its producers.
            if op in self.consumed and (need := self._need(op, going)):
                if consumed_may_stay:
                    del going[op]
                    self.staying = self.staying or need
                else:
                    blocked[op] = need
        if blocked:
            raise Refusal(next(reversed(blocked.values())), blocked=blocked)
        if len(going) == len(ordered) and self._journal.graph.blocks_made == 1:
            return ordered
        return [
            op for op in ordered if op in going and not (op.block.owner and self._inside(op, going))
        ]

    def _need(self, op: Op, going: dict[Op, None]) -> str | None:
        """Who still needs a result of the op."""
        for value in op.writes() if op.hidden_writes else op.results:
            if value and value.producer is op and not value.variable.is_resource:
                for reader in value.readers:
                    if reader not in going:
                        outside = min(
                            (r for r in value.readers if r not in going), key=program_order
                        )
                        return f"{value.name} is still read by {outside}"
                if value.exits and not self._is_excused(value):
                    return f"{value.name} is still read after the block ends"
        return None

    def _is_excused(self, value: Value) -> bool:
        variable = value.variable
        return value in self.spare or variable in self.variables or variable in self.written_later

    @staticmethod
    def _inside(op: Op, going: dict[Op, None]) -> bool:
        owner = op.block.owner
        while owner is not None and owner not in going:
            owner = owner.block.owner
        return owner is not None

    def _need_earlier_value(self, op: Op, value: Value) -> None:
        variable, previous = value.variable, value.previous
        if previous is not None and (previous.producer or previous.missing):
            return
        if variable.persistable or variable.is_input or variable.is_resource:
            return
        if variable.scope is not value.block:
            outer = value.block.entry(variable).outer
            if outer is None or outer.producer or outer.outer or not (value.readers or value.exits):
                return
        if value.readers or (value.exits and not self._is_excused(value)):
            reader = min(value.readers, key=program_order, default="the end of the block")
            raise Refusal(f"without {op}, nothing writes the {value.name} that {reader} reads")

    def _hand_on_order(self, op: Op) -> None:
        journal, heir = self._journal, self.heirs.get(op)
        for first, second in [(f, op) for f in op.follows] + [(op, s) for s in op.precedes]:
            journal.unorder(first, second)
            if heir is not None and heir is not first and heir is not second:
                journal.order(heir if first is op else first, heir if second is op else second)

    def _bury(self, op: Op) -> None:
        self._journal.set(op, "alive", False)
        self.gone.append(op)
        for block in op.blocks:
            if block.owner is op:
                for inner in block:
                    self._bury(inner)

    def _drop_variable(self, variable: Variable) -> None:
        journal, scope = self._journal, variable.scope
        if scope.variables.get(variable.name) is not variable:
            return
        for value in list(scope.values(variable)):
            writer = value.producer
            if value.readers:
                reader = min(value.readers, key=program_order)
                raise Refusal(f"{variable.name} is still read by {reader}")
            if writer is not None and value in writer.hidden_writes:
                raise Refusal(f"{variable.name} is still written by {writer}")
            if writer is not None:
                journal.set_slot(writer, writer.results, writer.results.index(value), None)
            journal.unsplice(value)
        journal.remove(scope.variables, variable.name)
        self.dropped_variables = True
