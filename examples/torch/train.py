"""Trains a small transformer to count, in two pipeline stages.

torchrun --nproc-per-node 2 train.py
"""

import torch
import torch.distributed as dist
from torch import nn

import rewrite
from rewrite.dialects.torch import capture_step, load_rank


class Transformer(nn.Module):
    def __init__(self, words=16, width=32):
        super().__init__()
        self.words, self.head = nn.Embedding(words, width), nn.Linear(width, words)
        layers = (nn.TransformerEncoderLayer(width, 2, 64, 0, batch_first=True) for _ in range(2))
        self.layers = nn.Sequential(*layers)

    def forward(self, ids, target):
        return nn.functional.cross_entropy(self.head(self.layers(self.words(ids))).mT, target)


def batch(rows):
    ids = torch.randint(16, (rows, 8))
    return ids, (ids + 1) % 16


dist.init_process_group("gloo")
if dist.get_rank() == 0:
    model = Transformer()
    step = capture_step(model, torch.optim.AdamW(model.parameters(), lr=0.01), batch(4))
    params = {"world_size": dist.get_world_size(), "cuts": ["layers.1"], "micro_batches": 2}
    rewrite.load("torch.stages").apply(step, params).save("out")
dist.barrier()
rank = load_rank("out")
torch.manual_seed(rank.data_rank)  # The stages of one copy take the same share.
losses = [rank(*batch(8)) for _ in range(30)]
if losses[0] is not None:
    print(f"the loss fell from {losses[0]:.0f} to {losses[-1]:.0f}")
dist.destroy_process_group()
