"""Finds the files that ship with the package, and reads those that users name."""

from __future__ import annotations

import codecs
import os
from pathlib import Path
from typing import BinaryIO

from rewrite.errors import RewriteError, Source, Span, did_you_mean
from rewrite.limits import how_to_raise, limit

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def shipped(folder: str) -> Path:
    """`grammar` or `rules`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def rule_files(path: Path) -> list[Path]:
    """The file itself, or the rule files in and below a folder, less the hidden ones."""
    if not os.path.isdir(path):
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*.rule"))
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise RewriteError(f"there is no .rule file in {path}")
    return found


def read_bytes(path: Path, limit_name: str = "model_file_bytes") -> bytes:
    most = limit(limit_name)
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            # A pipe or a device has no size, so the read itself is bounded too.
            data = b"" if size > most else file.read(size) if size else _drained(file, most)
    except FileNotFoundError as error:
        raise RewriteError(f"cannot read {path}: {error.strerror}", hint=_meant(path)) from None
    except OSError as error:
        raise RewriteError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise RewriteError(f"{str(path)!r} cannot name a file") from None
    if max(size, len(data)) > most:
        raise RewriteError(f"{path} is larger than {most:,} bytes", hint=how_to_raise(limit_name))
    return data


def _drained(file: BinaryIO, most: int) -> bytes:
    """In pieces: to ask for the limit at once would set that much memory aside."""
    data = bytearray()
    while len(data) <= most and (piece := file.read(1 << 20)):
        data += piece
    return bytes(data)


def _meant(path: Path) -> str | None:
    try:
        return did_you_mean(path.name, os.listdir(path.parent))
    except OSError:
        return None


def read_source(path: Path, limit_name: str = "rule_file_bytes") -> Source:
    return decoded(read_bytes(path, limit_name), str(path))


def decoded(data: bytes, name: str) -> Source:
    """UTF-8, unless a byte-order mark says otherwise."""
    encoding = next((codec for mark, codec in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:4096]:
        hint = "a model's name may stand in the wrong place; if it is text, save it as UTF-8"
        raise RewriteError(f"{name} is binary, or UTF-16 with no byte-order mark", hint=hint)
    try:
        return source_of(data.decode(encoding), name)
    except UnicodeDecodeError as error:
        at = len(source_of(data[: error.start].decode(encoding, "replace"), "").text)
        span = Span(source_of(data.decode(encoding, "replace"), name), at, at + 1)
        raise RewriteError(
            f"this is not {encoding.upper()} text", span, "save the file as UTF-8"
        ) from None


def source_of(text: str, name: str) -> Source:
    """Text with one kind of line end and no byte-order mark."""
    return Source(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def encoded_like(text: str, original: bytes) -> bytes:
    """A checkout on Windows keeps its line ends."""
    return text.replace("\n", "\r\n" if b"\r\n" in original.replace(b"\0", b"") else "\n").encode()
