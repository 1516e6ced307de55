"""Lowers the clauses of a rule or query, and the steps of a pipeline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import Factory, define, evolve

from rewrite.errors import RewriteError, Source, did_you_mean
from rewrite.io.files import shipped
from rewrite.sema import rule_ir as r
from rewrite.sema.expressions import is_blank, lower_value
from rewrite.sema.grouping import lower_group, with_keys_named
from rewrite.sema.named_actions import Inliner
from rewrite.sema.named_patterns import Expander, result_names
from rewrite.sema.new_ops import lower_new_op, lower_results
from rewrite.sema.op_form import form_of, peel
from rewrite.sema.patterns import PatternLowering
from rewrite.sema.scope import Scope, new_mark
from rewrite.syntax.tree import Tree

_BEGIN_BODY = frozenset(
    "keyed_group replace insert move erase set redirect fresh inline extract".split()
)
#: Clauses that stand in one kind of place, and are lowered with what is around them.
_ELSEWHERE = {
    "group": "a rule has one `group by`, before its actions and outside any block",
    "cut": "`cut by` and `cut after` stand just behind a `group by`, once each",
    **dict.fromkeys(("join", "spread"), "this clause belongs in a flow, outside any block"),
    **dict.fromkeys(
        ("apply", "apply_once", "with_", "given", "expect"), "this clause belongs in a test"
    ),
}
#: Clauses whose parts are all expressions.
_SIMPLE: dict[str, type[r.Clause]] = {
    "where": r.Where,
    "require": r.Require,
    "warn": r.Warn,
    "redirect": r.Redirect,
    "inline": r.Inline,
    "extract": r.Extract,
    "save": r.Save,
}


@define
class ClauseLowering:
    folders: Mapping[Source, Path]
    floating: set[str] = Factory(set)
    #: The names among the results of the rule's first `match`.
    implied: list[str] = Factory(list)
    first: Tree | None = None
    inliner: Inliner = Factory(Inliner)

    def routine(self, routine: r.Routine, clauses: Sequence[Tree], scope: Scope) -> None:
        clauses = with_keys_named(clauses)
        cut = next((at for at, clause in enumerate(clauses) if _begins_body(clause)), len(clauses))
        self.first = next(
            (t for clause in clauses for t in clause.walk() if t.kind == "match"), None
        )
        self.first = self.first if self.first in clauses else None
        search = self.block(clauses[:cut], scope)
        routine.body_start, routine.found = len(search), tuple(scope.visible.values())
        routine.floating = tuple(
            scope.visible[n] for n in sorted(self.floating) if n in scope.visible
        )
        routine.clauses = search + self.block(clauses[cut:], scope)
        for group in routine.clauses:
            if isinstance(group, r.Group) and group.record and not group.record.symbol.uses:
                group.record = None

    def block(self, clauses: Sequence[Tree], scope: Scope) -> tuple[r.Clause, ...]:
        found: list[r.Clause] = []
        for clause in clauses:
            try:
                inlined = self.inliner.clauses_for(clause, scope)
                found += (
                    [self._clause(clause, scope)] if inlined is None else self.block(inlined, scope)
                )
            except RewriteError as error:
                scope.module.diagnostics += error.diagnostics
                found.append(r.Invalid(clause.span))
                for name in clause.walk():  # Or each would draw an error of its own.
                    if name.kind == "name" and name.key not in scope.visible:
                        scope.bind(name, "data")
        return tuple(found)

    def patterns(self, scope: Scope, consumes: bool, floating: set[str]) -> PatternLowering:
        return PatternLowering(scope, floating, consumes, self.block)

    def _pattern(self, clause: Tree, scope: Scope, floating: set[str]) -> r.Pattern:
        consumes = clause.kind == "match"
        tree = Expander(scope, consumes).pattern(clause.children[0])
        if clause is self.first:
            stated = peel(clause.children[0])[1]
            self.implied = (
                stated.names() if stated else result_names(tree) if _is_call(clause, scope) else []
            )
        return self.patterns(scope, consumes, floating).whole(tree)

    def _clause(self, tree: Tree, scope: Scope) -> r.Clause:
        span = tree.span

        def value(part: Tree) -> r.Expr:
            return part and lower_value(part, scope)  # type: ignore[return-value]

        match tree:
            case Tree(kind, parts) if kind in _SIMPLE:
                return _SIMPLE[kind](span, *map(value, parts))
            case Tree(kind) if kind in _ELSEWHERE:
                raise RewriteError(_ELSEWHERE[kind], span)
            case Tree("keep"):
                return r.Keep(span, self._pattern(tree, scope, self.floating))
            case Tree("match"):
                if is_first := r.HEAD not in scope.visible:
                    scope.bind(Tree("name", [], r.HEAD, span), "op")
                return r.Match(span, self._pattern(tree, scope, self.floating), None, is_first)
            case Tree("unless", [_, condition]):
                inner = scope.branch()
                matched = self._pattern(tree, inner, set())
                return r.Unless(span, matched, condition and lower_value(condition, inner))
            case Tree("let", [names, data]):
                expr = (
                    r.Replaced(span, self._implied(scope))
                    if data.kind == "replaced"
                    else value(data)
                )
                return r.Let(span, tuple(scope.bind(name, "data") for name in names.children), expr)
            case Tree("agrees", [argument, name]):
                argument = evolve(argument, mark=new_mark()) if is_blank(argument) else argument
                if argument.kind == "name" and not scope.has(argument):
                    return r.Let(span, (scope.bind(argument, "data"),), value(name))
                return r.Where(span, r.Compare(span, value(name), "==", value(argument)))
            case Tree("keyed_group"):
                return lower_group(tree, scope)
            case Tree("give", [data, target]):
                return r.Give(span, value(data), target and _flow_note(target, scope))
            case Tree("example", [path]):
                folder = self.folders[span.source]
                if folder.resolve() == shipped("rules") / "common":  # Each dialect has its own.
                    folder = folder.with_name(scope.prelude.dialect.name)
                return r.Example(span, path.value, folder / path.value)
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
                return (r.Once if kind == "once" else r.Repeat)(span, _items("rule", names, scope))
            case Tree("solve", [names]):
                return r.Solve(span, _items("flow", names, scope))
            case Tree("run", [name]):
                return r.RunPipeline(span, item_named(name, scope, "pipeline"))
            case Tree("on", [target, body]):
                steps = self.block(body.children, scope.branch())
                if (target.kind, target.value) == ("name", "functions") and not scope.has(target):
                    return r.On(span, None, steps, in_functions=True)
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

    def _implied(self, scope: Scope) -> tuple[r.Symbol, ...]:
        return tuple(scope.visible[name] for name in self.implied if name in scope.visible)

    def _replace(
        self, tree: Tree, subject: Tree, places: tuple[r.Placement, ...], scope: Scope
    ) -> r.Replace:
        implied = self._implied(scope)
        if (op := lower_new_op(subject, scope)) is not None:
            return r.Replace(tree.span, op, places, None, implied)
        data, results, name = peel(subject)
        if name is not None:
            raise RewriteError("`as` follows an op", name.span)
        expr, side = lower_value(data, scope), lower_results(results, scope) if results else None
        return r.Replace(tree.span, expr, places, side, implied)


def _is_call(clause: Tree, scope: Scope) -> bool:
    form = form_of(clause.children[0])
    return form is not None and bool(scope.item(form.head, "pattern"))


def _begins_body(clause: Tree) -> bool:
    return any(
        tree.kind in _BEGIN_BODY or (tree.kind == "call" and tree.children[0].value == "block")
        for tree in clause.walk()
    )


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


def _flow_note(target: Tree, scope: Scope) -> r.Field:
    field = lower_value(target, scope)
    if not (isinstance(field, r.Field) and field.note):
        raise RewriteError("a flow gives only to notes", target.span)
    return field


def _items(kind: str, names: Tree, scope: Scope) -> tuple[r.Ref, ...]:
    """Less those that a `without` leaves out."""
    kept = (n for n in names.children if scope.item(n, kind) or not _is_dropped(n, kind, scope))
    return tuple(item_named(name, scope, kind) for name in kept)


def _is_dropped(name: Tree, kind: str, scope: Scope) -> bool:
    """The file with the `without` may well have meant to define one of its own."""
    return name.span.source is not scope.module.source and scope.names.is_left_out(name, kind)


def item_named(name: Tree, scope: Scope, *kinds: str) -> r.Ref:
    item = scope.item(name, *kinds)
    if item is None:
        hint = did_you_mean(name.value, scope.known(name, *kinds))
        return scope.unknown(" or ".join(kinds), name, hint)
    return scope.use(item.name.symbol, name.span)
