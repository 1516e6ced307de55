"""The one description of an op. The checker, the tester and the engine all read it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from attrs import Factory, frozen

#: For the `open` of a spec that may leave out any name.
ALL_OPEN = frozenset({"operands", "results", "attrs"})


@frozen
class Port:
    """A formal operand or result."""

    name: str = ""
    optional: bool = False
    #: It holds any number of values.
    many: bool = False
    #: Empty for any.
    dtypes: Collection[str] = ()
    #: Ports with the same type variable have the same dtype. An empty one binds nothing.
    type_var: str = "T"
    #: The tester fills this optional port only where a pattern names it.
    on_request: bool = False
    #: A Hypothesis strategy, from which the tester draws its values in place of tensors.
    values: Any = None


@frozen
class Attr:
    #: Such as `int`, `float`, `bool` or `ints`, which the tester can draw without a recipe.
    kind: str
    default: Any = None
    required: bool = False
    #: It seldom bears on what the op computes, so `rewrite check` lets a rule drop it.
    minor: bool = False
    #: A Hypothesis strategy, from which the tester draws it.
    values: Any = None


@frozen(eq=False, slots=False)
class OpSpec:
    operands: Sequence[Port]
    results: Sequence[Port] = (Port(),)
    attrs: Mapping[str, Attr] = Factory(dict)
    #: Which of "operands", "results" and "attrs" may have more than is listed.
    open: Collection[str] = ()

    def names(self, side: str) -> tuple[str, ...] | None:
        """Of the operands, the results or the attrs. None if that side is open."""
        return None if side in self.open else self._names[side]

    @cached_property
    def _names(self) -> Mapping[str, tuple[str, ...]]:
        """A writer asks for them for every op that it encodes."""
        return {
            "operands": tuple(port.name for port in self.operands),
            "results": tuple(port.name for port in self.results),
            "attrs": tuple(self.attrs),
        }

    @cached_property
    def lists(self) -> frozenset[str]:
        return frozenset(port.name for port in (*self.operands, *self.results) if port.many)

    @cached_property
    def defaults(self) -> Mapping[str, Any]:
        return {name: attr.default for name, attr in self.attrs.items() if attr.default is not None}

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset(name for name, attr in self.attrs.items() if attr.required)


def port_at(ports: Sequence[Port], index: int) -> Port | None:
    if index < len(ports):
        return ports[index]
    return ports[-1] if ports and ports[-1].many else None
