"""Each op's signature is right: Paddle's kernel gives on shards what it gives on whole tensors."""

import functools
import itertools
import re

import numpy as np
import pytest

import rewrite
from rewrite.dialects.paddle.ops import table
from rewrite.io.files import shipped
from rewrite.parallel.plan.model import Choice, Layout
from rewrite.parallel.plan.reshard import uses
from rewrite.parallel.plan.signature import Signature
from rewrite.parallel.plan.spread import adopt

paddle = pytest.importorskip("paddle")

from tests.support import shards  # noqa: E402
from tests.support.signature_cases import FAMILIES, Draw, along_an_axis  # noqa: E402

SEEDS = range(3)
RULES = rewrite.load(f"{shipped('rules')}/paddle/signatures.rule")


def build(family, seed):
    """The family's ops with their gradient ops, a value for each input, and its variables."""
    draw = Draw(seed, dynamic=seed == 2)
    with shards.new_program() as (main, startup):
        results = [y for y in family(draw) if y.dtype in (paddle.float32, paddle.float64)]
        own = set(main.global_block().vars)
        if results:  # A sine gives each element of a result a gradient of its own.
            total = paddle.add_n([paddle.sin(y).sum().cast("float32") for y in results])
            paddle.static.gradients(total, draw.inputs)
    return main, draw.feeds | shards.initial_values(startup), own


def choices(signature, shapes, rng):
    """Each index alone on a row of ranks, and one pair on a grid."""
    counts = {}
    for index, size in enumerate(signature.sizes):
        sizes = [
            shape[row.index(index)]
            for row, shape in zip(signature.rows, shapes, strict=True)
            if index in row
        ]
        fitting = [n for n in (2, 3) if size % n == 0 and all(s % n == 0 for s in sizes)]
        counts |= {index: rng.choice(fitting)} if fitting else {}
    pairs = list(itertools.combinations(counts, 2))
    for chosen in [*zip(counts), *(pairs[i] for i in rng.permutation(len(pairs))[:1])]:
        grid = tuple(int(counts[index]) for index in chosen)
        wish = Choice(
            0, tuple(chosen.index(i) if i in chosen else -1 for i in range(len(signature.sizes)))
        )
        offers = [Layout(0, wish.dims(row)) for row in signature.rows]
        yield adopt(signature, Choice(0, (-1,) * len(wish.splits)), offers, grid), grid


def check_on_shards(op, reads, writes, before, after, signature, choice, grid):
    found = uses(signature, choice)
    taken = dict(zip(reads, found, strict=False))
    given = dict(zip(writes, found[len(reads) :], strict=True))
    results = {}
    for place in shards.places(grid):
        operands = {n: shards.shard(before[n], use.dims, grid, place) for n, use in taken.items()}
        name, shape = shards.shaped_by(op), None
        if name is not None:
            shape = shards.shard(
                (before | after)[name], (taken | given)[name].dims, grid, place
            ).shape
        results[place] = shards.run_op(op, operands, shape)
    divisor = np.prod([grid[dim] for use in taken.values() for dim in use.partial])
    for name, use in given.items():
        parts = {place: result[name] / divisor for place, result in results.items()}
        for dim in use.partial:
            parts = shards.all_reduce(parts, dim, grid, use.combine)
        what = f"{name} of {op.type}, with {[use.dims for use in found]} on {grid}"
        shards.assert_shards(parts, after[name], use.dims, grid, what)


def check_program(main, values, own, rng, params=None):
    """Returns the op types that were computed with something split."""
    split = set()
    for op, ours in zip(shards.ops_of(main), RULES.apply(main, params).graph, strict=True):
        before = {name: values[name] for name in shards.names(op.inputs)}
        after = shards.run_op(op, before)
        values |= after
        reads, writes = ([v.name for v in side if v] for side in (ours.operands, ours.results))
        if not all(name.partition("@")[0] in own for name in reads + writes):
            continue
        signature = Signature(*ours.notes["signature"])
        shapes = [before[name].shape for name in reads] + [after[name].shape for name in writes]
        for choice, grid in choices(signature, shapes, rng):
            check_on_shards(op, reads, writes, before, after, signature, choice, grid)
            split |= {op.type} if max(choice.splits) >= 0 else set()
    return split


@functools.cache
def checked(family, seed):
    return check_program(*build(family, seed), np.random.default_rng(seed))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_shards_give_what_whole_tensors_give(family, seed):
    assert checked(family, seed)


def test_every_op_that_the_rules_name_was_computed_on_shards():
    text = re.sub(r"#.*", "", (shipped("rules") / "paddle/signatures.rule").read_text())
    text = re.sub(r'\["feed .*', "", text)  # The ops that need whole tensors.
    named = {word for word in re.findall(r"(?<![.\w])\w+(?![\w=])", text) if word in table()}
    named -= {"range", "reshape", "shape", "size"}  # These words are not op types there.
    named |= {f"{name}_grad" for name in named if not name.endswith("_grad")} & table().keys()
    split = set().union(*(checked(family, seed) for family in FAMILIES for seed in SEEDS))
    assert len(named) > 250
    assert " ".join(sorted(named - split)) == ""


@pytest.mark.parametrize(
    ("op_type", "wrong"),
    [
        ("softmax", {"*": "..."}),
        ("cumsum", {"*": "..."}),
        ("tril_triu", {"*": "..._"}),
    ],
)
def test_a_wrong_signature_is_caught(op_type, wrong):
    program = build(along_an_axis, 0)
    with pytest.raises(AssertionError, match=f"of {op_type}"):
        check_program(*program, np.random.default_rng(0), {"signatures": {op_type: wrong}})
