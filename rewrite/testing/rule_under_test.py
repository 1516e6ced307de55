"""One rule, made ready to be tested alone, with all that its text tells about what to generate."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from attrs import evolve

from rewrite.api import Rules
from rewrite.engine.log import Event, Observer
from rewrite.engine.program import Program
from rewrite.engine.run import Run
from rewrite.errors import RewriteError, Span, did_you_mean
from rewrite.eval.operators import RELATIONS
from rewrite.ir.graph import Graph
from rewrite.ir.unit import Unit
from rewrite.sema.terms import spelled_name
from rewrite.syntax import tree as s
from rewrite.testing.conditions import Conditions
from rewrite.testing.data import Palette
from rewrite.testing.harness import harness_for
from rewrite.testing.trees import with_defs

_LARGEST_NUMBER = 100


def rule_named(rules: Rules, name: str) -> s.Rule:
    known = rules._module.rules
    if name not in known:
        hint = did_you_mean(name, known) or "its rules are " + ", ".join(known)
        raise RewriteError(f"{rules._module.source.name} has no rule `{name}`", hint=hint)
    return known[name]


class Brief:
    def __init__(
        self, rules: Rules, name: str, params: Mapping[str, Any], special_values: bool = False
    ) -> None:
        self.rule, self.dialect = rule_named(rules, name), rules._dialect
        self.harness_type = harness_for(self.dialect)
        # One pass, because a rule may be half of a pair that would never settle.
        span, label = self.rule.name.span, f"once {name}"
        self._entry = s.Pipeline(span, s.Name(span, label), (s.Once(span, (self.rule.name,)),))
        self.module = evolve(rules._module, rules={name: self.rule}, pipelines={label: self._entry})
        self._program = Program(self.module, self.dialect(), rules._functions, traced=True)
        self.given = self._program.check_params(params)
        self.conditions = Conditions(self._program, self.rule)

        self.params, self._notes = self._defaults()
        nodes = list(with_defs(self.rule, self.module))
        literals = [each.value for node in nodes for each in node.find(s.Literal)]
        literals += [value for value in self.params.values() if type(value) in (int, float, str)]
        numbers = {x for x in literals if type(x) in (int, float) and abs(x) <= _LARGEST_NUMBER}
        heads = (spelled_name(call.base) for call in self.rule.find(s.Call))
        #: Every word that may be the type of an op.
        self.words = sorted({*filter(None, heads), *(x for x in literals if type(x) is str)})
        converts = not set(self.words).isdisjoint(self.harness_type.converting)
        self.palette = Palette(sorted(numbers), special_values, converts)
        sizes = {int(x) + step for x in numbers if type(x) is int and x > 4 for step in (0, 1)}
        self.dims = sorted(sizes)[:6]
        self.state_share = 0.5 if "persistable" in self.conditions.fields else 0.1
        self.replaces = any(self.rule.find(s.Replace))

    def _defaults(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The value of each param and note that the rule reads."""
        run = Run(Unit(Graph(self.dialect())), self.given, Observer())
        for item in self._program.needs(self._entry):
            name = item.name.text
            if isinstance(item, s.Param) and item.default is None and name not in self.given:
                hint = f"give it with -D {name}=VALUE, or in a --params file"
                raise RewriteError(f"the parameter `{name}` needs a value", item.name.span, hint)
            self._program._prepare(item, run)
        return run.params, run.notes

    def is_plain_condition(self, place: Span | None, settings: Mapping[str, Any]) -> bool:
        """Whether the place is in a `where`, of a rule that reads none of the settings."""
        names = {n.text for item in with_defs(self.rule, self.module) for n in item.find(s.Name)}
        spans = (clause.span for clause in self.rule.find(s.Where))
        inside = place is not None and any(each.start <= place.start < each.end for each in spans)
        return inside and names.isdisjoint(settings)

    def other_branches(self, settings: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Settings under which an `if` of the rule, such as `if opset < 13`, goes the other way."""
        nodes = [node for item in with_defs(self.rule, self.module) for node in item.find(s.Node)]
        forks = [node.condition for node in nodes if isinstance(node, s.If | s.Ternary)]
        found: list[Mapping[str, Any]] = []
        for test in (test for fork in forks for test in fork.find(s.Compare)):
            match test.operands, test.operators:
                case [s.Name(text=name), s.Literal(value=int(edge))], [symbol] if name in settings:
                    holds = RELATIONS.get(symbol, operator.is_)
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
        return self._program.run(self._entry, Unit(graph), self.given, observer)
