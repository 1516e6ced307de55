"""The side of the tester's sandbox on which Paddle is."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rewrite.dialects.paddle.jobs.private import scopes

_LACKING = re.compile(
    r"kernel.*(is not registered|not found)|Unimplemented|not have (a )?kernel", re.I
)

scopes.fail_quietly()


def run(program: bytes, inputs: Sequence[Mapping[str, Any]], outputs: Sequence[str]) -> list[Any]:
    found: list[Any] = []
    for fed in inputs:
        try:
            scopes.seed(1)
            found.append(scopes.run_block(program, fed, outputs))
        except Exception as error:  # Its errors share no base class.
            message = scopes.summary_of(error)
            found.append([message, bool(_LACKING.search(message))])
    return found
