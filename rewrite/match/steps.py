"""The form that a matcher takes: steps, each of which calls the next.

A step returns False to ask for another way to match, and True to end the search. So backtracking
is the call stack, whose depth is that of the pattern and never that of the graph. A choice is a
closure, and all that lies between two choices is one generated function.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, groupby
from typing import Any, TypeAlias

from attrs import frozen

from rewrite.errors import Span
from rewrite.eval.context import CONTEXT, Context, Env
from rewrite.eval.expressions import Writer
from rewrite.ir.graph import Graph, Op, Value
from rewrite.sema import rule_ir as r

Step: TypeAlias = Callable[[Env], bool]


@frozen
class Lines:
    """Code that makes no choice. It fails by returning False, or by computing with none."""

    write: Callable[[Writer], object]


#: A step that still waits for the one after it, or several such in a row.
Link: TypeAlias = "Lines | Callable[[Step], Step] | tuple[Link, ...]"

#: The key of the op at which a search begins.
ROOT = "%root"
#: Gives a key of the environment that no name can take.
new_slot = count().__next__
#: The key of the branches that a traced match has taken so far.
_TAKEN = "%taken"
#: A part of a rule that a match may or may not go through, and which way it went.
Branch: TypeAlias = tuple[Span, str]
#: What it costs to try one more way to match. The ways multiply, so they count as work.
BRANCH_WORK = 4


@frozen
class Miss:
    """A part of a rule that did not hold. Only traced rules report these."""

    node: r.Node  # A clause, or a piece of its pattern.
    subject: Any  # What that piece of pattern met.
    root: Op | None
    env: Env  # It changes as the search goes on.
    progress: int  # Greater for parts that are tried later.


class Search(Context):
    def __init__(self, graph: Graph, params: Mapping[str, Any]) -> None:
        super().__init__(graph, params)
        #: The ops matched so far.
        self.consumed: list[Op] = []
        self.kept: list[Op] = []
        #: Called with each full match.
        self.found: Step = stop
        #: The sorted readers of values that have many. It may hold dead ops, but omits no reader.
        self.sorted_readers: dict[Value, Sequence[Op]] = {}

    @property
    def is_editing(self) -> bool:
        return False

    def missed(self, miss: Miss) -> None:
        pass

    def took(self, branches: Sequence[Branch]) -> None:
        pass

    def warn(self, message: str, node: r.Node) -> None:
        pass


def stop(env: Env) -> bool:
    return True


def chain(links: Sequence[Link], last: Step = stop) -> Step:
    runs = groupby(_flat(links), lambda link: isinstance(link, Lines))
    for is_straight, run in reversed([(kind, list(run)) for kind, run in runs]):
        if is_straight:
            last = Writer.function("env", partial(_write_step, run, last))
        else:
            for link in reversed(run):
                last = link(last)
    return last


def _flat(links: Iterable[Link]) -> Iterator[Any]:
    for link in links:
        if isinstance(link, tuple):
            yield from _flat(link)
        else:
            yield link


def _write_step(run: Sequence[Lines], following: Step, source: Writer) -> None:
    source.line("cx = env[CONTEXT]")
    with source.block("try"):
        for lines in run:
            lines.write(source)
    source.line("except NoValue: return False")
    source.line(f"return {'True' if following is stop else source.call(following, 'env')}")


def joined(links: Sequence[Link]) -> Link:
    return tuple(links)


def code(template: str, *parts: Any) -> Link:
    """A line of Python. Each `{}` takes the value of an expression, or else a constant."""

    def write(source: Writer) -> None:
        texts = [source.whole(x) if isinstance(x, r.Expr) else source.constant(x) for x in parts]
        source.line(template.format(*texts))

    return Lines(write)


def only_if(template: str, *parts: Any) -> Link:
    return code(f"if not ({template}): return False", *parts)


def where(condition: r.Expr) -> Link:
    def write(source: Writer) -> None:
        source.unbind_dims(condition)
        source.line(f"if not {source.condition(condition)}: return False")

    return Lines(write)


def do(effect: Callable[[Env], object]) -> Link:
    return code("{}(env)", effect)


def store(key: Hashable, template: str, *parts: Any) -> Link:
    return code(f"env[{{}}] = {template}", key, *parts)


def unsetting(symbols: Sequence[r.Symbol]) -> list[Link]:
    """To go before a branch. A name that the branch does not bind is none there."""
    absent = dict.fromkeys(symbol.key for symbol in symbols)
    return [code("env.update({})", absent)] if absent else []


def either(options: Sequence[Link]) -> Link:
    if len(options) == 1:
        return options[0]

    def link(following: Step) -> Step:
        steps = [chain([option], following) for option in options]

        def step(env: Env) -> bool:
            env[CONTEXT].spend(BRANCH_WORK)
            for each in steps:  # noqa: SIM110 - no generator on a hot path
                if each(env):
                    return True
            return False

        return step

    return link


def traced(link: Link, node: r.Node, subject: Hashable) -> Link:
    """The link, reporting a `Miss` if nothing gets past it."""
    passed = new_slot()

    def tracing(following: Step) -> Step:
        def onward(env: Env) -> bool:
            env[passed] = True
            return following(env)

        inner = chain([link], onward)

        def step(env: Env) -> bool:
            env[passed] = False
            ended = inner(env)
            if not env[passed]:
                env[CONTEXT].missed(Miss(node, env.get(subject), env.get(ROOT), env, passed))
            return ended

        return step

    return tracing


def marking(node: r.Node, way: str | Callable[[Env], str] = "") -> Link:
    """Notes that a match has come through here, for as long as it stands."""

    def link(following: Step) -> Step:
        def step(env: Env) -> bool:
            earlier = env.get(_TAKEN, ())
            env[_TAKEN] = (*earlier, (node.span, way if isinstance(way, str) else way(env)))
            if following(env):
                return True
            env[_TAKEN] = earlier
            return False

        return step

    return link


def report_branches(env: Env) -> None:
    env[CONTEXT].took(env.get(_TAKEN, ()))
