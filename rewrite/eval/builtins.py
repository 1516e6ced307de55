"""The functions and methods that every rule can call."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias, TypeVar

from rewrite.eval.context import Context
from rewrite.eval.data import (
    NoValue,
    OrderedSet,
    array_module,
    every,
    holds_unknown,
    imported,
    items_of,
    kind_of,
    leaves,
    some,
    sort_key,
    spelled,
    truth,
)
from rewrite.eval.fields import last_value
from rewrite.eval.operators import compute
from rewrite.ir.equality import is_array, key_of, same
from rewrite.ir.graph import Op, Value, program_order

Function: TypeAlias = Callable[..., Any]
_Function = TypeVar("_Function", bound=Function)
_NO_DEFAULT = object()
_MOST_DIGITS = 400


def reads_graph(function: _Function) -> _Function:
    """Marks a plug-in function that looks into ops or values, so that no stale result is kept."""
    function.reads_graph = True  # type: ignore[attr-defined]
    return function


def _ranking(key: Function | None) -> Function:
    return sort_key if key is None else lambda item: sort_key(key(item))


def _extreme(
    pick: Function, *given: Any, key: Function | None = None, default: Any = _NO_DEFAULT
) -> Any:
    items = given if len(given) > 1 else _elements(*given)
    if not items and default is _NO_DEFAULT:
        raise ValueError("the list is empty; give a `default=`")
    return pick(items, key=_ranking(key), default=default)


def _next(items: Any, default: Any = _NO_DEFAULT) -> Any:
    found = next(iter(items_of(items)), default)
    if found is _NO_DEFAULT:
        raise ValueError("the list is empty; give a second argument")
    return found


def _elements(data: Any) -> tuple[Any, ...]:
    return tuple(leaves(data)) if is_array(data) else items_of(data)


def _sum(context: Context, items: Any, start: Any = 0) -> Any:
    for item in _elements(items):
        start = compute("+", start, item, context)
    return start


def _prod(context: Context, items: Any) -> Any:
    product = 1
    for item in _elements(items):
        product = compute("*", product, item, context)
    return product


def _range(context: Context, *bounds: int) -> tuple[int, ...]:
    numbers = range(*bounds)
    context.spend(len(numbers))
    return tuple(numbers)


def _flatten(context: Context, data: Any) -> tuple[Any, ...]:
    found = []
    for leaf in leaves(data):
        context.spend(not is_array(data))
        found.append(leaf)
    return tuple(found)


def _unique(items: Any) -> tuple[Any, ...]:
    found: dict[Any, Any] = {}
    for item in items_of(items):
        found.setdefault(key_of(item), item)
    return tuple(found.values())


def _index(items: Any, wanted: Any) -> int | None:
    return next((i for i, item in enumerate(items_of(items)) if same(item, wanted)), None)


def _grouped(pairs: Any) -> dict[Any, tuple[Any, ...]]:
    groups: dict[Any, list[Any]] = {}
    for key, item in items_of(pairs):
        groups.setdefault(key, []).append(item)
    return {key: tuple(items) for key, items in groups.items()}


def _scalar(convert: Function, data: Any, *more: Any) -> Any:
    if is_array(data):
        data = data.item()
    elif type(data) not in (int, float, str, bool):
        raise TypeError(f"expected a number, not {kind_of(data)}")
    if type(data) is str and len(data) > _MOST_DIGITS:
        raise ValueError("this number is too long")
    return convert(data, *more)


def _round(number: float, digits: int | None = None) -> float:
    return round(number, None if digits is None else max(-400, digits))


def _length(data: Any) -> int:
    return len(data if isinstance(data, dict) else items_of(data))


def _related(step: Callable[[Op], Iterable[Op | None]], ops: list[Op | None]) -> tuple[Op, ...]:
    found: set[Op] = set()
    while ops:
        op = ops.pop()
        if op is not None and op not in found:
            found.add(op)
            ops += step(op)
    return tuple(sorted(found, key=program_order))


def _producers(subject: Op | Value) -> list[Op | None]:
    values = subject.reads() if isinstance(subject, Op) else [subject]
    return [value.producer for value in values if not value.variable.is_resource]


def _readers(subject: Op | Value) -> list[Op | None]:
    values = subject.writes() if isinstance(subject, Op) else [subject]
    return [op for value in values if not value.variable.is_resource for op in value.readers]


def _follow(step: Callable[[Op | Value], list[Op | None]], starts: Any) -> tuple[Op, ...]:
    subjects = [subject for subject in leaves(starts) if subject is not None]
    if not all(isinstance(subject, Op | Value) for subject in subjects):
        raise TypeError("expected ops or values")
    return _related(step, [op for subject in subjects for op in step(subject)])


def _with_arrays(name: str, *first: Any) -> Function:
    def call(*arguments: Any, **options: Any) -> Any:
        return getattr(array_module(), name)(*first, *arguments, **options)

    return call


def _to_whole(name: str, data: Any) -> Any:
    if type(data) in (int, float):
        return getattr(math, name)(data)
    return _with_arrays("elementwise", name)(data)


PURE: dict[str, Function] = {
    "abs": abs,
    "all": lambda items: every(_elements(items)),
    "any": lambda items: some(_elements(items)),
    "bool": truth,
    "dict": lambda pairs=(): dict(pairs),
    "divmod": divmod,
    "enumerate": lambda items, start=0: tuple(enumerate(items_of(items), start)),
    "float": partial(_scalar, float),
    "int": partial(_scalar, int),
    "len": _length,
    "list": lambda items=(): items_of(items),
    "tuple": lambda items=(): items_of(items),
    "max": partial(_extreme, builtins.max),
    "min": partial(_extreme, builtins.min),
    "next": _next,
    "ord": ord,
    "chr": chr,
    "reversed": lambda items: items_of(items)[::-1],
    "round": partial(_scalar, _round),
    "set": lambda items=(): OrderedSet.fromkeys(items_of(items)),
    "sorted": lambda items, key=None, reverse=False: tuple(
        sorted(items_of(items), key=_ranking(key), reverse=reverse)
    ),
    "str": lambda data: spelled(data),
    "zip": lambda *lists: tuple(zip(*map(items_of, lists), strict=False)),
    "index": _index,
    "unique": _unique,
    "grouped": _grouped,
    "offsets": lambda sizes: tuple(accumulate(items_of(sizes), initial=0))[:-1],
    "matches": lambda text, pattern: fnmatchcase(text, pattern),
    "ancestors": reads_graph(partial(_follow, _producers)),
    "descendants": reads_graph(partial(_follow, _readers)),
    **{name: partial(_to_whole, name) for name in ("floor", "ceil")},
    **{name: _with_arrays("elementwise", name) for name in ("sqrt", "exp", "log", "isfinite")},
    **{
        name: _with_arrays(name)
        for name in ("array", "full", "reshape", "transpose", "concatenate")
    },
}

#: These get the context as a first argument.
CONTEXTUAL: dict[str, Function] = {
    "block": reads_graph(lambda context, ops: context.nest(ops)),
    "flatten": _flatten,
    "pow": lambda context, base, power: compute("**", base, power, context),
    "prod": _prod,
    "range": _range,
    "refusals": reads_graph(lambda context: tuple(context.refusals)),
    "sum": _sum,
    "value": reads_graph(lambda context, name: last_value(context.block.find(name), context.block)),
}

#: For all others, an argument that is none fails the match.
ACCEPT_NONE = frozenset({"bool", "index", "next"})

_STRING_METHODS = (
    "count endswith find isdigit join lower lstrip partition removeprefix removesuffix replace "
    "rpartition rsplit rstrip split startswith strip upper"
)
METHODS: dict[type, frozenset[str]] = {
    str: frozenset(_STRING_METHODS.split()),
    dict: frozenset({"get", "items", "keys", "values"}),
    tuple: frozenset({"count", "index"}),
}


def call_method(context: Context, subject: Any, name: str, *arguments: Any) -> Any:
    if subject is None or (name != "get" and holds_unknown(arguments)):
        raise NoValue
    if name not in METHODS.get(type(subject), ()):
        raise TypeError(f"{kind_of(subject)} has no method `{name}`")
    if name == "join" and arguments:
        arguments = (items_of(arguments[0]),)
        context.spend(sum(len(subject) + len(str(item)) for item in arguments[0]) >> 4)
    elif name == "replace" and len(arguments) > 1:
        context.spend(subject.count(arguments[0]) * len(arguments[1]) >> 4)
    if name != "get":
        context.spend(len(subject) >> 4)
    found = getattr(subject, name)(*arguments)
    if type(subject) is dict:
        return found if name == "get" else tuple(found)
    return imported(found)
