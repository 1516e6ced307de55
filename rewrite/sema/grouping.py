"""Lowers `group by` and the `cut` clauses behind it."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from rewrite.errors import RewriteError, did_you_mean
from rewrite.sema import rule_ir as r
from rewrite.sema.expressions import lower_value
from rewrite.sema.scope import Scope, new_mark
from rewrite.syntax.tree import Tree

#: What a rule calls the group that it fires on.
RECORD = "group"


def with_keys_named(clauses: Sequence[Tree]) -> list[Tree]:
    """What is worked out for each match moves to `let` clauses above the `group by`."""
    at = next((at for at, clause in enumerate(clauses) if clause.kind == "group"), None)
    if at is None:
        return list(clauses)
    group, rest, lets = clauses[at], list(clauses[at + 1 :]), list[Tree]()

    def named(value: Tree, name: Tree | None = None) -> Tree:
        if name is None and value.kind == "name":
            return value
        name = name or Tree("name", [], "_", value.span, new_mark())
        lets.append(Tree("let", [Tree("names", [name], None, name.span), value], None, value.span))
        return name

    keys, listed = [], None
    for key in group.children:
        value, name = _peeled(key)
        if name is None and key.kind == "compare" and key.children[1:-1] == ["in"]:
            if len(group.children) > 1:
                hint = "for a key that is true or false, write `(a in b) as name`"
                raise RewriteError("only a lone key can list its values", key.span, hint)
            (value, name), listed = _peeled(key.children[0]), key.children[2]
        keys.append(named(value, name))
    cuts: dict[int, list[Tree]] = {}
    while rest and rest[0].kind == "cut" and len(rest[0].children) not in cuts:
        parts = rest.pop(0).children
        cuts[len(parts)] = [
            named(part, Tree("name", [], "_", part.span, new_mark())) for part in parts
        ]
    size, capacity = cuts.get(2, [None, None])
    parts = [Tree("names", keys, None, group.span), listed, size, capacity, *cuts.get(1, [None])]
    return [*clauses[:at], *lets, Tree("keyed_group", parts, None, group.span), *rest]


def _peeled(key: Tree) -> tuple[Tree, Tree | None]:
    """`as` binds tightly, so in `a + b as k` the grammar gives it to `b`."""
    if key.kind == "named":
        return key.children[0], key.children[1]
    last = key.children[-1] if key.children else None
    if type(last) is not Tree or last.span.end != key.span.end or key.kind == "field":
        return key, None
    inner, name = _peeled(last)
    return evolve(key, children=[*key.children[:-1], inner]), name


def lower_group(tree: Tree, scope: Scope) -> r.Group:
    names, listed, *cuts = tree.children
    keys = []
    for name in names.children:
        if name.key in scope.visible:
            keys.append(scope.use(scope.visible[name.key], name.span))
        else:
            hint = did_you_mean(name.value, scope.local_names())
            scope.unknown("name", name, hint or "a key uses the names that are bound above")
    size, capacity, ends = (x and scope.use(scope.visible[x.key], x.span) for x in cuts)
    values = listed and lower_value(listed, evolve(scope, visible={}))
    scope.lists |= scope.visible.keys() - {name.key for name in names.children}
    record = Tree("name", [], RECORD, tree.span)
    is_free = not (scope.has(record) or scope.item(record, "query", "let"))
    bind = None
    if is_free:  # Until a pattern binds the name for something else.
        bind = r.Bind(tree.span, r.Symbol(RECORD, "data", f"%{RECORD}"))
        scope.implicit[RECORD] = bind.symbol
    return r.Group(tree.span, tuple(keys), values, size, capacity, ends, bind)
