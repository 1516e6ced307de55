"""The `rewrite` command. Exit status: 0 done, 1 a check or test found a fault, 2 bad input."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from rewrite.errors import RewriteError

#: Each has a module here with `configure(parser)` and `run(args) -> int`, loaded only when named.
COMMANDS = {
    "apply": "rewrite a program",
    "test": "test rules on graphs that are generated from them",
    "check": "look for faults in rules without running them",
    "check-parts": "look for faults in the transfers between the parts of a program",
    "explain": "say where each rule fired, and why not elsewhere",
    "show": "print a program",
    "diff": "say how two programs differ in data flow",
    "fmt": "put rule files in standard form",
    "list": "describe the shipped pipelines",
    "lsp": "serve an editor, by the language server protocol on stdio",
}


def as_process() -> NoReturn:
    """A short run with one graph gains nothing from the cycle collector, least of all at exit."""
    if sys.argv[1:2] == ["apply"]:
        gc.disable()
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    words = [*(sys.argv[1:] if argv is None else argv)]  # `list` is a module of this package.
    parser = argparse.ArgumentParser(prog="rewrite", description="Rewrite op graphs with rules.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        if words[:1] == [name]:
            module = import_module(f"{__name__}.{name.replace('-', '_')}")
            module.configure(command)
    _prepare_streams()
    try:
        try:
            args = parser.parse_args(words)
            status: int = module.run(args)
        finally:
            sys.stdout.flush()
    except RewriteError as error:
        return _failed(str(error), 2)
    except KeyboardInterrupt:
        return _failed("interrupted", 130)
    except OSError as error:
        # Or Python would try the rest of the output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # As in `rewrite show big.onnx | head`.
            return 0
        what = error.filename or "cannot write to standard output"
        return _failed(f"error: {what}: {error.strerror}", 2)
    return status


def _prepare_streams() -> None:
    """Writing to a closed standard output is to fail. Python would drop the text in silence."""
    sys.stdout = sys.stdout or open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")


def _failed(message: str, status: int) -> int:
    with suppress(OSError):
        print(message, file=sys.stderr)
    return status
