import onnx
import pytest

import rewrite
from rewrite.cli import main
from rewrite.dialects.onnx import Onnx
from tests.support.onnx_models import model


@pytest.fixture
def differences(tmp_path):
    def compare(*bodies, inputs="float[n, 3] x"):
        paths = tmp_path / "before.onnx", tmp_path / "after.onnx"
        for path, body in zip(paths, bodies, strict=True):
            text = f"({inputs}) => (y) {{ {body} }}"
            onnx.save(model(text, imports=', "local" : 1', w=(2, 3)), path)
        return Onnx().differences(*paths)

    return compare


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(x)", "elements differ"),
        ("y = Transpose(x)", "is now [3, "),
        ("y = Cast<to = 11>(x)", "is now f64"),
        ("y = Add(x, w)", "y: "),
        ("y = local.Unknown(x)", "does not load the result"),
    ],
)
def test_a_difference_is_reported(differences, body, message):
    assert message in differences("y = Identity(x)", body)[0]


def test_rounding_is_no_difference(differences):
    assert differences("y = Sigmoid(x)", "a = Sigmoid(x) b = Log(a) y = Exp(b)") == []


def test_an_input_with_a_default_is_varied(differences):
    fixed = "y = Constant<value = float[2, 3] {%s}>()"
    stored = onnx.numpy_helper.to_array(model("() => () {}", w=(2, 3)).graph.initializer[0])
    numbers = ", ".join(map(str, stored.flat))
    assert differences("y = Identity(w)", fixed % numbers, inputs="float[2, 3] w")


def test_indices_shrink_until_the_model_takes_them(differences):
    assert differences("y = Gather(w, x)", "y = Gather(w, x)", inputs="int64[9] x") == []


def test_random_outputs_are_compared_by_type(differences):
    assert differences("y = RandomNormalLike(x)", "y = RandomUniformLike(x)") == []


def test_a_model_that_does_not_run_cannot_be_verified(differences):
    with pytest.raises(rewrite.RewriteError, match="cannot verify"):
        differences("y = local.Unknown(x)", "y = Identity(x)")


def test_the_inputs_that_do_run_are_compared(differences):
    bodies = (f"t = OptionalGetElement(x) u = Add(t, w) y = {op}(u)" for op in ("Neg", "Abs"))
    assert differences(*bodies, inputs="optional(float[3]) x")


def verified(tmp_path, capsys, text):
    body = "t = Neg(x) u = Neg(t) v = Exp(u) w = Abs(v) y = Relu(w)"
    onnx.save(model(f"(float[n, 3] x) => (float[n, 3] y) {{ {body} }}"), tmp_path / "in.onnx")
    (tmp_path / "r.rule").write_text(f"dialect onnx\n{text}")
    files = [str(tmp_path / name) for name in ("r.rule", "in.onnx", "out.onnx", "page.html")]
    code = main(["apply", *files[:2], "-o", files[2], "--verify", "--html", files[3]])
    return code, "".join(capsys.readouterr())


def test_the_first_rule_that_changes_the_outputs_is_named(tmp_path, capsys):
    text = (
        "rule twice: Neg(Neg(x)) => x\nrule wrong: Exp(x) => Cosh(x)\n"
        "rule last: Relu(Abs(x)) => Abs(x)"
    )
    code, said = verified(tmp_path, capsys, text)
    assert code == 1
    assert "it first differs after `wrong`, firing 2 of 3" in said


RENAME = """rule r {
  set value("x").shape = [4, 3]
  set value("x").name = "a"
  set value("y").name = "b"
  set value("t").is_output = true
}
"""


def test_a_new_interface_is_followed(tmp_path, capsys):
    code, said = verified(tmp_path, capsys, RENAME)
    assert code == 0
    assert "not compared, as only one of the two has it: t" in said


def test_a_fault_is_found_behind_a_new_interface(tmp_path, capsys):
    code, said = verified(tmp_path, capsys, RENAME + "rule wrong: Exp(x) => Cosh(x)")
    assert (code, "after `wrong`" in said) == (1, True)
