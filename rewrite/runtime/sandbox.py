"""Runs a runtime in a process of its own, so that a crash is a result and not the end.

Requests and answers are JSON, with arrays and bytes spelled out by `array_json`.
"""

from __future__ import annotations

import atexit
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, TextIO

from rewrite.errors import RewriteError
from rewrite.runtime import array_json
from rewrite.runtime.base import Arrays, Failure

_MOST_SECONDS = 30


class Crashed(Exception):
    pass


class Sandbox:
    """Calls the functions of one module."""

    def __init__(self, module: str, most_seconds: int) -> None:
        """Each call gets so many seconds; with 0, any time."""
        self._command = f"import {__name__} as s; s.serve({module!r}, {most_seconds})"
        self._process: subprocess.Popen[str] | None = None
        atexit.register(self.close)

    def call(self, function: str, *arguments: Any) -> Any:
        process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            print(array_json.dumps([function, arguments]), file=process.stdin, flush=True)
            line = process.stdout.readline()
        except BrokenPipeError:
            line = ""
        except BaseException:  # An answer is on its way that the next call would take for its own.
            self.close()
            raise
        if not line:
            self.close()
            raise Crashed("the runtime crashed")
        kind, answer = array_json.loads(line)
        if kind == "crash":
            raise Crashed(answer)
        if kind == "error":
            raise RewriteError(answer)
        return answer

    def run(self, program: Any, inputs: Sequence[Arrays], *more: Any) -> list[Arrays | Failure]:
        """The module's `run` gives, for each set of inputs, the outputs or the error's message."""
        try:
            found = self.call("run", program, inputs, *more)
        except Crashed as crash:
            if len(inputs) > 1 and "did not finish" not in str(crash):
                return [self.run(program, [fed], *more)[0] for fed in inputs]
            return [Failure(str(crash))] * len(inputs)
        return [Failure(*each) if isinstance(each, list) else each for each in found]

    def _start(self) -> subprocess.Popen[str]:
        paths = os.pathsep.join(path for path in sys.path if path)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", self._command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ
            | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            encoding="ascii",
            start_new_session=True,
        )
        return self._process

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
            with suppress(OSError):
                process.communicate()


@cache
def sandbox(module: str, most_seconds: int = _MOST_SECONDS) -> Sandbox:
    return Sandbox(module, most_seconds)


def serve(name: str, most_seconds: int) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Runtimes print.
    try:
        module = import_module(name)
    except ImportError as error:
        message = f"running these ops needs `{error.name}`: {error}"
        for _ in sys.stdin:
            print(json.dumps(["error", message]), file=answers, flush=True)
        return
    # Importing a runtime takes seconds and forking takes none, so a crash costs only a fork.
    while hasattr(os, "fork") and (child := os.fork()):
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == 0:
            return
        print(json.dumps(["crash", _cause(status, most_seconds)]), file=answers, flush=True)
    _answer(vars(module), answers, most_seconds)
    os._exit(0)


def _answer(functions: dict[str, Callable[..., Any]], answers: TextIO, most_seconds: int) -> None:
    alarm = getattr(signal, "alarm", lambda seconds: None)
    with suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for line in sys.stdin:
        function, arguments = array_json.loads(line)
        alarm(most_seconds)
        answer = array_json.dumps(["done", functions[function](*arguments)])
        alarm(0)
        print(answer, file=answers, flush=True)


def _cause(status: int, most_seconds: int) -> str:
    if status == -signal.SIGALRM:
        return f"the runtime did not finish in {most_seconds} s"
    return cause_of_exit(status)


def cause_of_exit(status: int) -> str:
    how = signal.Signals(-status).name if status < 0 else f"exit status {status}"
    return f"the runtime crashed ({how})"
