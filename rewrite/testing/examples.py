"""The programs that a rule names with `example`, as cases, and variations on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from attrs import Factory, define, evolve

from rewrite.errors import RewriteError
from rewrite.io.graph_printer import Opaque
from rewrite.io.programs import read_unit
from rewrite.ir.graph import Block, Graph, Ports, Value, Variable
from rewrite.ir.op_spec import OpSpec
from rewrite.ir.types import DTYPES
from rewrite.runtime.arrays import dtype_of, is_float, numpy_dtype
from rewrite.runtime.base import Arrays
from rewrite.runtime.objects import OBJECT, boxed, is_boxed
from rewrite.sema import rule_ir as r
from rewrite.testing import objects
from rewrite.testing.case import SAMPLES, Body, Case, Node, Side, Tensor
from rewrite.testing.choices import Dice
from rewrite.testing.data import STYLES, Palette
from rewrite.testing.harness import Harness, harness_for, harness_of
from rewrite.testing.neighbours import Neighbours
from rewrite.testing.rule_under_test import RuleUnderTest


@define
class Variation:
    """How a case is to differ from the graph that it is made from."""

    palette: Palette = Factory(Palette)
    seed: int = 0
    #: Sizes to take the place of others throughout. None stands for all unknown dims.
    dims: Mapping[int | None, int] = Factory(dict)
    dtypes: Mapping[str, str] = Factory(dict)
    #: Gets each attribute and each constant, and returns it or something else.
    change: Callable[[Any], Any] = lambda data: data
    inputs: Arrays = Factory(dict)
    #: The name of the one constant that gets extreme contents.
    extreme: str | None = None


def case_of(graph: Graph, variation: Variation) -> Case:
    dialect = type(graph.dialect)
    harness = harness_for(dialect)(dialect, graph.dialect.settings())
    body = (copier := _Copier(variation, harness)).body(graph.root)
    return Case(harness, body.nodes, body.outputs, idle=copier.idle(graph.root))


class _Copier:
    def __init__(self, variation: Variation, harness: Harness) -> None:
        self._variation, self._harness = variation, harness
        self._tensors: dict[Variable, Tensor] = {}

    def body(self, block: Block) -> Body:
        formal = (v for v in block.variables.values() if v.is_input and block.parent)
        inputs = tuple(self._result(block.entry(variable)) for variable in formal)
        nodes = []
        for op in block:
            operands = _side(op.operands, op.operand_ports, self._operand)
            attrs = {
                name: self.body(data) if isinstance(data, Block) else self._variation.change(data)
                for name, data in op.attrs.items()
            }
            results = _side(op.results, op.result_ports, self._result)
            nodes.append(Node(op.type, operands, results, attrs))
        outputs = [block.value_before(variable, None) for variable in block.outputs()]
        if not outputs:
            outputs = [v for op in block for v in op.results if v and not (v.readers or v.next)]
        return Body(tuple(nodes), tuple(map(self._operand, outputs)), inputs)

    def idle(self, block: Block) -> tuple[Tensor, ...]:
        unread = (block.entry(v) for v in block.variables.values() if v not in self._tensors)
        return tuple(self._operand(v) for v in unread if v.variable.is_input or v.const is not None)

    def _typed(self, value: Value) -> Tensor:
        type, dims = value.type, self._variation.dims
        shape = [
            dims.get(d, d) if isinstance(d, int) else dims.get(None, 2) for d in type.shape or ()
        ]
        dtype = self._variation.dtypes.get(type.dtype or "", type.dtype or "f32")
        if type.shape is None:
            return Tensor(value.name, dtype, (), stated=evolve(type, dtype=type.dtype and dtype))
        pairs = zip(type.shape, shape, strict=True)
        stated = tuple(size if isinstance(dim, int) else dim for dim, size in pairs)
        return Tensor(
            value.name, dtype, tuple(shape), stated=evolve(type, dtype=dtype, shape=stated)
        )

    def _result(self, value: Value) -> Tensor:
        tensor = self._tensors[value.variable] = self._typed(value)
        return tensor

    def _operand(self, value: Value) -> Tensor:
        if value.variable not in self._tensors:
            self._tensors[value.variable] = self._leaf(value)
        return self._tensors[value.variable]

    def _spec(self, op_type: str) -> OpSpec | None:
        return self._harness.signature(op_type) if self._harness.builds(op_type) else None

    def _leaf(self, value: Value) -> Tensor:
        variation, tensor, contents = self._variation, self._typed(value), value.const
        role: Any = "state" if value.variable.persistable else "input"
        values = objects.strategy_for(value, self._spec)
        is_object = values is not None or isinstance(contents, Opaque | dict | str)
        if contents is not None and is_object:
            box = variation.change(boxed(contents))
            return Tensor(value.name, OBJECT, (), "const", lambda run: box)
        if contents is not None:
            array = np.asarray(contents)
            dtype = variation.dtypes.get(dtype_of(array), dtype_of(array))
            shape = tuple(variation.dims.get(d, d) for d in array.shape)
            array = np.resize(array, shape) if is_float(dtype) else array
            array = variation.change(array.astype(numpy_dtype(dtype)))
            if value.name == variation.extreme:
                far = variation.palette.sample(
                    dtype, array.shape, None, "", variation.seed, SAMPLES
                )
                if far is not None:
                    return Tensor(
                        value.name, dtype, far.shape, "const", lambda run: far, is_extreme=True
                    )
            return Tensor(value.name, dtype, array.shape, "const", lambda run: array)
        if value.name in variation.inputs:
            given = variation.inputs[value.name]
            dtype = OBJECT if is_boxed(given) else tensor.dtype
            return evolve(
                tensor, dtype=dtype, shape=given.shape, role=role, sample=lambda run: given
            )
        if values is not None:
            drawn = partial(objects.sample, values, 0, variation.seed + 256 * len(self._tensors))
            return Tensor(value.name, OBJECT, (), role, drawn, values=values)
        if tensor.dtype not in DTYPES:
            raise RewriteError(f"the tester makes no inputs of {tensor.dtype}, as {value.name} is")
        seed = variation.seed + 256 * len(self._tensors)
        style = STYLES[seed % len(STYLES)]
        # Small whole numbers are likely to be valid as indices.
        domain = range(2) if tensor.dtype in ("i32", "i64") and seed % 2 == 0 else None
        sample = partial(variation.palette.sample, tensor.dtype, tensor.shape, domain, style, seed)
        return evolve(tensor, role=role, sample=sample)


def _side(values: list[Value | None], ports: Ports | None, copy: Callable[[Value], Tensor]) -> Side:
    parts = ports or {"": slice(None)}
    return tuple(
        (port, copy(v) if v else None) for port, part in parts.items() for v in values[part]
    )


class Examples:
    def __init__(self, tested: RuleUnderTest, harness: Harness) -> None:
        self._palette, self._harness = tested.palette, harness
        self._graphs: list[Graph] = []
        self.cases: dict[r.Example, Case] = {}
        for example in tested.rule.find(r.Example):
            path = example.path
            if not path.exists():
                hint = "the path starts at this file's folder"
                raise RewriteError(f"there is no example {example.written}", example.span, hint)
            graph = read_unit(path, None, tested.dialect, {}).graph
            self._graphs.append(graph)
            self.cases[example] = case_of(graph, Variation(tested.palette))

    def mutated(self, dice: Dice) -> Case:
        graph, harness = dice.pick(self._graphs), self._harness
        types = [v.type for v in graph.root.variables.values() if v.type]
        sizes = sorted({d for type in types for d in type.shape or () if isinstance(d, int)})
        dims: dict[int | None, int] = {None: dice.integer(1, 3)}
        if sizes and dice.chance(0.5):
            dims[dice.pick(sizes)] = dice.pick((1, 2, 3, *sizes))
        dtypes = {"f32": dice.pick(harness.dtypes)} if dice.chance(0.25) else {}
        change = partial(_changed, dice.about("change"), dice.pick((0, 0, 0.15, 0.3)))
        variation = Variation(self._palette, dice.byte(), dims, dtypes, change)
        given = map(graph.root.entry, graph.root.variables.values())
        floats = [v.name for v in given if v.const is not None and is_float(v.type.dtype or "")]
        if floats and (rare := dice.about("rare")).chance(0.15):
            variation.extreme = rare.pick(floats)
        case = case_of(graph, variation)
        neighbours = Neighbours(harness_of(case), case.nodes, case.outputs)
        return evolve(neighbours.around(dice.about("around"), (), 0), idle=case.idle)


def _changed(dice: Dice, share: float, data: Any) -> Any:
    if not dice.chance(share):
        return data
    if type(data) is bool:
        return not data
    if type(data) is int:
        return dice.pick((0, 1, -1, data + 1, data - 1))
    if type(data) is float:
        return dice.pick((0.5, 0.0, data * 2, data + 1))
    if type(data) is tuple:
        return tuple(dice.shuffled(data))
    if not isinstance(data, np.ndarray) or data.dtype.kind not in "fi":
        return data
    options = (data + 1, data * 2, data * 0, -data, data[np.newaxis], np.flip(data))
    return np.asarray(dice.pick(options), data.dtype)
