"""`rewrite lsp`"""

from __future__ import annotations

import argparse
import logging
import os
import sys
from importlib.util import find_spec

from rewrite.errors import RewriteError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stdio", action="store_true", help="editors pass this; it is the only way"
    )


def run(args: argparse.Namespace) -> int:
    if find_spec("pygls") is None:
        raise RewriteError("the language server needs pygls", hint='pip install "oprewrite[lsp]"')
    from rewrite.lsp.server import serve

    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A plug-in may print.
    # A refusal is an answer. pygls would log it with a traceback.
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_no_refusal)
    serve(sys.stdin.buffer, answers)
    return 0


def _is_no_refusal(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error and error.__context__, RewriteError)
