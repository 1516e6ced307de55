"""`--verify`, the tester and `torch.compile`."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import rewrite
from rewrite.api import program_of
from rewrite.cli import main
from rewrite.dialects.torch import Backend, InductorPass, Torch
from rewrite.testing.tester import Options, try_rule
from tests.support.torch_programs import exported, matrices, rules

SUBTRACT = "rule subtract: aten.add.Tensor(x, aten.neg(y), alpha=a) => aten.sub(x, y, alpha=a)"


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x, y):
        self.total += x.sum(0)
        y.mul_(2)
        torch.rand(3)
        return x + -y.sin()


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    path = tmp_path_factory.mktemp("torch") / "in.pt2"
    torch.export.save(exported(Noisy(), matrices(2), dynamic_shapes=[{0: Dim.DYNAMIC}] * 2), path)
    return path


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (SUBTRACT, 0, "agree on 3 sets of inputs"),
        ("rule r: aten.sin(x) => aten.cos(x)", 1, "output 0: "),
        ("rule r: aten.add_(x, y, alpha=1) => aten.sub_(x, y)", 1, "total afterwards: "),
        ("rule r {\n keep aten.rand() as op\n erase op\n}", 1, "the random state"),
    ],
)
def test_verify_compares_all_that_a_caller_sees(noisy, tmp_path, capsys, text, code, words):
    (tmp_path / "r.rule").write_text(f"dialect torch\n{text}")
    out, page = tmp_path / "out.pt2", tmp_path / "page.html"
    command = ["apply", tmp_path / "r.rule", noisy, "-o", out, "--verify", "--html", page]
    assert main(list(map(str, command))) == code
    assert words in "".join(capsys.readouterr())
    assert out.exists() == (code == 0)


def test_show_and_diff_read_a_file(noisy, capsys):
    assert main(["show", str(noisy)]) == main(["diff", str(noisy), str(noisy)]) == 0
    assert 'aten.mul_.Tensor(y, "2")' in capsys.readouterr().out


def tried(text, examples=60):
    program = program_of(rewrite.parse(f"dialect torch\n{text}"))
    return try_rule(program, "r", Options(examples=examples, seed=0, shrink=False))


def test_the_tester_finds_a_forgotten_alpha():
    assert tried("rule r: aten.add.Tensor(x, aten.neg(y)) => aten.sub(x, y)").fault
    assert tried(SUBTRACT.replace("subtract", "r")).status == "passed"


def test_the_tester_puts_writes_around_a_match(monkeypatch):
    text = "rule r: aten.mul.Tensor(aten.neg(x), y) => aten.neg(aten.mul(x, y))"
    assert tried(text).status == "passed"
    monkeypatch.setattr(Torch, "memory", lambda self, op: None)
    assert tried(text, 200).fault


def trained(model, compiled, inputs):
    model.zero_grad()
    loss = compiled(inputs)
    loss.backward()
    return [loss.detach(), *(each.grad.clone() for each in model.parameters())]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        hidden = self.first(x).t().contiguous().view(-1, 4).relu_()
        return (self.second(hidden) + -hidden.sin()).square().mean()


def test_rules_are_a_backend():
    model, backend = Net(), Backend(rules(f"{SUBTRACT}\nrule no_clone: aten.clone(x) => x"))
    compiled = torch.compile(model, backend=backend, dynamic=True)
    for rows in (4, 6):
        inputs = torch.randn(rows, 4)
        torch.testing.assert_close(trained(model, compiled, inputs), trained(model, model, inputs))
    events = {(event.rule, event.kind) for result in backend.results for event in result.log}
    assert events >= {("subtract", "fired"), ("no_clone", "refused")}


def test_rules_are_a_pass_of_inductor_whose_cache_follows_their_text(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    (x,) = matrices(1)
    for name in ("cos", "tanh"):
        torch.compiler.reset()
        text = (
            f"rule r: aten.sin(x) => aten.permute(aten.{name}(aten.permute(x, "
            f"dims=[1, 0])), dims=[1, 0])"
        )
        with torch._inductor.config.patch(post_grad_custom_post_pass=InductorPass(rules(text))):
            torch.testing.assert_close(torch.compile(_sine)(x), getattr(x, name)() + x)


def _sine(x):
    return x.sin() + x


def test_the_cache_key_is_the_same_for_the_same_rules():
    keys = [InductorPass("torch.simplify", {"frozen": each}).uuid() for each in (True, True, False)]
    assert keys[0] == keys[1] != keys[2]
