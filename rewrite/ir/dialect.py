"""What the engine must know of a kind of program. Every answer has a cautious default."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, TypeAlias

from attrs import frozen

from rewrite.errors import RewriteError
from rewrite.ir.compat import Schema as Schema
from rewrite.ir.compat import schema_from, spec_from
from rewrite.ir.graph import Block, Graph, Op, Ports, Value, Variable
from rewrite.ir.op_spec import OpSpec
from rewrite.ir.refusal import Refusal
from rewrite.ir.types import UNKNOWN_TYPE, TensorType
from rewrite.ir.unit import Unit

#: Of a file to write: its bytes, a file to copy, or chunks that can be gone through twice.
Contents: TypeAlias = bytes | Path | Iterable[bytes]


@frozen
class Effects:
    """What an op touches beyond its ports: variables, and resources, which are strings."""

    reads: Sequence[Variable | str] = ()
    writes: Sequence[Variable | str] = ()


@frozen
class Memory:
    """What an op does with its operands' memory, beside reading it."""

    #: Each result that shares memory with an operand, and that operand.
    views: Sequence[tuple[Value, Value]] = ()
    #: The operands that it changes in place.
    writes: Sequence[Value] = ()
    #: It depends on which tensor an operand is, or where that lies, and not only on what it holds.
    is_placed: bool = False

    def values(self, op: Op) -> list[Value]:
        placed = filter(None, op.operands) if self.is_placed else ()
        return [*(value for pair in self.views for value in pair), *self.writes, *placed]


@frozen
class Call:
    """A new op as a rule gives it, or as the dialect has completed it."""

    type: str
    operands: Sequence[Value | None]
    ports: Ports | None
    attrs: Mapping[str, Any]


class Dialect(ABC):
    """An instance serves one program and its parts. One made with no arguments checks rules."""

    name: ClassVar[str]
    #: Of a program's file, and of the files that belong beside it.
    suffix: ClassVar[str]
    other_suffixes: ClassVar[Collection[str]] = ()
    #: The packages whose objects `read` takes.
    libraries: ClassVar[Collection[str]] = ()
    #: No variable may be written twice, and the names of inner values mean nothing.
    single_assignment: bool = False
    #: Operands and results lie in named ports.
    has_ports: ClassVar[bool] = False
    #: The type of the op that copies its one operand.
    copy_op: ClassVar[str]
    #: The attributes that a new op takes from the first op of the match.
    inherited: ClassVar[tuple[str, ...]] = ()
    #: Attributes that do not bear on what an op computes. `**rest` leaves them out.
    incidental: ClassVar[frozenset[str]] = frozenset()
    #: Types follow from the ops, so a rewrite can change those downstream of it.
    infers_types: ClassVar[bool] = False
    #: Ops make views and write in place, as `memory` tells. Each op is then `resolve`d too.
    has_views: ClassVar[bool] = False
    #: An attribute may hold values, such as a size that is computed at run time.
    attrs_hold_values: ClassVar[bool] = False
    #: Ops have names, which rules can read and set, and which new ops inherit.
    names_ops: ClassVar[bool] = False
    #: Parameters that every rule file of the dialect takes, with their types. `read` gets them.
    options: ClassVar[Mapping[str, str]] = {}

    # Each of these may be given as "module:name", to be imported when it is first needed.

    #: A subclass of `Runtime`, for `--verify` and the tester.
    runtime: ClassVar[Any] = None
    #: A subclass of `Harness`, with the tester's recipes.
    harness: ClassVar[Any] = None
    #: For each NAME of `use NAME`, a dict of functions.
    packs: ClassVar[Mapping[str, Any]] = {}

    # Reading and writing

    @classmethod
    def recognises(cls, source: Any) -> bool:
        """Whether a file or an object looks like one of its programs."""
        if isinstance(source, Path):
            return source.suffix.lower() == cls.suffix
        return any(c.__module__.partition(".")[0] in cls.libraries for c in type(source).__mro__)

    @classmethod
    @abstractmethod
    def read(cls, source: Any, options: Mapping[str, Any]) -> Graph:
        """Read a Path or an object of the dialect's own library, and leave it unchanged."""

    @abstractmethod
    def write(self, graph: Graph) -> Any:
        """The program as the kind of object that was read."""

    @abstractmethod
    def files(self, graph: Graph, path: Path) -> Mapping[Path, Contents]:
        """What saving to `path` writes."""

    @classmethod
    def programs_in(cls, folder: Path) -> tuple[Path, Path | None]:
        """The main and the startup program of a folder."""
        main, startup = folder / f"main{cls.suffix}", folder / f"startup{cls.suffix}"
        if not main.is_file():
            raise RewriteError(f"{folder} has no {main.name}", hint="name the program's file")
        return main, startup if startup.is_file() else None

    @classmethod
    def blank(cls, settings: Mapping[str, Any]) -> Dialect:
        """The dialect for a program that is read from text, with the given `settings`."""
        return cls()

    def expected_ops(self, op_type: str) -> Mapping[str, OpSpec]:
        """For `rewrite check`, where any op may stand: those that this one is likely among."""
        return {}

    def latest_spec(self, op_type: str) -> OpSpec | None:
        """For an editor to show, where `op_spec` has only what all versions of an op agree on."""
        return None

    def op_name(self, op: Op) -> str:
        """Where ops have names of their own, as other tools show them."""
        return op.name or ""

    def cannot_rename(self, variable: Variable) -> str | None:
        """For `set x.name`: why not, if more than ops' operands and results know the name."""
        return f"the {self.name} dialect cannot rename a variable"

    def only_orders(self, op: Op) -> bool:
        """Whether the op writes its operand back as it is, so that nothing need read the result."""
        return False

    def redeclared(self, variable: Variable) -> Any:
        """For `set x.shape`: the variable's native form, with the type that it now has."""
        if variable.native is not None or variable.scope.native is not None:
            raise RewriteError(f"the {self.name} dialect cannot change a variable's shape")
        return None

    def loop_carried(self, body: Block) -> Sequence[tuple[Variable, Variable]] | None:
        """None if the sub-block is no loop's body; else each output with the input it becomes."""
        return ()

    def call_of(self, name: str, body: Block) -> tuple[str, Mapping[str, Any]]:
        """For `extract`: the type and attributes of an op that calls the block as a function."""
        raise RewriteError(f"the {self.name} dialect has no functions to extract ops into")

    def body_of(self, call: Op) -> Block:
        """For `inline`: a new sub-block of the op, with the ops of the function that it calls."""
        raise Refusal(f"{call} calls no function")

    def function_bodies(self, graph: Graph) -> Generator[tuple[str, Graph], None, None]:
        """For `on functions`: each by name. It is stored when the generator resumes or ends."""
        yield from ()

    def settings(self) -> Mapping[str, Any]:
        """Facts about the whole program. Rules read them by name, and its text states them."""
        return {}

    def differences(self, before: Path, after: Path) -> list[str]:
        """Run two saved programs on random inputs and say how their results differ."""
        if self.runtime is None:
            raise RewriteError(f"the {self.name} dialect cannot verify a result by running it")
        return list(loaded(self.runtime)(type(self)).differences(before, after))

    @classmethod
    def part_faults(
        cls, parts: Mapping[str, Unit], fed: Sequence[str], columns: int | None
    ) -> list[str]:
        """For `rewrite check-parts`: where the parts of a split program do not fit together."""
        raise RewriteError(f"the {cls.name} dialect has no check for the parts of a program")

    # Ops

    def op_types(self) -> Collection[str] | None:
        """Every op that rules may name; None if there is no such list."""
        return None

    def knows(self, op_type: str) -> bool:
        known = self.op_types()
        return known is None or op_type in known

    def overloads(self, op_type: str) -> Sequence[str]:
        """The op types that a name in a rule stands for."""
        return (op_type,)

    def op_spec(self, op_type: str) -> OpSpec | None:
        """Override this, and read it through `spec_of`."""
        return None

    def schema(self, op_type: str) -> Schema | None:
        """The older form of `op_spec`. A dialect may override either."""
        spec = self.op_spec(op_type)
        return schema_from(spec) if spec else None

    def default(self, op: Op, name: str) -> Any:
        """The value of an attribute that the op leaves out, or None."""
        spec = self.op_spec(op.type)
        return spec and spec.defaults.get(name)

    def attribute(self, op_type: str, name: str, value: Any) -> Any:
        """An attribute value from a rule, spelled as `read` would spell it."""
        return value

    def implied_attributes(self, op_type: str, name: str, value: Any) -> Mapping[str, Any]:
        """The other attributes that must change too when a rule gives this one a value."""
        return {}

    def is_commutative(self, op: Op) -> bool:
        return False

    def is_pure(self, op: Op) -> bool:
        """Whether the op may be dropped, merged with its twin, or folded."""
        return False

    def effects(self, op: Op) -> Effects | None:
        return None

    def memory(self, op: Op) -> Memory | None:
        """Where `has_views`. None if its results are new, and it only reads its operands."""
        return None

    def resolve(self, call: Call) -> Call:
        """Where `has_views`: choose a new op's overload, and lay its operands out."""
        return call

    def check_layouts(self, edit: Any) -> Iterable[Op]:
        """Where `has_views`: refuse an `Edit` that would make an op fail, or change a type.

        Returns the other ops whose `memory` may have changed with it.
        """
        return ()

    def complete(self, graph: Graph) -> None:  # noqa: B027 - optional
        """Work out what `read` would have, for a graph that comes from text or the tester."""

    def serves(self, op: Op) -> bool:
        """Whether the op's sub-blocks run on a message, not as part of the op."""
        return False

    def main_results(self, op: Op) -> Sequence[Value | None]:
        """The results, less those that are mere by-products."""
        return op.results

    def verify_op(self, op: Op) -> str | None:
        """Why a new or changed op cannot be written, if it cannot."""
        return None

    def objection(self, op: Op) -> str | None:
        """The older name of `verify_op`. A dialect may override either."""
        return self.verify_op(op)

    def warnings(self, graph: Graph) -> Iterable[str]:
        """What the user should know of a finished program."""
        return ()

    # Values

    def declare_results(self, op: Op, new: Sequence[Variable]) -> None:  # noqa: B027 - optional
        """Give types to the variables that a new op is the first to write."""

    def type_of(self, value: Value) -> TensorType:
        """Asked once for each variable whose type `read` left open."""
        return UNKNOWN_TYPE

    def update_types(self, changed: Iterable[Op | Value]) -> bool:
        """Where `infers_types`: catch up with these changes. Returns whether any type changed."""
        return False

    def stated_type(self, value: Value) -> TensorType:
        """For `.graph` text, which may have to say more than is proven."""
        return value.type

    def constant(self, value: Value) -> Any:
        """The value's contents, if they are the same in every run."""
        return value.variable.contents

    def stored(self, value: Value) -> Any:
        """What the file holds for a value that no op writes, even if it is no constant."""
        return self.constant(value)

    def stored_bytes(self, graph: Graph) -> int:
        """How much the program's constants hold. Rules get more work to spend on larger ones."""
        return 0

    def literal(self, data: Any, op_type: str | None, index: int, beside: Sequence[Any]) -> Any:
        """Data from a rule as the contents of a constant.

        It is operand `index` of a new op whose operands are `beside`. With no `op_type`, it
        takes the place of the one value in `beside`.
        """
        return data

    def port_literal(
        self, data: Any, op_type: str, index: int, beside: Sequence[Any], ports: Ports
    ) -> Any:
        """Like `literal`, for an op whose operands lie in ports."""
        return self.literal(data, op_type, index, beside)

    def constant_op(self, contents: Any) -> tuple[str, Mapping[str, Any]] | None:
        """The type and attributes of an op that makes a constant; None if it needs no op."""
        return None

    def value_fields(self) -> Mapping[str, Callable[[Value], Any]]:
        """Further fields that rules can read from a value."""
        return {}

    def value_setters(self) -> Mapping[str, Callable[[Any, Value, Any], None]]:
        """Further fields that rules can `set`. Each gets the `Edit`, the value and the data."""
        return {}

    def functions(self) -> Mapping[str, Callable[..., Any]]:
        """Further functions for the dialect's rules. They compute, and change nothing."""
        return {}


def spec_of(dialect: Dialect, op_type: str) -> OpSpec | None:
    if type(dialect).schema is Dialect.schema:
        return dialect.op_spec(op_type)
    schema = dialect.schema(op_type)
    return spec_from(schema) if schema else None


def loaded(reference: Any) -> Any:
    """A dialect's runtime, harness or pack."""
    return resolve_name(reference) if isinstance(reference, str) else reference
