"""Models to distribute, and jobs of forked ranks that train them on Gloo."""

import os
from datetime import timedelta
from functools import partial
from pkgutil import resolve_name

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

import rewrite
from rewrite.dialects.torch import capture_step
from rewrite.runtime.forks import run_together
from rewrite.runtime.sandbox import sandbox

SECONDS = 120


class Layer(nn.Module):
    """Attention with two key heads for four query heads, and a gated feed-forward."""

    def __init__(self, dropout):
        super().__init__()
        self.norm, self.drop = nn.LayerNorm(8), nn.Dropout(dropout)
        self.q, self.k, self.v = nn.Linear(8, 8), nn.Linear(8, 4), nn.Linear(8, 4)
        self.o, self.gate, self.up = nn.Linear(8, 8), nn.Linear(8, 12), nn.Linear(8, 12)
        self.down = nn.Linear(12, 8)

    def forward(self, x, mask):
        heads = (
            f(self.norm(x)).unflatten(-1, (-1, 2)).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        mixed = F.scaled_dot_product_attention(*heads, attn_mask=mask, enable_gqa=True)
        x = x + self.o(mixed.transpose(1, 2).flatten(2))
        y = self.down(self.drop(F.silu(self.gate(x)) * self.up(x)))
        y += x
        return y


class Tagger(nn.Module):
    """A tied weight, a value that skips the layers, and state that is frozen or never read."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.words = nn.Embedding(11, 8)
        self.layers = nn.ModuleList(Layer(dropout) for _ in range(2))
        self.scale = nn.Parameter(torch.tensor(0.7))
        self.head, self.spare = nn.Linear(8, 11), nn.Linear(2, 2)
        self.head.weight = self.words.weight
        self.layers[0].norm.requires_grad_(False)

    def forward(self, ids, tags):
        x = first = self.words(ids)
        mask = ((ids > 0) | torch.tensor([True, False, False]))[:, None, None, :]
        for layer in self.layers:
            x = layer(x, mask)
        logits = self.head(self.head.bias[:8] + x * self.scale + first)
        return F.cross_entropy(logits.transpose(1, 2), tags)

    def batch(self, rows):
        return torch.randint(11, (rows, 3)), torch.randint(11, (rows, 3))


class Ranker(nn.Module):
    """One lookup decides the ids of another. A table has fewer rows than there are ranks."""

    def __init__(self):
        super().__init__()
        self.user, self.item = nn.Embedding(7, 3, padding_idx=5), nn.Embedding(10, 3)
        self.kind, self.out = nn.Embedding(2, 5), nn.Linear(11, 1)

    def forward(self, users, items, liked):
        user = self.user(users)
        user *= 2
        seen = self.item(items[:, 1:]).mean(1) * self.item(items[:, 0])
        kind = self.kind((user[:, 0] > 0).int())
        return F.mse_loss(self.out(torch.cat([user, seen, kind], 1))[:, 0], liked)

    def batch(self, rows):
        return torch.randint(7, (rows,)), torch.randint(10, (rows, 4)), torch.rand(rows)


class Seer(nn.Module):
    """It writes its buffers and its activations in place."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4))
        self.second = nn.Sequential(nn.ReLU(inplace=True), nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4))
        self.head = nn.Linear(4, 3)

    def forward(self, images, labels):
        return F.cross_entropy(self.head(self.second(self.first(images)).mean((2, 3))), labels)

    def batch(self, rows):
        return torch.randn(rows, 2, 4, 4), torch.randint(3, (rows,))


def built(kind, **settings):
    torch.manual_seed(0)
    return kind(**settings).double()


def batch_of(model, rows, seed=0):
    torch.manual_seed(1 + seed)
    return [x.double() if x.is_floating_point() else x for x in model.batch(rows)]


def adamw(model):
    weights = list(model.parameters())
    groups = [{"params": weights[::2], "lr": 0.03}, {"params": weights[1::2], "weight_decay": 0}]
    return torch.optim.AdamW(groups, lr=0.01, weight_decay=0.1, eps=1e-6)


def sgd(model, **options):
    return torch.optim.SGD(model.parameters(), lr=0.1, **options)


def momentum(model):
    return sgd(model, momentum=0.9, weight_decay=0.1)


def train_alone(model, optimizer, batches, clip=None, decay=1.0):
    """With no graph. Returns the losses."""
    scheduler, losses = torch.optim.lr_scheduler.ExponentialLR(optimizer, decay), []
    for batch in batches:
        optimizer.zero_grad()
        loss = model(*batch)
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
        scheduler.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def distributed(pipeline, params, model, optimizer=sgd, rows=2, clip=None):
    step = capture_step(model, optimizer(model), batch_of(model, rows), max_grad_norm=clip)
    rules = rewrite.load(pipeline) if isinstance(pipeline, str) else pipeline
    return rules.apply(step, params)


def on_ranks(function, size, folder):
    """Calls a function of a test module on each rank, in the folder. Returns what each gave."""
    name = f"{function.__module__}:{function.__name__}"
    failure = sandbox(__name__, 0).call("run", name, size, str(folder))
    assert failure is None, failure
    return [torch.load(folder / f"result{rank}.pt") for rank in range(size)]


def run(name, size, folder):
    os.chdir(folder)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.optim.SGD([torch.ones(1)])  # It imports much, which each rank would do again.
    function, store = resolve_name(name), f"store{len(os.listdir())}"
    roles = {f"rank{at}": partial(_work, function, at, size, store) for at in range(size)}
    return run_together(roles, SECONDS, repr)


def _work(function, rank, size, store):
    limit = timedelta(seconds=SECONDS)
    dist.init_process_group("gloo", None, limit, size, rank, dist.FileStore(store, size))
    torch.save(function(), f"result{rank}.pt")
    dist.barrier()
    dist.destroy_process_group()
