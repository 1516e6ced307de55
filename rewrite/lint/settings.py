"""Defaults that do not fit their types, and examples that are not there."""

from __future__ import annotations

import os
from collections.abc import Iterator

from rewrite.errors import Diagnostic, RewriteError
from rewrite.eval.params import checked
from rewrite.lint.checked_file import CheckedFile
from rewrite.lint.symbolic import Reader
from rewrite.lint.terms import CONST
from rewrite.sema import rule_ir as r


def bad_settings(file: CheckedFile) -> Iterator[Diagnostic]:
    for name, param in file.module.params.items():
        default = param.default and Reader(file.dialect, name).value(param.default)
        if param.default and default and default.kind == CONST and default.value is not None:
            try:
                checked(name, default.value, param.type)
            except RewriteError as error:
                yield Diagnostic(error.diagnostics[0].message, param.default.span)
    for example in (each for rule in file.routines for each in rule.find(r.Example)):
        if not os.path.exists(example.path):
            hint = "the path starts at this file's folder"
            yield Diagnostic(f"cannot find {example.written}", example.span, hint)
