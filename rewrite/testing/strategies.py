"""Hypothesis strategies, and the assertion that goes with them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from hypothesis import reject
from hypothesis import strategies as st

from rewrite.api import Result, Rules, program_of
from rewrite.errors import RewriteError
from rewrite.io.programs import read_unit
from rewrite.ir.graph import Graph
from rewrite.runtime.base import Failure
from rewrite.testing.case import Case, Shape
from rewrite.testing.data import STYLES, Palette
from rewrite.testing.generator import Generator
from rewrite.testing.harness import harness_of
from rewrite.testing.judge import Judge
from rewrite.testing.report import fault_text
from rewrite.testing.rule_under_test import RuleUnderTest
from rewrite.testing.selection import rules_of


def cases(
    rules: Rules,
    rule: str | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    special_values: bool = False,
    **settings: Any,
) -> st.SearchStrategy[Case]:
    """Programs that run, and that the rule (by default any of the rules) matches or nearly does.

    `settings` are the dialect's, such as `opset=17`.
    """
    program = program_of(rules)
    names = rules_of(program) if rule is None else [rule]
    if not names:
        raise RewriteError(f"{program.module.source.name} has no rules")
    all_tested = [
        RuleUnderTest(program.module, name, params or {}, special_values) for name in names
    ]
    chosen = all_tested[0].harness_type.variants(settings)[0]
    harness = all_tested[0].harness_type(all_tested[0].dialect, chosen)
    generators = [Generator(tested, harness) for tested in all_tested]
    attempts = st.one_of([each.tapes().map(each.generate) for each in generators])
    return attempts.map(lambda attempt: attempt.case).filter(_runs)  # type: ignore[return-value]


def _runs(case: Case | None) -> bool:
    if case is None or any(harness_of(case).outside(op.type) for op in case.graph()):
        return False
    return not all(
        isinstance(run, Failure) for run in harness_of(case).run(case.graph(), case.inputs)
    )


def arrays(dtype: str, shape: Shape, *, special_values: bool = False) -> st.SearchStrategy[Any]:
    """The data that cases hold: finite and moderate, with zeros, ties and negatives."""
    sample = partial(Palette(special=special_values).sample, dtype, tuple(shape), None, run=0)
    return st.builds(sample, st.sampled_from(STYLES), st.integers(0, 2**16))


def assert_equivalent(case: Case, after: Any) -> None:
    """That a program, or the `Result` that holds one, is valid and computes what the case does.

    A case that the runtime has no kernel for is rejected, as by `hypothesis.assume`.
    """
    after = after.graph if isinstance(after, Result) else after
    if not isinstance(after, Graph):
        after = read_unit(after, None, case.harness.dialect, {}).graph
    verdict = Judge(harness_of(case), case.has_special_values).verdict(case, after)
    if verdict.fault is not None:
        raise AssertionError(f"counterexample\n{fault_text(verdict.fault)}")
    if verdict.kind != "same":
        reject()
