"""What a person meant by a character or a mark that cannot stand where it was typed."""

from __future__ import annotations

import unicodedata

CURLY_QUOTES = frozenset("\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb")
_CHARACTERS = {
    **dict.fromkeys(CURLY_QUOTES, 'this is a curly quote; type a straight "'),
    **dict.fromkeys("\u2010\u2011\u2013\u2014\u2212", "this is a typographic dash; type a plain -"),
    "\u2192": "type the arrow as ->",
    "\u21d2": "type the arrow as =>",
    "\u3001": "type a plain ,",
    "`": "this looks like Markdown; keep only what is between the fences",
    "'": 'strings take double quotes: "text"',
}
#: Habits from other languages, by the text at which reading a rule file stops.
_HABITS = {
    "f'": 'an f-string takes double quotes: f"text"',
    '"': 'this string has no closing " on its line',
    ";": "a clause ends at the end of its line",
    "\\": "to go on in the next line, put the expression in brackets",
    "!": "write `not`",
    "&&": "write `and`",
    "||": "write `or`",
    "^": "a power is written `**`",
    "//": "a comment begins with `#`",
    "/*": "a comment begins with `#`",
    "elif": "write `} else if`",
    "import": 'write `use "file.rule"`',
    "lambda": "give the function a name with `def`",
}


def mend_for(character: str) -> str | None:
    if character in _CHARACTERS or character.isascii():
        return _CHARACTERS.get(character)
    name, plain = unicodedata.name(character, ""), unicodedata.normalize("NFKC", character)
    if plain.isascii():
        return f"this is a {name.lower()}; type a plain {plain.strip() or 'space'}"
    if unicodedata.category(character) == "Cf":
        return f"this is an invisible {name.lower()}; delete it"
    return None


def mend_in_rules(text: str, at: int) -> str | None:
    for habit, mend in _HABITS.items():
        # Of a doubled mark, the first may have been read already.
        if text.startswith(habit, at) or (len(habit) == 2 and text[at - 1 : at + 1] == habit):
            return mend
    return mend_for(text[at : at + 1])
