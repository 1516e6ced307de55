"""Short runs of the sweep and the fuzzer. docs/contributing.md says how to run them in full."""

from collections import Counter

import pytest

from rewrite.dialects.onnx import disputes
from tests.support import onnx_fuzz
from tests.support.onnx_sweep import forms, sweep

OPS = sorted({op for op, _ in forms()})


@pytest.mark.parametrize("share", range(4))
def test_shapes_values_and_raised_opsets_agree_with_onnxruntime(share):
    ran = Counter()
    assert list(sweep(1, OPS[share::4], tally=ran)) == []
    assert len(ran) > 80


@pytest.mark.parametrize("op", ["ConvTranspose", "Einsum", "MaxPool", "Slice"])
def test_the_sweep_finds_what_is_disputed(op, monkeypatch):
    monkeypatch.delitem(disputes.DISPUTES, op)
    assert next(sweep(40, [op]))[0] == "shape"


def test_the_pipeline_keeps_the_results_of_grown_models():
    fired = Counter()
    assert [fault for seed in range(150) for fault in onnx_fuzz.faults(seed, fired)] == []
    assert len(fired) > 55
