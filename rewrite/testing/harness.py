"""What the tester must know of a dialect: which ops are valid, and how to run a program."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from rewrite.errors import RewriteError
from rewrite.ir.dialect import Dialect, loaded, spec_of
from rewrite.ir.graph import Graph
from rewrite.ir.op_spec import OpSpec
from rewrite.runtime.arrays import dtype_of
from rewrite.runtime.base import Arrays, Failure
from rewrite.testing.case import Body, Case, Node, Shape, Target, Tensor, unread
from rewrite.testing.choices import Dice

#: Gets a `Site`, and suggests operands and attributes that suit each other.
Recipe: TypeAlias = Callable[[Any], object]


class Invalid(Exception):
    """The op, as it was drawn, makes no valid program. The message says why."""


class Harness(Target):
    """Subclass it, and name the subclass in your dialect's `harness` attribute."""

    #: By op type. An op with no recipe gets operands that broadcast against each other.
    recipes: Mapping[str, Recipe] = {}
    #: The ops that `_(...)` is tried with.
    any_ops: Sequence[str] = ()
    #: The ops that change a dtype. Rules about them get data that narrow dtypes cannot hold.
    converting: Sequence[str] = ()
    #: The op that copies its operand, where the dialect's `copy_op` gives only a view of it.
    copy_op: ClassVar[str | None] = None
    #: Whether optional operands are given though neither the pattern nor a recipe asks for them.
    fills_optional: ClassVar[bool] = True
    #: Whether inputs also get very large and very small numbers.
    has_extremes: ClassVar[bool] = True
    #: Whether a program may leave dims open.
    has_open_dims: ClassVar[bool] = True
    #: Whether programs have persistable variables.
    has_state: ClassVar[bool] = False

    @classmethod
    def variants(cls, asked: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
        """Settings for `Dialect.blank`. They are tried in turn, until the rule fires."""
        if asked:
            raise RewriteError(f"this dialect has no setting `{min(asked)}`")
        return [{}]

    @property
    def compares_types(self) -> bool:
        return bool(getattr(loaded(self.dialect.runtime), "compares_types", True))

    def signature(self, op_type: str) -> OpSpec:
        """The op's spec, as it is to be drawn. Raises `Invalid` for one that cannot be built."""
        spec = spec_of(self.dialect.blank(self.settings), op_type)
        if spec is None:
            raise Invalid(f"the {self.dialect.name} dialect has no spec for {op_type}")
        return spec

    def run(self, graph: Graph, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        """The outputs, by name, for each set of inputs."""
        return list(loaded(self.dialect.runtime)(self.dialect).run(graph, inputs))

    def builds(self, op_type: str) -> bool:
        try:
            self.signature(op_type)
        except Invalid:
            return False
        return True

    @classmethod
    def outside(cls, op_type: str) -> bool:
        """Whether the op talks to other processes or to files. Such an op is never run."""
        return False

    def result_types(self, earlier: Sequence[Node], node: Node) -> list[tuple[str, Shape]]:
        """The dtype and shape of each result, or `Invalid`. By default a run shows them."""
        return self.types_of([*earlier, node], node.writes())

    def objection(self, graph: Graph) -> str | None:
        """Why the program is not valid, though it may run."""
        return None

    def undefined(self, node: Node, arrays: Arrays) -> bool:
        """Whether the op may give any result at all, when the tensors hold these arrays."""
        return False

    def nested(self, body: Body, dice: Dice) -> tuple[Node, Sequence[Tensor]] | None:
        """An op that runs the body as a sub-block, and its results in the place of the body's."""
        return None

    def constant_node(self, tensor: Tensor, contents: Any) -> Node | None:
        """An op that makes the constant, where the dialect has that as a second form."""
        return None

    def interloper(self, nodes: Sequence[Node], dice: Dice) -> str | None:
        """The type of an op whose effects bear on those of these ops, to stand among them."""
        return None

    def surround(self, case: Case, dice: Dice) -> Case:
        """The case with further neighbours of the dialect's own, such as views and writes."""
        return case

    def known(self) -> Iterable[Any]:
        """The classes and functions that saved values may be made of."""
        return ()

    def scalars_only(self, fields: Collection[str], dice: Dice) -> bool:
        """Whether a case should do without arrays, for a rule that reads these fields."""
        return False

    def outputs(self, nodes: Sequence[Node]) -> list[Tensor]:
        """The results that a program of these ops is there for."""
        return unread(nodes)

    def types_of(self, nodes: Sequence[Node], of: Sequence[Tensor]) -> list[tuple[str, Shape]]:
        return [(dtype_of(array), array.shape) for array in self.contents(nodes, of)]

    def contents(self, nodes: Sequence[Node], of: Sequence[Tensor]) -> list[Any]:
        """What the tensors hold in the first run."""
        case = self.case(nodes, of)
        first = {leaf.name: leaf.data for leaf in case.leaves if leaf.role != "const"}
        (found,) = self.run(case.graph(), [first])
        if isinstance(found, Failure):
            raise Invalid(found.message)
        if not all(tensor.name in found for tensor in of):
            raise Invalid("a result is not a tensor")
        return [np.asarray(found[tensor.name]) for tensor in of]


def recipe_in(table: dict[str, Recipe], op_types: str) -> Callable[[Recipe], Recipe]:
    def enter(recipe: Recipe) -> Recipe:
        table.update(dict.fromkeys(op_types.split(), recipe))
        return recipe

    return enter


def harness_of(case: Case) -> Harness:
    assert isinstance(case.harness, Harness)
    return case.harness


def harness_for(dialect: type[Dialect]) -> type[Harness]:
    if dialect.harness is None and dialect.runtime is None:
        hint = "set its `runtime` attribute to a subclass of rewrite.runtime.base.Runtime"
        raise RewriteError(
            f"the {dialect.name} dialect does not say how to run programs", hint=hint
        )
    harness: type[Harness] = loaded(dialect.harness) or Harness
    return harness
