"""Follows a run, and keeps for each rule where it fired and what stood in its way elsewhere."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

from attrs import Factory, define

from rewrite.engine.log import Event, Observer
from rewrite.errors import Span, did_you_mean
from rewrite.eval.context import CONTEXT
from rewrite.ir.edit import Edit
from rewrite.ir.graph import Graph, Op
from rewrite.match.index import outlines, root_types
from rewrite.match.steps import Miss
from rewrite.sema import rule_ir as r
from rewrite.view.blame import Finding
from rewrite.view.focus import Focus
from rewrite.view.misses import finding_for
from rewrite.view.words import listed

#: Putting a miss into words is costly. Beyond those to be shown, so many more are kept for each
#: piece of a rule, since an op that is missed now may yet be matched.
_SPARE_FINDINGS = 20


@define(eq=False)
class _Missed:
    node: r.Node
    root: Op | None
    program: str
    nearness: tuple[int, ...]
    moment: int
    op: str | None
    finding: Finding | None


@define(eq=False)
class _Account:
    rule: r.Rule
    programs: dict[str, None] = Factory(dict)
    events: dict[str, list[dict[str, Any]]] = Factory(
        lambda: {"fired": [], "refused": [], "cut": [], "unchanged": []}
    )
    warnings: list[str] = Factory(list)
    #: The nearest miss at each op, and the ops at which the rule did match.
    missed: dict[Hashable, _Missed] = Factory(dict)
    matched: set[Hashable] = Factory(set)
    idle: set[Hashable] = Factory(set)
    findings: Counter[r.Node] = Factory(Counter)
    #: The op types of the programs that it ran on, and the moment at which it last ran.
    types_met: set[str] = Factory(set)
    last_moment: int = 0


class Explainer(Observer):
    wants_misses = True

    def __init__(
        self, rules: Sequence[r.Rule], most: int | None, alike: bool, focus: Focus | None = None
    ) -> None:
        """Give at most so many misses of each rule, and unless `alike`, one for each cause."""
        self._accounts = {rule.name.text: _Account(rule) for rule in rules}
        self._most, self._alike, self._focus = most, alike, focus
        self._graphs: set[Graph] = set()
        self._program, self._moment = "main", 0
        self._removers: dict[Op, str] = {}
        #: For each op type, the rules that made or removed one, with the first moment of that.
        self._makers: dict[str, dict[str, int]] = {}
        self._takers: dict[str, dict[str, int]] = {}
        self._edit: Edit | None = None
        self.has_begun = False

    # Following the run

    def step_began(self, rules: Sequence[str], program: str, graph: Graph) -> None:
        self._program, self.has_begun = program, True
        if self._focus and graph not in self._graphs:
            self._graphs.add(graph)
            self._focus.look_at(graph)
        for account in filter(None, map(self._accounts.get, rules)):
            account.programs[program] = None
            account.types_met.update(type for type, ops in graph.by_type.items() if ops)

    def step_ended(self, rules: Sequence[str], program: str, graph: Graph) -> None:
        for account in filter(None, map(self._accounts.get, rules)):
            account.last_moment = self._moment

    def edited(self, rule: str, edit: Edit) -> None:
        self._moment, self._edit = self._moment + 1, edit
        if self._focus:
            self._focus.look_at(edit.created)
        for op in edit.erasure.gone:
            self._removers[op] = rule
            self._takers.setdefault(op.type, {}).setdefault(rule, self._moment)
        for op in edit.created:
            self._makers.setdefault(op.type, {}).setdefault(rule, self._moment)

    def logged(self, event: Event) -> None:
        account = self._accounts.get(event.rule)
        if account is None or not self._concerns([*event.matched, *event.made]):
            return
        if event.kind == "warning":
            account.warnings.append(event.reason)
            return
        entry = self._full_match(account, event.matched)
        if event.kind == "fired" and self._edit is not None:
            edit = self._edit
            entry["made"] = [str(op) for op in event.made]
            entry["removed"] = len(edit.erasure.gone)
            entry["altered"] = sum(type(each) is Op for each in edit.altered)
        else:
            entry["reason"] = event.reason
            entry["cycle"] = [
                {"op": link.op, "kind": link.kind, "variable": link.variable, "text": str(link)}
                for link in event.cycle
            ]
        account.events[event.kind].append(entry)

    def changed_nothing(self, rule: str, matched: Sequence[Op], reason: str | None) -> None:
        account, key = self._accounts.get(rule), (self._program, frozenset(matched))
        if account is None or not self._concerns(matched):
            return
        if key in account.idle:  # Each round of a `repeat` meets it again.
            return
        account.idle.add(key)
        entry = self._full_match(account, matched)
        entry["reason"] = reason or "its actions leave the program as it is"
        account.events["unchanged"].append(entry)

    def _concerns(self, ops: Sequence[Op]) -> bool:
        return self._focus is None or self._focus.is_among(ops)

    def _full_match(self, account: _Account, ops: Sequence[Op]) -> dict[str, Any]:
        for key in (*ops, self._program):
            account.matched.add(key)
            _forget(account, key)
        return {"program": self._program, "ops": [str(op) for op in dict.fromkeys(ops)]}

    def missed(self, rule: str, miss: Miss) -> None:
        account, key = self._accounts.get(rule), miss.root or self._program
        if account is None or key in account.matched:
            return
        if self._focus and not self._focus.is_met_by(miss):
            return
        nearness, known = _nearness(miss, account.rule), account.missed.get(key)
        if known is not None and known.moment == self._moment and known.nearness >= nearness:
            return
        _forget(account, key)
        finding = None
        if self._most is None or account.findings[miss.node] < self._most + _SPARE_FINDINGS:
            finding = finding_for(miss)
            account.findings[miss.node] += 1
        op = str(miss.root) if miss.root and finding else None
        where = miss.node, miss.root, self._program
        account.missed[key] = _Missed(*where, nearness, self._moment, op, finding)

    # The outcome

    def report(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                **_location(account.rule.name.span),
                "programs": list(account.programs),
                **account.events,
                "warnings": account.warnings,
                "missed": len(account.missed),
                "nearest": [self._miss_data(each) for each in self._nearest(account)],
                "absent": [] if self._focus else _absent(account),
                "remarks": list(self._remarks(account)),
            }
            for name, account in self._accounts.items()
        ]

    def _nearest(self, account: _Account) -> list[_Missed]:
        """One for each cause comes before a second for any."""

        def culprit(missed: _Missed) -> r.Node:
            return missed.finding.culprit if missed.finding else missed.node

        def distance(missed: _Missed) -> list[int]:
            stays = missed.root not in self._removers
            return [-each for each in (*missed.nearness, culprit(missed).span.start, stays)]

        seen, turn = Counter[r.Node](), {}
        worded = {missed.node for missed in account.missed.values() if missed.finding}
        candidates = [m for m in account.missed.values() if m.finding or m.node not in worded]
        for missed in sorted(candidates, key=distance):
            turn[missed] = seen[culprit(missed)]
            seen[culprit(missed)] += 1
        chosen = [m for m in sorted(turn, key=turn.__getitem__) if self._alike or not turn[m]]
        return sorted(chosen[: self._most], key=distance)

    def _miss_data(self, missed: _Missed) -> dict[str, Any]:
        finding = missed.finding or Finding(missed.node, "this does not hold")
        span, root = finding.culprit.span, missed.root
        return {
            "program": missed.program,
            "op": missed.op or (root and str(root)),
            **_location(span),
            "clause": span.text,
            "excerpt": span.excerpt(),
            "reason": finding.reason,
            "values": finding.values,
            "removed_by": root and self._removers.get(root),
        }

    def _remarks(self, account: _Account) -> Iterator[str]:
        """Why a rule was tried nowhere, where there is more to say than that its ops are absent."""
        if not account.programs:
            yield "the pipeline did not come to it"
        if self._focus:
            yield from self._why_not_tried(account, self._focus)
            return
        types, moment = _absent(account), account.last_moment
        takers = [rule for rule, when in _of_types(self._takers, types) if when <= moment]
        makers = [rule for rule, when in _of_types(self._makers, types) if when > moment]
        if takers:
            yield f"{listed(list(dict.fromkeys(takers)))} had removed such ops"
        if makers:
            yield f"{listed(list(dict.fromkeys(makers)))} made such ops only later"
        others = account.types_met - set(types)
        if not takers and not makers:
            yield from list(filter(None, (did_you_mean(type, others) for type in types)))[:1]

    def _why_not_tried(self, account: _Account, focus: Focus) -> Iterator[str]:
        types, own = _absent(account), {op.type for op in focus.ops}
        removers = [self._removers[op] for op in focus.ops if op in self._removers]
        if types and own.isdisjoint(types):
            yield f"it starts from {listed(types, 'or', most=4)}, and no match reached this op"
        elif types and removers:
            yield f"{removers[0]} removed the op before this rule came to it"
        elif types:
            yield "the op was not there when this rule ran"


def _absent(account: _Account) -> list[str]:
    """The op types that the rule starts from, if it met none of them."""
    root = account.rule.root
    if account.missed or account.matched or not account.programs or root is None:
        return []
    return root_types(outlines(root.pattern)) or []


def _forget(account: _Account, key: Hashable) -> None:
    missed = account.missed.pop(key, None)
    if missed is not None and missed.finding is not None:
        account.findings[missed.node] -= 1


def _nearness(miss: Miss, rule: r.Routine) -> tuple[int, ...]:
    """How far a match got. Being in a later alternative does not count as getting further."""
    start = miss.node.span.start
    clause = sum(clause.span.start <= start for clause in rule.clauses)
    other_alternative = miss.root is not None and miss.subject is miss.root
    search = miss.env[CONTEXT]
    ops = len(search.consumed) + len(search.kept)
    return clause, not other_alternative, ops, miss.progress


def _of_types(
    table: Mapping[str, Mapping[str, int]], types: Collection[str]
) -> list[tuple[str, int]]:
    return [each for type in types for each in table.get(type, {}).items()]


def _location(span: Span) -> dict[str, Any]:
    return {"file": span.source.name, "line": span.line, "column": span.column}
