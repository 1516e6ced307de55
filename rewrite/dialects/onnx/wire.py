"""Keeps large weights out of protobuf, which would copy them four times on the way through.

Before a model is parsed, the data of each large initializer gives way to a short ticket. When the
result has been serialized, the tickets give way to the data again.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from attrs import frozen


@frozen(eq=False)
class Deferred:
    """An array's bytes. Those of a transposed view are put in order only as they are written."""

    array: Any

    def __len__(self) -> int:
        return int(self.array.nbytes)

    def __bytes__(self) -> bytes:
        return bytes(self.array.tobytes())


Piece: TypeAlias = bytes | memoryview | Deferred

#: The field numbers of ModelProto.graph, GraphProto.initializer and TensorProto.raw_data.
_PATH = (7, 5, 9)
LARGE_BYTES = 64 << 10
#: Walking a field in Python takes about as long as copying this much.
_BYTES_PER_FIELD = 2048
_TICKET_BYTES = 16
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class WeightStash:
    def __init__(self) -> None:
        self._held: dict[bytes, memoryview | Deferred] = {}

    def __bool__(self) -> bool:
        return bool(self._held)

    def check_in(self, model: bytes) -> bytes:
        def ticket_for(data: memoryview) -> Piece:
            return data if len(data) < LARGE_BYTES else self.hold(data)

        try:
            pieces = _spliced(memoryview(model), _PATH, ticket_for, len(model) // _BYTES_PER_FIELD)
        except (IndexError, KeyError):  # Malformed; protobuf will say so.
            self._held.clear()
        return b"".join(map(bytes, pieces)) if self._held else model

    def hold(self, data: memoryview | Deferred) -> bytes:
        self._held[ticket := os.urandom(_TICKET_BYTES)] = data
        return ticket

    def claim(self, data: bytes | memoryview) -> Piece:
        """What the ticket stands for. Other data stands for itself."""
        return self._held.get(bytes(data), data) if len(data) == _TICKET_BYTES else data

    def check_out(self, model: bytes) -> list[Piece]:
        return _spliced(memoryview(model), _PATH, self.claim, len(model)) if self._held else [model]


def _spliced(
    message: memoryview,
    path: Sequence[int],
    swap: Callable[[memoryview], Piece],
    most_fields: int,
) -> list[Piece]:
    """The message with `swap` applied at the end of the path, as far as `most_fields` reach."""
    pieces: list[Piece] = []
    at = copied = 0
    for _ in range(most_fields):
        if at == len(message):
            break
        tag, after_tag = _read_varint(message, at)
        if tag & 7 not in (_VARINT, _LENGTH_DELIMITED):
            at = after_tag + _FIXED_BYTES[tag & 7]
            continue
        length, at = _read_varint(message, after_tag)
        if tag & 7 == _VARINT:
            continue
        start, at = at, at + length
        if at > len(message):
            raise IndexError
        if tag >> 3 == path[0]:
            field = message[start:at]
            inner = _spliced(field, path[1:], swap, most_fields) if path[1:] else [swap(field)]
            pieces += message[copied:after_tag], _varint(sum(map(len, inner))), *inner
            copied = at
    return [*pieces, message[copied:]]


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        number |= (byte & 127) << shift
        if byte < 128:
            return number, at
    raise IndexError


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])
