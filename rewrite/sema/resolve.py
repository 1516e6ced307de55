"""Turns the items of parsed files into a module of the rule IR."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from attrs import evolve

from rewrite.errors import Diagnostic, RewriteError, did_you_mean
from rewrite.sema import rule_ir as r
from rewrite.sema.checks import check_module, lone_names
from rewrite.sema.clauses import ClauseLowering
from rewrite.sema.expressions import lower_value
from rewrite.sema.flows import lower_flow
from rewrite.sema.loader import Files, doc_of
from rewrite.sema.module import Module
from rewrite.sema.named_patterns import Expander, holes, op_types_named
from rewrite.sema.namespaces import defined_twice
from rewrite.sema.op_form import Form, rebuilt, spelled_name
from rewrite.sema.op_names import check_names
from rewrite.sema.scope import TABLES, Prelude, Scope
from rewrite.sema.test_items import lower_test
from rewrite.syntax.tree import Tree

_ITEMS: dict[str, type[r.Item]] = {
    "param": r.Param,
    "note": r.Note,
    "flow": r.Flow,
    "let": r.FileLet,
    "def": r.Def,
    "pattern": r.NamedPattern,
    "action": r.NamedAction,
    "query": r.Query,
    "rule": r.Rule,
    "pipeline": r.Pipeline,
}
_TYPE_ARITY = {"int": 0, "float": 0, "str": 0, "bool": 0, "any": 0, "list": 1, "dict": 2}


def resolve(files: Files, prelude: Prelude) -> Module:
    """It never raises: what is wrong is in the module's diagnostics."""
    module, names = Module(files.source, prelude.dialect), files.names
    module.retired, pending = names.retired, list[tuple[r.Item, Tree, Scope]]()
    for (kind, name), tree in names.items.items():
        item = _ITEMS[kind](tree.span, r.name_at(tree.children[0].span, name, kind), doc_of(tree))
        item.name.symbol.item = getattr(module, TABLES[kind])[name] = item
        scope = Scope(module, prelude, names)
        if isinstance(item, r.Def) and kind == "def" and (parameters := tree.children[1]):
            item.parameters = tuple(scope.bind(each, "data") for each in parameters.children)
        pending.append((item, tree, scope))
    for tree in files.requirements:
        module.requirements.append(r.Pipeline(tree.span, r.name_at(tree.span, "", "pipeline")))
        pending.append((module.requirements[-1], tree, Scope(module, prelude, names)))
    trees: dict[str, Tree] = {}
    for tree in files.tests:
        word = tree.children[0]
        if trees.setdefault(word.value, tree) is not tree:
            module.diagnostics.append(defined_twice(tree, trees[word.value]))
        module.tests[word.value] = r.Test(
            tree.span, r.name_at(word.span, word.value, "test"), doc_of(tree)
        )
        pending.append((module.tests[word.value], tree, Scope(module, prelude, names)))
    for item, tree, scope in pending:
        try:
            _fill(item, tree, scope, ClauseLowering(files.folders))
        except RewriteError as error:
            module.diagnostics += error.diagnostics
        except RecursionError:
            scope.error("a rule is too large", item.name.span, "split it up")
        item.needs = frozenset(scope.needs)
    faults = [
        *module.diagnostics,
        *check_module(module, prelude.fields),
        *_idle_twins(module, files),
    ]
    if all(fault.severity == "warning" for fault in faults):
        faults += lone_names(module)
    # That an item which did not parse is unknown is no further fault.
    kept = (f for f in faults if not f.span or f.span.text.rpartition(".")[2] not in files.lost)
    module.diagnostics = sorted(dict.fromkeys(kept), key=source_order)
    return module


def _idle_twins(module: Module, files: Files) -> Iterator[Diagnostic]:
    """An item with a shipped one's name, which its file never uses, was meant to replace that."""
    used = {item for each in (*module.items(), *module.requirements) for item in each.needs}
    has_pipeline = any(map(module.is_own, module.pipelines.values()))
    for (kind, name), hidden in files.names.hidden.items():
        own = getattr(module, TABLES[kind]).get(name)
        if own and own not in used and kind != "pipeline" and (has_pipeline or kind != "rule"):
            yield defined_twice(files.names.items[kind, name], files.names.items[kind, hidden])


def source_order(fault: Diagnostic) -> tuple[str, int]:
    return (fault.span.source.name, fault.span.start) if fault.span else ("", 0)


def _fill(item: Any, tree: Tree, scope: Scope, clauses: ClauseLowering) -> None:
    match tree:
        case Tree("param", [_, type, default]):
            item.type, item.default = (
                _param_type(type, scope),
                default and lower_value(default, scope),
            )
        case Tree("note", [_, default]):
            item.default = lower_value(default, scope)
        case Tree("flow"):
            lower_flow(item, tree, scope, clauses)
        case Tree("test", [_, block]):
            lower_test(item, block, scope, clauses.folders[tree.span.source])
        case Tree("pattern", [name, parameters, body]):
            _pattern(item, name, parameters, body, scope, clauses)
        case Tree("action", [_, parameters, results, block]):
            item.parameters = tuple(scope.bind(each, "data") for each in parameters.children)
            item.clauses = clauses.block(block.children, scope)
            for result in results.children if results else ():
                if result.key not in scope.visible:
                    hint = f"make it, as in `insert … -> ({result.value})`"
                    scope.error(f"nothing gives `{result.value}` a value", result.span, hint)
        case Tree("define" | "file_let", [*_, value]):
            item.value = lower_value(value, scope)
        case Tree("short_rule", [_, old, new, condition]):
            parts = {"match": old, "where": condition, "replace": new}
            each = [Tree(kind, [part], None, part.span) for kind, part in parts.items() if part]
            clauses.routine(item, each, scope)
        case Tree("rule" | "query", [_, block]):
            clauses.routine(item, block.children, scope)
        case Tree("pipeline", [_, block]):
            item.clauses = clauses.block(block.children, scope)
        case Tree("require"):
            item.clauses = clauses.block([tree], scope)


def _pattern(
    item: r.NamedPattern,
    name: Tree,
    parameters: Tree | None,
    body: Tree,
    scope: Scope,
    clauses: ClauseLowering,
) -> None:
    """Lower a call of the pattern with its own parameters, to check it even if nothing uses it."""
    if parameters is None and body.kind == "block":
        raise RewriteError("a pattern with clauses needs brackets", name.span, f"`{name.value}(…)`")
    if parameters is None:
        types = {spelled_name(each) or "": each.span for each in op_types_named(name, scope)}
        check_names(Form(body.span, body, [], None, None), types, scope)
        return
    call = rebuilt(Form(name.span, name, parameters.children, None, None))
    tree = Expander(scope, consumes=True).pattern(call)
    bound = {each.key for each in holes(tree, in_recursions=False)}
    bound |= {each.children[0].key for each in tree.walk() if each.kind == "agrees"}
    inputs = [each for each in parameters.children if each.key not in bound]
    item.parameters = tuple(scope.bind(each, "data") for each in inputs)
    item.pattern = clauses.patterns(scope, True, set()).value(tree)
    for recursion in list(item.pattern.find(r.Recursion)):
        recursion.expand()


def _param_type(tree: Tree, scope: Scope) -> r.ParamType:
    match tree:
        case Tree("optional", [inner]):
            return evolve(_param_type(inner, scope), optional=True)
        case Tree("name", _, name) if name in _TYPE_ARITY:
            return r.ParamType(name)
        case Tree("subscript", [Tree("name", _, name), *inner]) if _TYPE_ARITY.get(name) == len(
            inner
        ):
            return r.ParamType(name, tuple(_param_type(each, scope) for each in inner))
    hint = "a type is int, float, str, bool, any, list[T] or dict[K, V]; `T?` allows none"
    scope.error("this is not a type", tree.span, did_you_mean(tree.span.text, _TYPE_ARITY) or hint)
    return r.ANY
