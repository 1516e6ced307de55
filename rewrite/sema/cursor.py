"""What stands at one place of a text, and what could. It reads tokens, so any text will do."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from rewrite.syntax.feeder import Feeder
from rewrite.syntax.recovery import split_items
from rewrite.syntax.tokens import Token, code_in, scan


@frozen
class Cursor:
    #: The word there, whole, and where it starts. A dot ends a word.
    word: str
    start: int
    #: The dotted names before the word, as in `com.microsoft.` or `x.`.
    owner: str
    #: The first word of the clause or item, if the cursor is past it.
    clause: str
    #: The keywords that could stand there, and whether a name could.
    keywords: Sequence[str]
    takes_name: bool
    #: Where an argument begins: the names before the bracket, and whether it follows `->`.
    callees: Sequence[str]
    in_results: bool
    #: `=` or `:`, if the word is a label.
    mark: str
    #: The other words of the item that may be its own names.
    names: Sequence[str]
    in_string: bool


def cursor_at(text: str, offset: int) -> Cursor | None:
    """None in a comment."""
    items = [item for item in split_items(scan(text)) if item]
    item = next((each for each in reversed(items) if each[0].start <= offset), [])
    here = next((x for x in item if x.start <= offset <= x.end and x.kind == "name"), None)
    line_start = text.rfind("\n", 0, offset) + 1
    if any(token.kind == "comment" and line_start <= token.start < offset for token in item):
        return None
    in_string = text.count('"', line_start, offset) % 2 == 1
    start = here.start if here else offset
    before = [token for token in item if token.end <= start]
    after = code_in(token for token in item if token.start >= (here.end if here else offset))
    code, owner = code_in(before), ""
    while len(code) > 1 and code[-1].text == "." and before[-1].kind != "newline":
        owner = f"{code[-2].text}.{owner}"
        del code[-2:]
    feeder = Feeder()
    accepted = feeder.accepted() if feeder.feed(before) is None else {"NAME"}
    begun = [x.text for x in before if x.begins_clause or x is item[0]]
    starts_clause = bool(accepted & {"match", "rule"}) and "NAME" not in accepted
    callees, in_results = _callees(code) if code and code[-1].text in ("(", ",") else ((), False)
    pairs = zip([None, *item], item, [*item[1:], None], strict=False)
    names = [
        token.text
        for last, token, following in pairs
        if token.kind == "name" and token.start < start and token is not item[1:2][0]
        if not (last and last.text == ".") and not (following and following.text in ("(", ":"))
        if not (following and following.text == "=" and last and last.text in ("(", ","))
    ]
    return Cursor(
        here.text if here else "",
        start,
        owner,
        "" if starts_clause or not begun else begun[-1],
        sorted(word for word in accepted if word.isalpha() and word.islower()),
        "NAME" in accepted,
        callees,
        in_results,
        after[0].text if after and after[0].text in ("=", ":") else "",
        list(dict.fromkeys(names)),
        in_string,
    )


def _opener(code: Sequence[Token]) -> int | None:
    """The place of the innermost bracket that is still open."""
    depth = 0
    for at in reversed(range(len(code))):
        depth += (code[at].kind == "closer") - (code[at].kind == "opener")
        if depth < 0:
            return at
    return None


def _callees(code: Sequence[Token]) -> tuple[list[str], bool]:
    at = _opener(code)
    if not at or code[at].text != "(":
        return [], False
    if code[at - 1].text == "->":
        return _callees(code[: at - 2])[0], True
    if code[at - 1].text == ")":  # As in `(Add | Sub)(`.
        inner = code[(_opener(code[: at - 1]) or 0) + 1 : at - 1]
        return "".join(token.text for token in inner).split("|"), False
    first = at - 1
    while first > 1 and code[first - 1].text == ".":
        first -= 2
    return ["".join(token.text for token in code[first:at])], False
