"""Runs the tester on rules that are given as text or as files of test data."""

from functools import cache
from pathlib import Path

import rewrite
from rewrite.api import program_of
from rewrite.testing.tester import Options, try_rule

DATA = Path(__file__).parents[1] / "data" / "testing"


@cache
def loaded(name):
    return rewrite.load(DATA / name)


def rule_names(name):
    """Read from the text, so that collecting the tests imports no runtime."""
    lines = (DATA / name).read_text().splitlines()
    return [line.split()[1].rstrip(":") for line in lines if line.startswith("rule ")]


def outcome_of(body, dialect="onnx", kind=None, examples=40, **options):
    """For the one rule in the text."""
    rules = program_of(rewrite.parse(f"dialect {dialect}\n{body}", dialect=kind))
    (name,) = rules.module.rules
    return try_rule(rules, name, Options(examples=examples, **{"shrink": False} | options))
