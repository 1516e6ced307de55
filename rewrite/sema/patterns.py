"""Lowers patterns to the rule IR. This is where a name comes to bind, or to compare."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import count

from attrs import evolve, frozen

from rewrite.errors import RewriteError, Span, did_you_mean
from rewrite.ir.dialect import spec_of
from rewrite.ir.types import DTYPES
from rewrite.sema import rule_ir as r
from rewrite.sema.expressions import constant, is_blank, lower_value
from rewrite.sema.named_patterns import Expander, holes
from rewrite.sema.node import SymbolKind
from rewrite.sema.op_form import Form, alternatives, form_of, of_kinds, positional, spelled_name
from rewrite.sema.op_names import check_names, refuse_left_out, with_overloads
from rewrite.sema.scope import Scope
from rewrite.syntax.tree import Tree

#: `value` for operands and results, `data` for attributes.
_Element = Callable[["PatternLowering", Tree], r.Pattern]


@frozen
class PatternLowering:
    scope: Scope
    #: Gains the names that can stand at several places in one op.
    floating: set[str]
    consumes: bool
    #: Lowers the further clauses of a named pattern.
    clauses: Callable[[Sequence[Tree], Scope], tuple[r.Clause, ...]]

    def whole(self, tree: Tree) -> r.Pattern:
        """The pattern of a `match`, a `keep` or an `unless`, with its named patterns expanded."""
        return self._options(tree, alternatives(tree), PatternLowering._root)

    def _root(self, tree: Tree) -> r.Pattern:
        if tree.kind == "guarded":
            return self._guarded(tree)
        form = form_of(tree)
        if form is None:
            hint = "a pattern begins with an op, as in `Add(a, b)` or `_(...) as op`"
            raise RewriteError("this is not an op", tree.span, hint)
        return self._op(form)

    def _op(self, form: Form) -> r.OpPattern:
        types = _types(form.head)
        for option in alternatives(form.head):
            self._refuse_other_items(option)
            refuse_left_out(option, self.scope)
        types = with_overloads(form, types, self.scope)
        check_names(form, types, self.scope)
        name = self.data(form.name, "op") if form.name else None
        operands = self._side(form.span, form.arguments, self.scope.prelude.dialect.has_ports)
        attrs = tuple(
            r.Attribute(each.span, each.children[0].value, self.data(each.children[1]))
            for each in of_kinds(form.arguments, "attribute")
        )
        rest = tuple(self.data(each.children[0]) for each in of_kinds(form.arguments, "rest"))
        results = self._side(form.span, form.results.children, False) if form.results else None
        head = r.Head(form.head.span, tuple(types))
        return r.OpPattern(form.span, head, operands, attrs, rest, name=name, results=results)

    def _refuse_other_items(self, head: Tree) -> None:
        """Taken for an op's type, such a name would never match, and no one would be told."""
        scope, text = self.scope, spelled_name(head) or ""
        dialect, item = scope.prelude.dialect, scope.item(head, "def", "action", "pattern")
        if head.kind == "literal" or (
            dialect.op_types() is not None and dialect.knows(text) and "." not in text
        ):
            return
        if isinstance(item, r.Def) and spec_of(dialect, text) is None:
            hint = (
                f"to name a pattern, write `pattern {text}(…) = …`; to test a value, use `where`; "
                f'an op of that name is `"{text}"`'
            )
            raise RewriteError(f"`{text}` is a def, which cannot be matched", head.span, hint)
        if isinstance(item, r.NamedAction):
            hint = f'an op of that name is `"{text}"`'
            raise RewriteError(f"`{text}` is an action, which cannot be matched", head.span, hint)
        if isinstance(item, r.NamedPattern):
            hint = f"write `({text}(…) | …)`"
            raise RewriteError(f"`{text}` takes arguments of its own", head.span, hint)
        if head.kind == "field" and (name := scope.as_name(head)):
            meant = did_you_mean(text, scope.known(name, "pattern"))
            raise RewriteError(f"unknown pattern `{text}`", head.span, meant)

    def _guarded(self, tree: Tree) -> r.Pattern:
        pattern = self.whole(tree.children[0])
        guard = self.clauses(tree.children[1:], self.scope)
        for option in pattern.options:
            assert isinstance(option, r.OpPattern)
            option.guard += guard
        return pattern

    def _recursion(self, call: Tree) -> r.Pattern:
        scope, before = self.scope, evolve(self.scope.branch(), copied=count())

        @cache
        def expand() -> r.Pattern:
            faults = scope.module.diagnostics
            known, body = len(faults), Expander(before, self.consumes).pattern(call)
            pattern = evolve(self, scope=before, floating=set()).value(body)
            new, faults[known:] = faults[known:], []
            if errors := [fault for fault in new if fault.severity == "error"]:
                raise RewriteError(errors)
            return pattern

        new = {x.key: x for x in holes(call) if not is_blank(x) and self._has_holes(x)}
        form = form_of(call)
        assert form is not None
        name = r.Ref(form.head.span, scope.item(form.head, "pattern").name.symbol)
        binds = tuple(scope.bind(each, "value") for each in new.values())
        return r.Recursion(call.span, name, binds, expand)

    def _argument(self, tree: Tree, element: _Element) -> r.Pattern:
        parameter, argument = tree.children
        name = element(self, parameter)
        if not isinstance(name, r.Bind):
            return name
        return r.Argument(tree.span, name, element(self, argument))

    def _side(self, span: Span, arguments: Sequence[Tree], has_ports: bool) -> r.Side[r.Pattern]:
        items = self._sequence(positional(arguments), PatternLowering.value)
        ports = tuple(
            r.Port(port.span, port.children[0].value, self._port(port.children[1]))
            for port in of_kinds(arguments, "port")
        )
        return r.Side(span, items, ports, by_port=not items and (has_ports or bool(ports)))

    def _port(self, tree: Tree) -> r.Pattern:
        if tree.kind == "name" and tree.key not in self.scope.lists:
            return self.value(tree)
        items = tree.children if tree.kind == "list" else [tree]
        items = [Tree("star", items, None, tree.span)] if tree.kind == "name" else items
        return r.ListPattern(tree.span, self._sequence(items, PatternLowering.value))

    def value(self, tree: Tree) -> r.Pattern:
        if len(options := alternatives(tree)) > 1:
            return self._options(tree, options, PatternLowering.value)
        if tree.kind == "guarded":
            return self._guarded(tree)
        if tree.kind == "recursion":
            return self._recursion(tree.children[0])
        if tree.kind == "argument":
            return self._argument(tree, PatternLowering.value)
        if (form := form_of(options[0])) is not None:
            return self._op(form)
        if tree.kind in ("named", "results"):
            raise RewriteError("`as` and `->` follow an op", tree.span)
        if tree.kind == "optional":
            return self._optional(tree, PatternLowering.value)
        if tree.kind == "name" and not is_blank(tree) and not self.scope.has(tree):
            return self.scope.bind(tree, "value")  # Here even `i8` is a name like any other.
        return self.data(tree)

    def data(self, tree: Tree, kind: SymbolKind = "data") -> r.Pattern:
        if tree.kind == "choice":
            return self._options(tree, tree.children, PatternLowering.data)
        if tree.kind == "optional":
            return self._optional(tree, PatternLowering.data)
        if tree.kind == "argument":
            return self._argument(tree, PatternLowering.data)
        if is_blank(tree):
            return r.Wildcard(tree.span)
        if tree.kind == "name" and self._has_holes(tree):
            return self.scope.bind(tree, kind)
        if tree.kind == "list" and self._has_holes(tree):
            return r.ListPattern(tree.span, self._sequence(tree.children, PatternLowering.data))
        return constant(lower_value(tree, self.scope))

    def _has_holes(self, tree: Tree) -> bool:
        if tree.kind in ("list", "star"):
            return any(map(self._has_holes, tree.children))
        if tree.kind == "name":
            return is_blank(tree) or not (self.scope.has(tree) or tree.value in DTYPES)
        return tree.kind in ("ellipsis", "choice", "optional", "argument")

    def _branch(self) -> PatternLowering:
        return evolve(self, scope=self.scope.branch())

    def _options(self, tree: Tree, options: Sequence[Tree], element: _Element) -> r.Pattern:
        branches = [self._branch() for _ in options]
        patterns = tuple(map(element, branches, options))
        unset = self.scope.merge([branch.scope for branch in branches])
        if len(options) == 1:
            return patterns[0]
        # A named pattern can bring alternatives of its own.
        inner = (s for each in patterns if isinstance(each, r.Alternatives) for s in each.unset)
        flat = tuple(option for each in patterns for option in each.options)
        return r.Alternatives(tree.span, flat, tuple(dict.fromkeys((*unset, *inner))))

    def _optional(self, tree: Tree, element: _Element) -> r.Pattern:
        present, absent = self._branch(), self.scope.branch()
        pattern = element(present, tree.children[0])
        return r.Optional(tree.span, pattern, self.scope.merge([present.scope, absent]))

    def _sequence(self, items: Sequence[Tree], element: _Element) -> tuple[r.Pattern, ...]:
        before = set(self.scope.visible)
        patterns = tuple(
            self._run(item, element) if item.kind in ("ellipsis", "star") else element(self, item)
            for item in items
        )
        if sum(isinstance(pattern, r.Run) for pattern in patterns) > 1:
            self.floating.update(self.scope.visible.keys() - before)
        return patterns

    def _run(self, tree: Tree, element: _Element) -> r.Run:
        if not tree.children or is_blank(tree.children[0]):
            return r.Run(tree.span, None)
        (member,), scope, inner = tree.children, self.scope, self._branch()
        if member.kind == "name":
            whole: r.Pattern | None = self.data(member)
            scope.lists.add(member.key)
            return r.Run(tree.span, whole)
        if member.kind == "argument":
            parameter, given = member.children
            items = given.children if given.kind == "list" else [evolve(tree, children=[given])]
            whole = self._run(evolve(tree, children=[parameter]), element).pattern
            if not isinstance(whole, r.Bind):
                return r.Run(tree.span, whole)
            listed = r.ListPattern(given.span, self._sequence(items, element))
            return r.Run(tree.span, r.Argument(member.span, whole, listed))
        lists = [name for name in dict.fromkeys(member.names()) if name in scope.lists]
        repeated = tuple(inner.scope.visible.pop(name) for name in lists if name in scope.visible)
        known = set(inner.scope.visible)
        pattern = element(inner, member)
        collected = scope.collect(name for name in inner.scope.visible if name not in known)
        return r.Each(tree.span, pattern, collected, repeated)


def _types(head: Tree) -> dict[str, Span]:
    """Empty for `_`."""
    found = {}
    for option in head.children if head.kind == "choice" else [head]:
        text = spelled_name(option)
        if text is None:
            raise RewriteError("expected the name of an op", option.span)
        found[text] = option.span
    return {} if "_" in found else found
