"""`rewrite apply`"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rewrite import saving
from rewrite.cli import options
from rewrite.engine.log import Observer
from rewrite.errors import RewriteError
from rewrite.ir.unit import Unit
from rewrite.runtime.trial import Trial, Verdict
from rewrite.view.observers import Together
from rewrite.view.progress import Progress
from rewrite.view.summary import Census, programs_of, summary_data, summary_lines, trouble_lines
from rewrite.view.words import as_json, counted, one_line


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_rules(parser)
    parser.add_argument("input", type=Path, metavar="INPUT", help="a program's file or folder")
    parser.add_argument(
        "-o", dest="out", type=Path, required=True, metavar="OUT", help="where the result goes"
    )
    options.add_params(parser)
    parser.add_argument(
        "--verify",
        action="store_true",
        help="run the input and the result on random data, and save only if they agree",
    )
    parser.add_argument(
        "--feed", type=Path, metavar="FILE.npz", help="for --verify: data for the inputs, by name"
    )
    parser.add_argument(
        "--dim",
        type=_dim,
        action="append",
        default=[],
        metavar="NAME=N",
        help="for --verify: the size of an open dim",
    )
    parser.add_argument(
        "--tolerance",
        type=_tolerance,
        metavar="X",
        help="for --verify: how far results may be apart, relative to their size",
    )
    parser.add_argument(
        "--strict", action="store_true", help="save only if nothing is refused and nothing warns"
    )
    parser.add_argument(
        "--skip", action="append", default=[], metavar="RULE", help="leave this rule out"
    )
    parser.add_argument(
        "--stop-after", type=options.whole_number(0), metavar="N", help="stop after N firings"
    )
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="write a page that draws each step"
    )
    manner = parser.add_mutually_exclusive_group()
    manner.add_argument("--json", action="store_true", help="print the summary as JSON")
    manner.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")


def _dim(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name.strip():
        raise argparse.ArgumentTypeError(f"write NAME=N, not {text!r}")
    return name.strip(), options.whole_number(1)(size)


def _tolerance(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"give a number from 0 to below 1, such as 1e-3, not {text!r}")


def _trial(args: argparse.Namespace) -> Trial:
    if not args.verify and (args.feed or args.dim or args.tolerance is not None):
        raise RewriteError("--feed, --dim and --tolerance go with --verify", hint="add --verify")
    feed = {}
    if args.feed:
        from rewrite.runtime.arrays import read_arrays

        feed = read_arrays(args.feed)
    return Trial(feed, dict(args.dim), args.tolerance)


def run(args: argparse.Namespace) -> int:
    rules, params = options.load_rules(args), options.params_of(args)
    trial, verdict = _trial(args), Verdict([])
    skipped = [name for each in args.skip for name in each.split(",")]
    rules.limit_to(skipped, args.stop_after)

    def rerun(firings: int) -> Unit:
        rules.limit_to(skipped, firings)
        return rules.apply(args.input, params, None, Observer())[0]

    piped = args.out.as_posix() in ("/dev/stdout", "/dev/fd/1")
    if piped:
        os.write(1, b"")  # Fails if standard output is closed.
    census, progress = Census(), Progress(wanted=not args.quiet)
    observers: list[Observer] = [census, progress]
    if args.html:
        from rewrite.view import page
        from rewrite.view.history import History

        page.check_path(args.html, args.input, args.out)
        observers.append(history := History())
    differences: list[str] = []
    unverified = culprit = None
    with progress:
        unit, log = rules.apply(args.input, params, None, Together(*observers))
        troubles = sum(event.kind in ("refused", "warning") for event in log)
        faults = len(rules.module.diagnostics) + troubles if args.strict else 0
        if args.strict or args.verify:
            differences = _out_of_order(unit)
        try:
            if args.verify and not faults and not differences:
                from rewrite.verification import first_wrong_firing, verify

                progress.now("verifying")
                verdict = verify(args.input, unit, trial)
                differences = list(verdict.differences)
                if differences:
                    progress.now("looking for the firing at fault")
                    culprit = first_wrong_firing(args.input, unit, log, trial, rerun)
        except RewriteError as error:
            unverified = error
        if args.html:  # Also when verifying fails: that is when it is needed most.
            progress.now("drawing")
            title = f"{Path(args.rules).name} on {args.input}"
            found = [f"The result differs: {each}" for each in differences]
            page.write(args.html, page.run_page(title, history, unit, rules.module, found))
        if unverified is not None:
            raise unverified
        saves = not differences and not faults
        if saves:
            progress.now("writing")
            saving.save(unit, args.out)
    summary = summary_data(census, unit, log) | {
        "verified": not differences if args.verify and not faults else None,
        "differences": differences,
        "first_wrong_firing": culprit,
        "verify_notes": verdict.notes,
        "output": str(args.out) if saves else None,
        "html": args.html and str(args.html),
    }
    for line in trouble_lines(summary | {"refused": []} if args.quiet and not faults else summary):
        print(line, file=sys.stderr)
    if not args.quiet:
        lines = (
            [as_json(summary)]
            if args.json
            else [*summary_lines(summary), *_outcome(summary, verdict)]
        )
        print(*lines, sep="\n", file=sys.stderr if piped else sys.stdout, flush=True)
    if differences:
        _report([*differences, *filter(None, [culprit])], args.out)
    if faults:
        cause = f"with --strict, {counted(faults, 'refusal or warning', 'refusals or warnings')}"
        print(one_line(f"error: {cause}, so {args.out} was not written"), file=sys.stderr)
    return 0 if saves else 1


def _out_of_order(unit: Unit) -> list[str]:
    misplaced = {name: g.dag.first_misplaced() for name, g in programs_of(unit).items()}
    return [f"in {name}, {op} runs before what it needs" for name, op in misplaced.items() if op]


def _outcome(summary: Mapping[str, Any], verdict: Verdict) -> Iterator[str]:
    if summary["verified"]:
        yield f"verified: {verdict.agreement}"
        yield from (f"  {one_line(note)}" for note in verdict.notes)
    for path in filter(None, (summary["html"], summary["output"])):
        yield f"wrote {one_line(path)}"


def _report(differences: list[str], out: Path) -> None:
    lines = [f"error: the result differs from the input, so {out} was not written"]
    lines += [f"  {line}" for difference in differences for line in difference.split("\n")]
    lines.append("  hint: `rewrite test` looks for the rule at fault, and a small example")
    print(*map(one_line, lines), sep="\n", file=sys.stderr)
