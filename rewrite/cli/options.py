"""The arguments that several commands share."""

from __future__ import annotations

import argparse
import json
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rewrite.engine.program import Program
from rewrite.errors import RewriteError, Span
from rewrite.eval.params import Typed
from rewrite.io.files import read_source
from rewrite.loading import load_program
from rewrite.plugins import run_plugin
from rewrite.syntax.typo_hints import mend_for


def whole_number(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            bound = f" above {least - 1}" * (least > 0)
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number{bound}")
        return int(text)

    return read


def add_rules(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "rules", metavar="RULES", help="a shipped pipeline, FILE.rule or FILE.rule:NAME"
    )
    add_plugins(parser)


def add_plugins(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        dest="plugins",
        type=Path,
        action="append",
        default=[],
        metavar="FILE.py",
        help="first run this Python file, which declares functions or ops",
    )


def add_params(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-D",
        dest="defines",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a parameter; the value @FILE.json is read from that file",
    )
    parser.add_argument(
        "--params", type=Path, metavar="FILE.json", help="read parameters from a file"
    )


def load_rules(args: argparse.Namespace) -> Program:
    run_plugins(args)
    rules = load_program(args.rules)
    for warning in rules.module.diagnostics:
        print(warning, file=sys.stderr)
    return rules


def run_plugins(args: argparse.Namespace) -> None:
    """Run the user's own Python files, each once."""
    while args.plugins:
        run_plugin(args.plugins.pop(0))


def params_of(args: argparse.Namespace) -> dict[str, Any]:
    """`-D` overrules the file."""
    params = {} if args.params is None else _read_params(args.params)
    for define in args.defines:
        name, equals, text = define.partition("=")
        if not equals:
            raise RewriteError(f"-D {define} gives no value", hint=f"write -D {define}=VALUE")
        in_file = text.startswith("@") and text.lower().endswith(".json")
        params[name.strip()] = _read_json(Path(text[1:])) if in_file else Typed(text)
    return params


def _read_params(path: Path) -> dict[str, Any]:
    found = _read_json(path)
    if not isinstance(found, dict):
        raise RewriteError(f"{path} must hold a JSON object", hint='write {"name": value}')
    # A whole case file, which holds the parameters beside its other facts.
    return found["params"] if isinstance(found.get("params"), dict) else found


def _read_json(path: Path) -> Any:
    source = read_source(path, "model_file_bytes")
    if not source.text.strip():
        raise RewriteError(f"{path} is empty")
    try:
        return json.loads(source.text, object_pairs_hook=partial(_object, path))
    except json.JSONDecodeError as error:
        span = Span(source, error.pos, error.pos + 1)
        raise RewriteError(f"this is not valid JSON: {error.msg}", span, _mend(span)) from None
    except (RecursionError, ValueError):
        raise RewriteError(f"{path} nests too deeply, or holds too long a number") from None


def _object(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found and found[name] != value:
            raise RewriteError(f'{path} gives "{name}" two values', hint="keep one of them")
        found[name] = value
    return found


def _mend(span: Span) -> str | None:
    before, after = span.source.text[: span.start].rstrip(), span.source.text[span.start :]
    if re.match(r",\s*[]}]", before[-1:] + after) or re.match(r",\s*[]}]", after):
        return "JSON allows no comma after the last item"
    if after.startswith(("//", "/*", "#")):
        return "JSON allows no comments"
    if after.startswith(("True", "False", "None")):
        return "JSON spells these true, false and null"
    return mend_for(span.text) if after.strip() else "the file ends too soon"
