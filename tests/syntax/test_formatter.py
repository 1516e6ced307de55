"""`rewrite fmt` sets the blanks, and changes nothing else."""

import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rewrite import RewriteError
from rewrite.cli import main
from rewrite.io.files import read_source, shipped, source_of
from rewrite.syntax import formatter

#: Every construct of the language, in standard form.
STANDARD = """\
# A comment first.
dialect onnx
use "other.rule"

## Described.
param sizes: dict[str, list[int]]? = {"a": [1, -2]}  # Remarked on.
note seen = none
require opset >= 13, "too old # not a comment"

def part(xs, n) = xs[1:n] + xs[::-1] + xs[:-n] + xs[n + 1:, :] + xs[(n):[1][0]]
def table(xs) = {
  x.name: -x.rank ** 2 * -1 for x in xs
  if not (x in [*xs]) and x is not f32[..., _]}

rule short: not(not(x)) => x
query all_ops { keep _(...) as op }
query nothing {}

rule long {
  match    (Add | com.example.Sum)(*xs, b?, Out@GRAD: [y], to=(1 | 2), **rest) -> (z) as op
  # Comments do not part clauses.
  unless   "odd op"(z) where z.in == 1 - -1
  group by b, rest
  where    all(len(x.readers) < 2 and any(
             r.pure and (
               r != op
             ) for r in x.readers) for x in xs)

  let match, at = [1, 2]
  set op.seen = match - at
  if match {
    fresh    v like f32[1] named "v"
    redirect z to v in [op]
  } else if at { erase op } else {
    for x in xs { move x.producer before op at end }
  }
  replace (Mul(x, 0.5e-3) if at else
           Div(x, 2))
}

rule whole_block {
  keep  Relu(x)
  where x
  group by
  warn  "x"
}

pipeline all.steps {
  once short
  repeat short,
           # And a whole file.
           "other.rule", long
  split op by op.device into ["a", "b"]
  on parts { report sizes = (1, 2) }
  save as "x"
}
"""


def fmt(text):
    return formatter.formatted(source_of(text, "x.rule"))


def test_the_standard_form_is_left_as_it_is():
    assert fmt(STANDARD) == STANDARD


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("rule  a :Neg( Neg (x) )=>x", "rule a: Neg(Neg(x)) => x\n"),
        (
            "\n\nrule a{\n\n\tmatch F(x,axis = - 1)->( y )#why  \n\n\n\n\treplace x\n\n}\n\n",
            "rule a {\n  match F(x, axis=-1) -> (y)  #why\n\n  replace x\n}\n",
        ),
        ("rule a { match F(x)\nreplace x }", "rule a {\n  match   F(x)\n  replace x\n}\n"),
        (
            "rule a { if x {\nerase x } else {erase y}}",
            "rule a {\n  if x {\n    erase x\n  } else { erase y }\n}\n",
        ),
        (
            "rule a {  # why\nmatch F(\nx,  # first\n# second\ny\n)\n# last\n}",
            "rule a {  # why\n  match F(\n          x,  # first\n          # second\n"
            "          y\n        )\n  # last\n}\n",
        ),
        ("def f(x)=not (x)or not(x)", "def f(x) = not (x) or not(x)\n"),
        ("", ""),
        ("  # only this", "# only this\n"),
    ],
)
def test_blanks_are_set(before, after):
    assert fmt(before) == after
    assert fmt(after) == after


def test_a_comment_does_not_become_a_description_or_cease_to_be_one():
    text = "## loose\n\n\n## attached\nrule a: F(x) => x\n"
    assert fmt(text) == "## loose\n\n## attached\nrule a: F(x) => x\n"


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_any_blanks_give_the_same_form(random):
    def blanks(found):
        return found[0] if found[1] else random.choice([" ", "\t", "  ", " " * 31])

    # The one line that is aligned with its bracket would hang instead.
    standard = STANDARD.replace("else\n           Div", "else Div")
    assert fmt(re.sub(r'("[^"\n]*"|#.*)| +', blanks, standard)) == standard


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_any_line_breaks_and_comments_survive_and_settle(random):
    def broken(found):
        endings = ["", "", "", "\n", "\n\n ", " # a (comment\n", "\n## another\n  "]
        return found[0] + ("" if found[1] else random.choice(endings))

    text = re.sub(r'("[^"\n]*"|#.*|not\()|[(\[{]', broken, STANDARD)
    once = fmt(text)
    assert fmt(once) == once
    assert "".join(once.split()) == "".join(text.split())


@pytest.mark.parametrize("path", sorted(shipped("rules").rglob("*.rule")), ids=lambda p: p.name)
def test_the_shipped_rules_settle(path):
    once = formatter.formatted(read_source(path))
    assert fmt(once) == once


def test_a_result_that_means_something_else_is_never_given(monkeypatch):
    monkeypatch.setattr(formatter._Writer, "line", lambda self, line: "def f() = 1.0")
    with pytest.raises(RewriteError, match=r"would change what x\.rule means"):
        fmt("def f() = 1\n")


UNTIDY, TIDY = "rule  é:F(x)=>x  # 注\n", "rule é: F(x) => x  # 注\n"


def test_the_command_checks_shows_and_writes(tmp_path, capsys):
    (tmp_path / "deep").mkdir()
    file = tmp_path / "deep/a.rule"
    file.write_text(UNTIDY, "utf-8")
    assert main(["fmt", "--check", str(tmp_path)]) == 1
    assert "a.rule is not in standard form" in capsys.readouterr().out
    assert main(["fmt", "--diff", str(file)]) == 1
    assert f"-{UNTIDY}+{TIDY}" in capsys.readouterr().out
    assert file.read_text("utf-8") == UNTIDY
    assert main(["fmt", str(file)]) == 0
    assert file.read_text("utf-8") == TIDY
    assert main(["fmt", "--check", str(file)]) == 0


def test_a_broken_file_is_left_and_the_others_are_formatted(tmp_path, capsys):
    broken, other = tmp_path / "a.rule", tmp_path / "b.rule"
    broken.write_text("rule a:  F(x => x")
    other.write_text(UNTIDY, "utf-8")
    assert main(["fmt", str(broken), str(tmp_path / "bb.rule"), str(other)]) == 2
    said = capsys.readouterr().err
    assert "a.rule:1:11: error: this `(` is never closed" in said
    assert "did you mean `b.rule`?" in said
    assert (broken.read_text(), other.read_text("utf-8")) == ("rule a:  F(x => x", TIDY)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_judged_by_its_text_and_keeps_its_line_ends(tmp_path, encoding):
    file = tmp_path / "a.rule"
    file.write_text(TIDY, encoding, newline="\r\n")
    assert main(["fmt", "--check", str(file)]) == 0
    file.write_text(UNTIDY, encoding, newline="\r\n")
    assert main(["fmt", str(file)]) == 0
    assert file.read_bytes() == TIDY.replace("\n", "\r\n").encode()


def test_standard_input_goes_to_standard_output(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(UNTIDY.encode())))
    assert main(["fmt", "-"]) == 0
    assert capsys.readouterr().out == TIDY
