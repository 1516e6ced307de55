"""Compiles each action to a closure that makes its change through the firing's `Edit`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rewrite.engine.run import MATCH_ITEMS, Run
from rewrite.engine.templates import (
    Results,
    Slots,
    Template,
    attribute_value,
    constant,
    site_of,
)
from rewrite.errors import RewriteError, did_you_mean
from rewrite.eval.context import CONTEXT, STRUCTURE, Env
from rewrite.eval.data import UNKNOWN, NoValue, holds_unknown, kind_of, leaves, truth
from rewrite.eval.expressions import compile_value, replaced_values
from rewrite.eval.faults import FAULTS, fault
from rewrite.eval.fields import TYPE_TOPICS, has_own_name
from rewrite.ir import declarations
from rewrite.ir.edit import Edit
from rewrite.ir.equality import is_array
from rewrite.ir.extract import extract
from rewrite.ir.graph import Block, Op, Ports, Value, ports_of
from rewrite.ir.inline import inline
from rewrite.ir.order import position
from rewrite.ir.place import Place
from rewrite.ir.refusal import Refusal
from rewrite.ir.types import TensorType
from rewrite.sema import rule_ir as r

_Act = Callable[[Env, Edit], None]
_PlaceOf = Callable[[Env, Op | None], Place]


def compile_action(clause: r.Clause) -> Callable[[Env], None]:
    act = _ACTIONS[type(clause)](clause)
    topic = STRUCTURE
    if isinstance(clause, r.Set):
        topic = clause.target.note.name if clause.target.note else clause.target.label

    def action(env: Env) -> None:
        run: Run = env[CONTEXT]
        assert run.edit is not None
        act(env, run.edit)
        run.acted(topic)

    return action


def _records(expr: r.Expr, *kinds: type) -> Callable[[Env], list[Any]]:
    """One op or value, or any nest of lists of them. `none` is skipped."""
    evaluate = compile_value(expr)

    def records(env: Env) -> list[Any]:
        found = [leaf for leaf in leaves(evaluate(env)) if leaf is not None]
        for leaf in found:
            if type(leaf) not in kinds:
                wanted = " or ".join("an op" if kind is Op else "a value" for kind in kinds)
                raise RewriteError(f"expected {wanted}, not {kind_of(leaf)}", expr.span)
        return found

    return records


def _placement(places: Sequence[r.Placement]) -> _PlaceOf:
    anchors = [(p.side, _records(p.anchor, Op)) for p in places if p.anchor is not None]
    edge: Any = next((p.side for p in places if p.anchor is None), None)

    def place(env: Env, instead_of: Op | None) -> Place:
        run: Run = env[CONTEXT]
        if not places and instead_of is not None:
            return Place(instead_of.block, instead_of=instead_of)
        sides: dict[str, list[Op]] = {"before": [], "after": []}
        for side, ops in anchors:
            sides[side] += ops(env)
        before, after = sides.values()
        block = (before + after)[0].block if before or after else run.block
        if before or after or edge:
            return Place(block, before, after, edge)
        consumed = [op for op in run.doomed() if op.block is block]
        if consumed:
            return Place(block, instead_of=consumed[0])
        kept = [op for op in run.kept if op.block is block]
        return Place(block, behind=max(kept, key=position, default=None))

    return place


def _insert(clause: r.Insert) -> _Act:
    assert isinstance(clause.subject, r.NewOp)
    template, place_of = Template(clause.subject), _placement(clause.places)

    def act(env: Env, edit: Edit) -> None:
        results, ports = template.results.gather(env) if template.results else ([], None)
        template.make(env, site_of(env, place_of(env, None)), results, ports, take_over=False)

    return act


def _replace(clause: r.Replace) -> _Act:
    place_of, implied = _placement(clause.places), partial(_implied_results, clause.implied)
    if not isinstance(clause.subject, r.NewOp):
        return _replace_with_values(clause, place_of, implied)
    template = Template(clause.subject)
    targets = template.results.gather if template.results else implied

    def act(env: Env, edit: Edit) -> None:
        results, ports = targets(env)
        while results and results[-1] is None and ports is None:
            results.pop()
        site = site_of(env, place_of(env, _first_producer(results)))
        site.place.replaces = True
        template.make(env, site, results, ports, take_over=True)

    return act


def _first_producer(results: Slots) -> Op | None:
    producers = [r.producer for r in results if type(r) is Value and r.producer is not None]
    return producers[0] if len(producers) == 1 else min(producers, key=position, default=None)


def _implied_results(named: Sequence[r.Symbol], env: Env) -> tuple[Slots, Ports | None]:
    found, head = replaced_values(named, env), env.get(r.HEAD)
    if (
        named
        or type(head) is not Op
        or head.result_ports is None
        or env[CONTEXT].graph.dialect.has_ports
    ):
        return found, None
    return found, ports_of((n, p.stop - p.start) for n, p in head.result_ports.items())


def _replace_with_values(
    clause: r.Replace, place_of: _PlaceOf, implied: Callable[[Env], Any]
) -> _Act:
    expr, side = clause.subject, clause.results
    evaluate, targets = compile_value(expr), implied if side is None else Results(side).gather

    def act(env: Env, edit: Edit) -> None:
        olds, data = targets(env)[0], evaluate(env)
        several = type(data) is tuple and any(type(x) is Value or is_array(x) for x in data)
        news = list(data) if several else [data] * len(olds)
        lone = len(olds) == 1 or type(env.get(r.HEAD)) is tuple or side is not None
        if len(news) != len(olds) or not (several or lone):
            raise Refusal(
                f"{len(news) if several else 1} values cannot replace {len(olds)} results"
            )
        for old, new in zip(olds, news, strict=True):
            if old is None:
                continue
            if new is None or new is UNKNOWN:
                raise NoValue
            if type(old) is not Value or old.producer not in edit.erasure.consumed:
                raise Refusal(f"{old!r} is not the result of an op that the rule consumes")
            if type(new) is not Value:
                new = constant(new, None, 0, [old], site_of(env, place_of(env, old.producer)), expr)
            edit.redirect(old, new)

    return act


def _move(clause: r.Move) -> _Act:
    ops, place_of = _records(clause.subject, Op), _placement(clause.places)

    def act(env: Env, edit: Edit) -> None:
        place = place_of(env, None)
        anchored = place.before or place.after
        for op in ops(env) if place.is_stated else ():
            edit.move(op, place if anchored else Place(op.block, edge=place.edge))

    return act


def _erase(clause: r.Erase) -> _Act:
    subjects = [_records(subject, Op, Value) for subject in clause.subjects]

    def act(env: Env, edit: Edit) -> None:
        for records in subjects:
            for record in records(env):
                edit.erase(record)

    return act


def _redirect(clause: r.Redirect) -> _Act:
    olds, news = (_records(expr, Value) for expr in (clause.old, clause.new))
    readers = clause.readers and _records(clause.readers, Op)

    def act(env: Env, edit: Edit) -> None:
        old, new = olds(env), news(env)
        if old and not new:
            raise NoValue
        if len(new) not in (1, len(old)):
            raise RewriteError(f"{len(old)} values cannot go to {len(new)}", clause.span)
        chosen = readers(env) if readers else None
        for index, value in enumerate(old):
            edit.redirect(value, new[index % len(new)], chosen)

    return act


def _inline(clause: r.Inline) -> _Act:
    subject = compile_value(clause.block)
    arguments = clause.arguments and _records(clause.arguments, Value)

    def act(env: Env, edit: Edit) -> None:
        block = subject(env)
        if block is None:
            raise NoValue
        given = arguments(env) if arguments else None
        if type(block) is Op:
            given = [value for value in block.operands if value] if given is None else given
            block = edit.graph.dialect.body_of(block)
            results = [value for value in block.owner.results if value]
        elif type(block) is Block:
            results = block.owner.results if block.owner else []
        else:
            message = f"expected a block or a function's call, not {kind_of(block)}"
            raise RewriteError(message, clause.block.span)
        outputs = inline(edit, block, given or ())
        if len(outputs) != len(results):
            raise Refusal(f"{len(outputs)} outputs cannot replace {len(results)} results")
        for old, new in zip(results, outputs, strict=True):
            if old is not None:
                edit.redirect(old, new)

    return act


def _extract(clause: r.Extract) -> _Act:
    ops, naming = _records(clause.ops, Op), compile_value(clause.name)

    def act(env: Env, edit: Edit) -> None:
        name, members = naming(env), ops(env)
        if not isinstance(name, str) or not name:
            raise RewriteError("a function's name is some text", clause.name.span)
        if not members:
            raise NoValue
        env[CONTEXT].count("new_ops", clause)
        extract(edit, members, name)

    return act


def _fresh(clause: r.Fresh) -> _Act:
    model = compile_value(clause.like)
    naming = compile_value(clause.name) if clause.name else None
    key, word = clause.target.key, clause.target.text

    def act(env: Env, edit: Edit) -> None:
        like, name = model(env), naming(env) if naming else word
        if like is None or name is None:
            raise NoValue
        if isinstance(like, str):
            like = TensorType(like)
        if not isinstance(like, Value | TensorType):
            raise RewriteError(f"expected a value or a type, not {kind_of(like)}", clause.like.span)
        if not isinstance(name, str) or not name:
            raise RewriteError("a variable's name is some text", (clause.name or clause).span)
        if naming is None and isinstance(like, Value):
            name = f"{like.variable.wanted_name or like.name}@{word}"
        env[CONTEXT].build(MATCH_ITEMS + (len(name) >> 4))
        env[key] = edit.fresh(env[CONTEXT].block, name, like, keep_name=naming is not None)

    return act


def _set(clause: r.Set) -> _Act:
    target, label, note = clause.target, clause.target.label, clause.target.note
    subjects, evaluate = _records(target.value, Op, Value), compile_value(clause.value)
    may_remove = isinstance(clause.value, r.Ref | r.Literal | r.Ternary)

    def set_field(edit: Edit, value: Value, data: Any) -> None:
        try:
            setter = declarations.FIELDS.get(label) or edit.graph.dialect.value_setters()[label]
            setter(edit, value, data)
        except FAULTS as error:
            raise fault(error, clause.value) from None

    def redeclared(run: Run) -> None:
        dialect = run.graph.dialect
        if label == "shape" or dialect.infers_types or label in dialect.value_setters():
            for topic in (*TYPE_TOPICS, "is_const", "declared"):
                run.acted(topic)
        if label == "is_output":
            run.acted(STRUCTURE)

    def act(env: Env, edit: Edit) -> None:
        run: Run = env[CONTEXT]
        data = evaluate(env)
        run.retain(data)
        for record in subjects(env):
            if note is not None:
                edit.set_note(record, note.name, data, run.notes[note.name])
            elif isinstance(record, Op) and label == "name" and has_own_name(record):
                edit.set_name(record, data)
            elif isinstance(record, Op):
                removed = data is None and may_remove
                value = (
                    None
                    if removed
                    else attribute_value(run.graph.dialect, record.type, target, data)
                )
                edit.set_attr(record, label, value)
                if record.hidden_reads or record.hidden_writes:
                    run.acted(STRUCTURE)
            elif label in declarations.FLAGS:
                declarations.FLAGS[label](edit, record, truth(data))
                redeclared(run)
            elif label in declarations.FIELDS or label in run.graph.dialect.value_setters():
                if label == "const" and holds_unknown(data):
                    raise NoValue
                set_field(edit, record, data)
                redeclared(run)
            else:
                hint = did_you_mean(label, run.notes) or f"declare it: `note {label} = none`"
                raise RewriteError(f"a value has no note `{label}`", target.span, hint)

    return act


_ACTIONS: dict[type, Callable[[Any], _Act]] = {
    r.Replace: _replace,
    r.Insert: _insert,
    r.Move: _move,
    r.Erase: _erase,
    r.Redirect: _redirect,
    r.Fresh: _fresh,
    r.Inline: _inline,
    r.Extract: _extract,
    r.Set: _set,
}
