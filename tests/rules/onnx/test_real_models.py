from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from rewrite.dialects.onnx.session import Session
from tests.support.onnx_models import census, optimizer

LIGHT = sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/light_*.onnx"))


def with_weights(path, side_file):
    """As shipped, every weight is one number over and over, and an input too."""
    made, random = onnx.load(path), np.random.default_rng(0)
    graph = made.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes, inputs = list(graph.node), [each for each in graph.input if each.name not in stored]
    del graph.node[:], graph.input[:]
    graph.input.extend(inputs)
    for node in nodes:
        if node.op_type != "ConstantOfShape":
            graph.node.append(node)
            continue
        shape = stored[node.input[0]]
        # A prime number of draws, repeated, is as good as a hundred million and much quicker.
        numbers = random.uniform(-1, 1, min(shape.prod(), 100_003)).astype(np.float32)
        numbers = numbers / 4 + 0.75 if len(shape) == 1 else numbers * (3 / shape[1:].prod()) ** 0.5
        weight = np.resize(numbers.astype(np.float32), shape)
        tensor = graph.initializer.add(name=node.output[0], dims=shape, data_type=TensorProto.FLOAT)
        if weight.size < 1 << 20:
            tensor.raw_data = weight.tobytes()
            continue
        with side_file.open("ab") as file:  # Protobuf would copy these many times over.
            place = {"location": side_file.name, "offset": file.tell(), "length": weight.nbytes}
            file.write(weight)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
    made.ir_version = 4
    return made


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_the_light_networks(path, tmp_path):
    before = with_weights(path, tmp_path / "in.data")
    paths = tmp_path / "in.onnx", tmp_path / "out.onnx"
    (image,), count = before.graph.input, len(before.graph.node)
    onnx.save(before, paths[0])
    result = optimizer().apply(paths[0])
    result.save(paths[1])
    assert len(result.graph) < count or "zfnet" in path.stem
    onnx.checker.check_model(paths[1], full_check=True)
    shape = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
    feeds = {image.name: np.random.default_rng(1).normal(size=shape).astype(np.float32)}
    (wanted,), (got,) = (Session(each).run(feeds) for each in paths)
    for each in tmp_path.iterdir():
        each.unlink()
    assert np.ptp(wanted) > 0
    np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-5 * np.abs(wanted).max())


@pytest.fixture(scope="module")
def minilm():
    hub = pytest.importorskip("huggingface_hub")
    try:
        return Path(hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    except Exception as error:
        pytest.skip(f"MiniLM cannot be downloaded: {error}")


@pytest.mark.parametrize(("params", "most"), [({}, 322), ({"opset": 23}, 129)])
def test_minilm(minilm, params, most):
    after = optimizer().apply(minilm, params).program
    assert census(after).total() <= most
    assert {node.domain for node in after.graph.node} == {""}
    old, new, random = Session(minilm), Session(after), np.random.default_rng(0)
    for lengths in ([1], [1, 1], [9], [5, 1, 12], [33, 20]):
        mask = (np.arange(max(lengths)) < np.c_[lengths]).astype(np.int64)
        ids = random.integers(1000, 30000, mask.shape) * mask
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}
        np.testing.assert_allclose(new.run(feeds)[0], old.run(feeds)[0], atol=1e-4, rtol=0)
