"""Writes a result whole or not at all, and removes nothing that it did not write.

Everything is first written under a hidden name. A file then takes its place by one rename, and a
folder by trading places with the old one. Where that cannot be, the files are renamed one by one,
with signals held back, and put back if one fails.
"""

from __future__ import annotations

import errno
import hashlib
import json
import os
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from rewrite.errors import RewriteError
from rewrite.ir.dialect import Contents

_Files: TypeAlias = Mapping[Path, Contents]
#: Raises if a signal asked the process to end.
_Checkpoint: TypeAlias = Callable[[], None]

#: In an output folder: the digest of each file that the last run wrote there.
RECORD = ".rewrite.json"
_RECORD_FORMAT = 1
#: A folder with more in it than this is no mere output folder, and is not moved.
_MOST_CARRIED = 10_000
_CHUNK = 1 << 24
_HINTS = {
    errno.ENOSPC: "make room on the disk; nothing was changed",
    errno.EISDIR: "name a file inside it",
    errno.ENOTDIR: "a file stands where a folder is needed; choose another name",
}


def write_files(files: _Files) -> None:
    """Each file is given as its bytes, or as a file to copy. All are staged before any is named."""
    streams = [path for path in files if _is_stream(path)]
    if streams and len(files) > 1:
        raise RewriteError(f"cannot write {streams[0]}: a model and its weights need plain files")
    if streams:
        with _writing(streams[0]), streams[0].open("wb") as stream:
            stream.writelines(_chunks(files[streams[0]]))
        return
    with _signals_held() as checkpoint:
        _one_by_one(files, (), checkpoint)


def write_folder(folder: Path, files: _Files) -> None:
    """All the files lie within the folder. What the last run wrote there and this does not goes."""
    with _writing(folder):
        real = _resolved(folder)
        if real.exists() and not real.is_dir():
            hint = "this result is several files; name a folder for it"
            raise RewriteError(f"cannot write {folder}: it is a file, not a folder", hint=hint)
        digests = {path.relative_to(folder).as_posix(): _digest(c) for path, c in files.items()}
        stale = _stale(folder, digests)
        record = json.dumps({"format": _RECORD_FORMAT, "sha256": digests}, indent=1) + "\n"
        files = {**files, folder / RECORD: record.encode()}
        with _signals_held() as checkpoint:
            if not _all_at_once(folder, files, stale, checkpoint):
                _one_by_one(files, stale, checkpoint)
                _prune(real, [path.relative_to(folder) for path in stale])


# What an earlier run left


def _stale(folder: Path, current: Collection[str]) -> list[Path]:
    found = []
    for name, digest in _recorded(folder).items():
        path = folder / name
        # Neither `..` nor a link may lead the record to a file elsewhere.
        inside = _resolved(folder) in _resolved(path).parents
        if name in current or not inside or _resolved(path) != _resolved(folder) / name:
            continue
        if path.is_file():
            if _digest(path) != digest:
                raise RewriteError(
                    f"{path} is left from an earlier run, but has been changed since",
                    hint="it is no part of this result; move or delete it, or name another folder",
                )
            with _writing(path):
                _check_replaceable(path)
            found.append(path)
    return found


def _recorded(folder: Path) -> dict[str, str]:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        digests = record["sha256"] if record["format"] == _RECORD_FORMAT else {}
        return {name: digest for name, digest in digests.items() if name.isprintable()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def _prune(root: Path, gone: Collection[Path]) -> None:
    """Remove the folders within the root that the files left empty."""
    for name in gone:
        for folder in name.parents[:-1]:
            _remove_if_empty(root / folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


# A whole folder in one step


def _all_at_once(folder: Path, files: _Files, stale: list[Path], checkpoint: _Checkpoint) -> bool:
    """False, with nothing changed, if the folder has to stay where it is."""
    real = _resolved(folder)
    if any(_resolved(path) != real / path.relative_to(folder) for path in files):
        return False  # A link inside it leads elsewhere.
    for path in files:
        with _writing(path):
            _check_replaceable(_resolved(path))
    ours = {path.relative_to(folder) for path in (*files, *stale)}
    existed, stage = real.exists(), _hidden_beside(real)
    try:
        try:
            if existed and not _may_move(real):
                return False
            stage.mkdir()
            if existed:
                _carry_over(real, stage, ours)
        except OSError:
            return False
        for path, contents in files.items():
            with _writing(path):
                staged = stage / path.relative_to(folder)
                staged.parent.mkdir(parents=True, exist_ok=True)
                _stage(staged, contents, path, checkpoint)
        _prune(stage, ours)
        checkpoint()
        if not existed:
            real.parent.mkdir(parents=True, exist_ok=True)
            stage.rename(real)
        elif _exchange(stage, real):
            _rescue(stage, real, ours)
        else:
            return False
        return True
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _may_move(folder: Path) -> bool:
    """Only a folder that holds our output, and that is not around the working directory."""
    entries = list(islice(folder.rglob("*"), _MOST_CARRIED + 1))
    return (
        sys.platform in ("linux", "darwin")
        and (not entries or (folder / RECORD).is_file())
        and len(entries) <= _MOST_CARRIED
        and not Path.cwd().is_relative_to(folder)
        and not folder.stat().st_mode & stat.S_ISVTX
    )


def _carry_over(old: Path, new: Path, ours: Collection[Path], inner: Path = Path()) -> None:
    """Hard-link the user's own files into the new folder."""
    before, after = (old / inner).stat(), (new / inner).stat()
    same_owner = (before.st_uid, before.st_gid) == (after.st_uid, after.st_gid)
    if not same_owner or not os.access(old / inner, os.W_OK):
        raise PermissionError
    for entry in (old / inner).iterdir():
        name = inner / entry.name
        if entry.is_dir() and not entry.is_symlink():
            (new / name).mkdir()
            _carry_over(old, new, ours, name)
        elif name not in ours:
            os.link(entry, new / name, follow_symlinks=False)
    shutil.copystat(old / inner, new / inner)


def _rescue(old: Path, new: Path, ours: Collection[Path]) -> None:
    """Keep what others saved into the old folder while the new one was being written."""
    for entry in list(old.rglob("*")):
        name = entry.relative_to(old)
        if name not in ours and (entry.is_symlink() or not entry.is_dir()):
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            entry.replace(new / name)  # Does nothing where both name one file.


def _exchange(one: Path, other: Path) -> bool:
    """Two folders trade names in one system call, which Python does not wrap."""
    import ctypes

    library, first, second = ctypes.CDLL(None), os.fsencode(one), os.fsencode(other)
    here, swap = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS.
    if hasattr(library, "renameat2"):
        return bool(library.renameat2(here, first, here, second, swap) == 0)
    return hasattr(library, "renamex_np") and library.renamex_np(first, second, swap) == 0


# File by file


def _one_by_one(files: _Files, stale: Collection[Path], checkpoint: _Checkpoint) -> None:
    with ExitStack() as litter:

        def hidden(path: Path) -> Path:
            name = _hidden_beside(path)
            litter.callback(_discard, name)
            return name

        staged: dict[Path, Path] = {}
        for path, contents in files.items():
            with _writing(path):
                _check_replaceable(_resolved(path))
                staged[path] = hidden(_resolved(path))
                _stage(staged[path], contents, path, checkpoint)
        checkpoint()
        with ExitStack() as undo:
            for path in stale:
                with _writing(path):
                    undo.callback(os.replace, path.replace(hidden(path)), path)
            for path, temporary in staged.items():
                with _writing(path):
                    real = _resolved(path)
                    for parent in reversed([p for p in real.parents if not p.exists()]):
                        parent.mkdir(exist_ok=True)
                        undo.callback(_remove_if_empty, parent)
                    if not real.exists():
                        undo.callback(_discard, real)
                    elif len(staged) > 1:
                        undo.callback(os.replace, _second_name(real, hidden(real)), real)
                    temporary.replace(real)
            undo.pop_all()


def _second_name(path: Path, name: Path) -> Path:
    try:
        os.link(path, name)
    except OSError:
        shutil.copy2(path, name)
    return name


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


# Shared by both


def _resolved(path: Path) -> Path:
    """Output goes through a link, and leaves the link as it is."""
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    """A pipe or a device is written to, never replaced."""
    with _writing(path):
        return path.exists() and not path.is_file() and not path.is_dir()


def _check_replaceable(path: Path) -> None:
    """A rename would get past much of what stops an ordinary write."""
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(path.stat().st_mode):
            raise OSError(errno.EISDIR, "it is a folder")
        if not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
    if not os.access(_existing_parent(path), os.W_OK):
        raise OSError(errno.EACCES, f"the folder {_existing_parent(path)} is read-only")


def _existing_parent(path: Path) -> Path:
    return next((parent for parent in path.parents if parent.exists()), path)


def _hidden_beside(path: Path) -> Path:
    return _existing_parent(path) / f".{path.name[:40]}.{os.urandom(6).hex()}.tmp"


def _stage(staged: Path, contents: Contents, final: Path, checkpoint: _Checkpoint) -> None:
    with staged.open("xb") as file:
        with suppress(OSError):  # There is no old file, or the disk has no modes.
            shutil.copymode(final, staged)
        for chunk in _chunks(contents):
            checkpoint()
            file.write(chunk)
        file.flush()
        os.fsync(file.fileno())  # Some disks say only now that they are full.


def _chunks(contents: Contents) -> Iterator[bytes]:
    if not isinstance(contents, Path):
        yield from [contents] if isinstance(contents, bytes) else contents
        return
    try:
        with contents.open("rb") as file:
            while chunk := file.read(_CHUNK):
                yield chunk
    except OSError as error:
        raise RewriteError(f"cannot read {contents}: {error.strerror}") from None


def _digest(contents: Contents) -> str:
    digest = hashlib.sha256()
    for chunk in _chunks(contents):
        digest.update(chunk)
    return digest.hexdigest()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        hint = _HINTS.get(error.errno or 0)
        raise RewriteError(f"cannot write {path}: {error.strerror}", hint=hint) from None


@contextmanager
def _signals_held() -> Iterator[_Checkpoint]:
    """Ctrl-C and `kill` take effect at a checkpoint or at the end, and after tidying up."""
    caught: list[int] = []

    def checkpoint() -> None:
        if caught:
            raise KeyboardInterrupt

    names = ("SIGINT", "SIGTERM", "SIGHUP")
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # A handler of the caller's own is left to do its work.
    usual = signal.SIG_DFL, signal.default_int_handler
    before = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in numbers
        if threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) in usual
    }
    try:
        yield checkpoint
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
