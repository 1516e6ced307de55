"""A trainer and Paddle's own server learn what the model learns alone."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import rewrite
from tests.support import ctr_models
from tests.support.machines import (
    BATCH,
    STEPS,
    assert_same_parameters,
    batch,
    first_parameters,
    train_alone,
)
from tests.support.real_server import train_on_real_server
from tests.support.recommenders import ROWS, build, programs, recommenders


def check(main, startup, folder, dense_gradients, more_feed=None):
    batches = [batch(main, step) | (more_feed or {}) for step in range(STEPS)]
    result = rewrite.load("ps.async").apply(main, startup=startup)
    assert not [event for event in result.log if event.kind == "refused"]
    trained = train_on_real_server(main, result, batches, folder)
    assert_same_parameters(trained, train_alone(main, startup, dense_gradients, batches))


@pytest.mark.parametrize("name", ["deepfm", "din", "dlrm", "mmoe"])
def test_models_made_of_layers(name, tmp_path):
    main, startup = programs(getattr(ctr_models, name))
    check(main, startup, tmp_path, [n for n in first_parameters(main) if "embedding" in n])


def test_sequences_and_ids_that_are_no_part_of_the_batch(tmp_path):
    noise, lengths = np.random.default_rng(0), [2, 1] * (BATCH // 2)
    feed = {
        "pairs": (noise.integers(0, ROWS, [sum(lengths), 2]), [lengths]),
        "nested": (noise.integers(0, ROWS, [2 * sum(lengths), 1]), [lengths, [2] * sum(lengths)]),
    }
    check(*programs(ctr_models.sequences), tmp_path, (), feed)


@settings(max_examples=settings().max_examples // 25, phases=[Phase.generate])
@given(recommenders().filter(lambda model: any(each.layout for each in model.lookups)))
def test_generated_models(tmp_path_factory, model):
    check(*build(model), tmp_path_factory.mktemp("job"), model.plain_tables)
