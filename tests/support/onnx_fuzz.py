"""Grows small models from the motifs that `onnx.optimize` looks for, and checks its results.

    python -m tests.support.onnx_fuzz [SEEDS [FIRST]]

A model has dynamic dims. It runs in onnxruntime at several sizes, empty ones too, before and after
the pipeline, with and without `opset=23`.
"""

import re
import sys
from collections import Counter

import numpy as np
import onnx
from onnx import TensorProto, helper

import rewrite
from rewrite.runtime.base import Failure
from tests.support.onnx_builder import Model
from tests.support.onnx_models import optimizer
from tests.support.onnx_motifs import MOTIFS
from tests.support.onnx_sweep import run

#: The sizes of the dims b and s. A dim that is alike in the first two is taken to be fixed.
SIZES = [(2, 3), (3, 5), (1, 1), (1, 4), (4, 1), (0, 2), (2, 0)]
#: The manual states this limit: onnxruntime's Attention fails on an empty batch or sequence.
EMPTY_ATTENTION = "running Attention node.* must be greater than 0"


def grown(seed):
    m = Model(seed)
    for dims in m.random.sample([["b", "s", 4], ["b", 4], ["s", "b"], [2, 3, 4], ["b", 1, 6]], 2):
        m.pool[m.input(dims)] = [dim if isinstance(dim, int) else None for dim in dims]
    first_sizes = {}
    for _ in range(m.random.randint(3, 9)):
        before = m.nodes[:], m.constants[:], dict(m.inputs)
        x = m.pick([*m.pool, *[*m.pool][-1:] * 4])
        y = m.pick(MOTIFS)(m, x, m.pool[x])
        model = m.proto([onnx.ValueInfoProto(name=y)])
        runs = run(model, *(m.feeds(*sizes) for sizes in SIZES[:2]))
        if any(isinstance(each, Failure) for each in runs) or runs[0][y].ndim != runs[1][y].ndim:
            m.nodes, m.constants, m.inputs = before
            continue
        first_sizes[y] = runs[0][y].shape
        m.pool[y] = [
            a if a == b else None for a, b in zip(*(r[y].shape for r in runs), strict=True)
        ]
    made = [name for name in m.pool if name in first_sizes]
    names = [name for name in made if name == made[-1] or m.chance(0.4)]
    model = m.proto(
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
    )
    if m.chance(0.3):  # As if it had been exported at one size, and made dynamic later.
        for name in made:
            info = helper.make_tensor_value_info(name, TensorProto.FLOAT, first_sizes[name])
            model.graph.value_info.extend([info] * (name not in names))
    return model, [m.feeds(*sizes) for sizes in SIZES]


def _difference(wanted, got):
    if isinstance(got, Failure):
        return None if re.search(EMPTY_ATTENTION, got.message) else got.message
    for name, array in wanted.items():
        if got[name].shape != array.shape:
            return f"{name} has the shape {got[name].shape}, not {array.shape}"
        scale = np.abs(array[np.isfinite(array)]).max(initial=1)
        if not np.allclose(got[name], array, 1e-3, 1e-4 * scale, equal_nan=True):
            return f"{name} has other numbers"
    return None


def faults(seed, fired=None):
    model, feeds = grown(seed)
    truth = run(model, *feeds) if model.graph.output else []
    for params in ({}, {"opset": 23})[: 2 if model.opset_import[0].version < 23 else 1]:
        try:
            result = optimizer().apply(model, params)
        except rewrite.RewriteError as error:
            yield f"seed {seed} {params}: {error}"
            continue
        warned = any("If(" in event.reason for event in result.log if event.kind == "warning")
        if fired is not None:
            fired.update(event.rule for event in result.log if event.kind == "fired")
        for sizes, wanted, got in zip(SIZES, truth, run(result.program, *feeds), strict=False):
            if warned and isinstance(got, Failure) and re.search(r"\(If\)|If node", got.message):
                continue
            if not isinstance(wanted, Failure) and (words := _difference(wanted, got)):
                yield f"seed {seed} {params} at {sizes}: {words}"
                break


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), 0, 0)[:2]
    tally, found = Counter(), 0
    for each in range(first, first + (count or 5000)):
        for fault in faults(each, tally):
            found += 1
            print(fault, flush=True)
    print(f"{found} faults; {tally.total():,} firings of {len(tally)} rules: {dict(tally)}")
    sys.exit(bool(found))
