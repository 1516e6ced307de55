import numpy as np
import pytest

from rewrite.runtime.compare import difference


def differs(before, after, dtype="float32", special=False):
    arrays = np.array(before, dtype), np.array(after, dtype)
    return difference(*arrays, rounding=0, types=True, special=special) is not None


@pytest.mark.parametrize(
    ("before", "after", "dtype", "expected"),
    [
        ([1000.0], [1000.001], "float32", False),
        ([1.0], [1.001], "float32", True),
        ([1.0], [1.001], "float16", False),
        ([2**53], [2**53 + 1], "int64", True),
        ([1.0, np.nan], [1.0, np.inf], "float32", False),
        ([np.nan], [1.0], "float32", True),
        ([1.0], [np.inf], "float32", True),
        ([1e30, 1.0, 1.0], [1e30, 1.0, 2.0], "float32", True),
        (["a"], ["b"], "object", True),
    ],
)
def test_rounding_is_no_difference(before, after, dtype, expected):
    assert differs(before, after, dtype) is expected


def test_special_values_are_told_apart_on_request():
    assert differs([np.nan], [np.inf], special=True)
    assert not differs([np.nan, np.inf], [np.nan, np.inf], special=True)


def test_shapes_and_dtypes_count():
    ones = np.ones(1, np.float32)
    assert "shape was [1], and is now []" in difference(ones, ones[0], 0, True, False).message
    assert "now f64" in difference(ones, np.ones(1), 0, True, False).message
