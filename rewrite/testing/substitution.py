"""Free names, and substitution for them. The answers are kept, as each graph asks again."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from rewrite.sema import rule_ir as r

remembered = lru_cache(maxsize=1 << 14)


@remembered
def names_in(node: r.Node) -> frozenset[str]:
    """The keys of the names whose values depend on the graph."""
    if isinstance(node, r.Name):
        varies = node.symbol.is_local or node.symbol.kind in ("program", "query")
        return frozenset({node.key} - {"_"} if varies else ())
    found = frozenset[str]().union(*map(names_in, node.children()))
    if isinstance(node, r.Comprehension):
        return found - {target.key for loop in node.loops for target in loop.targets}
    return found


@remembered
def substituted(node: Any, *pairs: tuple[str, r.Expr | str]) -> Any:
    """The node with expressions, or other names, in the place of some names."""
    if isinstance(node, tuple):
        return tuple(substituted(item, *pairs) for item in node)
    if not isinstance(node, r.Node):
        return node
    pairs = tuple(pair for pair in pairs if pair[0] in names_in(node))
    if not pairs:
        return node
    if isinstance(node, r.Name):
        new = pairs[0][1]
        return type(node)(node.span, r.Symbol(new, "data")) if isinstance(new, str) else new
    return type(node)(**{name: substituted(held, *pairs) for name, held in vars(node).items()})


def keys_of(pattern: r.Node | None) -> frozenset[str]:
    """The one key, if the pattern is just a name of the rule."""
    return names_in(pattern) if isinstance(pattern, r.Bind | r.Same) else frozenset()


def called(expr: r.Expr, *functions: str) -> r.Expr | None:
    """The first argument, if this is a call of one of the functions."""
    is_call = isinstance(expr, r.Call) and expr.function.text in functions
    return expr.arguments[0] if is_call and isinstance(expr, r.Call) and expr.arguments else None
