"""What was written against release 0.1, or stored by it, still works."""

import json
from pathlib import Path

import pytest

import rewrite
from rewrite.cli import main
from rewrite.loading import load_program
from rewrite.testing.expectations import run_test
from tests.support import surface

DATA = Path(__file__).parents[1] / "data"
RELEASE = DATA / "release_0_1"
PINNED = (RELEASE / "surface.txt").read_text().splitlines()
PACKS = {
    "plan": """best_layout best_random bound check_signatures checked_cluster described
        guessed_speeds placed priced regrouped restored settle shape_at tensors_by_op wrapped""",
    "schedules": "buffers_needed chunk_numbers job_list kept_alive warm_up",
    "shards": "assign_shards cut_segments loads",
    "transfers": "transfer_faults unknown_rows",
}


def test_every_name_argument_flag_and_pipeline_is_there():
    pinned = {line for line in PINNED if not line.startswith("use ")}
    assert len(pinned) > 1000
    assert pinned - set(surface.facts()) == set()


def test_use_reaches_every_file_and_item():
    present = dict(surface.rule_items())
    pinned = [line.split()[1:] for line in PINNED if line.startswith("use ")]
    assert len(pinned) > 30
    assert [(file, i) for file, *items in pinned for i in items if i not in present[file]] == []


@pytest.mark.parametrize("dialect", ["plain", "paddle"])
@pytest.mark.parametrize("pack", PACKS)
def test_a_pack_serves_any_dialect(dialect, pack):
    calls = ", ".join(f"{name}()" for name in PACKS[pack].split())
    assert not rewrite.parse(f"dialect {dialect}\nuse {pack}\ndef all_of() = [{calls}]").warnings


def test_a_rule_file_and_graph_text_give_the_same_files(tmp_path):
    rules = rewrite.load(RELEASE / "language.rule")
    rules.apply(RELEASE / "program.graph").save(tmp_path / "result.graph")
    for name in ("result.graph", "result.graph.meta.json"):
        assert (tmp_path / name).read_text() == (RELEASE / name).read_text()


def test_a_saved_plan_is_used():
    saved = json.loads((RELEASE / "plan.json").read_text())
    params = {"saved_plan": saved, "cluster": saved["cluster"]}
    plan = rewrite.load("plan.complete").apply(DATA / "plan/mlp.pdmodel", params).meta
    assert (plan["source"], plan["vars"]) == ("saved", saved["vars"])


def test_a_counterexample_replays(capsys):
    words = ["test", str(RELEASE / "wrong.rule"), "--replay", str(RELEASE / "counterexample.json")]
    assert main(words) == 1
    assert "differs" in capsys.readouterr().out


@pytest.mark.parametrize(
    "path", sorted((RELEASE / "pipelines").glob("*.rule")), ids=lambda p: p.stem
)
def test_the_steps_of_a_pipeline_still_make_what_it_does(path):
    shipped = load_program(path.stem).module
    theirs = rewrite.api.program_of(rewrite.parse(path.read_text())).module
    tests = [test for test in shipped.tests.values() if test.entry is None]
    for test in tests:
        assert not run_test(theirs, test, {}).faults
    assert not theirs.diagnostics and theirs.entry(None).name.text == "own"
