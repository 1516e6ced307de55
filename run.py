"""Set up and run, with nothing but Python.

    python run.py example          rewrite the recommender in examples/, and say what changed
    python run.py test [ARG...]    run the tests; the arguments go to pytest
    python run.py bench [ARG...]   run the benchmarks, beside their peers

Each installs into .venv (or $REWRITE_VENV), which it makes if that is not there.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = Path(os.environ.get("REWRITE_VENV", ROOT / ".venv")).resolve()
PROGRAMS = HOME / ("Scripts" if os.name == "nt" else "bin")


def python(*arguments: str) -> None:
    path = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    command = [str(PROGRAMS / "python"), *arguments]
    if status := subprocess.call(command, cwd=ROOT, env=os.environ | {"PATH": path}):
        sys.exit(status)


def install(what: str) -> None:
    """Again only when pyproject.toml has changed."""
    stamp, wanted = HOME / f"installed {what}", (ROOT / "pyproject.toml").read_text() + str(ROOT)
    if not stamp.is_file() or stamp.read_text() != wanted:
        print(f"installing into {HOME}", flush=True)
        if not any(PROGRAMS.glob("pip*")):
            venv.create(HOME, with_pip=True)
        python("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", what)
        stamp.write_text(wanted)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before pip can check
        sys.exit("rewrite needs Python 3.11 or later")
    if sys.argv[1:] == ["example"]:
        install(".")
        python("-m", "rewrite", "apply", "ps.async", "examples/recommender", "-o", "out")
    elif sys.argv[1:2] == ["test"]:
        install(".[test]")
        python("-m", "pytest", "--numprocesses", "auto", "--maxprocesses", "4", *sys.argv[2:])
    elif sys.argv[1:2] == ["bench"]:
        install(".[bench]")
        python("benchmarks/run.py", *sys.argv[2:])
    else:
        sys.exit(__doc__)
