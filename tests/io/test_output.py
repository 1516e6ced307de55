"""Output is written whole or not at all, and nothing of the user's is removed."""

import errno
import itertools
import json
import os
import resource
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from rewrite import RewriteError
from rewrite.io import output
from rewrite.io.output import RECORD, write_files, write_folder

OLD = {"a/main": b"old a", "b/main": b"old b", "c/main": b"old c", "meta.json": b"old"}
NEW = {"a/main": b"new a", "b/main": b"new b", "d/main": b"new d", "meta.json": b"new"}
USERS = {"notes.txt": b"mine", "a/log": b"mine too", "plots/loss.png": b"and this"}


def save(folder, files):
    write_folder(folder, {folder / name: data for name, data in files.items()})


def put(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def held(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != RECORD)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def folders(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_dir())


@pytest.fixture(params=["exchanged", "file by file"])
def out(request, tmp_path, monkeypatch):
    """An earlier run's output, with some files of the user's among it."""
    if request.param == "file by file":
        monkeypatch.setattr(output, "_exchange", lambda one, other: False)
    save(tmp_path / "out", OLD)
    put(tmp_path / "out", USERS)
    return tmp_path / "out"


def test_a_second_run_removes_its_stale_parts_and_nothing_else(out):
    (out / "latest").symlink_to("plots")
    save(out, NEW)
    assert held(out) == NEW | USERS
    assert folders(out) == ["a", "b", "d", "latest", "plots"]
    assert os.readlink(out / "latest") == "plots"
    assert os.listdir(out.parent) == ["out"]


def test_a_users_file_in_a_stale_part_stays(out):
    put(out, {"c/notes": b"mine"})
    save(out, NEW)
    assert os.listdir(out / "c") == ["notes"]


def test_a_stale_file_that_was_edited_is_neither_removed_nor_passed_off_as_current(out):
    put(out, {"c/main": b"edited"})
    with pytest.raises(RewriteError, match=r"c/main is left from an earlier run, but has been ch"):
        save(out, NEW)
    assert held(out) == OLD | USERS | {"c/main": b"edited"}


def test_a_folder_that_no_run_wrote_loses_nothing(tmp_path):
    put(tmp_path, OLD)
    identity = tmp_path.stat().st_ino
    save(tmp_path, NEW)
    assert held(tmp_path) == OLD | NEW
    assert tmp_path.stat().st_ino == identity


def test_the_record_reaches_nothing_outside_the_folder(out):
    put(out.parent, {"other/main": OLD["c/main"]})
    (out / "link").symlink_to(out.parent / "other")
    record = json.loads((out / RECORD).read_text())
    for name in ("../other/main", str(out.parent / "other/main"), "link/main", "\0"):
        record["sha256"][name] = record["sha256"]["c/main"]
    (out / RECORD).write_text(json.dumps(record))
    save(out, NEW)
    assert (out.parent / "other/main").exists()
    assert not (out / "c").exists()


@pytest.mark.parametrize("record", [b"", b"[]", b'{"format": 1, "sha256": 3}', b'{"format": 2}'])
def test_a_damaged_record_removes_nothing(out, record):
    put(out, {RECORD: record})
    save(out, NEW)
    assert held(out) == OLD | NEW | USERS


def test_what_others_save_meanwhile_is_kept(out, monkeypatch):
    def save_meanwhile(_):
        (out / "notes.txt").unlink()
        put(out, {"notes.txt": b"newer", "late/file": b"late"})

    monkeypatch.setattr(os, "fsync", save_meanwhile)
    save(out, NEW)
    assert held(out) == NEW | USERS | {"notes.txt": b"newer", "late/file": b"late"}


def test_the_present_folder_is_not_moved_from_under_the_shell(out, monkeypatch):
    monkeypatch.chdir(out)
    save(Path(), NEW)
    assert held(Path()) == NEW | USERS


def test_a_full_disk_leaves_the_old_output(out):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
    try:
        with pytest.raises(RewriteError, match=r"cannot write .*out/d/main: File too large"):
            save(out, NEW | {"d/main": bytes(2 << 20)})
        with pytest.raises(RewriteError, match="File too large"):
            write_files({out / "a/main": b"new", out / "new/deep/big": bytes(2 << 20)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert held(out.parent) == {f"out/{name}": data for name, data in (OLD | USERS).items()}
    assert folders(out) == ["a", "b", "c", "plots"]


@pytest.mark.parametrize("failing", range(6))
def test_a_rename_that_fails_takes_back_those_before_it(out, monkeypatch, failing):
    calls, replace = itertools.count(), os.replace

    def flaky(*paths):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(*paths)

    monkeypatch.chdir(out)
    monkeypatch.setattr(os, "replace", flaky)
    with pytest.raises(RewriteError, match=r"No space left on device\n.*nothing was changed"):
        save(out, NEW)
    assert held(out) == OLD | USERS
    assert folders(out) == ["a", "b", "c", "plots"]


#: Sends itself a signal before the first call into the file system, then the second, and so on.
SIGNALLED = """
import ast, itertools, os, signal, sys
from pathlib import Path
from rewrite.io.output import write_folder

root, number, inside = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "inside"
old, new, users = map(ast.literal_eval, sys.argv[4:])
os.fsync = lambda _: None
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
for moment in itertools.count():
    out = root / str(moment) / "out"
    write_folder(out, {out / name: data for name, data in old.items()})
    for name, data in users.items():
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_bytes(data)
    if not os.fork():
        os.chdir(out if inside else root)
        calls = itertools.count()
        changes = ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link")
        sys.addaudithook(
            lambda event, _: event in changes
            and next(calls) == moment
            and os.kill(os.getpid(), number)
        )
        try:
            write_folder(out, {out / name: data for name, data in new.items()})
        except KeyboardInterrupt:
            os._exit(130)
        os._exit(0)
    if not os.wait()[1]:
        break
"""


@pytest.mark.parametrize(
    ("name", "where"),
    [("SIGKILL", "outside"), ("SIGTERM", "outside"), ("SIGTERM", "inside"), ("SIGINT", "inside")],
)
def test_a_signal_at_any_moment_leaves_the_old_output_or_the_new(tmp_path, name, where):
    arguments = tmp_path, int(getattr(signal, name)), where, OLD, NEW, USERS
    subprocess.run([sys.executable, "-c", SIGNALLED, *map(str, arguments)], check=True, timeout=120)
    found = [(held(run / "out"), folders(run / "out")) for run in tmp_path.iterdir()]
    old, new = (OLD | USERS, ["a", "b", "c", "plots"]), (NEW | USERS, ["a", "b", "d", "plots"])
    assert found.count(old) > 3 and found.count(new) > 3
    assert found.count(old) + found.count(new) == len(found)
    if name != "SIGKILL":
        assert not list(tmp_path.rglob("*.tmp"))


def test_a_file_where_a_folder_is_and_the_reverse(out):
    with pytest.raises(RewriteError, match=r"out/a: it is a folder\n.*name a file inside it"):
        write_files({out / "a": b""})
    with pytest.raises(RewriteError, match=r"notes\.txt: it is a file, not a folder"):
        save(out / "notes.txt", NEW)
    with pytest.raises(RewriteError, match="a file stands where a folder is needed"):
        save(out, NEW | {"notes.txt/main": b""})
    with pytest.raises(RewriteError, match="plots: it is a folder"):
        save(out, NEW | {"plots": b""})
    assert held(out) == OLD | USERS


@pytest.mark.parametrize(
    ("locked", "message"),
    [
        ("b", r"the folder .*out/b is read-only"),
        ("b/main", "b/main: it is read-only"),
        ("c", r"the folder .*out/c is read-only"),
    ],
)
def test_what_is_read_only_is_not_replaced(out, monkeypatch, locked, message):
    (out / locked).chmod(0o555)
    if os.geteuid() == 0:  # No mode stops root.
        monkeypatch.setattr(os, "access", lambda path, _: os.stat(path).st_mode & stat.S_IWUSR)
    with pytest.raises(RewriteError, match=message):
        save(out, NEW)
    assert held(out) == OLD | USERS


def test_output_goes_through_links(out):
    (out.parent / "link").symlink_to(out)
    (out / "b/main").rename(out.parent / "elsewhere")
    (out / "b/main").symlink_to(out.parent / "elsewhere")
    save(out.parent / "link", NEW)
    assert held(out) == NEW | USERS
    assert (out.parent / "link").is_symlink() and (out / "b/main").is_symlink()


def test_a_loop_of_links_is_an_error(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(RewriteError, match=r"cannot write .*loop: Too many levels"):
        write_files({tmp_path / "loop": b""})


def test_modes_are_kept_and_new_files_follow_the_umask(out):
    (out / "a/main").chmod(0o600)
    out.chmod(0o750)
    before = os.umask(0o027)
    try:
        save(out, NEW)
    finally:
        os.umask(before)
    modes = [stat.S_IMODE((out / name).stat().st_mode) for name in ("a/main", "d/main", ".")]
    assert modes == [0o600, 0o640, 0o750]


def test_a_file_can_be_copied_from_the_output_that_it_replaces(out):
    save(out, {"a/main": out / "c/main", "b/main": out / "a/main"})
    assert held(out) == {"a/main": b"old c", "b/main": b"old a"} | USERS


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, got = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: got.append(pipe.read_bytes()), daemon=True)
    reader.start()
    write_files({pipe: b"data"})
    reader.join(30)
    assert got == [b"data"] and pipe.is_fifo()
    with pytest.raises(RewriteError, match="pipe: a model and its weights need plain files"):
        write_files({tmp_path / "pipe.data": b"", pipe: b""})


def test_a_name_of_the_greatest_length_and_a_thread(tmp_path):
    path = tmp_path / "nouveau modèle" / ("模" * 85)
    writer = threading.Thread(target=write_files, args=({path: b"data"},))
    writer.start()
    writer.join(30)
    assert path.read_bytes() == b"data"
