"""How a dialect's programs are run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from attrs import evolve, frozen

from rewrite.errors import RewriteError
from rewrite.ir.dialect import Dialect
from rewrite.ir.graph import Graph, Op, Value
from rewrite.ir.types import Dim, TensorType
from rewrite.runtime import compare
from rewrite.runtime.feeds import STYLES, Style, drawer, fixed_dims, given_data
from rewrite.runtime.trial import Interface, Trial, Verdict

#: Arrays by name: the inputs of one run, or its results.
Arrays: TypeAlias = Mapping[str, Any]
_TRIALS = 3


@frozen
class Failure:
    """A run that gave no results."""

    message: str
    #: The program may well be right, but the runtime has no kernel for it.
    unsupported: bool = False
    #: The program did not even load, so other inputs would not help.
    at_load: bool = False


class Runtime(ABC):
    """Subclass it, and name the subclass in your dialect's `runtime` attribute."""

    name: ClassVar[str] = "the runtime"
    #: Whether a result's dtype and shape count, or only its numbers.
    compares_types: ClassVar[bool] = True
    #: Whether a pass that stops after any firing should leave a program with the same results.
    verifies_each_firing: ClassVar[bool] = True

    def __init__(self, dialect: type[Dialect]) -> None:
        self.dialect = dialect

    @abstractmethod
    def run(self, graph: Graph, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        """The outputs, by name, for each set of inputs. It must outlive a runtime that crashes."""

    def run_file(self, path: Path, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        return self.run(self.dialect.read(path, {}), inputs)

    def is_unseeded(self, op: Op) -> bool:
        """Whether the op's results differ from run to run."""
        return False

    def has_default(self, input: Value) -> bool:
        return False

    def feed(self, input: Value, draw: Callable[[str, TensorType], Any]) -> Any:
        """Random data for an input. Override it for those that are no tensors."""
        return draw(input.name, input.type)

    def differences(self, before: Path, after: Path) -> list[str]:
        return list(self.verify(before, after, [after], Trial()).differences)

    def verify(self, before: Path, after: Path, parts: Sequence[Path], trial: Trial) -> Verdict:
        """Run a saved program, and the parts of its result one after another, on the same inputs.

        `after` is a scratch folder, which holds the parts. Override this if they run together.
        """
        before, *parts = (self._program_at(path) for path in (before, *parts))
        graph = self.dialect.read(before, {})
        if trial.interface:
            trial = evolve(
                trial, dims={**fixed_dims(_inputs_of(graph), trial.interface), **trial.dims}
            )
        inputs, wanted, failure = self._accepted_inputs(graph, before, trial)
        random, data = self._left_to_chance(graph), "the fed" if trial.feed else "random"
        notes: list[str] = []
        if trial.interface and wanted:
            wanted, got, notes = self._run_as_declared(parts[0], inputs, wanted, trial.interface)
        else:
            got = self._run_in_turn(parts, inputs, wanted)
        for old, new in zip(wanted, got, strict=True):
            if found := self._compared(old, new, random, trial.tolerance):
                return Verdict(found)
        if failure is not None:
            raise RewriteError(
                f"cannot verify: the input does not run on {data} data: {failure.message}",
                hint="give data that it takes with --feed FILE.npz, or sizes with --dim NAME=N",
            )
        return Verdict([], f"the results agree on {data} inputs", notes)

    def _run_as_declared(
        self, path: Path, inputs: Sequence[Arrays], wanted: Sequence[Arrays], now: Interface
    ) -> tuple[list[Arrays], Sequence[Arrays | Failure], list[str]]:
        """Only the outputs that both programs have can be compared."""
        common = [name for name in wanted[0] if name in now.outputs]
        stored = {
            n for n, v in now.inputs.items() if v.native is not None or v.contents is not None
        }
        if new := [v.name for n, v in now.inputs.items() if n not in inputs[0] and n not in stored]:
            raise RewriteError(f"cannot verify: the original has no input {new[0]}")
        if not common:
            raise RewriteError("cannot verify: the result has none of the original's outputs")
        feeds = [{v.name: fed[n] for n, v in now.inputs.items() if n in fed} for fed in inputs]
        got = [
            each if isinstance(each, Failure) else {n: each[now.outputs[n].name] for n in common}
            for each in self.run_file(path, feeds)
        ]
        others = [n for n in wanted[0] if n not in common]
        others += [v.name for n, v in now.outputs.items() if n not in common]
        notes = [f"not compared, as only one of the two has it: {name}" for name in others]
        return [{name: each[name] for name in common} for each in wanted], got, notes

    def _program_at(self, path: Path) -> Path:
        return self.dialect.programs_in(path)[0] if path.is_dir() else path

    def _run_in_turn(
        self, parts: Sequence[Path], inputs: Sequence[Arrays], wanted: Sequence[Arrays]
    ) -> Sequence[Arrays | Failure]:
        if len(parts) == 1:
            return self.run_file(parts[0], inputs)
        known = [dict(fed) for fed in inputs]
        for path in parts:
            names = {value.name for value in _inputs_of(self.dialect.read(path, {}))}
            feeds = [{name: each[name] for name in names & each.keys()} for each in known]
            for values, found in zip(known, self.run_file(path, feeds), strict=True):
                if isinstance(found, Failure):
                    message = f"in {path.parent.name}: {found.message}"
                    return [evolve(found, message=message)] * len(inputs)
                values.update(found)
        pairs = zip(known, wanted, strict=True)
        return [{name: new[name] for name in old if name in new} for new, old in pairs]

    def _compared(
        self, old: Arrays, new: Arrays | Failure, random: set[str], tolerance: float | None
    ) -> list[str]:
        if isinstance(new, Failure) and new.at_load:
            return [f"{self.name} does not load the result: {new.message}"]
        if isinstance(new, Failure):
            return [f"the result fails on inputs that the original accepts: {new.message}"]
        if list(old) != list(new):
            return [f"the outputs were {list(old)}, and are {list(new)}"]
        found = {
            name: compare.of_outputs(old[name], new[name], self.compares_types, tolerance)
            if name not in random and name.partition("[")[0] not in random
            else compare.of_random_outputs(old[name], new[name])
            for name in old
        }
        return [f"{name}: {each.message}" for name, each in found.items() if each]

    def _accepted_inputs(
        self, graph: Graph, path: Path, trial: Trial
    ) -> tuple[list[Arrays], list[Arrays], Failure | None]:
        """Inputs and their outputs, until a style runs in full; if none does, the first failure."""
        accepted, outputs, failures = list[Arrays](), list[Arrays](), list[Failure]()
        given, sizes = given_data(_inputs_of(graph), trial)
        for style in STYLES:
            inputs = [self._feeds(graph, style, at, sizes, given) for at in range(_TRIALS)]
            earlier = len(failures)
            for fed, found in zip(inputs, self.run_file(path, inputs), strict=True):
                if not isinstance(found, Failure):
                    accepted.append(fed)
                    outputs.append(found)
                elif found.at_load:
                    cause = f"{self.name} does not load the input: {found.message}"
                    raise RewriteError(f"cannot verify: {cause}")
                else:
                    failures.append(found)
            if len(failures) == earlier:
                return accepted, outputs, None
        return accepted, outputs, failures[0]

    def _feeds(
        self, graph: Graph, style: Style, number: int, sizes: Mapping[Dim, int], given: Arrays
    ) -> Arrays:
        draw, overrides = drawer(style, number, sizes), style.overrides and number and not given
        return {
            x.name: given[x.name] if x.name in given else self.feed(x, draw)
            for x in _inputs_of(graph)
            if x.name in given
            or not self.has_default(x)
            or (overrides and (x.type.dtype or "").startswith("f"))
        }

    def _left_to_chance(self, graph: Graph) -> set[str]:
        found: set[Value] = set()
        for op in graph.root:
            if any(map(self.is_unseeded, op.walk())) or not found.isdisjoint(op.reads()):
                found.update(op.writes())
        return {value.name for value in found}


def _inputs_of(graph: Graph) -> list[Value]:
    block = graph.root
    return [block.entry(v) for v in block.variables.values() if v.is_input or v.persistable]
