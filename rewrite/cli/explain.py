"""`rewrite explain`"""

from __future__ import annotations

import argparse
from pathlib import Path

from rewrite.cli import options
from rewrite.errors import RewriteError
from rewrite.sema.module import fired_by
from rewrite.view.explain_text import account_lines, focused_lines
from rewrite.view.explanation import Explainer
from rewrite.view.focus import Focus
from rewrite.view.observers import Together
from rewrite.view.progress import Progress
from rewrite.view.words import as_json

_MOST_OF_EACH_RULE, _MOST_OF_A_NAMED_RULE = 3, 10


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_rules(parser)
    parser.add_argument("input", type=Path, metavar="INPUT", help="a program's file or folder")
    options.add_params(parser)
    parser.add_argument(
        "--rule",
        dest="chosen",
        action="append",
        metavar="NAME",
        help="speak only of this rule, at more length; all the rules still run",
    )
    parser.add_argument(
        "--at", metavar="NAME", help="speak only of the op that has this name, or this result"
    )
    parser.add_argument("--all", action="store_true", help="give every firing and every miss")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    rules, params = options.load_rules(args), options.params_of(args)
    most = None if args.all else _MOST_OF_A_NAMED_RULE if args.chosen else _MOST_OF_EACH_RULE
    watched = [rules.module.rule(name) for name in args.chosen or ()] or fired_by(rules.entry)
    focus = Focus(args.at) if args.at else None
    explainer = Explainer(watched, most, args.all or bool(args.chosen or focus), focus)
    try:
        with Progress() as progress:
            rules.apply(args.input, params, None, Together(explainer, progress))
    except RewriteError as error:
        if explainer.has_begun:  # What led up to the error explains it.
            _print(explainer, most, args.json, error, focus)
        raise
    if focus:
        focus.check()
    _print(explainer, most, args.json, None, focus)
    return 0


def _print(
    explainer: Explainer,
    most: int | None,
    json: bool,
    error: RewriteError | None,
    focus: Focus | None,
) -> None:
    report = explainer.report()
    if json:
        print(as_json({"rules": report, "error": error and str(error)}), flush=True)
    elif focus:
        print("\n".join(focused_lines(list(focus.ops.values()), report, most)), flush=True)
    else:
        print("\n".join(account_lines(report, most)) or "there are no rules to run", flush=True)
