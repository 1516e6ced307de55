"""`rewrite check`"""

from __future__ import annotations

import argparse
import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rewrite.cli import options
from rewrite.errors import RewriteError, Span
from rewrite.io.files import rule_files
from rewrite.lint.report import UNREADABLE, Finding, findings_in
from rewrite.loading import locate

_JSON_FORMAT = 1


def configure(parser: argparse.ArgumentParser) -> None:
    about = "a shipped pipeline, FILE.rule, FILE.rule:NAME, or a folder of rule files"
    parser.add_argument("rules", nargs="+", metavar="RULES", help=about)
    options.add_plugins(parser)
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def run(args: argparse.Namespace) -> int:
    options.run_plugins(args)
    # Files that use the same file find the same in it.
    findings = list({str(f.diagnostic): f for each in args.rules for f in _of(each)}.values())
    if args.json:
        report = {"format": _JSON_FORMAT, "findings": list(map(_as_json, findings))}
        print(json.dumps(report, indent=1))
    else:
        for finding in findings:
            print(finding.diagnostic)
        counts = Counter(finding.diagnostic.severity for finding in findings)
        totals = [f"{count} {kind}{'s' * (count > 1)}" for kind, count in sorted(counts.items())]
        print(", ".join(totals) or "no faults found")
    return 2 if any(finding.check == UNREADABLE for finding in findings) else int(bool(findings))


def _of(rules: str) -> Iterator[Finding]:
    try:
        for each in rule_files(Path(rules)) if os.path.isdir(rules) else [rules]:
            yield from findings_in(*locate(each))
    except RewriteError as error:
        yield from (Finding(UNREADABLE, fault) for fault in error.diagnostics)


def _as_json(finding: Finding) -> dict[str, Any]:
    fault = finding.diagnostic
    return {
        "check": finding.check,
        "severity": fault.severity,
        "message": fault.message,
        "hint": fault.hint,
        **_place(fault.span),
        "related": [{"message": remark, **_place(span)} for span, remark in fault.related],
    }


def _place(span: Span | None) -> dict[str, Any]:
    if span is None:
        return dict.fromkeys(("file", "line", "column", "end_line", "end_column"))
    end = Span(span.source, span.end, span.end)
    place = {"file": span.source.name, "line": span.line, "column": span.column}
    return place | {"end_line": end.line, "end_column": end.column}
