"""`rewrite diff`"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from rewrite import gc_pause
from rewrite.view.comparison import compare, comparison_data, comparison_lines
from rewrite.view.folders import read_programs
from rewrite.view.progress import Progress
from rewrite.view.words import as_json, one_line


def configure(parser: argparse.ArgumentParser) -> None:
    for name in ("before", "after"):
        parser.add_argument(
            name, type=Path, metavar=name.upper(), help="a file, a folder, or a folder of parts"
        )
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a page that draws both")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--exit-code", action="store_true", help="exit with 1 if they differ")


def run(args: argparse.Namespace) -> int:
    if args.html:
        from rewrite.view import page

        page.check_path(args.html, args.before, args.after)
    with Progress() as progress, gc_pause.paused():
        before, after = read_programs(args.before), read_programs(args.after)
        progress.now("comparing")
        comparisons = compare(before, after)
        if args.html:
            progress.now("drawing")
            page.write(args.html, page.diff_page(f"{args.before} \u2192 {args.after}", comparisons))
    differs = any(comparison.differs for comparison in comparisons)
    if args.json:
        print(as_json({"same": not differs, "programs": list(map(comparison_data, comparisons))}))
    else:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        for line in comparison_lines(comparisons, colour and os.environ.get("TERM") != "dumb"):
            print(line)
        if args.html:
            print(f"wrote {one_line(str(args.html))}")
    return int(differs and args.exit_code)
