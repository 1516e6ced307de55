"""What a `def` depends on, and whether its results are worth remembering."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from rewrite.eval.context import ANYTHING, STRUCTURE
from rewrite.eval.fields import is_at_hand, topic_of
from rewrite.sema import rule_ir as r

#: To look a result up takes as long as to work out about this many nodes.
_FEW_NODES = 12


class CompiledDef:
    def __init__(self, item: r.Def, compile: Callable[[r.Def], CompiledDef], body: Any) -> None:
        self.name, self.parameters = item.name.text, len(item.parameters)
        #: Takes the context, then the arguments.
        self.body: Callable[..., Any] = body
        self._nodes, self._compile = list(item.value.find(r.Node)), compile

    @cached_property
    def topics(self) -> set[str]:
        """What can change its result. Queries and parameters cannot: they are worked out once."""
        reached, pending = {self}, [self]
        while pending:
            new = set(pending.pop()._used) - reached
            reached |= new
            pending += new
        return {topic for each in reached for topic in each._own_topics}

    @property
    def looks_in_block(self) -> bool:
        """`value(name)` looks in the present block."""
        return STRUCTURE in self.topics

    @cached_property
    def is_quick(self) -> bool:
        """Whether it takes a short time, whatever its arguments."""
        return len(self._nodes) <= _FEW_NODES and all(map(_is_quick, self._nodes))

    @cached_property
    def _used(self) -> list[CompiledDef]:
        items = dict.fromkeys(node.symbol.item for node in self._nodes if isinstance(node, r.Ref))
        return [self._compile(item) for item in items if isinstance(item, r.Def)]

    @cached_property
    def _own_topics(self) -> set[str]:
        found = set()
        for node in self._nodes:
            if isinstance(node, r.Field):
                found |= {topic_of(node.label), *([node.note.name] if node.note else [])}
            elif isinstance(node, r.Ref) and hasattr(node.symbol.function, "reads_graph"):
                found.add(STRUCTURE if node.symbol.kind == "built-in" else ANYTHING)
            elif isinstance(node, r.Ref) and node.symbol.kind == "program":
                found.add(STRUCTURE)
        return found


def _is_quick(node: r.Node) -> bool:
    match node:
        case r.Ref(symbol=symbol):
            return symbol.is_local or symbol.kind == "param"
        case r.Field():
            return is_at_hand(node.label)
        case r.Compare():
            return is_literal(node.right)
        case r.Arithmetic():
            return node.operators == ("&",) and is_literal(node.operands[1])
    return is_literal(node) or isinstance(node, r.Logic | r.Not | r.Ternary)


def is_literal(node: r.Node) -> bool:
    """Or a list of literals."""
    if type(node) is r.ListOf:
        return all(isinstance(item, r.Literal) for item in node.items)
    return isinstance(node, r.Literal)
