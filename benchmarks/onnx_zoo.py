"""Small exports of real architectures, and the optimizers that work on them.

    onnx_zoo.py make FOLDER
    onnx_zoo.py rewrite|onnxscript|onnxslim FOLDER

An optimizer prints, as JSON, its CPU seconds from file to file and the nodes that it leaves, for
each model. Ours must also keep each model's outputs in onnxruntime.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

LAYERS = dict(hidden_size=64, num_hidden_layers=2, num_attention_heads=4, intermediate_size=128)
TEXT = LAYERS | dict(vocab_size=100, use_cache=False, bos_token_id=0, eos_token_id=2)
#: The class in transformers, and its configuration.
MODELS: dict[str, dict[str, Any]] = {
    "BertModel": TEXT,
    "GPT2LMHeadModel": TEXT,
    "LlamaForCausalLM": TEXT | dict(num_key_value_heads=2),
    "T5EncoderModel": dict(vocab_size=100, d_model=64, d_kv=16, d_ff=128, num_layers=2),
    "ViTModel": LAYERS | dict(image_size=64),
    "SwinModel": dict(image_size=64, embed_dim=16, depths=[2, 1], num_heads=[2, 4], window_size=4),
    "ConvNextModel": dict(num_stages=2, hidden_sizes=[16, 32], depths=[1, 1]),
    "ResNetModel": dict(embedding_size=16, hidden_sizes=[32, 64], depths=[1, 1]),
}


def feeds(name: str, batch: int, length: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    if "vocab_size" not in MODELS[name]:
        return {"pixel_values": random.standard_normal((batch, 3, 64, 64), np.float32)}
    mask = np.arange(length) < length - np.arange(batch)[:, None]
    return {"input_ids": random.integers(3, 100, mask.shape), "attention_mask": mask.astype(int)}


def export(name: str, folder: Path) -> None:
    import torch
    import transformers

    class Positional(torch.nn.Module):
        def __init__(self, model: Any) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: Any) -> Any:
            return self.model(**dict(zip(fed, inputs, strict=True)))[0]

    torch.manual_seed(0)
    kind, fed = getattr(transformers, name), feeds(name, 2, 7)
    model = Positional(kind(kind.config_class(**MODELS[name]))).eval()
    axes = {
        key: dict(enumerate(["batch", "length"][: 1 + (x.ndim == 2)])) for key, x in fed.items()
    }
    ways = {
        "script": dict(dynamo=False, opset_version=14, dynamic_axes=axes),
        "dynamo": dict(optimize=False, opset_version=18, dynamic_shapes=(tuple(axes.values()),)),
    }
    for way, options in ways.items():
        inputs, path = tuple(map(torch.from_numpy, fed.values())), folder / f"{name}.{way}.onnx"
        with torch.no_grad():
            torch.onnx.export(
                model, inputs, path, input_names=[*fed], external_data=False, **options
            )


def optimizer(tool: str) -> Callable[[Path, Path], None]:
    if tool == "rewrite":
        import rewrite

        rules = rewrite.load("onnx.optimize")
        return lambda source, out: rules.apply(source).save(out)
    import onnxscript.optimizer
    import onnxslim

    optimize = onnxslim.slim if tool == "onnxslim" else onnxscript.optimizer.optimize
    return lambda source, out: onnx.save(optimize(onnx.load(source)), out)


def agree(source: Path, out: Path) -> bool:
    import onnxruntime

    fed = feeds(source.name.partition(".")[0], 3, 11)
    before, after = (onnxruntime.InferenceSession(path).run(None, fed)[0] for path in (source, out))
    return bool(abs(before - after).max() <= 1e-4 * abs(before).max())


def measure(tool: str, folder: Path) -> dict[str, Any]:
    optimize, sources = optimizer(tool), sorted(folder.glob("*.onnx"))
    out = folder / "out" / "model.onnx"
    out.parent.mkdir(exist_ok=True)
    optimize(sources[0], out)  # The first call imports much.
    found: dict[str, Any] = {"seconds": [], "nodes": [], "ok": True}
    for source in sources:
        start = time.process_time()
        optimize(source, out)
        found["seconds"].append(time.process_time() - start)
        found["nodes"].append(len(onnx.load(out).graph.node))
        found["ok"] &= tool != "rewrite" or agree(source, out)
    return found | {"total_s": sum(found["seconds"])}


if __name__ == "__main__":
    if sys.argv[1] == "make":
        for each in MODELS:
            export(each, Path(sys.argv[2]))
    else:
        print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]))))
