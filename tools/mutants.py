"""Breaks rules mechanically, and says which of the mutants `rewrite test` catches.

    python tools/mutants.py [RULES] [--count 70] [--examples 300] [--special-values] [--only TEXT]

A mutant that survives either means what the rule meant, or shows a gap in the tester.
"""

import argparse
import hashlib
from collections import Counter
from pathlib import Path

from attrs import frozen

import rewrite
from rewrite.errors import Span
from rewrite.io.files import source_of
from rewrite.sema.module import load_module
from rewrite.syntax import tree as s
from rewrite.testing.selection import rules_of
from rewrite.testing.tester import Options, try_rule


@frozen
class Mutant:
    rule: s.Rule
    change: str
    span: Span
    text: str

    def __str__(self):
        return " ".join(f"{self.rule.name.text}: {self.change}".split())

    def load(self):
        source, span = self.span.source, self.span
        text = source.text[: span.start] + self.text + source.text[span.end :]
        module = load_module(source_of(text, source.name), Path(source.name))
        return rewrite.Rules(module, None, None)


def with_arguments(call, arguments):
    head = call.span.text[: call.span.text.index("(", len(call.base.span.text))]
    return f"{head}({', '.join(each.span.text for each in arguments)})"


def dropped_conditions(rule):
    for clause in rule.find(s.Where):
        condition = clause.condition
        is_and = isinstance(condition, s.Logic) and condition.operators[0] == "and"
        parts = condition.operands if is_and else [condition]
        for part in parts:
            others = " and ".join(f"({each.span.text})" for each in parts if each is not part)
            yield Mutant(rule, f"drop `{part.span.text}`", clause.span, f"where {others or 'true'}")


def op_calls(clause):
    """An ONNX op has a capital letter, unless its type is computed."""
    calls = clause.find(s.Call)
    return [c for c in calls if c.base.span.text[0].isupper() or c.base.span.text.endswith(".type")]


def changed_new_ops(rule):
    for call in (call for clause in rule.find(s.Placing) for call in op_calls(clause)):
        name, arguments = call.base.span.text, call.arguments
        operands = [each for each in arguments if not isinstance(each, s.Attribute | s.Rest)]
        for at in range(min(2, len(operands) - 1)):
            one, other = arguments[at : at + 2]
            swapped = [*arguments[:at], other, one, *arguments[at + 2 :]]
            change = f"swap `{one.span.text}` and `{other.span.text}` in {name}"
            yield Mutant(rule, change, call.span, with_arguments(call, swapped))
        for each in arguments[len(operands) :]:
            text = with_arguments(call, [other for other in arguments if other is not each])
            yield Mutant(rule, f"drop `{each.span.text}` from the new {name}", call.span, text)
            if isinstance(each, s.Attribute):
                text = f"{each.label}=({each.value.span.text}) + 1"
                yield Mutant(rule, f"add 1 to `{each.span.text}` in {name}", each.span, text)


def changed_patterns(rule):
    for call in (call for clause in rule.find(s.PatternClause) for call in op_calls(clause)):
        name = call.base.span.text
        for each in call.arguments:
            if isinstance(each, s.Attribute) and not any(each.find(s.Name)):
                text = with_arguments(call, [a for a in call.arguments if a is not each])
                yield Mutant(rule, f"ignore `{each.span.text}` of {name}", call.span, text)
            elif isinstance(each, s.Literal) and type(each.value) in (int, float):
                change = f"match {each.value + 1:g} for {each.span.text} in {call.span.text}"
                yield Mutant(rule, change, each.span, str(each.value + 1))


def mutants(rules):
    """In an order that stays the same when other rules change."""
    kinds = dropped_conditions, changed_new_ops, changed_patterns
    own = [rules._module.rules[name] for name in rules_of(rules)]
    found = {str(each): each for rule in own for kind in kinds for each in kind(rule)}
    return [
        found[name] for name in sorted(found, key=lambda n: hashlib.sha256(n.encode()).digest())
    ]


def fate(mutant, options):
    """None for a mutant that is no rule at all, or that never fires: catching it shows nothing."""
    try:
        outcome = try_rule(mutant.load(), mutant.rule.name.text, options)
    except rewrite.RewriteError:
        return None
    if outcome.fault is not None and outcome.fault.after is None and not outcome.counts["same"]:
        return None
    return {"failed": "caught", "passed": "survived"}.get(outcome.status)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rules", nargs="?", default="onnx.optimize")
    parser.add_argument("--count", type=int, default=70)
    parser.add_argument("--examples", type=int, default=300)
    parser.add_argument("--special-values", action="store_true")
    parser.add_argument("--only", nargs="+", default=[""], help="those whose line has this text")
    args = parser.parse_args()
    options, fates = Options(0, args.examples, args.special_values, shrink=False), Counter()
    for mutant in mutants(rewrite.load(args.rules)):
        if fates.total() < args.count and any(text in str(mutant) for text in args.only):
            found = fate(mutant, options)
            fates.update([found] if found else [])
            print(f"{found or 'unusable':8} {mutant}", flush=True)
    print(f"{fates['caught']} of {fates.total()} caught")


if __name__ == "__main__":
    main()
