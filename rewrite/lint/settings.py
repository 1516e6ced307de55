"""Defaults that do not fit their types, and examples that are not there."""

from __future__ import annotations

import os
from collections.abc import Iterator

from rewrite.errors import Diagnostic, RewriteError
from rewrite.eval.params import checked, param_type
from rewrite.lint.checked_file import Subject
from rewrite.lint.symbolic import Reader
from rewrite.lint.terms import CONST
from rewrite.syntax import tree as s


def bad_settings(subject: Subject) -> Iterator[Diagnostic]:
    for name, param in subject.module.params.items():
        default = param.default and Reader(subject.ops, name).value(param.default)
        if param.default and default and default.kind == CONST and default.value is not None:
            try:
                checked(name, default.value, param_type(param.type))
            except RewriteError as error:
                fault = error.diagnostics[0]
                yield fault if fault.span else Diagnostic(fault.message, param.default.span)
    for example in (each for rule in subject.routines for each in rule.find(s.Example)):
        if not os.path.exists(subject.module.folders[example.span.source] / example.path):
            hint = "the path starts at this file's folder"
            yield Diagnostic(f"cannot find {example.path}", example.span, hint)
