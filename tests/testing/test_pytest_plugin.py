import subprocess
import sys

import pytest

RULES = """dialect plain
rule right: identity(identity(x)) => x
rule wrong: identity(x) => 1
## Untested: it is meant to.
rule exempt: identity(x) => 2
"""


def pytest_in(folder, *flags):
    command = [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "pytest_oprewrite", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


@pytest.fixture(autouse=True)
def only_this_plugin(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def test_each_rule_is_a_test(tmp_path):
    (tmp_path / "mine.rule").write_text(RULES)
    (tmp_path / "broken.rule").write_text("dialect plain\nrule r: f(x) => y\n")
    ran = pytest_in(tmp_path, "--rules", "--rules-examples=10", "--continue-on-collection-errors")
    assert "1 failed, 1 passed, 1 skipped, 1 error" in ran.stdout
    for words in ("counterexample", "it is meant to.", "unknown name `y`"):
        assert words in ran.stdout


def test_unasked_it_collects_and_imports_nothing(tmp_path):
    (tmp_path / "mine.rule").write_text(RULES)
    check = "assert not {'numpy', 'rewrite'} & sys.modules.keys()"
    (tmp_path / "test_light.py").write_text(f"import sys\ndef test_light():\n    {check}\n")
    assert "1 passed in" in pytest_in(tmp_path).stdout


def test_a_project_keeps_its_own_module_and_option(tmp_path):
    (tmp_path / "rewrite.py").write_text("MINE = True\n")
    (tmp_path / "conftest.py").write_text(
        "def pytest_addoption(parser): parser.addoption('--rules')"
    )
    (tmp_path / "test_own.py").write_text(
        "import rewrite\n"
        "def test_own(pytestconfig): assert rewrite.MINE and pytestconfig.option.rules == 'all'\n"
    )
    assert "1 passed in" in pytest_in(tmp_path, "--rules=all").stdout


def test_the_plugin_can_still_be_named(tmp_path):
    (tmp_path / "mine.rule").write_text(RULES.partition("rule wrong")[0])
    flags = "-p", "rewrite.pytest_plugin", "--rules", "--rules-examples", "5"
    assert "1 passed in" in pytest_in(tmp_path, *flags).stdout
