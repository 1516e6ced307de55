"""Names and items that nothing uses."""

from __future__ import annotations

from collections.abc import Iterator

from rewrite.errors import Diagnostic
from rewrite.lint.checked_file import CheckedFile
from rewrite.sema import rule_ir as r
from rewrite.sema.checks import lone_names


def unused(file: CheckedFile) -> Iterator[Diagnostic]:
    yield from lone_names(file.module)
    for item in file.module.items():
        yield from _local_names(item)
    for bind in (bind for each in file.module.patterns.values() for bind in each.find(r.Bind)):
        if bind.text in file.module.lets and bind.key != bind.text and not bind.symbol.uses:
            hint = "to compare with the file's `let`, use `where`"
            yield Diagnostic(f"the pattern binds `{bind.text}` anew", bind.span, hint, "warning")
    if file.is_whole:
        yield from _items(file)


def _local_names(item: r.Item) -> Iterator[Diagnostic]:
    """For defs and pipelines. A query's names are its columns, and `sema` checks a rule's."""
    names = (
        list(item.parameters) if isinstance(item, r.Def | r.NamedPattern | r.NamedAction) else []
    )
    if isinstance(item, r.Pipeline):
        names += [name for clause in item.find(r.Let) for name in clause.targets]
    for name in names:
        if (
            not name.symbol.uses
            and len(name.symbol.definitions) == 1
            and not name.text.startswith("_")
        ):
            hint = f"remove it, or name it `_{name.text}`"
            yield Diagnostic(f"`{name.text}` is unused", name.span, hint, "warning")


def _items(file: CheckedFile) -> Iterator[Diagnostic]:
    module = file.module
    if module.source in module.retired or not (module.rules or module.pipelines):
        return  # A library, for files that may lie anywhere.
    elsewhere = {word for user in file.users for word in user.words}
    users = *module.items(), *module.requirements
    used = {item for each in users for item in each.needs - {each}}
    fired = {rule for batch in file.batches for rule in batch.rules}
    for item in filter(module.is_own, module.items()):
        name = item.name
        is_used = item in used or name.text in elsewhere or isinstance(item, r.Pipeline)
        if is_used or name.text.startswith("_"):
            continue
        if not isinstance(item, r.Rule):
            message = f"the {name.symbol.kind} `{name.text}` is unused"
            yield Diagnostic(message, name.span, "remove it", "warning")
        elif file.has_pipeline and item not in fired:
            message = f"the rule `{name.text}` is unused: no pipeline fires it"
            yield Diagnostic(message, name.span, "name it in a `once` or a `repeat`", "warning")
