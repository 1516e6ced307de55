"""Tells `sema` which names the evaluator gives a meaning."""

from __future__ import annotations

from collections.abc import Mapping

from rewrite.eval.builtins import CONTEXTUAL, METHODS, PURE, Function
from rewrite.eval.fields import BUILT_IN, OF_OPS, PROGRAM
from rewrite.ir.dialect import Dialect
from rewrite.sema.scope import Prelude

#: Attributes of the context.
_OF_THE_RUN = ("part", "parts", "meta", "startup", "startups")


def prelude_for(dialect: Dialect, plug_ins: Mapping[str, Function]) -> Prelude:
    methods = [name for names in METHODS.values() for name in names]
    values = [*PROGRAM, *_OF_THE_RUN]
    return Prelude(dialect, plug_ins, {**CONTEXTUAL, **PURE}, values, methods, BUILT_IN, OF_OPS)
