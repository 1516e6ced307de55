import pytest

import rewrite
from rewrite.eval import expressions
from tests.support.toy import applied

PROGRAM = """
input x: f32[batch, 3]
input u
const w = f32[3, 2](1, 2, 3, 4, 5, 6)
const tenth = f16[](0.1)
var y: f32[batch, 2]
mul(x, w, axes=[0, 1]) -> (y)
add(y, tenth) -> (z)
neg(u) -> (z)
output z
"""


@pytest.fixture(params=[1, 2, 3, 4, expressions._DEEPEST])
def split_at_any_depth(request, monkeypatch):
    """Any part of an expression may be the one that is deep enough to get its own function."""
    monkeypatch.setattr(expressions, "_DEEPEST", request.param)


def evaluated(expression):
    rules = f"""
        def square(n) = n * n
        def fall(n) = 0 if n == 0 else fall(n - 1)
        pipeline p {{
          let x, y, w, u, tenth = [value(n) for n in ["x", "y", "w", "u", "tenth"]]
          report it = {expression}
        }}"""
    return applied(rules, PROGRAM).meta["it"]


@pytest.mark.parametrize(
    ("expression", "wanted"),
    {
        "1 + 2 * 3 ** 2 - 7 // 2 % 2": 18,
        "-2 ** 2": -4,
        "1 < 2 <= 2 != 3": True,
        '"a" + "b" if none == none else "c"': "ab",
        "[1, *[2, 3]][::-1][:2]": [3, 2],
        "[a * b for a in [1, 2] for b in range(3) if b]": [1, 2, 2, 4],
        '{k: v for k, v in zip("ab", [1, 2])}.b': 2,
        "sorted([-3, 1, 2], key=square)": [1, 2, -3],
        "max([], default=7)": 7,
        "max([], default=6, default=7)": 7,
        "[x.dtype in {f16, f32}, list({1, 2} & {n + 1 for n in [1]}), ()]": [True, [2], []],
        '[next(b for (a, b) in [[1, 2]]), next([], none), chr(ord("a") + 1)]': [2, None, "b"],
        "list(set([3, 1, 3, 2]) - set([1]))": [3, 2],
        "[index([5, 6], 6), index([5], 6)]": [1, None],
        "unique(flatten([[1, [2]], 1]))": [1, 2],
        'grouped([["a", 1], ["b", 2], ["a", 3]])': {"a": [1, 3], "b": [2]},
        '"-".join("a.b".split("."))': "a-b",
        "[square(2), square(2.0)]": [4, 4.0],
        "[x.dtype, x.rank, x.shape[1], w.size, w.bytes]": ["f32", 2, 3, 6, 24],
        "[y.producer.type, y.producer.axes, y.producer.absent]": ["mul", [0, 1], None],
        "[op.type for op in ancestors(ops[1]) + descendants(x)]": ["mul", "mul", "add"],
        '[y.uses, len(y.readers), not y.readers, value("z").uses]': [1, 1, False, 1],
        'value("z").previous.producer.type': "add",
        "[inputs, outputs]": [["x", "w", "tenth", "u"], ["z"]],
        "ops[0] < ops[1]": True,
        "x is f32[n, k] and y is f32[n, _] and w is _[k, ...]": True,
        "x is (f16 | f64)[...]": False,
        "x is f32[*dims, 3] and len(dims) == 1": True,
        "x is f32[k, 4] or w is f32[k, 2] and k == 3": True,
        "tenth.const == 0.1": True,
        "tenth.const == 0.1001": False,
        "transpose(w.const * 2)[0]": [2, 6, 10],
        "w.const == [[1, 2], [3, 4], [5, 7]]": False,
    }.items(),
)
@pytest.mark.usefixtures("split_at_any_depth")
def test_an_expression_has_its_value(expression, wanted):
    assert evaluated(expression) == wanted


@pytest.mark.parametrize(
    "doubt",
    [
        "x.shape[0] == 1",
        "x.shape[0] != 1",
        "u is f32[...]",
        "u.rank in [1, 2]",
        'u.dtype not in {"f32", "f16"}',
        "x is f32[array([1, 2], i64), 3]",
    ],
)
@pytest.mark.usefixtures("split_at_any_depth")
def test_what_is_unknown_is_neither_true_nor_false(doubt):
    assert evaluated(f"[bool({doubt}), bool(not ({doubt})), bool({doubt} or true)]") == [0, 0, 1]


@pytest.mark.parametrize(
    ("expression", "message"),
    {
        "x.shape[0] + 1": "computes with none",
        "1 // 0": "division or modulo by zero",
        '"a" + 1': "cannot combine a string and a number; use `str",
        "[1][2]": "index 2 is outside a list of length 1",
        "x.shap": "did you mean `shape`",
        "x.__class__": "a value has no field `__class__`",
        "fall(100000)": "calls nest too deeply",
        "f32[x, 2].size": "unsupported operand",
        "f32[2.0**1000, 10**400].bytes": "too large",
        "max([1], context=2)": "do not fit `max`",
        '"a".split(context="b")': "do not fit",
    }.items(),
)
@pytest.mark.usefixtures("split_at_any_depth")
def test_a_fault_names_its_cause_and_line(expression, message):
    with pytest.raises(rewrite.RewriteError, match=message) as caught:
        evaluated(expression)
    assert caught.value.diagnostics[0].span.line > 1


def test_a_def_forgets_when_what_it_read_changes():
    rules = """
        def count() = len(ops)
        def total() = sum(op.weight or 0 for op in ops)
        rule drop: neg(neg(x)) => x
        rule weigh { keep inc(_) as op
                     set op.weight = 5 }
        pipeline p { report before = [count(), total()]
                     once drop
                     report between = [count(), total()]
                     once weigh
                     report after = total() }"""
    meta = applied(rules, "neg(a) -> (b) neg(b) -> (c) inc(c) -> (d)").meta
    assert meta == {"before": [3, 0], "between": [1, 0], "after": 5}


@pytest.mark.parametrize("call", ["zip([1], strict=true)", "len([1], [2])", "index([1])"])
def test_arguments_that_do_not_fit_name_the_function(call):
    with pytest.raises(rewrite.RewriteError, match=f"do not fit `{call.split('(')[0]}`"):
        evaluated(call)


def test_too_much_data_is_blamed_on_the_list_that_holds_it():
    large = "[[[0] * 2000] * 2000, [[0] * 2000] * 2000]"
    with pytest.raises(rewrite.RewriteError, match="too much work") as caught:
        evaluated(f"{large} == 1")
    assert caught.value.diagnostics[0].span.text == large


@pytest.mark.parametrize("body", ["f(n + 1)", "sorted([n + 1], key=f)"])
def test_a_runaway_def_is_an_error_beside_a_recursive_pattern(body, monkeypatch):
    monkeypatch.setenv("REWRITE_MAX_PATTERN_CALLS", "1000")
    rules = f"""
        pattern negated(x) = neg((negated(x) | x))
        def f(n) = {body}
        rule r: abs(negated(x)) => abs(x) where f(1)"""
    with pytest.raises(rewrite.RewriteError, match="calls nest too deeply"):
        applied(rules, "neg(a) -> (b) abs(b) -> (c)")
