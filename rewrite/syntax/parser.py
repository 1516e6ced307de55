"""Text to syntax tree, with errors that name the cause."""

from __future__ import annotations

import threading
from functools import cache

from lark import Lark, UnexpectedInput
from lark.exceptions import VisitError

from rewrite.errors import Diagnostic, RewriteError, Source, Span
from rewrite.io.grammars import cached_parser
from rewrite.limits import how_to_raise, limit
from rewrite.syntax.from_lark import ToSyntax
from rewrite.syntax.layout import Layout, RunTogether, TooDeep
from rewrite.syntax.parse_errors import Stop
from rewrite.syntax.recovery import item_ranges, without_clause
from rewrite.syntax.tree import Item, Require

_MOST_ERRORS = 20
_one_at_a_time = threading.Lock()  # The post-lexer has state.


@cache
def _parser() -> tuple[Lark, Layout]:
    layout = Layout()
    return cached_parser("rule.lark", postlex=layout, propagate_positions=True), layout


def parse_file(source: Source) -> tuple[list[Item | Require], list[Diagnostic]]:
    """The items that parse, and the errors of those that do not."""
    try:
        return _parse(source, source.text, 0), []
    except RewriteError as error:
        first = list(error.diagnostics)
    items: list[Item | Require] = []
    faults: list[Diagnostic] = []
    for start, end in item_ranges(source.text):
        text: str | None = source.text[start:end]
        before = len(faults)
        while text is not None and len(faults) < _MOST_ERRORS:
            try:
                found = _parse(source, text, start)
            except RewriteError as error:
                faults += error.diagnostics
                text = without_clause(text, (faults[-1].span or Span(source, 0, 0)).start - start)
            else:
                items += found if len(faults) == before else []
                break
    return items, faults or first


def _parse(source: Source, text: str, start: int) -> list[Item | Require]:
    """Parse text that stands for the source from `start` on."""
    with _one_at_a_time:
        parser, layout = _parser()
        layout.deepest = limit("nesting")
        builder = ToSyntax(source, start)
        try:
            return builder.transform(parser.parse(text + "\n"))
        except (UnexpectedInput, RunTogether) as error:
            whole = Span(source, start, start + len(text))
            fault = Stop(whole, layout.brackets, parser).explain(error)
        except TooDeep as error:
            message = f"brackets nest more than {layout.deepest} deep"
            fault = Diagnostic(message, builder.span(error.token), how_to_raise("nesting"))
        except (RecursionError, VisitError) as error:
            cause = error.orig_exc if isinstance(error, VisitError) else error
            if not isinstance(cause, RecursionError):
                raise cause from None
            span = Span(source, start, start + 1)
            fault = Diagnostic("an expression nests too deeply", span, "name its parts with `let`")
    raise RewriteError([fault])
