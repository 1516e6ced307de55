import copy
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

import rewrite
from tests.support.torch_programs import Of, differences, exported, matrices, op_types, rules

SUBTRACT = "rule subtract: aten.add.Tensor(x, aten.neg(y), alpha=a) => aten.sub(x, y, alpha=a)"


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.unused = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(1, 1)
        self.second.weight = self.first.weight
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("scratch", torch.ones(4), persistent=False)
        self.table = torch.arange(4.0)

    def forward(self, x, pair, times):
        self.count += 1
        top, where = self.second(self.first(x) + -pair["a"]).max(1)
        rows = x[x.shape[0] // 2 :].reshape(-1, 2 * x.shape[1] // 2)
        picked = x[:, torch.tensor([2, 0])].to(torch.float64)
        return {"top": top * times, "rest": [where, None, rows * self.table * self.scratch, picked]}


def everything(rows=6):
    return torch.randn(rows, 4), {"a": torch.randn(rows, 4)}, 3


@pytest.fixture(scope="module")
def program():
    dims = [{0: Dim.DYNAMIC}, {"a": {0: Dim.DYNAMIC}}, None]
    return exported(Everything(), everything(), dynamic_shapes=dims)


def test_nothing_changes_without_rules(program):
    after = rules().apply(program).program
    assert str(after) == str(program)
    assert after.graph_signature == program.graph_signature
    for old, new in zip(program.graph.nodes, after.graph.nodes, strict=True):
        assert new.meta.keys() >= old.meta.keys() - {"tensor_meta"}
        assert new.meta.get("stack_trace") == old.meta.get("stack_trace")


@pytest.mark.parametrize("form", ["program", "file", "functional", "module"])
def test_each_form_is_rewritten(program, form, tmp_path):
    source = {"functional": lambda: program.run_decompositions({}), "module": program.module}.get(
        form, lambda: program
    )()
    if form == "file":
        torch.export.save(program, source := tmp_path / "in.pt2")
    result = rules(SUBTRACT).apply(source)
    assert isinstance(result.program, fx.GraphModule if form == "module" else type(program))
    assert "neg" not in op_types(result.program)
    for rows in (6, 9):
        assert differences(program, result.program, everything(rows)) == []
    if form != "module":
        result.save(tmp_path / "out.pt2")
        assert differences(program, torch.export.load(tmp_path / "out.pt2"), everything(8)) == []


def test_the_caller_s_program_is_left_alone(program):
    text, count = str(program), program.state_dict["count"].item()
    after = rules(SUBTRACT).apply(program).program
    after.module()(*everything())
    assert (str(program), program.state_dict["count"].item()) == (text, count)
    assert (
        after.state_dict["first.weight"].data_ptr() == after.state_dict["second.weight"].data_ptr()
    )


def test_a_new_node_inherits_its_place_in_the_source(program):
    old, new = (
        next(node for node in each.graph.nodes if node.name == "add")
        for each in (program, rules(SUBTRACT).apply(program).program)
    )
    assert new.target == torch.ops.aten.sub.Tensor
    assert new.meta["stack_trace"] == old.meta["stack_trace"]


def test_an_attribute_can_hold_a_size_that_is_computed():
    before = exported(
        lambda x: x.reshape(-1).reshape(x.shape[0] * 2, 2).sin() + x.view(x.shape[0] * 2, 2),
        matrices(1),
        dynamic_shapes=[({0: Dim.DYNAMIC},)],
    )
    result = rewrite.load("torch.simplify").apply(before)
    assert op_types(result.program).count("reshape") == 1
    assert differences(before, result.program, (torch.randn(7, 4),)) == []
    again = rewrite.parse_graph(str(result.graph))
    assert "shape=[%mul, 2]" in str(again)
    assert rules().apply(again).program(torch.ones(5, 4))[0].shape == (10, 2)


def with_cond(x, y):
    return torch.cond(x.sum() > 0, lambda a, b: a + -b, lambda a, b: a * b, (x, y))


def with_loop(x, y):
    turns = lambda n, a: n < 3  # noqa: E731
    return torch.while_loop(turns, lambda n, a: (n + 1, a + -y), (torch.tensor(0), x))[1]


def with_autocast(x, y):
    with torch.autocast("cpu", torch.bfloat16):
        return x.mm(y) + -y.mm(x)


def without_gradients(x, y):
    with torch.no_grad():
        return x.add_(1) + -y


@pytest.mark.parametrize("function", [with_cond, with_loop, with_autocast, without_gradients])
def test_rules_fire_inside_subgraphs(function, tmp_path):
    before = exported(function, matrices(2))
    result = rules(SUBTRACT).apply(before)
    assert [event.kind for event in result.log] == ["fired"]
    result.save(tmp_path / "out.pt2")
    for after in (result.program, torch.export.load(tmp_path / "out.pt2")):
        assert all(differences(before, after, matrices(2, seed)) == [] for seed in range(3))


def test_a_write_inside_a_subgraph_is_seen_outside():
    def program(x, y):
        minus = -y
        with torch.no_grad():
            y.t().zero_()
        return x + minus

    before = exported(program, matrices(2))
    result = rules(SUBTRACT).apply(before)
    assert op_types(result.program)[0] == "sub"
    assert differences(before, result.program, matrices(2)) == []


def test_sizes_that_depend_on_data_survive(tmp_path):
    before = exported(lambda x, y: (x + -y)[x > 0].nonzero() * x.argmax().item(), matrices(2))
    rules(SUBTRACT).apply(before).save(tmp_path / "out.pt2")
    assert differences(before, torch.export.load(tmp_path / "out.pt2"), matrices(2, 1)) == []


def test_a_traced_module_can_be_saved(tmp_path):
    weight = torch.randn(4)
    before = make_fx(lambda x, y: F.layer_norm(x + -y, [4], weight))(*matrices(2))
    result = rules(SUBTRACT).apply(before)
    result.save(tmp_path / "out.pt2")
    assert differences(before, result.program, matrices(2)) == []
    loaded = torch.export.load(tmp_path / "out.pt2").module()
    assert torch.equal(loaded(*matrices(2))[0], before(*matrices(2)))


@torch.library.custom_op("mine::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


def test_a_custom_op_is_matched_and_made():
    before = exported(lambda x: x + x, matrices(1))
    custom = rules("rule r: aten.add(x, x, alpha=1) => mine.twice(x)").apply(before).program
    back = rules("rule r: mine.twice(x) => aten.mul(x, 2)").apply(custom).program
    assert (op_types(custom), op_types(back)) == (["twice"], ["mul"])
    assert differences(before, back, matrices(1)) == []


def test_a_number_in_a_tensor_s_place_is_made_anew_in_each_run():
    before = exported(lambda x: (x * 0).add_(x), matrices(1))
    after = rules("rule r: aten.mul(_, 0) => 0").apply(before).program
    assert op_types(after) == ["full", "add_"]
    assert differences(before, after, matrices(1)) == []


def test_a_parameter_is_no_constant():
    model = Of(lambda x: x * model.gain)
    model.gain = nn.Parameter(torch.tensor(1.0))
    assert not rules("rule r: aten.mul(x, 1) => x").apply(exported(model, matrices(1))).log


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ("aten.sum(x)", "would change from f32[4, 4] to f32[]"),
        ("aten.to(x, dtype=f16)", "would change from f32[4, 4] to f16[4, 4]"),
        ("aten.view(x, size=[5])", "would fail"),
        ("aten.softmax(x)", "needs the attribute `dim`"),
        ("aten.mm(x)", "needs one tensor as `mat2`"),
        ('aten.to(x, dtype="float")', "is no dtype"),
        ("unheard.of(x)", "has no schema"),
    ],
)
def test_a_new_op_that_does_not_fit_is_refused(new, reason):
    before = make_fx(torch.sin)(*matrices(1))
    (event,) = rules(f"rule r: aten.sin(x) => {new}").apply(before).log
    assert reason in event.reason


@pytest.mark.parametrize(
    "source",
    [
        lambda: fx.symbolic_trace(nn.Sequential(nn.Linear(2, 2))),
        lambda: fx.symbolic_trace(Everything().first),
        lambda: nn.Linear(2, 2),
    ],
)
def test_what_is_not_exported_gets_told_how(source):
    with pytest.raises(rewrite.RewriteError, match=r"torch\.export\.export"):
        rules().apply(source())


def test_a_file_of_another_kind_is_named(tmp_path):
    torch.save(copy.deepcopy(nn.Linear(2, 2)).state_dict(), tmp_path / "weights.pt2")
    (tmp_path / "empty.pt2").touch()
    for name in ("weights.pt2", "empty.pt2"):
        with pytest.raises(rewrite.RewriteError, match=r"torch\.export\.save"):
            rules().apply(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rule r: aten.rleu(x) => x", "aten.relu"),
        ("rule r: aten.add.Tensr(x, 0) => x", "has no op"),
        ("rule r: aten.softmax(x, axis=1) => x", "has no attribute `axis`"),
    ],
)
def test_names_are_checked_against_the_schemas(text, words):
    try:
        said = str(rules(text).warnings)
    except rewrite.RewriteError as error:
        said = str(error)
    assert words in said


def test_other_dialects_do_without_torch():
    code = "import rewrite, sys; rewrite.load('onnx.optimize'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
