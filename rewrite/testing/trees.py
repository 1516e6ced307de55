"""Questions about a rule's syntax tree. The answers are kept, as each draft asks them again."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from attrs import evolve, fields

from rewrite.sema.module import Module
from rewrite.sema.terms import spelled_name
from rewrite.syntax import tree as s

remembered = lru_cache(maxsize=1 << 14)


@remembered
def names_in(node: s.Node) -> frozenset[str]:
    """The names that stand free, less those of ops and functions."""
    if isinstance(node, s.Name):
        return frozenset({node.text} - {"_"})
    children = list(node.children())
    if isinstance(node, s.Call) and not isinstance(node.base, s.Field):
        children = list(node.arguments)
    found = frozenset[str]().union(*map(names_in, children))
    if isinstance(node, s.Comprehension):
        loops = (step for step in node.steps if isinstance(step, s.Loop))
        return found - {target.text for loop in loops for target in loop.targets}
    return found


@remembered
def substituted(node: Any, *pairs: tuple[str, s.Expr | str]) -> Any:
    """The tree with expressions, or other names, in the place of some names."""
    if isinstance(node, tuple):
        return tuple(substituted(item, *pairs) for item in node)
    if not isinstance(node, s.Node):
        return node
    pairs = tuple(pair for pair in pairs if pair[0] in names_in(node))
    if not pairs:
        return node
    if isinstance(node, s.Name):
        new = pairs[0][1]
        return s.Name(node.span, new) if isinstance(new, str) else new
    held = {field.name: getattr(node, field.name) for field in fields(type(node))}
    return evolve(node, **{name: substituted(item, *pairs) for name, item in held.items()})


def called(expr: s.Expr, *functions: str) -> s.Expr | None:
    """The one argument, if this is a call of one of the functions."""
    is_call = isinstance(expr, s.Call) and spelled_name(expr.base) in functions
    return expr.arguments[0] if is_call and isinstance(expr, s.Call) and expr.arguments else None


def with_defs(item: s.Node, module: Module) -> Iterator[s.Node]:
    """The item, and the defs, queries and params that it names, directly or not."""
    table: dict[str, s.Item] = {**module.params, **module.queries, **module.defs}
    pending = [item]
    while pending:
        node = pending.pop()
        yield node
        pending += [table.pop(name.text) for name in node.find(s.Name) if name.text in table]
