"""A declarative rule engine for op graphs. Begin with `rewrite.load("fuse.rule").apply(model)`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rewrite.api import Result, Rules, load, parse, parse_graph
    from rewrite.errors import RewriteError
    from rewrite.plugins import function

__all__ = ["Result", "RewriteError", "Rules", "function", "load", "parse", "parse_graph"]

if not TYPE_CHECKING:

    def __getattr__(name):
        """The engine loads on first use, so that a sandbox starts without it."""
        if name not in __all__:
            raise AttributeError(f"module 'rewrite' has no attribute {name!r}")
        home = {"RewriteError": "errors", "function": "plugins"}.get(name, "api")
        return getattr(import_module(f"rewrite.{home}"), name)

    def __dir__():
        return [*globals(), *__all__]
