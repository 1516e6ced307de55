"""Which neighbours on a line have a space between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rewrite.syntax.tokens import Token, code_in

_SIGNS = ("-", "*", "**")


def gaps(tokens: Sequence[Token]) -> Iterator[tuple[Token, str]]:
    """Each token of code with the blanks that go before it, unless it begins a line."""
    around: list[Token] = []
    before: Token | None = None
    is_sign = False
    for token in code_in(tokens):
        bracket = around[-1].text if around else ""
        tight = before is None or is_sign or _is_tight(before, token, bracket)
        yield token, "" if tight else " "
        is_sign = token.text in _SIGNS and not (before and before.ends_operand)
        if token.kind == "opener":
            around.append(token)
        elif token.kind == "closer":
            around.pop()
        before = token


def _is_tight(left: Token, right: Token, bracket: str) -> bool:
    if left.kind == "opener" or right.kind == "closer":
        return left.partner is right or not (left.of_block or right.of_block)
    if right.text in (",", "?", ".") or left.text == ".":
        return True
    if right.text == ":":
        return left.text != ","
    if "=" in (left.text, right.text):
        return bracket == "("  # An attribute.
    if left.text == ":":
        return bracket == "["  # A slice.
    if right.text in ("(", "["):
        # `not(x)` may be an op of that name, which `not (x)` is not.
        return left.ends_operand or (left.text == "not" and right.start == left.start + 3)
    return False
