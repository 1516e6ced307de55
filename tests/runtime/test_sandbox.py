import numpy as np
import pytest

from rewrite import RewriteError
from rewrite.runtime.base import Failure
from rewrite.runtime.sandbox import Sandbox

RUNTIME = """
import os

def run(program, inputs):
    print("noise")
    return [os.abort() if fed["x"].sum() < 0 else {"y": fed["x"] * 2} for fed in inputs]
"""


def test_a_crash_costs_only_the_run_that_caused_it(tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(RUNTIME)
    monkeypatch.syspath_prepend(tmp_path)
    sandbox = Sandbox("fragile", 30)
    try:
        first, crash, last = sandbox.run(b"", [{"x": np.array([n], np.int8)} for n in (1, -1, 3)])
    finally:
        sandbox.close()
    assert crash == Failure("the runtime crashed (SIGABRT)")
    assert (first["y"].tolist(), last["y"].tolist(), last["y"].dtype) == ([2], [6], np.int8)


def test_a_missing_runtime_is_named():
    sandbox = Sandbox("no_such_runtime", 30)
    with pytest.raises(RewriteError, match="needs `no_such_runtime`"):
        sandbox.run(b"", [{}])
    sandbox.close()
