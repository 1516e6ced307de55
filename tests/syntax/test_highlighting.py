"""The Pygments lexer, and the TextMate grammar."""

import json
import re
from pathlib import Path

import pytest
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import Error, Keyword, Name, Operator, String

from rewrite.io.files import shipped
from rewrite.syntax.pygments_lexer import RuleLexer
from tools.textmate import textmate_grammar

EXTENSION = Path(__file__).parents[2] / "editors/vscode"


def kinds_of(word, text):
    return [kind for kind, spelling in RuleLexer().get_tokens(text) if spelling == word]


def test_pygments_finds_the_lexer():
    assert isinstance(get_lexer_by_name("rule"), RuleLexer)
    assert isinstance(get_lexer_for_filename("fuse.rule"), RuleLexer)


@pytest.mark.parametrize(
    ("word", "text", "kinds"),
    [
        ("to", "  redirect x to Cast(x, to=to)", [Keyword, Name.Attribute, Name]),
        ("match", "rule a { match match(x.match) }", [Keyword, Name.Function, Name]),
        ("set", "  set x.a = set(y)", [Keyword, Name.Function]),
        ("split", '  split op by x.split(":")', [Keyword, Name.Function]),
        ("named", "  let named = 1\n  fresh v like x named named", [Name, Keyword, Name]),
        ("in", "  where x.in in y", [Name, Operator.Word]),
        ("f32", "  where x is f32[2]", [Keyword.Type]),
        ("Out@GRAD", "  match f(Out@GRAD: g)", [Name.Tag]),
        ("async", "pipeline ps.async {", [Name.Class]),
        ("## why", "## why\nrule a {", [String.Doc]),
        ('"# \\" x"', '  warn "# \\" x"', [String.Double]),
        ("end", "  insert f() at end", [Keyword]),
    ],
)
def test_a_word_is_coloured_by_where_it_stands(word, text, kinds):
    assert kinds_of(word, text) == kinds


def test_every_keyword_of_the_grammar_is_known():
    keywords = set(re.findall(r'"([a-z]+)"', (shipped("grammar") / "rule.lark").read_text()))
    assert len(keywords) > 40
    assert keywords <= set(re.findall("[a-z]+", str(textmate_grammar()["patterns"])))


def test_the_shipped_rules_lex_whole():
    text = "".join(path.read_text("utf-8") for path in shipped("rules").rglob("*.rule"))
    tokens = list(RuleLexer().get_tokens(text))
    assert "".join(spelling for _, spelling in tokens) == text
    assert [spelling for kind, spelling in tokens if kind is Error] == []


def test_the_editors_grammar_is_current():
    [entry] = json.loads((EXTENSION / "package.json").read_text())["contributes"]["grammars"]
    grammar = json.loads((EXTENSION / entry["path"]).read_text())
    assert grammar == textmate_grammar(), "run tools/textmate.py"
    assert grammar["scopeName"] == entry["scopeName"]
