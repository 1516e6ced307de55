"""`rewrite list`"""

from __future__ import annotations

import argparse

from rewrite.loading import load_program
from rewrite.view import catalog
from rewrite.view.words import as_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "rules",
        nargs="?",
        metavar="NAME",
        help="describe one in full: a shipped pipeline, FILE.rule or FILE.rule:NAME",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    found = (
        catalog.shipped() if args.rules is None else catalog.descriptions(load_program(args.rules))
    )
    if args.json:
        print(as_json({"pipelines": found}))
    elif args.rules is None:
        print(*catalog.overview_lines(found), sep="\n")
    else:
        print("\n\n".join("\n".join(catalog.description_lines(each)) for each in found))
    return 0
