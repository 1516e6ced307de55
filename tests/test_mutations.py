"""Damaged rules and programs give a result or a `RewriteError`, and never anything else.

Each test damages a good file a little, so that much of it still gets past the first reader.
"""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import rewrite
from rewrite.io.files import read_source
from rewrite.lint.report import findings_in
from rewrite.syntax.formatter import formatted
from rewrite.syntax.parser import parse_file

ROOT = Path(__file__).parents[1]
RULES = """dialect plain
param limit: int = 3
param names: list[str] = ["x"]
note depth = 0
def size(v) = max([len(v.readers), *[d for d in [1, 2][:limit]]], default=0)
query sums { keep add(a, b) -> (total) as op }
rule twice: neg(neg(x)) => x
rule zero {
  match   (add | sub)(x, 0) -> (y)
  unless  log(y) where y.name in names
  replace x
}
rule merge {
  match    scale(x, by=k, **rest) -> (y)
  where    k > 1 and size(x) < limit * 2 or not x is f32[_, 3]
  group by x
  replace  scales(x, by=k, n=len(y), tag="a".upper() + str({1: 2}[1] // 1)) -> (*y)
}
rule spill {
  keep     cat(first, *others, axis=axis?) -> (y) as op
  where    op.depth == 0
  set      op.depth = 1 + len(sums)
  for v in unique(others) {
    fresh    copy like v named v.name + "_copy"
    insert   move(v, array([1.5, 2], f32) * 2) -> (copy) before op
    redirect v to copy in op
  }
  if axis == none { warn "no axis" } else { move op at end }
}
rule quiet {
  keep  log(_) as op
  erase op
}
pipeline all {
  repeat twice, zero
  once merge, spill, quiet
  require ops, "no ops"
  split op by "a" if op.type == "cat" else ["a", "b"] into ["c"]
  on parts { report count = len(ops) }
}
"""
GRAPH = """input x: f32[n, 3]
state w: f32[3]
const zero = 0
neg(x) -> (a)
neg(a) -> (b)
add(b, zero) -> (c)
scale(c, by=2) -> (d)
scale(c, by=3.5, mode="fast", pads=[1, -1]) -> (e)
log(d)
loop(e, body=block {
  add(w, e) -> (w)
}) -> (f)
cat(d, f, w, axis=1) -> (y)
output y
"""
WORDS = (
    '( ) [ ] { } , : . * ** ? | = == -> => ... _ - " # \n 0 -1 1e999 99999999999999999999 "" '
    "none true not is in as if for block ops x.const x.producer [] f32 string é \0"
).split(" ")
TOKEN = re.compile(r'"[^"\n]*"|[\w@]+|\.\.\.|[-=]>|[=!<>]=|\*\*|\s+|.')
SEEDS = st.randoms(use_true_random=True)


def kind_of(token):
    return token.isidentifier(), token[0].isdigit(), token[0] == '"', token.isspace()


def damaged_text(text, random):
    tokens = TOKEN.findall(text)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        at = random.choice([i for i, token in enumerate(tokens) if not token.isspace()])
        way = random.random()
        if way < 0.55:  # Most often a word for another of its kind, which still parses.
            tokens[at] = random.choice([t for t in tokens if kind_of(t) == kind_of(tokens[at])])
        elif way < 0.75:
            tokens[at : at + random.randrange(2)] = [random.choice(WORDS)]
        elif way < 0.85:
            del tokens[at : at + random.choice([1, 2, 3])]
        else:
            lines = "".join(tokens).splitlines(keepends=True)
            line = lines.pop(random.randrange(len(lines)))
            for _ in range(random.randrange(3)):
                lines.insert(random.randrange(len(lines) + 1), line)
            tokens = TOKEN.findall("".join(lines))
    note("".join(tokens))
    return "".join(tokens).encode()


def damaged_bytes(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 4])):
        at, way = random.randrange(len(data)), random.random()
        if way < 0.4:  # A small number is often a length, a tag, a type or an index.
            at = random.choice([i for i, byte in enumerate(data) if byte < 32] or [at])
            data[at] = random.choice([0, 1, 2, 127, random.randrange(32)])
        elif way < 0.65:  # One name for another, which rewires the program.
            names = list(re.finditer(rb"(?s)[\w.@]+|^.", bytes(data)))
            old = random.choice(names)
            data[old.start() : old.end()] = random.choice(
                [name[0] for name in names if len(name[0]) == len(old[0])]
            )
        elif way < 0.93:
            data[at] ^= 1 << random.randrange(8)
        else:
            data[at + 1 :] = data[at + random.choice([2, 50, len(data)]) :]
    note(repr(bytes(data)))
    return bytes(data)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REWRITE_MAX_FIRINGS", "20")
        patch.setenv("REWRITE_MAX_EXPRESSION_WORK", "100000")
        patch.setattr("os.fsync", lambda _: None)
        yield tmp_path_factory.mktemp("damaged")


@cache
def loaded(rules):
    return rewrite.parse(rules) if rules.startswith("dialect") else rewrite.load(rules)


def saved(path, data):
    path.write_bytes(data)
    return path


def apply_and_save(rules, program, folder):
    with suppress(rewrite.RewriteError):
        result = rules.apply(program)
        "".join(map(str, result.log))
        result.save(folder / ("parts" if result.parts else f"out{program.suffix}"))
        result.save(folder / ("parts" if result.parts else "out.graph"))


def use_in_every_way(path, program, folder):
    for finding in findings_in(path, None):
        str(finding.diagnostic)
    with suppress(rewrite.RewriteError):
        apply_and_save(rewrite.load(path), program, folder)
    try:
        source = read_source(path)
    except rewrite.RewriteError:
        return
    if not parse_file(source).faults:
        once = formatted(source)
        assert formatted(read_source(saved(path, once.encode()))) == once


def test_undamaged_the_rules_all_fire(folder):
    result = loaded(RULES).apply(saved(folder / "x.graph", GRAPH.encode()))
    fired = {event.rule for event in result.log if event.kind == "fired"}
    assert fired == {"twice", "zero", "merge", "spill", "quiet"}


@settings(max_examples=settings().max_examples // 4)
@given(SEEDS)
def test_rules(folder, random):
    path = saved(folder / "x.rule", damaged_text(RULES, random))
    use_in_every_way(path, saved(folder / "x.graph", GRAPH.encode()), folder)


ONNX_EXAMPLES = sorted((ROOT / "rules/onnx/examples").glob("*.graph"))


@settings(max_examples=settings().max_examples // 4)
@given(SEEDS)
def test_shipped_rules(folder, random):
    example = random.choice([e for e in ONNX_EXAMPLES if rules_of(e).exists()])
    text = re.sub("#.*", "", rules_of(example).read_text("utf-8"))
    use_in_every_way(saved(folder / "x.rule", damaged_text(text, random)), example, folder)


def rules_of(example):
    return example.parents[1] / f"{example.stem}.rule"


@given(SEEDS)
def test_plain_text(folder, random):
    apply_and_save(loaded(RULES), saved(folder / "x.graph", damaged_text(GRAPH, random)), folder)


@given(SEEDS)
def test_onnx_text(folder, random):
    text = damaged_text(random.choice(ONNX_EXAMPLES).read_text("utf-8"), random)
    apply_and_save(loaded("onnx.optimize"), saved(folder / "x.graph", text), folder)


@cache
def onnx_model(example):
    return loaded("dialect onnx").apply(example).program.SerializeToString()


@given(SEEDS)
def test_onnx_models(folder, random):
    data = damaged_bytes(onnx_model(random.choice(ONNX_EXAMPLES)), random)
    apply_and_save(loaded("onnx.optimize"), saved(folder / "x.onnx", data), folder)


#: Looks at every op and value, and has every op written anew.
TOUCH_ALL = """dialect paddle
rule touch {
  keep _(...) as op
  set  op.seen = str([op.attrs, op.pure, [[v.type, v.const] for v in op.reads + op.writes]])
}
pipeline p { once touch }
"""


@given(SEEDS)
def test_paddle_programs(folder, random):
    name, rules = random.choice(
        [
            ("recommender/main", "ps.async"),
            ("decoder/main", TOUCH_ALL),
            ("decoder/startup", TOUCH_ALL),
        ]
    )
    data = damaged_bytes((ROOT / f"examples/{name}.pdmodel").read_bytes(), random)
    apply_and_save(loaded(rules), saved(folder / "x.pdmodel", data), folder)
