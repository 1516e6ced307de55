"""The state of one application of rules, and a single firing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rewrite.engine.log import Event, Observer
from rewrite.errors import Diagnostic, RewriteError
from rewrite.eval.context import STRUCTURE, Env
from rewrite.eval.data import leaves
from rewrite.eval.fields import TYPE_TOPICS
from rewrite.ir.edit import Edit
from rewrite.ir.graph import Block, Op, Value
from rewrite.ir.refusal import Refusal
from rewrite.ir.unit import Unit
from rewrite.limits import how_to_raise, limit
from rewrite.match.steps import Branch, Miss, Search, Step
from rewrite.sema import rule_ir as r

#: What it costs to keep a match, as a row, a group's member or an event, beside its names.
MATCH_ITEMS = 24
#: Ops and matches up to this size are not charged: the limits on firings and new ops bound them.
FEW = 8


class Stopped(Exception):
    """The run has had as many firings as it was to have."""


class Run(Search):
    def __init__(self, whole: Unit, params: Mapping[str, Any], observer: Observer) -> None:
        super().__init__(whole.graph, params)
        self.whole = self.unit = whole
        self.startup = whole.startup
        self.observer = observer
        self.program = "main"
        self.log: list[Event] = []
        self.rule: r.Item | None = None
        self.edit: Edit | None = None
        #: The topics that the present firing changed.
        self.topics: set[str] = set()
        #: What firings changed since the worklist last looked.
        self.touched: list[Op | Value] = []
        #: What firings changed since the types were last brought up to date.
        self._retyped: list[Op | Value] = []
        self.firings = 0
        #: The rules that are left out, and the number of firings at which the run stops.
        self.skipped: Collection[str] = ()
        self.stop_after: int | None = None
        self._most_firings = self._first_firing = 0
        #: Values that overwrote one with readers and got none of them, each with its rule.
        self._unread: list[tuple[Value, r.Item | None, str]] = []
        self._said: set[object] = set()
        self._most = {name: limit(name, len(whole.graph)) for name in ("new_ops", "steps")}
        self._counts = dict.fromkeys(self._most, 0)

    def count(self, what: str, node: r.Node) -> None:
        """One more of what a limit bounds for the whole run."""
        self._counts[what] += 1
        if self._counts[what] > self._most[what]:
            message = f"the rules come to more than {self._most[what]:,} {what.replace('_', ' ')}"
            raise RewriteError(message, node.span, how_to_raise(what))

    def begin_step(self) -> None:
        self.touched.clear()
        self._first_firing = self.firings
        self._most_firings = self.firings + limit("firings", len(self.graph))

    def fire(self, body: Step, env: Env) -> bool | Refusal:
        """Run a rule's actions on the present match. False if a clause among them fails."""
        consumed, kept = self.consumed, self.kept
        counts, matched = (len(consumed), len(kept)), (*consumed, *kept)
        edit = self.edit = Edit(self.graph, self.doomed())
        outcome: bool | Refusal = False
        try:
            if body(env):
                outcome = True
                if self.firings == self.stop_after and edit.has_begun:
                    raise Stopped
                if edit.commit():
                    self._record(edit, matched)
                else:
                    self.observer.changed_nothing(self._name, matched, edit.erasure.staying)
        except Refusal as refusal:
            outcome = refusal.with_traceback(None)
        finally:
            if edit.journal.undo:
                edit.roll_back()
            self.edit = None
            del consumed[counts[0] :], kept[counts[1] :]
            if edit.erasure.gone or edit.journal.reordered:
                self.topics.add(STRUCTURE)
            while self.topics:
                self.changed(self.topics.pop())
        return outcome

    @property
    def is_editing(self) -> bool:
        return self.edit is not None

    def doomed(self) -> list[Op]:
        if not (self.kept and self.consumed):
            return self.consumed
        kept = set(self.kept)
        return [op for op in self.consumed if op not in kept]

    def acted(self, topic: str) -> None:
        self.topics.add(topic)
        self.changed(topic)

    def update_types(self) -> None:
        """Done between rounds, as doing it after each firing could take quadratic time."""
        changed, self._retyped = self._retyped, []
        if changed and self.graph.dialect.update_types(changed):
            for topic in (*TYPE_TOPICS, STRUCTURE):
                self.changed(topic)

    def _record(self, edit: Edit, matched: tuple[Op, ...]) -> None:
        self.firings += 1
        created, altered, name = tuple(edit.created), edit.altered, self._name
        if edit.journal.reordered:
            self.sorted_readers.clear()
        if self.sorted_readers:
            read = [value for op in edit.created for value in op.reads()]
            for value in (*read, *(value for _, value in edit.journal.new_reads)):
                self.sorted_readers.pop(value, None)
        self.touched += (*created, *altered, *edit.journal.values)
        if self.graph.dialect.infers_types:
            self._retyped += (*created, *altered)
            # What was proven of an input no longer holds, so the next match must not see it.
            if altered and any(type(each) is Value and not each.producer for each in altered):
                self.update_types()
        for op in created:
            for new in op.results:
                if new and new.previous and not new.readers and _came_late(new, edit):
                    self._unread.append((new, self.rule, self.program))
        self.observer.edited(name, edit)
        self._log(Event("fired", name, self.program, matched, created))
        if self.firings > self._most_firings:
            raise self.unsettled()

    def refused(self, refusal: Refusal, matched: tuple[Op, ...], cut: bool = False) -> None:
        key = self.rule, matched, cut
        if key not in self._said:  # Each round of a `repeat` meets it again.
            self._said.add(key)
            where = self._name, self.program, matched
            self._log(Event("cut" if cut else "refused", *where, (), refusal.reason, refusal.cycle))
            self.refusals += [] if cut else [f"{self._name}: {refusal.reason}"]

    def warn(self, message: str, node: r.Node) -> None:
        if (node, message) not in self._said:
            self._said.add((node, message))
            self._log(Event("warning", self._name, self.program, reason=message))

    def warn_of_unread_writes(self) -> None:
        """An op that lands behind all the readers of what it overwrites has no effect."""
        present, by_rule = (self.rule, self.program), dict[Any, list[Value]]()
        for value, rule, program in self._unread:
            if value.alive and value.producer and not value.readers and not value.exits:
                by_rule.setdefault((rule, program), []).append(value)
        for (rule, program), (value, *others) in by_rule.items():
            self.rule, self.program = rule, program
            more = f" (and {len(others)} more)" * bool(others)
            self.warn(
                f"nothing reads the {value.name}{more} that `{self._name}` overwrites, as all the "
                f"readers stand before {value.producer}; place it with `before` or `after`",
                rule,
            )
        self.rule, self.program = present
        self._unread.clear()

    def took(self, branches: Sequence[Branch]) -> None:
        self.observer.took(branches)

    def missed(self, miss: Miss) -> None:
        if isinstance(self.rule, r.Rule):
            self.observer.missed(self._name, miss)

    def nest(self, ops: Any) -> Block:
        members = list(leaves(ops))
        if self.edit is None or not all(type(op) is Op for op in members):
            return super().nest(ops)
        return self.edit.nest(members)

    @property
    def _name(self) -> str:
        return self.rule.name.text if self.rule else ""

    def _log(self, event: Event) -> None:
        if event.kind != "fired" or len(event.matched) > FEW:
            self.build(MATCH_ITEMS + len(event.matched) + (len(event.reason) >> 4))
        self.log.append(event)
        self.observer.logged(event)

    def unsettled(self) -> RewriteError:
        count = self.firings - self._first_firing
        fired = [event.rule for event in self.log if event.kind == "fired"][-max(2, count // 10) :]
        names = [f"`{name}`" for name in Counter(fired)]
        cause = f"{names[0]} keeps firing on its own result"
        if len(names) > 1:
            cause = f"{', '.join(names[:-1])} and {names[-1]} undo each other"
        hint = f"add a `where` or an `unless` that ends it ({how_to_raise('firings')})"
        message = f"the rules do not settle after {count - 1:,} firings: {cause}"
        return RewriteError([Diagnostic(message, self.rule.name.span if self.rule else None, hint)])


def _came_late(value: Value, edit: Edit) -> bool:
    """Whether the new ops only overwrite a value that others have read already."""
    if edit.graph.dialect.only_orders(value.producer) or value.next is not None:
        return False
    earlier = value.previous
    while earlier is not None and earlier.producer in edit.created:
        earlier = earlier.previous
    if earlier is None or value.producer in edit.erasure.heirs.values():
        return False
    return any(op not in edit.created for op in earlier.readers)
