"""Puts the body of a `pattern` in the place of each call of it, before the pattern is lowered.

Four kinds of syntax come only from here: `guarded` (an op and the clauses that follow it),
`argument` and `agrees` (a parameter, in a pattern or a `let`, with what is given for it), and
`recursion` (a call that is put off).
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from attrs import evolve, frozen

from rewrite.errors import RewriteError
from rewrite.sema import rule_ir as r
from rewrite.sema.hygiene import arguments_for, marked, substituted
from rewrite.sema.op_form import Form, alternatives, form_of, rebuilt, spelled_name
from rewrite.sema.scope import Scope, new_mark
from rewrite.syntax.tree import Tree

_PATTERN_CLAUSES = ("match", "keep", "unless")
#: Syntax whose children are all patterns, if it is one.
_TRANSPARENT = ("choice", "list", "star", "optional", "rest")


def op_types_named(name: Tree, scope: Scope, inside: tuple[r.Item, ...] = ()) -> list[Tree]:
    """The types of `pattern name = a | b`. Empty if the name is no such pattern."""
    item = scope.item(name, "pattern")
    if item is None or (definition := _definition(item, scope)).children[1] is not None:
        return []
    if item in inside:
        raise RewriteError(f"`{item.name.text}` is one of its own types", name.span)
    scope.use(item.name.symbol, name.span)
    scope.copy(name)
    options = alternatives(definition.children[2])
    for option in options:
        if spelled_name(option) is None:
            hint = f"list op types, as in `a | b`, or write `pattern {item.name.text}(…)`"
            raise RewriteError("a pattern with no brackets names op types", option.span, hint)
    return [t for each in options for t in op_types_named(each, scope, (*inside, item)) or [each]]


def _definition(item: r.Item, scope: Scope) -> Tree:
    return scope.names.items["pattern", item.name.text]


@frozen
class Expander:
    scope: Scope
    #: If not, a `match` inside a pattern is a `keep`.
    consumes: bool
    #: The patterns that this is inside of; and those of them with no op in between.
    inside: tuple[r.Item, ...] = ()
    at_head_of: tuple[r.Item, ...] = ()
    is_operand: bool = False
    #: Of another pattern's call, where it may come to be an operand.
    is_argument: bool = False

    def pattern(self, tree: Tree) -> Tree:
        if not self.scope.module.patterns:
            return tree
        if tree.kind in _TRANSPARENT:
            return evolve(tree, children=list(map(self.pattern, tree.children)))
        if tree.kind == "port":
            return evolve(tree, children=[tree.children[0], self.pattern(tree.children[1])])
        form = form_of(tree)
        if form is None:
            options = alternatives(tree)
            is_one = options[0] is tree or len(options) == 1
            return tree if is_one else self.pattern(Tree("choice", options, None, tree.span))
        item = self.scope.item(form.head, "pattern")
        if item is None or _definition(item, self.scope).children[1] is None:
            return self._op(form)
        self.scope.use(item.name.symbol, form.head.span)
        if item in self.inside and self.is_operand:
            return Tree("recursion", [tree], None, tree.span)
        if item in self.at_head_of:
            hint = (
                f'call it as an operand of an op; an op of that name is `"{form.head.span.text}"`'
            )
            raise RewriteError("a pattern cannot begin with itself", form.head.span, hint)
        return self._call(item, form)

    def _op(self, form: Form) -> Tree:
        heads = [t for x in alternatives(form.head) for t in op_types_named(x, self.scope) or [x]]
        head = heads[0] if len(heads) == 1 else Tree("choice", heads, None, form.head.span)
        operand = evolve(self, at_head_of=(), is_operand=True).pattern
        arguments, results = list(map(operand, form.arguments)), form.results
        return rebuilt(Form(form.span, head, arguments, results and operand(results), form.name))

    def _call(self, item: r.Item, call: Form) -> Tree:
        _, names, body = marked(_definition(item, self.scope), new_mark(), self.scope).children
        arguments, labelled = arguments_for(names.children, call)
        argument = evolve(self, is_argument=True).pattern
        given = {n.key: argument(a) for n, a in zip(names.children, arguments, strict=True)}
        inner = Expander(self.scope, self.consumes, (*self.inside, item), (*self.at_head_of, item))
        body = evolve(inner, is_operand=self.is_operand and body.kind != "block")._body(body)
        extras = [evolve(self, at_head_of=(), is_operand=True).pattern(x) for x in labelled]
        if (
            (self.is_operand or self.is_argument)
            and _may_be_no_op(body)
            and (name := _result_name(evolve(call, arguments=extras)))
        ):
            return Tree("argument", [name, self._filled(body, given)], None, call.span)
        # What the call adds has the caller's names, which the substitution leaves alone.
        return self._filled(_joined(body, evolve(call, arguments=extras), given), given)

    def _body(self, body: Tree) -> Tree:
        if body.kind != "block":
            return self.pattern(body)
        if not body.children or body.children[0].kind != "match":
            raise RewriteError("a pattern's first clause is a `match`", body.span)
        first, *guard = map(self._clause, body.children)
        return Tree("guarded", [*first.children, *guard], None, body.span)

    def _clause(self, tree: Tree) -> Tree:
        if tree.kind in _PATTERN_CLAUSES:
            kind = "keep" if tree.kind == "match" and not self.consumes else tree.kind
            inner = evolve(self, consumes=kind == "match")
            return Tree(
                kind, [inner.pattern(tree.children[0]), *tree.children[1:]], None, tree.span
            )
        if tree.kind in ("if_", "for_", "block"):
            return evolve(tree, children=[each and self._clause(each) for each in tree.children])
        return tree

    def _filled(self, body: Tree, given: dict[str, Tree]) -> Tree:
        """An argument stands for its parameter, unless the body needs the value under a name."""
        _compare_results_of_lets(body, given)
        places = list(holes(body, in_recursions=False))
        for key, argument in list(given.items()):
            if not any(name.key == key for name in places) or _most_uses(body, key) == 1:
                continue
            if argument.kind == "name" and argument.value != "_":
                continue
            del given[key]
            for name in (name for name in list(holes(body)) if name.key == key):
                if argument.kind != "name":
                    name.kind, name.children = "argument", [evolve(name), argument]
        return _spliced(substituted(body, given, self.scope))


def _compare_results_of_lets(body: Tree, parameters: Collection[str]) -> None:
    """A `let` of a parameter must not overwrite an argument that has a value already."""
    for block in [tree for tree in body.walk() if tree.kind in ("guarded", "block")]:
        clauses = []
        for clause in block.children:
            clauses.append(clause)
            names = clause.children[0].children if clause.kind == "let" else []
            for at, name in enumerate(names):
                if name.key in parameters:
                    names[at] = evolve(name, mark=new_mark())
                    clauses.append(Tree("agrees", [name, names[at]], None, name.span))
        block.children = clauses


def _may_be_no_op(body: Tree) -> bool:
    if body.kind in ("guarded", "choice"):
        return any(map(_may_be_no_op, body.children[: 1 if body.kind == "guarded" else None]))
    return body.kind != "recursion" and form_of(body) is None


def _result_name(call: Form) -> Tree | None:
    """The `y` of `-> (y)`, if that is all that the call adds to the pattern."""
    results = call.results.children if call.results else []
    is_alone = len(results) == 1 and not call.arguments and not call.name
    return results[0] if is_alone and results[0].kind == "name" else None


def _joined(body: Tree, call: Form, given: dict[str, Tree]) -> Tree:
    """The body with the call's further ports and attributes, its `->` and its `as`."""
    if not (call.arguments or call.results or call.name):
        return body
    if body.kind == "guarded":
        return evolve(body, children=[_joined(body.children[0], call, given), *body.children[1:]])
    if body.kind == "choice":
        return evolve(body, children=[_joined(option, call, given) for option in body.children])
    form = form_of(body.children[0] if body.kind == "recursion" else body)
    if form is None:
        message = "this can match what is no op, so it takes no `as`, `->`, port or attribute"
        raise RewriteError(message, call.head.span, "as an operand, it takes `-> (name)`")
    pairs = [(form.name, call.name)] if form.name and call.name else []
    if form.results and call.results:
        own = [each.children[1] if each.kind == "port" else each for each in form.results.children]
        own = [each for each in own if each.value != "_"]
        theirs = call.results.children
        if len(own) != len(theirs) or any(each.kind == "port" for each in theirs):
            hint = f"it stands for `-> ({', '.join(each.span.text for each in own)})`"
            raise RewriteError("these results do not fit", call.head.span, hint)
        pairs += zip(own, theirs, strict=True)
    for name, their in pairs:
        if name.kind != "name" or given.setdefault(name.key, their) is not their:
            message = f"the pattern says what `{name.span.text}` is, so the call cannot"
            raise RewriteError(message, their.span)
    arguments, results = [*form.arguments, *call.arguments], form.results or call.results
    whole = rebuilt(Form(form.span, form.head, arguments, results, form.name or call.name))
    return evolve(body, children=[whole]) if body.kind == "recursion" else whole


def holes(tree: Tree, in_recursions: bool = True) -> Iterator[Tree]:
    """The names that stand where a pattern would bind them."""
    parts: Sequence[Tree | None] = ()
    if tree.kind == "name":
        yield tree
    elif tree.kind in (*_TRANSPARENT, "named", "results", "guarded", "block", "argument"):
        parts = tree.children
    elif tree.kind in ("call", "port", "attribute", "if_", "for_"):
        parts = tree.children[1 + (tree.kind == "for_") :]
    elif tree.kind in ("match", "keep") or (tree.kind == "recursion" and in_recursions):
        parts = tree.children[:1]
    for part in filter(None, parts):
        yield from holes(part, in_recursions)


def _most_uses(tree: Tree, key: str) -> int:
    """How often one match can come to the name."""
    if tree.kind == "name":
        return int(tree.key == key)
    counts = [_most_uses(child, key) for child in tree.children if type(child) is Tree]
    return max(counts) if tree.kind == "choice" else sum(counts)


def _spliced(tree: Tree) -> Tree:
    """`f(*xs)`, with `[a, b]` given for `xs`, is `f(a, b)`."""
    for each in tree.walk():
        if each.kind in ("call", "list", "results"):
            each.children = [
                item
                for child in each.children
                for item in (child.children[0].children if _is_starred_list(child) else [child])
            ]
    return tree


def _is_starred_list(tree: Tree) -> bool:
    return tree.kind == "star" and tree.children[0].kind == "list"


def result_names(pattern: Tree) -> list[str]:
    """The names after the `->`, if all the alternatives agree on them."""
    if pattern.kind == "guarded":
        return result_names(pattern.children[0])
    if len(options := alternatives(pattern)) > 1:
        found = list(map(result_names, options))
        return found[0] if all(each == found[0] for each in found) else []
    form = form_of(options[0])
    return form.results.names() if form and form.results else []
