"""What each name means at one point of a rule file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, Literal

from attrs import Factory, define, evolve, frozen

from rewrite.errors import Diagnostic, RewriteError, Span
from rewrite.ir.dialect import Dialect
from rewrite.sema import rule_ir as r
from rewrite.sema.module import Module
from rewrite.sema.namespaces import Namespaces
from rewrite.sema.node import SymbolKind
from rewrite.sema.op_form import spelled_name
from rewrite.syntax.tree import Tree

_serial = count()
#: The module's table for each kind of item.
TABLES = {"query": "queries", "flow": "notes"}
TABLES |= {kind: f"{kind}s" for kind in "param note def let pattern action rule pipeline".split()}
_MOST_COPIED = 100_000


def new_mark() -> str:
    return f"%{next(_serial)}"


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
    names: Namespaces
    #: Counts the syntax that the item's uses of patterns and actions have copied.
    copied: Iterator[int] = Factory(count)
    #: The item's locals, and the items that it refers to so far.
    locals: dict[str, r.Symbol] = Factory(dict)
    needs: set[r.Item] = Factory(set)
    #: The locals that are bound here.
    visible: dict[str, r.Symbol] = Factory(dict)
    #: The names that are lists because of a `*`, a `for` or a `group by`.
    lists: set[str] = Factory(set)
    #: The locals that no clause binds, such as `group`. A pattern does not compare with them.
    implicit: dict[str, r.Symbol] = Factory(dict)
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

    def has(self, name: Tree) -> bool:
        """Whether a pattern compares with the name rather than binding it."""
        return name.key in self.visible or self.names.find(name, "param") is not None

    def item(self, name: Tree, *kinds: str) -> Any:
        """The item of one of these kinds that a name, or `alias.name`, means here; or None."""
        key = (whole := self.as_name(name)) and self.names.find(whole, *kinds)
        return key and getattr(self.module, TABLES[key[0]])[key[1]]

    def as_name(self, tree: Tree) -> Tree | None:
        """`gates.depth` is one name, unless a local or an item is called `gates`."""
        first = tree
        while first.kind == "field":
            first = first.children[0]
        if first is tree or first.kind != "name":
            return tree if tree.kind == "name" else None
        if not self.names.is_alias(first) or first.key in self.visible:
            return None
        if self.names.find(first, "param", "query", "let"):
            return None
        return Tree("name", [], spelled_name(tree), tree.span)

    def known(self, name: Tree, *kinds: str) -> list[str]:
        return self.names.known(name.span.source, *kinds)

    def local_names(self) -> list[str]:
        return [symbol.name for symbol in self.visible.values() if symbol.name != r.HEAD]

    def copy(self, tree: Tree) -> None:
        if next(self.copied) > _MOST_COPIED:
            hint = "each use of a pattern or an action copies its body; use fewer inside each other"
            raise RewriteError("a rule is too large", tree.span, hint)

    def bind(self, name: Tree, kind: SymbolKind, private: bool = False) -> r.Bind:
        """A private name shadows any other only within this scope."""
        if private:
            symbol = r.Symbol(name.value, kind, name.value + new_mark())
        else:
            symbol = self.locals.setdefault(name.key, r.Symbol(name.value, kind, name.key))
            self.lists.discard(name.key)
        symbol.definitions[name.span] = None
        self.visible[name.key] = symbol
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
        if self.names.is_left_out(name, *TABLES):
            hint = f"a `without` leaves it out; define a `{name.value}` in its place"
        self.error(f"unknown {what} `{name.value}`", name.span, hint)
        return self.use(self.predefined(name.value, "unknown"), name.span)
