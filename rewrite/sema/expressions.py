"""Lowers expressions to the rule IR, with their type tests decoded."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

from rewrite.errors import did_you_mean
from rewrite.ir.types import DTYPES
from rewrite.sema import rule_ir as r
from rewrite.sema.named_patterns import op_types_named
from rewrite.sema.namespaces import has_own_note
from rewrite.sema.op_form import of_kinds, spelled_name
from rewrite.sema.scope import Scope
from rewrite.syntax.tree import Tree

_PYTHON_SPELLING = {"True": "true", "False": "false", "None": "none", "null": "none"}
_ONLY_IN_OPS = {
    "ellipsis": "`...`",
    "optional": "`?`",
    "results": "`->`",
    "named": "`as`",
    "port": "a port",
    "rest": "`**`",
}


def lower_value(tree: Tree, scope: Scope) -> r.Expr:
    """A clause's whole expression. The dims that its `is` tests bind stay bound after it."""
    scope.dims = {}
    expr = _lower(tree, scope)
    scope.dims = {}
    return expr


def _lower(tree: Tree, scope: Scope) -> r.Expr:
    span = tree.span
    match tree:
        case Tree("literal"):
            return r.Literal(span, tree.value)
        case Tree("name"):
            return _name(tree, scope)
        case Tree("field"):
            return _field(tree, scope)
        case Tree("text_block"):
            return r.Literal(span, textwrap.dedent(tree.value).strip("\n"))
        case Tree("fstring", pieces):
            return r.FString(span, _items(pieces, scope))
        case Tree("formatted", [value, spec], is_quoted):
            return r.Formatted(span, _lower(value, scope), is_quoted, spec and _lower(spec, scope))
        case Tree("argument", [parameter, _]):
            return _lower(parameter, scope)
        case Tree("call", [callee, *arguments]):
            return _call(tree, callee, arguments, scope)
        case Tree("list" | "dict" | "pair" as kind, items):
            collection = {"list": r.ListOf, "dict": r.DictOf, "pair": r.Pair}[kind]
            return collection(span, _items(items, scope))
        case Tree("set_of", items):
            return r.SetOf(span, r.ListOf(span, _items(items, scope)))
        case Tree("set_from", [members]):
            return r.SetOf(span, _lower(members, scope))
        case Tree("comprehension", [element, *steps]):
            return _comprehension(tree, element, steps, scope)
        case Tree("negate", [operand]):
            return r.Not(span, _lower(operand, scope))
        case Tree("minus", [operand]):
            return r.Arithmetic(span, (r.Literal(span, -1), _lower(operand, scope)), ("*",))
        case Tree("meet" | "sum" | "product" | "power", parts):
            return r.Arithmetic(span, _items(parts[::2], scope), tuple(parts[1::2]))
        case Tree("choice", operands):
            return r.Arithmetic(span, _items(operands, scope), ("|",) * (len(operands) - 1))
        case Tree("either", operands):
            return r.Or(span, _items(operands, scope))
        case Tree("both", operands):
            return r.And(span, tuple(c for each in _items(operands, scope) for c in each.conjuncts))
        case Tree("compare", parts):
            links = [
                _compare(tree, parts[at : at + 3], scope) for at in range(0, len(parts) - 1, 2)
            ]
            return links[0] if len(links) == 1 else r.Chain(span, tuple(links))
        case Tree("ternary", [then, condition, otherwise]):
            test = _lower(condition, scope)  # First, for the dims that it binds.
            return r.Ternary(span, _lower(then, scope), test, _lower(otherwise, scope))
        case Tree("subscript", [base, *indexes]):
            return _subscript(tree, base, indexes, scope)
        case Tree("slice", bounds):
            return r.Slice(span, *(bound and _lower(bound, scope) for bound in bounds))
    what = _ONLY_IN_OPS.get(tree.kind)
    return scope.error(f"{what} belongs in a pattern or a new op" if what else "misplaced", span)


def _items(items: Sequence[Tree], scope: Scope) -> tuple[r.Expr, ...]:
    return tuple(
        r.Star(item.span, _lower(item.children[0], scope))
        if item.kind == "star"
        else _lower(item, scope)
        for item in items
    )


def _field(tree: Tree, scope: Scope) -> r.Expr:
    (base, label), whole = tree.children, scope.as_name(tree)
    if whole and (base.kind == "name" or scope.item(whole, "param", "query", "let", "pattern")):
        return _name(whole, scope)
    note = scope.item(label, "note", "flow")
    if base.kind == "field" and scope.names.is_alias(alias := base.children[1]):  # op.gates.depth
        spelled = Tree("name", [], f"{alias.value}.{label.value}", label.span)
        if theirs := scope.item(spelled, "note", "flow"):
            base, note = base.children[0], theirs
    if isinstance(note, r.Flow) and not has_own_note(scope.names.items["flow", note.name.text]):
        note = None
    if note is None:
        # Read as an attribute, it would be none without a word.
        for other in scope.known(label, "note", "flow") if len(scope.names.aliases) > 1 else ():
            if other.endswith(f".{label.value}") and not other.startswith("shipped."):
                message = f"the note `{label.value}` of a file that is used with `as` is not meant"
                scope.error(message, label.span, f"for that one, write `.{other}`", "warning")
    symbol = scope.use(note.name.symbol, label.span).symbol if note else None
    return r.Field(tree.span, _lower(base, scope), label.value, symbol)


def _name(name: Tree, scope: Scope) -> r.Expr:
    text, prelude = name.value, scope.prelude
    if name.key in scope.visible:
        return scope.use(scope.visible[name.key], name.span)
    if name.key in scope.implicit:
        return scope.use(scope.implicit[name.key], name.span)
    if item := scope.item(name, "param", "query", "let"):
        return scope.use(item.name.symbol, name.span)
    if text in DTYPES:
        return r.Literal(name.span, text)
    settings = prelude.dialect.settings()
    if text in settings or text in prelude.values:
        return scope.use(
            scope.predefined(text, "setting" if text in settings else "program"), name.span
        )
    if types := op_types_named(name, scope):
        names = (n for each in types for n in prelude.dialect.overloads(spelled_name(each) or ""))
        literals = (r.Literal(name.span, each) for each in names)
        return r.ListOf(name.span, tuple(literals))
    known = [*scope.local_names(), *scope.known(name, "param", "query", "let")]
    hint = did_you_mean(text, [*known, *DTYPES, *prelude.values, *settings])
    hint = f"call it: `{text}(...)`" if scope.item(name, "def") else hint
    hint = f"write `{_PYTHON_SPELLING[text]}`" if text in _PYTHON_SPELLING else hint
    return scope.unknown("name", name, hint)


def _function(name: Tree, scope: Scope) -> r.Ref:
    text, prelude = name.value, scope.prelude
    if item := scope.item(name, "def"):
        symbol = item.name.symbol
    elif text in prelude.plug_ins:
        own = text in prelude.dialect.functions()
        symbol = scope.predefined(
            text, "dialect function" if own else "plug-in", prelude.plug_ins[text]
        )
    elif text in prelude.built_ins:
        symbol = scope.predefined(text, "built-in", prelude.built_ins[text])
    else:
        hint = did_you_mean(
            text, [*scope.known(name, "def"), *prelude.plug_ins, *prelude.built_ins]
        )
        if text in (prelude.dialect.op_types() or ()):
            hint = "an op stands only in a pattern or a replacement"
        elif scope.item(name, "pattern"):
            hint = f"`{text}` is a pattern, so it stands in `match`, `keep` or `unless`"
        elif scope.item(name, "action"):
            hint = f"`{text}` is an action, so it stands in `insert` or `replace`"
        elif scope.item(name, "let"):
            hint = f"`{text}` is a `let`, so it takes no brackets"
        return scope.unknown("function", name, hint)
    return scope.use(symbol, name.span)


def _call(tree: Tree, callee: Tree, arguments: list[Tree], scope: Scope) -> r.Expr:
    named = of_kinds(arguments, "attribute")
    given = [argument for argument in arguments if argument not in named]
    if name := scope.as_name(callee):
        function = _function(name, scope)
    elif callee.kind == "field":
        label, methods = callee.children[1].value, scope.prelude.methods
        if label not in methods:
            scope.error(f"unknown method `{label}`", callee.span, did_you_mean(label, methods))
        function = r.Ref(callee.span, scope.predefined(".", "built-in"))
        given = [callee.children[0], Tree("literal", [], label, tree.span), *given]
    else:
        return scope.error("this is not the name of a function", callee.span)
    if isinstance(item := function.symbol.item, r.Def) and not of_kinds(given, "star"):
        wanted = [parameter.text for parameter in item.parameters]
        if named or len(given) != len(wanted):
            hint = f"it is `{function.text}({', '.join(wanted)})`"
            scope.error("these arguments do not fit", callee.span, hint)
    return r.Call(
        tree.span, function, _items(given, scope), tuple(_option(x, scope) for x in named)
    )


def _option(option: Tree, scope: Scope) -> r.Attribute[r.Expr]:
    label, value = option.children
    name = scope.as_name(value)
    is_function = label.value == "key" and bool(name) and value.key not in scope.visible
    lowered = _function(name, scope) if name and is_function else _lower(value, scope)
    return r.Attribute(option.span, label.value, lowered)


def _comprehension(tree: Tree, element: Tree, steps: list[Tree], scope: Scope) -> r.Expr:
    inner, loops = scope.branch(), list[r.Loop]()
    for step in steps:
        if step.kind == "loop":
            names, source = step.children[0].children, _lower(step.children[1], inner)
            targets = tuple(inner.bind(name, "data", private=True) for name in names)
            loops.append(r.Loop(step.span, targets, source, ()))
        else:
            loops[-1].filters += (_lower(step, inner),)
    found = r.Comprehension(tree.span, tuple(loops), _lower(element, inner))
    scope.visible |= scope.dims
    return found


def _subscript(tree: Tree, base: Tree, indexes: list[Tree], scope: Scope) -> r.Expr:
    is_type = base.kind == "name" and base.value in DTYPES and not scope.has(base)
    is_type |= base.kind == "field" and base.children[1].value == "dtype"
    subject = _lower(base, scope)
    if is_type and [index.kind for index in indexes] == ["ellipsis"]:
        return r.TypeOf(tree.span, subject, None)
    if is_type:
        dims = [Tree("literal", [], None, dim.span) if is_blank(dim) else dim for dim in indexes]
        return r.TypeOf(tree.span, subject, r.ListOf(tree.span, _items(dims, scope)))
    items = _items(indexes, scope)
    single = len(items) == 1 and not isinstance(items[0], r.Star)
    return r.Subscript(tree.span, subject, items[0] if single else r.ListOf(tree.span, items))


def _compare(tree: Tree, link: list[Any], scope: Scope) -> r.Expr:
    left, relation, right = link
    one = _lower(left, scope)
    if relation in ("is", "is not"):
        if not r.is_none(one) and (right.kind, right.value) != ("literal", None):
            test = r.TypeTest(tree.span, one, tuple(_type_patterns(right, scope)))
            return test if relation == "is" else r.Not(tree.span, test)
        relation = "==" if relation == "is" else "!="
    other = _lower(right, scope)
    if relation in ("in", "not in") and right.kind == "set_of" and isinstance(other, r.SetOf):
        other = other.operand
    return r.Compare(tree.span, one, relation, other)


def _type_patterns(tree: Tree, scope: Scope) -> list[r.TypePattern]:
    if tree.kind == "choice":
        return [each for option in tree.children for each in _type_patterns(option, scope)]
    if tree.kind != "subscript":
        if _is_new(tree, scope):
            scope.error(
                f"unknown dtype `{tree.value}`", tree.span, "a dtype is one of " + " ".join(DTYPES)
            )
        return [r.TypePattern(tree.span, _dim(tree, scope), None)]
    dtype, dims = _dim(tree.children[0], scope), [_dims(each, scope) for each in tree.children[1:]]
    for run in [dim for dim in dims if isinstance(dim, r.Run)][1:2]:
        scope.error("a shape has room for one `...` or `*`", run.span)
    return [r.TypePattern(tree.span, dtype, tuple(dims))]


def _dims(tree: Tree, scope: Scope) -> r.Pattern:
    if tree.kind in ("ellipsis", "star"):
        return r.Run(tree.span, _dim(tree.children[0], scope) if tree.children else None)
    return _dim(tree, scope)


def _dim(tree: Tree, scope: Scope) -> r.Pattern:
    """A dtype, a dim, or what follows a `*`."""
    if tree.kind == "choice":
        # Flat, since nested alternatives would compile to more brackets than Python allows.
        flat = tuple(option for each in tree.children for option in _dim(each, scope).options)
        return r.Alternatives(tree.span, flat)
    if is_blank(tree):
        return r.Wildcard(tree.span)
    if _is_new(tree, scope) or (tree.kind == "name" and tree.key in scope.dims):
        bind = scope.bind(tree, "dim")
        scope.dims[tree.key] = bind.symbol
        return bind
    return constant(_lower(tree, scope))


def constant(expr: r.Expr) -> r.Constant:
    return r.Same(expr.span, expr) if isinstance(expr, r.Ref) else r.Constant(expr.span, expr)


def is_blank(tree: Tree) -> bool:
    return (tree.kind, tree.value) == ("name", "_")


def _is_new(tree: Tree, scope: Scope) -> bool:
    return tree.kind == "name" and not scope.has(tree) and tree.value not in (*DTYPES, "_")
