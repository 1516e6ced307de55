"""Compiles the clauses of a rule or query, top to bottom."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial

from attrs import evolve, frozen

from rewrite.errors import Diagnostic, RewriteError
from rewrite.eval.context import CONTEXT, Env
from rewrite.eval.data import NoValue, items_of, spelled, truth
from rewrite.eval.expressions import compile_value
from rewrite.eval.faults import compile_binding, guarded
from rewrite.match.joins import each_candidate
from rewrite.match.patterns import PatternCompiler
from rewrite.match.steps import (
    ROOT,
    Link,
    Step,
    chain,
    do,
    joined,
    marking,
    new_slot,
    only_if,
    store,
    traced,
    unsetting,
    where,
)
from rewrite.sema import rule_ir as r


@frozen
class ClauseCompiler:
    #: Compiles the clauses that are not about finding: actions, or a pipeline's steps.
    other: Callable[[r.Clause], Callable[[Env], object]]
    root: r.Clause | None = None
    #: Whether clauses tell the run's observer when they fail.
    tracing: bool = False
    #: In a pipeline there is no match to fail, so computing with none is an error.
    strict: bool = False

    def clauses(self, clauses: Sequence[r.Clause], backtrack: bool) -> list[Link]:
        """Without `backtrack`, each pattern is matched in its first way only."""
        links = [(clause, self._clause(clause, backtrack)) for clause in clauses]
        return [_insisting(link, clause) if self.strict else link for clause, link in links]

    def _traced(self, link: Link, clause: r.Clause, subject: Hashable = None) -> Link:
        return traced(link, clause, subject) if self.tracing else link

    def _clause(self, clause: r.Clause, backtrack: bool) -> Link:
        match clause:
            case r.Match() | r.Keep():
                found = self._pattern(clause, self.tracing)
                return found if backtrack else only_if("{}(env)", chain([found]))
            case r.Unless():
                culprits = new_slot()
                return self._traced(self._unless(clause, culprits), clause, culprits)
            case r.Where(condition=condition):
                link = where(condition)
            case r.Let(targets=[target], value=value):
                link = store(target.key, "{}", value)
            case r.Let(targets=targets, value=value):
                evaluate, bind = compile_value(value), compile_binding(targets)
                link = do(lambda env: bind(env, evaluate(env)))
            case r.Require():
                link = do(_requirement(clause))
            case r.Warn(message=message):
                text = compile_value(message)
                link = do(lambda env: env[CONTEXT].warn(spelled(text(env)), clause))
            case r.Example() | r.Group():
                return joined([])
            case r.If():
                return self._if(clause, backtrack)
            case r.For():
                return self._for(clause)
            case _:
                link = do(self.other(clause))
        return self._traced(link, clause)

    def _pattern(self, clause: r.PatternClause, tracing: bool) -> Link:
        def start(compiler: PatternCompiler, op: r.Pattern, at: Hashable) -> None:
            assert isinstance(op, r.OpPattern)
            if at != ROOT:
                compiler.emit(each_candidate(op, at), clause, None)
            compiler.op(op, at)

        at = ROOT if clause is self.root else new_slot()
        guard = partial(evolve(self, tracing=tracing).clauses, backtrack=True)
        whole = PatternCompiler(isinstance(clause, r.Match), tracing, guard)
        whole.options(clause.pattern, at, start)
        return joined(
            [*whole.links, store(r.HEAD, "env[{}]", at)] if clause.is_first else whole.links
        )

    def _unless(self, clause: r.Unless, culprits: int) -> Link:
        condition = [where(clause.condition)] if clause.condition else []
        matches = chain([self._pattern(clause, tracing=False), *condition])

        def absent(env: Env) -> bool:
            search = env[CONTEXT]
            kept, block = len(search.kept), search.block
            found = matches(env)
            if found:
                env[culprits] = search.kept[kept:]
            del search.kept[kept:]
            search.block = block
            return not found

        return only_if("{}(env)", absent)

    def _if(self, clause: r.If, backtrack: bool) -> Link:
        answer = new_slot()
        decide = store(answer, "truth({})", clause.condition)
        then, otherwise = (
            joined(self.clauses(b, backtrack)) for b in (clause.then, clause.otherwise)
        )

        def link(following: Step) -> Step:
            yes, no = chain([then], following), chain([otherwise], following)
            return lambda env: yes(env) if env[answer] else no(env)

        marks = [marking(clause.condition, lambda env: str(env[answer]).lower())] * self.tracing
        return joined([self._traced(decide, clause), *marks, *unsetting(clause.unset), link])

    def _for(self, clause: r.For) -> Link:
        source = guarded(items_of, clause.source, compile_value(clause.source))
        bind, names = compile_binding(clause.targets), [symbol.key for symbol in clause.collected]
        body = chain(self.clauses(clause.body, backtrack=False))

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
            looping = chain([only_if("{}(env)", loop)], following)

            def step(env: Env) -> bool:
                search = env[CONTEXT]
                consumed, kept = len(search.consumed), len(search.kept)
                if looping(env):
                    return True
                del search.consumed[consumed:], search.kept[kept:]
                return False

            return step

        return link


def _requirement(clause: r.Require) -> Callable[[Env], None]:
    holds, message = compile_value(clause.condition), compile_value(clause.message)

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


def _insisting(link: Link, clause: r.Clause) -> Link:
    succeeds = chain([link])

    def insist(env: Env) -> None:
        if not succeeds(env):
            raise RewriteError("this step computes with none", clause.span)

    return do(insist)
