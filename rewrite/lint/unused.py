"""Names and items that nothing uses."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from rewrite.errors import Diagnostic
from rewrite.lint.checked_file import Subject
from rewrite.sema.checks import lone_names
from rewrite.syntax import tree as s

_WORD = re.compile(r"#.*|([\w@]+)")


def unused(subject: Subject) -> Iterator[Diagnostic]:
    yield from lone_names(subject.module)
    for item in subject.module.items():
        yield from _local_names(item)
    if subject.is_whole:
        yield from _items(subject)


def _local_names(item: s.Item) -> Iterator[Diagnostic]:
    """A query's names are its columns, and a rule's are seen to when it is compiled."""
    counts = Counter(name.text for name in item.find(s.Name) if name is not item.name)
    names = list(item.parameters) if isinstance(item, s.Def) else []
    if isinstance(item, s.Pipeline):
        names += [name for clause in item.find(s.Let) for name in clause.targets]
    for name in names:
        if counts[name.text] == 1 and not name.text.startswith("_"):
            hint = f"remove it, or name it `_{name.text}`"
            yield Diagnostic(f"`{name.text}` is unused", name.span, hint, "warning")


def _items(subject: Subject) -> Iterator[Diagnostic]:
    module = subject.module
    if not module.rules and not module.pipelines:
        return  # A library, for files that may lie anywhere.
    used = {word for text in subject.users for word in _WORD.findall(text)}
    owner: s.Node
    for owner in (*module.items(), *module.requirements):
        words = {name.text for name in owner.find(s.Name)}
        words |= {field.label for field in owner.find(s.Field)}
        used |= words - {owner.name.text} if isinstance(owner, s.Item) else words
    fired = {rule for batch in subject.batches for rule in batch.rules}
    for item in filter(subject.is_own, module.items()):
        name = item.name
        if name.text in used or name.text.startswith("_") or isinstance(item, s.Pipeline):
            continue
        if not isinstance(item, s.Rule):
            message = f"the {type(item).__name__.lower()} `{name.text}` is unused"
            yield Diagnostic(message, name.span, "remove it", "warning")
        elif subject.has_pipeline and item not in fired:
            message = f"the rule `{name.text}` is unused: no pipeline fires it"
            yield Diagnostic(message, name.span, "name it in a `once` or a `repeat`", "warning")
