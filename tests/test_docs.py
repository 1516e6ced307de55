"""Runs the examples of each page, top to bottom. docs/contributing.md says how."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rewrite
from tests.support.jobs import run_on_loopback

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w+)\n(.*?)^```", re.M | re.S)
FILE_NAME = re.compile(r"# (\S+\.(?:rule|graph|py|json))\n")


def run_console(block):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "PYTHONUNBUFFERED": "1"}
    for entry in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
        command, _, shown = entry.partition("\n")
        status, said = run_on_loopback(["bash", "-c", command], 300, env, stderr=subprocess.STDOUT)
        assert "Traceback" not in said, said
        if shown:
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output(shown, said, flags), f"{command}\n{said}"
        assert not status or re.search("FAILED|error:", shown), f"{command}\n{said}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    python = []
    for language, block in FENCE.findall(page.read_text()):
        if named := FILE_NAME.match(block):
            Path(named[1]).write_text(block)
        elif language == "rule" and re.search("^dialect ", block, re.M):
            assert not rewrite.parse(block).warnings
        elif language == "console":
            run_python(python)
            run_console(block)
        elif language == "python":
            python.append(block)
    run_python(python)


def run_python(blocks):
    """In a process of its own, since an example may register ops and functions."""
    if blocks:
        command = [sys.executable, "-c", "\n".join(blocks)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert not done.returncode, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", FENCE.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
