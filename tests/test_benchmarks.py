"""The benchmarks' workloads, at a small size and untimed, so that they keep working."""

import runpy
from pathlib import Path

import pytest

import rewrite

SHAPES = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/shapes.py"))["SHAPES"]


@pytest.mark.parametrize("name", SHAPES)
def test_a_hard_shape_gives_its_result(name):
    shape = SHAPES[name][0](20)
    is_shipped = " " not in shape.rules
    rules = (
        rewrite.load(shape.rules) if is_shipped else rewrite.parse(f"dialect plain\n{shape.rules}")
    )
    assert shape.is_right(rules.apply(shape.graph).graph)
