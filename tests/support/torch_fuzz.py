"""Fires rules that keep values on random programs full of views, in-place writes and random draws.

    python -m tests.support.torch_fuzz [SEEDS [FIRST]]

No rule here asks about memory, so it is the engine alone that must keep each result.
"""

import copy
import sys
from collections import Counter
from random import Random

import torch
import torch.nn.functional as F

from tests.support.torch_programs import differences, matrices, rules, traced

RULES = """
rule subtract: aten.add.Tensor(x, aten.neg(y), alpha=1) => aten.sub.Tensor(x, y)
rule subtract_in_place: aten.add_.Tensor(x, aten.neg(y), alpha=1) => aten.sub_.Tensor(x, y)
rule no_clone: aten.clone(x) => x
rule times_one: aten.mul.Tensor(x, 1) => x
rule no_contiguous: aten.contiguous(x) => x
rule no_alias: aten.alias(x) => x
rule twice: aten.t(aten.t(x)) => x
rule in_place: aten.relu(x) => aten.relu_(x)
rule out_of_place: aten.tanh_(x) => aten.tanh(x)
rule copied: aten.detach(x) => aten.clone(x)
rule turned: aten.cos(aten.t(x)) => aten.t(aten.cos(x))
rule reshapes: aten.reshape(aten.reshape(x, shape=_), shape=s) => aten.reshape(x, shape=s)
rule scale_first {
  match   aten.mul.Tensor(aten.dropout(x, p=p, train=t), 2)
  replace aten.dropout(aten.mul.Tensor(x, 2), p=p, train=t)
}
rule twins {
  keep     _(*xs, **attrs) -> (y) as op
  where    op.pure
  group by [op.type, xs, attrs] as work
  where    len(op) > 1
  redirect y[1:] to y[0]
  erase    op[1:]
}
rule dead {
  match _(...) -> (*ys) as op
  where op.pure and all(y.uses == 0 for y in ys if y)
  erase op
}
rule siblings {
  match    aten.mm(x, w) -> (y)
  group by x
  where    len(w) > 1
  replace  aten.split(aten.mm(x, aten.cat(w, dim=1)), split_size=4, dim=1) -> (*y)
}
rule sink {
  keep  (aten.sin | aten.rand_like | aten.mul_)(...) -> (y) as op
  where y.readers and op.next != min(y.readers)
  move  op before min(y.readers)
}
"""
NAMES = [line.split()[1].rstrip(":") for line in RULES.splitlines() if line.startswith("rule")]
#: Each takes two 4 x 4 matrices and gives one.
STEPS = [
    lambda a, b: a + -b,
    lambda a, b: -a,
    lambda a, b: a + b,
    lambda a, b: a.add_(-b),
    lambda a, b: a.clone(),
    lambda a, b: a.clone(),
    lambda a, b: a * 1,
    lambda a, b: a.t(),
    lambda a, b: a.t().t(),
    lambda a, b: a.t().contiguous(),
    lambda a, b: a.t().cos(),
    lambda a, b: a.detach(),
    lambda a, b: torch.ops.aten.alias(a),
    lambda a, b: a.relu(),
    lambda a, b: a.tanh_(),
    lambda a, b: a.sin(),
    lambda a, b: a.sin(),
    lambda a, b: a.mul_(0.5),
    lambda a, b: a.copy_(b.sin()),
    lambda a, b: (a[1].zero_(), b)[1],
    lambda a, b: (a.chunk(2, 1)[1].add_(1), b)[1],
    lambda a, b: (torch._foreach_neg_([a]), b)[1],
    lambda a, b: a.reshape(16).reshape(4, 4),
    lambda a, b: a.view(16).view(4, 4),
    lambda a, b: torch.einsum("ij->ji", a),
    lambda a, b: a[0].expand(4, 4),
    lambda a, b: a[0].expand(4, 4).clone(),
    lambda a, b: a.as_strided((4, 4), (1, 4)),
    lambda a, b: a.sin().t_(),
    lambda a, b: a.t_(),
    lambda a, b: a.mm(b).tanh(),
    lambda a, b: a.mm(b) * a.mm(b.t()).tanh(),
    lambda a, b: F.dropout(a) * 2,
    lambda a, b: F.dropout(a, training=False),
    lambda a, b: torch.rand_like(a),
    lambda a, b: torch.zeros_like(a),
    lambda a, b: (F.batch_norm(b.sin(), a[0], a[1].abs(), training=True), b)[1],
]


def grown(seed):
    random, plan = Random(seed), []

    def program(*inputs):
        pool = list(inputs)
        for step, a, b in plan:
            pool.append(step(pool[a], pool[b]))
        chosen = Random(seed).sample(pool[3:], min(len(plan), 2))
        return [each if at else each.exp() for at, each in enumerate([pool[-1], *chosen])]

    inputs = matrices()
    if random.random() < 0.2:
        inputs = *inputs[:2], inputs[1].t()
    for _ in range(random.randint(3, 12)):
        places = [*range(3 + len(plan)), *[2 + len(plan)] * 3]
        plan.append((random.choice(STEPS), random.choice(places), random.choice(places)))
        try:
            program(*copy.deepcopy(inputs))
        except RuntimeError:
            plan.pop()
    return program, inputs


def faults(seed, tally=None):
    program, inputs = grown(seed)
    try:
        before = traced(program, inputs)
    except RuntimeError:  # PyTorch's fake batch norm refuses statistics that its real one takes.
        return
    order = Random(seed).sample(NAMES, len(NAMES))
    result = rules(f"{RULES}pipeline p {{ once {', '.join(order)} }}").apply(before)
    if tally is not None:
        tally.update((event.rule, event.kind) for event in result.log)
    try:
        found = differences(before, result.program, inputs)
    except RuntimeError as error:
        found = [str(error)]
    if found or result.graph.dag.first_misplaced():
        yield f"seed {seed}: {found}"


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), 0, 0)[:2]
    tally, total = Counter(), 0
    for each in range(first, first + (count or 5000)):
        for fault in faults(each, tally):
            total += 1
            print(fault, flush=True)
    print(f"{total} faults;", {n: (tally[n, "fired"], tally[n, "refused"]) for n in NAMES})
    sys.exit(bool(total))
