"""Trains the recommender against Paddle's own server.

rewrite apply ps.async examples/recommender -o job
python -m paddle.distributed.launch --server_num 1 --trainer_num 2 examples/recommender/train.py job
"""

import os
import sys

import numpy as np

from rewrite.dialects.paddle import load_rank, serve

if os.environ["TRAINING_ROLE"] == "PSERVER":
    serve(sys.argv[1])
else:
    with load_rank(sys.argv[1]) as trainer:
        random, losses = np.random.default_rng(trainer.rank), []
        for _ in range(60):
            ids = random.integers(0, 20, (4, 64, 1))
            feed = dict(zip(["user", "item", "last_item", "first_item"], ids, strict=True))
            losses.append(trainer(feed | {"clicked": ids[0] + ids[1] > 19}))
        print(f"the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}")
