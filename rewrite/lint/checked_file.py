"""A rule file as the checks see it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from attrs import frozen

from rewrite.errors import RewriteError
from rewrite.io.files import read_source
from rewrite.ir.dialect import spec_of
from rewrite.ir.op_spec import OpSpec
from rewrite.lint.rule_summary import Summary, summaries_of
from rewrite.lint.unification import Unifier
from rewrite.sema import rule_ir as r
from rewrite.sema.loader import Outline, outline_of
from rewrite.sema.module import Module


@frozen(slots=False)
class Batch:
    """Rules that are tried together, in this order."""

    rules: tuple[r.Rule, ...]
    #: None for a file with no pipeline, which repeats all its rules.
    step: r.Fire | None

    @cached_property
    def turns(self) -> dict[r.Routine, int]:
        return {rule: turn for turn, rule in reversed(list(enumerate(self.rules)))}

    @property
    def repeats(self) -> bool:
        return not isinstance(self.step, r.Once)


class CheckedFile:
    def __init__(self, module: Module, path: Path, is_whole: bool) -> None:
        self.module, self.path, self.dialect = module, path, module.dialect
        #: Whether every item could be read.
        self.is_whole = is_whole
        self.unifier = Unifier(self.dialect)
        self.routines: list[r.Routine] = [*module.queries.values(), *module.rules.values()]
        self._summaries: dict[r.Routine, list[Summary]] = {}

    def spec(self, op_type: str) -> OpSpec | None:
        return spec_of(self.dialect, op_type)

    def narrow_to(self, items: Collection[r.Item]) -> None:
        self.routines = [routine for routine in self.routines if routine in items]

    def summaries(self, routine: r.Routine) -> list[Summary]:
        if routine not in self._summaries:
            self._summaries[routine] = summaries_of(routine, self.dialect)
        return self._summaries[routine]

    @cached_property
    def batches(self) -> list[Batch]:
        module, chosen = self.module, set(self.routines)
        steps = [step for pipeline in module.pipelines.values() for step in pipeline.find(r.Fire)]
        found = [Batch(tuple(filter(None, (n.symbol.item for n in x.rules))), x) for x in steps]
        if self.is_whole and not self.has_pipeline and not any(u.has_pipeline for u in self.users):
            found.append(Batch(tuple(module.loose_rules()), None))
        return [batch for batch in found if chosen.issuperset(batch.rules)]

    @property
    def has_pipeline(self) -> bool:
        return any(map(self.module.is_own, self.module.pipelines.values()))

    @cached_property
    def users(self) -> list[Outline]:
        """Each file beside this one that uses it, and all else that those use."""
        files = dict(self._neighbours())
        uses = {name: set(file.uses) for name, file in files.items()}
        users = _closure({self.path.name}, {n: {u for u in uses if n in uses[u]} for n in uses})
        company = _closure(users - {self.path.name}, uses) - {self.path.name}
        return [files[name] for name in sorted(company) if name in files]

    def _neighbours(self) -> Iterator[tuple[str, Outline]]:
        for path in self.path.parent.glob("*.rule"):
            with suppress(RewriteError, OSError):
                if path.is_file():
                    yield path.name, outline_of(read_source(path).text)


def _closure(starts: set[str], edges: Mapping[str, set[str]]) -> set[str]:
    found, pending = set(starts), list(starts)
    while pending:
        new = edges.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found
