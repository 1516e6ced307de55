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
from rewrite.loading import load_program, program_from
from rewrite.sema.op_form import of_kinds
from rewrite.syntax.parser import parse_file
from rewrite.syntax.tree import Tree
from rewrite.testing.selection import rules_of
from rewrite.testing.tester import Options, try_rule


@frozen
class Mutant:
    rule: str
    change: str
    span: Span
    text: str

    def __str__(self):
        return " ".join(f"{self.rule}: {self.change}".split())

    def load(self):
        source, span = self.span.source, self.span
        text = source.text[: span.start] + self.text + source.text[span.end :]
        return program_from(source_of(text, source.name), Path(source.name), None, None)


def with_arguments(call, arguments):
    head = call.span.text[: call.span.text.index("(", len(call.children[0].span.text))]
    return f"{head}({', '.join(each.span.text for each in arguments)})"


def dropped_conditions(rule, clause):
    (condition,) = clause.children
    parts = condition.children if condition.kind == "both" else [condition]
    for part in parts:
        others = " and ".join(f"({each.span.text})" for each in parts if each is not part)
        yield Mutant(rule, f"drop `{part.span.text}`", clause.span, f"where {others or 'true'}")


def op_calls(clause):
    """An ONNX op has a capital letter, unless its type is computed."""
    for call in of_kinds(list(clause.walk()), "call"):
        name = call.children[0].span.text
        if name[0].isupper() or name.endswith(".type"):
            yield call, name, call.children[1:]


def changed_new_ops(rule, clause):
    for call, name, arguments in op_calls(clause):
        operands = len(arguments) - len(of_kinds(arguments, "attribute", "rest"))
        for at in range(min(2, operands - 1)):
            one, other = arguments[at : at + 2]
            swapped = [*arguments[:at], other, one, *arguments[at + 2 :]]
            change = f"swap `{one.span.text}` and `{other.span.text}` in {name}"
            yield Mutant(rule, change, call.span, with_arguments(call, swapped))
        for each in arguments[operands:]:
            text = with_arguments(call, [other for other in arguments if other is not each])
            yield Mutant(rule, f"drop `{each.span.text}` from the new {name}", call.span, text)
            if each.kind == "attribute":
                label, value = each.children
                text = f"{label.value}=({value.span.text}) + 1"
                yield Mutant(rule, f"add 1 to `{each.span.text}` in {name}", each.span, text)


def changed_patterns(rule, clause):
    for call, name, arguments in op_calls(clause.children[0]):
        for each in arguments:
            if each.kind == "attribute" and not each.children[1].names():
                text = with_arguments(call, [other for other in arguments if other is not each])
                yield Mutant(rule, f"ignore `{each.span.text}` of {name}", call.span, text)
            elif type(each.value) in (int, float):
                change = f"match {each.value + 1:g} for {each.span.text} in {call.span.text}"
                yield Mutant(rule, change, each.span, str(each.value + 1))


MUTATIONS = {"where": dropped_conditions}
MUTATIONS |= dict.fromkeys(("replace", "insert", "move"), changed_new_ops)
MUTATIONS |= dict.fromkeys(("match", "keep", "unless"), changed_patterns)


def clauses_of(rule):
    (tree,) = (item for item in parse_file(rule.span.source).items if item.span == rule.span)
    if tree.kind != "short_rule":
        return of_kinds(list(tree.walk()), *MUTATIONS)
    sides = zip(("match", "replace", "where"), tree.children[1:], strict=True)
    clauses = [Tree(kind, [side], None, side.span) for kind, side in sides if side]
    for clause in clauses[2:]:  # Dropping a condition rewrites the clause, keyword and all.
        start = clause.span.source.text.rindex("where", 0, clause.span.start)
        clause.span = Span(clause.span.source, start, tree.span.end)
    return clauses


def mutants(program):
    """In an order that stays the same when other rules change."""
    found = {
        str(each): each
        for name in rules_of(program)
        for clause in clauses_of(program.module.rules[name])
        for each in MUTATIONS[clause.kind](name, clause)
    }
    return [
        found[name] for name in sorted(found, key=lambda n: hashlib.sha256(n.encode()).digest())
    ]


def fate(mutant, options):
    """None for a mutant that is no rule at all, or that never fires: catching it shows nothing."""
    try:
        outcome = try_rule(mutant.load(), mutant.rule, options)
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
    for mutant in mutants(load_program(args.rules)):
        if fates.total() < args.count and any(text in str(mutant) for text in args.only):
            found = fate(mutant, options)
            fates.update([found] if found else [])
            print(f"{found or 'unusable':8} {mutant}", flush=True)
    print(f"{fates['caught']} of {fates.total()} caught")


if __name__ == "__main__":
    main()
