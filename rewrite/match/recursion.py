"""A pattern that calls itself is compiled one level at a time, as far as matches go."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from rewrite.errors import RewriteError
from rewrite.eval.context import CONTEXT, Env
from rewrite.limits import how_to_raise, limit
from rewrite.match.steps import BRANCH_WORK, ROOT, Link, Step, chain
from rewrite.sema import rule_ir as r

_CALLS = "%pattern calls"
#: More than the steps of any ordinary pattern, each of which is a frame while a match is open.
_FRAMES_PER_CALL = 60
#: To compile a level takes about as long as this many steps of a loop.
_COMPILE_WORK = 300


def recursion(call: r.Recursion, compile: Callable[[r.Pattern], Link]) -> Link:
    unset, most = dict.fromkeys(bind.key for bind in call.binds), limit("pattern_calls")

    def link(following: Step) -> Step:
        @cache
        def body() -> Step:
            return chain([compile(call.expand())], following)

        def step(env: Env) -> bool:
            calls = env.get(_CALLS, 0)
            if calls >= most:
                where = f" at {env[ROOT]}" if env.get(ROOT) else ""
                message = (
                    f"`{call.name.text}` calls itself more than {most} times in a match{where}"
                )
                raise RewriteError(message, call.span, how_to_raise("pattern_calls"))
            if body.cache_info().currsize:
                env[CONTEXT].spend(BRANCH_WORK)
            else:
                env[CONTEXT].build(_COMPILE_WORK)
            env.update(unset)
            env[_CALLS] = calls + 1
            ended = body()(env)
            env[_CALLS] = calls
            return ended

        return step

    return link


@contextmanager
def room_for_recursion() -> Iterator[None]:
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(usual + _FRAMES_PER_CALL * min(limit("pattern_calls"), 1 << 20))
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)
