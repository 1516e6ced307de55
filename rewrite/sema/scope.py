"""What each name means at one point of a rule file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, Literal

from attrs import Factory, define, evolve, frozen

from rewrite.errors import Diagnostic, Span
from rewrite.ir.dialect import Dialect
from rewrite.sema import rule_ir as r
from rewrite.sema.module import Module
from rewrite.sema.node import SymbolKind
from rewrite.syntax.tree import Tree

_serial = count()


@frozen
class Prelude:
    """The names that a file has without defining them."""

    dialect: Dialect
    plug_ins: Mapping[str, Callable[..., Any]]
    built_ins: Mapping[str, Callable[..., Any]]
    #: Such as `ops` and `parts`.
    values: Collection[str]
    methods: Collection[str]
    fields: Collection[str]
    op_fields: Collection[str]


@define
class Scope:
    module: Module
    prelude: Prelude
    #: The item's locals, and the items that it refers to so far.
    locals: dict[str, r.Symbol] = Factory(dict)
    needs: set[r.Item] = Factory(set)
    #: The locals that are bound here.
    visible: dict[str, r.Symbol] = Factory(dict)
    #: The names that are lists because of a `*`, a `for` or a `group by`.
    lists: set[str] = Factory(set)
    #: The names that an `is` of the present clause binds.
    dims: dict[str, r.Symbol] = Factory(dict)

    def branch(self) -> Scope:
        return evolve(self, visible=dict(self.visible), lists=set(self.lists))

    def merge(self, branches: Sequence[Scope]) -> tuple[r.Symbol, ...]:
        """Take the branches' names in. Returns those that only some of them bind."""
        for branch in branches:
            self.visible |= branch.visible
            self.lists |= branch.lists
        return tuple(
            s for n, s in self.visible.items() if any(n not in b.visible for b in branches)
        )

    def has(self, name: str) -> bool:
        """Whether a pattern compares with the name rather than binding it."""
        return name in self.visible or name in self.module.params

    def bind(self, name: Tree, kind: SymbolKind, private: bool = False) -> r.Bind:
        """A private name shadows any other only within this scope."""
        if private:
            symbol = r.Symbol(name.value, kind, f"{name.value}%{next(_serial)}")
        else:
            symbol = self.locals.setdefault(name.value, r.Symbol(name.value, kind))
            self.lists.discard(name.value)
        symbol.definitions[name.span] = None
        self.visible[name.value] = symbol
        return r.Bind(name.span, symbol)

    def collect(self, names: Iterable[str]) -> tuple[r.Symbol, ...]:
        """From here on, these locals are lists."""
        symbols = {name: self.locals[name] for name in names}
        self.visible |= symbols
        self.lists.update(symbols)
        return tuple(symbols.values())

    def use(self, symbol: r.Symbol, span: Span) -> r.Ref:
        symbol.uses[span] = None
        if symbol.item is not None:
            self.needs.add(symbol.item)
        return r.Ref(span, symbol)

    def predefined(self, name: str, kind: SymbolKind, function: Any = None) -> r.Symbol:
        return self.module.predefined.setdefault(
            (name, kind), r.Symbol(name, kind, function=function)
        )

    def error(
        self,
        message: str,
        span: Span,
        hint: str | None = None,
        severity: Literal["error", "warning"] = "error",
    ) -> r.Invalid:
        self.module.diagnostics.append(Diagnostic(message, span, hint, severity))
        return r.Invalid(span)

    def unknown(self, what: str, name: Tree, hint: str | None) -> r.Ref:
        self.error(f"unknown {what} `{name.value}`", name.span, hint)
        return self.use(self.predefined(name.value, "unknown"), name.span)
