"""One rule, made ready to be tested alone, with all that its text tells about what to generate."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rewrite.engine.log import Event, Observer
from rewrite.engine.program import Program
from rewrite.engine.run import Run
from rewrite.errors import RewriteError, Span
from rewrite.eval.operators import RELATIONS
from rewrite.ir.graph import Graph
from rewrite.ir.unit import Unit
from rewrite.sema import rule_ir as r
from rewrite.sema.module import Module, with_defs
from rewrite.testing.conditions import Conditions
from rewrite.testing.data import Palette
from rewrite.testing.harness import harness_for

_LARGEST_NUMBER = 100
_LONGEST_DIM = 1 << 17


class RuleUnderTest:
    def __init__(
        self,
        module: Module,
        name: str,
        params: Mapping[str, Any],
        special_values: bool = False,
        seed: int = 0,
    ) -> None:
        self.seed = seed
        self.rule, self.dialect = module.rule(name), type(module.dialect)
        self.harness_type = harness_for(self.dialect)
        # One pass, because a rule may be half of a pair that would never settle.
        self._program = Program(module, module.firing(r.Once, [self.rule]))
        self.given, self.conditions = self._program.check_params(params), Conditions(self.rule)
        run = Run(Unit(Graph(self.dialect())), self.given, Observer())
        self._program.prepare(run)
        self.params, self._notes = run.params, run.notes

        self._nodes = [
            n for each in with_defs(self.rule, r.Param, r.Query) for n in each.find(r.Node)
        ]
        literals = [node.value for node in self._nodes if isinstance(node, r.Literal)]
        literals += [value for value in self.params.values() if type(value) in (int, float, str)]
        numbers = {x for x in literals if type(x) in (int, float) and abs(x) <= _LARGEST_NUMBER}
        heads = (type for head in self.rule.find(r.Head) for type in head.types)
        #: Every word that may be the type of an op.
        self.words = sorted({*heads, *(x for x in literals if type(x) is str)})
        converts = not set(self.words).isdisjoint(self.harness_type.converting)
        finite = {x for x in literals if type(x) in (int, float) and math.isfinite(x)}
        has_extremes = self.harness_type.has_extremes
        edges = finite if has_extremes else {x for x in finite - numbers if abs(x) <= _LONGEST_DIM}
        self.palette = Palette(
            sorted(numbers), special_values, converts, sorted(edges), has_extremes
        )
        sizes = {int(x) + step for x in numbers if type(x) is int and x > 4 for step in (0, 1)}
        self.dims = sorted(sizes)[:6]
        far = sorted(abs(x) for x in finite - numbers if type(x) is int and abs(x) <= _LONGEST_DIM)
        #: Sizes about the rule's large numbers, for one dim of a few cases.
        self.long_dims = [size + step for size in far for step in (1, 0, 1, 2)]
        self.state_share = 0.5 if "persistable" in self.conditions.fields else 0.1
        self.replaces = any(self.rule.find(r.Replace))

    def is_plain_condition(self, place: Span | None, settings: Mapping[str, Any]) -> bool:
        """Whether the place is in a `where`, of a rule that reads none of the settings."""
        names = {node.text for node in self._nodes if isinstance(node, r.Ref)}
        spans = (clause.span for clause in self.rule.find(r.Where))
        inside = place is not None and any(each.start <= place.start < each.end for each in spans)
        return inside and names.isdisjoint(settings)

    def other_branches(self, settings: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Settings under which an `if` of the rule, such as `if opset < 13`, goes the other way."""
        forks = [node.condition for node in self._nodes if isinstance(node, r.If | r.Ternary)]
        found: list[Mapping[str, Any]] = []
        for test in (test for fork in forks for test in fork.find(r.Compare)):
            match test.left, test.right:
                case r.Ref(text=name), r.Literal(value=int(edge)) if name in settings:
                    holds = RELATIONS[test.relation]
                    usual = holds(settings[name], edge)
                    others = [n for n in (edge, edge - 1, edge + 1) if holds(n, edge) != usual]
                    with suppress(RewriteError):  # The runtime may not have it.
                        found += self.harness_type.variants({name: others[0]}) if others else []
        return [each for at, each in enumerate(found) if each not in found[:at]]

    def context(self, graph: Graph) -> Run:
        """For evaluating the rule's conditions."""
        run = Run(Unit(graph), self.params, Observer())
        run.notes = self._notes
        return run

    def fire(self, graph: Graph, observer: Observer) -> list[Event]:
        return self._program.run(Unit(graph), self.given, observer)
