"""Puts the clauses of an `action` in the place of each `insert` or `replace` that calls it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from attrs import Factory, define, evolve

from rewrite.errors import RewriteError, Span
from rewrite.sema import rule_ir as r
from rewrite.sema.hygiene import arguments_for, marked, substituted
from rewrite.sema.new_ops import is_op
from rewrite.sema.op_form import Form, form_of, of_kinds, rebuilt
from rewrite.sema.scope import Scope, new_mark
from rewrite.syntax.tree import Tree

#: Arguments that may be none, which leaves an operand or an attribute out.
_MAY_BE_NONE = ("name", "literal", "ternary", "optional")


@define
class Inliner:
    #: By the mark of each copy, the actions that it is inside of.
    _inside: dict[str, tuple[r.Item, ...]] = Factory(dict)

    def clauses_for(self, clause: Tree, scope: Scope) -> list[Tree] | None:
        """None if the clause calls no action. What it gives may call further ones."""
        if clause.kind not in ("insert", "replace") or not scope.module.actions:
            return None
        subject, *places = clause.children
        form = form_of(subject)
        if form is not None and (item := scope.item(form.head, "action")):
            return self._call(item, form, clause, scope)
        earlier: list[Tree] = []
        if form is not None and is_op(form, scope):
            subject = _without_calls(subject, earlier, scope)
        if not earlier:
            return None
        inserts = [_tree("insert", each.span, each, *places) for each in earlier]
        return [*inserts, evolve(clause, children=[subject, *places])]

    def _call(self, item: r.Item, call: Form, clause: Tree, scope: Scope) -> list[Tree]:
        first = next(tree for tree in call.head.walk() if tree.kind == "name")
        inside, mark, span = self._inside.get(first.mark, ()), new_mark(), call.span
        if item in inside:
            raise RewriteError(f"`{item.name.text}` calls itself", call.head.span, "use a `for`")
        self._inside[mark] = (*inside, item)
        scope.use(item.name.symbol, call.head.span)
        definition = marked(scope.names.items["action", item.name.text], mark, scope)
        _, parameters, declared, body = definition.children
        results: list[Tree] = declared.children if declared else []
        arguments, others = arguments_for(parameters.children, call)
        for other in (each for each in others if each.kind == "port"):
            raise RewriteError(f"`{item.name.text}` has no such parameter", other.span)
        copy = _Copy(scope, clause.children[1:], others, _rebound(body))
        targets = _targets(call, results, clause.kind)
        in_place = {name.key for name in parameters.children}
        pairs = zip(results, targets, strict=False)
        overwritten = {target.key for result, target in pairs if result.key not in in_place}
        for parameter, argument in zip(parameters.children, arguments, strict=True):
            if argument.kind == "name" and argument.key in overwritten:
                copy.rebound.add(parameter.key)  # It must keep the earlier value.
            copy.take(parameter, argument)
        if clause.kind == "replace":  # A list that a loop makes replaces the results afterwards.
            in_place |= {
                name for tree in body.walk() if tree.kind == "for_" for name in _made(tree)
            }
        if clause.kind == "replace" and not targets:
            if len(results) == 1 and results[0].key not in in_place and _is_plain(body, results[0]):
                copy.implied = results[0].key
            targets = [_name(each.value, span) for each in results]
            if copy.implied is None:
                copy.before.append(_let(targets, _tree("replaced", span)))
        for result, target in zip(results, targets, strict=False):
            copy.give(result, target, clause.kind == "replace", result.key in in_place)
        copy.name, copy.main = call.name, None
        if results and results[0].key in _made(body):
            copy.main = results[0].key
        return copy.clauses(body)


@define
class _Copy:
    scope: Scope
    #: The call's places, and its attributes that are no parameters. They are for each new op.
    places: Sequence[Tree]
    attributes: Sequence[Tree]
    #: The names that the body binds anew, so that they cannot be the caller's.
    rebound: set[str]
    given: dict[str, Tree] = Factory(dict)
    before: list[Tree] = Factory(list)
    after: list[Tree] = Factory(list)
    #: The results that the body must take over from the consumed ops.
    taken: set[str] = Factory(set)
    #: One such that needs no name, as it is all that a plain `replace` would take over.
    implied: str | None = None
    #: The call's `as`, and the result whose op it names.
    name: Tree | None = None
    main: str | None = None

    def take(self, parameter: Tree, argument: Tree) -> None:
        form, span = form_of(argument), argument.span
        if argument.kind in ("name", "literal") and parameter.key not in self.rebound:
            self.given[parameter.key] = argument
        elif form is not None and is_op(form, self.scope):
            op = form.name or _name("op", span)
            results = form.results or _tree("list", span, parameter)
            made = rebuilt(evolve(form, results=results, name=op if form.results else form.name))
            self.before.append(_tree("insert", span, made, *self.places))
            if form.results:
                made = _tree("field", span, op, Tree("name", [], "results", span))
                first = _tree("subscript", span, made, Tree("literal", [], 0, span))
                self.before.append(_let([parameter], first))
        else:
            value = argument.children[0] if argument.kind == "optional" else argument
            self.before.append(_let([parameter], value))
            if argument.kind not in _MAY_BE_NONE:
                known = _tree("compare", span, parameter, "!=", Tree("literal", [], None, span))
                self.before.append(_tree("where", span, known))

    def give(self, result: Tree, target: Tree, replaces: bool, is_parameter: bool) -> None:
        is_name = target.kind == "name"
        if is_name and target.value == "_":
            return
        is_new = is_name and target.key not in self.scope.visible and not self._binds(target)
        if is_parameter and replaces and not is_new:
            self.after.append(_replace_by(result, target))
        elif is_parameter:
            self.after += [_let([target], result)] * is_name
        elif is_name:
            self.given[result.key] = target
        else:
            self.before.append(_let([result], target))
        if replaces and not is_parameter and (not is_new or self.implied):
            self.taken.add(result.key)

    def _binds(self, name: Tree) -> bool:
        return any(each.kind == "let" and name.key in each.names() for each in self.before)

    def clauses(self, body: Tree) -> list[Tree]:
        inner = _tree("block", body.span, *self._block(body.children, self.taken), *self.after)
        self.before += substituted(inner, self.given, self.scope).children
        return self.before

    def _block(self, clauses: Sequence[Tree], taken: set[str]) -> list[Tree]:
        return [made for clause in clauses for made in self._clause(clause, taken)]

    def _clause(self, clause: Tree, taken: set[str]) -> Iterator[Tree]:
        span = clause.span
        match clause:
            case Tree("if_", [condition, then, otherwise]):
                others = otherwise.children if otherwise and otherwise.kind == "block" else None
                branches = (
                    then.children,
                    [otherwise] * bool(otherwise) if others is None else others,
                )
                left = set(taken), set(taken)
                yes, no = (_tree("block", span, *b) for b in map(self._block, branches, left))
                if left[0] != left[1]:
                    raise RewriteError("only one branch gives the action's result", span)
                taken &= left[0]
                yield _tree("if_", span, condition, yes, no)
            case Tree("for_", [names, source, body]):
                inner = _tree("block", span, *self._block(body.children, taken))
                yield _tree("for_", span, names, source, inner)
            case Tree("fresh", [name, *_]) if name.key in taken:
                pass  # The variable that it takes over serves.
            case Tree("let", [Tree(children=[_, _, *_] as names), value]) if taken:
                held = [_name(name.value, name.span) for name in names]
                yield _let(held, value)
                yield from self._block(
                    [_let([n], x) for n, x in zip(names, held, strict=True)], taken
                )
            case Tree("let", [Tree(children=[name]), value]) if name.key in taken:
                taken.remove(name.key)
                yield _replace_by(value, None if name.key == self.implied else name)
                yield clause
            case Tree("insert", [subject, *places]) if form := form_of(subject):
                yield from self._insert(form, places or self.places, taken)
            case _:
                yield clause

    def _with_attributes(self, op: Form) -> Form:
        def nested(tree: Tree) -> Tree:
            if tree.kind in ("list", "port"):
                return evolve(tree, children=list(map(nested, tree.children)))
            form = form_of(tree)
            if form is None or not self.scope.as_name(form.head) or not is_op(form, self.scope):
                return tree
            return rebuilt(self._with_attributes(form))

        stated = {each.children[0].value for each in of_kinds(op.arguments, "attribute")}
        more = [x for x in self.attributes if x.kind == "rest" or x.children[0].value not in stated]
        return evolve(op, arguments=[*map(nested, op.arguments), *more]) if self.attributes else op

    def _insert(self, op: Form, places: Sequence[Tree], taken: set[str]) -> Iterator[Tree]:
        written = set(op.results.names() if op.results else ())
        kind = "replace" if written & taken else "insert"
        taken -= written
        op = self._with_attributes(op)
        own, names_it = op.name, self.name and (self.main is None or self.main in written)
        op = evolve(op, results=None if self.implied in written else op.results)
        op = evolve(op, name=own or (self.name if names_it else None))
        yield _tree(kind, op.span, rebuilt(op), *places)
        if own and self.name and names_it:
            yield _let([self.name], own)


def _targets(call: Form, results: Sequence[Tree], kind: str) -> list[Tree]:
    targets: list[Tree] = call.results.children if call.results else []
    is_wrong = any(each.kind in ("port", "star") for each in targets)
    if is_wrong or (call.results and len(targets) != len(results)):
        hint = f"it gives `-> ({', '.join(each.value for each in results)})`"
        raise RewriteError("these results do not fit", call.head.span, hint)
    if kind == "replace" and not results:
        raise RewriteError(
            "this action has no result to replace with", call.head.span, "`insert` it"
        )
    return targets


def _without_calls(tree: Tree, earlier: list[Tree], scope: Scope) -> Tree:
    """The new op with a name for each action among its operands. The calls go into `earlier`."""
    if tree.kind in ("list", "port"):
        return evolve(tree, children=[_without_calls(x, earlier, scope) for x in tree.children])
    form = form_of(tree)
    if form is None or not is_op(form, scope):
        return tree
    if not scope.item(form.head, "action"):
        arguments = [_without_calls(each, earlier, scope) for each in form.arguments]
        return rebuilt(evolve(form, arguments=arguments))
    name = _name(form.head.span.text.rpartition(".")[2] + "_out", tree.span)
    results = form.results or _tree("list", tree.span, name)
    earlier.append(rebuilt(evolve(form, results=results)))
    return results.children[0]  # type: ignore[no-any-return]


def _made(tree: Tree) -> set[str]:
    """The names that stand among the results of its new ops."""
    sides = (each.children[1:] for each in tree.walk() if each.kind == "results")
    return {name for side in sides for result in side for name in result.names()}


def _is_plain(body: Tree, result: Tree) -> bool:
    """Whether the body names its result only to make it, as an op's one result or by a `let`."""
    makers = [tree for tree in body.walk() if tree.kind == "results" and len(tree.children) == 2]
    made = [tree.children[1] for tree in makers]
    made += [tree.children[0].children[0] for tree in body.walk() if tree.kind == "let"]
    uses = [tree for tree in body.walk() if tree.kind == "name" and tree.key == result.key]
    return len(uses) == 1 and uses[0] in made


def _rebound(body: Tree) -> set[str]:
    binders = (tree.children[0] for tree in body.walk() if tree.kind in ("let", "for_", "fresh"))
    return {name for binder in binders for name in binder.names()}


def _tree(kind: str, span: Span, *children: Any) -> Tree:
    return Tree(kind, list(children), None, span)


def _name(text: str, span: Span) -> Tree:
    return Tree("name", [], text, span, new_mark())


def _let(names: Sequence[Tree], value: Tree) -> Tree:
    return _tree("let", value.span, _tree("names", value.span, *names), value)


def _replace_by(value: Tree, target: Tree | None) -> Tree:
    """In a list, a call cannot be taken for a new op."""
    if value.kind == "call":
        value = _tree(
            "subscript",
            value.span,
            _tree("list", value.span, value),
            Tree("literal", [], 0, value.span),
        )
    subject = _tree("results", value.span, value, target) if target else value
    return _tree("replace", value.span, subject)
