"""Checks the parameters that a user gives against their declared types."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rewrite.errors import RewriteError, did_you_mean
from rewrite.eval.data import imported, spelled
from rewrite.sema.rule_ir import ANY, ParamType
from rewrite.syntax.typo_hints import CURLY_QUOTES, mend_for

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_WIDE_COMMAS = "\uff0c\u3001"
_NO_LITERAL = object()


class Typed(str):
    """Text from a command line. The parameter's type says how to read it."""


def checked_params(given: Mapping[str, Any], types: Mapping[str, ParamType]) -> dict[str, Any]:
    for name in given:
        if name not in types:
            known = "the parameters are " + ", ".join(types) if types else "these rules take none"
            raise RewriteError(
                f"unknown parameter `{name}`", hint=did_you_mean(str(name), types) or known
            )
    return {name: checked(name, value, types[name]) for name, value in given.items()}


def checked(name: str, given: Any, wanted: ParamType) -> Any:
    try:
        return _convert(_read(given, wanted) if isinstance(given, Typed) else given, wanted)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        typed = given if isinstance(given, str) else ""
        hint = next(filter(None, (mend_for(c) for c in typed if not c.isascii())), None)
        if hint is None and isinstance(given, str) and wanted.name == "dict":
            hint = """write it as JSON, in quotes for the shell: '{"key": 1}'"""
        raise RewriteError(f"the parameter {name} takes {wanted}: {error}", hint=hint) from None


def _read(text: str, wanted: ParamType) -> Any:
    bare = text.strip()
    if bare.lower() in ("none", "null") and (wanted.optional or wanted.name == "any"):
        return None
    if bare[:1] in CURLY_QUOTES and bare[-1:] in CURLY_QUOTES:
        raise ValueError(f"{bare} is in curly quotes")
    found = _literal(bare)
    if wanted.name == "str":
        return found if isinstance(found, str) else str(text)
    if isinstance(found, str) and wanted.name != "any":  # Quotes that the shell left on.
        return _read(found, wanted)
    if wanted.name == "list":
        return _read_list(bare, found, wanted.arguments[0] if wanted.arguments else ANY)
    if bare.lower() in (_TRUTH if wanted.name == "bool" else ("true", "false")):
        return _TRUTH[bare.lower()]
    if found is _NO_LITERAL and wanted.name == "any" and bare.startswith(("[", "{")):
        raise ValueError(f"{bare} is not valid JSON")
    return str(bare) if found is _NO_LITERAL else found


def _read_list(text: str, found: Any, inner: ParamType) -> Any:
    """JSON, or `a,b`."""
    if isinstance(found, list | tuple):
        numbers = any(type(item) in (int, float, bool) for item in found)
        if not (numbers and inner.name in ("str", "bool")):
            return found
    if text[:1] + text[-1:] in ("[]", "()") and inner.name not in ("list", "dict"):
        text = text[1:-1]  # The shell took the quotes out of a JSON list.
    if any(mark in text for mark in "[]{}" + _WIDE_COMMAS):
        raise ValueError(f"{text} is neither valid JSON nor a list like a,b")
    return [_read(item.strip(), inner) for item in text.split(",") if item.strip()]


def _literal(text: str) -> Any:
    """Data as JSON or Python spells it. Nothing is evaluated."""
    for read in (json.loads, int, float, _python_literal):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError):
            return read(text)
    return _NO_LITERAL


def _python_literal(text: str) -> Any:
    import ast

    if "\\" in text or "#" in text or not text.startswith(("[", "(", "{", "'")):
        raise ValueError  # Python would unescape a path's backslashes, and take `#` for a comment.
    return ast.literal_eval(text)


def _convert(given: Any, wanted: ParamType) -> Any:
    data = imported(given)
    if hasattr(data, "tolist"):
        data = imported(data.tolist())
    kind, inner = type(data), wanted.arguments
    if wanted.name == "any" or (data is None and wanted.optional):
        return data
    if wanted.name == "list" and kind is tuple:
        return tuple(_convert(item, inner[0]) for item in data) if inner else data
    if wanted.name == "dict" and kind is dict:
        if not inner:
            return data
        # JSON has only strings for keys.
        keys = [
            _read(k, inner[0]) if type(k) is str and inner[0].name != "str" else k for k in data
        ]
        pairs = zip(keys, data.values(), strict=True)
        return {_convert(key, inner[0]): _convert(item, inner[1]) for key, item in pairs}
    if wanted.name == "float" and kind in (int, float):
        return float(data)
    if wanted.name == "int" and kind is float and math.isfinite(data) and data == int(data):
        return int(data)
    if kind.__name__ == wanted.name:
        return data
    raise TypeError(f"{spelled(data, quote=True)[:80]} is not {wanted}")
