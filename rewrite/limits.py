"""Bounds that turn a runaway input into a quick refusal. Each lies far above real use."""

from __future__ import annotations

import os

from rewrite.errors import RewriteError

DEFAULTS = {
    "rule_file_bytes": 4 << 20,
    "model_file_bytes": 2 << 30,
    "nesting": 64,
    "expression_work": 5_000_000,
    "firings": 10_000,
    "new_ops": 100_000,
    "steps": 100_000,
    "parts": 10_000,
    "pattern_calls": 256,
    "flow_changes": 1_000,
    "verified_ranks": 16,
    "verify_seconds": 300,
}

#: What each op of the program adds to a limit, so that a large program is never the fault.
PER_OP = {"expression_work": 200, "firings": 50, "new_ops": 100}


def limit(name: str, ops: int = 0) -> int:
    setting = os.environ.get(_variable(name), "").strip() or str(DEFAULTS[name])
    digits = setting.replace("_", "").replace(",", "")
    if not digits.isdecimal() or len(digits) > 18:
        raise RewriteError(f"{_variable(name)} must be a whole number, not {setting!r}")
    return int(digits) + PER_OP.get(name, 0) * ops


def how_to_raise(name: str) -> str:
    return f"this is the limit `{name}`; set {_variable(name)} to raise it"


def _variable(name: str) -> str:
    return f"REWRITE_MAX_{name.upper()}"
