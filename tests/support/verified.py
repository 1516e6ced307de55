"""`--verify` as a call, so that one sandbox serves many tests."""

from functools import cache

import rewrite
from rewrite.api import program_of
from rewrite.engine.log import Observer
from rewrite.runtime.trial import Trial
from rewrite.verification import verify


@cache
def _rules(text):
    return rewrite.parse(f"dialect paddle\n{text}") if "pipeline " in text else rewrite.load(text)


def workers(count):
    return [f"127.0.0.1:{6170 + rank}" for rank in range(count)]


def verdict(rules, folder, trial=None, spoil=lambda unit: None, **params):
    """`rules` is a shipped pipeline's name, or a file's text."""
    unit, log = program_of(_rules(rules)).apply(folder, params, None, Observer())
    assert not [event for event in log if event.kind == "refused"]
    spoil(unit)
    return verify(folder, unit, trial or Trial())


def agrees(rules, folder, trial=None, **params):
    """What `--verify` says."""
    found = verdict(rules, folder, trial, **params)
    assert not found.differences
    return "\n".join([found.agreement, *found.notes])
