"""Trains a `ps.async` result against Paddle's own server. Both run as children of the test."""

import pickle
import sys
from pathlib import Path

import numpy as np

from rewrite.dialects.paddle import load_rank, serve
from tests.support.jobs import endpoints, started
from tests.support.machines import first_parameters


def train_on_real_server(main, result, batches, folder):
    """The parameters that the server ends up with."""
    result.save(folder / "job")
    (folder / "data").write_bytes(pickle.dumps((first_parameters(main), batches)))
    command = [sys.executable, "-m", __name__, *endpoints(1)]
    with started([*command, "serve"], [*command, "train"], cwd=folder) as (_, trainer):
        trainer.succeeds()
    return dict(np.load(folder / "trained.npz"))


def train(server):
    first, batches = pickle.loads(Path("data").read_bytes())
    with load_rank("job", servers=server) as trainer:
        trainer.load_state_dict(first)
        for feed in batches:
            trainer(feed)
        state = trainer.full_state_dict()
    np.savez("trained.npz", **{name: state[name] for name in first})


if __name__ == "__main__":
    train(sys.argv[1]) if sys.argv[2] == "train" else serve("job", servers=sys.argv[1])
