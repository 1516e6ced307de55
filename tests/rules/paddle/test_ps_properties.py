"""Whatever the model, a trainer and its server learn what the model learns alone."""

from functools import cache

from hypothesis import Phase, find, given, settings

import rewrite
from rewrite.ir.graph import Value
from rewrite.loading import shipped_pipelines
from tests.support.machines import assert_same_parameters, train_alone
from tests.support.ps_server import train_with_server
from tests.support.recommenders import build, recommenders, share

shipped = cache(rewrite.load)


def check_trains_alike(rules, model, mode="async"):
    main, startup = build(model)
    result = rules.apply(main, startup=startup)
    # In geo mode the trainer keeps its own gradient ops.
    want = train_alone(main, startup, () if mode == "geo" else model.plain_tables)
    assert_same_parameters(train_with_server(main, result, mode), want)


@share(0.5)
@given(recommenders())
def test_an_async_trainer_trains_like_its_input(model):
    check_trains_alike(shipped("ps.async"), model)


@share(0.2)
@given(recommenders())
def test_a_sync_trainer_trains_like_its_input(model):
    check_trains_alike(shipped("ps.sync"), model, "sync")


@share(0.2)
@given(recommenders(branches=False))
def test_a_geo_trainer_tells_the_server_every_row_that_it_changed(model):
    tables = {lookup.table for lookup in model.lookups}
    try:
        check_trains_alike(shipped("ps.geo"), model, "geo")
    except rewrite.RewriteError as error:
        dense = [t.name for t in tables if t.tied or t.decayed]
        assert any(f"{name} has a dense gradient" in str(error) for name in dense)


def counterexample(rules):
    """The first generated model that the rules train differently."""

    def differs(model):
        try:
            check_trains_alike(rules, model)
        except AssertionError as error:
            return "is trained differently" in str(error)
        return False

    search = settings(phases=[Phase.generate], max_examples=500, derandomize=True)
    return find(recommenders(), differs, settings=search)


def test_it_finds_a_pull_that_leaves_padding_out_of_its_key(tmp_path):
    folder = shipped_pipelines()["ps.async"].parent
    for path in folder.glob("*.rule"):
        (tmp_path / path.name).write_text(path.read_text())
    pull, push = (folder / "sparse.rule").read_text().split("rule push_sparse")
    assert pull.count("group by w, pad, ") == 1
    head, tail = pull.split("group by w, pad, ")
    broken = f"{head}group by w, {tail.replace('padding_idx=pad', 'padding_idx=pad[0]')}"
    (tmp_path / "sparse.rule").write_text(f"{broken}rule push_sparse{push}")

    model = counterexample(rewrite.load(f"{tmp_path}/ps.rule:ps.async"))

    paddings = {(lookup.table, lookup.padding) for lookup in model.lookups}
    assert len(paddings) > len(dict(paddings))
    check_trains_alike(shipped("ps.async"), model)


def test_it_finds_an_engine_without_anti_edges(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Value, "readers_to_wait_for", lambda value: {})
        model = counterexample(shipped("ps.async"))

    assert {lookup.ids for lookup in model.lookups} & {"buffered", "bumped"}
    check_trains_alike(shipped("ps.async"), model)
