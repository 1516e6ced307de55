"""Compiles the clauses of a rule or query, top to bottom."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from rewrite.errors import Diagnostic, RewriteError
from rewrite.eval.context import CONTEXT, Env
from rewrite.eval.data import NoValue, items_of, spelled, truth
from rewrite.eval.expressions import compile_binding, compile_value, guarded
from rewrite.match.joins import each_candidate
from rewrite.match.patterns import PatternCompiler
from rewrite.match.steps import (
    HEAD,
    ROOT,
    Link,
    Step,
    chain,
    do,
    joined,
    merge,
    only_if,
    store,
    traced,
)
from rewrite.sema.scope import Scope, new_slot
from rewrite.sema.terms import alternatives, term_of
from rewrite.syntax import tree as s

#: Compiles the clauses that are not about finding: actions, or a pipeline's steps.
Other = Callable[[s.Clause, Scope], Callable[[Env], object]]


def root_clause(clauses: Sequence[s.Clause]) -> s.PatternClause | None:
    """The clause whose op a search can start from."""
    for clause in clauses:
        if isinstance(clause, s.Match | s.Keep):
            return clause
        if not isinstance(clause, s.Where | s.Let | s.Example | s.Require | s.Unless):
            break
    return None


class ClauseCompiler:
    def __init__(self, other: Other, root: s.Clause | None = None, strict: bool = False) -> None:
        self._other, self._root = other, root
        #: In a pipeline there is no match to fail, so computing with none is an error.
        self._strict = strict
        self.floating: set[str] = set()

    def clauses(self, clauses: Sequence[s.Clause], scope: Scope, backtrack: bool) -> list[Link]:
        """Without `backtrack`, each pattern is matched in its first way only."""
        links = []
        for clause in clauses:
            try:
                link = self._clause(clause, scope, backtrack)
            except RewriteError as error:
                scope.globals.diagnostics += error.diagnostics
                for name in clause.find(s.Name):  # Or each would draw an error of its own.
                    scope.keys.setdefault(name.text, name.text)
            else:
                links.append(_insisting(link, clause) if self._strict else link)
        return links

    def _clause(self, clause: s.Clause, scope: Scope, backtrack: bool) -> Link:
        match clause:
            case s.Match() | s.Keep():
                found = self._pattern(clause, scope)
                return found if backtrack else only_if(chain([found]))
            case s.Unless():
                culprits = new_slot()
                return traced(self._unless(clause, scope, culprits), clause, culprits, scope)
            case s.Where(condition=condition):
                link = only_if(compile_value(condition, scope))
            case s.Let(targets=[target], value=value):
                evaluate = compile_value(value, scope)
                link = store(scope.bind(target.text), evaluate)
            case s.Let(targets=targets, value=value):
                evaluate, bind = compile_value(value, scope), compile_binding(targets, scope)
                link = do(lambda env: bind(env, evaluate(env)))
            case s.Require():
                link = do(_requirement(clause, scope))
            case s.Warn(message=message):
                text = compile_value(message, scope)
                link = do(lambda env: env[CONTEXT].warn(spelled(text(env)), clause))
            case s.Example():
                return joined([])
            case s.If():
                return self._if(clause, scope, backtrack)
            case s.For():
                return self._for(clause, scope)
            case _:
                link = do(self._other(clause, scope))
        return traced(link, clause, None, scope)

    def _pattern(self, clause: s.PatternClause, scope: Scope) -> Link:
        consumes = isinstance(clause, s.Match)
        at: Any = ROOT if clause is self._root else new_slot()
        whole = PatternCompiler(
            scope, consumes, set() if isinstance(clause, s.Unless) else self.floating
        )
        branches = []
        for option in alternatives(clause.pattern):
            term = term_of(option)
            if term is None:
                hint = "a pattern begins with an op, as in `Add(a, b)` or `_(...) as op`"
                raise RewriteError("this is not an op", option.span, hint)
            branch = whole.branch()
            if at != ROOT:
                branch.links.append(traced(each_candidate(term, at, scope), clause, None, scope))
            branch.op(term, at)
            branches.append(branch)
        whole.choose(branches)
        if consumes and HEAD not in scope.keys:
            scope.keys[HEAD] = HEAD
            whole.links.append(store(HEAD, itemgetter(at)))
        return joined(whole.links)

    def _unless(self, clause: s.Unless, scope: Scope, culprits: int) -> Link:
        inner = scope.branch()
        was_traced, scope.globals.traced = scope.globals.traced, False
        try:
            links = [self._pattern(clause, inner)]
            if clause.condition is not None:
                links.append(only_if(compile_value(clause.condition, inner)))
        finally:
            scope.globals.traced = was_traced
        matches = chain(links)

        def absent(env: Env) -> bool:
            search = env[CONTEXT]
            kept, block = len(search.kept), search.block
            found = matches(env)
            if found:
                env[culprits] = search.kept[kept:]
            del search.kept[kept:]
            search.block = block
            return not found

        return only_if(absent)

    def _if(self, clause: s.If, scope: Scope, backtrack: bool) -> Link:
        holds, answer = compile_value(clause.condition, scope), new_slot()
        decide = store(answer, lambda env: truth(holds(env)))
        scopes = scope.branch(), scope.branch()
        bodies = zip(scopes, (clause.then, clause.otherwise), strict=True)
        then, otherwise = merge(
            scope, [(b, self.clauses(body, b, backtrack)) for b, body in bodies]
        )

        def link(following: Step) -> Step:
            yes, no = then(following), otherwise(following)
            return lambda env: yes(env) if env[answer] else no(env)

        return joined([traced(decide, clause, None, scope), link])

    def _for(self, clause: s.For, scope: Scope) -> Link:
        source = guarded(items_of, clause.source, compile_value(clause.source, scope))
        inner = scope.branch()
        bind = compile_binding(clause.targets, inner)
        body = chain(self.clauses(clause.body, inner, backtrack=False))
        rebound = {target.text for node in clause.find(s.Clause) for target in _targets(node)}
        names = [name for name in inner.keys if name in rebound or name not in scope.keys]
        for name in names:
            scope.lists.add(scope.bind(name))

        def loop(env: Env) -> bool:
            search, items, rows = env[CONTEXT], source(env), []
            search.spend(len(items))
            for item in items:
                bind(env, item)
                if not body(env):
                    return False
                rows.append([env[name] for name in names])
            env.update((name, tuple(row[i] for row in rows)) for i, name in enumerate(names))
            return True

        def link(following: Step) -> Step:
            looping = only_if(loop)(following)

            def step(env: Env) -> bool:
                search = env[CONTEXT]
                consumed, kept = len(search.consumed), len(search.kept)
                if looping(env):
                    return True
                del search.consumed[consumed:], search.kept[kept:]
                return False

            return step

        return link


def _targets(clause: s.Clause) -> Sequence[s.Name]:
    if isinstance(clause, s.Let | s.For):
        return clause.targets
    return [clause.target] if isinstance(clause, s.Fresh) else []


def _requirement(clause: s.Require, scope: Scope) -> Callable[[Env], None]:
    holds, message = compile_value(clause.condition, scope), compile_value(clause.message, scope)

    def check(env: Env) -> None:
        if truth(holds(env)):
            return
        try:
            text = spelled(message(env))
        except NoValue:
            text = f"`{clause.condition.span.text}` does not hold"
        search = env[CONTEXT]
        culprit = env.get(ROOT) or next(iter(search.consumed + search.kept), None)
        where = f" in {search.part}" if search.part else ""
        where += f" at {culprit}" if culprit else ""
        raise RewriteError([Diagnostic(f"refused{where}: {text}", clause.condition.span)])

    return check


def _insisting(link: Link, clause: s.Clause) -> Link:
    succeeds = chain([link])

    def insist(env: Env) -> None:
        if not succeeds(env):
            raise RewriteError("this step computes with none", clause.span)

    return do(insist)
