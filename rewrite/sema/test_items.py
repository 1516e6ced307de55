"""Lowers a `test` item."""

from __future__ import annotations

from pathlib import Path

from rewrite.errors import RewriteError
from rewrite.sema import rule_ir as r
from rewrite.sema.clauses import item_named
from rewrite.sema.expressions import lower_value
from rewrite.sema.scope import Scope
from rewrite.syntax.tree import Tree

_EXPECTATIONS = (
    '`expect` takes a program, or `unchanged`, `refused "words"`, `warning "words"`, '
    '`startup` and a program, or `part "name"` and a program'
)


def lower_test(test: r.Test, block: Tree, scope: Scope, folder: Path) -> None:
    def program(text: Tree, name: str, others: tuple[r.GraphText, ...]) -> tuple[r.GraphText, ...]:
        if any(other.program == name for other in others):
            raise RewriteError("the test has this program already", text.span)
        if text.kind != "text_block" and not text.value:
            raise RewriteError("this names no file", text.span, 'a program goes in """')
        path = None if text.kind == "text_block" else folder / text.value
        return (*others, r.GraphText(text.span, path, name))

    for clause in block.children:
        match clause:
            case Tree("apply", [name]) if test.entry is None:
                test.entry = item_named(name, scope, "pipeline", "rule")
            case Tree("apply_once", [name]) if test.entry is None:
                test.entry, test.is_once = item_named(name, scope, "rule"), True
            case Tree("with_", [name, value]):
                data = lower_value(value, scope)
                for other in (ref for ref in data.find(r.Ref) if ref.symbol.item):
                    scope.error("a test's parameter is plain data", other.span)
                test.params += (r.Attribute(name.span, name.value, data),)
            case Tree("given", [None | Tree(value="startup") as word, text]):
                test.given = program(text, "startup" if word else "", test.given)
            case Tree("expect", [None | Tree(value="startup") as word, text]):
                test.expected = program(text, "startup" if word else "", test.expected)
            case Tree("expect", [Tree(value="part"), name, text]):
                test.expected = program(text, name.value, test.expected)
            case Tree("expect", [Tree(value="unchanged")]):
                test.is_unchanged = True
            case Tree("expect", [Tree(value="refused"), words]) if test.refusal is None:
                test.refusal = r.Literal(words.span, words.value)
            case Tree("expect", [Tree(value="warning"), words]):
                test.warnings += (r.Literal(words.span, words.value),)
            case Tree("expect", [None]) if clause is block.children[-1]:
                test.blank = clause.span
            case Tree("expect"):
                raise RewriteError(_EXPECTATIONS, clause.span)
            case _:
                message = "a test holds one `apply`, and `with`, `given` and `expect` clauses"
                raise RewriteError(message, clause.span)
    if not any(each.program == "" for each in test.given):
        hint = 'add `given """…"""` or `given "file"`'
        raise RewriteError("this test is given no program", test.name.span, hint)
    if test.is_unchanged and test.expected:
        raise RewriteError("this test expects a program, and no change", test.name.span)
