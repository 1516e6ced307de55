from functools import partial

import pytest
import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW
from torch.utils.checkpoint import checkpoint

import rewrite
from rewrite import RewriteError
from rewrite.dialects.torch import capture_step
from tests.support.torch_training import Ranker, Seer, Tagger, batch_of, built, sgd, train_alone

OPTIMIZERS = [
    partial(SGD, lr=0.1, maximize=True),
    partial(SGD, lr=0.1, momentum=0.9, dampening=0.3, weight_decay=0.1),
    partial(SGD, lr=0.1, momentum=0.9, nesterov=True),
    partial(Adam, lr=0.1, amsgrad=True, weight_decay=0.1, betas=(0.8, 0.5)),
    partial(Adam, lr=torch.tensor(0.125).double(), weight_decay=0.1, decoupled_weight_decay=True),
    partial(AdamW, lr=0.1, maximize=True, foreach=True),
]


@pytest.mark.parametrize("warm", [0, 1])
@pytest.mark.parametrize("make", OPTIMIZERS)
def test_a_step_does_what_the_optimizer_does(make, warm):
    model = built(Ranker)
    optimizer, batches = make(model.parameters()), [batch_of(model, 4, n) for n in range(4)]
    if warm:
        train_alone(model, optimizer, batches[:1])
    step = capture_step(model, optimizer, batches[0], max_grad_norm=0.5).module()
    losses = torch.stack([step(*batch)[0] for batch in batches])
    wanted = train_alone(model, optimizer, batches, clip=0.5)
    state = {key: step.state_dict()[key] for key in model.state_dict()}
    torch.testing.assert_close(
        (losses, state), (wanted, dict(model.state_dict())), rtol=0, atol=1e-7
    )


def test_the_labels_survive_a_file(tmp_path):
    model = built(Tagger)
    torch.export.save(capture_step(model, sgd(model), batch_of(model, 2)), tmp_path / "step.pt2")
    ops = list(rewrite.parse("dialect torch").apply(tmp_path / "step.pt2").graph)
    modules = {op.attr("seq"): op.attr("module") for op in ops if op.attr("role") == "forward"}
    backward = [op for op in ops if op.attr("role") == "backward" and "mm" in op.type]
    assert backward and all(op.attr("module") == modules[op.attr("seq")] != "" for op in backward)
    trained = {key for key, x in model.named_parameters() if x.requires_grad and "spare" not in key}
    assert {op.attr("grad_of") for op in ops} == {None, *trained}


def test_the_model_is_left_as_it_was():
    model = built(Seer)
    before = {key: x.clone() for key, x in model.state_dict().items()}
    capture_step(model, sgd(model), batch := batch_of(model, 2)).module()(*batch)
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)
    assert model(*batch).requires_grad


class With(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.layer = function, nn.Linear(2, 2)
        self.table = nn.Embedding(2, 2, sparse=True)
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x):
        return self.function(self, x)


def plain(self, x):
    return self.layer(x).sum()


def assigning(self, x):
    self.seen = self.seen + 1
    return plain(self, x)


def recomputing(self, x):
    return checkpoint(lambda x: nn.functional.dropout(self.layer(x)), x, use_reentrant=False).sum()


@pytest.mark.parametrize(
    ("function", "optimizer", "cause"),
    [
        (plain, torch.optim.RMSprop, "the optimizer RMSprop cannot be captured"),
        (plain, partial(SGD, differentiable=True), "`differentiable`"),
        (plain, lambda _: SGD(nn.Linear(1, 1).parameters()), "a parameter that the model does not"),
        (lambda self, x: self.layer(x), SGD, "must return its mean loss"),
        (lambda self, x: plain(self, x if x.sum() > 0 else -x), SGD, "traced at .*test_capture.py"),
        (lambda self, x: self.table(x.long()).sum(), SGD, "table.weight is sparse"),
        (assigning, SGD, "assigns a new tensor to seen"),
        (recomputing, SGD, "draws random numbers"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(function, optimizer, cause):
    model = With(function)
    with pytest.raises(RewriteError, match=cause):
        capture_step(model, optimizer(model.parameters()), [torch.ones(3, 2)])
