"""Compiles a rule or query to a search, and a body that runs once for each match or group."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from attrs import frozen

from rewrite.engine.actions import compile_action
from rewrite.engine.run import Run
from rewrite.eval.context import CONTEXT, Env
from rewrite.eval.expressions import compile_value
from rewrite.ir.equality import key_of
from rewrite.ir.graph import Op
from rewrite.match.clauses import ClauseCompiler
from rewrite.match.index import Outline, outlines
from rewrite.match.steps import ROOT, Link, Step, chain, do, only_if, report_branches
from rewrite.sema import rule_ir as r
from rewrite.sema.module import with_defs


@frozen(eq=False)
class CompiledRule:
    node: r.Routine
    #: Empty if no one op can start the search.
    outlines: tuple[Outline, ...]
    search: Step
    body: Step
    group: r.Group | None
    #: None without `group by`.
    group_keys: tuple[Hashable, ...] | None
    floating: tuple[Hashable, ...]
    #: How many ops deep the patterns look. 0 if there are none.
    depth: int

    def find(self, run: Run, root: Op | None, found: Step) -> None:
        """Call `found` with each match at the root, until it returns True."""
        run.rule, run.found = self.node, found
        run.begin_try()
        run.block = run.graph.root if root is None else root.block
        self.search({CONTEXT: run, ROOT: root})
        run.consumed.clear()
        run.kept.clear()

    def identity(self, run: Run, env: Env) -> Hashable:
        """The same for two ways to match that differ only in operand order or alternative."""
        ops = frozenset(run.consumed + run.kept)
        return (ops, *[key_of(env[key]) for key in self.floating]) if self.floating else ops


def compile_rule(node: r.Routine, tracing: bool) -> CompiledRule:
    search, body, root = node.clauses[: node.body_start], node.clauses[node.body_start :], node.root
    late_matches = any(found for clause in body for found in clause.find(r.Match))
    compiler = ClauseCompiler(_consuming_first if late_matches else compile_action, root, tracing)
    group = next((clause for clause in body if isinstance(clause, r.Group)), None)
    last = [do(report_branches)] * tracing
    asking = map(_asking_for, _lets_that_look(body))
    return CompiledRule(
        node,
        outlines(root.pattern) if root else (),
        chain([*compiler.clauses(search, backtrack=True), *last, only_if("cx.found(env)")]),
        chain([*asking, *compiler.clauses(body, backtrack=False), *last]),
        group,
        tuple(name.key for name in group.keys) if group else None,
        tuple(symbol.key for symbol in node.floating),
        sum(_depth(clause.pattern) for clause in node.find(r.PatternClause)),
    )


def _lets_that_look(body: Sequence[r.Clause]) -> list[r.Item]:
    """These must not see a firing that is half done, and may yet be taken back."""
    used = dict.fromkeys(item for clause in body for item in with_defs(clause))
    return [
        item
        for item in used
        if isinstance(item, r.FileLet)
        and any(not _is_steady(ref) for each in with_defs(item) for ref in each.find(r.Ref))
    ]


def _is_steady(name: r.Ref) -> bool:
    return name.symbol.kind not in ("program", "query") and not hasattr(
        name.symbol.function, "reads_graph"
    )


def _asking_for(item: r.Item) -> Link:
    return do(compile_value(r.Ref(item.name.span, item.name.symbol)))


def _consuming_first(clause: r.Clause) -> Callable[[Env], None]:
    """A `match` among the actions adds to what the firing consumes."""
    act = compile_action(clause)

    def action(env: Env) -> None:
        run = env[CONTEXT]
        run.edit.erasure.consumed.update(dict.fromkeys(run.doomed()))
        act(env)

    return action


def _depth(node: r.Node) -> int:
    return isinstance(node, r.OpPattern | r.Call) + max(map(_depth, node.children()), default=0)
