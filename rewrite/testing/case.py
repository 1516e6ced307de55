"""A small program with data to run it on: what the tester generates, changes and shrinks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from attrs import Factory, frozen

from rewrite.io.graph_printer import graph_text
from rewrite.ir.build import Builder, blocks_in
from rewrite.ir.dialect import Dialect, spec_of
from rewrite.ir.graph import Block, Graph, Op, Ports, Value, Variable, ports_of
from rewrite.ir.types import UNKNOWN_TYPE, TensorType
from rewrite.runtime.base import Arrays
from rewrite.runtime.objects import OBJECT

Shape: TypeAlias = tuple[int, ...]
#: An op's operands or results, each with the name of its port. None is one that is left out.
Side: TypeAlias = tuple[tuple[str, "Tensor | None"], ...]

#: How many sets of inputs each program is run on. Loading it costs more than all of these.
SAMPLES = 6
#: The runs after those have extreme data: first in one input at a time, and last in all integers.
EXTREME_RUNS = range(SAMPLES, SAMPLES + 6)
#: What the other inputs hold meanwhile: no zeros, and in turn no negatives.
_CALM_RUNS = (2, 3)


@frozen(eq=False, slots=False)
class Tensor:
    """Two tensors with one name are two values of one variable."""

    name: str
    dtype: str
    shape: Shape
    role: Literal["result", "input", "state", "const"] = "result"
    #: Its contents in each run, or None if it has no extreme ones. A constant has those of run 0.
    sample: Callable[[int], Any] | None = None
    #: The type that the program states, if that is not the whole truth.
    stated: TensorType | None = None
    #: Of a value that is no tensor: the strategy that it was drawn from.
    values: Any = None
    #: Whether it is a constant with extreme contents.
    is_extreme: bool = False

    @cached_property
    def data(self) -> Any:
        return None if self.sample is None else self.sample(0)

    @property
    def type(self) -> TensorType:
        if self.dtype == OBJECT:
            return UNKNOWN_TYPE
        return self.stated or TensorType(self.dtype, self.shape)


@frozen(eq=False)
class Node:
    type: str
    operands: Side
    results: Side
    attrs: Mapping[str, Any] = Factory(dict)

    def reads(self) -> list[Tensor]:
        """With what its bodies read from outside."""
        found = [tensor for _, tensor in self.operands if tensor]
        for body in self.attrs.values():
            if isinstance(body, Body):
                inner = (tensor for node in body.nodes for tensor in node.reads())
                own = {*body.inputs, *(t for node in body.nodes for t in node.writes())}
                found += [tensor for tensor in (*inner, *body.outputs) if tensor not in own]
        return found

    def writes(self) -> list[Tensor]:
        return [tensor for _, tensor in self.results if tensor]


@frozen(eq=False)
class Body:
    """A sub-block, as the value of an attribute."""

    nodes: tuple[Node, ...]
    outputs: tuple[Tensor, ...]
    inputs: tuple[Tensor, ...] = ()


class Target:
    """The part of a `Harness` that says how its dialect holds a program."""

    #: The first is the simplest. One that stands twice is twice as likely.
    dtypes: Sequence[str] = ("f32", "f32", "f32", "i64", "f64")
    #: Whether programs state the type of each result, or the dialect infers them.
    states_types: ClassVar[bool] = True

    def __init__(self, dialect: type[Dialect], settings: Mapping[str, Any]) -> None:
        self.dialect, self.settings = dialect, settings

    def held(self, array: Any) -> Any:
        """The contents of a constant, as the dialect holds them."""
        return array

    def case(self, nodes: Sequence[Node], outputs: Sequence[Tensor]) -> Case:
        return Case(self, tuple(nodes), tuple(outputs))


@frozen(eq=False, repr=False, slots=False)
class Case:
    """A program, and inputs to run it on."""

    harness: Target
    nodes: tuple[Node, ...]
    outputs: tuple[Tensor, ...]
    #: Inputs to take the place of those that the tensors would draw.
    given: Sequence[Arrays] = ()
    #: Inputs and constants that nothing reads.
    idle: tuple[Tensor, ...] = ()
    #: Whether the given inputs are extreme.
    is_given_extreme: bool = False

    def __repr__(self) -> str:
        return graph_text(self.graph())

    @cached_property
    def leaves(self) -> list[Tensor]:
        read = (*(tensor for node in self.nodes for tensor in node.reads()), *self.outputs)
        return [tensor for tensor in dict.fromkeys((*read, *self.idle)) if tensor.role != "result"]

    @cached_property
    def inputs(self) -> list[Arrays]:
        """Several sets of them."""
        if self.given:
            return list(self.given)
        fed = [(leaf.name, leaf.sample) for leaf in self.leaves if leaf.role != "const"]
        runs = range(SAMPLES if fed else 1)
        usual: list[Arrays] = [{name: each(run) for name, each in fed if each} for run in runs]
        return usual if not fed or self.is_extreme(0) else [*usual, *self._extreme_inputs(usual)]

    def _extreme_inputs(self, usual: Sequence[Arrays]) -> Iterator[Arrays]:
        """With two extreme floats at once, any change of order could overflow."""
        fed = [leaf for leaf in self.leaves if leaf.role != "const"]
        first = sum(sum(leaf.shape) for leaf in fed)  # So that each gets a turn among many.
        for run in EXTREME_RUNS:
            integers = [leaf for leaf in fed if leaf.dtype[0] in "iu"]
            is_last = run == EXTREME_RUNS[-1] and integers
            chosen = integers if is_last else [fed[(first + run) % len(fed)]]
            drawn = {leaf.name: leaf.sample(run) for leaf in chosen if leaf.sample}
            calm = usual[_CALM_RUNS[run // len(fed) % 2]]
            if own := {n: x for n, x in drawn.items() if x is not None and x is not calm[n]}:
                yield {**calm, **own}

    def is_extreme(self, run: int) -> bool:
        """Whether the inputs of this number, or a constant, are extreme."""
        constant = any(leaf.is_extreme for leaf in self.leaves)
        return constant or (self.is_given_extreme if self.given else run >= SAMPLES)

    @property
    def has_special_values(self) -> bool:
        arrays = [
            *(leaf.data for leaf in self.leaves),
            *(x for f in self.inputs for x in f.values()),
        ]
        return any(x.dtype.kind == "f" and not np.isfinite(x).all() for x in arrays)

    @property
    def program(self) -> Any:
        """As the dialect's own library holds it, and as `Rules.apply` takes it."""
        graph = self.graph()
        return graph.dialect.write(graph)

    def graph(self, constants: Arrays | None = None) -> Graph:
        """A new graph each time. `constants` take the place of those with the same names."""
        assembly = Assembly(self.harness, self.harness.states_types, constants)
        for leaf in self.leaves:
            assembly.variable(leaf)
        assembly.fill(assembly.root, Body(self.nodes, self.outputs))
        assembly.graph.dialect.complete(assembly.graph)
        return assembly.graph


class Assembly:
    """Builds the engine's form of a case, op by op."""

    def __init__(self, harness: Target, typed: bool, constants: Arrays | None = None) -> None:
        self.graph = Graph(harness.dialect.blank(harness.settings))
        self.graph.changed = True
        self.root = Builder(self.graph.root)
        self._harness, self._typed, self._constants = harness, typed, constants or {}

    def variable(self, tensor: Tensor, builder: Builder | None = None) -> Variable:
        builder = builder or self.root
        found = builder.block.find(tensor.name)
        if found is not None:
            return found
        if tensor.role == "result":
            return builder.declare(tensor.name, tensor.type if self._typed else None)
        variable = self.root.declare(tensor.name, tensor.type)
        variable.is_input, variable.persistable = tensor.role == "input", tensor.role == "state"
        if tensor.role == "const":
            self._hold(variable, self._constants.get(tensor.name, tensor.data))
        return variable

    def value(self, tensor: Tensor) -> Value:
        return self.graph.root.value_before(self.variable(tensor), None)

    def add(self, node: Node, builder: Builder | None = None) -> Op:
        builder = builder or self.root
        operands = [self.variable(t, builder) if t else None for _, t in node.operands]
        attrs = {
            name: self.fill(builder.sub_block(), value) if isinstance(value, Body) else value
            for name, value in node.attrs.items()
        }
        results = [self.variable(t, builder) if t else None for _, t in node.results]
        ports = self._ports(node.operands), self._ports(node.results)
        return builder.add(node.type, operands, results, attrs, *ports, None, blocks_in(attrs))

    def fill(self, builder: Builder, body: Body) -> Block:
        for tensor in body.inputs:
            builder.declare(tensor.name, tensor.type).is_input = True
        for node in body.nodes:
            self.add(node, builder)
        block = builder.block
        block.listed_outputs = [self.variable(tensor, builder) for tensor in body.outputs]
        for variable in block.listed_outputs:
            variable.is_output |= variable.scope is block
        return block

    def _hold(self, variable: Variable, contents: Any) -> None:
        dialect = self.graph.dialect
        maker = dialect.constant_op(contents) if dialect.has_ports else None
        if maker is None:
            variable.contents = self._harness.held(contents)
            return
        spec = spec_of(dialect, maker[0])
        port = spec.results[0].name if spec and spec.results else ""
        self.root.add(maker[0], [], [variable], maker[1], {}, ports_of([(port, 1)]))

    def _ports(self, side: Side) -> Ports | None:
        if not self.graph.dialect.has_ports:
            return None
        return ports_of((port, len(list(run))) for port, run in groupby(p for p, _ in side))


def all_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for body in node.attrs.values():
            if isinstance(body, Body):
                yield from all_nodes(body.nodes)


def unread(nodes: Sequence[Node]) -> list[Tensor]:
    read = {tensor for node in nodes for tensor in node.reads()}
    return [tensor for node in nodes for tensor in node.writes() if tensor not in read]
