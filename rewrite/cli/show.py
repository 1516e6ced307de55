"""`rewrite show`"""

from __future__ import annotations

import argparse
from pathlib import Path

from rewrite.errors import RewriteError, did_you_mean
from rewrite.io.graph_printer import graph_text
from rewrite.view.folders import read_programs
from rewrite.view.words import as_json, one_line


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="a program's file or folder, or a folder of parts"
    )
    parser.add_argument(
        "--program", metavar="NAME", help="of a folder, only main, startup, PART or PART/startup"
    )
    parser.add_argument("--whole", action="store_true", help="with weights, types and defaults")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--dot", action="store_true", help="print DOT, for Graphviz")
    form.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    programs = read_programs(args.input)
    if (name := args.program) is not None:
        if name not in programs:
            hint = did_you_mean(name, programs) or "it has " + ", ".join(programs)
            raise RewriteError(f"{args.input} has no program `{name}`", hint=hint)
        programs = {name: programs[name]}
    if args.dot:
        from rewrite.view.dot import dot_text

        print(dot_text(programs), end="")
    elif args.json:
        from rewrite.view.listing import program_data

        print(as_json({"programs": {n: program_data(g, args.whole) for n, g in programs.items()}}))
    else:
        texts = [
            f"# {one_line(name)}\n" * (len(programs) > 1) + graph_text(graph, args.whole)
            for name, graph in programs.items()
        ]
        print(*texts, sep="\n", end="")
    return 0
