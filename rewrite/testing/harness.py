"""What the tester must know of a dialect: which ops are valid, and how to run a program."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
from attrs import Factory, frozen

from rewrite.errors import RewriteError
from rewrite.ir.dialect import Dialect
from rewrite.ir.graph import Graph
from rewrite.sandbox import Failure as Failure
from rewrite.testing.case import Arrays, Body, Case, Node, Shape, Tensor, unread
from rewrite.testing.data import dtype_of

if TYPE_CHECKING:
    from rewrite.testing.choices import Dice
    from rewrite.testing.site import Site

#: Suggests operands and attributes that suit each other.
Recipe: TypeAlias = Callable[["Site"], object]

_SHIPPED = {"onnx": "OnnxHarness", "paddle": "PaddleHarness", "plain": "PlainHarness"}


@frozen
class Port:
    name: str = ""
    optional: bool = False
    many: bool = False
    #: Empty for any of the harness's.
    dtypes: tuple[str, ...] = ()
    #: The ports of one kin have one dtype.
    kin: str = "T"
    #: An optional port that is filled only where a pattern names it.
    on_request: bool = False


@frozen
class Attr:
    #: `int`, `float`, `bool` or `ints` are drawn with no recipe. Others need one.
    kind: str
    default: Any = None
    required: bool = False


@frozen
class Signature:
    operands: Sequence[Port]
    results: Sequence[Port] = (Port(),)
    attrs: Mapping[str, Attr] = Factory(dict)


class Invalid(Exception):
    """The op, as it was drawn, makes no valid program. The message says why."""


class Harness(ABC):
    """Subclass it, and name the subclass in your dialect's `harness` attribute."""

    #: The first is the simplest. One that stands twice is twice as likely.
    dtypes: Sequence[str] = ("f32", "f32", "f32", "i64", "f64")
    #: By op type. An op with no recipe gets operands that broadcast against each other.
    recipes: Mapping[str, Recipe] = {}
    #: The ops that `_(...)` is tried with.
    any_ops: Sequence[str] = ()
    #: The ops that change a dtype. Rules about them get data that narrow dtypes cannot hold.
    converting: Sequence[str] = ()
    #: Whether programs state the type of each result, or the dialect infers them.
    states_types: ClassVar[bool] = True
    #: Whether optional operands are given though neither the pattern nor a recipe asks for them.
    fills_optional: ClassVar[bool] = True
    #: Whether programs have persistable variables.
    has_state: ClassVar[bool] = False
    #: Whether a result's dtype and shape count, or only its numbers.
    compares_types: ClassVar[bool] = True

    def __init__(self, dialect: type[Dialect], settings: Mapping[str, Any]) -> None:
        self.dialect, self.settings = dialect, settings

    @classmethod
    def variants(cls, asked: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
        """Settings for `Dialect.blank`. They are tried in turn, until the rule fires."""
        if asked:
            raise RewriteError(f"this dialect has no setting `{min(asked)}`")
        return [{}]

    @abstractmethod
    def signature(self, op_type: str) -> Signature:
        """Raises `Invalid` for an op that cannot be built."""

    @abstractmethod
    def run(self, graph: Graph, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        """The outputs, by name, for each set of inputs. It must outlive a runtime that crashes."""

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

    def held(self, array: Any) -> Any:
        """The contents of a constant, as the dialect holds them."""
        return array

    def constant_node(self, tensor: Tensor, contents: Any) -> Node | None:
        """An op that makes the constant, where the dialect has that as a second form."""
        return None

    def scalars_only(self, fields: Collection[str], dice: Dice) -> bool:
        """Whether a case should do without arrays, for a rule that reads these fields."""
        return False

    def outputs(self, nodes: Sequence[Node]) -> list[Tensor]:
        """The results that a program of these ops is there for."""
        return unread(nodes)

    def case(self, nodes: Sequence[Node], outputs: Sequence[Tensor]) -> Case:
        return Case(self, tuple(nodes), tuple(outputs))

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


def harness_for(dialect: type[Dialect]) -> type[Harness]:
    own: type[Harness] | None = getattr(dialect, "harness", None)
    if own is not None:
        return own
    for base in dialect.__mro__:
        name = vars(base).get("name")
        if name in _SHIPPED and base.__module__.startswith("rewrite.dialects."):
            module = import_module(f"rewrite.testing.{name}")
            return getattr(module, _SHIPPED[name])  # type: ignore[no-any-return]
    hint = "set its `harness` attribute to a subclass of rewrite.testing.Harness"
    raise RewriteError(f"the {dialect.name} dialect does not say how to run programs", hint=hint)
