"""Each rule keeps values, and would still break the program. It must fire on the harmless twin."""

from collections import Counter

import pytest
import torch
import torch.nn.functional as F

from rewrite.dialects.torch import memory
from tests.support import torch_fuzz, torch_sweep
from tests.support.torch_programs import differences, exported, matrices, rules, traced

CASES = {}


def case(rule, reason):
    """With no reason, the engine finds another order for the trap."""
    return lambda program: CASES.setdefault(program.__name__, (rule, reason, program))


@case("subtract", None)
def written_through_a_view(x, y, z, trap):
    corner, minus = (y if trap else z)[1:, 1:], -y
    corner.mul_(3)
    return x + minus


@case("subtract", "no order")
def each_operand_is_written(x, y, z, trap):
    minus = -y
    y.add_(1)
    (x if trap else z).add_(y)
    return x + minus


@case("subtract", None)
def written_through_idle_dropout(x, y, z, trap):
    same, minus = F.dropout(y, training=not trap), -y
    same.zero_()
    return x + minus


@case("subtract", None)
def written_in_a_list(x, y, z, trap):
    minus = -y
    torch._foreach_add_([y if trap else z], 1)
    return x + minus


@case("subtract", None)
def written_as_out(x, y, z, trap):
    minus = -y
    torch.exp(z, out=y if trap else z)
    return x + minus


@case("subtract", None)
def statistics_are_written(x, y, z, trap):
    minus = -y
    F.instance_norm(z[None], y[0], z[0].abs(), use_input_stats=trap)
    return x + minus


@case("no_clone", "would change the")
def copy_is_written(x, y, z, trap):
    source = x.exp()
    twin = source.clone().add_(1)
    return twin * (source if trap else y)


@case("no_clone", "would change the")
def view_of_a_copy_outlives_a_write(x, y, z, trap):
    row = x.clone()[0]
    early = row.sin()
    x.zero_()
    return early * (row if trap else y[0])


@case("no_clone", "memory that it also reads")
def operands_would_overlap(x, y, z, trap):
    source = x.exp()
    return source.clone().add_((source if trap else y).t())


@case("no_clone", "would share memory")
def output_would_be_a_view_of_an_input(x, y, z, trap):
    return (x if trap else x.sin()).clone().t()


@case("no_clone", "just which tensor")
def storage_is_looked_at(x, y, z, trap):
    row = x[1].clone()
    return row.as_strided((2,), (1,), 0).exp() if trap else row.exp()


@case("copied", "would no longer change")
def view_would_become_a_copy(x, y, z, trap):
    source = x.exp()
    source.detach().add_(1) if trap else source.add_(source.detach().sin())
    return source


@case("reshapes", "would change the")
def copy_would_become_a_view(x, y, z, trap):
    return (x.t() if trap else x).reshape(16).reshape(4, 4).add_(1).sin()


@case("no_contiguous", "would fail")
def strides_reach_a_later_view(x, y, z, trap):
    far = x.t().contiguous().sin().exp()
    return far.view(16) if trap else far.reshape(16)


@case("no_contiguous", "depends on the strides")
def random_op_follows_the_strides(x, y, z, trap):
    return F.dropout(x.t().contiguous(), training=trap) + y


@case("times_one", "would change from i64")
def dtype_is_promoted(x, y, z, trap):
    return ((x > 0 if trap else x) * 1).neg()


@case("twins", "would share memory")
def twins_are_both_outputs(x, y, z, trap):
    return (x.sin(), x.sin()) if trap else x.sin() * x.sin()


@case("in_place", "would change the")
def operand_is_still_needed(x, y, z, trap):
    source = x.sin()
    return source.relu() + (source if trap else y)


@case("out_of_place", "still read")
def write_is_seen_by_the_caller(x, y, z, trap):
    return (x if trap else x.sin()).tanh_() + y


def outcome(name, trap, capture):
    rule, _, program = CASES[name]
    before = capture(lambda *inputs: program(*inputs, trap), matrices())
    result = rules(f"{torch_fuzz.RULES}pipeline p {{ once {rule} }}").apply(before)
    assert differences(before, result.program, matrices()) == []
    return [(event.kind, event.reason) for event in result.log]


@pytest.mark.parametrize("name", CASES)
def test_a_trap_keeps_its_result_and_its_twin_is_rewritten(name):
    assert {kind for kind, _ in outcome(name, False, exported)} == {"fired"}
    (kind, reason), *_ = outcome(name, True, exported)
    wanted = CASES[name][1]
    assert kind == ("refused" if wanted else "fired")
    assert (wanted or "") in reason


def test_two_draws_do_not_change_places():
    text = (
        "rule r {\n keep aten.rand_like(_) as a\n keep aten.randn_like(_) as b\n move a after b\n}"
    )
    before = traced(lambda x: torch.rand_like(x) + torch.randn_like(x), matrices(1))
    (event,) = rules(text).apply(before).log
    assert "the random state" in str(event)


def test_inputs_that_overlap_are_known_from_the_examples(tmp_path):
    def program(x, y, z):
        minus = -y
        z.add_(1)
        return x + minus

    x, y = matrices(2)
    torch.export.save(before := exported(program, (x, y, y[:2])), tmp_path / "in.pt2")
    result = rules(f"{torch_fuzz.RULES}pipeline p {{ once subtract }}").apply(tmp_path / "in.pt2")
    assert [op.type for op in result.graph] == ["aten.sub.Tensor", "aten.add_.Tensor"]
    assert differences(before, result.program, (x, y, y[:2])) == []


def test_a_write_that_a_rule_inserts_or_erases_reaches_the_views():
    def program(x, scale):
        y = x.sin()
        row = y[0]
        y.cos().exp_()
        return row.mul_(1).abs() if scale is None else (y.mul_(scale), row.mul_(1).abs())[1]

    plain, scaled = (
        traced(lambda x: program(x, None), matrices(1)),
        traced(lambda x: program(x, 2), matrices(1)),
    )
    insert = "rule r {\n keep aten.cos(y) as op\n insert aten.mul_(y, 2) after op\n}"
    inserted = rules(f"{insert}\npipeline p {{ once r }}").apply(plain).program
    erased = rules("rule r {\n keep aten.mul_(_, 2) as op\n erase op\n}").apply(scaled).program
    assert (
        differences(scaled, inserted, matrices(1)) == differences(plain, erased, matrices(1)) == []
    )


def test_many_writes_to_one_tensor_stay_linear():
    def program(x):
        for at in range(200):
            x[at % 4].add_(1)
        return x.exp()

    graph = rules().apply(traced(program, matrices(1))).graph
    assert sum(len(op.hidden_writes) for op in graph) < 5 * 200


def test_random_programs_keep_their_results():
    tally = Counter()
    assert [fault for seed in range(120) for fault in torch_fuzz.faults(seed, tally)] == []
    assert {rule for rule, kind in tally if kind == "fired"} == set(torch_fuzz.NAMES)


SWEPT = (
    "nn.functional.batch_norm nn.functional.dropout einsum reshape unsafe_split multinomial".split()
)


def test_ops_do_what_they_are_declared_to():
    ran = Counter()
    assert torch_sweep.sweep(8, SWEPT, ran) == []
    assert len(ran) > 12


def test_the_sweep_finds_what_schemas_omit(monkeypatch):
    monkeypatch.setitem(memory._UPDATE_STATISTICS, "aten.batch_norm", "no such flag")
    assert "aten.batch_norm.default writes an operand" in torch_sweep.sweep(8, SWEPT[:1])


@pytest.mark.parametrize("seed", [381, 491, 621, 2638])
def test_a_new_op_writes_to_no_memory_that_overlaps(seed):
    assert list(torch_fuzz.faults(seed)) == []
