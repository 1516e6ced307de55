"""`rewrite fmt`"""

from __future__ import annotations

import argparse
import difflib
import sys
from pathlib import Path

from rewrite.errors import RewriteError, printable
from rewrite.io.files import decoded, encoded_like, read_bytes, rule_files
from rewrite.io.output import write_files
from rewrite.syntax.formatter import formatted

_STDIN = Path("-")


def configure(parser: argparse.ArgumentParser) -> None:
    about = "a rule file, a folder of them, or - for standard input"
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help=about)
    parser.add_argument(
        "--check", action="store_true", help="change nothing; exit 1 if a file is not in form"
    )
    parser.add_argument("--diff", action="store_true", help="like --check, and show the changes")


def run(args: argparse.Namespace) -> int:
    status = 0
    for path in (file for given in args.files for file in rule_files(given)):
        try:
            status = max(status, _format(path, args))
        except RewriteError as error:
            print(error, file=sys.stderr)
            status = 2
    return status


def _format(path: Path, args: argparse.Namespace) -> int:
    piped, only_look = path == _STDIN, args.check or args.diff
    data = sys.stdin.buffer.read() if piped else read_bytes(path, "rule_file_bytes")
    source = decoded(data, "<stdin>" if piped else str(path))
    text = formatted(source)
    result = encoded_like(text, data)
    if piped and not only_look:
        sys.stdout.buffer.write(result)
    elif text == source.text:
        return 0
    elif args.diff:
        old, new = source.text.split("\n"), text.split("\n")
        changes = difflib.unified_diff(old, new, source.name, source.name, lineterm="")
        print(printable("\n".join(changes)))
    elif args.check:
        print(printable(f"{source.name} is not in standard form"))
    else:
        write_files({path: result})
        print(printable(f"formatted {source.name}"))
    return int(only_look)
