"""Index signatures: which axes of an op's tensors can be split, and which must be split alike."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from rewrite.errors import RewriteError

Shape: TypeAlias = tuple[int | None, ...]

#: As an axis's index or as an index's mesh dimension: not split.
WHOLE = -1
#: The keys that name the results which shards must combine, and how.
COMBINERS = ("sum", "mean", "max")
GRADIENT = "@GRAD"

_ANY_AXES, _NO_INDEX, _OTHER_PORTS, _APART = "...", "_", "*", "apart"


class Slot(NamedTuple):
    """One operand or result of an op."""

    port: str
    member: int  # Its place within the port.
    shape: Shape
    is_result: bool
    first: int  # The first slot on its side that holds the same variable.


class Signature(NamedTuple):
    """An op's indices, numbered. It is a tuple so that a note can hold it."""

    #: For each slot, the index of each axis.
    rows: tuple[tuple[int, ...], ...]
    #: For each index, what its number of shards must divide. 0, for an unknown size, allows any.
    sizes: tuple[int, ...]
    #: For each index, its independent part of the op. A part uses a mesh dimension only once.
    parts: tuple[int, ...]
    #: For each slot, how shards combine over an index that it lacks, or "".
    combine: tuple[str, ...]


def bind(indices: Mapping[str, Any], slots: Sequence[Slot], is_gradient: bool) -> Signature:
    """Apply an op's indices by port to its tensors. With no indices, all stays whole.

    A gradient op takes its forward op's: a gradient is laid out like its variable, and is a sum
    over each index that it lacks.
    """
    numbers: dict[tuple[int, Hashable], int] = {}
    sizes: list[int] = []
    rows, combine = [], []
    for slot in slots:
        port = slot.port.removesuffix(GRADIENT) if is_gradient else slot.port
        names = _names(indices.get(port, indices.get(_OTHER_PORTS, ())), len(slot.shape))
        row = []
        for name, size in zip(names, slot.shape, strict=True):
            if name == _NO_INDEX or size in (0, 1):  # An axis of one element is broadcast.
                row.append(WHOLE)
                continue
            index = numbers.setdefault((slot.member * bool(indices.get(_APART)), name), len(sizes))
            if index == len(sizes):
                sizes.append(1 if isinstance(name, str) and name.isupper() else 0)
            sizes[index] = math.gcd(sizes[index], size or 0)
            row.append(index)
        rows.append(tuple(row))
        how = next((how for how in COMBINERS if port in indices.get(how, ())), "")
        if is_gradient:  # On an operand, `mean` says that the op divides by its shard's count.
            combine.append("sum" if slot.is_result else how if how == "mean" else "")
        else:
            combine.append(how if slot.is_result else "")
    for index in _entangled(rows, slots):
        sizes[index] = 1
    return Signature(tuple(rows), tuple(sizes), tuple(part for part, _ in numbers), tuple(combine))


def _names(given: str | Sequence[Hashable], rank: int) -> Sequence[Hashable]:
    """One name for each axis. Names align at the right, as shapes do in broadcasting."""
    names: Sequence[Hashable] = given
    if isinstance(given, str) and _ANY_AXES in given:
        head, _, tail = given.partition(_ANY_AXES)
        count = rank - len(head) - len(tail)
        names = [*head, *((_ANY_AXES, i) for i in range(-count, 0)), *tail]
    return [*[_NO_INDEX] * rank, *names][len(names) :]


def _entangled(rows: Sequence[tuple[int, ...]], slots: Sequence[Slot]) -> set[int]:
    """The indices of a diagonal, and those on which two uses of one variable disagree."""
    found = {index for row in rows for index in row if row.count(index) > 1}
    for row, slot in zip(rows, slots, strict=True):
        pairs = zip(row, rows[slot.first], strict=True)
        found.update(index for pair in pairs if pair[0] != pair[1] for index in pair)
    return found - {WHOLE}


def check_indices(op_type: str, indices: object, ports: Sequence[str]) -> None:
    """Refuse indices that a user wrote wrongly."""
    hint = 'write one like {"X": "...mk", "Y": "kn", "Out": "...mn", "sum": ["Out"]}'
    if not isinstance(indices, Mapping):
        raise RewriteError(f"the signature of {op_type} is not a dict", hint=hint)
    for key, given in indices.items():
        listed = isinstance(given, tuple | list) and all(isinstance(x, str | int) for x in given)
        if key != _APART and not listed and (key in COMBINERS or not isinstance(given, str)):
            raise RewriteError(f"the signature of {op_type} has a bad entry `{key}`", hint=hint)
        for port in given if key in COMBINERS else [key]:
            if ports and port not in (*ports, _APART, _OTHER_PORTS):
                known = "its ports are " + ", ".join(ports)
                raise RewriteError(
                    f"the signature of {op_type} names no port: `{port}`", hint=known
                )


def regrouped(before: Shape, after: Shape, kept: int = 0) -> tuple[list[Any], list[Any]]:
    """The indices on the two sides of a reshape that leaves the first `kept` axes as they are.

    Two axes share an index when as many elements lie before the one as before the other.
    """
    shared = before[:kept].count(None)
    shared = shared if after.count(None) >= shared else 0
    sides = [_outlines(shape, shared) for shape in (before, after)]
    left: list[Any] = [_NO_INDEX] * len(before)
    right: list[Any] = [_NO_INDEX] * len(after)
    for i, marks in sides[0].items():
        for j, others in sides[1].items():
            if marks & others:
                left[i] = right[j] = i
    return left, right


def _outlines(shape: Shape, shared: int) -> dict[int, set[Hashable]]:
    """For each axis longer than 1, what is known of the extents before it and from it on."""
    unknown = [axis for axis, size in enumerate(shape) if size is None]
    found: dict[int, set[Hashable]] = {}
    for axis in (axis for axis, size in enumerate(shape) if size != 1):
        found[axis] = set()
        for side, axes in (("before", range(axis)), ("from", range(axis, len(shape)))):
            symbols = tuple(unknown.index(i) for i in axes if i in unknown)
            if all(symbol < shared for symbol in symbols):
                found[axis].add((side, symbols, math.prod(shape[i] or 1 for i in axes)))
    return found
