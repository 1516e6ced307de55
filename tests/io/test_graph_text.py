from pathlib import Path

import numpy as np
import pytest

import rewrite
from rewrite.io.graph_printer import graph_text
from rewrite.io.programs import read_unit
from tests.support.toy import graph_of

ROOT = Path(__file__).parents[2]
EVERYTHING = (
    """format 1
dialect plain

input input: f32[batch, _, 3]
input "odd name"
state größe: i64[]
const w = f32[2](0.1, -inf)
const n = {"a": [1, none, true], 2: 1e-07}

""".rstrip()
    + """
var output: _[...]
f(input, _, "odd name", w, n, text="a \\"b\\"\\n\\u001b", it=opaque("Thing")) -> (t, _)
const(X: t, Y: [t, größe], body=block {
  input turn
  g(turn, t) -> (größe)
  output größe
}) -> (Out: output)
output output, t, t
"""
)


def test_every_form_reads_back_as_it_was_written():
    graph = graph_of(EVERYTHING)
    assert graph_text(graph, whole=True) == EVERYTHING.replace("var output: _[...]\n", "")
    assert graph.root.variables["w"].contents[0] == np.float32(0.1)


def test_bare_ops_are_a_program():
    root = graph_of("add(x, y) -> (s)\nneg(s) -> (z)").root
    assert [name for name, variable in root.variables.items() if variable.is_input] == ["x", "y"]
    assert [variable.name for variable in root.outputs()] == ["z"]


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    "path", ["tests/data/ps/sub_block/in/main.pdmodel", "examples/recommender", "examples/mlp.onnx"]
)
def test_the_text_of_any_dialect_reads_back(path, whole, tmp_path):
    text = graph_text(read_unit(ROOT / path, None, None, {}).graph, whole)
    (tmp_path / "it.graph").write_text(text)
    assert graph_text(read_unit(tmp_path / "it.graph", None, None, {}).graph, whole) == text
    assert len(rewrite.parse("dialect plain").apply(tmp_path / "it.graph").graph) > 3


@pytest.mark.parametrize(
    ("text", "message"),
    {
        "f(a) -> (b": "1:11: error: the text ends too soon",
        "f(a)\nb = f(a)": "2:3: error: unexpected `=`",
        "format 2": "unknown format 2",
        "f(a) -> (b) output c": "nothing makes the output c",
        "input a input a": "a is declared twice",
        "const w = f32[3](1, 2)": "this is no array of f32",
        "f(a, X: b)": "needs the name of its port",
        "f(k=" + "[" * 100 + "]" * 100 + ")": "nest too deeply",
    }.items(),
)
def test_bad_text_is_an_error(text, message):
    with pytest.raises(rewrite.RewriteError, match=message):
        graph_of(text)
