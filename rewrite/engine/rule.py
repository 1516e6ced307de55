"""Compiles a rule or query to a search, and a body that runs once for each match or group."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from attrs import frozen

from rewrite.engine.actions import compile_action
from rewrite.engine.run import Run
from rewrite.errors import RewriteError, did_you_mean
from rewrite.eval.context import CONTEXT, Env
from rewrite.ir.equality import key_of
from rewrite.ir.graph import Op
from rewrite.match.clauses import ClauseCompiler, root_clause
from rewrite.match.index import Outline, outlines
from rewrite.match.steps import ROOT, Step, chain
from rewrite.sema.scope import Globals, Scope
from rewrite.syntax import tree as s


@frozen(eq=False)
class CompiledRule:
    node: s.Routine
    #: Empty if no one op can start the search.
    outlines: tuple[Outline, ...]
    search: Step
    body: Step
    #: The environment's key for each name that the search binds.
    names: Mapping[str, Hashable]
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


def compile_rule(node: s.Routine, shared: Globals) -> CompiledRule:
    scope, clauses = shared.scope_of(node), node.clauses
    cut = next((i for i, clause in enumerate(clauses) if _begins_body(clause)), len(clauses))
    root = root_clause(clauses[:cut])
    first = next(node.find(s.Match), None)
    late_matches = any(found for clause in clauses[cut:] for found in clause.find(s.Match))

    def action(clause: s.Clause, scope: Scope) -> Callable[[Env], None]:
        act = compile_action(clause, scope, first if first in clauses else None)
        return _consuming_first(act) if late_matches else act

    compiler, faults = ClauseCompiler(action, root), len(shared.diagnostics)
    search = chain(compiler.clauses(clauses[:cut], scope, backtrack=True), _report)
    names, floating = (
        dict(scope.keys),
        tuple(scope.keys[n] for n in sorted(compiler.floating) if n in scope.keys),
    )
    group = next((clause for clause in clauses[cut:] if isinstance(clause, s.Group)), None)
    keys = None if group is None else _group_keys(group, scope)
    body = chain(compiler.clauses([c for c in clauses[cut:] if c is not group], scope, False))
    broken = any(fault.severity == "error" for fault in shared.diagnostics[faults:])
    shapes = () if root is None or broken else outlines(root.pattern)
    depth = sum(_depth(clause.pattern) for clause in node.find(s.PatternClause))
    return CompiledRule(node, shapes, search, body, names, keys, floating, depth)


def _report(env: Env) -> bool:
    return env[CONTEXT].found(env)  # type: ignore[no-any-return]


def _begins_body(clause: s.Clause) -> bool:
    nests = any(isinstance(c.base, s.Name) and c.base.text == "block" for c in clause.find(s.Call))
    return nests or any(isinstance(each, s.Action | s.Group) for each in clause.find(s.Clause))


def _consuming_first(act: Callable[[Env], None]) -> Callable[[Env], None]:
    """A `match` among the actions adds to what the firing consumes."""

    def action(env: Env) -> None:
        run = env[CONTEXT]
        run.edit.erasure.consumed.update(dict.fromkeys(run.doomed()))
        act(env)

    return action


def _group_keys(group: s.Group, scope: Scope) -> tuple[Hashable, ...]:
    keys = []
    for key in group.keys:
        if key.text in scope.keys:
            keys.append(scope.keys[key.text])
        else:
            hint = did_you_mean(key.text, scope.keys) or "a key is a name bound above; use `let`"
            scope.globals.diagnostics += RewriteError(
                f"unknown name `{key.text}`", key.span, hint
            ).diagnostics
    scope.lists |= scope.keys.keys() - {key.text for key in group.keys}
    return tuple(keys)


def _depth(node: s.Node) -> int:
    return isinstance(node, s.Call) + max(map(_depth, node.children()), default=0)
