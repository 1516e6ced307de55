import onnx
import pytest

import rewrite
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
