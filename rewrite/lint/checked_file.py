"""A rule file as the checks see it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from attrs import frozen

from rewrite.errors import RewriteError
from rewrite.eval.builtins import Function
from rewrite.io.files import read_source
from rewrite.ir.dialect import Dialect
from rewrite.lint.ops import OpFinder
from rewrite.lint.rule_summary import Sketch, sketches_of
from rewrite.lint.unification import Matcher
from rewrite.sema.module import Module
from rewrite.syntax import tree as s

_USE = re.compile(r'^\s*use\s*"([^"\n]+)"', re.M)
_PIPELINE = re.compile(r"^\s*pipeline\s", re.M)


@frozen(slots=False)
class Batch:
    """Rules that are tried together, in this order."""

    rules: tuple[s.Rule, ...]
    #: None for a file with no pipeline, which repeats all its rules.
    step: s.Fire | None

    @cached_property
    def turns(self) -> dict[s.Routine, int]:
        return {rule: turn for turn, rule in reversed(list(enumerate(self.rules)))}

    @property
    def repeats(self) -> bool:
        return not isinstance(self.step, s.Once)


class Subject:
    def __init__(
        self,
        module: Module,
        path: Path,
        dialect: Dialect,
        functions: Mapping[str, Function],
        is_whole: bool,
    ) -> None:
        self.module, self.path, self.dialect = module, path, dialect
        #: Whether every item could be read.
        self.is_whole = is_whole
        self.ops, self.matcher = OpFinder(module, dialect, functions), Matcher(dialect)
        self.routines: list[s.Routine] = [*module.queries.values(), *module.rules.values()]
        self._sketches: dict[s.Routine, list[Sketch]] = {}

    def narrow_to(self, items: Collection[s.Item]) -> None:
        self.routines = [routine for routine in self.routines if routine in items]

    def sketches(self, routine: s.Routine) -> list[Sketch]:
        if routine not in self._sketches:
            self._sketches[routine] = sketches_of(routine, self.ops)
        return self._sketches[routine]

    @cached_property
    def batches(self) -> list[Batch]:
        module, chosen = self.module, set(self.routines)
        steps = [step for pipeline in module.pipelines.values() for step in pipeline.find(s.Fire)]
        found = [
            Batch(tuple(module.rules[n.text] for n in step.rules if n.text in module.rules), step)
            for step in steps
        ]
        if self.is_whole and not self.has_pipeline and not any(map(_PIPELINE.search, self.users)):
            claimed = {rule for batch in found for rule in batch.rules}
            rules = [r for r in module.rules.values() if self.is_own(r) or r not in claimed]
            found.append(Batch(tuple(rules), None))
        return [batch for batch in found if chosen.issuperset(batch.rules)]

    @property
    def has_pipeline(self) -> bool:
        return any(map(self.is_own, self.module.pipelines.values()))

    def is_own(self, node: s.Node) -> bool:
        return node.span.source is self.module.source

    @cached_property
    def users(self) -> list[str]:
        """The text of each file beside this one that uses it, and of all else that those use."""
        texts = dict(self._neighbours())
        uses = {name: set(_USE.findall(text)) for name, text in texts.items()}
        users = _closure({self.path.name}, {n: {u for u in uses if n in uses[u]} for n in uses})
        company = _closure(users - {self.path.name}, uses) - {self.path.name}
        return [texts[name] for name in sorted(company) if name in texts]

    def _neighbours(self) -> Iterator[tuple[str, str]]:
        for path in self.path.parent.glob("*.rule"):
            with suppress(RewriteError, OSError):
                if path.is_file():
                    yield path.name, read_source(path).text


def _closure(starts: set[str], edges: Mapping[str, set[str]]) -> set[str]:
    found, pending = set(starts), list(starts)
    while pending:
        new = edges.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found
