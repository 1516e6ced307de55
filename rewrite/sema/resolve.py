"""Turns the items of parsed files into a module of the rule IR."""

from __future__ import annotations

from typing import Any

from attrs import evolve

from rewrite.errors import Diagnostic, did_you_mean
from rewrite.sema import rule_ir as r
from rewrite.sema.checks import check_module, lone_names
from rewrite.sema.clauses import ClauseLowering
from rewrite.sema.expressions import lower_value
from rewrite.sema.loader import Files, doc_of
from rewrite.sema.module import Module
from rewrite.sema.scope import Prelude, Scope
from rewrite.syntax.tree import Tree

_ITEMS: dict[str, tuple[type[r.Item], str]] = {
    "param": (r.Param, "params"),
    "note": (r.Note, "notes"),
    "def": (r.Def, "defs"),
    "query": (r.Query, "queries"),
    "rule": (r.Rule, "rules"),
    "pipeline": (r.Pipeline, "pipelines"),
}
_TYPE_ARITY = {"int": 0, "float": 0, "str": 0, "bool": 0, "any": 0, "list": 1, "dict": 2}


def resolve(files: Files, prelude: Prelude) -> Module:
    """It never raises: what is wrong is in the module's diagnostics."""
    module, pending = Module(files.source, prelude.dialect), []
    for (kind, name), tree in files.items.items():
        item_class, table = _ITEMS[kind]
        item = item_class(tree.span, r.name_at(tree.children[0].span, name, kind), doc_of(tree))
        item.name.symbol.item = getattr(module, table)[name] = item
        scope = Scope(module, prelude)
        if isinstance(item, r.Def) and (parameters := tree.children[1]):
            item.parameters = tuple(scope.bind(each, "data") for each in parameters.children)
        pending.append((item, tree, scope))
    for tree in files.requirements:
        module.requirements.append(r.Pipeline(tree.span, r.name_at(tree.span, "", "pipeline")))
        pending.append((module.requirements[-1], tree, Scope(module, prelude)))
    for item, tree, scope in pending:
        try:
            _fill(item, tree, scope, ClauseLowering(files.folders))
        except RecursionError:
            scope.error("a rule is too large", item.name.span, "split it up")
        item.needs = frozenset(scope.needs)
    faults = [*module.diagnostics, *check_module(module, prelude.fields)]
    if all(fault.severity == "warning" for fault in faults):
        faults += lone_names(module)
    # That an item which did not parse is unknown is no further fault.
    kept = (f for f in faults if not f.span or f.span.text.rpartition(".")[2] not in files.lost)
    module.diagnostics = sorted(dict.fromkeys(kept), key=source_order)
    return module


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
        case Tree("define", [_, _, value]):
            item.value = lower_value(value, scope)
        case Tree("short_rule", [_, old, new]):
            both = [Tree("match", [old], None, old.span), Tree("replace", [new], None, new.span)]
            clauses.routine(item, both, scope)
        case Tree("rule" | "query", [_, block]):
            clauses.routine(item, block.children, scope)
        case Tree("pipeline", [_, block]):
            item.clauses = clauses.block(block.children, scope)
        case Tree("require"):
            item.clauses = clauses.block([tree], scope)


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
