"""Where in its block a new or moved op goes, before the order is repaired."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from attrs import define

from rewrite.ir.graph import Block, Op, Value
from rewrite.ir.order import position
from rewrite.ir.refusal import Refusal


@define
class Place:
    """`before` and `after` become edges of the DAG. The other fields only choose a position."""

    block: Block
    before: Sequence[Op] = ()
    after: Sequence[Op] = ()
    edge: Literal["start", "end"] | None = None
    #: The default position: that of `instead_of`, or else just after `behind`.
    instead_of: Op | None = None
    behind: Op | None = None
    #: The ops put here replace the consumed ones, and take their place in the order of effects.
    replaces: bool = False

    @property
    def is_stated(self) -> bool:
        return bool(self.before or self.after or self.edge)

    def successor(self, reads: Iterable[Value | None], newcomers: dict[Op, None]) -> Op | None:
        """The op that will stand just behind the placed one."""
        if self.instead_of is not None and not self.is_stated:
            return self.instead_of
        for op in (*self.before, *self.after):
            if not op.alive or op.block is not self.block:
                raise Refusal(f"{op} is not in the block where the op goes")
        if self.before and not self.after and self.edge != "start":
            return min(self.before, key=position)
        if self.edge == "end":
            return min(self.before, key=position, default=None)
        anchors = list(self.after)
        if not self.is_stated:
            if self.behind is None:
                return None
            anchors.append(self.behind)
        anchors += [value.producer for value in reads if value and value.producer]
        following = max(anchors, key=position).next if anchors else self.block.first_op
        # Ops that one firing puts at one spot keep the order in which the rule names them.
        while following is not None and following in newcomers:
            following = following.next
        limits = [*self.before, following] if following else self.before
        return min(limits, key=position, default=None)
