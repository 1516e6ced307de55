"""The pipelines that ship with the package."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from rewrite.io.files import shipped

_PIPELINE = re.compile(r"^pipeline\s+([\w.]+)", re.M)


@cache
def shipped_pipelines() -> dict[str, Path]:
    """The file of each, found without parsing them all. A name with no dot is a mere helper."""
    return {
        name: path
        for path in sorted(shipped("rules").glob("*/*.rule"))
        for name in _PIPELINE.findall(path.read_text("utf-8"))
        if "." in name
    }
