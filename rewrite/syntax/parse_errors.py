"""Says why the parser stopped, and what was probably meant."""

from __future__ import annotations

import re

from attrs import frozen
from lark import Lark, Token, UnexpectedInput, UnexpectedToken

from rewrite.errors import Diagnostic, Span, did_you_mean
from rewrite.syntax.layout import Brackets, RunTogether
from rewrite.syntax.recovery import CLOSER, unclosed
from rewrite.syntax.typo_hints import mend_in_rules

_IN_WORDS = {"NAME": "a name", "STRING": "a string", "NUMBER": "a number", "_NL": "a new line"}
_ENDERS = {"a new line", "`,`", "`)`", "`]`", "`{`", "`=>`", "`=`", "`to`", "`else`"}
_GO_ON = "a newline ends a clause; to go on in the next line, put the expression in brackets"
_WORD = re.compile(r"\w*")


@frozen
class Stop:
    #: What the parser was given.
    whole: Span
    brackets: Brackets
    parser: Lark

    def explain(self, error: UnexpectedInput | RunTogether) -> Diagnostic:
        source = self.whole.source
        if isinstance(error, RunTogether):
            word = self._word(error.keyword)
            return Diagnostic(f"unexpected `{word.text}`", word, f"did you mean `{error.keyword}`?")
        if not isinstance(error, UnexpectedToken):
            at = self.whole.start + (error.pos_in_stream or 0)
            span, hint = Span(source, at, at + 1), mend_in_rules(source.text, at)
            return Diagnostic(f"unexpected character {span.text!r}", span, hint)
        return self._left_open(error.token) or self._unexpected(error)

    def _left_open(self, token: Token) -> Diagnostic | None:
        if not self.brackets.open:
            return None
        (opener, is_block), at_end = self.brackets.open[-1], token.type == "$END"
        if not at_end and (is_block or opener.start_pos not in unclosed(self.whole.text)):
            return None
        if is_block:  # An inner block may have taken the brace that was meant for this one.
            pairs = self.brackets.blocks
            opener = next((a for a, b in pairs if self._indent(a) > self._indent(b)), opener)
        related = () if at_end else ((self._span(token), "reading stopped here"),)
        message, hint = f"this `{opener}` is never closed", f"add the `{CLOSER[opener]}`"
        return Diagnostic(message, self._span(opener), hint, related=related)

    def _unexpected(self, error: UnexpectedToken) -> Diagnostic:
        token = error.token
        accepted = {self._spelling(name) for name in error.accepts or error.expected}
        if token.type in ("_NL", "$END"):
            at = self.whole.end if token.type == "$END" else self._span(token).start
            at = min(at, self.whole.start + len(self.whole.text.rstrip()))
            hint = _expectation(accepted)
            hint += f"; {_GO_ON}" if "a number" in accepted else ""
            return Diagnostic("unexpected end of line", Span(self.whole.source, at, at), hint)
        word = self._word(token)
        hint = self._mend(word, accepted) or _expectation(accepted)
        return Diagnostic(f"unexpected `{word.text[:60]}`", word, hint)

    def _mend(self, word: Span, accepted: set[str]) -> str | None:
        text, last = word.text, self.brackets.last
        begins_line = last is None or last.type == "_NL"
        if text[0] != '"' and (habit := mend_in_rules(word.source.text, word.start)):
            return habit
        if text in CLOSER.values() and not self._closes(text):
            return "no bracket is open for this to close"
        if begins_line and text == "else":
            return "`else` stands on the line of the `}` before it"
        if begins_line and text in ("and", "or", "|", "+", "->", "=>", "as", "at", "before"):
            return _GO_ON
        if text == "=" and "`==`" in accepted:
            return "to compare, write `==`"
        if text == "=>" and self.brackets.open:
            return "`=>` belongs in `rule name: p => e`; in braces, write `match p` and `replace e`"
        if text == "." and word.source.text[word.end : word.end + 1].isdigit():
            return "a number begins with a digit, as in 0.5"
        if last == "->" and not self.brackets.open:
            return "results go in brackets, as in `-> (y)`; a short rule is `rule name: p => e`"
        if text.isidentifier() and len(text) > 1 and "a name" not in accepted:
            keywords = [each.strip("`") for each in accepted if each.strip("`").isalpha()]
            return did_you_mean(text, keywords)
        return None

    def _closes(self, closer: str) -> bool:
        return any(CLOSER[opener] == closer for opener, _ in self.brackets.open)

    def _span(self, token: Token) -> Span:
        start = self.whole.start + (token.start_pos or 0)
        return Span(self.whole.source, start, start + len(token))

    def _word(self, token: Token) -> Span:
        """The whole word, of which the lexer may have taken a part."""
        span, text = self._span(token), self.whole.source.text
        rest = _WORD.match(text, span.end) if token.isidentifier() else None
        return Span(span.source, span.start, rest.end()) if rest else span

    def _indent(self, token: Token) -> int:
        span = self._span(token)
        before = span.source.text[span.start - span.column + 1 : span.start]
        return len(before) - len(before.lstrip())

    def _spelling(self, terminal: str) -> str:
        if terminal == "$END":
            return "the end of the file"
        return _IN_WORDS.get(terminal) or f"`{self.parser.get_terminal(terminal).pattern.value}`"


def _expectation(accepted: set[str]) -> str:
    if "a number" in accepted:
        return "expected an expression"
    if "`match`" in accepted:
        return "expected a clause, such as `match`, `where` or `replace`"
    if "`rule`" in accepted:
        return "expected an item, such as `rule`, `def` or `pipeline`"
    if "`.`" in accepted and "`[`" in accepted:
        accepted = accepted & _ENDERS or accepted
    return "expected " + " or ".join(sorted(accepted))
