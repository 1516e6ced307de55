"""The parameter-server passes beside Paddle's own. test_ps_properties.py trains them."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

import rewrite
from tests.support.jobs import endpoints, under_the_launcher

ROOT = Path(__file__).parents[3]
CASES = ROOT / "tests/data/ps"
MADE_UP = re.compile(r"^(show|clk|__control_var@.*)$")


def data_flow(graph):
    """Each op with its attributes and, through them, all that it is computed from."""
    number, flow = {}, Counter()
    for op in graph:
        if op.type == "sum" and not any(value.producer for value in op.operands):
            continue  # Paddle leaves the sum of a table's gradients, which nothing writes.
        names = set(op.attrs) - {"op_callstack", "op_namescope", "with_quant_attr", "str_value"}
        attrs = {n: op.attrs[n] for n in names if op.attrs[n] != graph.dialect.default(op, n)}
        if op.type == "distributed_push_sparse":
            attrs.pop("op_role", None)  # Paddle leaves it forward, and we make it backward.
        reads = [
            (port, [v and number.get(v.producer, v.name) for v in op.input(port)])
            for port in sorted(op.operand_ports)
            if op.input(port)
        ]
        writes = sorted(MADE_UP.sub("", value.name) for value in op.results if value)
        line = repr((op.type, sorted(attrs.items()), reads, writes))
        number[op] = hash(line)
        flow[line] += 1
    return flow


def read(path):
    return rewrite.parse("dialect paddle").apply(path).graph


def persistables(graph):
    return {name for name, variable in graph.root.variables.items() if variable.persistable}


def of_type(result, type):
    return [op for op in result.graph if op.type == type]


@pytest.mark.parametrize("case", sorted(CASES.glob("*/case.json")), ids=lambda p: p.parent.name)
def test_the_trainer_is_paddles(case, tmp_path):
    spec, theirs, ours = json.loads(case.read_text()), case.parent / "expected/trainer", tmp_path
    rewrite.load(spec["pipeline"]).apply(case.parent / "in", spec["params"]).save(ours)
    for name in ("main.pdmodel", "startup.pdmodel"):
        got, wanted = read(ours / "trainer" / name), read(theirs / name)
        assert data_flow(got) == data_flow(wanted)
        assert persistables(got) == persistables(wanted)
    tables = [
        json.loads((f / "meta.json").read_text())["tables"] for f in (ours / "trainer", theirs)
    ]
    assert tables[0] == tables[1]


def test_a_lookup_in_a_branch_is_pulled_and_pushed_there():
    result = rewrite.load("ps.async").apply(CASES / "sub_block/in")
    for type in ("distributed_lookup_table", "distributed_push_sparse"):
        assert sorted(op.block.parent is None for op in of_type(result, type)) == [False, True]
    assert not [op for op in result.graph if op.type.startswith("lookup_table")]


def test_ids_that_come_from_rows_are_pulled_a_level_later():
    pulls = of_type(
        rewrite.load("ps.async").apply(CASES / "chained_ids/in"), "distributed_lookup_table"
    )
    assert [len(op.results) for op in pulls] == [2, 1]


def test_a_tied_table_is_pulled_whole_with_a_warning():
    result = rewrite.load("ps.async").apply(CASES / "tied_table/in")
    readers = result.graph.root.entry(result.graph.root.variables["emb"]).readers
    assert [op.type for op in readers] == ["distributed_lookup_table"]
    (warning,) = (event for event in result.log if event.kind == "warning")
    assert re.match("matmul_v2.* reads all of emb", warning.reason)


def test_weight_decay_stays_and_sets_the_order_of_the_table():
    (send,) = of_type(rewrite.load("ps.async").apply(CASES / "weight_decay/in"), "send")
    assert [value.name for value in send.operands] == ["fc_0.w_0@GRAD", "fc_0.b_0@GRAD"]
    assert send.operands[0].producer.type == "sum"


def test_a_users_variable_named_show_is_left_alone():
    (push,) = of_type(
        rewrite.load("ps.async").apply(CASES / "show_name/in"), "distributed_push_sparse"
    )
    assert push.input("Shows")[0].name != "show"


def test_a_frozen_table_stays_on_the_trainer():
    result = rewrite.load("ps.async").apply(CASES / "frozen_table/in")
    lookups = [op for op in result.graph if op.type.startswith("lookup_table")]
    assert [op.input("W")[0].name for op in lookups] == ["emb_frozen"]


@pytest.mark.parametrize(
    ("name", "program", "gone", "come"),
    [
        (
            "ps.sparse_ops",
            "main",
            "lookup_table_grad",
            {"distributed_lookup_table", "distributed_push_sparse"},
        ),
        ("ps.drop_optimizer", "main", "adam", set()),
        ("ps.drop_optimizer_init", "startup", "fill_constant", set()),
        ("ps.send", "main", None, {"send"}),
        ("ps.fake_init", "startup", "uniform_random", {"fake_init"}),
    ],
)
def test_each_pass_runs_alone(name, program, gone, come, tmp_path):
    source = CASES / "late_ids_async/in"
    rewrite.load(name).apply(source).save(tmp_path)
    before, after = (
        Counter(op.type for op in read(f / f"{program}.pdmodel")) for f in (source, tmp_path)
    )
    assert gone is None or after[gone] < before[gone]
    assert set(after - before) - {"fill_constant"} == come


def test_devices_do_not_part_the_lookups_of_an_unsplit_trainer():
    mark = """dialect paddle
        rule r { keep (lookup_table | lookup_table_grad)(...) as op
                 group by
                 set [op[0], op[-1]].op_device = "cpu" }"""
    source = CASES / "late_ids_async/in"
    marked = rewrite.parse(mark).apply(source).graph
    assert any(op.attr("op_device") for op in marked)
    trainers = [rewrite.load("ps.async").apply(given) for given in (marked, source)]
    assert data_flow(trainers[0].graph) == data_flow(trainers[1].graph)


def test_a_table_that_shares_its_optimizer_op_is_refused():
    merge = """dialect paddle
        rule r { match    sgd(Param: w, Grad: g) -> (ParamOut: out)
                 group by
                 replace  merged_momentum(Param: w, Grad: g) -> (ParamOut: out) }"""
    merged = rewrite.parse(merge).apply(CASES / "weight_decay/in").graph
    with pytest.raises(rewrite.RewriteError, match="emb shares its optimizer op"):
        rewrite.load("ps.async").apply(merged)


def test_geo_mode_only_adds_sends():
    source = CASES / "clip_global_norm_sync/in"
    after = data_flow(rewrite.load("ps.geo").apply(source).graph)
    assert not data_flow(read(source)) - after


def test_half_async_is_the_program_of_sync():
    sync, half = (
        rewrite.load(n).apply(ROOT / "examples/recommender") for n in ("ps.sync", "ps.half_async")
    )
    assert of_type(half, "send_barrier")
    assert sync.program == half.program


def test_the_example_trains_against_a_real_server(tmp_path):
    example, (server, *trainers) = ROOT / "examples/recommender", endpoints(3)
    rewrite.load("ps.async").apply(example).save(tmp_path / "job")
    roles = ["--servers", server, "--trainers", ",".join(trainers)]
    said = under_the_launcher(example / "train.py", *roles, cwd=tmp_path)
    losses = re.findall(r"the loss fell from (\S+) to (\S+)", said)
    assert len(losses) == 2, said
    assert all(float(last) < float(first) / 2 for first, last in losses)
