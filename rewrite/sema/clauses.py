"""Lowers the clauses of a rule or query, and the steps of a pipeline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import Factory, define

from rewrite.errors import RewriteError, Source, did_you_mean
from rewrite.sema import rule_ir as r
from rewrite.sema.expressions import lower_value
from rewrite.sema.new_ops import lower_new_op, lower_results
from rewrite.sema.op_form import peel
from rewrite.sema.patterns import PatternLowering
from rewrite.sema.scope import Scope
from rewrite.syntax.tree import Tree

_BEGIN_BODY = frozenset("group replace insert move erase set redirect fresh inline".split())
#: Clauses whose parts are all expressions.
_SIMPLE: dict[str, type[r.Clause]] = {
    "where": r.Where,
    "require": r.Require,
    "warn": r.Warn,
    "redirect": r.Redirect,
    "inline": r.Inline,
    "save": r.Save,
}


@define
class ClauseLowering:
    folders: Mapping[Source, Path]
    floating: set[str] = Factory(set)
    #: The names among the results of the rule's first `match`.
    implied: list[str] = Factory(list)

    def routine(self, routine: r.Routine, clauses: Sequence[Tree], scope: Scope) -> None:
        cut = next((at for at, clause in enumerate(clauses) if _begins_body(clause)), len(clauses))
        first = next((t for clause in clauses for t in clause.walk() if t.kind == "match"), None)
        search = self.block(clauses[:cut], scope, first if first in clauses else None)
        routine.body_start, routine.found = len(search), tuple(scope.visible.values())
        routine.floating = tuple(
            scope.visible[n] for n in sorted(self.floating) if n in scope.visible
        )
        routine.clauses = search + self.block(
            clauses[cut:], scope, first if first in clauses else None
        )

    def block(
        self, clauses: Sequence[Tree], scope: Scope, first: Tree | None = None
    ) -> tuple[r.Clause, ...]:
        found = []
        for clause in clauses:
            try:
                found.append(self._clause(clause, scope))
                if clause is first and (results := peel(clause.children[0])[1]):
                    self.implied = results.names()
            except RewriteError as error:
                scope.module.diagnostics += error.diagnostics
                found.append(r.Invalid(clause.span))
                for name in clause.walk():  # Or each would draw an error of its own.
                    if name.kind == "name" and name.value not in scope.visible:
                        scope.bind(name, "data")
        return tuple(found)

    def _clause(self, tree: Tree, scope: Scope) -> r.Clause:
        span = tree.span

        def value(part: Tree) -> r.Expr:
            return part and lower_value(part, scope)  # type: ignore[return-value]

        match tree:
            case Tree(kind, parts) if kind in _SIMPLE:
                return _SIMPLE[kind](span, *map(value, parts))
            case Tree("keep", [pattern]):
                return r.Keep(span, PatternLowering(scope, self.floating).whole(pattern))
            case Tree("match", [pattern]):
                matched, is_first = (
                    PatternLowering(scope, self.floating).whole(pattern),
                    not scope.has(r.HEAD),
                )
                if is_first:
                    scope.bind(Tree("name", [], r.HEAD, span), "op")
                return r.Match(span, matched, None, is_first)
            case Tree("unless", [pattern, condition]):
                inner = scope.branch()
                matched = PatternLowering(inner, set()).whole(pattern)
                return r.Unless(span, matched, condition and lower_value(condition, inner))
            case Tree("let", [names, data]):
                expr = value(data)
                return r.Let(span, tuple(scope.bind(name, "data") for name in names.children), expr)
            case Tree("group", [names]):
                return _group(tree, names.children if names else [], scope)
            case Tree("example", [path]):
                return r.Example(span, path.value, self.folders[span.source] / path.value)
            case Tree("if_", [condition, then, otherwise]):
                test, branches = value(condition), (scope.branch(), scope.branch())
                others = (
                    [otherwise]
                    if otherwise and otherwise.kind == "if_"
                    else otherwise and otherwise.children
                )
                yes, no = map(self.block, (then.children, others or []), branches)
                return r.If(span, test, yes, no, scope.merge(branches))
            case Tree("for_", [names, source, body]):
                return self._for(tree, names.children, value(source), body, scope)
            case Tree("replace", [subject, *places]):
                return self._replace(tree, subject, _places(places, scope), scope)
            case Tree("insert", [subject, *places]):
                placement, op = _places(places, scope), lower_new_op(subject, scope)
                if op is None:
                    raise RewriteError("`insert` takes an op", subject.span)
                return r.Insert(span, op, placement)
            case Tree("move", [subject, *places]):
                return r.Move(span, value(subject), _places(places, scope))
            case Tree("erase", subjects):
                return r.Erase(span, tuple(map(value, subjects)))
            case Tree("set", [target, data]):
                return r.Set(span, _settable(target, scope), value(data))
            case Tree("fresh", [name, like, naming]):
                model, text = value(like), value(naming)
                return r.Fresh(span, scope.bind(name, "value"), model, text)
            case Tree("once" | "repeat" as kind, [names]):
                rules = tuple(_item("rule", n, scope.module.rules, scope) for n in names.children)
                return (r.Once if kind == "once" else r.Repeat)(span, rules)
            case Tree("run", [name]):
                return r.RunPipeline(span, _item("pipeline", name, scope.module.pipelines, scope))
            case Tree("on", [target, body]):
                steps = self.block(body.children, scope.branch())
                is_startup = (target.kind, target.value) == ("name", "startup")
                return r.On(span, None if is_startup else value(target), steps)
            case Tree("split", [name, homes, parts]):
                listed, inner = value(parts), scope.branch()
                return r.Split(
                    span, inner.bind(name, "op", True), lower_value(homes, inner), listed
                )
            case Tree("report", [name, data]):
                return r.Report(span, name.value, value(data))
        raise AssertionError(f"the grammar has a clause {tree.kind} that is not lowered")

    def _for(
        self, tree: Tree, names: list[Tree], source: r.Expr, body: Tree, scope: Scope
    ) -> r.For:
        inner = scope.branch()
        targets = tuple(inner.bind(name, "data") for name in names)
        clauses = self.block(body.children, inner)
        binders = (
            each.children[0] for each in tree.walk() if each.kind in ("let", "for_", "fresh")
        )
        rebound = {name for binder in binders for name in binder.names()}
        collected = [name for name in inner.visible if name in rebound or name not in scope.visible]
        return r.For(tree.span, targets, source, clauses, scope.collect(collected))

    def _replace(
        self, tree: Tree, subject: Tree, places: tuple[r.Placement, ...], scope: Scope
    ) -> r.Replace:
        implied = tuple(scope.visible[name] for name in self.implied if name in scope.visible)
        if (op := lower_new_op(subject, scope)) is not None:
            return r.Replace(tree.span, op, places, None, implied)
        data, results, name = peel(subject)
        if name is not None:
            raise RewriteError("`as` follows an op", name.span)
        expr, side = lower_value(data, scope), lower_results(results, scope) if results else None
        return r.Replace(tree.span, expr, places, side, implied)


def _begins_body(clause: Tree) -> bool:
    return any(
        tree.kind in _BEGIN_BODY or (tree.kind == "call" and tree.children[0].value == "block")
        for tree in clause.walk()
    )


def _group(tree: Tree, names: list[Tree], scope: Scope) -> r.Group:
    keys = []
    for name in names:
        if name.value in scope.visible:
            keys.append(scope.use(scope.visible[name.value], name.span))
        else:
            hint = (
                did_you_mean(name.value, scope.visible) or "a key is a name bound above; use `let`"
            )
            scope.unknown("name", name, hint)
    scope.lists |= scope.visible.keys() - {name.value for name in names}
    return r.Group(tree.span, tuple(keys))


def _places(places: Sequence[Tree], scope: Scope) -> tuple[r.Placement, ...]:
    return tuple(
        r.Placement(place.span, anchor, None)
        if word == "at"
        else r.Placement(place.span, word, lower_value(anchor, scope))
        for place in places
        for word, anchor in [place.children]
    )


def _settable(target: Tree, scope: Scope) -> r.Field:
    field = lower_value(target, scope) if target.kind == "field" else None
    if not isinstance(field, r.Field):
        raise RewriteError("`set` changes a field, as in `set op.axis = 1`", target.span)
    if field.label in scope.prelude.op_fields:
        raise RewriteError(f"`{field.label}` cannot be set", target.span, "`replace` the op")
    return field


def _item(kind: str, name: Tree, table: Mapping[str, r.Item], scope: Scope) -> r.Ref:
    if name.value not in table:
        return scope.unknown(kind, name, did_you_mean(name.value, table))
    return scope.use(table[name.value].name.symbol, name.span)
