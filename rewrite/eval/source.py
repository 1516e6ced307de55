"""Writes Python functions from the rule IR, and compiles each when it is first called.

The source holds no text of the user's: every name, literal and node is a constant of the
function's globals. So rules of one shape also have one source, which is compiled once.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, Self

from rewrite.eval.context import CONTEXT
from rewrite.eval.data import UNKNOWN, NoValue, truth
from rewrite.eval.faults import FAULTS, applied
from rewrite.ir.graph import Op, Value
from rewrite.ir.types import Symbol
from rewrite.sema import rule_ir as r

#: All that generated code can name, beside its constants.
_BUILTINS: dict[str, Any] = {
    **{each.__name__: each for each in (any, bool, dict, int, len, str, tuple, type)},
    **{each.__name__: each for each in (NoValue, Op, Symbol, Value, truth)},
    "CONTEXT": CONTEXT,
    "FAULTS": FAULTS,
    "UNKNOWN": UNKNOWN,
}


@lru_cache(maxsize=1 << 12)
def _compiled(text: str) -> CodeType:
    module = compile(text, "<rule>", "exec")
    return next(each for each in module.co_consts if isinstance(each, CodeType))


_NOT_YET_COMPILED = "def generated(*arguments): return first_call(*arguments)"


class Source(ABC):
    """One function. In it, `cx` is the context, and `env` holds the names that are not `locals`."""

    def __init__(self, names: dict[str, Any], keys: Sequence[str]) -> None:
        self._globals = names
        self._lines: list[str] = []
        self._indent = " "
        self._constants = self._variables = 0
        #: The variable for each parameter of a def, and for each name of a comprehension.
        self.locals = {key: self.variable() for key in keys}

    @abstractmethod
    def value(self, expr: r.Expr) -> str:
        """A Python expression that needs no brackets around it."""

    @abstractmethod
    def condition(self, expr: r.Expr) -> str:
        """A Python expression that is true just when `expr` holds."""

    @classmethod
    def function(
        cls, parameters: str, write: Callable[[Self], object], keys: Sequence[str] = ()
    ) -> Callable[..., Any]:
        """It takes the parameters, and then a value for each key."""

        def first_call(*arguments: Any) -> Any:
            source = cls(names, keys)
            head = f"def generated({', '.join([parameters, *source.locals.values()])}):"
            write(source)
            # A copy, as Python tunes each code object to the globals that it runs with.
            made.__code__ = _compiled("\n".join([head, *source._lines])).replace()
            return made(*arguments)

        names = {"__builtins__": _BUILTINS, "first_call": first_call}
        made = FunctionType(_compiled(_NOT_YET_COMPILED), names)
        return made

    def helper(self, write: Callable[[Self], object]) -> str:
        """A call of another function, which sees the names that this one does."""
        made = self.function("cx, env", write, [*self.locals])
        return self.call(made, "cx", "env", *self.locals.values())

    def line(self, text: str) -> None:
        self._lines.append(self._indent + text)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head}:")
        self._indent += " "
        yield
        self._indent = self._indent[1:]

    def constant(self, data: Any) -> str:
        if data is None or type(data) is bool:
            return repr(data)
        self._constants += 1
        self._globals[name := f"k{self._constants}"] = data
        return name

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.constant(function)}({', '.join(arguments)})"

    def admitted(self, data: str, node: r.Node) -> str:
        """The data that the node builds, unless it is over the budget."""
        return self.call(applied, "cx.admit", self.constant(node), data)

    def variable(self) -> str:
        self._variables += 1
        return f"v{self._variables}"

    def held(self, text: str) -> tuple[str, str]:
        """To use a value twice: what to write where it is first needed, and what after that."""
        if text.isidentifier():
            return text, text
        name = self.variable()
        return f"({name} := {text})", name
