"""Runs the quick tests with every dependency at the lowest version that pyproject.toml allows.

python tools/floors.py [ARG...]      the arguments go to pytest
"""

import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
#: All but those that train models, download them or need a browser.
QUICK = (
    "cli dialects engine eval io lint match sema syntax rules/onnx/test_fusions.py "
    "rules/onnx/test_never_wrong.py rules/onnx/test_simplify.py rules/paddle/test_ps.py "
    "testing/test_plain.py testing/test_strategies.py testing/test_pytest_plugin.py test_limits.py"
).split()


def main():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = [*project["dependencies"], *extras["onnx"], *extras["paddle"], *extras["test"]]
    pins = [each.replace(">=", "==") for each in wanted if ">=" in each]
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = [Path(folder, "bin", "python"), "-m"]
        install = [*python, "pip", "install", "--quiet", "--editable", ".[test]", *pins]
        if status := subprocess.call(install, cwd=ROOT):
            return status
        tests = sys.argv[1:] or [f"tests/{name}" for name in QUICK]
        return subprocess.call([*python, "pytest", "-q", "-n", "auto", *tests], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
