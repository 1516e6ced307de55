"""Builds a parser for a shipped grammar, and keeps its tables for the next run.

lark's own cache is a pickle. This one is JSON, so a file in the cache can run no code.
"""

from __future__ import annotations

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import lark
from lark.grammar import Rule
from lark.lexer import TerminalDef

from rewrite.io.files import shipped


def cached_parser(grammar: str, **options: Any) -> lark.Lark:
    text = (shipped("grammar") / grammar).read_text("utf-8")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = Path(home, "oprewrite", f"{grammar}-{lark.__version__}-{zlib.crc32(text.encode()):x}")
    with suppress(Exception):  # Whatever is wrong with the cache, building anew mends it.
        return _restored(path.read_bytes())
    parser = lark.Lark(text, parser="lalr", **options)
    with suppress(OSError):
        _store(parser, path)
    return parser


def _store(parser: lark.Lark, path: Path) -> None:
    data, memo = parser.memo_serialize([TerminalDef, Rule])
    tables = json.dumps([data, memo]).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f"{path.name}.{os.getpid()}")
    try:
        staged.write_bytes(b"%d %b" % (zlib.crc32(tables), tables))
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def _restored(stored: bytes) -> lark.Lark:
    checksum, _, tables = stored.partition(b" ")
    if int(checksum) != zlib.crc32(tables):
        raise ValueError("the cache is damaged")
    data, memo = json.loads(tables, object_hook=_with_number_keys)
    # lark's public `load` takes only a pickle.
    return lark.Lark._load_from_dict(data, memo)  # type: ignore[no-any-return,no-untyped-call]


def _with_number_keys(table: dict[str, Any]) -> dict[Any, Any]:
    return {int(key): table[key] for key in table} if next(iter(table), "").isdigit() else table
