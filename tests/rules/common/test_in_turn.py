import networkx as nx
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import parser

import rewrite
from rewrite.cli import main
from rewrite.dialects.plain import Plain

MODEL = """<ir_version: 8, opset_import: ["": 17]>
g (float[N, 2] x, bool c) => (float[N, 2] y, float[N, 2] early) <float[2] w = {1, 2}> {
  k = Neg(w)
  a = Mul(x, k)
  early = Abs(a)
  b = Exp(early)
  d = Add(b, w)
  e = If(c) <then_branch = t () => (float[N, 2] p) { p = Add(a, k) },
             else_branch = f () => (float[N, 2] q) { q = Sub(d, x) }>
  y = Mul(e, d)
}"""


def outputs_of(model, known):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    found = session.run(None, {each.name: known[each.name] for each in session.get_inputs()})
    return dict(zip([each.name for each in session.get_outputs()], found, strict=True))


@pytest.mark.parametrize("branch", [True, False])
def test_an_onnx_models_parts_give_its_outputs(branch, tmp_path):
    model, fed = parser.parse_model(MODEL), {"x": np.ones((3, 2), "f"), "c": np.array(branch)}
    result = rewrite.load("onnx.split").apply(model, {"cuts": ["b", "d"]})
    found, last = {}, {}
    for part in result.parts.values():
        onnx.checker.check_model(part, full_check=True)
        found |= (last := outputs_of(part, fed | last))  # Only the part before hands values on.
    assert list(result.parts) == ["part0", "part1", "part2"] and "k" not in found
    for name, wanted in outputs_of(model, fed).items():
        np.testing.assert_array_equal(found[name], wanted)
    result.save(tmp_path / "out")
    assert main(["check-parts", str(tmp_path / "out")]) == 0


@pytest.mark.parametrize(
    ("cuts", "words"),
    [
        (["d", "b"], "give each cut once, in order"),
        (["b", "b"], "give each cut once"),
        (["x"], "no node of the main graph makes x"),
        (["y"], "nothing is left behind y"),
        ([], "names no value"),
    ],
)
def test_a_bad_cut_is_refused(cuts, words):
    with pytest.raises(rewrite.RewriteError, match=words):
        rewrite.load("onnx.split").apply(parser.parse_model(MODEL), {"cuts": cuts})


class Sums(Plain):
    pass


Sums.op("add")(lambda *xs: sum(xs))


def test_a_networkx_graph_splits_by_an_attribute_as_its_text_does():
    graph = nx.DiGraph([("x", "a"), ("a", "b"), ("b", "y"), ("a", "y")])
    for stage, node in enumerate("aby"):
        graph.nodes[node].update(op="add", worker=stage)
    text = "add(x, worker=0) -> (a) add(a, worker=1) -> (b) add(b, a, worker=2) -> (y)"
    rules = rewrite.load("plain.split", dialect=Sums)
    for program in (graph, rewrite.parse_graph(text, dialect=Sums)):
        result, values = rules.apply(program, {"by": "worker"}), {"x": 3}
        outputs = []
        for name in result.parts:
            values = Sums().run(result.part(name).graph, values)
            outputs.append(sorted(values))
        assert outputs == [["a"], ["a", "b"], ["y"]] and values == {"y": 6}


@pytest.mark.parametrize(
    ("one", "other", "words"),
    [
        ("f(x) -> (a) g(a) -> (b)", "h(a) -> (y)", "two reads a, which one does not put out"),
        ("f(x) -> (a)", "var lost h(a, lost) -> (y)", "which no part puts out"),
        ("f(b) -> (a)", "h(a) -> (b)", "wait for each other"),
        ("var a: f32[2] f(x) -> (a)", "input a: f32[3] h(a) -> (y)", "another type"),
    ],
)
def test_check_parts_finds_a_broken_hand_over(one, other, words, tmp_path, capsys):
    for name, text in (("one", one), ("two", other)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "main.graph").write_text(text)
    assert main(["check-parts", str(tmp_path)]) == 1
    assert words in capsys.readouterr().out
