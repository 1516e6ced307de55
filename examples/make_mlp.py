"""Writes mlp.onnx: two dense layers, with the clutter that an exporter leaves."""

from pathlib import Path

import numpy as np
import onnx

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 18]>
    mlp (float[batch, 8] x) => (float[batch, 4] y) {
        product = MatMul(x, w1)
        hidden = Add(product, b1)
        ["hidden/relu"] active = Relu(hidden)
        kept = Identity(active)
        turned = Transpose<perm = [1, 0]>(w2)
        scores = MatMul(kept, turned)
        logits = Add(scores, b2)
        y = Softmax(logits)
    }
""")
random = np.random.default_rng(0)
for name, shape in {"w1": (8, 16), "b1": (16,), "w2": (4, 16), "b2": (4,)}.items():
    weight = random.normal(size=shape).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
onnx.checker.check_model(model, full_check=True)
onnx.save(model, Path(__file__).with_name("mlp.onnx"))
