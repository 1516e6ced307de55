"""In a sandbox: runs the processes of one job side by side, and ends them all."""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from rewrite.errors import RewriteError
from rewrite.runtime.sandbox import cause_of_exit

#: After one process has failed, the others get this long to tell of the true cause.
_GRACE_SECONDS = 0.3


def run_together(
    roles: Mapping[str, Callable[[], None]],
    seconds: float,
    describe: Callable[[BaseException], str],
) -> str | None:
    """Why the job failed, if it did. Each role leaves its error in the working folder."""
    running = {_forked(name, role, describe): name for name, role in roles.items()}
    try:
        return _first_failure(running, seconds)
    finally:
        for pid in running:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _forked(name: str, role: Callable[[], None], describe: Callable[[BaseException], str]) -> int:
    if pid := os.fork():
        return pid
    try:
        role()
        os._exit(0)
    except RewriteError as error:
        Path(f"{name}.error").write_text(error.diagnostics[0].message)
    except BaseException as error:
        Path(f"{name}.error").write_text(describe(error))
    finally:
        os._exit(1)


def _first_failure(running: dict[int, str], seconds: float) -> str | None:
    failures, deadline = list[str](), time.monotonic() + seconds
    while running and time.monotonic() < deadline:
        if select.select([sys.stdin], [], [], 0)[0]:  # The caller is gone, and cannot end these.
            os.killpg(0, signal.SIGKILL)
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            time.sleep(0.01)
        elif (name := running.pop(pid)) and (status := os.waitstatus_to_exitcode(status)):
            note = Path(f"{name}.error")
            failures.append(
                f"{name}: {note.read_text() if note.exists() else cause_of_exit(status)}"
            )
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
    if running and not failures:
        return f"{min(running.values())} did not finish within {seconds:.0f} s"
    return min(failures, key=lambda text: "has ended" in text or "gloo" in text, default=None)
