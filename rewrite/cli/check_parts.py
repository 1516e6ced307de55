"""`rewrite check-parts`"""

from __future__ import annotations

import argparse
from pathlib import Path

from rewrite.errors import RewriteError, printable
from rewrite.io.programs import read_parts


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="holds a folder for each part")
    parser.add_argument(
        "--fed",
        action="append",
        default=[],
        metavar="NAME",
        help="a variable that is fed although it is not declared as data",
    )
    parser.add_argument(
        "--columns",
        type=int,
        metavar="N",
        help="model-parallel ranks in a stage, if no startup program sets the rings up",
    )


def run(args: argparse.Namespace) -> int:
    if args.columns is not None and args.columns < 1:
        raise RewriteError(f"--columns must be 1 or more, not {args.columns}")
    units = read_parts(args.folder)
    if not units:
        hint = "give a folder that holds one folder for each part, with its main program"
        raise RewriteError(f"{args.folder} holds no parts", hint=hint)
    first, *others = {type(unit.graph.dialect): None for unit in units.values()}
    if others:
        raise RewriteError(f"{args.folder} holds parts of {first.name} and of {others[0].name}")
    faults = first.part_faults(units, args.fed, args.columns)
    for fault in faults:
        print(printable(fault))
    if not faults:
        print(printable(f"{', '.join(units)}: no fault found"))
    return 1 if faults else 0
