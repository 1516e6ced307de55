"""Whatever is worked out of symbols must hold for every size that they can have."""

from hypothesis import given, settings
from hypothesis import strategies as st

from rewrite.dialects.onnx import dims
from rewrite.ir.types import Symbol

A, B = Symbol("a"), Symbol("b")


def _broadcast(a, b):
    return None if min(a, b) < 0 or (a != b and 1 not in (a, b)) else b if a == 1 else a


#: Each function on plain numbers. None is where the op fails.
TRUTH = {
    dims.add: lambda a, b: a + b,
    dims.subtract: lambda a, b: a - b,
    dims.multiply: lambda a, b: a * b,
    dims.minimum: min,
    dims.maximum: max,
    dims.divide: lambda a, b: abs(a) // abs(b) * (-1 if a * b < 0 else 1) if b else None,
    dims.remainder: lambda a, b: a % b if b else None,
    dims.broadcast: _broadcast,
    dims.or_copied: lambda a, b: None if min(a, b) < 0 else a or b,
    dims.left_over: lambda a, b: None if a < 0 or b <= 0 or a % b else a // b,
}
TREES = st.recursive(
    st.sampled_from([A, B, A, B, 0, 1, 2, 3, -1]),
    lambda inner: st.tuples(st.sampled_from(list(TRUTH)), inner, inner),
    max_leaves=7,
)


def symbolic(tree):
    return tree[0](*map(symbolic, tree[1:])) if isinstance(tree, tuple) else tree


def actual(tree, sizes):
    if not isinstance(tree, tuple):
        return sizes.get(tree, tree)
    operands = [actual(each, sizes) for each in tree[1:]]
    return None if None in operands else TRUTH[tree[0]](*operands)


@settings(max_examples=600, derandomize=True, deadline=None)
@given(TREES, TREES)
def test_what_is_proven_holds_at_every_size(one, other):
    first, second = symbolic(one), symbolic(other)
    for sizes in ({A: a, B: b} for a in (0, 1, 2, 5) for b in (0, 1, 3)):
        x, y = actual(one, sizes), actual(other, sizes)
        if x is None or y is None:
            continue
        assert dims.substituted(first, sizes) in (x, None)
        assert dims.are_equal(first, second) in (x == y, None)
        assert x >= y or not dims.is_at_least(first, second)
        if min(x, y) > 0:
            assert dims.substituted(dims.if_positive([first, second])[0], sizes) in (x, None)


def test_equal_dims_have_one_form():
    assert dims.add(A, B) == dims.add(B, A)
    assert dims.subtract(dims.add(A, B), A) == B
    assert dims.left_over(dims.product([A, B, 64]), dims.multiply(A, 16)) == dims.multiply(B, 4)
    assert dims.broadcast(A, dims.minimum(A, 512)) == A
    assert dims.are_equal(A, B) is None
