"""What rules are applied to, and what comes of it."""

from __future__ import annotations

from typing import Any

from attrs import Factory, define

from rewrite.ir.graph import Graph


@define(eq=False)
class Unit:
    """A program, or a part of one, with what belongs to it."""

    graph: Graph
    startup: Graph | None = None
    name: str | None = None
    meta: dict[str, Any] = Factory(dict)
    parts: dict[str, Unit] = Factory(dict)
    #: It came as a folder or as two programs, so it is saved as a folder.
    is_folder: bool = False
    #: What the pass that made it was given, with the defaults that it used.
    params: dict[str, Any] = Factory(dict)
