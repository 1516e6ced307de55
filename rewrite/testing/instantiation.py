"""Makes one graph from a rule and a set of choices, op by op, and stops at the first dead end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from attrs import evolve

from rewrite.errors import Span
from rewrite.eval.context import CONTEXT
from rewrite.eval.data import NoValue, equal, items_of, truth
from rewrite.eval.fields import own_attrs
from rewrite.ir.graph import Op, Value
from rewrite.ir.types import TensorType
from rewrite.sema import rule_ir as r
from rewrite.testing.case import Node, Tensor
from rewrite.testing.choices import Dice
from rewrite.testing.conditions import Check, Unjudged, checks_of, constraints_of, evaluate
from rewrite.testing.expansion import ExpandedOp, Expander, Expansion
from rewrite.testing.graph_builder import GraphBuilder
from rewrite.testing.harness import Harness, Invalid
from rewrite.testing.leaves import MOST_ELEMENTS, Leaves
from rewrite.testing.rule_under_test import RuleUnderTest
from rewrite.testing.site import Site
from rewrite.testing.steering import Steering
from rewrite.testing.substitution import keys_of


class Unmet(Exception):
    """A condition of the rule does not hold."""

    def __init__(self, span: Span | None = None) -> None:
        self.span = span


class Instance(GraphBuilder):
    def __init__(
        self, tested: RuleUnderTest, harness: Harness, dice: Dice, near: bool, checked: bool
    ) -> None:
        """A `near` instance ignores some of what the rule asks for."""
        super().__init__(tested, harness)
        self._dice = dice
        #: Results that are no outputs, though nothing reads them.
        self.unwanted: set[Tensor] = set()
        #: How many ops were built and checks passed, and the topic of the choices for the last op.
        self.progress, self.topic, self.op_type = 0, "", ""
        self._context = tested.context(self.assembly.graph)
        #: The group keys that the present match has in common with the one before.
        self._shared: Sequence[str] = ()
        self._slack = 0.3 if near else 0
        self._checked = checked and not self._slack
        self.leaves = Leaves(self, dice.about("case"))

    def build(self) -> None:
        """Raises `Invalid` or `Unmet` at a dead end."""
        first = self._dice.about("match0")
        keys = self._match(first, ())
        extra = (0, 1, 1, 1, 1, 2, 2, 3) if keys is not None else (0,) * 11 + (1,)
        for index in range(1, 1 + self._dice.pick(extra)):
            # A further match is the first one again, but for a few choices.
            own = self._dice.about(f"match{index}")
            change = own.about("change").pick((0, 0.05, 0.1, 0.25, 0.5))
            shared = keys if keys and not own.about("apart").chance(0.12) else ()
            self._match(own.echoing(first, change), shared)
        self._interlope(self._dice.about("interloper"))

    def _interlope(self, dice: Dice) -> None:
        """An op that touches what the others do, at some place among them."""
        op_type = self.harness.interloper(self.nodes, dice)
        if op_type is None:
            return
        self.topic, self.op_type, self.steering = (
            dice.topic,
            op_type,
            Steering({}, self.steering.env),
        )
        self.tensors = {f"{name}'": each for name, each in self.tensors.items()}
        planned = Expander(self.harness, lambda dice: op_type, dice).lone_op()
        self.strategies = _strategies([planned], dice)
        self._add(planned)
        node = self.nodes.pop()
        made = (at + 1 for at, each in enumerate(self.nodes) if {*each.writes()} & {*node.reads()})
        self.nodes.insert(dice.integer(max(made, default=0), len(self.nodes)), node)

    def _match(self, dice: Dice, shared: Sequence[str]) -> tuple[str, ...] | None:
        tested, earlier = self.tested, self.steering.env
        self.topic, self.op_type, self._shared = dice.topic, "", shared
        plan = Expander(self.harness, self._any_op, dice).plan(tested.rule)
        env = {n: v for n, v in earlier.items() if str(n).partition("#")[0] in shared}
        env |= {CONTEXT: self._context} | dict.fromkeys(plan.absent)
        self.tensors = {
            n if type(env.get(n)) is Value else f"{n}'": t for n, t in self.tensors.items()
        }
        constraints = constraints_of(plan, dice.about("constraints"))
        self.steering = Steering(constraints, env, self._slack)
        self.strategies = _strategies(plan.ops, dice.about("strategies"))
        checks = self._check([check for each in plan.conditions for check in checks_of(each)], plan)
        for planned in plan.ops:
            if not self._is_made(planned):
                self.topic, self.op_type = planned.dice.topic, planned.type
                self._add(planned)
                self.progress += 1
            checks = self._check(checks, plan)
        return plan.keys

    def _any_op(self, dice: Dice) -> str:
        named = [word for word in self.tested.words if self.harness.builds(word)]
        common = list(self.harness.any_ops)
        if not common and not named:
            raise Invalid("no op is known that could stand for `_`")
        return dice.pick(named if named and (dice.chance(0.4) or not common) else common)

    def _is_made(self, planned: ExpandedOp) -> bool:
        """Two clauses may speak of one op, and two matches may share one."""
        held = (self.tensors.get(slot.name) for _, slot in planned.results if slot)
        reads = {slot.name for _, slot in planned.operands if slot}
        overwrites = any(slot and slot.name in reads for _, slot in planned.results)
        return not overwrites and any(tensor and tensor.role == "result" for tensor in held)

    def _add(self, planned: ExpandedOp) -> None:
        site = Site(planned, self, self.leaves)
        try:
            if recipe := self.harness.recipes.get(planned.type):
                recipe(site)
            operands, attrs = site.finish()
        except (LookupError, TypeError, ValueError, ZeroDivisionError) as error:
            # A recipe may count on a rank, say, that the rule or an earlier op has overruled.
            raise Invalid(f"its operands do not suit it ({error})") from error
        slots = [slot for _, slot in planned.results]
        dtype = self.harness.dtypes[0]
        blanks = [
            Tensor(self._result_name(slot.name), dtype, ()) if slot else None for slot in slots
        ]
        ports = [port.name for port, _ in planned.results]
        node = Node(planned.type, operands, site.side(list(zip(ports, blanks, strict=True))), attrs)
        types = iter(self.harness.result_types(self.nodes, node))
        dynamic = any(tensor.stated for tensor in node.reads())
        results = [_typed(blank, *next(types), dynamic) if blank else None for blank in blanks]
        node = evolve(node, results=site.side(list(zip(ports, results, strict=True))))
        if _is_unlikely_to_run(planned, node) and not planned.dice.about("odd").chance(0.1):
            raise Invalid("the runtime is unlikely to run it")
        op = self.append(node)
        for slot, tensor in zip(slots, results, strict=False):
            if slot and tensor:
                self.bind(slot.name, tensor)
        # A rule that names only some results would be blocked if all were read.
        given = [(slot, tensor) for slot, tensor in zip(slots, results, strict=False) if slot]
        unnamed = [tensor for slot, tensor in given if tensor and slot.name.startswith("%")]
        if not planned.dice.about("wanted").chance(0.4):
            self.unwanted.update(unnamed[len(unnamed) == len(given) :])
        self._bind_op(planned, op)

    def _bind_op(self, planned: ExpandedOp, op: Op) -> None:
        pattern, env = planned.pattern, self.steering.env
        if pattern is None:
            return
        env.update((key, op) for key in keys_of(pattern.name))
        named = {attribute.label: attribute.value for attribute in pattern.attrs}
        for label, held in named.items():
            inner = held.pattern if isinstance(held, r.Optional) else held
            env.update((key, op.attrs[label]) for key in keys_of(inner) if label in op.attrs)
        for rest in pattern.rest:
            for key in keys_of(rest):
                others = {n: v for n, v in own_attrs(op).items() if n not in named}
                if equal(env.setdefault(key, others), others) is False and self._checked:
                    raise Unmet

    def _result_name(self, name: str) -> str:
        overwritten = None if self.harness.dialect.single_assignment else self.tensors.get(name)
        return overwritten.name if overwritten else self.new_name(name, "t")

    def _check(self, checks: list[Check], plan: Expansion) -> list[Check]:
        """Make those that can be made by now, and return the others."""
        env, waiting = self.steering.env, []
        for name, items in plan.lists.items():
            if all(item in env for item in items):
                env[name] = tuple(env[item] for item in items)
        for check in checks:
            if not check.needs <= env.keys():
                waiting.append(check)
            elif self._holds(check):
                self.progress += 1
            elif self._checked:
                raise Unmet(check.expr.span)
        return waiting

    def _holds(self, check: Check) -> bool:
        env = self.steering.env
        try:
            found = evaluate(check.expr, env)
            if not check.targets:
                return truth(found)
            items = items_of(found) if len(check.targets) > 1 else (found,)
        except (Unjudged, TypeError):
            return True
        except NoValue:
            return False
        bound = dict(zip(check.targets, items, strict=False))
        agree = all(equal(env.get(n), bound[n]) is not False for n in self._shared if n in bound)
        env.update(bound)
        return agree


def _strategies(ops: Sequence[ExpandedOp], dice: Dice) -> dict[str, Any]:
    """Of the ports that each value goes into. An op that says nothing may hand its operand on."""
    found: dict[str, list[Any]] = {}
    for at, op in reversed(list(enumerate(ops))):
        wanted = [each for _, slot in op.results if slot for each in found.get(slot.name, ())]
        for port, slot in op.operands:
            if slot and port.values is not None:
                found.setdefault(slot.name, []).append(port.values)
            elif slot and wanted and not port.dtypes and not dice.about(at).chance(0.3):
                found.setdefault(slot.name, []).extend(wanted)
    return {name: dice.about(name).pick(each) for name, each in found.items()}


def _is_unlikely_to_run(planned: ExpandedOp, node: Node) -> bool:
    """An earlier op gave it a dtype that it has no kernel for, or its result is empty."""
    dtypes = {port.name: port.dtypes for port, _ in planned.operands}
    lacking = any(t and dtypes[p] and t.dtype not in dtypes[p] for p, t in node.operands)
    return lacking or any(0 in tensor.shape for tensor in node.writes())


def _typed(blank: Tensor, dtype: str, shape: tuple[int, ...], dynamic: bool) -> Tensor:
    if math.prod(shape) > MOST_ELEMENTS or len(shape) > 8:
        raise Invalid("its result is too large to test with")
    stated = TensorType(dtype, (None,) * len(shape)) if dynamic else None
    return Tensor(blank.name, dtype, shape, stated=stated)
