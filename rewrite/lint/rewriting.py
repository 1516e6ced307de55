"""Lets rules loose on a tree, to see where they end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from attrs import Factory, define

from rewrite.lint.logic import can_hold, follows, is_plain
from rewrite.lint.rule_summary import Sketch
from rewrite.lint.terms import CONST, GIVEN, OP, Tree
from rewrite.lint.unification import Matcher

_MOST_FIRINGS = 40
_LARGEST = 300
_STRUCTURE = (OP, "Port", "Attribute", "ListOf", "Star", "Rest", "Maybe", "Dots", CONST, GIVEN)


@define
class Trial:
    """One run on an example. What a rule asks of the example's inputs is granted, if it can be."""

    matcher: Matcher
    by_root: Mapping[str | None, Sequence[Sketch]]
    facts: list[Tree]
    #: Each tree, and the rule that made the next from it.
    trees: list[Tree] = Factory(list)
    fired: list[Sketch] = Factory(list)

    def settle(self, tree: Tree) -> Tree | None:
        """None if it comes back to where it was, or is still going after a long while."""
        while tree not in self.trees and len(self.fired) < _MOST_FIRINGS and tree.size < _LARGEST:
            self.trees.append(tree)
            step = next(self._steps(tree), None)
            if step is None:
                return tree
            self.fired.append(step[0])
            tree = step[1]
        self.trees.append(tree)
        return None

    def _steps(self, tree: Tree) -> Iterator[tuple[Sketch, Tree]]:
        """Operands first, as in program order."""
        for i, child in enumerate(tree.children if tree.kind in (OP, "Port") else ()):
            for sketch, new in self._steps(child):
                yield sketch, tree.with_children([*tree.children[:i], new, *tree.children[i + 1 :]])
        for sketch in self.by_root.get(tree.value, ()) if tree.kind == OP else ():
            for bound in self.matcher.meets(sketch.pattern, tree):
                assert sketch.result is not None
                new = sketch.result.filled(bound)
                if _differs(tree, new) and self._grant([f.filled(bound) for f in sketch.facts]):
                    yield sketch, new

    def _grant(self, conditions: list[Tree]) -> bool:
        further = [
            each for each in conditions if not (_is_steady(each) and follows(each, self.facts))
        ]
        if not all(map(is_plain, further)) or not can_hold([*self.facts, *further]):
            return False
        self.facts += further
        return True


def _is_steady(condition: Tree) -> bool:
    """Whether a firing leaves it as true as it was."""
    fields = {part.value for part in condition.walk() if part.kind == "Field"}
    return fields.isdisjoint({"readers", "producer", "is_output", "previous", "next"})


def _differs(old: Tree, new: Tree) -> bool:
    """A firing that changes nothing does not count, and what is computed may be what was there."""
    if old.kind not in _STRUCTURE or new.kind not in _STRUCTURE:
        return OP in (old.kind, new.kind)
    if (old.kind, old.value, len(old.children)) != (new.kind, new.value, len(new.children)):
        return True
    return any(map(_differs, old.children, new.children))
