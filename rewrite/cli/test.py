"""`rewrite test`"""

from __future__ import annotations

import argparse
import json
import random
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rewrite.cli import options
from rewrite.dialects import SETTING_FLAGS
from rewrite.engine.program import Program
from rewrite.errors import RewriteError, Source, printable
from rewrite.io.files import encoded_like, read_bytes
from rewrite.loading import locate, program_from

if TYPE_CHECKING:
    from rewrite.testing.expectations import Verdict
    from rewrite.testing.tester import Options, Outcome

_JSON_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_rules(parser)
    add = parser.add_argument
    add("--seed", type=int, metavar="N", help="repeat the run that printed this seed")
    add(
        "--examples",
        type=options.whole_number(1),
        metavar="N",
        help="graphs to try for each rule (500)",
    )
    for name, about in SETTING_FLAGS.items():
        add(f"--{name}", type=options.whole_number(1), metavar="N", help=about)
    add("--special-values", action="store_true", help="add NaN, infinities and empty tensors")
    add("--rule", action="append", default=[], metavar="NAME", help="test this rule, in any case")
    add("--replay", type=Path, metavar="FILE.json", help="try a saved failure, and nothing else")
    add(
        "--save", type=Path, default=Path(".rewrite"), metavar="DIR", help="for failures (.rewrite)"
    )
    add("--update", action="store_true", help="write each result into its test's `expect`")
    add("--json", action="store_true", help="print the outcomes as JSON")
    options.add_params(parser)


def run(args: argparse.Namespace) -> int:
    from hypothesis.configuration import set_hypothesis_home_dir

    with tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)  # Or it leaves a folder wherever the command is run.
        try:
            return _run(args)
        finally:
            set_hypothesis_home_dir(None)


def _run(args: argparse.Namespace) -> int:
    from rewrite.testing.report import outcome_text
    from rewrite.testing.tester import Options

    args.plugin_words = [word for path in args.plugins for word in ("--plugin", str(path))]
    rules, params = options.load_rules(args), options.params_of(args)
    params = rules.check_params(params)
    settings = {
        name: params[name]
        for name in rules.dialect.options.keys() & SETTING_FLAGS
        if params.get(name)
    }
    settings |= {name: getattr(args, name) for name in SETTING_FLAGS if getattr(args, name)}
    seed = random.randrange(10**6) if args.seed is None else args.seed
    chosen = Options(seed, args.examples, args.special_values, settings, params)
    if args.update:
        return _update(rules, args, params)
    verdicts = [] if args.replay or args.rule else _expectations(rules, args, params)
    records = []
    for outcome in _replayed(rules, args, chosen) if args.replay else _tested(rules, args, chosen):
        record = _record(outcome)
        if not args.json:
            print(outcome_text(outcome), flush=True)
        if outcome.fault is not None:
            record |= _kept(outcome, args, chosen)
        records.append(record)
    statuses = Counter(record["status"] for record in records)
    statuses.update("failed" if verdict.faults else "passed" for verdict in verdicts)
    failed = statuses["failed"] + statuses["unfired"]
    if args.json:
        tests = [
            {
                "test": verdict.test.name.text,
                "status": "failed" if verdict.faults else "passed",
                "faults": [fault.message for fault in verdict.faults],
            }
            for verdict in verdicts
        ]
        whole = {"rewrite_format": _JSON_VERSION, "seed": seed, "rules": records, "tests": tests}
        print(json.dumps(whole, indent=1))
    elif not args.replay:
        counts = {"passed": statuses["passed"], "failed": failed, "skipped": statuses["skipped"]}
        summary = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        print(f"{summary or 'no rules'} (--seed {seed})")
    if not failed and not statuses["passed"]:
        hint = "`--rule NAME` tries a rule that is skipped for being part of a pipeline"
        raise RewriteError("nothing was tested", hint=hint if records else "the file has no rules")
    return int(failed > 0)


def _expectations(
    rules: Program, args: argparse.Namespace, params: dict[str, Any]
) -> list[Verdict]:
    from rewrite.testing.expectations import run_test, tests_of

    verdicts = [run_test(rules.module, test, params) for test in tests_of(rules)]
    for verdict in () if args.json or args.update else verdicts:
        print(printable(str(verdict)), flush=True)
    return verdicts


def _update(rules: Program, args: argparse.Namespace, params: dict[str, Any]) -> int:
    from rewrite.io.output import write_files
    from rewrite.testing.expectations import updated

    (path, entry), source = locate(args.rules), rules.module.source
    verdicts = _expectations(rules, args, params)
    if not verdicts:
        raise RewriteError(f"{path} has no `test` to update")
    text = updated(source, verdicts)
    if text != source.text:
        rules = program_from(Source(source.name, text), path, entry, None)
        was, verdicts = verdicts, _expectations(rules, args, params)
        write_files({path: encoded_like(text, read_bytes(path, "rule_file_bytes"))})
        for old, new in zip(was, verdicts, strict=True):
            if old.test.span.text != new.test.span.text:
                print(printable(f"test {old.test.name.text}: updated"))
    failed = [verdict for verdict in verdicts if verdict.faults]
    for verdict in failed:
        print(printable(str(verdict)))
    if text == source.text and not failed:
        print("nothing to update")
    return int(bool(failed))


def _tested(rules: Program, args: argparse.Namespace, chosen: Options) -> Iterator[Outcome]:
    from tqdm import tqdm

    from rewrite.testing.selection import exemptions, rules_of
    from rewrite.testing.tester import DEFAULT_EXAMPLES, exempted, try_rule

    names = [rules.module.rule(name).name.text for name in args.rule] or rules_of(rules)
    exempt = {} if args.rule else exemptions(rules)
    for name in dict.fromkeys(names):
        if name in exempt:
            yield exempted(name, exempt[name])
            continue
        total, hidden = chosen.examples or DEFAULT_EXAMPLES, not sys.stderr.isatty()
        with tqdm(desc=name, total=total, unit=" graphs", leave=False, disable=hidden) as bar:
            outcome = try_rule(rules, name, chosen, bar.update)
        yield outcome


def _replayed(rules: Program, args: argparse.Namespace, chosen: Options) -> Iterator[Outcome]:
    from attrs import evolve

    from rewrite.testing import saved
    from rewrite.testing.tester import replay

    found = saved.load(args.replay, rules.dialect)
    params = {**found.params, **chosen.params}
    chosen = evolve(chosen, params=params, special_values=found.special_values)
    for name in args.rule or [found.rule]:
        yield replay(rules, name, found.case, chosen)


def _record(outcome: Outcome) -> dict[str, Any]:
    return {
        "rule": outcome.rule,
        "status": outcome.status,
        "settings": dict(outcome.settings),
        "also": outcome.also,
        "cases": dict(outcome.counts),
        "gaps": list(outcome.gaps),
        "unreached": [{"what": x.message, "place": str(x.span)} for x in outcome.unreached],
        "cause": outcome.cause and outcome.cause.message,
        "place": outcome.cause and outcome.cause.span and str(outcome.cause.span),
    }


def _kept(outcome: Outcome, args: argparse.Namespace, chosen: Options) -> dict[str, Any]:
    """A folder that cannot be written must not hide the fault, so that is only a warning."""
    from rewrite.eval.data import exported
    from rewrite.testing import saved

    assert outcome.fault is not None
    params = exported(chosen.params)
    record = saved.record(outcome.rule, outcome.fault, params, chosen.special_values, chosen.seed)
    if args.replay:
        return {"counterexample": record}
    try:
        path = saved.save(record, args.save, Path(args.rules.partition(".rule")[0]).name)
    except RewriteError as error:
        print(f"warning: {error.diagnostics[0].message}", file=sys.stderr)
        return {"counterexample": record}
    if not args.json:
        command = ["rewrite", "test", args.rules, *args.plugin_words, "--replay", str(path)]
        print(printable(f"  saved; to try it again: {shlex.join(command)}"))
    return {"counterexample": record, "saved": str(path)}
