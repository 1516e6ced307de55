"""Trains the ranks of `sharding.plan` or of `data.parallel`, a process for each.

rewrite apply sharding.plan examples/sharding -o job -D endpoints=127.0.0.1:6170,127.0.0.1:6171
python -m paddle.distributed.launch --nproc_per_node 2 examples/sharding/train.py job
"""

import sys

import numpy as np

from rewrite.dialects.paddle import load_rank

with load_rank(sys.argv[1]) as rank:
    losses = []
    for step in range(100):
        x = np.random.default_rng(step).normal(size=(48, 8))
        losses.append(rank(rank.share({"x": x, "target": np.sin(x[:, :4])})))
    own, whole = len(rank.state_dict()), len(rank.full_state_dict())
    print(f"rank {rank.rank} keeps {own} of the {whole} tensors")
    print(f"the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}")
