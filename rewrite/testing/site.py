"""One op while it is drawn. A recipe suggests what suits the op, and the rule has the last word."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rewrite.ir.equality import same
from rewrite.ir.op_spec import Attr, Port
from rewrite.sema import rule_ir as r
from rewrite.testing import objects
from rewrite.testing.case import Body, Node, Shape, Side, Tensor
from rewrite.testing.choices import Dice
from rewrite.testing.data import Domain
from rewrite.testing.expansion import ExpandedOp
from rewrite.testing.graph_builder import GraphBuilder
from rewrite.testing.harness import Invalid
from rewrite.testing.leaves import Leaves, Request
from rewrite.testing.steering import plain
from rewrite.testing.substitution import keys_of

_FLOATS = (1.0, 0.5, 2.0, 0.25, -1.0, 0.0, 1.5, 3.0)
_HIGHEST_RANK = 5


class Site:
    """An operand is named by its position, or by its port.

    What the rule or an earlier op has settled stays as it is, so each call returns what it came to.
    """

    def __init__(self, planned: ExpandedOp, builder: GraphBuilder, leaves: Leaves) -> None:
        self.type, self.settings = planned.type, builder.harness.settings
        #: All randomness must come from here, so that cases repeat and shrink.
        self.dice = planned.dice
        self.result_count = sum(slot is not None for _, slot in planned.results)
        self._planned, self._builder, self._steering = planned, builder, builder.steering
        self._slots = [slot for _, slot in planned.operands]
        self._attrs: dict[str, Any] = {}
        self._dtypes: dict[str, str] = {}
        self._leaves, pattern = leaves, planned.pattern
        self._patterns = {each.label: each.value for each in pattern.attrs} if pattern else {}
        self._name = min(keys_of(pattern and pattern.name), default="")

    @property
    def operand_count(self) -> int:
        return max((at + 1 for at, slot in enumerate(self._slots) if slot), default=0)

    # Shapes

    def shape(self, least: int = 0, most: int = _HIGHEST_RANK) -> Shape:
        """Any shape of such a rank."""
        return self._leaves.shape(least, most, self.dice)

    def dim(self) -> int:
        return self._leaves.dim(self.dice)

    def axis(self, rank: int) -> int:
        """Counted from either end."""
        axis = self.dice.integer(0, rank - 1)
        return axis - rank if self.dice.chance(0.35) else axis

    def axes(self, rank: int, least: int = 1) -> tuple[int, ...]:
        """Some distinct ones, in any order, counted from either end."""
        dice = self.dice
        count = max(least, dice.pick((1, 1, 1, 2, 2, rank, 0)))
        chosen, ends = dice.shuffled(range(rank))[:count], dice.pick((0, 0, 0.5, 1))
        chosen = chosen if dice.chance(0.4) else sorted(chosen)
        return tuple(axis - rank if dice.chance(ends) else axis for axis in chosen)

    def within(self, shape: Shape) -> Shape:
        """A shape that broadcasts to this one."""
        dice = self.dice
        kept = shape[dice.pick((0, 0, 0, len(shape), -1, dice.integer(0, len(shape)))) :]
        ones = dice.pick((0, 0, 0.5, 0.5, 1))
        return tuple(1 if dice.chance(ones) else dim for dim in kept)

    def beside(self, shape: Shape) -> Shape:
        """A shape that broadcasts with this one, and may stretch it."""
        if not self.dice.chance(0.3):
            return self.within(shape)
        padded = (1,) * self.dice.integer(0, min(2, _HIGHEST_RANK - len(shape))) + shape
        return tuple(
            self.dim() if was == 1 and self.dice.chance(0.7) else dim
            for was, dim in zip(padded, self._ones_in(padded), strict=True)
        )

    def _ones_in(self, shape: Shape) -> Shape:
        return tuple(1 if self.dice.chance(0.3) else dim for dim in shape)

    def number(self) -> float:
        return float(self.dice.pick((*_FLOATS, *self._leaves.numbers)))

    # Operands

    def has(self, at: int | str) -> bool:
        index = self._index(at)
        return index is not None and self._slots[index] is not None

    def port(self, at: int) -> Port:
        return self._planned.operands[at][0]

    def known(self, at: int | str) -> Tensor | None:
        """The operand, if it is settled already."""
        index = self._index(at)
        slot = None if index is None else self._slots[index]
        return self._builder.tensors.get(slot.name) if slot else None

    def drop(self, at: int | str) -> None:
        """Leave an optional operand out, unless the pattern asks for it."""
        index = self._index(at)
        if index is not None and (slot := self._slots[index]) and slot.spare:
            self._slots[index] = None

    def dtype(self, at: int | str) -> str:
        known, index = self.known(at), self._index(at)
        return known.dtype if known else self._dtype(self._planned.operands[index or 0][0])

    def any_dtype(self) -> str:
        """Mostly the one that the rest of the case has."""
        return self._leaves.dtype((), self.dice)

    def operand(self, at: int | str, shape: Shape | None = None, domain: Domain = None) -> Shape:
        """An operand that holds data. For one that is left out, the suggestion comes back."""
        shape = self.shape() if shape is None else tuple(shape)
        tensor = self._tensor(at, shape, domain, None)
        return shape if tensor is None else tensor.shape

    def constant(self, at: int | str, contents: Any) -> Any:
        """An operand whose very contents must suit the op, as a list of axes must."""
        tensor = self._tensor(at, np.shape(contents), None, contents)
        return tensor and plain(self._builder.contents(tensor))

    def contents(self, at: int | str) -> Any:
        """Those of an operand that is settled already, else None."""
        tensor = self.known(at)
        return tensor and plain(self._builder.contents(tensor))

    def broadcast(self, *places: int | str) -> Shape:
        """Operands, by default all, that broadcast against each other. Returns the whole shape."""
        whole: Shape | None = None
        for at in sorted(places or range(self.operand_count), key=lambda at: not self.known(at)):
            if self.has(at):
                shape = self.operand(at, None if whole is None else self.beside(whole))
                try:
                    whole = np.broadcast_shapes(shape, whole or ())
                except ValueError:
                    if places:
                        raise Invalid(f"the operands of {self.type} do not broadcast") from None
        return whole or ()

    def _index(self, at: int | str) -> int | None:
        if isinstance(at, int):
            return at if at < len(self._slots) else None
        ports = (port.name for port, _ in self._planned.operands)
        return next((index for index, name in enumerate(ports) if name == at), None)

    def _tensor(self, at: int | str, shape: Shape, domain: Domain, contents: Any) -> Tensor | None:
        index = self._index(at)
        slot = None if index is None else self._slots[index]
        if index is None or slot is None:
            return None
        if slot.name not in self._builder.tensors:
            values = self._builder.strategies.get(slot.name)
            request = Request(slot, self.dtype(index), shape, domain, contents, values)
            self._builder.bind(slot.name, self._leaves.draw(request, self.dice.about(index)))
        return self._builder.tensors[slot.name]

    def _dtype(self, port: Port) -> str:
        tied = [
            slot for other, slot in self._planned.operands if slot and _share_dtype(other, port)
        ]
        for slot in tied:
            if slot.name in self._builder.tensors:
                return self._builder.tensors[slot.name].dtype
        if not port.type_var or port.type_var not in self._dtypes:
            dice = self.dice.about(f"dtype {port.type_var}")
            dtype = self._leaves.dtype(list(port.dtypes), dice)
            for slot in tied:
                dtype = self._steering.steer(slot.name, "dtype", dtype, dice)
            self._dtypes[port.type_var] = dtype
        return self._dtypes[port.type_var]

    # Attributes

    def takes(self, name: str) -> bool:
        return name in self._planned.signature.attrs

    def kind(self, name: str) -> str:
        """Of an attribute. It is empty if the op takes none of that name."""
        return self._planned.signature.attrs.get(name, Attr("")).kind

    def attributes_of_no_kind(self) -> list[str]:
        return [
            name
            for name, attr in self._planned.signature.attrs.items()
            if not attr.kind and attr.values is None
        ]

    def asked(self, name: str) -> Any:
        """The attribute's value, if the pattern settles it."""
        pattern = self._patterns.get(name)
        pattern = pattern.pattern if isinstance(pattern, r.Optional) else pattern
        return pattern and self._steering.known(pattern)

    def asks_for(self, name: str) -> bool:
        """Whether the pattern names the attribute."""
        return name in self._patterns

    def attr(self, name: str, value: Any, needed: bool = False) -> Any:
        """Unless it is `needed` it may be left out, and then its default comes back, or None.

        With the value None it is left out, unless the pattern gives it.
        """
        declared = self._planned.signature.attrs.get(name)
        if declared is None and name not in self._patterns:
            return None
        declared = declared or Attr("")
        if name not in self._attrs:
            needed = needed or declared.required
            self._attrs[name] = self._decide(name, declared, value, needed, self.dice.about(name))
        return declared.default if self._attrs[name] is None else self._attrs[name]

    def flag(self, name: str) -> Any:
        declared = self._planned.signature.attrs.get(name)
        other = not (declared and declared.default)
        return self.attr(name, other if declared and declared.kind == "bool" else int(other))

    def option(self, name: str, *options: Any) -> Any:
        return self.attr(name, self.dice.about(f"{name}?").pick(options))

    def _decide(self, name: str, declared: Attr, value: Any, needed: bool, dice: Dice) -> Any:
        steering, pattern = self._steering, self._patterns.get(name)
        if isinstance(pattern, r.Constant) and r.is_none(pattern.value):
            return None
        optional = (
            pattern is None or isinstance(pattern, r.Optional) or declared.default is not None
        )
        left_out = (not dice.chance(0.55) or value is None) and optional and not needed
        if pattern is not None and not (steering.slack and dice.chance(steering.slack)):
            inner = pattern.pattern if isinstance(pattern, r.Optional) else pattern
            settled = keys_of(inner) & steering.env.keys()
            if any(steering.env[key] is None for key in settled):
                return None
            if left_out and declared.default is None and not settled:
                self._builder.leave_out(pattern)
                return None
            value = steering.fit(pattern, declared.default if left_out else value, dice)
        elif steering.wanted(self._name, name):
            value = steering.steer(self._name, name, value, dice)
        elif left_out:
            return None
        if value is None:
            return None
        try:
            value = self._builder.assembly.graph.dialect.attribute(self.type, name, value)
        except (TypeError, ValueError) as error:
            raise Invalid(f"{self.type}: {error}") from None
        return None if left_out and same(value, declared.default) else value

    # Further ops, and sub-blocks

    def made_by(self, at: int, maker: Node) -> None:
        """Have the op's result be this operand, which no input or constant could be."""
        slot = self._slots[at]
        if slot is not None and not self.known(at):
            self._builder.append(maker)
            self._builder.bind(slot.name, maker.writes()[0])

    def inner(self, dtype: str, shape: Shape) -> Tensor:
        """The result of a further op, or an input of a sub-block."""
        return Tensor(self._builder.new_name("t"), dtype, shape)

    def outer(self, dtype: str, shape: Shape) -> Tensor:
        """An input or a constant for a further op to read."""
        return self._leaves.draw(Request(None, dtype, shape), self.dice)

    def body(self, name: str, body: Body) -> None:
        self._attrs[name] = body

    # The result

    def finish(self) -> tuple[Side, dict[str, Any]]:
        """Draw whatever the recipe did not."""
        for at in range(self.operand_count * (not self._builder.harness.fills_optional)):
            if self._planned.operands[at][0].optional and not self.known(at):
                self.drop(at)
        if any(slot and slot.name not in self._builder.tensors for slot in self._slots):
            self.broadcast()
        first = self.known(0)
        for name, declared in self._planned.signature.attrs.items():
            if name not in self._attrs:
                self._any_attr(name, declared, len(first.shape) if first else 1)
        for name in self._patterns.keys() - self._attrs.keys():
            if isinstance(self._patterns[name], r.Optional) and not self.takes(name):
                self._builder.leave_out(self._patterns[name])
        for name, pattern in self._patterns.items():
            if name not in self._attrs and not isinstance(pattern, r.Optional):
                self.attr(name, self.dice.integer(0, 2))
        operands = [(p.name, self.known(i)) for i, (p, _) in enumerate(self._planned.operands)]
        return self.side(operands), {n: v for n, v in self._attrs.items() if v is not None}

    def side(self, values: Sequence[tuple[str, Tensor | None]]) -> Side:
        """Less the gaps that keep nothing in its place."""
        kept = [pair for pair in values if pair[1] or not self._builder.harness.dialect.has_ports]
        while kept and kept[-1][1] is None:
            kept.pop()
        return tuple(kept)

    def _drawn(self, name: str, strategy: Any) -> Any:
        """At times what an earlier op has, since rules ask that attributes agree."""
        dice = self.dice.about(f"{name}?")
        specs = ((node, self._builder.harness.signature(node.type)) for node in self._builder.nodes)
        earlier = [
            value
            for node, spec in specs
            for label, value in node.attrs.items()
            if label in spec.attrs and spec.attrs[label].values is strategy
        ]
        if earlier and dice.chance(0.25):
            return dice.pick(earlier)
        return objects.with_tuples(objects.picked(strategy, self._builder.tested.seed, dice))

    def _any_attr(self, name: str, declared: Attr, rank: int) -> None:
        kind, default = declared.kind, declared.default
        if declared.values is not None:
            self.attr(name, self._drawn(name, declared.values))
        elif kind == "bool" or (kind == "int" and default in (0, 1) and "axis" not in name):
            self.flag(name)
        elif kind == "int":
            self.attr(name, self.axis(rank) if "axis" in name else self.dice.integer(1, 3))
        elif kind == "float":
            small = name.startswith("eps")
            self.attr(name, self.dice.pick((0.5, 1e-2, 1e-5)) if small else self.number())
        elif kind == "ints":
            self.attr(name, self.axes(rank))
        elif name in self._patterns or declared.required:
            self.attr(name, default)


def _share_dtype(one: Port, other: Port) -> bool:
    return one.type_var == other.type_var != ""


def node(op_type: str, operands: Sequence[Tensor], results: Sequence[Tensor], **attrs: Any) -> Node:
    """An op of a dialect that has no ports."""
    return Node(op_type, tuple(("", t) for t in operands), tuple(("", t) for t in results), attrs)
