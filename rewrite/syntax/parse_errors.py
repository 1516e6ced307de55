"""Says why the parser stopped, and what was probably meant."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from rewrite.errors import Diagnostic, Source, Span, did_you_mean
from rewrite.limits import how_to_raise
from rewrite.syntax.feeder import Feeder
from rewrite.syntax.recovery import unclosed
from rewrite.syntax.tokens import CLOSER, Token
from rewrite.syntax.typo_hints import mend_in_rules

_IN_WORDS = {"NAME": "a name", "STRING": "a string", "NUMBER": "a number", "_NL": "a new line"}
_IN_WORDS["$END"] = "the end of the file"
_ENDERS = {"_NL", ",", ")", "]", "{", "=>", "=", "to", "else"}
_GO_ON = "a newline ends a clause; to go on in the next line, put the expression in brackets"


@frozen
class ParseError:
    source: Source
    tokens: Sequence[Token]
    feeder: Feeder

    def explain(self, token: Token | None) -> Diagnostic:
        """With no token, the text ended too soon."""
        if token and len(self.feeder.open) > self.feeder.deepest:
            message = f"brackets nest more than {self.feeder.deepest} deep"
            return Diagnostic(message, self._span(token), how_to_raise("nesting"))
        if token and self.source.text.startswith('"""', token.start - 2):
            span = Span(self.source, token.start - 2, token.start + 1)
            return Diagnostic('this `"""` is never closed', span, 'add the `"""`')
        if token and token.kind == "stray":
            hint = mend_in_rules(self.source.text, token.start)
            return Diagnostic(f"unexpected character {token.text!r}", self._span(token), hint)
        return self._left_open(token) or self._unexpected(token)

    def _left_open(self, token: Token | None) -> Diagnostic | None:
        if not self.feeder.open:
            return None
        opener = self.feeder.open[-1]
        if token and (opener.of_block or opener not in unclosed(self.tokens)):
            return None
        if opener.of_block:  # An inner block may have taken the brace that was meant for this one.
            blocks = self.feeder.blocks
            opener = next(
                (a for a in blocks if self._indent(a) > self._indent(a.partner or a)), opener
            )
        related = ((self._span(token), "reading stopped here"),) if token else ()
        message, hint = f"this `{opener.text}` is never closed", f"add the `{CLOSER[opener.text]}`"
        return Diagnostic(message, self._span(opener), hint, related=related)

    def _unexpected(self, token: Token | None) -> Diagnostic:
        accepted = self.feeder.accepted() - {"FSTRING"}
        if token is None or token.kind == "newline":
            at = self.feeder.last.end if self.feeder.last else 0
            hint = _expectation(accepted) + f"; {_GO_ON}" * ("NUMBER" in accepted)
            return Diagnostic("unexpected end of line", Span(self.source, at, at), hint)
        hint = self._mend(token, accepted) or _expectation(accepted)
        return Diagnostic(f"unexpected `{token.text[:60]}`", self._span(token), hint)

    def _mend(self, token: Token, accepted: set[str]) -> str | None:
        text, last, around = token.text, self.feeder.last, self.feeder.open
        begins_line = last is None or last.kind == "newline"
        if token.kind != "string" and (habit := mend_in_rules(self.source.text, token.start)):
            return habit
        if token.kind == "closer" and all(CLOSER[opener.text] != text for opener in around):
            return "no bracket is open for this to close"
        if begins_line and text == "else":
            return "`else` stands on the line of the `}` before it"
        if begins_line and text in ("and", "or", "|", "+", "->", "=>", "as", "at", "before"):
            return _GO_ON
        if text == "=" and "==" in accepted:
            return "to compare, write `==`"
        if text == "=>" and around:
            return "`=>` belongs in `rule name: p => e`; in braces, write `match p` and `replace e`"
        if text == "." and self.source.text[token.end : token.end + 1].isdigit():
            return "a number begins with a digit, as in 0.5"
        if last and last.text == "->" and not around:
            return "results go in brackets, as in `-> (y)`; a short rule is `rule name: p => e`"
        if text.isidentifier() and len(text) > 1 and "NAME" not in accepted:
            keywords = sorted((word for word in accepted if word.islower()), key=len, reverse=True)
            run_on = next((word for word in keywords if text.startswith(word)), None)
            return did_you_mean(run_on or text, keywords)
        return None

    def _span(self, token: Token) -> Span:
        return Span(self.source, token.start, token.end)

    def _indent(self, token: Token) -> int:
        before = self.source.text[token.start - token.column : token.start]
        return len(before) - len(before.lstrip())


def _expectation(accepted: set[str]) -> str:
    if "NUMBER" in accepted:
        return "expected an expression"
    if "match" in accepted:
        return "expected a clause, such as `match`, `where` or `replace`"
    if "rule" in accepted:
        return "expected an item, such as `rule`, `def` or `pipeline`"
    if "." in accepted and "[" in accepted:
        accepted = accepted & _ENDERS or accepted
    return "expected " + " or ".join(sorted(_IN_WORDS.get(each, f"`{each}`") for each in accepted))
