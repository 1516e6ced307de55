"""The weight files of an inference model, which follow its program to where that is written.

Paddle keeps weights in a file each, named after the variable, or in one joint file. That is the
same records end to end, with no names, in the sorted order of the program's persistable variables.
So if rules drop a weight, or split the program, each result needs a joint file of its own.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from attrs import frozen
from google.protobuf.message import DecodeError

from rewrite.dialects.paddle import wire
from rewrite.dialects.paddle.reader import Envelope
from rewrite.dialects.paddle.writer import write_program
from rewrite.errors import RewriteError
from rewrite.ir.dialect import Contents
from rewrite.ir.graph import Graph
from rewrite.ir.types import DTYPES

#: Paddle 1.x's names for the program, and for its joint file.
_OLD_PROGRAMS, _OLD_JOINT = ("__model__", "model"), ("__params__", "params")
_JOINT, _INFO = ".pdiparams", ".pdiparams.info"
_DENSE_TENSOR = 7
_CHUNK_BYTES = 1 << 24
_APART = "to rewrite the program alone, copy it away from its weights"


@frozen
class _Record:
    file: Path
    start: int
    end: int
    dtype: str = "u8"
    dims: tuple[int, ...] = ()


@frozen
class _Joined:
    """A joint file's contents, which are never all in memory."""

    records: list[_Record]

    def __iter__(self) -> Iterator[bytes]:
        for record in self.records:
            with record.file.open("rb") as file:
                file.seek(record.start)
                for at in range(record.start, record.end, _CHUNK_BYTES):
                    yield file.read(min(_CHUNK_BYTES, record.end - at))


def files(source: Any, envelope: Envelope, graph: Graph, path: Path) -> dict[Path, Contents]:
    """What must lie beside the program at `path`, given what lay beside its source."""
    if not isinstance(source, Path):
        return {}
    joint = next(filter(os.path.isfile, _joint_files(source)), None)
    if joint is None and source.name not in _OLD_PROGRAMS:
        return {}
    before = _weights(envelope.message)
    try:
        apart = {} if joint else _own_files(source.parent, before)
        if joint is None and not apart:
            return {}
        now = _weights(wire.Program.FromString(write_program(graph, envelope)))
        if lacking := set(now) - set(before if joint else apart):
            message = f"the result needs the weight {min(lacking)}, which is not beside {source}"
            raise RewriteError(message, hint=_APART)
        if joint is None:
            found = _from_own_files({name: apart[name] for name in now}, path)
        else:
            found = _from_joint_file(joint, before, now, path)
    except OSError as error:
        raise RewriteError(f"cannot read {error.filename}: {error.strerror}") from None
    info = source.with_suffix(_INFO)  # Which weights may be trained, for paddle.jit.load.
    if joint and os.path.isfile(info) and path.name not in _OLD_PROGRAMS:
        found[path.with_suffix(_INFO)] = info
    if path in found:
        raise RewriteError(f"{path} is a name for weights", hint="name the program NAME.pdmodel")
    return {to: held for to, held in found.items() if not _is_there(held, to)}


def arrays_beside(program: Path) -> dict[str, Any]:
    """The weights that were saved with a program, if any."""
    import numpy as np

    joint = next(filter(os.path.isfile, _joint_files(program)), None)
    if joint is None and program.name not in _OLD_PROGRAMS:
        return {}
    names = _weights(wire.Program.FromString(program.read_bytes()))
    files = [(joint, names)] if joint else []
    files = files or [(file, [name]) for name, file in _own_files(program.parent, names).items()]
    found = {}
    for name, record in (each for file in files for each in _records(*file).items()):
        (dtype, size), count = DTYPES[record.dtype], math.prod(record.dims)
        flat = np.fromfile(record.file, dtype, count, offset=record.end - count * size)
        found[name] = flat.reshape(record.dims)
    return found


def _joint_files(program: Path) -> list[Path]:
    if program.name not in _OLD_PROGRAMS:
        return [program.with_suffix(_JOINT)]
    return [*map(program.with_name, _OLD_JOINT), program.with_suffix(_JOINT)]


def _weights(program: Any) -> list[str]:
    try:
        declared = [wire.Variable.FromString(raw) for b in program.blocks for raw in b.variables]
    except DecodeError:
        raise RewriteError("a variable of the program is damaged", hint=_APART) from None
    return sorted({str(v.name) for v in declared if v.persistable and v.type.kind == _DENSE_TENSOR})


def _own_files(folder: Path, names: list[str]) -> dict[str, Path]:
    """The names come from the model, so they must not lead out of its folder."""
    found = {name: folder / name for name in names if os.path.isfile(folder / name)}
    for name, file in found.items():
        strays = os.path.isabs(name) or ".." in Path(name).parts
        if strays or not file.resolve().is_relative_to(folder.resolve()):
            hint = "copy the weights beside the model; a link to elsewhere is not followed"
            raise RewriteError(f"the weight {name} lies outside the model's folder", hint=hint)
    return found


def _from_own_files(apart: dict[str, Path], path: Path) -> dict[Path, Contents]:
    if path.name == _OLD_PROGRAMS[0]:
        return {path.parent / name: file for name, file in apart.items()}
    records = [_Record(file, 0, file.stat().st_size) for file in apart.values()]
    return {_joint_files(path)[0]: _Joined(records)}


def _from_joint_file(
    joint: Path, before: list[str], now: list[str], path: Path
) -> dict[Path, Contents]:
    names = _joint_files(path)
    target = next((each for each in names if each.name == joint.name), names[0])
    if now == before:
        return {target: joint}
    records = _records(joint, before)
    return {target: _Joined([records[name] for name in now])}


def _records(path: Path, names: list[str]) -> dict[str, _Record]:
    with path.open("rb") as file:
        try:
            records = {name: _next_record(file, path) for name in names}
            if file.tell() != path.stat().st_size:
                raise ValueError
        except (ValueError, KeyError, DecodeError, OverflowError):
            message = f"{path} is truncated, or does not hold this program's {len(names)} weights"
            raise RewriteError(message, hint=_APART) from None
    return records


def _next_record(file: BinaryIO, path: Path) -> _Record:
    """A version, the sequence offsets level by level, a version, the tensor's type, its data."""

    def number(size: int, most: int) -> int:
        data = file.read(size)
        if len(data) < size or int.from_bytes(data, "little") > most:
            raise ValueError
        return int.from_bytes(data, "little")

    start, whole = file.tell(), os.fstat(file.fileno()).st_size
    number(4, 0)
    for _ in range(number(8, 64)):
        file.seek(number(8, whole), os.SEEK_CUR)
    number(4, 0)
    tensor = wire.Type().rows  # An empty description of a tensor.
    tensor.ParseFromString(file.read(number(4, 1 << 16)))
    size = math.prod(tensor.dims) * DTYPES[wire.DTYPES[tensor.dtype]][1]
    if not 0 <= size <= whole:
        raise ValueError
    end = file.seek(size, os.SEEK_CUR)
    return _Record(path, start, end, wire.DTYPES[tensor.dtype], tuple(tensor.dims))


def _is_there(contents: Contents, path: Path) -> bool:
    return isinstance(contents, Path) and os.path.exists(path) and contents.samefile(path)
