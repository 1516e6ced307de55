"""Tensors' contents, which may lie in files beside the model."""

from __future__ import annotations

import math
import mmap
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen
from google.protobuf.message import Message
from onnx import ModelProto, TensorProto, numpy_helper

from rewrite.dialects.onnx.dtypes import CODE_OF_DTYPE, DTYPE_OF_CODE, numpy_dtype
from rewrite.dialects.onnx.wire import LARGE_BYTES, Deferred, Piece, WeightStash
from rewrite.errors import RewriteError
from rewrite.ir.types import DTYPES
from rewrite.runtime.arrays import dtype_of

#: A tensor of this size is mapped, so its pages are read only if a rule computes with them.
_MAPPED_BYTES = 1 << 20
#: Smaller tensors stay in the model: shape inference cannot see into a side file.
_INLINE_BYTES = 1024
#: So do lists of integers, which may be sizes, up to this length, and all sparse indices.
_INLINE_INTEGERS = 1 << 16
_CHUNK_BYTES = 16 << 20
_PAGE_BYTES = 4096
_MOST_PROTOBUF_BYTES = (2 << 30) - (64 << 20)
_HOLDERS = frozenset(
    "graph functions training_info initialization algorithm node attribute attribute_proto g "
    "graphs initializer sparse_initializer t tensors sparse_tensor sparse_tensors values "
    "indices".split()
)


@frozen
class _Extent:
    file: Path
    offset: int
    length: int


@frozen
class _Stream:
    """A file's contents. What it copies from other files is never all in memory."""

    pieces: Sequence[Piece | _Extent]
    read: Callable[[_Extent], Iterator[bytes]]

    def __iter__(self) -> Iterator[bytes | memoryview]:
        for piece in self.pieces:
            if isinstance(piece, _Extent):
                yield from self.read(piece)
            else:
                yield bytes(piece) if isinstance(piece, Deferred) else piece


def encode_tensor(array: Any, name: str = "") -> TensorProto:
    array = np.asarray(array)
    return numpy_helper.from_array(array.astype(object) if array.dtype.kind == "S" else array, name)


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def tensors_in(message: Message) -> Iterator[TensorProto]:
    """Every tensor of a model, a function, a node or a sparse tensor."""
    return (tensor for _, tensor in _held_tensors(message))


def _held_tensors(message: Message, holder: str = "") -> Iterator[tuple[str, TensorProto]]:
    """Each with the name of the field that holds it."""
    if isinstance(message, TensorProto):
        yield holder, message
        return
    for field, held in message.ListFields():
        if field.name in _HOLDERS and field.message_type is not None:
            for inner in [held] if isinstance(held, Message) else held:
                yield from _held_tensors(inner, field.name)


class Weights:
    """Reads the tensors of one model. `source` is its file, if it came from one."""

    def __init__(self, source: Path | None) -> None:
        self._source = source and source.absolute()
        self.any_external = False
        #: The size of the model itself, which for one in memory takes a while to work out.
        self.model_bytes: Callable[[], int] = int
        self.stash = WeightStash()
        self._files: dict[str, Path] = {}
        self._maps: dict[Path, mmap.mmap] = {}

    def admit(self, tensor: TensorProto) -> None:
        """Refuse a tensor that points outside the model's folder. No file is opened."""
        if is_external(tensor):
            self.any_external = True
            if self._source is not None:
                self._file(tensor)

    def stored_bytes(self) -> int:
        files = filter(os.path.isfile, self._files.values())
        return self.model_bytes() + sum(map(os.path.getsize, files))

    def can_read(self, tensor: TensorProto) -> bool:
        known = tensor.data_type in DTYPE_OF_CODE
        return known and (self._source is not None or not is_external(tensor))

    def array(self, tensor: TensorProto) -> Any:
        if not self.can_read(tensor):
            return None
        dtype, dims = DTYPE_OF_CODE[tensor.data_type], tensor.dims[:]
        try:
            if is_external(tensor):
                data = self._read(self._extent(tensor))
            elif tensor.HasField("raw_data"):
                data = self.stash.claim(tensor.raw_data)  # type: ignore[assignment]
            else:
                return numpy_helper.to_array(tensor)
            if dtype in DTYPES:
                return np.frombuffer(data, numpy_dtype(dtype)).reshape(dims)
            packed = TensorProto(data_type=tensor.data_type, dims=dims, raw_data=bytes(data))
            return numpy_helper.to_array(packed)
        except UnicodeDecodeError:
            return None
        except (ValueError, TypeError):
            raise self._fault(tensor, f"does not hold the {dtype}{dims} that it declares") from None

    def _fault(self, tensor: TensorProto, what: str, hint: str | None = None) -> RewriteError:
        model = self._source or "this model"
        return RewriteError(f"{model}: the tensor `{tensor.name}` {what}", hint=hint)

    def _file(self, tensor: TensorProto) -> Path:
        assert self._source is not None
        location = _entries(tensor).get("location", "")
        if location not in self._files:
            if not isinstance(location, str) or not location or "\0" in location:
                raise self._fault(tensor, "is external, but names no file")
            folder = Path(os.path.realpath(self._source.parent))
            file = Path(os.path.realpath(folder / location))
            if os.path.isabs(location) or not file.is_relative_to(folder):
                hint = "copy the weights beside the model; a link to elsewhere is not followed"
                raise self._fault(tensor, f"lies in {location}, outside the model's folder", hint)
            self._files[location] = file
        return self._files[location]

    def _extent(self, tensor: TensorProto) -> _Extent:
        file, entries = self._file(tensor), _entries(tensor)
        if not os.path.isfile(file):
            hint = "keep the weights file beside the model"
            raise self._fault(tensor, f"lies in {file}, which is missing", hint)
        size = len(self._maps[file]) if file in self._maps else file.stat().st_size
        numbers = [entries.get(key, "0") for key in ("offset", "length")]
        if not all(isinstance(n, str) and n.isdecimal() and len(n) < 20 for n in numbers):
            raise self._fault(tensor, "has an offset or a length that is not a whole number")
        offset, length = map(int, numbers)
        needed = _bytes_needed(tensor)
        length = length or (max(size - offset, 0) if needed is None else needed)
        if offset + length > size:
            what = f"ends at byte {offset + length:,} of {file}, which has only {size:,}"
            raise self._fault(tensor, what, "the weights file is cut short, or another model's")
        return _Extent(file, offset, length)

    def _read(self, extent: _Extent) -> bytes | memoryview:
        if extent.length >= _MAPPED_BYTES or extent.file in self._maps:
            whole = memoryview(self._mapped(extent.file))
            return whole[extent.offset : extent.offset + extent.length]
        return b"".join(self._chunks(extent))

    def _mapped(self, file: Path) -> mmap.mmap:
        if file not in self._maps:
            try:
                with file.open("rb") as opened:
                    self._maps[file] = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
            except OSError as error:
                raise RewriteError(f"cannot read {file}: {error.strerror}") from None
        return self._maps[file]

    def _chunks(self, extent: _Extent) -> Iterator[bytes]:
        end = extent.offset + extent.length
        starts = range(extent.offset, end, _CHUNK_BYTES)
        if extent.file in self._maps:
            yield from (self._maps[extent.file][at : min(at + _CHUNK_BYTES, end)] for at in starts)
            return
        try:
            with extent.file.open("rb") as opened:
                opened.seek(extent.offset)
                yield from (opened.read(min(_CHUNK_BYTES, end - at)) for at in starts)
        except OSError as error:
            raise RewriteError(f"cannot read {extent.file}: {error.strerror}") from None

    # Writing

    def stashed(self, array: Any) -> TensorProto:
        """For an initializer of the main graph. A large one stays out of protobuf."""
        if (
            array.nbytes < LARGE_BYTES
            or array.dtype.kind not in "biuf"
            or dtype_of(array) not in DTYPES
        ):
            return encode_tensor(array)
        code, ticket = CODE_OF_DTYPE[dtype_of(array)], self.stash.hold(Deferred(array))
        return TensorProto(data_type=code, dims=array.shape, raw_data=ticket)

    def embed(self, model: ModelProto) -> None:
        """Bring external tensors into a model that is to live in memory."""
        for tensor in model.graph.initializer if self.stash else ():
            if not isinstance(data := self.stash.claim(tensor.raw_data), bytes):
                tensor.raw_data = bytes(data)
        if self.any_external and self._source is not None:
            for tensor in filter(is_external, tensors_in(model)):
                self._bring_in(tensor)

    def _bring_in(self, tensor: TensorProto) -> None:
        tensor.raw_data = b"".join(self._chunks(self._extent(tensor)))
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")

    def files(self, model: ModelProto, path: Path, weight: int) -> dict[Path, Any]:
        """The model's file, and one beside it if it had external data or is too large for one.

        `weight` is about how many bytes its tensors hold.
        """
        if not self.any_external and weight < _MOST_PROTOBUF_BYTES:
            return {path: _Stream(self.stash.check_out(model.SerializeToString()), self._chunks)}
        side, end = self._side_file(path), 0
        pieces: list[Piece | _Extent] = []
        for holder, tensor in _held_tensors(model):
            stays = holder == "indices" or _is_list_of_integers(tensor)
            if (
                is_external(tensor)
                and self._source
                and (stays or _bytes_needed(tensor) in range(65))
            ):
                self._bring_in(tensor)  # A rule may have made it the operand that gives a shape.
                continue
            if not is_external(tensor):
                data = self.stash.claim(tensor.raw_data)
                if stays and len(data) >= _INLINE_BYTES:
                    tensor.raw_data = bytes(data)
                if stays or len(data) < _INLINE_BYTES:
                    continue
                piece: Piece | _Extent = data
            elif self._source is None:
                self._need_beside(tensor, path)
                continue
            else:
                piece = self._extent(tensor)
            length = piece.length if isinstance(piece, _Extent) else len(piece)
            gap = -end % (_PAGE_BYTES if length >= _MAPPED_BYTES else 64)
            _point(tensor, side.name, end + gap, length)
            pieces += bytes(gap), piece
            end += gap + length
        beside = {side: _Stream(pieces, self._chunks)} if pieces else {}
        return {**beside, path: model.SerializeToString()}

    def _need_beside(self, tensor: TensorProto, path: Path) -> None:
        if not os.path.isfile(Weights(path)._file(tensor)):
            hint = "give the model's path, or load it with its external data"
            raise self._fault(tensor, f"is external, and its file is not beside {path}", hint)

    def _side_file(self, path: Path) -> Path:
        """`NAME.data`, unless the input stays and needs that file."""
        target, sources = Path(os.path.realpath(path)), set(self._files.values())
        if target in sources:
            raise RewriteError(f"{path} holds the input's weights", hint="choose another name")
        in_place = self._source is not None and target == Path(os.path.realpath(self._source))
        side, count = path.with_name(f"{path.name}.data"), 0
        while (file := Path(os.path.realpath(side))) in sources or self._is_foreign(side):
            if in_place:
                if os.path.isfile(file) and file.stat().st_size:
                    self._mapped(file)  # The graph outlives the file that is about to be replaced.
                break
            count += 1
            side = path.with_name(f"{path.name}.{count}.data")
        return side

    def _is_foreign(self, side: Path) -> bool:
        """A model that came without its weights may still point to what is there."""
        return self._source is None and self.any_external and os.path.lexists(side)


def _is_list_of_integers(tensor: TensorProto) -> bool:
    integers = tensor.data_type in (TensorProto.INT64, TensorProto.INT32)
    return integers and len(tensor.dims) < 2 and sum(tensor.dims) <= _INLINE_INTEGERS


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _bytes_needed(tensor: TensorProto) -> int | None:
    dtype = DTYPE_OF_CODE.get(tensor.data_type)
    return math.prod(tensor.dims) * DTYPES[dtype][1] if dtype in DTYPES else None


def _point(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
