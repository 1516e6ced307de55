"""`pytest --rules` collects `.rule` files, one test for each rule and `test` item."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from rewrite.dialects import SETTING_FLAGS

if TYPE_CHECKING:
    from rewrite.engine.program import Program


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("rewrite", "testing rewrite rules").addoption
    add("--rules", action="store_true", help="collect .rule files, one test for each rule")
    add("--rules-seed", type=int, default=0, metavar="N", help="the seed (0)")
    add("--rules-examples", type=int, metavar="N", help="graphs to try for each rule (500)")
    for name, about in SETTING_FLAGS.items():
        add(f"--rules-{name}", type=int, metavar="N", help=about)
    add("--rules-special-values", action="store_true", help="add NaN, infinities, empty tensors")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> RuleFile | None:
    if file_path.suffix == ".rule" and parent.config.getoption("rules"):
        return RuleFile.from_parent(parent, path=file_path)
    return None


class RuleFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from rewrite import RewriteError
        from rewrite.loading import load_program

        try:
            rules = load_program(self.path)
        except RewriteError as error:
            raise self.CollectError(str(error)) from None
        for name, rule in rules.module.rules.items():
            if rules.module.is_own(rule):
                yield RuleItem.from_parent(self, name=name, rules=rules)
        for name in rules.module.tests:
            yield ExpectationItem.from_parent(self, name=f"test {name}", rules=rules)


class RuleItem(pytest.Item):
    def __init__(self, *, rules: Program, **others: Any) -> None:
        super().__init__(**others)
        self._rules = rules

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._rules.module.rules[self.name].span.line - 1, f"rule {self.name}"

    def runtest(self) -> None:
        from rewrite import RewriteError
        from rewrite.testing.report import outcome_text
        from rewrite.testing.selection import exemptions
        from rewrite.testing.tester import Options, try_rule

        option = self.config.option
        special = option.rules_special_values
        given = {name: getattr(option, f"rules_{name}") for name in SETTING_FLAGS}
        settings = {n: given[n] for n in self._rules.dialect.options if given.get(n)}
        try:
            if reason := exemptions(self._rules).get(self.name):
                pytest.skip(reason)
            options = Options(option.rules_seed, option.rules_examples, special, settings)
            outcome = try_rule(self._rules, self.name, options)
        except RewriteError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if outcome.status == "skipped" and outcome.cause:
            pytest.skip(outcome.cause.message)
        if outcome.status != "passed":
            pytest.fail(outcome_text(outcome), pytrace=False)


class ExpectationItem(RuleItem):
    def reportinfo(self) -> tuple[Path, int, str]:
        test = self._rules.module.tests[self.name.removeprefix("test ")]
        return self.path, test.span.line - 1, self.name

    def runtest(self) -> None:
        from rewrite import RewriteError
        from rewrite.testing.expectations import run_test

        module = self._rules.module
        try:
            verdict = run_test(module, module.tests[self.name.removeprefix("test ")], {})
        except RewriteError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if verdict.faults:
            pytest.fail(str(verdict), pytrace=False)
