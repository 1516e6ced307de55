"""`load_rank` and `serve`: an output folder is all that a job needs."""

import json
import signal
import sys
import textwrap
import time

import numpy as np
import paddle
import pytest
from paddle import optimizer, static

import rewrite
from rewrite.dialects.paddle import load_rank, serve
from tests.support.jobs import endpoints, started
from tests.support.trainable import WIDTH, clicks, dense, regression, saved

X = np.random.default_rng(0).normal(size=(8, WIDTH))
FEED = {"x": X, "y": np.sin(X)}
PRELUDE = f"""
import sys, time
import numpy as np
from rewrite.dialects.paddle import load_rank, serve
x = np.random.default_rng(0).normal(size=(8, {WIDTH}))
BATCH = {{"x": x, "y": np.sin(x)}}
ids = np.arange(8).reshape(8, 1)
CLICKS = {{"seen": ids, "shown": ids + 1, "query": (ids, [[1] * 8]), "action": ids % 3}}
"""


def script(text, *arguments):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(text), *map(str, arguments)]


def job(folder, pipeline, model=regression, *arguments, **params):
    source = saved(model, folder / "in", *arguments)
    rewrite.load(pipeline).apply(source, params).save(folder / "job")
    return folder / "job"


def fixed_batch():
    optimizer.SGD(0.1).minimize(paddle.mean(dense(static.data("x", X.shape), "fc", 2)))


LAYOUT = {
    "fc0.w": {"mesh": 0, "dims_mapping": [-1, 0]},
    "fc1.w": {"mesh": 0, "dims_mapping": [0, -1]},
}


@pytest.mark.parametrize(
    ("pipeline", "params"),
    [
        ("sharding.plan", {}),
        ("pipeline.train", {"num_micro_batches": 2}),
        ("plan.apply", {"mode": "semi", "meshes": [[0, 1]], "annotations": LAYOUT}),
    ],
)
def test_ranks_resume_and_gather_the_model_that_trains_alone(pipeline, params, tmp_path):
    job(
        tmp_path,
        pipeline,
        regression,
        paddle.mean,
        optimizer.Momentum(0.1),
        endpoints=endpoints(2),
        **params,
    )
    with load_rank(tmp_path / "in") as alone:
        np.savez(tmp_path / "first.npz", **alone.state_dict())
        losses = [alone(FEED) for _ in range(4)]
    text = """
        with load_rank("job", rank=int(sys.argv[1])) as rank:
            if sys.argv[2] == "begin":
                rank.load_state_dict(np.load("first.npz"))
            else:
                rank.load("a check point")
            losses = [rank(rank.share(BATCH)) for _ in range(2)]
            rank.save("a check point")
            np.savez(f"whole{rank.rank}.npz", **rank.full_state_dict())
            print(losses[-1])
    """
    for phase in ("begin", "resume"):
        with started(*(script(text, r, phase) for r in range(2)), cwd=tmp_path) as ranks:
            said = [rank.succeeds().split()[-1] for rank in ranks]
    assert np.mean([float(x) for x in said if x != "None"]) == pytest.approx(losses[-1], 1e-5)
    for whole in (np.load(tmp_path / f"whole{rank}.npz") for rank in range(2)):
        for name, wanted in alone.state_dict().items():
            np.testing.assert_allclose(whole[name], wanted, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(("rank", "message"), [(0, "rank 1 did not join"), (1, "did not answer")])
def test_a_missing_peer_is_an_error_in_time(rank, message, tmp_path):
    folder, start = job(tmp_path, "data.parallel", endpoints=endpoints(2)), time.monotonic()
    with pytest.raises(rewrite.RewriteError, match=f"{message} within 0.5 s"):
        load_rank(folder, rank=rank, timeout=0.5)
    assert time.monotonic() - start < 20


@pytest.mark.parametrize(
    ("fate", "message"), [("", "which has ended"), ("time.sleep(99)", "waited 8 s")]
)
def test_a_peer_that_stops_is_an_error(fate, message, tmp_path):
    job(tmp_path, "data.parallel", endpoints=endpoints(2))
    first = script("r = load_rank('job', rank=0, timeout=8); r(BATCH); r(BATCH)")
    with started(first, script(f"load_rank('job', rank=1)(BATCH); {fate}"), cwd=tmp_path) as ranks:
        status, said = ranks[0].wait()
    assert status == 1
    assert message in said


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ({}, {}, "which of the 2 ranks is this"),
        ({"PADDLE_TRAINER_ID": "2"}, {}, "no rank 2 in a job of 2"),
        ({"PADDLE_TRAINER_ID": "one"}, {}, "must be a whole number"),
        ({"PADDLE_TRAINER_ENDPOINTS": "a:1,a:2,a:3"}, {"rank": 0}, "but there are 3 endpoints"),
        ({}, {"rank": 0, "endpoints": ["a", "b"]}, "'a' is not an endpoint"),
    ],
)
def test_a_role_that_is_not_clear(env, options, message, tmp_path, monkeypatch):
    folder = job(tmp_path, "data.parallel", endpoints=endpoints(2))
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(rewrite.RewriteError, match=message):
        load_rank(folder, **options)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"x": X}, "the feed has no y"),
        (FEED | {"x": X[:, :3]}, r"x has the shape \[-1, 8\], but it is fed \[8, 3\]"),
        (FEED | {"x": X.astype(str)}, "x is float32"),
        (FEED | {"x": X[:3]}, "Broadcast dimension mismatch"),
    ],
)
def test_a_feed_that_does_not_suit(feed, message, tmp_path):
    with load_rank(saved(regression, tmp_path)) as rank:
        with pytest.raises(rewrite.RewriteError, match=message):
            rank(feed)
        assert rank(FEED) > 0


def test_a_fixed_batch_is_not_given_to_every_micro_batch(tmp_path):
    folder = job(
        tmp_path, "pipeline.train", fixed_batch, endpoints=endpoints(1), num_micro_batches=2
    )
    with load_rank(folder) as rank:
        with pytest.raises(rewrite.RewriteError, match="2 micro-batches take 16, not 8"):
            rank({"x": X})
        with pytest.raises(rewrite.RewriteError, match="no op computes lost"):
            rank({"x": np.vstack([X, X])}, ["lost"])
        assert np.isfinite(rank({"x": np.vstack([X, X])}))


def test_a_checkpoint_of_another_model_changes_nothing(tmp_path):
    with load_rank(saved(regression, tmp_path / "a")) as plain:
        plain.save(tmp_path / "saved")
    with load_rank(saved(regression, tmp_path / "b", finish=optimizer.Adam(0.1))) as adam:
        before = adam.state_dict()
        with pytest.raises(rewrite.RewriteError, match="may be of another model"):
            adam.load(tmp_path / "saved")
        np.testing.assert_equal(adam.state_dict(), before)


def test_an_inference_model_runs_with_the_weights_beside_it(tmp_path):
    paddle.enable_static()
    with static.program_guard(main := static.Program(), startup := static.Program()):
        y = dense(x := static.data("x", [-1, WIDTH]), "fc", 2)
    with static.scope_guard(static.Scope()):
        (executor := static.Executor(paddle.CPUPlace())).run(startup)
        (wanted,) = executor.run(main, {"x": X.astype("float32")}, [y])
        static.save_inference_model(str(tmp_path / "model"), [x], [y], executor, program=main)
    with load_rank(tmp_path) as rank:
        (found,) = rank({"x": X}).values()
    np.testing.assert_array_equal(found, wanted)


def seeded_clicks(finish):
    static.default_startup_program().random_seed = 7
    clicks(finish=finish)


@pytest.mark.parametrize("finish", [optimizer.SGD, optimizer.Adam])
def test_servers_start_from_the_models_values_and_resume(finish, tmp_path):
    job(tmp_path, "ps.async", seeded_clicks, finish(0.05))
    with load_rank(tmp_path / "in") as alone:
        np.savez(tmp_path / "first.npz", **alone.state_dict())
    env = {"PADDLE_PSERVERS_IP_PORT_LIST": ",".join(endpoints(2))}
    text = """
        trainer = load_rank("job")
        for name, array in trainer.full_state_dict().items():
            np.testing.assert_array_equal(array, np.load("first.npz")[name], name)
        first, *_, last = [trainer(CLICKS) for _ in range(10)]
        assert last < first
        trainer.save("saved")
        wanted = trainer.full_state_dict()
        trainer(CLICKS)
        trainer.load("saved")
        for name, array in trainer.full_state_dict().items():
            np.testing.assert_allclose(array, wanted[name], rtol=1e-5, err_msg=name)
        try:
            trainer.save("two; words")
        except Exception as error:
            print(error)
    """
    servers = (script(f"serve('job', index={index})") for index in range(2))
    with started(script(text), *servers, cwd=tmp_path, env=env) as processes:
        said, *_ = [each.succeeds() for each in processes]
    assert "Paddle's server cannot use the folder" in said
    assert not list(tmp_path.glob("two*"))


def test_a_server_without_trainers_and_a_trainer_without_servers(tmp_path):
    job(tmp_path, "ps.async", clicks)
    options = [f"'job', servers='{each}', timeout=1" for each in endpoints(2)]
    commands = script(f"serve({options[0]})"), script(f"load_rank({options[1]})")
    with started(*commands, cwd=tmp_path) as (server, trainer):
        assert "no trainer has been at" in server.wait()[1]
        assert "did not answer within 1 s" in trainer.wait()[1]


def test_a_server_that_dies_is_an_error(tmp_path):
    job(tmp_path, "ps.async", clicks)
    text = """
        trainer = load_rank("job", stale=True)
        open("connected", "w").close()
        while True:
            trainer(CLICKS)
    """
    env = {"PADDLE_PSERVERS_IP_PORT_LIST": endpoints(1)[0]}
    with started(script("serve('job')"), script(text), cwd=tmp_path, env=env) as (server, trainer):
        while not (tmp_path / "connected").exists() and trainer.process.poll() is None:
            time.sleep(0.05)
        server.process.send_signal(signal.SIGKILL)
        status, said = trainer.wait()
    assert status != 0
    assert "has ended" in said


def test_what_a_server_refuses(tmp_path):
    folder = job(tmp_path, "ps.async", regression, paddle.mean, optimizer.Adagrad(0.1))
    with pytest.raises(rewrite.RewriteError, match="adagrad, which Paddle's server lacks"):
        serve(folder, servers=endpoints(1))
    with pytest.raises(rewrite.RewriteError, match="has no server"):
        serve(tmp_path / "in", servers=endpoints(1))
    meta = json.loads((path := folder / "trainer/meta.json").read_text())
    path.write_text(json.dumps({name: each for name, each in meta.items() if name != "server"}))
    with pytest.raises(rewrite.RewriteError, match="does not describe a server"):
        serve(folder, servers=endpoints(1))
