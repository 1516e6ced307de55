"""Loads the `rewrite` plug-in for pytest, if the command line asks for it.

pytest imports this on every start in every project. So it stands outside the `rewrite` package,
and claims no option until one is given that nothing else knows.
"""

from collections.abc import Generator

import pytest

_FLAGS = {"--rules", "--rules-examples", "--rules-opset", "--rules-seed", "--rules-special-values"}


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, object, None]:
    yield  # By now, the project's own conftest.py has added its options.
    if any(arg.startswith("--rules") for arg in args):
        unknown = parser.parse_known_and_unknown_args(args)[1]
        if any(arg.partition("=")[0] in _FLAGS for arg in unknown):
            early_config.pluginmanager.import_plugin("rewrite.pytest_plugin")
