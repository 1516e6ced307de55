import os
import re
from importlib.util import find_spec

import numpy.random  # noqa: F401 - after Paddle, whose own zlib shadows the system's, it can crash
import pytest
from hypothesis import HealthCheck, settings

# HYPOTHESIS_PROFILE=long searches further, and from a new seed each time.
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **_COMMON)
settings.register_profile("long", derandomize=False, max_examples=3000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

pytest.register_assert_rewrite("tests.support")

_HAS_PADDLE = find_spec("paddle") is not None
_WITHOUT_PADDLE = "it must run Paddle 2.6, which is not installed, and has no wheel for Python 3.13"


def _skipped_without_paddle(report):
    """Paddle is imported by tests, by helpers and by child processes, so the error tells."""
    needs = r"No module named \\?'paddle\\?'|needs `paddle`|needs Paddle 2"
    if (
        not _HAS_PADDLE
        and report.failed
        and re.search(needs, report.longreprtext + report.capstderr)
    ):
        report.outcome, report.longrepr = "skipped", (__file__, 0, _WITHOUT_PADDLE)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skipped_without_paddle((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skipped_without_paddle((yield))


def pytest_terminal_summary(terminalreporter):
    if not _HAS_PADDLE:
        terminalreporter.write_line(
            "Paddle is not installed, so the tests that run it are skipped."
        )
