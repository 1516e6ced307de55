"""Each case is a model, and the ops that `torch.simplify` leaves. Both are run and compared."""

from functools import cache

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import rewrite
from tests.support.torch_programs import differences, exported, matrices, op_types


@cache
def simplifier():
    return rewrite.load("torch.simplify")


def left(model, inputs, **params):
    before = exported(model, inputs)
    after = simplifier().apply(before, params).program
    assert differences(before, after, inputs, 1e-4) == []
    assert "fired" not in [event.kind for event in simplifier().apply(after, params).log]
    return " ".join(op_types(after))


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda x: x.sin() * x.sin(), "sin mul"),
        (lambda x: (x.cos(), x.exp())[1], "exp"),
        (lambda x: F.dropout(x.sin() * 1 + 0, training=False).float().clone().exp(), "sin exp"),
        (lambda x: x.view(2, 8).unsqueeze(0).flatten().exp(), "reshape exp"),
        (lambda x: x.t().permute(1, 0)[:].exp(), "exp"),
        (lambda x: x.clone().add_(1), "clone add_"),
        (lambda x: x.t().contiguous().view(16), "t contiguous view"),
        (lambda x: torch.rand_like(x) - torch.rand_like(x), "rand_like rand_like sub"),
    ],
)
def test_needless_ops_go(function, wanted):
    assert left(function, matrices(1)) == wanted


def convolution(**options):
    model = nn.Sequential(nn.Conv2d(4, 6, 3, groups=2, **options), nn.BatchNorm2d(6), nn.ReLU(True))
    for tensor in (model[1].weight, model[1].bias, model[1].running_mean, model[1].running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    return model


def test_a_batch_norm_goes_into_its_convolution_only_for_inference():
    image = (torch.randn(2, 4, 5, 5),)
    assert left(convolution().eval(), image) == "conv2d relu_"
    assert left(convolution(bias=False, padding="same").eval(), image) == "conv2d relu_"
    assert "batch_norm" in left(convolution().train(), image)
    assert "batch_norm" in left(convolution().eval(), image, frozen=False)


class Attention(nn.Module):
    def __init__(self, masked):
        super().__init__()
        self.masked = masked
        self.q, self.k, self.v = (nn.Linear(8, 8, bias=each) for each in (True, False, True))

    def forward(self, x, mask):
        q, k, v = (f(x).view(2, 3, 2, 4).transpose(1, 2) for f in (self.q, self.k, self.v))
        return self.masked(q @ k.transpose(-1, -2) / 2, mask).softmax(-1) @ v


@pytest.mark.parametrize(
    "masked",
    [
        lambda scores, mask: scores,
        lambda scores, mask: scores + mask * -1e9,
        lambda scores, mask: scores.masked_fill(mask, -1e9),
        lambda scores, mask: scores.masked_fill(mask[:1], float("-inf")),
    ],
)
def test_linears_and_attention_are_fused(masked):
    mask = torch.tensor([[False, True, False], [True] * 3]).view(2, 1, 1, 3)
    found = left(Attention(masked), (torch.randn(2, 3, 8), mask)).split()
    assert (found.count("linear"), found.count("scaled_dot_product_attention")) == (1, 1)
    assert "softmax" not in found


def test_a_fill_that_hides_nothing_is_no_mask():
    model = Attention(lambda scores, mask: scores.masked_fill(mask, -1.0))
    assert "softmax" in left(model, (torch.randn(2, 3, 8), torch.eye(3, dtype=torch.bool)))
