"""Writes the TextMate grammar. An editor has no parser, so it tells a keyword by its neighbours."""

import json
from pathlib import Path
from typing import Any

from rewrite.ir.types import DTYPES

TARGET = Path(__file__).resolve().parents[1] / "editors/vscode/rule.tmLanguage.json"
SCOPES = {
    "doc": "comment.line.documentation",
    "comment": "comment.line.number-sign",
    "string": "string.quoted.double",
    "number": "constant.numeric",
    "constant": "constant.language",
    "item": "storage.type",
    "keyword": "keyword.control",
    "word": "keyword.control.operator",
    "type": "support.type",
    "defined": "entity.name.type",
    "call": "entity.name.function",
    "port": "entity.name.tag",
    "attribute": "entity.other.attribute-name",
    "wildcard": "variable.language",
    "name": "variable.other",
    "operator": "keyword.operator",
    "punctuation": "punctuation",
}


def _one_of(words: str) -> str:
    return rf"(?:{'|'.join(words.split())})(?![\w@])"


_NAME = r"[^\W\d]\w*(?:@\w+)*"
_ITEM = _one_of("dialect use param note def query rule pipeline pattern action flow test")
_CLAUSE = _one_of(
    "match keep unless where let require warn example replace insert move erase set redirect "
    r"inline fresh once repeat run on split report group\s+by save\s+as "
    r"cut\s+by cut\s+after extract solve join forward backward both "
    r"give apply\s+once apply with given expect"
)
_WORD = _one_of("and or not in is if else for as")
_INFIX = _one_of("to like named before after into by where with without on along at")
_AFTER_OPERAND = r'(?<=[\w)\]"?][ \t])'
_BEFORE_OPERAND = rf'(?=[ \t]+(?!{_WORD})[\w("\[])'

#: Tried in order. Each has a kind for the whole match, or one for each group; None is a blank.
PATTERNS: list[tuple[str, str | tuple[str | None, ...]]] = [
    (r"^([ \t]*)(##.*)", (None, "doc")),
    (r"#.*", "comment"),
    (r'f?"(?:\\.|[^"\\\n])*"?', "string"),
    (rf"^([ \t]*)({_ITEM})([ \t]+)(?!{_WORD})({_NAME}(?:\.{_NAME})*)",
     (None, "item", None, "defined")),
    (r'^([ \t]*)(use)(?=[ \t]*")', (None, "item")),
    (rf'(^|\{{)([ \t]*)({_CLAUSE})(?=[ \t]+(?!in\b|for\b|else\b)[-\w("\[{{#}}]|[ \t]*$)',
     ("punctuation", None, "keyword")),
    (rf"(\.)({_NAME})(?=\()", ("punctuation", "call")),
    (r"\.\.\.|_(?![\w@])", "wildcard"),
    (rf"(\.)({_NAME})", ("punctuation", "name")),
    (rf"{_NAME}(?==[^=>])", "attribute"),
    (rf"(?:^|(?<=\()|(?<=, )|(?<=  )){_NAME}(?=: )", "port"),
    (_WORD, "word"),
    (rf"{_AFTER_OPERAND}(?:{_INFIX}{_BEFORE_OPERAND}|at[ \t]+{_one_of('start end')})", "keyword"),
    (_one_of("true false none"), "constant"),
    (rf"{_NAME}(?=\()", "call"),
    (_one_of(" ".join(DTYPES)), "type"),
    (_NAME, "name"),
    (r"[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?", "number"),
    (r"->|=>|[=!<>]=|\*\*|//|[-+*/%&|<>=?]", "operator"),
    (r"[\[\](){},:.]", "punctuation"),
]  # fmt: skip


def textmate_grammar() -> dict[str, Any]:
    def scope(kind: str) -> dict[str, str]:
        return {"name": f"{SCOPES[kind]}.rewrite"}

    patterns = [
        {"match": pattern, **scope(kinds)}
        if isinstance(kinds, str)
        else {
            "match": pattern,
            "captures": {str(i): scope(kind) for i, kind in enumerate(kinds, 1) if kind},
        }
        for pattern, kinds in PATTERNS
    ]
    return {
        "name": "Rewrite rules",
        "scopeName": "source.rewrite",
        "fileTypes": ["rule"],
        "patterns": [{"begin": '"""', "end": '"""', **scope("string")}, *patterns],
    }


if __name__ == "__main__":
    TARGET.write_text(json.dumps(textmate_grammar(), indent=2) + "\n", "utf-8")
