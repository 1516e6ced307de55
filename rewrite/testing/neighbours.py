"""What real programs put around a match: readers, outputs, overwrites and sub-blocks."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import count

from attrs import evolve

from rewrite.testing.case import Body, Case, Node, Tensor, all_nodes
from rewrite.testing.choices import Dice
from rewrite.testing.data import Palette
from rewrite.testing.harness import Harness


class Neighbours:
    def __init__(self, harness: Harness, nodes: Sequence[Node], outputs: Sequence[Tensor]) -> None:
        self._harness, self._nodes, self._outputs = harness, list(nodes), list(outputs)
        tensors = (t for node in all_nodes(nodes) for t in (*node.reads(), *node.writes()))
        self._names = {tensor.name for tensor in tensors}

    def around(self, dice: Dice, commutative: Collection[Node], idle: float) -> Case:
        """`idle` is the share of cases in which a result is read by nothing."""
        self._nodes = [
            _swapped(node) if node in commutative and dice.about(index).chance(0.4) else node
            for index, node in enumerate(self._nodes)
        ]
        changes = [
            (self._leave_idle, idle),
            (self._make_constants, 0.1),
            (self._follow, 0.25),
            (self._output, 0.1),
            (self._reader, 0.1),
            (self._producer, 0.1),
            (self._overwrite, 0 if self._harness.dialect.single_assignment else 0.15),
            (self._nest, 0.07),
        ]
        for change, share in changes:
            own = dice.about(change.__name__)
            if own.chance(share) and self._nodes:
                change(own)
        case = self._harness.case(self._nodes, list(dict.fromkeys(self._outputs)))
        if dice.about("constant").chance(idle / 2):
            spare = self._input_like(Tensor("", self._harness.dtypes[0], ()), "spare")
            return evolve(case, idle=(evolve(spare, role="const"),))
        return case

    def _like(self, tensor: Tensor, stem: str) -> Tensor:
        name = next(name for n in count() if (name := f"{stem}{n or ''}") not in self._names)
        self._names.add(name)
        return Tensor(name, tensor.dtype, tensor.shape, stated=tensor.stated)

    def _copy(self, source: Tensor, target: Tensor) -> Node:
        op_type = self._harness.copy_op or self._harness.dialect.copy_op
        signature = self._harness.signature(op_type)
        reads, writes = signature.operands[0].name, signature.results[0].name
        return Node(op_type, ((reads, source),), ((writes, target),))

    def _results(self) -> list[Tensor]:
        return [tensor for node in self._nodes for tensor in node.writes()]

    def _reads(self) -> list[Tensor]:
        return [tensor for node in self._nodes for tensor in node.reads()]

    def _rename(self, new: Mapping[Tensor | None, Tensor]) -> None:
        self._nodes = [
            evolve(node, operands=tuple((port, new.get(t, t)) for port, t in node.operands))
            for node in self._nodes
        ]

    def _leave_idle(self, dice: Dice) -> None:
        if self._outputs:
            self._outputs.remove(dice.pick(self._outputs))
        if not self._outputs:
            other = Tensor("other", self._harness.dtypes[0], ())
            self._read(self._input_like(other), dice)

    def _input_like(self, tensor: Tensor, stem: str = "other") -> Tensor:
        sample = partial(Palette().sample, tensor.dtype, tensor.shape, None, "smooth", 1)
        return evolve(self._like(tensor, stem), role="input", sample=sample)

    def _make_constants(self, dice: Dice) -> None:
        for tensor in dict.fromkeys(
            t for t in self._reads() if t.role == "const" and not t.is_extreme
        ):
            made = self._like(tensor, f"{tensor.name}_")
            maker = self._harness.constant_node(made, tensor.data)
            if maker is not None:
                self._rename({tensor: made})
                self._nodes.insert(0, maker)

    def _output(self, dice: Dice) -> None:
        self._outputs += [dice.pick(inner)] if (inner := self._results()) else []

    def _reader(self, dice: Dice) -> None:
        if values := [*self._results() * 2, *self._reads()]:
            self._read(dice.pick(values), dice)

    def _follow(self, dice: Dice) -> None:
        outputs, self._outputs = self._outputs, []
        for tensor in outputs:
            self._read(tensor, dice)

    def _read(self, tensor: Tensor, dice: Dice) -> None:
        seen = self._like(tensor, "seen")
        reader = self._copy(tensor, seen)
        nested = dice.chance(0.2) and self._harness.nested(Body((reader,), (seen,)), dice)
        reader, results = nested or (reader, [seen])
        made = (at + 1 for at, node in enumerate(self._nodes) if tensor in node.writes())
        self._nodes.insert(dice.pick((len(self._nodes), next(made, 0))), reader)
        self._outputs += results

    def _producer(self, dice: Dice) -> None:
        if inputs := [tensor for tensor in self._reads() if tensor.role == "input"]:
            tensor = dice.pick(inputs)
            made = self._like(tensor, "made")
            self._rename({tensor: made})
            first = (at for at, node in enumerate(self._nodes) if made in node.reads())
            self._nodes.insert(dice.pick((0, next(first, 0))), self._copy(tensor, made))

    def _overwrite(self, dice: Dice) -> None:
        places = [
            (at, tensor)
            for at, node in enumerate(self._nodes)
            for tensor in node.reads()
            if tensor.role != "const" and tensor.dtype.startswith("f")
        ]
        if places:
            at, tensor = dice.pick(places)
            again = evolve(tensor, role="result", sample=None)
            self._nodes.insert(at + 1, self._copy(self._input_like(tensor), again))
            seen = self._like(tensor, "seen")
            self._nodes.append(self._copy(again, seen))
            self._outputs.append(seen)

    def _nest(self, dice: Dice) -> None:
        outputs = tuple(dict.fromkeys(self._outputs))
        if nested := self._harness.nested(Body(tuple(self._nodes), outputs), dice):
            self._nodes, self._outputs = [nested[0]], list(nested[1])


def _swapped(node: Node) -> Node:
    ports, tensors = zip(*node.operands, strict=True) if node.operands else ((), ())
    return evolve(node, operands=tuple(zip(ports, reversed(tensors), strict=True)))
