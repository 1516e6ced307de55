"""Input as people save and type it works like a clean file, or gets an error with its cause."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from rewrite.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
RULES = """# Règle: 二重否定
dialect plain
use "plus.rule"
rule twice {
  match   neg(neg(x))  # Двойное
  replace tag(x, label="é 模型 🙂", mark=mark)
}
"""
USED = '## Ünused?\nparam mark: str = "none"\n'
GRAPH = '# Un modèle\ninput "entrée"\nneg("entrée") -> (a)\nneg(a) -> (b)\noutput b\n'
PARAMS = '{\n  "mark": "ñ"\n}\n'
SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-8 mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "tabs": lambda text: text.replace("  ", "\t").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "spare blanks": lambda text: ("\n \n" + text.replace("\n", " \t\n\n")).encode(),
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder. Gives its status and its errors."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(list(map(str, words))), capsys.readouterr().err)


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_works_like_a_clean_one(run, form):
    files = {"règles.rule": RULES, "plus.rule": USED, "图.graph": GRAPH, "p.json": PARAMS}
    for folder, save in (Path("clean"), str.encode), (Path("mon dossier é"), SAVED[form]):
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_bytes(save(text))
        given = folder / "règles.rule", folder / "图.graph", "--params", folder / "p.json"
        assert run("apply", *given, "-o", folder / "结果.graph") == (0, "")
    result = Path("mon dossier é/结果.graph").read_bytes()
    assert result == Path("clean/结果.graph").read_bytes()
    assert 'tag(entrée, label="é 模型 🙂", mark="ñ")' in result.decode()


@pytest.fixture
def value_of(run):
    """What a parameter of some type comes to, or the error."""

    def value_of(type, *options):
        rules = f'param p: {type}\npipeline a {{\n report p = p\n split op by "all"\n}}'
        Path("a.rule").write_text(f"dialect plain\n{rules}")
        Path("a.graph").write_text("f(x) -> (y)")
        status, said = run("apply", "a.rule", "a.graph", "-o", "out", *options)
        assert status == (2 if said else 0)
        return said or json.loads(Path("out/meta.json").read_text())["p"]

    return value_of


@pytest.mark.parametrize(
    ("type", "spellings", "value"),
    [
        ("bool", ["true", "True", "TRUE", "1", "yes", " on ", '"true"'], True),
        ("bool", ["false", "False", "0", "no"], False),
        ("int", ["1000", "+1000", "1e3", "1_000", "01000", "1000.0", "'1000'"], 1000),
        ("float", ["0.5", ".5", "5e-1"], 0.5),
        ("int?", ["none", "None", "null"], None),
        ("str", ["a,b=c", '"a,b=c"', "'a,b=c'"], "a,b=c"),
        ("str", ["007"], "007"),
        ("str", ["true"], "true"),
        ("str", [r"C:\new\table"], r"C:\new\table"),
        ("list[str]", ["a,b", "a, b,", '["a", "b"]', "['a', 'b']", "[a,b]", "'a,b'"], ["a", "b"]),
        ("list[str]", ["a", '"a"', "[a]"], ["a"]),
        ("list[str]", ["1,02", "[1,02]"], ["1", "02"]),
        ("list[str]", ["[1,2]"], ["1", "2"]),
        ("list[str]", ["127.0.0.1:1,127.0.0.1:2"], ["127.0.0.1:1", "127.0.0.1:2"]),
        ("list[str]", ["", "[]"], []),
        ("list[int]", ["1,-2", "[1, -2]", "(1, -2)"], [1, -2]),
        ("list[bool]", ["true,False", "[True, False]", "[1, 0]"], [True, False]),
        ("list[list[int]]", ["[[1], []]"], [[1], []]),
        ("dict[str, int?]", ['{"a": null}', "{'a': None}"], {"a": None}),
        ("any", ["no"], "no"),
        ("any", ["True", "true"], True),
        ("any", ["[1, 2]"], [1, 2]),
    ],
)
def test_a_value_is_read_by_its_type(value_of, type, spellings, value):
    for text in spellings:
        assert repr(value_of(type, "-D", f"p={text}")) == repr(value), text


@pytest.mark.parametrize(
    ("type", "define", "words"),
    [
        ("int", "p=1.5", "the parameter p takes int: 1.5 is not int"),
        ("int", "p=true", "true is not int"),
        ("int", "p=\u22121", "typographic dash"),
        ("float", "p=1,5", '"1,5" is not float'),
        ("bool", "p=maybe", '"maybe" is not bool'),
        ("str", "p=\u201ca\u201d", "curly quote"),
        ("list[str]", "p=[\u201ca\u201d, \u201cb\u201d]", "curly quote"),
        ("list[str]", "p=a\uff0cb", "fullwidth comma"),
        ("list[str]", 'p=["a", "b"', "neither valid JSON nor a list"),
        ("dict[str, int]", "p={a:1}", "in quotes for the shell"),
        ("any", "p=" + "[" * 100_000, "the parameter p takes any"),
        ("any", "p=[__import__('os')]", "is not valid JSON"),
        ("bool", "p", "write -D p=VALUE"),
        ("int", "P=1", "unknown parameter `P`\n  hint: did you mean `p`?"),
        ("int", "other=1", "the parameters are p"),
        ("any", "p=@absent.json", "cannot read absent.json"),
    ],
    ids=lambda text: text[:30],
)
def test_a_value_that_does_not_fit_is_refused(value_of, type, define, words):
    assert words in value_of(type, "-D", define)


def test_values_come_from_files_and_the_command_line_overrules_them(value_of):
    case = {"pipeline": "a", "params": {"p": [1]}, "about": "A case.", "caveats": []}
    Path("case.json").write_text(json.dumps(case))
    Path("value.json").write_text("[2, 3]", "utf-16")
    assert value_of("list[int]", "--params", "case.json") == [1]
    assert value_of("list[int]", "-D", "p=4", "--params", "case.json") == [4]
    assert value_of("list[int]", "-D", "p=@value.json") == [2, 3]
    Path("nan.json").write_text('{"p": NaN}')
    assert value_of("float", "--params", "nan.json") == "NaN"
    assert "the parameter `p` needs a value" in value_of("int")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{\n \u201cp\u201d: 1}", "p.json:2:2: error: this is not valid JSON|curly quote"),
        ("{'p': 1}", "double quotes"),
        ('{"p": 1,\n}', "no comma after the last item"),
        ('{"p": 1 // why\n}', "no comments"),
        ('{"p": True}', "true, false and null"),
        ('{"p": [1', "ends too soon"),
        ('{"p": 1, "p": 2}', 'gives "p" two values'),
        ('```json\n{"p": 1}\n```', "looks like Markdown"),
        ("[1]", "must hold a JSON object"),
        ("\n", "p.json is empty"),
        ("[" * 100_000, "nests too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_params_file_is_explained(value_of, text, words):
    Path("p.json").write_text(text, "utf-8")
    said = value_of("any", "--params", "p.json")
    assert all(part in said for part in words.split("|")), said


PADDLE, ONNX = ((EXAMPLES / name).read_bytes() for name in ("recommender/main.pdmodel", "mlp.onnx"))
PIR = b'{"base_code":{"magic":"pir","trainable":false,"version":1},"program":{"regions":[]}}'


@pytest.mark.parametrize(
    ("dialect", "name", "data", "words"),
    [
        ("paddle", "a.pdmodel", PADDLE[: len(PADDLE) // 2], "truncated"),
        ("onnx", "a.onnx", ONNX[: len(ONNX) // 2], "truncated|cut short"),
        ("plain", "a.graph", b"f(x, y) -> (z", "truncated"),
        ("paddle", "a.pdmodel", b"", "is empty"),
        ("onnx", "a.onnx", b"", "is empty"),
        ("plain", "a.graph", b"\n", "is empty"),
        ("paddle", "a.pdparams", b"\x80\x04\x95 a pickle", "holds weights, not a program"),
        ("paddle", "a.onnx", ONNX, "a program of the onnx dialect, but the rules are for paddle"),
        ("onnx", "a.pdmodel", PADDLE, "of the paddle dialect, but the rules are for onnx"),
        ("paddle", "a.pdmodel", ONNX, "`dialect onnx`"),
        ("onnx", "a.onnx", PADDLE, "it looks like a Paddle program"),
        ("onnx", "a.graph", b"dialect paddle\n", "paddle dialect"),
        ("paddle", "a.json", PIR, "is a Paddle 3 program"),
        ("paddle", "model/inference.json", PIR, "is a Paddle 3 program"),
        ("paddle", "a.pdmodel", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("onnx", "a.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("plain", "a.graph", "f(x, s=\u201ca\u201d)".encode(), "curly quote"),
        (
            "plain",
            "a.graph",
            "# é\nf(x)".encode("latin-1"),
            "a.graph:1:3: error: this is not UTF-8",
        ),
        ("plain", "a.graph", "f(x)".encode("utf-16-le"), "UTF-16 with no byte-order mark"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_that_is_no_such_model_is_named_for_what_it_is(run, dialect, name, data, words):
    Path("a.rule").write_text(f"dialect {dialect}")
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(data)
    Path(name).with_suffix(".pdiparams").touch()
    status, said = run("apply", "a.rule", Path(name).parts[0], "-o", "out")
    assert status == 2 and re.search(words, said), said
    assert not Path("out").exists()


def test_the_model_in_place_of_the_rules(run):
    status, said = run("apply", EXAMPLES / "mlp.onnx", "a.rule", "-o", "out")
    assert status == 2 and "a model's name may stand in the wrong place" in said


def test_the_output_may_be_the_input(run):
    shutil.copytree(EXAMPLES / "recommender", "model")
    before = {file: file.read_bytes() for file in Path("model").glob("*.*")}
    assert run("apply", "ps.async", "model", "-o", "model")[0] == 0
    assert Path("model/trainer/main.pdmodel").is_file()
    assert {file: file.read_bytes() for file in before} == before
    Path("a.rule").write_text("dialect plain\nrule r: f(x) => g(x)")
    Path("a.graph").write_text("f(x) -> (y)")
    assert run("apply", "a.rule", "a.graph", "-o", "a.graph") == (0, "")
    assert "g(x) -> (y)" in Path("a.graph").read_text()


@pytest.fixture
def with_plugin(run, monkeypatch):
    monkeypatch.setattr("rewrite.plugins._registered", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("a.rule").write_text("dialect plain\nrule r: f(x) => g(x, n=answer())")
    Path("a.graph").write_text("f(x) -> (y)")

    def with_plugin(text, *words):
        Path("mine.py").write_text(text)
        return run(*words, "--plugin", "mine.py")

    return with_plugin


def test_a_plugin_reaches_the_rules(run, with_plugin):
    assert run("check", "a.rule")[0] == 1
    text = "import math, rewrite\n@rewrite.function\ndef answer():\n    return math.isqrt(1764)\n"
    assert with_plugin(text, "check", "a.rule") == (0, "")
    assert with_plugin(text, "apply", "a.rule", "a.graph", "-o", "b.graph") == (0, "")
    assert "n=42" in Path("b.graph").read_text()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def f():\n    return 1 / 0\nf()", "mine.py:2:5: error|ZeroDivisionError"),
        ("\nx = = 1", "mine.py:2:1: error|SyntaxError"),
    ],
)
def test_a_plugin_that_fails_is_pointed_at(with_plugin, text, words):
    status, said = with_plugin(text, "check", "a.rule")
    assert status == 2 and all(part in said for part in words.split("|")), said
