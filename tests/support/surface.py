"""Lists the public surface of whichever release is imported, one fact to a line.

    python tests/support/surface.py > tests/data/release_X/surface.txt

It uses nothing that is internal, so it runs against any release.
"""

import contextlib
import inspect
import io
import json
import re
import tomllib
from importlib import import_module
from pathlib import Path

import attrs

import rewrite
from rewrite.api import program_of
from rewrite.cli import main

ROOT = Path(rewrite.__file__).parents[1]
#: What the manual imports, beside each `__all__`.
MODULES = {
    "rewrite": [],
    "rewrite.dialects.onnx": ["Onnx"],
    "rewrite.dialects.paddle": ["Paddle"],
    "rewrite.dialects.plain": [],
    "rewrite.ir.build": ["Builder"],
    "rewrite.ir.dialect": ["Dialect", "Effects", "Schema"],
    "rewrite.ir.graph": ["Block", "Graph", "Op", "Value", "Variable"],
    "rewrite.ir.types": ["Symbol", "TensorType"],
    "rewrite.parallel.chunks": [],
    "rewrite.parallel.jobs": [],
    "rewrite.parallel.segments": [],
    "rewrite.parallel.shards": [],
    "rewrite.parallel.simulator": [],
    "rewrite.parallel.timeline": [],
    "rewrite.testing": [],
}
#: Users get these from the library, and never construct them.
NOT_CONSTRUCTED = {"Onnx", "Paddle", "Result", "Rules", "Site"}


def _parameters(name, function):
    with contextlib.suppress(ValueError, TypeError):
        for at, each in enumerate(inspect.signature(function).parameters.values()):
            place = "" if each.kind is each.KEYWORD_ONLY else f" at {at}"
            yield f"{name} takes {each.name}{place}"
            if each.default is not each.empty:
                yield f"{name} can do without {each.name}"


def _members(held):
    if not isinstance(held, type):
        return []
    return [*dir(held), *(attrs.fields_dict(held) if attrs.has(held) else ())]


def library():
    for path, names in MODULES.items():
        module = import_module(path)
        for name in [*names, *getattr(module, "__all__", ())]:
            held, full = getattr(module, name), f"{path}.{name}"
            yield full
            if callable(held) and name not in NOT_CONSTRUCTED:
                yield from _parameters(full, held)
            for member in _members(held):
                if not member.startswith("_") and not hasattr(Exception, member):
                    yield f"{full}.{member}"
                    if inspect.isroutine(method := getattr(held, member, None)):
                        yield from _parameters(f"{full}.{member}", method)


def _output(*words):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main(words)
    return text.getvalue()


def commands():
    for command in re.findall(r"^    ([a-z-]+)", _output("--help"), re.M):
        for flag in re.findall(r"(?:^  |, )(--?\w[\w-]*)", _output(command, "--help"), re.M):
            yield f"rewrite {command} {flag}"
    for pipeline in json.loads(_output("list", "--json"))["pipelines"]:
        name = pipeline["name"]
        yield f"pipeline {name}"
        for param in json.loads(_output("list", name, "--json"))["pipelines"][0]["params"]:
            yield f"pipeline {name} takes {param['name']}"
            if param["default"] is not None:
                yield f"pipeline {name} can do without {param['name']}"


def entry_points():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    yield from (f"extra {name}" for name in project["optional-dependencies"])
    for group, entries in {"scripts": project["scripts"], **project["entry-points"]}.items():
        yield from (f"entry point {group} {name}" for name in entries)


def rule_items():
    """Each file, with all that a `use` of it brings in."""
    for path in sorted((ROOT / "rules").glob("*/*.rule")):
        if path.parent.name != "common":
            module = program_of(
                rewrite.parse(f'dialect {path.parent.name}\nuse "{path.name}"')
            ).module
            items = {
                f"{item.name.text}/{len(item.parameters)}"
                if kind == "def"
                else f"{kind}:{item.name.text}"
                for item in module.items()
                for kind in [item.name.symbol.kind]
            }
            yield f"{path.parent.name}/{path.name}", items


def facts():
    return sorted({*library(), *commands(), *entry_points()})


if __name__ == "__main__":
    print(*facts(), sep="\n")
    for file, items in rule_items():
        print("use", file, *sorted(items))
