"""One way to spell a rule's patterns out: an option for each `|`, a length for each run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from attrs import Factory, define

from rewrite.ir.op_spec import OpSpec, Port
from rewrite.sema import rule_ir as r
from rewrite.testing.choices import Dice
from rewrite.testing.harness import Harness, Invalid
from rewrite.testing.substitution import names_in, remembered, substituted

_LONGEST_RUN = 3
_MOST_CALLS = 6


@define(eq=False)
class Slot:
    """A place for a value. Places with one name hold one value."""

    name: str
    #: The contents that the pattern asks for.
    literal: r.Pattern | None = None
    #: The pattern does not say that it must be there.
    spare: bool = False


Slots: TypeAlias = list[tuple[Port, Slot | None]]


@define(eq=False)
class ExpandedOp:
    type: str
    signature: OpSpec
    pattern: r.OpPattern | None
    dice: Dice
    operands: Slots = Factory(list)
    results: Slots = Factory(list)


@define(eq=False)
class Expansion:
    #: Each after those whose results it reads.
    ops: list[ExpandedOp] = Factory(list)
    #: The `where` and `let` clauses, with the conditions of the branches that were taken.
    conditions: list[r.Expr | r.Let] = Factory(list)
    #: Under a `*`, `xs` is the list of the names `xs#0`, `xs#1` and so on.
    lists: dict[str, list[str]] = Factory(dict)
    #: The names of options that were not taken.
    absent: set[str] = Factory(set)
    #: Of `group by`.
    keys: tuple[str, ...] | None = None


class Expander:
    def __init__(self, harness: Harness, any_op: Callable[[Dice], str], dice: Dice) -> None:
        self._harness, self._any_op, self._dice = harness, any_op, dice
        self._plan, self._bound, self._unnamed = Expansion(), set[str](), 0
        self._calls = 0

    def plan(self, rule: r.Rule) -> Expansion:
        plan = self._plan
        self._clauses(rule.clauses, self._dice)
        if not plan.ops:  # The rule looks at the program as a whole.
            result = None
            for index in range(self._dice.integer(1, 3)):
                result = self._any(self._dice.about(f"any{index}"), result)
        plan.absent -= self._bound
        plan.ops = _in_order(plan.ops)
        return plan

    def lone_op(self) -> ExpandedOp:
        self._any(self._dice.about("any"), None)
        return self._plan.ops[0]

    def _clauses(self, clauses: Sequence[r.Clause], outer: Dice) -> None:
        plan = self._plan
        for index, clause in enumerate(clauses):
            dice = outer.about(index)
            match clause:
                case r.Match(pattern=pattern) | r.Keep(pattern=pattern):
                    option = self._option(pattern, dice)
                    assert isinstance(option, r.OpPattern)
                    self._op(option, dice)
                case r.Where(condition=condition) | r.Require(condition=condition):
                    plan.conditions.append(condition)
                case r.Let(targets=targets):
                    plan.conditions.append(clause)
                    self._bound.update(target.key for target in targets)
                case r.If(condition=condition):
                    other = dice.chance(0.5)
                    plan.conditions.append(_negated(condition) if other else condition)
                    self._clauses(clause.otherwise if other else clause.then, dice)
                case r.For(targets=[target], source=r.Ref(key=source)) if source in plan.lists:
                    own = sorted(self._holes(clause) - {target.key})
                    for turn, item in enumerate(plan.lists[source]):
                        pairs = [(target.key, item), *((n, f"{n}#{turn}") for n in own)]
                        turn_dice = dice.about(turn).echoing(dice.about(0), 0.1 * bool(turn))
                        self._clauses(substituted(clause.body, *pairs), turn_dice)
                    turns = range(len(plan.lists[source]))
                    plan.lists.update((n, [f"{n}#{turn}" for turn in turns]) for n in own)
                case r.Group(keys=keys):
                    plan.keys = tuple(name.key for name in keys)
                    return  # From here on, names are lists.

    def _option(self, pattern: r.Pattern, dice: Dice) -> r.Pattern:
        options = pattern.options
        if len(options) == 1:
            return options[0]
        self._plan.absent |= self._holes(pattern)
        return dice.pick(options)

    def _holes(self, pattern: r.Node) -> set[str]:
        return set(names_in(pattern) - self._bound)

    def _slot(self, literal: r.Pattern | None = None, spare: bool = False) -> Slot:
        self._unnamed += 1
        return Slot(f"%{self._unnamed}", literal, spare)

    def _any(self, dice: Dice, operand: Slot | None) -> Slot | None:
        op_type = self._any_op(dice)
        op = ExpandedOp(op_type, self._harness.signature(op_type), None, dice.about("op"))
        op.operands = self._unseen(op.signature.operands, dice.about("in"))
        op.results = self._unseen(op.signature.results, dice.about("out"))
        if operand and op.operands:
            op.operands[0] = op.operands[0][0], operand
        self._plan.ops.append(op)
        return op.results[0][1] if op.results else None

    def _op(self, pattern: r.OpPattern, dice: Dice) -> ExpandedOp:
        types = pattern.head.types
        op_type = dice.pick(list(types)) if types else self._any_op(dice)
        op = ExpandedOp(op_type, self._harness.signature(op_type), pattern, dice.about("op"))
        op.operands = self._side(op, pattern.operands, op.signature.operands, dice.about("in"))
        for attribute in (*pattern.attrs, *pattern.rest, *filter(None, [pattern.name])):
            self._bound |= names_in(attribute)
        if pattern.results is None:
            op.results = self._unseen(op.signature.results, dice.about("out"))
        else:
            op.results = self._side(op, pattern.results, op.signature.results, dice.about("out"))
        self._plan.ops.append(op)
        if pattern.guard:
            self._clauses(pattern.guard, dice.about("guard"))
        return op

    def _unseen(self, ports: Sequence[Port], dice: Dice) -> Slots:
        """Values for ports that the pattern does not look at."""
        slots: Slots = []
        for port in ports:
            lone = port.optional and port is ports[0] and all(p.optional for p in ports)
            if port.on_request or (port.optional and not lone and not dice.chance(0.4)):
                slots.append((port, None))
            else:
                count = dice.integer(1, _LONGEST_RUN) if port.many else 1
                slots += [(port, self._slot(spare=port.optional)) for _ in range(count)]
        return slots

    def _side(
        self, op: ExpandedOp, side: r.Side[r.Pattern], ports: Sequence[Port], dice: Dice
    ) -> Slots:
        if not side.by_port and not side.ports:
            return self._positional(op, side.positional, ports, dice)
        named, slots = {port.label: port.value for port in side.ports}, Slots()
        if strange := named.keys() - {port.name for port in ports}:
            raise Invalid(f"{op.type} has no port {min(strange)}")
        for port in ports:
            pattern, own = named.get(port.name), dice.about(port.name)
            if pattern is None:
                slots += self._unseen([Port(), port], own)[1:]
                continue
            if port.many and isinstance(pattern, r.Bind | r.Wildcard):
                pattern = _starred(pattern)
            items = pattern.items if isinstance(pattern, r.ListPattern) else (pattern,)
            slots += self._positional(op, items, [port], own)
        return slots

    def _positional(
        self, op: ExpandedOp, items: Sequence[r.Pattern], ports: Sequence[Port], dice: Dice
    ) -> Slots:
        if self._harness.dialect.has_ports and len(ports) > 1:
            ports = [port for port in ports if not port.optional]
        items = [each for item in items for each in _spelled_out(item)]
        slots: list[Slot | None] = []
        lengths = self._lengths(items, ports, dice)
        for index, (item, length) in enumerate(zip(items, lengths, strict=True)):
            own = dice.about(index)
            if isinstance(item, r.Run) and item.pattern is not None:
                slots += self._run(item.pattern, length, own)
            elif isinstance(item, r.Run):
                slots += [self._slot(spare=True) for _ in range(length)]
            else:
                slots.append(self._value(item, own))
        while slots and slots[-1] is None:
            slots.pop()
        if len(slots) > len(ports) and not (ports and ports[-1].many):
            raise Invalid(f"the pattern gives {op.type} more operands or results than it takes")
        return [(ports[min(index, len(ports) - 1)], slot) for index, slot in enumerate(slots)]

    def _lengths(self, items: Sequence[r.Pattern], ports: Sequence[Port], dice: Dice) -> list[int]:
        lengths, runs = [], []
        for index, item in enumerate(items):
            again = names_in(item) & self._plan.lists.keys() if isinstance(item, r.Run) else ()
            if isinstance(item, r.Run) and not again:
                runs.append(index)
            lengths.append(len(self._plan.lists[min(again)]) if again else int(index not in runs))
        if runs:
            given = sum(lengths)
            least = max(given, sum(not port.optional for port in ports))
            most = given + _LONGEST_RUN if any(port.many for port in ports) else len(ports)
            for _ in range(dice.integer(least, most) - given):
                lengths[dice.pick(runs)] += 1
        return lengths

    def _run(self, pattern: r.Pattern, length: int, dice: Dice) -> list[Slot | None]:
        lists = self._plan.lists
        names = sorted(self._holes(pattern) | (names_in(pattern) & lists.keys()))
        first, slots = dice.about(0), []
        # Most rules over a run ask that its members agree in something.
        change = dice.pick((0.0, 0.15, 0.4, 1.0))
        for index in range(length):
            member = substituted(pattern, *((name, f"{name}#{index}") for name in names))
            own = dice.about(index).echoing(first, change) if index else first
            slots.append(self._value(member, own))
        lists.update((name, [f"{name}#{index}" for index in range(length)]) for name in names)
        self._bound.update(names)
        return slots

    def _value(self, pattern: r.Pattern, dice: Dice) -> Slot | None:
        pattern = self._option(pattern, dice)
        if isinstance(pattern, r.OpPattern):
            op = self._op(pattern, dice)
            if pattern.results is None:  # Nested, an op stands for its only result.
                needed = [pair for pair in op.results[1:] if not (pair[0].optional or pair[0].many)]
                op.results = op.results[:1] + needed
            results = [slot for _, slot in op.results if slot]
            if not results:
                raise Invalid(f"{op.type} has no result")
            return results[0] if pattern.results is None else dice.pick(results)
        match pattern:
            case r.Optional(pattern=inner):
                self._plan.absent |= self._holes(inner)
                return self._value(inner, dice) if dice.chance(0.55) else None
            case r.Constant(value=r.Literal(value=None)):
                return None
            case r.Wildcard():
                return self._slot()
            case r.Argument(parameter=parameter, pattern=inner):
                slot = self._value(inner, dice)
                if slot is not None:
                    slot.name = parameter.key
                    self._bound.add(parameter.key)
                return slot
            case r.Recursion(expand=expand):
                self._calls += 1
                if self._calls > _MOST_CALLS:
                    raise Invalid("the pattern calls itself too often")
                return self._value(expand(), dice.about("call"))
            case r.Bind(symbol=symbol) | r.Same(value=r.Ref(symbol=symbol)) if symbol.is_local:
                self._bound.add(symbol.key)
                return Slot(symbol.key)
        self._bound |= names_in(pattern)
        return self._slot(pattern)


def _spelled_out(item: r.Pattern) -> Sequence[r.Pattern]:
    """`*xs` in a named pattern, where the call gives a list for `xs`."""
    match item:
        case r.Run(pattern=r.Argument(pattern=r.ListPattern(items=items))):
            return items
    return (item,)


@remembered
def _negated(condition: r.Expr) -> r.Expr:
    return r.Not(condition.span, condition)


@remembered
def _starred(name: r.Pattern) -> r.Pattern:
    return r.Run(name.span, name)


def _names(slots: Slots) -> Iterator[str]:
    return (slot.name for _, slot in slots if slot)


def _in_order(ops: list[ExpandedOp]) -> list[ExpandedOp]:
    """Where ops overwrite each other's operands, the rule's own order decides."""
    ordered, left = [], list(ops)
    while left:
        for op in left:
            awaited = {name for other in left if other is not op for name in _names(other.results)}
            if awaited.isdisjoint(_names(op.operands)):
                break
        else:
            op = left[0]
        left.remove(op)
        ordered.append(op)
    return ordered
