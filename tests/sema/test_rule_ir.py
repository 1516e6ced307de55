"""What `sema` makes of a file. Every tool sees just this."""

import pytest

import rewrite
from rewrite.api import program_of
from rewrite.sema import rule_ir as r
from rewrite.sema.module import fired_by


def module(text):
    return program_of(rewrite.parse(f"dialect plain\n{text}")).module


def clauses(text):
    return module(f"param p: int = 1\nrule r {{\n{text}\n}}").rules["r"].clauses


@pytest.mark.parametrize(
    ("operand", "kind"),
    [
        ("y", r.Bind),
        ("i8", r.Bind),
        ("x", r.Same),
        ("p", r.Same),
        ("_", r.Wildcard),
        ("-1", r.Constant),
        ("[1, 2]", r.Constant),
        ("[1, n]", r.ListPattern),
        ("g(y)", r.OpPattern),
        ("g(y) | y", r.Alternatives),
        ("y?", r.Optional),
        ("...", r.Run),
        ("*ys", r.Run),
        ("*g(ys)", r.Each),
    ],
)
def test_each_operand_is_an_explicit_node(operand, kind):
    (match,) = clauses(f"match f(x, {operand})")
    found = match.pattern.operands.positional[1]
    assert (type(found), found.span.text) == (kind, operand)


def test_a_name_has_its_kind_definitions_and_uses():
    rule = module("rule r {\n match f(x, k=k) as op\n where x is f32[n] and n > k\n erase op }")
    symbols = {name.text: name.symbol for name in rule.rules["r"].find(r.Name)}
    facts = {n: (s.kind, len(s.definitions), len(s.uses)) for n, s in symbols.items()}
    assert facts == {
        "r": ("rule", 1, 0),
        "x": ("value", 1, 1),
        "k": ("data", 1, 1),
        "op": ("op", 1, 1),
        "n": ("dim", 1, 1),
    }
    assert [(span.line, span.column) for span in symbols["x"].uses] == [(4, 8)]


def test_a_condition_is_its_conjuncts_with_type_tests_decoded():
    _, where = clauses(
        "match f(x)\nwhere (x is f32[..., 3] | i64 and 1 < x.rank < 4) and x is not none"
    )
    test, between, present = where.condition.conjuncts
    assert [option.dims and [type(dim) for dim in option.dims] for option in test.options] == [
        [r.Run, r.Constant],
        None,
    ]
    assert (between.span.text, present.relation) == ("1 < x.rank < 4", "!=")


def test_alternatives_know_the_names_that_they_may_leave_unbound():
    (match,) = clauses("match (f(x, y) | g(x)) -> (z)")
    assert [symbol.name for symbol in match.pattern.unset] == ["y"]


def test_an_underscore_is_a_wildcard_even_after_a_loop_over_it():
    *_, keep = clauses("for _ in [1] { let a = 1 }\nkeep f(_)")
    assert isinstance(keep.pattern.operands.positional[0], r.Wildcard)


def test_a_file_that_only_uses_another_stands_for_its_rules(tmp_path):
    (tmp_path / "new.rule").write_text("dialect plain\nrule a: f(x) => x")
    (tmp_path / "old.rule").write_text('use "new.rule"')
    (tmp_path / "top.rule").write_text('use "old.rule"\npipeline p { once "old.rule" }')
    entry = program_of(rewrite.load(tmp_path / "top.rule")).entry
    assert [rule.name.text for rule in fired_by(entry)] == ["a"]
