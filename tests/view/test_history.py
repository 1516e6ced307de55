"""The steps of a run, and the transfers of a split."""

from collections import Counter

import pytest
from hypothesis import given

import rewrite
from rewrite.api import program_of
from rewrite.view import replay
from rewrite.view.changes import between_moments
from rewrite.view.history import History
from rewrite.view.scenes import transfer_ends
from rewrite.view.snapshot import snapshot, writers
from tests.support.seeing import STAGED, TWO_STAGES
from tests.support.toy import Toy, graph_of, programs


def followed(rules, text):
    history, rules = History(), rules if rules.startswith("dialect") else f"dialect plain\n{rules}"
    program = program_of(rewrite.parse(rules, dialect=Toy))
    return history, rewrite.Result(*program.apply(graph_of(text), {}, None, history))


def story(history):
    return [
        (dict(step.fired), sorted(node.type for node in step.after if node.kind == "op"))
        for step in history.steps
    ]


TAKING_TURNS = "input x f(x) -> (a) g(a) -> (b) f(b) -> (c) g(c) -> (y) output y"


def test_rules_that_take_turns_in_a_repeat_get_a_step_each():
    history, _ = followed("rule p: f(x) => F(x)\nrule q: g(x) => G(x)", TAKING_TURNS)
    assert story(history) == [({"p": 2}, ["F", "F", "g", "g"]), ({"q": 2}, ["F", "F", "G", "G"])]


def test_a_rule_comes_after_the_one_that_made_its_match():
    history, _ = followed("rule p: F(x) => H(x)\nrule q: f(x) => F(x)", TAKING_TURNS)
    assert story(history) == [({"q": 2}, ["F", "F", "g", "g"]), ({"p": 2}, ["H", "H", "g", "g"])]


def test_rules_that_feed_each_other_for_long_end_in_one_step():
    rules = """rule p { match f(x, n=n)\n where n > 0\n replace g(x, n=n - 1) }
               rule q: g(x, n=n) => f(x, n=n)"""
    history, _ = followed(rules, "input x f(x, n=50) -> (y)")
    assert len(history.steps) == 7
    assert history.steps[-1].fired == {"p": 47, "q": 47}


def test_a_repeat_that_is_too_costly_to_retell_is_one_step(monkeypatch):
    monkeypatch.setattr(replay, "_MOST_NOTED", 0)
    history, _ = followed("rule p: f(x) => F(x)\nrule q: g(x) => G(x)", TAKING_TURNS)
    assert story(history) == [({"p": 2, "q": 2}, ["F", "F", "G", "G"])]


def test_a_step_shows_an_op_as_it_was_then():
    rules = """rule one { keep f(_) as op\n set op.k = 1 }
               rule two { keep f(_) as op\n set op.k = 2 }
               pipeline p { once one, two }"""
    history, _ = followed(rules, "input x f(x) -> (y)")
    (change,) = between_moments(history.steps[0].before, history.steps[0].after).changes
    assert (change.after.text, change.details) == ("f(x, k=1) -> (y)", ("k: none -> 1",))


SIMPLIFY = """
rule dead { match _(...) -> (y) as op\n where op.pure and not y.readers and not y.is_output
  erase op }
rule skip: get(x) => x
rule twice: neg(neg(x)) => x
rule minus: sub(x, y) => add(x, neg(y))
rule plus: inc(x) => add(x, 1)
"""


@given(programs(blocks=False))
def test_each_step_is_a_whole_program_and_all_firings_are_told(text):
    history, result = followed(SIMPLIFY, text)
    fired = Counter(event.rule for event in result.log if event.kind == "fired")
    assert sum((Counter(step.fired) for step in history.steps), Counter()) == fired
    for step in history.steps:
        written = writers(step.after)
        assert all(value in written for node in step.after for _, value, _ in node.reads)
        made = {
            c.after.type for c in between_moments(step.before, step.after).changes if not c.before
        }
        assert "neg" not in made or "minus" in step.fired


@pytest.mark.parametrize(
    ("rules", "ends"),
    [
        (TWO_STAGES, ("send", "receive")),
        (TWO_STAGES.replace("  on parts { once send, receive }\n", ""), ("hop", "hop")),
        (TWO_STAGES.replace("  once  carry\n", ""), ("g", "h")),
    ],
)
def test_a_transfer_is_followed_to_the_ops_that_carry_it(rules, ends):
    history, result = followed(rules, STAGED)
    parts = {name: snapshot(result.part(name).graph) for name in ("first", "second")}
    ((sender, receiver, name),) = transfer_ends(history.transfers.found(), parts)
    assert (sender.type, receiver.type, name) == (*ends, "b")
    assert sender in parts["first"]
    assert receiver in parts["second"]
