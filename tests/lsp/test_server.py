"""`rewrite lsp`, over stdio."""

from pathlib import Path
from random import Random

import pytest

from rewrite.io.files import shipped
from rewrite.lsp import navigation
from rewrite.lsp.completion import offers
from rewrite.lsp.hover import hover
from rewrite.lsp.project import Project
from tests.support.editor import Editor, edited

LIBRARY = """dialect onnx

## The most dims. See <b>[x](y)</b>.
param most: int = 3

## One name for a negation.
pattern negated(x) = Neg(x)

def is_small(x) = x.rank <= most
rule twice: negated(negated(x)) => x where is_small(x)
"""
MAIN = """dialect onnx
use "library.rule" as lib

rule subtract {
  match   Add(x, lib.negated(y))
  where   lib.is_small(x) and all(y > 0 for y in x.shape)
  replace Sub(x, y)
}

pipeline all_rules { repeat subtract, lib.twice }
"""


@pytest.fixture
def editor(tmp_path):
    (tmp_path / "library.rule").write_text(LIBRARY)
    (tmp_path / "main.rule").write_text(MAIN)
    yield (editor := Editor(tmp_path))
    assert "Traceback" not in editor.close()


def fixed(editor, text):
    first, *_ = (each for each in editor.type("a.rule", text) if "did you" in each["message"])
    (action,) = editor.ask(
        "codeAction", "a.rule", range=first["range"], context={"diagnostics": []}
    )
    return edited(text, action["edit"]["changes"][editor.uri("a.rule")])


def test_a_slip_is_reported_with_its_mend(editor):
    text = "dialect onnx\nrule twice: Rleu(Relu(x)) => Relu(x)\n"
    (found,) = editor.type("a.rule", text)
    assert found["message"] == "the onnx dialect has no op `Rleu`\ndid you mean `Relu`?"
    assert found["range"] == {
        "start": {"line": 1, "character": 12},
        "end": {"line": 1, "character": 16},
    }
    assert editor.type("a.rule", fixed(editor, text)) == []


def test_quick_fixes_change_only_the_wrong_word(editor):
    right = (
        '\ufeffdialect onnx\r\nuse "library.rule"\r\nrule r {\r\n  match LeakyRelu(x, alpha=0)\r\n'
        '  where "\U0001f600" != x.name and x.shape and is_small(x)\r\n  replace Relu(x)\r\n}\r\n'
    )
    slips = {"alpha": "alpah", "shape": "shpe", "is_small": "is_smal", "library": "libary"}
    for word, slip in (slips | {"replace": "repalce", "onnx": "onxx"}).items():
        assert fixed(editor, right.replace(word, slip)) == right, slip


def test_lints_and_errors_of_used_files(editor):
    (found,) = editor.type("a.rule", "dialect onnx\nrule r: LeakyRelu(x) => Relu(x)\n")
    assert (found["severity"], found["code"]) == (2, "dropped-attribute")
    assert editor.type("main.rule", MAIN) == []
    editor.type("library.rule", LIBRARY.replace("Neg(", "Nge("))  # It is not saved.
    assert (
        "library.rule:7: the onnx dialect has no op"
        in editor.diagnostics("main.rule")[0]["message"]
    )


def test_hover(editor):
    editor.type("main.rule", MAIN + "rule half: LeakyRelu(x, alpha=lib.most")

    def shown(at):
        return editor.ask("hover", "main.rule", at)["contents"]["value"]

    assert "Add(A, B) -> (C)" in shown("A|dd(")
    assert "pattern negated(x) = Neg(x)\n```\n\nOne name for a negation." in shown("lib.neg|ated")
    assert "alpha: float = 0.01" in shown("Leaky|Relu") and "alpha: float" in shown("al|pha")
    assert r"\<b\>\[x\](y)" in shown("lib.mo|st")
    assert shown("Sub(|x") == "`x`: a value"
    assert editor.ask("hover", "main.rule", "|\nrule subtract") is None


@pytest.mark.parametrize(
    ("text", "some", "none"),
    [
        ("dialect |", ["onnx", "paddle"], ["rule"]),
        ("dialect onnx\n|", ["rule", "pattern"], ["Relu", "match"]),
        ('dialect onnx\nuse "|', ["library.rule", "gemm.rule"], ["Relu"]),
        ("dialect onnx\nrule r {\n  |\n}", ["match", "where"], ["Relu"]),
        ("dialect onnx\nrule r {\n  match Add(Re|", ["Relu"], ["match"]),
        ("dialect onnx\nrule r: (Gemm | LeakyRelu)(x, |", ["alpha", "transA", "x"], ["axis"]),
        ("dialect onnx\nrule r {\n match Relu(first) as op\n where fi|", ["first", "op"], ["r"]),
        ("dialect onnx\nrule r: Relu(x) => x where x.|", ["shape", "dtype"], ["Relu", "and"]),
        ("dialect onnx\nrule r: com.microsoft.|", ["FusedMatMul"], ["shape"]),
        ('dialect onnx\nuse "library.rule" as lib\nrule r: lib.|', ["negated"], ["twice"]),
        ('dialect onnx\nuse "library.rule"\npipeline p { once |', ["twice"], ["Relu"]),
        ("dialect paddle\nrule r { match matmul_v2(|", ["X", "trans_x"], ["Out"]),
        ("dialect paddle\nrule r { match matmul_v2(X: f(a)) -> (|", ["Out"], ["trans_x"]),
        ("dialect onnx\n# a |", [], ["Relu", "rule"]),
    ],
)
def test_completion(text, some, none, tmp_path):
    (tmp_path / "library.rule").write_text(LIBRARY)
    project, path, at = Project(), tmp_path / "a.rule", text.rindex("|")
    project.texts[path] = text[:at] + text[at + 1 :]
    found = {offer.text.rstrip(":=") for offer in offers(project.analysis(path), at)}
    assert set(some) <= found
    assert found.isdisjoint(none)


def test_completion_inserts_a_label_with_its_mark(editor):
    editor.type("a.rule", "dialect paddle\nrule r { match scale(")
    found = {x["label"]: x["insertText"] for x in editor.ask("completion", "a.rule", "scale(|")}
    assert (found["X"], found["bias"]) == ("X: ", "bias=")


def places(locations):
    return [(Path(each["uri"]).name, each["range"]["start"]["line"] + 1) for each in locations]


def test_definitions_and_references_go_through_use(editor):
    editor.type("main.rule", MAIN)
    for at, line in [("lib.is_|small", 9), ('"libr|ary', 1), ("lib.tw|ice", 10)]:
        assert places([editor.ask("definition", "main.rule", at)]) == [("library.rule", line)]
    assert places([editor.ask("definition", "main.rule", "Sub(x, |y")]) == [("main.rule", 5)]
    editor.notify("textDocument/didClose", textDocument={"uri": editor.uri("main.rule")})
    editor.type("library.rule", LIBRARY)
    context = {"includeDeclaration": False}
    found = editor.ask("references", "library.rule", "pattern ne|gated", context=context)
    assert places(found) == [("library.rule", 10), ("library.rule", 10), ("main.rule", 5)]


def test_rename(editor):
    editor.type("main.rule", MAIN)

    def renamed(at, name):
        found = editor.ask("rename", "main.rule", at, newName=name)
        if isinstance(found, str):
            return found
        texts = {editor.uri("main.rule"): MAIN, editor.uri("library.rule"): LIBRARY}
        return [edited(text, found["changes"].get(uri, [])) for uri, text in texts.items()]

    assert renamed("lib.ne|gated", "minus") == [
        x.replace("negated", "minus") for x in (MAIN, LIBRARY)
    ]
    local = MAIN.replace("negated(y)", "negated(b)").replace("Sub(x, y)", "Sub(x, b)")
    assert renamed("Sub(x, |y", "b") == [local, LIBRARY]
    assert "already means something else" in renamed("Sub(x, |y", "x")
    assert "defined twice" in renamed("lib.ne|gated", "is_small")
    assert "is not a name" in renamed("Sub(x, |y", "a b")
    assert "only a name that a rule file defines" in renamed("A|dd", "Plus")
    editor.type("main.rule", MAIN + "rule broken: lib.negated(")
    assert "a use could be missed" in renamed("lib.ne|gated", "minus")


def test_formatting_and_the_outline(editor):
    options = {"tabSize": 2, "insertSpaces": True}
    editor.type("main.rule", untidy := MAIN.replace("match   ", "match "))
    assert edited(untidy, editor.ask("formatting", "main.rule", options=options)) == MAIN
    editor.type("main.rule", untidy + "rule (")
    assert editor.ask("formatting", "main.rule", options=options) == []
    found = [(each["name"], each["detail"]) for each in editor.ask("documentSymbol", "main.rule")]
    assert found == [("subtract", "rule"), ("all_rules", "pipeline")]


def test_plug_ins_run_only_if_the_settings_name_them(tmp_path):
    plugin = "import rewrite\nprint('loaded')\n@rewrite.function\ndef is_odd(n): return n % 2\n"
    for name in ("ops.py", "conftest.py"):
        (tmp_path / name).write_text(plugin)
    text = "dialect plain\nrule r: f(x, n=n) => g(x, n=n) where is_odd(n)\n"
    for settings in (None, {"plugins": ["ops.py", "missing.py"]}):
        editor = Editor(tmp_path, settings)
        found = editor.type("a.rule", text)
        assert ("loaded" in editor.close()) == (not found) == bool(settings)
    assert "cannot read" in str(editor.messages)


@pytest.mark.parametrize("name", ["onnx/attention.rule", "paddle/collectives.rule"])
def test_any_half_typed_text_gets_answers(name, tmp_path):
    text, random = (shipped("rules") / name).read_text(), Random(0)
    project, path, answers = Project(), tmp_path / "a.rule", 0
    for _ in range(25):
        at = random.randrange(len(text))
        project.texts[path] = text[:at] + random.choice(["", text[at + random.randrange(40) :]])
        analysis = project.analysis(path)
        analysis.findings()
        for offset in (0, at, random.randrange(at + 1), len(project.texts[path])):
            found = (
                offers(analysis, offset),
                hover(analysis, offset),
                navigation.definition(analysis, offset),
            )
            answers += any(found)
    assert answers > 50
