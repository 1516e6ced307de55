"""The ways to share a run of operands out among the items of a pattern."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence

from rewrite.eval.context import CONTEXT, Env
from rewrite.match.steps import BRANCH_WORK, Link, Step, code, joined, only_if, store
from rewrite.sema import rule_ir as r


def share_out(source: Hashable, items: Sequence[r.Pattern], keys: Sequence[Hashable]) -> Link:
    """Put each item's share of `env[source]` under its key: one element, none, or a tuple."""
    runs = [isinstance(item, r.Run) for item in items]
    if _have_one_way(items):
        return _only_way(source, items, keys)
    is_read = [isinstance(item, r.Run) and item.pattern is not None for item in items]
    fewest = [int(not isinstance(item, r.Run | r.Optional)) for item in items]
    needed_after = [sum(fewest[i + 1 :]) for i in range(len(items))]
    room_after = [None if any(runs[i + 1 :]) else len(items) - i - 1 for i in range(len(items))]

    def ways(env: Env, elements: Sequence[object], i: int, start: int) -> Iterator[None]:
        if i == len(items):
            yield None
            return
        left, room = len(elements) - start, room_after[i]
        least = max(fewest[i], 0 if room is None else left - room)
        most = left - needed_after[i]
        if not runs[i]:  # An optional item takes an element whenever one is left for it.
            most = min(most, 1)
            least = max(least, most)
        for count in range(least, most + 1):
            if not runs[i]:
                env[keys[i]] = elements[start] if count else None
            elif is_read[i]:
                env[keys[i]] = tuple(elements[start : start + count])
            yield from ways(env, elements, i + 1, start + count)

    def link(following: Step) -> Step:
        def step(env: Env) -> bool:
            for _ in ways(env, env[source], 0, 0):
                env[CONTEXT].spend(BRANCH_WORK)
                if following(env):
                    return True
            return False

        return step

    return link


def _have_one_way(items: Sequence[r.Pattern]) -> bool:
    """Either there is one run, or the optional items come last, but for a run."""
    kinds = "".join(
        "*" if isinstance(x, r.Run) else "?" if type(x) is r.Optional else "x" for x in items
    )
    return re.fullmatch(r"x*\*x*|x*\?*\*?", kinds) is not None


def _only_way(source: Hashable, items: Sequence[r.Pattern], keys: Sequence[Hashable]) -> Link:
    has_run = any(isinstance(item, r.Run) for item in items)
    fewest = sum(not isinstance(item, r.Run | r.Optional) for item in items)
    fits = f"{fewest} <= len(held)" + ("" if has_run else f" <= {len(items)}")
    links, offset = [code("held = env[{}]", source), only_if(fits)], 0
    for at, (item, key) in enumerate(zip(items, keys, strict=True)):
        if isinstance(item, r.Run):
            offset = len(items)  # The items behind it count from the end.
            if item.pattern is not None:
                links.append(store(key, f"tuple(held[{at}:{at + 1 - offset or ''}])"))
        elif isinstance(item, r.Optional):
            links.append(store(key, f"held[{at}] if len(held) > {at} else None"))
        else:
            links.append(store(key, f"held[{at - offset}]"))
    return joined(links)
