"""A slip in a rule file gets an error that gives its place, its cause and its mend."""

import networkx as nx
import pytest

import rewrite


def errors(text):
    with pytest.raises(rewrite.RewriteError) as caught:
        rewrite.parse(f"dialect plain\n{text}")
    return caught.value.diagnostics


def marked(text):
    """The text without its `▸`, and the line and column that this stood at."""
    before = text[: text.index("▸")]
    return text.replace("▸", ""), (before.count("\n") + 2, len(before.rpartition("\n")[2]) + 1)


@pytest.mark.parametrize(
    "text",
    [
        "rule a: f▸(g(x) => x",
        "rule a: f(g▸(x] => x",
        "def a() = ▸[1, 2\n\nrule b: f(x) => x",
        "def a() = ▸{1: 2",
        "rule a {\n  match f▸(g(x), y\n  replace x\n}",
        "rule a {\n  match f▸(x,\n  where x.rank == 1\n  replace x\n}",
        'rule a {\n  match f▸(x, s=")"  # )\n}',
        "rule a ▸{\n  match f(x)\n  replace x\n\nrule b: f(x) => x",
        "rule a {\n  match f(x)\n  if x ▸{\n    erase x\n  replace x\n}",
        "    rule a ▸{\n      match f(x)\n    rule b: f(x) => x",
    ],
)
def test_the_bracket_that_was_left_open_is_pointed_at(text):
    text, place = marked(text)
    [error] = errors(text)
    assert error.message == f"this `{error.span.text}` is never closed"
    assert (error.span.line, error.span.column) == place


def clause(text):
    return f"rule a {{\n  match f(x)\n  {text}\n}}"


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("▸rul a: f(x) => x", "did you mean `rule`?"),
        ("▸notes = 1", "did you mean `note`?"),
        ("▸Rule a: f(x) => x", "did you mean `rule`?"),
        (clause("▸replase x"), "did you mean `replace`?"),
        (clause("▸erased"), "did you mean `erase`?"),
        (clause("where x ▸orx"), "did you mean `or`?"),
        (clause("▸f(x)"), "expected a clause"),
        (clause("where x.name == ▸\u201ca\u201d"), "curly quote"),
        (clause("where x.name == ▸'a'"), "double quotes"),
        (clause('where x.name == ▸"a'), 'no closing "'),
        (clause('where x.name == ▸"C:\\models"'), "a backslash is written"),
        (clause("where x.rank == ▸\u22121"), "typographic dash"),
        (clause("replace g(x▸\uff0cx)"), "fullwidth comma; type a plain ,"),
        (clause("replace g▸\u200b(x)"), "invisible zero width space"),
        (clause("where x.rank ▸= 1"), "write `==`"),
        (clause("where x &▸& x"), "write `and`"),
        (clause("where x |▸| x"), "write `or`"),
        (clause("where ▸!x"), "write `not`"),
        (clause("where x.rank > ▸.5"), "0.5"),
        (clause("where x▸;"), "ends at the end of its line"),
        (clause("▸// why"), "a comment begins with `#`"),
        (clause("where x\n    ▸and x"), "put the expression in brackets"),
        (clause("where x and▸"), "put the expression in brackets"),
        (clause("if x { erase x }\n  ▸else { erase x }"), "on the line of the `}`"),
        (clause("replace g(x)▸)"), "no bracket is open"),
        (clause("replace g(x\n    ▸x)"), "`,`"),
        (clause("where ▸True"), "write `true`"),
        (clause("let size = 1\n  where ▸sise"), "did you mean `size`?"),
        (clause("where ▸lne(x.shape)"), "did you mean `len`?"),
        ("rule a { match f(x) ▸=> x }", "write `match p` and `replace e`"),
        ("rule a: f(x) -> ▸x", "a short rule is `rule name: p => e`"),
        ("rule a: f(x) ▸\u21d2 x", "type the arrow as =>"),
        ("rule a▸\n{ match f(x) }", "`{`"),
        ("param n: ▸integer", "int"),
        ("rule fuse: f(x) => x\npipeline p { once ▸fuze }", "did you mean `fuse`?"),
    ],
)
def test_a_slip_gets_its_mend(text, hint):
    text, place = marked(text)
    [error] = errors(text)
    assert hint in error.hint
    assert (error.span.line, error.span.column) == place


def test_all_syntax_errors_come_at_once_within_a_rule_too():
    text = "rule a {\n  mach f(x)\n  where x = 1\n  if x {\n    erase x x\n  }\n}\ndef f = 1\nrul b"
    assert [error.span.line for error in errors(text)] == [3, 4, 6, 9, 10]


def test_all_other_errors_come_at_once():
    text = "rule a: f(x) => g(y)\ndef d() = e()\npipeline p {\n  once b\n  erase 1\n}"
    assert [error.message for error in errors(text)] == [
        "unknown name `y`",
        "unknown function `e`",
        "unknown rule `b`",
        "`erase` belongs in a rule",
    ]


def test_a_flood_of_errors_is_cut_short():
    assert len(errors("oops\n" * 1000)) == 20


def test_an_error_shows_its_line_and_cannot_steer_the_terminal():
    [error] = errors("rule a:\tf(x) => \x1b[2J")
    assert str(error).splitlines() == [
        "<rules>:2:17: error: unexpected character '\\x1b'",
        "  rule a:    f(x) => \\x1b[2J",
        "                     ^^^^",
    ]


@pytest.mark.parametrize(
    ("dialect", "op", "meant"), [("onnx", "Rleu", "Relu"), ("paddle", "rleu", "relu")]
)
@pytest.mark.parametrize("rule", ["{op}(x) => x", "{meant}(x) => {op}(x)"])
def test_an_op_that_the_schema_lacks_is_refused_on_loading(dialect, op, meant, rule):
    with pytest.raises(rewrite.RewriteError, match=f"(?s)has no op `{op}`.*did you mean `{meant}`"):
        rewrite.parse(f"dialect {dialect}\nrule a: {rule.format(op=op, meant=meant)}")


def test_two_files_may_declare_one_param_alike(tmp_path):
    (tmp_path / "used.rule").write_text("dialect plain\nparam n: list[int] = []")
    path = tmp_path / "main.rule"
    text = 'dialect plain\nuse "used.rule"\nparam n: list[int] = %s\npipeline p { report n = n }'
    path.write_text(text % "[]")
    assert rewrite.load(path).apply(nx.DiGraph(), {"n": [2]}).meta == {"n": [2]}
    path.write_text(text % "[1]")
    with pytest.raises(rewrite.RewriteError, match="`n` is defined twice"):
        rewrite.load(path)


@pytest.mark.parametrize("type", ["▸...", "(f32[9] | ▸...)", "f32[*▸...]", "f32[(▸... | 1), 3]"])
def test_dots_stand_only_for_dims(type):
    text, place = marked(clause(f"where x is {type}"))
    [error] = errors(text)
    assert (error.span.line, error.span.column) == place
